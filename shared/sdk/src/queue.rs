//! Sends wake-ups to SQS, and delays the redelivery of its messages.

use std::time::Duration;

use crate::client::Aws;
use crate::error::failed;
use joiner_cloud::Result;

const LONGEST_DELAY_SECONDS: u128 = 900;

impl Aws {
    pub(crate) async fn wake(&self, queue_url: &str, body: &str, delay: Duration) -> Result<()> {
        let seconds = delay.as_millis().div_ceil(1000).min(LONGEST_DELAY_SECONDS) as i32;
        let message = self.sqs.send_message().queue_url(queue_url).message_body(body).delay_seconds(seconds);
        message.send().await.map_err(failed("SendMessage"))?;
        Ok(())
    }

    pub(crate) async fn redeliver_after(&self, queue_url: &str, receipt: &str, delay: Duration) -> Result<()> {
        let seconds = delay.as_millis().div_ceil(1000).min(LONGEST_DELAY_SECONDS) as i32;
        let change = self.sqs.change_message_visibility().queue_url(queue_url).receipt_handle(receipt);
        change.visibility_timeout(seconds).send().await.map_err(failed("ChangeMessageVisibility"))?;
        Ok(())
    }
}
