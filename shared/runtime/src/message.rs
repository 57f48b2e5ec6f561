//! A message from the interruption queue, and whether Lambda may delete it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lambda_events::sqs::SqsMessage;

/// A message that carries a fact. It remains on its queue unless it is settled, however the invocation ends.
#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    pub body: String,
    pub receipt: String,
    /// How many times it has been delivered, this time included.
    pub deliveries: u32,
    settled: Arc<AtomicBool>,
}

impl Message {
    pub(crate) fn new(record: SqsMessage) -> Self {
        let deliveries = record.attributes.get("ApproximateReceiveCount").and_then(|count| count.parse().ok());
        Self {
            id: record.message_id.unwrap_or_default(),
            body: record.body.unwrap_or_default(),
            receipt: record.receipt_handle.unwrap_or_default(),
            deliveries: deliveries.unwrap_or(1),
            settled: Arc::default(),
        }
    }

    /// Lets Lambda delete the message.
    pub fn settle(&self) {
        self.settled.store(true, Ordering::Relaxed);
    }

    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Relaxed)
    }
}
