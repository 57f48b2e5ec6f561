//! A release's folder, as `make dist` writes it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::aws::s3::Bucket;

const CHECKSUMS: &str = "SHA256SUMS";

pub(super) struct Release {
    folder: PathBuf,
    checksums: String,
    /// The one for x86_64. The other differs only in its archive and its `Architecture`.
    template: String,
}

impl Release {
    pub(super) fn open(given: Option<&Path>) -> Result<Self> {
        let folder = match given {
            Some(folder) => folder.to_owned(),
            None => env::current_exe()?.canonicalize()?.with_file_name(""),
        };
        let checksums = fs::read_to_string(folder.join(CHECKSUMS))
            .with_context(|| format!("{} is not a release's folder; name one with --release", folder.display()))?;
        let mut release = Self { folder, checksums, template: String::new() };
        release.template = String::from_utf8(release.read("template.yaml")?)?;
        Ok(release)
    }

    /// For its parameters, with either `Architecture` allowed.
    pub(super) fn any_template(&self) -> String {
        self.template.replace("AllowedValues: [x86_64]", "AllowedValues: [x86_64, arm64]")
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let bytes = fs::read(self.folder.join(name)).with_context(|| format!("reading the release's {name}"))?;
        let line = format!("{}  {name}", hex::encode(Sha256::digest(&bytes)));
        ensure!(
            self.checksums.lines().any(|it| it == line),
            "{name} does not match {CHECKSUMS}; download the release again"
        );
        Ok(bytes)
    }

    /// Returns the template's URL. Objects are named by their content, so a rollback finds the code that it had.
    pub(super) async fn upload(&self, bucket: &Bucket<'_>, prefix: &str, architecture: Option<&str>) -> Result<String> {
        let (template, archive) = match architecture {
            Some("arm64") => (String::from_utf8(self.read("template-arm64.yaml")?)?, "functions-arm64.zip"),
            _ => (self.template.clone(), "functions-x86_64.zip"),
        };
        let put = async |bytes: Vec<u8>, ending: &str| {
            let key = format!("{prefix}/{}.{ending}", hex::encode(Sha256::digest(&bytes)));
            bucket.put(&key, bytes).await.map(|()| key)
        };
        let code = format!("CodeUri: s3://{}/{}", bucket.name, put(self.read(archive)?, "zip").await?);
        let template = template.replace(&format!("CodeUri: {archive}"), &code);
        Ok(bucket.url(&put(template.into(), "yaml").await?))
    }
}
