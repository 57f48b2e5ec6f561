//! The template's parameters, as `--parameter` gives them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

#[derive(clap::Args)]
pub(crate) struct ParameterOptions {
    /// Parameters of the template. Those left out keep their values. A list has commas and no spaces
    #[arg(short, long = "parameter", value_name = "NAME=VALUE", num_args = 1.., value_parser = assignment)]
    parameters: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Declared {
    #[serde(default)]
    allowed_values: Vec<Value>,
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it is not NAME=VALUE; a list has commas and no spaces")?;
    Ok((name.trim().into(), value.trim().into()))
}

pub(crate) fn declared(template: &str) -> Result<BTreeMap<String, Declared>> {
    // The rest has CloudFormation's own tags, which are no plain YAML.
    let section = template.lines().skip_while(|line| *line != "Parameters:").skip(1);
    let section: Vec<_> = section.take_while(|line| line.is_empty() || line.starts_with(' ')).collect();
    serde_saphyr::from_str(&section.join("\n")).context("reading the template's parameters")
}

impl ParameterOptions {
    /// With names and choices in the template's own letter case.
    pub(crate) fn read(&self, template: &str) -> Result<BTreeMap<String, String>> {
        let declared = declared(template)?;
        let read = |(typed, value): &(String, String)| {
            let Some((name, rules)) = declared.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed)) else {
                let likeness =
                    |name: &&String| (strsim::jaro(&name.to_lowercase(), &typed.to_lowercase()) * 1e3) as u32;
                let nearest = declared.keys().max_by_key(likeness).cloned().unwrap_or_default();
                bail!("the template has no parameter {typed}; did you mean {nearest}?");
            };
            if let Some((_, flag)) = [("ClusterName", "--cluster"), ("Mode", "--mode")].iter().find(|it| it.0 == name) {
                bail!("give {flag} in place of the parameter {name}");
            }
            let choices: Vec<_> =
                rules.allowed_values.iter().map(|it| it.as_str().map_or(it.to_string(), Into::into)).collect();
            match choices.iter().find(|it| it.eq_ignore_ascii_case(value)) {
                Some(choice) => Ok((name.clone(), choice.clone())),
                None if choices.is_empty() => Ok((name.clone(), value.clone())),
                None => bail!("{name} must be one of {}, not {value:?}", choices.join(", ")),
            }
        };
        self.parameters.iter().map(read).collect()
    }
}
