//! Why a function was invoked, and what it answers.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use joiner_controllers::wake::Chain;
use joiner_core::function::Function;
use serde_json::Value;

use crate::message::Message;

/// No event is refused: anything but a batch of messages starts a sweep.
pub(crate) enum Trigger {
    Sweep,
    WakeUps { message_ids: Vec<String>, chain: Chain },
    Facts(Vec<Message>),
}

impl Trigger {
    pub(crate) fn decode(function: Function, event: Value) -> Self {
        let Ok(SqsEvent { records, .. }) = serde_json::from_value(event) else { return Self::Sweep };
        if function == Function::Interruption {
            return Self::Facts(records.into_iter().map(Message::new).collect());
        }
        let chains = records.iter().map(|record| Chain::from_message(record.body.as_deref().unwrap_or_default()));
        Self::WakeUps {
            // One pass serves the whole batch, so it takes the shortest chain among the messages.
            chain: chains.min().unwrap_or_default(),
            message_ids: records.into_iter().filter_map(|record| record.message_id).collect(),
        }
    }

    pub(crate) fn chain(&self) -> Chain {
        match self {
            Self::Sweep | Self::Facts(_) => Chain::default(),
            Self::WakeUps { chain, .. } => *chain,
        }
    }

    pub(crate) fn messages(&self) -> Vec<Message> {
        if let Self::Facts(messages) = self { messages.clone() } else { Vec::new() }
    }

    /// Messages that are reported as failed come again, and in the end reach the dead-letter queue.
    pub(crate) fn answer(self, outcome: anyhow::Result<()>) -> anyhow::Result<Option<SqsBatchResponse>> {
        match (self, outcome) {
            (Self::Sweep, outcome) => outcome.map(|()| None),
            (Self::WakeUps { message_ids, .. }, outcome) => {
                let mut response = SqsBatchResponse::default();
                if outcome.is_err() {
                    response.set_failures(message_ids);
                }
                Ok(Some(response))
            }
            (Self::Facts(messages), _) => {
                let mut response = SqsBatchResponse::default();
                response.set_failures(messages.into_iter().filter(|it| !it.is_settled()).map(|it| it.id));
                Ok(Some(response))
            }
        }
    }
}

#[cfg(test)]
mod tests;
