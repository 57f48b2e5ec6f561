mod conditions;
mod crds;
mod hashes;
mod objects;
mod pools;

use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::condition::*;
use super::*;
use crate::testing::{at, class, class_with, pool, pool_with};
