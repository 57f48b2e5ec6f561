//! The timeline of one simulation: what users, Kubernetes and AWS did, the faults, and Joiner's own log.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};
use std::sync::Once;

use serde_json::Map;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::clock;
use crate::world::Caller;

thread_local! {
    static STORY: RefCell<String> = const { RefCell::new(String::new()) };
    static RUNNING: Cell<Option<Caller>> = const { Cell::new(None) };
}

/// Begins an empty story on this thread.
pub(crate) fn start() {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        let subscriber =
            tracing_subscriber::registry().with(Log).with(Targets::new().with_target("joiner", Level::INFO));
        tracing::subscriber::set_global_default(subscriber).expect("nothing else subscribes to the log");
    });
    STORY.take();
}

pub(crate) fn tell(who: impl Display, what: impl Display) {
    let (now, who) = (clock::now(), who.to_string());
    let (hours, minutes, seconds) = (now.as_secs() / 3600, now.as_secs() / 60 % 60, now.as_secs() % 60);
    STORY.with_borrow_mut(|story| {
        _ = writeln!(story, "{hours:02}:{minutes:02}:{seconds:02}.{:03} {who:<18} {what}", now.subsec_millis());
    });
}

pub(crate) fn text() -> String {
    STORY.with_borrow(Clone::clone)
}

/// What is logged during `work` is told under the caller's name.
pub(crate) fn on_behalf_of<T>(caller: Caller, work: impl FnOnce() -> T) -> T {
    RUNNING.set(Some(caller));
    let result = work();
    RUNNING.set(None);
    result
}

struct Log;

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(caller) = RUNNING.get() else { return };
        crate::records::log(caller, event);
        let mut line = format!("{}:", event.metadata().level());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => _ = write!(line, " {value:?}"),
            "fields" => {
                let fields: Map<_, _> = serde_json::from_str(&format!("{value:?}")).unwrap_or_default();
                // `seconds` is how long a plan took on the real clock, which no replay repeats.
                for (name, value) in fields.iter().filter(|(name, value)| *name != "seconds" && !value.is_null()) {
                    _ = write!(line, " {name}={value}");
                }
            }
            name => _ = write!(line, " {name}={value:?}"),
        });
        tell(caller, line);
    }
}
