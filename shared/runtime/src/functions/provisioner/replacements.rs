//! Telling drains what their pods wait for.

use futures::{StreamExt, stream};
use joiner_controllers::drain::Replacements;
use joiner_core::api::NodeClaim;

use crate::{Function, Invocation};

const CLAIMS_AT_ONCE: usize = 10;

/// A failure is only reported: the next plan writes again, and no drain waits long for a record.
pub(crate) async fn record(invocation: &Invocation, records: &[(NodeClaim, Replacements)]) {
    let write = stream::iter(records).for_each_concurrent(CLAIMS_AT_ONCE, |(claim, record)| async move {
        if let Err(error) = invocation.cluster.patch(claim, record.to_patch()).await
            && !error.is_not_found()
        {
            invocation.report(&anyhow::Error::new(error).context(format!("noting {}'s replacements", claim.name())));
        }
    });
    write.await;
    if !records.is_empty()
        && let Err(error) = invocation.wake(Function::Termination).await
    {
        invocation.report(&error);
    }
}
