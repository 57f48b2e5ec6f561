//! The bucket from which CloudFormation takes the template and the functions.

use anyhow::{Context, Result};
use http::{Method, Request};
use serde::Deserialize;

use super::{Aws, escaped, unless};

pub(crate) struct Bucket<'a> {
    pub name: String,
    aws: &'a Aws,
    /// Anyone may take a bucket's name, and code must go to no stranger's.
    owner: String,
}

impl Aws {
    pub(crate) fn bucket(&self, name: String, owner: String) -> Bucket<'_> {
        Bucket { name, aws: self, owner }
    }
}

impl Bucket<'_> {
    /// S3 makes a new bucket private and encrypted.
    pub(crate) async fn create(&self) -> Result<()> {
        if unless("NoSuchBucket", self.keys().await)?.is_some() {
            return Ok(());
        }
        let place = match self.aws.region.as_str() {
            "us-east-1" => String::new(),
            region => format!(
                "<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
            ),
        };
        unless("BucketAlreadyOwnedByYou", self.call(Method::PUT, "", place.into()).await).map(drop)
    }

    pub(crate) fn url(&self, key: &str) -> String {
        format!("{}/{}{}", self.aws.endpoint("s3", &self.aws.region), self.name, path(key))
    }

    pub(crate) async fn put(&self, key: &str, body: Vec<u8>) -> Result<()> {
        self.call(Method::PUT, &path(key), body).await.map(drop)
    }

    pub(crate) async fn text(&self, key: &str) -> Result<Option<String>> {
        unless("NoSuch", self.call(Method::GET, &path(key), Vec::new()).await)
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<()> {
        unless("NoSuch", self.call(Method::DELETE, &path(key), Vec::new()).await).map(drop)
    }

    /// With all that is in it. Returns whether it was there.
    pub(crate) async fn remove(&self) -> Result<bool> {
        while let Some(keys) = unless("NoSuchBucket", self.keys().await)? {
            if keys.is_empty() {
                return self.call(Method::DELETE, "", Vec::new()).await.map(|_| true);
            }
            for key in keys {
                self.delete(&key).await?;
            }
        }
        Ok(false)
    }

    /// The first thousand.
    async fn keys(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Listing {
            #[serde(default)]
            contents: Vec<Object>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Object {
            key: String,
        }
        let listing: Listing = quick_xml::de::from_str(&self.call(Method::GET, "?list-type=2", Vec::new()).await?)?;
        Ok(listing.contents.into_iter().map(|it| it.key).collect())
    }

    async fn call(&self, method: Method, rest: &str, body: Vec<u8>) -> Result<String> {
        let request = Request::builder().method(&method).uri(format!("/{}{rest}", self.name));
        let request = request.header("x-amz-expected-bucket-owner", &self.owner).header("content-length", body.len());
        let sent = self.aws.send("s3", &self.aws.region, request.body(body)?).await;
        Ok(sent.with_context(|| format!("s3: {method} {}{rest}", self.name))?.1)
    }
}

fn path(key: &str) -> String {
    key.split('/').flat_map(|step| ["/".to_owned(), escaped(step)]).collect()
}
