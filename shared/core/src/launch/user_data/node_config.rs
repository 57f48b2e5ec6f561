//! Reads a user's own `NodeConfig`, and refuses what would stop nodeadm.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

use super::UserDataError::{self, NodeConfig};

pub(super) const API_VERSION: &str = "node.eks.aws/v1alpha1";
const MAX_UNPACKED_BYTES: u64 = 1 << 20;

/// A field of the spec, what it must be, and the test for that.
type Shape = (&'static str, &'static str, fn(&Value) -> bool);

/// nodeadm ignores a field that it does not know.
const SHAPES: [Shape; 17] = [
    ("", "a map", Value::is_object),
    (".cluster", "a map", Value::is_object),
    (".cluster.name", "text", Value::is_string),
    (".cluster.apiServerEndpoint", "text", Value::is_string),
    (".cluster.cidr", "text", Value::is_string),
    (".cluster.certificateAuthority", "base64", |it| {
        it.as_str().and_then(|text| from_base64(text.as_bytes())).is_some()
    }),
    (".cluster.enableOutpost", "true or false", Value::is_boolean),
    (".containerd", "a map", Value::is_object),
    (".containerd.config", "text", Value::is_string),
    (".containerd.baseRuntimeSpec", "a map", Value::is_object),
    (".featureGates", "a map of true or false", |it| {
        it.as_object().is_some_and(|all| all.values().all(Value::is_boolean))
    }),
    (".instance", "a map", Value::is_object),
    (".instance.localStorage", "a map", Value::is_object),
    (".instance.localStorage.strategy", "text", Value::is_string),
    (".kubelet", "a map", Value::is_object),
    (".kubelet.config", "a map", Value::is_object),
    (".kubelet.flags", "a list of text", |it| it.as_array().is_some_and(|all| all.iter().all(Value::is_string))),
];

fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(Vec::from_iter(text.iter().copied().filter(|byte| !b"\r\n".contains(byte)))).ok()
}

/// nodeadm also takes a part's body in base64, gzipped or not.
pub(super) fn in_part(body: Vec<u8>) -> Result<Vec<Value>, UserDataError> {
    let mut text = from_base64(&body).unwrap_or(body);
    let mut unpacked = Vec::new();
    if GzDecoder::new(&*text).take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked).is_ok() {
        text = unpacked;
    }
    documents(&String::from_utf8_lossy(&text))
}

/// The errors quote no value, since user data may contain a password.
pub(super) fn documents(yaml: &str) -> Result<Vec<Value>, UserDataError> {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| NodeConfig(error.to_string()))?;
    documents.retain(|document| !document.is_null());
    for document in &documents {
        if document["kind"] != "NodeConfig" || document["apiVersion"] != API_VERSION {
            let cause = format!(
                "a document lacks `kind: NodeConfig` or `apiVersion: {API_VERSION}` (a script must start with #!)"
            );
            return Err(NodeConfig(cause));
        }
        for (path, wanted, is_valid) in SHAPES {
            if document["spec"]
                .pointer(&path.replace('.', "/"))
                .is_some_and(|value| !value.is_null() && !is_valid(value))
            {
                return Err(NodeConfig(format!("spec{path} must be {wanted}")));
            }
        }
    }
    Ok(documents)
}

/// The value that the kubelet will take for one of its flags.
pub(super) fn last_flag(documents: &[Value], name: &str) -> Option<String> {
    let flags = documents.iter().filter_map(|it| it["spec"]["kubelet"]["flags"].as_array()).flatten();
    let mut words = flags.filter_map(Value::as_str).flat_map(str::split_whitespace).peekable();
    let mut last = None;
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').unwrap_or((word, words.peek().copied().unwrap_or_default()));
        last = (flag == name).then(|| value.replace(['"', '\''], "")).or(last);
    }
    last
}
