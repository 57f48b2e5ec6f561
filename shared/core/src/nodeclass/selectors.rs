//! Selector terms as EC2 queries. Each term is one query, and a selector finds the union of its queries.

use std::collections::BTreeMap;

use crate::api::EC2NodeClassSpec;

/// EC2 reads `*` and `?` in the value as wildcards, and `\` as an escape.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Filter {
    pub name: String,
    pub value: String,
}

/// Finds what passes every filter.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub filters: Vec<Filter>,
    /// For images: who may own them. Empty means anyone.
    pub owners: Vec<String>,
    /// For capacity reservations, which EC2 cannot filter by ID.
    pub reservation_id: Option<String>,
}

impl Query {
    /// Tag values and names are patterns, as under Karpenter.
    fn tagged(tags: &BTreeMap<String, String>) -> Self {
        let filters = tags.iter().map(|(key, value)| Filter { name: format!("tag:{key}"), value: value.clone() });
        Self { filters: filters.collect(), ..Self::default() }
    }

    fn like(mut self, name: &str, pattern: Option<&str>) -> Self {
        let pattern = pattern.filter(|pattern| !pattern.is_empty());
        self.filters.extend(pattern.map(|pattern| Filter { name: name.into(), value: pattern.into() }));
        self
    }

    fn exactly(self, name: &str, text: Option<&str>) -> Self {
        let escaped = text.map(|text| text.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?"));
        self.like(name, escaped.as_deref())
    }

    /// To EC2, a query without filters asks for everything.
    fn is_selective(&self) -> bool {
        !self.filters.is_empty() || self.reservation_id.is_some()
    }
}

pub fn subnet_queries(spec: &EC2NodeClassSpec) -> Vec<Query> {
    let terms = spec.subnet_selector_terms.iter();
    terms
        .map(|term| Query::tagged(&term.tags).exactly("subnet-id", term.id.as_deref()))
        .filter(Query::is_selective)
        .collect()
}

pub fn security_group_queries(spec: &EC2NodeClassSpec) -> Vec<Query> {
    let queries = spec.security_group_selector_terms.iter().map(|term| {
        Query::tagged(&term.tags).exactly("group-id", term.id.as_deref()).like("group-name", term.name.as_deref())
    });
    queries.filter(Query::is_selective).collect()
}

pub fn reservation_queries(spec: &EC2NodeClassSpec) -> Vec<Query> {
    let queries = spec.capacity_reservation_selector_terms.iter().map(|term| {
        Query { reservation_id: term.id.clone(), ..Query::tagged(&term.tags) }
            .exactly("owner-id", term.owner_id.as_deref())
            .exactly("instance-match-criteria", term.instance_match_criteria.as_deref())
    });
    queries.filter(Query::is_selective).collect()
}

/// `parameter_ids` are the values of the class's [`image_parameters`](super::image_parameters).
pub fn image_queries<'a>(spec: &EC2NodeClassSpec, parameter_ids: impl IntoIterator<Item = &'a str>) -> Vec<Query> {
    // As under Karpenter, a parameter overrides the rest of its term, but for an ID.
    let terms = spec.ami_selector_terms.iter().filter(|term| term.id.is_some() || term.ssm_parameter.is_none());
    let from_terms = terms.map(|term| {
        let owners = match term.owner.as_deref() {
            Some(owner) if !owner.is_empty() => vec![owner.into()],
            // Anyone can publish an image under any name.
            _ if term.name.is_some() => vec!["self".into(), "amazon".into()],
            _ => Vec::new(),
        };
        Query { owners, ..Query::tagged(&term.tags) }
            .exactly("image-id", term.id.as_deref())
            .like("name", term.name.as_deref())
    });
    let from_parameters = parameter_ids.into_iter().map(|id| Query::default().exactly("image-id", Some(id)));
    from_terms.chain(from_parameters).filter(Query::is_selective).collect()
}
