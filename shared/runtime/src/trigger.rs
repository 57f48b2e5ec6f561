//! Why a function was invoked, and what it answers.

use std::cell::Cell;
use std::rc::Rc;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use joiner_controllers::wake::Chain;
use joiner_core::function::Function;
use serde_json::Value;

/// No event is refused: anything but a batch of messages starts a sweep.
pub(crate) enum Trigger {
    Sweep,
    WakeUps(Rc<[Message]>),
    Facts(Rc<[Message]>),
}

impl Trigger {
    pub(crate) fn decode(function: Function, event: Value) -> Self {
        let Ok(SqsEvent { records, .. }) = serde_json::from_value(event) else { return Self::Sweep };
        let messages = records.into_iter().map(Message::new).collect();
        if function == Function::Interruption { Self::Facts(messages) } else { Self::WakeUps(messages) }
    }

    /// One pass serves the whole batch, so it takes the shortest chain among the messages.
    pub(crate) fn chain(&self) -> Chain {
        let Self::WakeUps(messages) = self else { return Chain::default() };
        messages.iter().map(|message| Chain::from_message(&message.body)).min().unwrap_or_default()
    }

    pub(crate) fn messages(&self) -> Rc<[Message]> {
        if let Self::Facts(messages) = self { messages.clone() } else { Rc::default() }
    }

    /// Messages that are reported as failed come again, and in the end reach the dead-letter queue.
    pub(crate) fn answer(self, outcome: anyhow::Result<()>) -> anyhow::Result<Option<SqsBatchResponse>> {
        let unsettled = match self {
            Self::Sweep => return outcome.map(|()| None),
            Self::WakeUps(_) if outcome.is_ok() => Rc::default(),
            Self::WakeUps(messages) | Self::Facts(messages) => messages,
        };
        let mut response = SqsBatchResponse::default();
        response.set_failures(unsettled.iter().filter(|it| !it.is_settled()).map(|it| it.id.clone()));
        Ok(Some(response))
    }
}

/// One that carries a fact remains on its queue unless it is settled, however the invocation ends.
pub(crate) struct Message {
    pub id: String,
    pub body: String,
    pub receipt: String,
    /// How many times it has been delivered, this time included.
    pub deliveries: u32,
    settled: Cell<bool>,
}

impl Message {
    fn new(record: SqsMessage) -> Self {
        let deliveries = record.attributes.get("ApproximateReceiveCount").and_then(|count| count.parse().ok());
        Self {
            id: record.message_id.unwrap_or_default(),
            body: record.body.unwrap_or_default(),
            receipt: record.receipt_handle.unwrap_or_default(),
            deliveries: deliveries.unwrap_or(1),
            settled: Cell::new(false),
        }
    }

    /// Lets Lambda delete the message.
    pub fn settle(&self) {
        self.settled.set(true);
    }

    pub fn is_settled(&self) -> bool {
        self.settled.get()
    }
}

#[cfg(test)]
mod tests;
