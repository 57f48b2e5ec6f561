//! Kubernetes resource quantities, stored exactly.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const NANOS_PER_MILLI: i128 = 1_000_000;
/// Kubernetes caps a quantity's magnitude at 2^63 - 1.
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Powers of a thousand, from 10^-9 up.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An amount such as `500m` or `2Gi`. Quantities compare by value, and arithmetic saturates.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    /// Whether to print with `Ki`, `Mi` and so on where that is exact.
    binary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 500m, 2 or 4Gi")]
pub struct QuantityError(String);

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0, binary: false };

    pub const fn from_units(units: i64) -> Self {
        Self { nanos: units as i128 * NANOS_PER_UNIT, binary: false }
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self { nanos: millis as i128 * NANOS_PER_MILLI, binary: false }
    }

    /// Like [`Self::from_units`], but prints with a binary suffix.
    pub const fn from_bytes(bytes: i64) -> Self {
        Self { binary: true, ..Self::from_units(bytes) }
    }

    pub const fn from_mebibytes(mebibytes: i64) -> Self {
        Self::from_bytes(mebibytes.saturating_mul(1 << 20))
    }

    /// Whole units, rounded up as kube-scheduler rounds them.
    pub fn units(self) -> i64 {
        self.rounded_up_to(NANOS_PER_UNIT)
    }

    /// Thousandths, rounded up as kube-scheduler rounds CPU.
    pub fn millis(self) -> i64 {
        self.rounded_up_to(NANOS_PER_MILLI)
    }

    pub fn as_f64(self) -> f64 {
        self.nanos as f64 / NANOS_PER_UNIT as f64
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    fn rounded_up_to(self, step: i128) -> i64 {
        let steps = -(-self.nanos).div_euclid(step);
        steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    fn capped(nanos: i128, binary: bool) -> Self {
        Self { nanos: nanos.clamp(-MAX_NANOS, MAX_NANOS), binary }
    }

    fn notation_with(self, other: Self) -> bool {
        if self.is_zero() { other.binary } else { self.binary }
    }
}

/// The power of ten and the power of 1024 that a suffix stands for.
fn scale_of(suffix: &str) -> Option<(i64, usize)> {
    if let Some(at) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((3 * at as i64 - 9, 0));
    }
    if let Some(at) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((0, at));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((exponent.into(), 0))
}

/// `digits` × 1024^`kibi_power` × 10^`exponent`, rounded up. Works digit by digit, so no length loses precision.
fn scaled(digits: impl DoubleEndedIterator<Item = u8>, kibi_power: usize, exponent: i64) -> i128 {
    let factor = 1_i128 << (10 * kibi_power);
    let (mut total, mut carry, mut inexact, mut place) = (0_i128, 0_i128, false, exponent);
    let mut digits = digits.rev().peekable();
    while digits.peek().is_some() || carry > 0 {
        carry += digits.next().map_or(0, |digit| i128::from(digit - b'0') * factor);
        let digit = carry % 10;
        carry /= 10;
        match u32::try_from(place.min(38)) {
            Ok(place) => total = total.saturating_add(digit.saturating_mul(10_i128.pow(place))),
            Err(_) => inexact |= digit != 0,
        }
        place += 1;
    }
    total.saturating_add(inexact.into())
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let invalid = || QuantityError(text.chars().take(64).collect());
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(invalid());
        }
        let (exponent, kibi_power) = scale_of(suffix).ok_or_else(invalid)?;
        let nanos = scaled(whole.bytes().chain(fraction.bytes()), kibi_power, exponent + 9 - fraction.len() as i64);
        Ok(Self::capped(if trimmed.starts_with('-') { -nanos } else { nanos }, kibi_power > 0))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.pad("0");
        }
        let (mut amount, base, suffixes) = if self.binary && self.nanos % NANOS_PER_UNIT == 0 {
            (self.nanos / NANOS_PER_UNIT, 1024, &BINARY_SUFFIXES[..])
        } else {
            (self.nanos, 1000, &DECIMAL_SUFFIXES[..])
        };
        let mut power = 0;
        while amount % base == 0 && power + 1 < suffixes.len() {
            amount /= base;
            power += 1;
        }
        f.pad(&format!("{amount}{}", suffixes[power]))
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl TryFrom<&ApiQuantity> for Quantity {
    type Error = QuantityError;

    fn try_from(quantity: &ApiQuantity) -> Result<Self, QuantityError> {
        quantity.0.parse()
    }
}

impl From<Quantity> for ApiQuantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string())
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::capped(self.nanos + other.nanos, self.notation_with(other))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::capped(self.nanos - other.nanos, self.notation_with(other))
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self::capped(self.nanos.saturating_mul(times.into()), self.binary)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

impl schemars::JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        })
    }
}

#[cfg(test)]
mod tests;
