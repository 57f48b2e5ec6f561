//! Standard queues. Each is named after the function that reads it, and that name is also its URL.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::lambda;
use crate::clock::{self, Time, seconds};
use crate::story;
use crate::world::World;

pub(super) const INTERRUPTION_QUEUE: &str = "interruption";
const MAX_DELAY_SECONDS: u64 = 900;
const BATCH_SIZE: usize = 10;

#[derive(Default)]
pub(crate) struct Sqs {
    /// By ID, which is also the receipt handle.
    messages: BTreeMap<u64, Message>,
    sent: u64,
}

struct Message {
    queue: String,
    body: String,
    visible_at: Time,
    deliveries: u32,
}

impl Sqs {
    pub fn count(&self, queue: &str) -> usize {
        self.messages.values().filter(|message| message.queue == queue).count()
    }
}

/// SQS takes whole seconds.
pub(super) fn round_up(delay: Duration) -> Duration {
    seconds((delay.as_millis().div_ceil(1000) as u64).min(MAX_DELAY_SECONDS))
}

impl World {
    pub fn send_message(&mut self, queue: &str, body: &str, delay: Duration) {
        for lateness in self.faults.copies(queue) {
            self.sqs.sent += 1;
            let message = Message { queue: queue.into(), body: body.into(), visible_at: Time::MAX, deliveries: 0 };
            self.sqs.messages.insert(self.sqs.sent, message);
            self.hide_message(self.sqs.sent, delay + lateness);
        }
    }

    pub(super) fn hide_message(&mut self, id: u64, length: Duration) {
        if let Some(message) = self.sqs.messages.get_mut(&id) {
            message.visible_at = clock::now() + length;
            self.lambda.poll_after(&message.queue, length);
        }
    }

    /// The IDs of a batch, and the batch as Lambda's event.
    pub(super) fn receive_batch(&mut self, function: &lambda::Limits) -> Option<(Vec<u64>, Value)> {
        let is_visible = |message: &Message| message.queue == function.name && message.visible_at <= clock::now();
        self.sqs.messages.retain(|_, message| {
            let is_dead = is_visible(message) && message.deliveries >= function.max_deliveries;
            if is_dead {
                story::tell("sqs", format_args!("a message to {} goes to the dead-letter queue", function.name));
            }
            !is_dead
        });
        let (mut ids, mut records) = (Vec::new(), Vec::new());
        for (id, message) in self.sqs.messages.iter_mut().filter(|(_, it)| is_visible(it)).take(BATCH_SIZE) {
            message.deliveries += 1;
            message.visible_at = clock::now() + function.visibility_timeout;
            ids.push(*id);
            records.push(json!({
                "messageId": id.to_string(),
                "receiptHandle": id.to_string(),
                "body": message.body,
                "attributes": {"ApproximateReceiveCount": message.deliveries.to_string()},
            }));
        }
        (!ids.is_empty()).then(|| (ids, json!({"Records": records})))
    }

    pub(super) fn delete_message(&mut self, id: u64) {
        self.sqs.messages.remove(&id);
    }
}
