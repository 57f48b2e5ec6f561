//! The defaults and rules of EC2NodeClasses.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use super::{Schema, age_column, column, condition_column, definition, wide};
use crate::api::node_class::ALIAS_FAMILIES;
use crate::api::{EC2NodeClass, MetadataOptions, tags};

const SWITCH: [&str; 2] = ["enabled", "disabled"];

pub(super) fn class() -> CustomResourceDefinition {
    let mut schema = Schema::of::<EC2NodeClass>();
    selectors(&mut schema);
    images(&mut schema);
    disks(&mut schema);
    network(&mut schema);
    instance(&mut schema);
    reservations(&mut schema);

    let columns = [condition_column("Ready"), age_column(), wide(column("Role", "string", ".spec.role"))];
    definition::<EC2NodeClass>(schema, &columns, &json!({"shortNames": ["ec2nc", "ec2ncs"]}))
}

/// CEL that holds when any of the fields is set.
fn has_any(fields: &[&str]) -> String {
    fields.iter().map(|field| format!("has(self.{field})")).collect::<Vec<_>>().join(" || ")
}

fn needs_any(schema: &mut Schema, path: &str, fields: &[&str]) {
    schema.at(path).rule(&has_any(fields), &format!("one of {} is needed", fields.join(", ")));
}

fn excludes(schema: &mut Schema, path: &str, field: &str, others: &[&str]) {
    let message = format!("{field} cannot be combined with {}", others.join(", "));
    schema.at(path).rule(&format!("!has(self.{field}) || !({})", has_any(others)), &message);
}

fn selectors(schema: &mut Schema) {
    for (list, least, id_prefix, enough, others) in [
        ("subnet", 1, "subnet", &["id", "tags"][..], &["tags"][..]),
        ("securityGroup", 1, "sg", &["id", "name", "tags"], &["name", "tags"]),
        ("ami", 1, "ami", &["alias", "id", "name", "ssmParameter", "tags"], &["alias", "name", "owner", "tags"]),
        (
            "capacityReservation",
            0,
            "cr",
            &["id", "instanceMatchCriteria", "tags"],
            &["instanceMatchCriteria", "ownerID", "tags"],
        ),
    ] {
        let list = format!("spec.{list}SelectorTerms");
        let term = format!("{list}.*");
        schema.at(&list).set("minItems", least).set("maxItems", 30);
        needs_any(schema, &term, enough);
        excludes(schema, &term, "id", others);
        schema.at(&format!("{term}.id")).pattern(&format!("^{id_prefix}-[0-9a-z]+$"));
        schema.at(&format!("{term}.tags")).set("maxProperties", 20).rule("!('' in self)", "a tag needs a key");
        schema.at(&format!("{term}.tags.*")).not_empty();
    }
    excludes(schema, "spec.securityGroupSelectorTerms.*", "name", &["tags"]);

    schema.at("spec.placementGroupSelector").rule("has(self.name) != has(self.id)", "set either name or id");
    schema.at("spec.placementGroupSelector.id").pattern("^pg-[0-9a-z]+$");
    schema.at("spec.placementGroupSelector.name").not_empty();
}

fn images(schema: &mut Schema) {
    let aliases = ALIAS_FAMILIES.map(|(alias, _)| alias);
    schema
        .at("spec.amiSelectorTerms.*.alias")
        .set("maxLength", 30)
        .rule(
            &format!("self.matches('^({})@.+$')", aliases.join("|")),
            &format!("an alias is family@version, with a family among {}", aliases.join(", ")),
        )
        .rule("!self.startsWith('windows') || self.endsWith('@latest')", "Windows has only the version latest");
    excludes(schema, "spec.amiSelectorTerms.*", "alias", &["name", "owner", "tags"]);
    schema
        .at("spec.amiSelectorTerms")
        .rule("size(self) == 1 || self.all(term, !has(term.alias))", "an alias must be the only term");

    let families: Vec<_> = ALIAS_FAMILIES.iter().map(|(_, family)| *family).chain(["Custom"]).collect();
    schema.at("spec.amiFamily").one_of(&families);
    schema
        .at("spec")
        .rule(
            "has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))",
            "amiFamily is needed unless the image is chosen by an alias",
        )
        .rule(
            "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(term, \
             !has(term.alias) || term.alias.startsWith(self.amiFamily.lowerAscii() + '@'))",
            "amiFamily must be the alias's family or Custom",
        );
}

fn disks(schema: &mut Schema) {
    schema.at("spec.instanceStorePolicy").one_of(&["RAID0"]);
    schema.at("spec.blockDeviceMappings").set("maxItems", 50).rule(
        "size(self.filter(disk, has(disk.rootVolume) && disk.rootVolume)) <= 1",
        "only one disk can be the rootVolume",
    );
    let ebs = "spec.blockDeviceMappings.*.ebs";
    needs_any(schema, ebs, &["snapshotID", "volumeSize"]);
    schema.at(ebs).rule(
        "!has(self.volumeInitializationRate) || (has(self.snapshotID) && size(self.snapshotID) > 0)",
        "volumeInitializationRate needs a snapshotID",
    );
    schema.at(&format!("{ebs}.volumeInitializationRate")).between(100, 300);
    schema.at(&format!("{ebs}.volumeType")).one_of(&["standard", "gp2", "gp3", "io1", "io2", "sc1", "st1"]);
    schema.at(&format!("{ebs}.volumeSize")).set("maxLength", 7).pattern("^[1-9][0-9]*[GT]i?$").rule(
        "!isQuantity(self) || !quantity(self).isGreaterThan(quantity(self.endsWith('Gi') ? '59000Gi' : '64T'))",
        "the largest volume is 59000Gi, 64000G, 58Ti or 64T",
    );
}

fn network(schema: &mut Schema) {
    schema.at("spec.ipPrefixCount").set("minimum", 0);
    schema
        .at("spec.networkInterfaces")
        .set("maxItems", 150)
        .rule(
            "size(self) == 0 || self.exists(nic, \
             nic.interfaceType == 'interface' && nic.networkCardIndex == 0 && nic.deviceIndex == 0)",
            "device 0 of network card 0 must be listed, with the type interface",
        )
        .rule(
            "self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex && a.deviceIndex == b.deviceIndex))",
            "two interfaces have the same networkCardIndex and deviceIndex",
        )
        .rule(
            "self.all(a, a.interfaceType != 'efa-only' || \
             self.exists_one(b, b.interfaceType == 'efa-only' && a.networkCardIndex == b.networkCardIndex))",
            "a network card can have only one efa-only interface",
        );
    schema.at("spec.networkInterfaces.*.networkCardIndex").set("minimum", 0);
    schema.at("spec.networkInterfaces.*.deviceIndex").set("minimum", 0);
    schema.at("spec.networkInterfaces.*.interfaceType").one_of(&["interface", "efa-only"]);

    let timeouts = [("tcpEstablishedTimeout", 60, 432_000), ("udpStreamTimeout", 60, 180), ("udpTimeout", 30, 60)];
    needs_any(schema, "spec.connectionTracking", &timeouts.map(|(name, ..)| name));
    for (name, least, most) in timeouts {
        schema.at(&format!("spec.connectionTracking.{name}")).between(least, most);
    }
}

fn instance(schema: &mut Schema) {
    schema.at("spec").rule("has(self.role) != has(self.instanceProfile)", "set either role or instanceProfile");
    schema.at("spec.role").not_empty();
    schema.at("spec.instanceProfile").not_empty();
    schema.at("spec.cpuOptions.nestedVirtualization").one_of(&SWITCH);
    let open = "x-kubernetes-preserve-unknown-fields";
    schema.at("spec.kubelet").set(open, true).set("additionalProperties", json!({open: true}));

    schema.at("spec.tags").rule("!('' in self)", "a tag needs a key").rule(
        &format!("!self.exists(key, key.startsWith('{}'))", tags::CLUSTER_PREFIX),
        &format!("tags that begin with {} are restricted", tags::CLUSTER_PREFIX),
    );
    for key in tags::RESTRICTED {
        schema.at("spec.tags").rule(&format!("!('{key}' in self)"), &format!("the tag {key} is restricted"));
    }

    let defaults = MetadataOptions::default().defaulted();
    schema.at("spec.metadataOptions").default(&defaults);
    schema.at("spec.metadataOptions.httpEndpoint").default(defaults.http_endpoint).one_of(&SWITCH);
    schema.at("spec.metadataOptions.httpProtocolIPv6").default(defaults.http_protocol_ipv6).one_of(&SWITCH);
    schema
        .at("spec.metadataOptions.httpPutResponseHopLimit")
        .default(defaults.http_put_response_hop_limit)
        .between(1, 64);
    schema.at("spec.metadataOptions.httpTokens").default(defaults.http_tokens).one_of(&["required", "optional"]);
}

fn reservations(schema: &mut Schema) {
    for item in ["spec.capacityReservationSelectorTerms.*", "status.capacityReservations.*"] {
        schema.at(&format!("{item}.id")).pattern("^cr-[0-9a-z]+$");
        schema.at(&format!("{item}.ownerID")).pattern("^[0-9]{12}$");
        schema.at(&format!("{item}.instanceMatchCriteria")).one_of(&["open", "targeted"]);
    }
    schema
        .at("status.capacityReservations.*.reservationType")
        .default("default")
        .one_of(&["default", "capacity-block"]);
    schema.at("status.capacityReservations.*.state").default("active").one_of(&["active", "expiring"]);
}
