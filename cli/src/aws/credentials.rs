//! Finds credentials where the AWS CLI would: the environment, a profile with its role or single sign-on, or the machine.

use std::process::{Command, Stdio};
use std::time::Duration;

use reqsign_aws_v4::DefaultCredentialProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, OsEnv, Result, Sleep};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_http_send_reqwest::ReqwestHttpSend;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sources {
    All,
    /// Off EC2, asking for the instance's role costs seconds. A command that can do without AWS does not ask.
    NotTheInstance,
}

pub(super) fn provider(profile: Option<&str>, sources: Sources) -> DefaultCredentialProvider {
    let mut chain = DefaultCredentialProvider::builder();
    if let Some(profile) = profile {
        // A profile that was asked for must not turn into some other identity.
        chain = chain.with_profile(profile).no_env().no_ecs().no_imds();
    }
    if sources == Sources::NotTheInstance { chain.no_imds() } else { chain }.build()
}

pub(super) fn context(http: reqwest::Client) -> Context {
    let context = Context::new().with_env(OsEnv).with_http_send(ReqwestHttpSend::new(http));
    context.with_crypto(RustCryptoProvider).with_file_read(Os).with_command_execute(Os).with_sleep(Os)
}

/// reqsign's own need features of Tokio that would change the functions' build too.
#[derive(Debug)]
struct Os;

impl FileRead for Os {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

impl CommandExecute for Os {
    async fn command_execute<'a>(&'a self, program: &'a str, args: &'a [&'a str]) -> Result<CommandOutput> {
        // It may ask for a one-time code.
        let output = Command::new(program).args(args).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| Error::unexpected(format!("cannot run {program}")).with_source(error))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl Sleep for Os {
    async fn sleep(&self, duration: Duration) -> Result<()> {
        tokio::time::sleep(duration).await;
        Ok(())
    }
}
