//! The forms in which subcommands print.

use std::collections::BTreeMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Format {
    /// For people
    #[default]
    Table,
    /// For programs; later releases only add fields
    Json,
}

/// As AWS's own calculator has it.
pub(crate) const HOURS_A_MONTH: f64 = 730.0;

/// Drops the noise of a sum of floats.
pub(crate) fn rounded(price: f64) -> f64 {
    (price * 1e9).round() / 1e9 + 0.0
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// In its largest unit that is not too coarse, as `kubectl` gives an age.
pub(crate) fn length(time: SignedDuration) -> String {
    match time.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub(crate) fn grouped<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups
}

pub(crate) fn local_time(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%F %T").to_string()
}

pub(crate) fn time_zone() -> String {
    Zoned::now().strftime("%Q").to_string().replace("Etc/", "")
}

pub(crate) fn json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

pub(crate) fn yaml(objects: &[impl Serialize]) -> anyhow::Result<String> {
    let documents: Result<Vec<_>, _> = objects.iter().map(serde_saphyr::to_string).collect();
    Ok(documents?.join("---\n"))
}

/// A line of progress. A reader that has left must not stop the work, least of all a clean-up.
pub(crate) fn say(line: impl std::fmt::Display) {
    _ = writeln!(io::stdout(), "{line}");
}

pub(crate) fn notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {}", on_one_line(note)));
}

/// Messages quote a cluster's objects or a file, which must not get to steer the terminal.
pub(crate) fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Prints columns without rules, as `kubectl` does. The first `text_columns` are set left and the rest right.
pub(crate) fn table<const COLUMNS: usize>(
    out: &mut impl Write,
    header: [&str; COLUMNS],
    text_columns: usize,
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < text_columns { CellAlignment::Left } else { CellAlignment::Right });
    }
    writeln!(out, "{}", table.trim_fmt())
}
