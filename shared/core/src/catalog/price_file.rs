//! Moves a catalog to other zones: those of a user's price list in CSV, whose rows are the offerings, or a cluster's.

use std::collections::{BTreeMap, BTreeSet};

use super::stored::{FilePrices, is_price};
use super::{Catalog, Zone};

const INSTANCE_TYPE: &str = "instance_type";
const ZONE: &str = "zone";
const CAPACITY_TYPE: &str = "capacity_type";
const PRICE: &str = "usd_per_hour";
const COLUMNS: [&str; 4] = [INSTANCE_TYPE, ZONE, CAPACITY_TYPE, PRICE];
/// About three times what a region with all its local zones needs.
const MAX_ROWS: usize = 250_000;
const MAX_ZONES: usize = 100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PriceFileError {
    #[error("line {line}: the header {problem} `{column}`; it needs {}", COLUMNS.join(", "))]
    Header { line: usize, column: &'static str, problem: &'static str },
    #[error("line {line}, column {column}: {problem}")]
    Value { line: usize, column: &'static str, problem: String },
    #[error("line {line}: {problem}")]
    Row { line: usize, problem: String },
    #[error("no row prices an instance type that the catalog knows")]
    NoOfferings,
    #[error("it has more than {max} {what}; give one region's prices")]
    TooMany { max: usize, what: &'static str },
}

struct Row {
    line: usize,
    fields: Vec<String>,
}

impl Catalog {
    /// Replaces the catalog's zones, offerings and prices with the rows of `text`.
    pub fn with_price_file(mut self, text: &str) -> Result<Self, PriceFileError> {
        let prices = parse(text)?;
        let mut offered: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (name, zones) in prices.on_demand.iter().chain(&prices.spot) {
            offered.entry(name.clone()).or_default().extend(zones.keys().cloned());
        }
        if !self.types.iter().any(|facts| offered.contains_key(&facts.name)) {
            return Err(PriceFileError::NoOfferings);
        }
        let known: BTreeMap<String, String> = self.zones.drain(..).map(|zone| (zone.name, zone.id)).collect();
        let zones: BTreeSet<&String> = offered.values().flatten().collect();
        if zones.len() > MAX_ZONES {
            return Err(PriceFileError::TooMany { max: MAX_ZONES, what: "zones" });
        }
        self.zones = zones
            .into_iter()
            .map(|name| Zone { name: name.clone(), id: known.get(name).cloned().unwrap_or_default() })
            .collect();
        if let Some(region) = self.zones.iter().find_map(|zone| region_of(&zone.name)) {
            self.region = region.into();
        }
        self.offered = offered;
        self.price_file = Some(prices);
        Ok(self)
    }

    /// Takes every type to be on offer in each of these zones, and in no other. No zones change nothing.
    pub fn in_zones(mut self, zones: Vec<Zone>) -> Self {
        if zones.is_empty() {
            return self;
        }
        let names: BTreeSet<_> = zones.iter().map(|zone| zone.name.clone()).collect();
        self.offered.values_mut().for_each(|offered| offered.clone_from(&names));
        if let Some(region) = names.iter().find_map(|name| region_of(name)) {
            self.region = region.into();
        }
        self.zones = zones;
        self
    }

    pub fn type_names(&self) -> impl Iterator<Item = &str> {
        self.types.iter().map(|facts| facts.name.as_str())
    }

    /// Types that a price file names and the catalog cannot describe. They are never chosen.
    pub fn unknown_types(&self) -> Vec<&str> {
        let is_unknown = |name: &&str| self.types.binary_search_by(|facts| facts.name.as_str().cmp(name)).is_err();
        self.price_file.iter().flat_map(|_| self.offered.keys()).map(String::as_str).filter(is_unknown).collect()
    }
}

/// A region's name ends at its number: `us-west-2-lax-1a` is in `us-west-2`.
fn region_of(zone: &str) -> Option<&str> {
    zone.get(..=zone.find(|c: char| c.is_ascii_digit())?)
}

fn parse(text: &str) -> Result<FilePrices, PriceFileError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let separator = separator(&text);
    let rows = rows(&text, separator)?;
    // A title, or Excel's `sep=` line, may come before the header.
    let above = rows.iter().position(|row| row.fields.iter().any(|field| heading(field) == INSTANCE_TYPE));
    let mut rows = rows.into_iter().skip(above.unwrap_or(0));
    let header = rows.next().ok_or(PriceFileError::NoOfferings)?;
    let positions = positions(&header)?;
    let mut prices = FilePrices::default();
    for Row { line, fields } in rows {
        if fields.iter().skip(header.fields.len()).any(|field| !field.is_empty()) {
            return Err(PriceFileError::Row { line, problem: "there are more fields than in the header".into() });
        }
        let invalid = |column, problem| PriceFileError::Value { line, column, problem };
        let field = |column| {
            let value = positions.get(column).and_then(|position| fields.get(*position));
            value.filter(|value| !value.is_empty()).ok_or_else(|| invalid(column, "the value is missing".into()))
        };
        let (name, zone) = (field(INSTANCE_TYPE)?, field(ZONE)?);
        let table = match field(CAPACITY_TYPE)?.as_str() {
            "on-demand" => &mut prices.on_demand,
            "spot" => &mut prices.spot,
            other => return Err(invalid(CAPACITY_TYPE, format!("{other:?} is neither on-demand nor spot"))),
        };
        let written = field(PRICE)?;
        // Where a spreadsheet separates fields with semicolons, the comma is its decimal mark.
        let number = if separator == b';' { written.replace(',', ".") } else { written.clone() };
        let price = number.trim_start_matches('$').parse().ok().filter(|price| is_price(*price));
        let price = price.ok_or_else(|| invalid(PRICE, format!("{written:?} is not a price above 0, like 0.0765")))?;
        let earlier = table.entry(name.clone()).or_default().insert(zone.clone(), price);
        if let Some(earlier) = earlier.filter(|earlier| *earlier != price) {
            return Err(invalid(PRICE, format!("an earlier row prices this offering at {earlier}")));
        }
    }
    Ok(prices)
}

/// `Instance Type` names the column `instance_type`.
fn heading(text: &str) -> String {
    text.to_ascii_lowercase().replace([' ', '-'], "_")
}

fn separator(text: &str) -> u8 {
    let header = text.lines().find(|line| heading(line).contains(INSTANCE_TYPE));
    let header = header.or_else(|| text.lines().find(|line| line.contains(char::is_alphabetic))).unwrap_or_default();
    [b'\t', b';', b','].into_iter().max_by_key(|mark| header.matches(char::from(*mark)).count()).unwrap_or(b',')
}

/// The rows that are not empty, trimmed and in lower case.
fn rows(text: &str, separator: u8) -> Result<Vec<Row>, PriceFileError> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record
            .map_err(|error| PriceFileError::Row { line: line(text, error.position()), problem: error.to_string() })?;
        let fields: Vec<String> = record.iter().map(|field| field.trim().to_ascii_lowercase()).collect();
        if fields.iter().any(|field| !field.is_empty()) {
            rows.push(Row { line: line(text, record.position()), fields });
        }
        if rows.len() > MAX_ROWS {
            return Err(PriceFileError::TooMany { max: MAX_ROWS, what: "rows" });
        }
    }
    Ok(rows)
}

/// The reader places a record at the first of the blank lines before it.
fn line(text: &str, position: Option<&csv::Position>) -> usize {
    position.map_or(0, |at| {
        let rest = text.get(at.byte() as usize..).unwrap_or_default();
        at.line() as usize + rest.bytes().take_while(|byte| *byte == b'\n').count()
    })
}

fn positions(header: &Row) -> Result<BTreeMap<&'static str, usize>, PriceFileError> {
    let position = |column| {
        let mut found = header.fields.iter().enumerate().filter(|(_, name)| heading(name) == column);
        match (found.next(), found.next()) {
            (Some((position, _)), None) => Ok((column, position)),
            (None, _) => Err(PriceFileError::Header { line: header.line, column, problem: "lacks" }),
            _ => Err(PriceFileError::Header { line: header.line, column, problem: "repeats" }),
        }
    };
    COLUMNS.into_iter().map(position).collect()
}
