//! Whether the roles and bindings are those of `deploy/rbac.yaml`, however their rules are grouped.

use std::collections::BTreeSet;

use jiff::Timestamp;
use joiner_controllers::install::manifests;
use joiner_core::config::Config;
use joiner_core::text::first_few;
use serde_json::Value;

use super::facts::{Facts, Read, known};
use super::finding::Finding;

const REPAIR: &str = "Run `joiner repair --cluster <cluster>`. If it changes nothing, this command and the stack are of \
                      different releases.";

pub(super) fn shipped(config: &Config) -> Vec<Value> {
    let mut all = manifests::rbac(config);
    all.retain(|object| object["apiVersion"] == "rbac.authorization.k8s.io/v1");
    all
}

pub(super) fn check(facts: &Facts, _: Timestamp) -> Read<Vec<Finding>> {
    let (live, config) = (known(&facts.rbac)?, known(&facts.config)?);
    let (mut findings, mut missing) = (Vec::new(), Vec::new());
    for wanted in shipped(config) {
        let name = title(&wanted);
        let Some(found) =
            live.iter().find(|it| it["metadata"]["name"] == wanted["metadata"]["name"] && title(it) == name)
        else {
            missing.push(name);
            continue;
        };
        let (wanted, found) = (grants(&wanted), grants(found));
        let lacking = wanted.iter().filter(|grant| !found.iter().any(|given| covers(given, grant)));
        let lacking = first_few(lacking.map(describe));
        findings.extend(lacking.map(|it| Finding::problem(format!("{name} lacks: {it}"), REPAIR)));
        let extra = first_few(found.difference(&wanted).map(describe));
        findings.extend(extra.map(|it| Finding::warning(format!("{name} also has: {it}"), REPAIR)));
    }
    findings.extend(first_few(missing).map(|names| Finding::problem(format!("Missing: {names}"), REPAIR)));
    Ok(findings)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn title(object: &Value) -> String {
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

/// A verb, a resource, an API group and a name. A binding's role and subjects take the same form.
type Grant<'a> = [&'a str; 4];

fn grants(object: &Value) -> BTreeSet<Grant<'_>> {
    fn each(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let mut all = BTreeSet::new();
    for rule in each(&object["rules"]) {
        let mut names: Vec<_> = each(&rule["resourceNames"]).map(text).collect();
        names.extend(names.is_empty().then_some(""));
        for verb in each(&rule["verbs"]).map(text) {
            all.extend(each(&rule["nonResourceURLs"]).map(|url| [verb, text(url), "", ""]));
            for group in each(&rule["apiGroups"]).map(text) {
                for resource in each(&rule["resources"]).map(text) {
                    all.extend(names.iter().map(|name| [verb, resource, group, *name]));
                }
            }
        }
    }
    all.extend(object.get("roleRef").map(|role| ["role", text(&role["kind"]), "", text(&role["name"])]));
    all.extend(
        each(&object["subjects"]).map(|subject| ["subject", text(&subject["kind"]), "", text(&subject["name"])]),
    );
    all
}

fn covers(given: &Grant, wanted: &Grant) -> bool {
    (0..3).all(|at| given[at] == "*" || given[at] == wanted[at]) && (given[3].is_empty() || given[3] == wanted[3])
}

fn describe([verb, resource, group, name]: &Grant) -> String {
    let group = if group.is_empty() { String::new() } else { format!(" in {group}") };
    let name = if name.is_empty() { String::new() } else { format!(" {name}") };
    format!("{verb} {resource}{name}{group}")
}
