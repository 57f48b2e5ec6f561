//! The set of values allowed for one label.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;

use super::{Operator, RequirementSpec};

/// The values that a label may have, and whether it may be absent.
///
/// Absence is tracked apart from the values, so a contradiction is never mistaken for `DoesNotExist`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    values: Values,
    may_be_absent: bool,
    min_values: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Values {
    Only(BTreeSet<String>),
    /// With inclusive bounds, only integers within them.
    AllBut(BTreeSet<String>, Option<(i64, i64)>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("requirement on {key:?}: {cause}")]
pub struct RequirementError {
    key: String,
    cause: String,
}

fn set_of<V: Into<String>>(values: impl IntoIterator<Item = V>) -> BTreeSet<String> {
    values.into_iter().map(Into::into).collect()
}

impl Requirement {
    fn new(values: Values, may_be_absent: bool) -> Self {
        Self { values, may_be_absent, min_values: None }
    }

    /// `In`.
    pub fn one_of<V: Into<String>>(values: impl IntoIterator<Item = V>) -> Self {
        Self::new(Values::Only(set_of(values)), false)
    }

    pub fn equal_to(value: impl Into<String>) -> Self {
        Self::one_of([value])
    }

    /// `NotIn`.
    pub fn none_of<V: Into<String>>(values: impl IntoIterator<Item = V>) -> Self {
        Self::new(Values::AllBut(set_of(values), None), true)
    }

    pub fn exists() -> Self {
        Self::new(Values::AllBut(BTreeSet::new(), None), false)
    }

    /// `DoesNotExist`.
    pub fn absent() -> Self {
        Self::new(Values::Only(BTreeSet::new()), true)
    }

    /// The integers from `min` to `max`, both included.
    fn between(min: Option<i64>, max: Option<i64>) -> Self {
        match min.zip(max) {
            Some(bounds) => Self::new(Values::AllBut(BTreeSet::new(), Some(bounds)), false),
            None => Self::new(Values::Only(BTreeSet::new()), false),
        }
    }

    pub fn with_min_values(self, min_values: Option<u32>) -> Self {
        Self { min_values, ..self }
    }

    pub fn min_values(&self) -> Option<u32> {
        self.min_values
    }

    pub fn may_be_absent(&self) -> bool {
        self.may_be_absent
    }

    pub fn allows(&self, value: &str) -> bool {
        match &self.values {
            Values::Only(values) => values.contains(value),
            Values::AllBut(excluded, bounds) => {
                let within = |(min, max)| value.parse().is_ok_and(|number: i64| (min..=max).contains(&number));
                !excluded.contains(value) && bounds.is_none_or(within)
            }
        }
    }

    /// Whether a node whose label has this value, or none, meets the requirement.
    pub fn matches(&self, label: Option<&str>) -> bool {
        label.map_or(self.may_be_absent, |value| self.allows(value))
    }

    /// The allowed values, where they are a finite list.
    pub fn finite_values(&self) -> Option<&BTreeSet<String>> {
        match &self.values {
            Values::Only(values) => Some(values),
            Values::AllBut(..) => None,
        }
    }

    /// The value, where the label must be present and can have no other.
    pub fn single_value(&self) -> Option<&str> {
        let values = self.finite_values().filter(|values| values.len() == 1 && !self.may_be_absent)?;
        values.first().map(String::as_str)
    }

    /// One allowed value, the same each time.
    pub fn any_value(&self) -> Option<String> {
        match &self.values {
            Values::Only(values) => values.first().cloned(),
            Values::AllBut(excluded, bounds) => {
                let (min, max) = bounds.unwrap_or((0, i64::MAX));
                // A label's value cannot start with a minus sign.
                (min.max(0)..=max).map(|number| number.to_string()).find(|value| !excluded.contains(value))
            }
        }
    }

    pub fn is_satisfiable(&self) -> bool {
        self.may_be_absent || self.any_value().is_some()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let kept =
            |values: &BTreeSet<String>, by: &Self| Values::Only(set_of(values.iter().filter(|value| by.allows(value))));
        let values = match (&self.values, &other.values) {
            (Values::Only(values), _) => kept(values, other),
            (_, Values::Only(values)) => kept(values, self),
            (Values::AllBut(ours, our_bounds), Values::AllBut(theirs, their_bounds)) => {
                let bounds = [our_bounds, their_bounds].into_iter().flatten().copied();
                Values::AllBut(ours | theirs, bounds.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))))
            }
        };
        Self {
            values,
            may_be_absent: self.may_be_absent && other.may_be_absent,
            min_values: self.min_values.max(other.min_values),
        }
    }

    /// Whether some value, or absence, meets both.
    pub(crate) fn intersects(&self, other: &Self) -> bool {
        (self.may_be_absent && other.may_be_absent)
            || match (&self.values, &other.values) {
                (Values::Only(values), _) => values.iter().any(|value| other.allows(value)),
                (_, Values::Only(values)) => values.iter().any(|value| self.allows(value)),
                _ => self.intersection(other).is_satisfiable(),
            }
    }

    /// The API's spelling. It takes several entries where bounds and exclusions meet.
    pub fn to_specs(&self, key: &str) -> Vec<RequirementSpec> {
        let bare = |operator| RequirementSpec::new(key, operator, Vec::<String>::new());
        let bound = |operator, number: i64| RequirementSpec::new(key, operator, [number.to_string()]);
        let mut specs = Vec::new();
        match &self.values {
            Values::Only(values) if !values.is_empty() => specs.push(RequirementSpec::new(key, Operator::In, values)),
            Values::Only(_) if self.may_be_absent => specs.push(bare(Operator::DoesNotExist)),
            Values::Only(_) => specs.extend([bare(Operator::Exists), bare(Operator::DoesNotExist)]),
            Values::AllBut(excluded, bounds) => {
                // `Gt` and `Lt` are understood by every version of the CRDs, unlike `Gte` and `Lte`.
                match *bounds {
                    Some((min, max)) => {
                        specs.extend(match min {
                            i64::MIN if max < i64::MAX => None,
                            ..=0 => Some(bound(Operator::Gte, 0)),
                            _ => Some(bound(Operator::Gt, min - 1)),
                        });
                        specs.extend(max.checked_add(1).map(|above| bound(Operator::Lt, above)));
                    }
                    None if !self.may_be_absent => specs.push(bare(Operator::Exists)),
                    None => {}
                }
                if !excluded.is_empty() || specs.is_empty() {
                    specs.push(RequirementSpec::new(key, Operator::NotIn, excluded));
                }
            }
        }
        specs[0].min_values = self.min_values;
        specs
    }
}

impl TryFrom<&RequirementSpec> for Requirement {
    type Error = RequirementError;

    fn try_from(spec: &RequirementSpec) -> Result<Self, RequirementError> {
        let RequirementSpec { key, operator, values, min_values } = spec;
        let fault = |cause| RequirementError { key: key.clone(), cause };
        let number = || {
            let parsed = if let [value] = values.as_slice() { value.parse::<i64>().ok() } else { None };
            parsed.ok_or_else(|| fault(format!("{operator} takes one integer, not {values:?}")))
        };
        let (lowest, highest) = (Some(i64::MIN), Some(i64::MAX));
        let requirement = match operator {
            Operator::In => Self::one_of(values),
            Operator::NotIn => Self::none_of(values),
            Operator::Exists => Self::exists(),
            Operator::DoesNotExist => Self::absent(),
            Operator::Gt => Self::between(number()?.checked_add(1), highest),
            Operator::Gte => Self::between(Some(number()?), highest),
            Operator::Lt => Self::between(lowest, number()?.checked_sub(1)),
            Operator::Lte => Self::between(lowest, Some(number()?)),
            Operator::Unknown(text) => return Err(fault(format!("unknown operator {text:?}"))),
        };
        Ok(requirement.with_min_values(*min_values))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 5;
        let describe = |spec: RequirementSpec| match spec.values.len() {
            0 => spec.operator.to_string(),
            1..=MAX_SHOWN => format!("{} [{}]", spec.operator, spec.values.join(" ")),
            all => {
                format!("{} [{} and {} others]", spec.operator, spec.values[..MAX_SHOWN].join(" "), all - MAX_SHOWN)
            }
        };
        if !self.is_satisfiable() {
            return f.write_str("In []");
        }
        f.write_str(&self.to_specs("").into_iter().map(describe).join(" and "))
    }
}
