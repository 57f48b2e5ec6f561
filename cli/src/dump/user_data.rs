//! Takes user data out of node classes, such that their nodes keep their sizes and do not seem to have drifted.

use std::collections::BTreeMap;

use joiner_core::api::EC2NodeClass;
use joiner_core::api::annotations::NODE_CLASS_HASH;
use joiner_core::catalog::without_user_data;
use joiner_core::keys;
use joiner_core::records::Record;
use joiner_core::records::revision::Revision;
use serde_json::Value;

use super::redact::retain;

/// By the class's name and a drift hash in the cluster, the hash in the dump.
#[derive(Default)]
pub(super) struct Hashes(BTreeMap<(String, String), String>);

impl Hashes {
    pub(super) fn remove_user_data(&mut self, class: &mut EC2NodeClass) {
        let revision = Revision::read(class);
        class.remove_annotation(keys::LAST_RESOLVED);
        if let Some(mut revision) = revision {
            let mut earlier = EC2NodeClass { spec: revision.spec, ..class.clone() };
            self.remove_from_spec(&mut earlier);
            revision.spec = earlier.spec;
            revision.write_to(class);
        }
        self.remove_from_spec(class);
    }

    fn remove_from_spec(&mut self, class: &mut EC2NodeClass) {
        let (name, before) = (class.name().to_owned(), class.drift_hash());
        class.spec = without_user_data(&class.spec);
        let after = class.drift_hash();
        self.0.insert((name.clone(), before.clone()), after.clone());
        // A node from before the class had user data has drifted, and must go on differing.
        self.0.entry((name, after)).or_insert(before);
    }

    pub(super) fn apply_to(&self, object: &mut Value) {
        let name = match object["kind"].as_str() {
            Some("EC2NodeClass") => &object["metadata"]["name"],
            _ => &object["spec"]["nodeClassRef"]["name"],
        };
        let key = name.as_str().zip(object["metadata"]["annotations"][NODE_CLASS_HASH].as_str());
        if let Some(hash) = key.and_then(|(name, hash)| self.0.get(&(name.into(), hash.into()))) {
            object["metadata"]["annotations"][NODE_CLASS_HASH] = hash.as_str().into();
        }
    }
}

pub(super) fn remove_from_unreadable(object: &mut Value) {
    retain(object, "/spec", |field| field != "userData");
    retain(object, "/metadata/annotations", |key| key != keys::LAST_RESOLVED);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn class(user_data: Option<&str>) -> EC2NodeClass {
        let spec = json!({"amiSelectorTerms": [{"alias": "al2023@latest"}], "userData": user_data});
        serde_json::from_value(json!({"metadata": {"name": "default"}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_claim_has_drifted_in_the_dump_if_it_has_in_the_cluster() {
        let (mut present, mut hashes) = (class(Some("#!/bin/sh\necho hunter2")), Hashes::default());
        let launched_from = [present.clone(), class(None), class(Some("#!/bin/sh\necho older"))];
        let (spec, status) = (present.spec.clone(), present.status.clone());
        Revision { uid: None, generation: None, spec, status, placement_group: None }.write_to(&mut present);

        hashes.remove_user_data(&mut present);

        assert!(!json!(present).to_string().contains("hunter2"));
        assert_eq!(Revision::read(&present).unwrap().spec, present.spec);
        let has_drifted = launched_from.map(|class| {
            let metadata = json!({"annotations": {NODE_CLASS_HASH: class.drift_hash()}});
            let mut claim = json!({"metadata": metadata, "spec": {"nodeClassRef": {"name": "default"}}});
            hashes.apply_to(&mut claim);
            claim["metadata"]["annotations"][NODE_CLASS_HASH] != present.drift_hash()
        });
        assert_eq!(has_drifted, [false, true, true]);
    }
}
