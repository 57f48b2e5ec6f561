//! Reads a large file one object at a time, so that a dump of gigabytes never is in memory as a whole.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use anyhow::{Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use joiner_core::manifest::{self, Manifests};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// etcd stores no object over 1.5 MiB.
const MAX_OBJECT_MIB: usize = 8;
/// For the deepest nesting that is allowed. A thread gets less than the main one by default.
const STACK_BYTES: usize = 16 << 20;
const OBJECTS_AHEAD: usize = 8;

/// An object, and the kind and API version that its list gives it.
type Item = (Value, Option<(String, String)>);

// The YAML library reads several documents only into a type that takes no argument.
thread_local! {
    static ITEMS: OnceCell<SyncSender<Item>> = const { OnceCell::new() };
    static BYTES_OF_OBJECT: Cell<usize> = const { Cell::new(0) };
}

/// One thread parses while the other reads the objects.
pub(super) fn read_into(manifests: &mut Manifests, name: &str, source: impl Read + Send) -> Result<()> {
    let (sender, items) = sync_channel(OBJECTS_AHEAD);
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
            ITEMS.with(|cell| _ = cell.set(sender));
            parse(source).map_err(|problem| match BYTES_OF_OBJECT.get() > MAX_OBJECT_MIB << 20 {
                true => format!("one of its objects is larger than {MAX_OBJECT_MIB} MiB"),
                false => problem,
            })
        })?;
        for (index, (object, implied)) in items.into_iter().enumerate() {
            manifests.read_object(
                name,
                index,
                object,
                implied.as_ref().map(|(kind, version)| (&**kind, &**version)),
            )?;
        }
        parser.join().map_err(|_| anyhow!("the parser failed"))?.map_err(|problem| anyhow!("{name}: {problem}"))
    })
}

fn parse(source: impl Read) -> Result<(), String> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut text = BufReader::with_capacity(1 << 16, Limited(text));
    let start = text.fill_buf().map_err(|error| error.to_string())?.trim_ascii_start();
    if matches!(start.first(), Some(b'{' | b'[')) {
        let mut documents = serde_json::Deserializer::from_reader(text).into_iter::<Document>();
        documents.try_for_each(|it| it.map(drop)).map_err(|error| manifest::explained("JSON", &error.to_string(), ""))
    } else {
        let mut documents = serde_saphyr::read_with_options::<_, Document>(&mut text, manifest::options_for_stream());
        documents.try_for_each(|it| it.map(drop)).map_err(|error| manifest::explained("YAML", &error.to_string(), ""))
    }
}

struct Limited<R>(R);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        BYTES_OF_OBJECT.set(BYTES_OF_OBJECT.get() + count);
        if BYTES_OF_OBJECT.get() > MAX_OBJECT_MIB << 20 { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(count) }
    }
}

fn send<E: de::Error>(item: Item) -> Result<(), E> {
    BYTES_OF_OBJECT.set(0);
    ITEMS.with(|cell| cell.get()?.send(item).ok()).ok_or_else(|| E::custom("reading has stopped"))
}

/// Stands for a document whose objects have been sent on.
struct Document;

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Objects(None).deserialize(deserializer).map(|()| Self)
    }
}

struct Objects(Option<(String, String)>);

impl<'de> DeserializeSeed<'de> for Objects {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Objects {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object, or a list of them")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            send((item, self.0.clone()))?;
        }
        Ok(())
    }

    /// kubectl writes a list's `items` before its `kind`.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            let text = |key| fields.get(key).and_then(Value::as_str).map(str::to_owned);
            match text("kind") {
                kind if key == "items" && kind.as_ref().is_none_or(|kind| kind.ends_with("List")) => {
                    let kind =
                        kind.and_then(|kind| Some(kind.strip_suffix("List")?.to_owned())).filter(|it| !it.is_empty());
                    map.next_value_seed(Self(kind.zip(text("apiVersion"))))?;
                    fields.entry("kind").or_insert("List".into());
                }
                _ => _ = fields.insert(key, map.next_value()?),
            }
        }
        send((fields.into(), self.0))
    }
}
