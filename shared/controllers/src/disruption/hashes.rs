//! Migrates the drift hashes on claims, pools and classes between Karpenter's version and Joiner's. Hashes of different
//! versions cannot be compared.
//!
//! Claims are restamped first, while the old hash on their parent (the pool or class) still shows which had drifted.
//! The parent goes last. Its version is what tells Karpenter to migrate them back if it returns.

use joiner_core::api::annotations::{NODE_CLASS_HASH, NODE_CLASS_HASH_VERSION, NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use joiner_core::api::condition::DRIFTED;
use joiner_core::api::{EC2NodeClass, HASH_VERSION, NodeClaim, NodePool};
use joiner_core::snapshot::Snapshot;
use kube_core::{Resource, ResourceExt};

use super::drift::{POOL_DRIFT, RECHECKED_DRIFTS};
use crate::effect::{Object, Write};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stamp {
    /// As `kubectl` names it.
    pub object: String,
    pub write: Write,
}

#[derive(Clone, Copy)]
enum Parent<'a> {
    Pool(&'a NodePool),
    Class(&'a EC2NodeClass),
}

impl<'a> Parent<'a> {
    /// Writes Joiner's hash and version on the parent together.
    fn stamp(self) -> Stamp {
        let (hash, version) = self.keys();
        let annotations = [(hash.to_owned(), self.hash()), (version.to_owned(), HASH_VERSION.to_owned())];
        fn write<K: Resource + Clone + Into<Object>>(before: &K, added: [(String, String); 2]) -> Write {
            let mut after = before.clone();
            after.annotations_mut().extend(added);
            Write::annotate(before, &after)
        }
        match self {
            Self::Pool(pool) => Stamp { object: format!("nodepool/{}", pool.name()), write: write(pool, annotations) },
            Self::Class(class) => {
                Stamp { object: format!("ec2nodeclass/{}", class.name()), write: write(class, annotations) }
            }
        }
    }

    fn all(snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        let pools = snapshot.pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
        pools.map(Self::Pool).chain(snapshot.classes.iter().map(Self::Class))
    }

    /// The annotations of the hash and of its version.
    fn keys(self) -> (&'static str, &'static str) {
        match self {
            Self::Pool(_) => (NODE_POOL_HASH, NODE_POOL_HASH_VERSION),
            Self::Class(_) => (NODE_CLASS_HASH, NODE_CLASS_HASH_VERSION),
        }
    }

    fn hash(self) -> String {
        match self {
            Self::Pool(pool) => pool.drift_hash(),
            Self::Class(class) => class.drift_hash(),
        }
    }

    fn stored(self) -> (Option<&'a str>, Option<&'a str>) {
        let (hash, version) = self.keys();
        match self {
            Self::Pool(pool) => (pool.annotation(hash), pool.annotation(version)),
            Self::Class(class) => (class.annotation(hash), class.annotation(version)),
        }
    }

    fn stored_on(self, claim: &NodeClaim) -> (Option<&str>, Option<&str>) {
        let (hash, version) = self.keys();
        (claim.annotation(hash), claim.annotation(version))
    }

    fn owns(self, claim: &NodeClaim) -> bool {
        claim.is_managed()
            && match self {
                Self::Pool(pool) => claim.pool_name() == Some(pool.name()),
                Self::Class(class) => claim.spec.node_class_ref.name == class.name(),
            }
    }

    fn has_foreign_hash_on(self, claim: &NodeClaim) -> bool {
        let (hash, version) = self.stored_on(claim);
        (hash.is_some() || version.is_some()) && version != Some(HASH_VERSION) && self.owns(claim)
    }

    /// Whether the claim had drifted from this parent. A cause that Joiner can test again needs no hash to remember it.
    /// An unknown cause counts against the class.
    fn has_left_behind(self, claim: &NodeClaim) -> bool {
        let is_marked = claim.condition(DRIFTED).filter(|it| it.is_true()).is_some_and(|drifted| match self {
            Self::Pool(_) => drifted.reason == POOL_DRIFT,
            Self::Class(_) => drifted.reason != POOL_DRIFT && !RECHECKED_DRIFTS.contains(&drifted.reason.as_str()),
        });
        // Karpenter may have stopped before it set the condition.
        let differs = matches!(
            (self.stored(), self.stored_on(claim)),
            ((Some(ours), Some(version)), (Some(theirs), Some(same))) if version == same && ours != theirs
        );
        is_marked || differs
    }
}

/// Whether [`restamp`] would change the claim.
pub(crate) fn has_foreign_hash(claim: &NodeClaim, snapshot: &Snapshot) -> bool {
    let is_ours = |version| claim.annotation(version) == Some(HASH_VERSION);
    !(is_ours(NODE_POOL_HASH_VERSION) && is_ours(NODE_CLASS_HASH_VERSION))
        && Parent::all(snapshot).any(|parent| parent.has_foreign_hash_on(claim))
}

/// Gives the claim Joiner's hashes. A claim that had drifted keeps its old hash, so that it still counts as drifted.
pub(crate) fn restamp(claim: &mut NodeClaim, snapshot: &Snapshot) {
    for parent in Parent::all(snapshot) {
        if parent.has_foreign_hash_on(claim) {
            let (hash, version) = parent.keys();
            if !parent.has_left_behind(claim) {
                claim.annotate(hash, parent.hash());
            }
            claim.annotate(version, HASH_VERSION);
        }
    }
}

/// The parents whose hash is not Joiner's present one, and whose claims have all been restamped.
pub(crate) fn stamps(snapshot: &Snapshot) -> Vec<Stamp> {
    let remaining = || snapshot.claims.iter().filter(|claim| !claim.is_deleting());
    let is_due = |parent: &Parent| match parent.stored() {
        (hash, Some(HASH_VERSION)) => hash != Some(&parent.hash()),
        _ => !remaining().any(|claim| parent.has_foreign_hash_on(claim)),
    };
    Parent::all(snapshot).filter(is_due).map(Parent::stamp).collect()
}

/// The parents that still have Karpenter's version over claims with Joiner's. Karpenter would neither restamp those
/// claims nor ever see them drift.
pub(crate) fn unfinished(snapshot: &Snapshot) -> impl Iterator<Item = Stamp> {
    let is_unfinished = |parent: &Parent| {
        let mut claims = snapshot.claims.iter().filter(|claim| !claim.is_deleting() && parent.owns(claim));
        parent.stored().1.is_some_and(|version| version != HASH_VERSION)
            && claims.any(|claim| parent.stored_on(claim).1 == Some(HASH_VERSION))
    };
    Parent::all(snapshot).filter(is_unfinished).map(Parent::stamp)
}
