//! Stacks and their change sets.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Aws, Field, List, Nothing, field, unless};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Stack {
    pub stack_id: String,
    pub stack_status: String,
    last_updated_time: String,
    parameters: List<Pair>,
    outputs: List<Pair>,
    tags: List<Pair>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Pair {
    #[serde(alias = "ParameterKey", alias = "OutputKey")]
    key: String,
    #[serde(alias = "ParameterValue", alias = "OutputValue")]
    value: String,
}

impl Stack {
    pub(crate) fn parameters(&self) -> BTreeMap<String, String> {
        map_of(&self.parameters)
    }

    pub(crate) fn tags(&self) -> BTreeMap<String, String> {
        map_of(&self.tags)
    }

    /// Empty if the stack's release has no such parameter.
    pub(crate) fn parameter(&self, name: &str) -> String {
        self.parameters().remove(name).unwrap_or_default()
    }

    pub(crate) fn output(&self, name: &str) -> String {
        map_of(&self.outputs).remove(name).unwrap_or_default()
    }

    pub(crate) fn is_unchanged_since(&self, before: &Self) -> bool {
        let is_same =
            (&self.stack_status, &self.last_updated_time) == (&before.stack_status, &before.last_updated_time);
        is_same || self.stack_status == "REVIEW_IN_PROGRESS"
    }

    /// A stack in review is only a change set that was never run.
    pub(crate) fn is_busy(&self) -> bool {
        self.stack_status.ends_with("_IN_PROGRESS") && self.stack_status != "REVIEW_IN_PROGRESS"
    }
}

fn map_of(pairs: &List<Pair>) -> BTreeMap<String, String> {
    pairs.item.iter().map(|pair| (pair.key.clone(), pair.value.clone())).collect()
}

/// What a stack is to become.
pub(crate) struct Update<'a> {
    pub stack: &'a str,
    /// `None` keeps the stack's template.
    pub template_url: Option<&'a str>,
    /// `None` keeps the stack's value.
    pub parameters: BTreeMap<String, Option<String>>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct ChangeSet {
    pub status: String,
    pub status_reason: String,
    pub changes: List<Change>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Change {
    pub resource_change: Resource,
}

/// A resource, as a change, an event or a stack's list describes it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Resource {
    pub logical_resource_id: String,
    pub physical_resource_id: String,
    pub resource_type: String,
    pub resource_status: String,
    pub resource_status_reason: String,
    pub action: String,
    pub replacement: String,
}

impl Update<'_> {
    fn fields(&self) -> Vec<Field> {
        let mut fields = vec![
            field("StackName", self.stack),
            field("Capabilities.member.1", "CAPABILITY_IAM"),
            field("Capabilities.member.2", "CAPABILITY_AUTO_EXPAND"),
            self.template_url.map_or(field("UsePreviousTemplate", true), |url| field("TemplateURL", url)),
        ];
        for (at, (name, value)) in (1..).zip(&self.parameters) {
            let part = |part| format!("Parameters.member.{at}.{part}");
            fields.push(field(part("ParameterKey"), name));
            fields.push(
                value.as_ref().map_or(field(part("UsePreviousValue"), true), |it| field(part("ParameterValue"), it)),
            );
        }
        for (at, (key, value)) in (1..).zip(&self.tags) {
            fields
                .extend([field(format!("Tags.member.{at}.Key"), key), field(format!("Tags.member.{at}.Value"), value)]);
        }
        fields
    }
}

/// So that a call which is sent again counts once.
fn token() -> String {
    format!("joiner-{}", jiff::Timestamp::now().as_microsecond())
}

impl Aws {
    async fn stacks<T: DeserializeOwned>(&self, action: &str, fields: &[Field]) -> Result<T> {
        self.query(("cloudformation", "2010-05-15"), action, fields).await
    }

    /// By its ID, a deleted stack is found too.
    pub(crate) async fn stack(&self, name: &str) -> Result<Option<Stack>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Answer {
            stacks: List<Stack>,
        }
        let answer = self.stacks::<Answer>("DescribeStacks", &[field("StackName", name)]).await;
        Ok(unless("does not exist", answer)?.and_then(|mut it| it.stacks.item.pop()))
    }

    /// Returns its ID.
    pub(crate) async fn create_change_set(&self, update: &Update<'_>, is_first: bool) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Answer {
            id: String,
        }
        let (mut fields, token) = (update.fields(), token());
        fields.extend([field("ChangeSetName", &token), field("ClientToken", &token)]);
        fields.extend(is_first.then(|| field("ChangeSetType", "CREATE")));
        Ok(self.stacks::<Answer>("CreateChangeSet", &fields).await?.id)
    }

    pub(crate) async fn change_set(&self, id: &str) -> Result<ChangeSet> {
        let mut whole: ChangeSet = self.stacks("DescribeChangeSet", &[field("ChangeSetName", id)]).await?;
        while let Some(next) = whole.next_token.take() {
            let page: ChangeSet =
                self.stacks("DescribeChangeSet", &[field("ChangeSetName", id), field("NextToken", next)]).await?;
            whole.changes.item.extend(page.changes.item);
            whole.next_token = page.next_token;
        }
        Ok(whole)
    }

    pub(crate) async fn execute_change_set(&self, id: &str) -> Result<()> {
        let fields = [field("ChangeSetName", id), field("ClientRequestToken", token())];
        self.stacks::<Nothing>("ExecuteChangeSet", &fields).await.map(drop)
    }

    pub(crate) async fn delete_change_set(&self, id: &str) -> Result<()> {
        self.stacks::<Nothing>("DeleteChangeSet", &[field("ChangeSetName", id)]).await.map(drop)
    }

    pub(crate) async fn update_stack(&self, update: &Update<'_>) -> Result<()> {
        let fields = [update.fields(), vec![field("ClientRequestToken", token())]].concat();
        self.stacks::<Nothing>("UpdateStack", &fields).await.map(drop)
    }

    /// Only a stack whose deletion has failed may leave resources behind.
    pub(crate) async fn delete_stack(&self, id: &str, retained: &[&str]) -> Result<()> {
        let retained = (1..).zip(retained).map(|(at, name)| field(format!("RetainResources.member.{at}"), name));
        let fields: Vec<_> = retained.chain([field("StackName", id)]).collect();
        self.stacks::<Nothing>("DeleteStack", &fields).await.map(drop)
    }

    pub(crate) async fn stack_resources(&self, id: &str) -> Result<Vec<Resource>> {
        self.resource_pages("ListStackResources", id, |_| false).await
    }

    /// Those of the stack's last operation, newest first.
    pub(crate) async fn last_events(&self, id: &str) -> Result<Vec<Resource>> {
        self.resource_pages("DescribeStackEvents", id, |event| event.resource_status_reason == "User Initiated").await
    }

    async fn resource_pages(&self, action: &str, id: &str, is_end: fn(&Resource) -> bool) -> Result<Vec<Resource>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Page {
            #[serde(default, alias = "StackResourceSummaries")]
            stack_events: List<Resource>,
            next_token: Option<String>,
        }
        let (mut all, mut fields) = (Vec::new(), vec![field("StackName", id)]);
        loop {
            let page: Page = self.stacks(action, &fields).await?;
            let has_end = page.stack_events.item.iter().any(is_end);
            all.extend(page.stack_events.item.into_iter().take_while(|it| !is_end(it)));
            let Some(next) = page.next_token.filter(|_| !has_end) else { return Ok(all) };
            fields = vec![field("StackName", id), field("NextToken", next)];
        }
    }
}
