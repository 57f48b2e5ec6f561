//! The report's HTML. `maud` escapes every value, and the page has no script and loads nothing.

use itertools::Itertools;
use jiff::SignedDuration;
use joiner_core::journal::Actor;
use joiner_core::metrics::quantile;
use joiner_core::text::first_few;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::bill::Bill;
use super::blockers::Gap;
use super::{Report, chart, observer, pods};
use crate::history::{self, Change, Key};
use crate::output::{self, HOURS_A_MONTH, counted, grouped, rounded};
use crate::status;

const MAX_ROWS: usize = 50;
/// The upper ends of the histogram's classes, in seconds.
const WAITS: [f64; 7] = [5.0, 15.0, 30.0, 60.0, 180.0, 600.0, f64::INFINITY];

pub(super) fn of(report: &Report) -> Markup {
    let (bill, changes) =
        (Bill::of(&report.index, report.since, report.now), history::changes(&report.index, report.since));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Joiner report: " (report.cluster) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "The nodes of " (report.cluster) }
                p.dim { "From " (output::local_time(report.since)) " to " (output::local_time(report.now)) ", " (output::time_zone()) "." }
                @for note in &report.notes { p.note { "Note: " (note) } }
                (figures(report, bill.as_ref()))
                @if changes.iter().any(|change| change.actor != Actor::Joiner) { (beside_karpenter(report, &changes)) }
                (over_time(bill.as_ref(), &changes))
                @if let Some((_, gap)) = &report.present { (saving(gap)) }
                (evictions(report))
                (waits(report))
                @if let Some((status, _)) = &report.present { (nodes(status)) }
            }
        }
    }
}

fn figures(report: &Report, bill: Option<&Bill>) -> Markup {
    let figure =
        |name: &str, value: String, detail: String| html! { div { (name) b { (value) } span.dim { (detail) } } };
    html! {
        .figures {
            @if let Some(bill) = bill {
                @let spent = bill.layers.iter().map(|layer| layer.spent).sum();
                (figure("Spent", dollars(spent), format!("in the {} that the journal covers", output::length(bill.end.duration_since(bill.start) - bill.unknown))))
            }
            @if let Some((status, Gap { comparison: it, .. })) = &report.present {
                @let estimated = if status.prices_are_estimates { ", at estimated prices" } else { "" };
                @let share = 100.0 * (it.price - it.fresh_price) / it.price.max(f64::MIN_POSITIVE);
                (figure("Now", monthly(it.price), format!("a month for {}{estimated}", counted(it.nodes, "node"))))
                (figure("A fresh plan", monthly(it.fresh_price), format!("a month for {}", counted(it.fresh_nodes, "node"))))
                (figure("The gap", monthly(it.price - it.fresh_price), format!("a month, {share:.0}% of the bill")))
            }
        }
    }
}

fn over_time(bill: Option<&Bill>, changes: &[Change]) -> Markup {
    let totals = history::totals(changes, Key::Reason);
    html! {
        section #bill {
            h2 { "The bill over time" }
            @if let Some(bill) = bill {
                p.dim { "Dollars an hour, with volumes, addresses and CPU credits." }
                (chart::of(bill))
                @if bill.unknown.is_positive() { p.note { "The journal has no sample for " (output::length(bill.unknown)) " of this time." } }
                (table(["NodePool", "Capacity type", "#Spent", "#$/hour at first", "#$/hour at last"], bill.layers.iter().enumerate().map(|(at, it)| [
                    html! { span.swatch.(chart::colour(at)) {} (it.pool) },
                    text(&it.capacity_type),
                    text(dollars(it.spent)),
                    text(format!("{:.4}", it.first_price)),
                    text(format!("{:.4}", it.last_price)),
                ])))
            } @else { p { "The journal has no sample of the bill in this period." } }
            @if !totals.is_empty() {
                h3 { "What changed it" }
                (table(["Reason", "#Launches", "#Removals", "#Instances' price, $/hour"], totals.iter().map(|it| [
                    text(&it.name), text(it.launches), text(it.removals), text(format!("{:+.4}", it.price_change_per_hour)),
                ])))
            }
        }
    }
}

fn saving(gap: &Gap) -> Markup {
    html! {
        section #blockers {
            h2 { "What blocks the rest of the saving" }
            @if gap.blockers.is_empty() { p { "Nothing: a fresh plan for the same pods would cost no less." } } @else {
                p.dim {
                    "The gap is shared among the nodes by the price of their unrequested part, so each figure is an estimate."
                    @if gap.of_preferences > 0.0 { " Pods' preferences cost " (monthly(gap.of_preferences)) " a month on top of the gap." }
                }
                (table(["Workload or pool", "#A month", "#Nodes", "Cause", "Remedy"], gap.blockers.iter().map(|it| [
                    text(&it.subject),
                    text(monthly(it.price_per_hour)),
                    html! { span title=[first_few(&it.nodes)] { (it.nodes.len()) } },
                    text(&it.message),
                    text(it.remedy.unwrap_or("None is needed: it passes by itself")),
                ])))
            }
        }
    }
}

fn evictions(report: &Report) -> Markup {
    let all = pods::evictions(&report.index, report.since);
    html! {
        section #evictions {
            h2 { "Evictions by cause" }
            @if let Some(most) = all.first() {
                (table(["Cause", "#Pods", "", "Workloads"], all.iter().map(|it| [
                    html! { (it.reason) br; span.dim { (it.message) } },
                    text(it.pods),
                    bar(it.pods as f64 / most.pods as f64),
                    text(first_few(&it.workloads).unwrap_or_default()),
                ])))
            } @else { p { "Joiner evicted no pod in this period." } }
        }
    }
}

fn waits(report: &Report) -> Markup {
    let [new, present] = pods::waits(&report.index, report.since);
    let seconds = |seconds: f64| output::length(SignedDuration::from_secs_f64(seconds));
    let groups = [("Waited for a new node", &new), ("Found a running node", &present)];
    let classes = [-1.0].into_iter().chain(WAITS).tuple_windows().map(|(low, high): (f64, f64)| {
        let name = if high.is_finite() { format!("Up to {}", seconds(high)) } else { format!("Over {}", seconds(low)) };
        let [new, present] =
            [&new, &present].map(|all| (all.iter().filter(|it| low < **it && **it <= high).count(), all.len().max(1)));
        [
            text(name),
            text(new.0),
            bar(new.0 as f64 / new.1 as f64),
            text(present.0),
            bar(present.0 as f64 / present.1 as f64),
        ]
    });
    html! {
        section #waits {
            h2 { "From pending to running" }
            @if new.is_empty() && present.is_empty() { p { "The journal has no pod that started in this period." } } @else {
                (table(["Pods", "#Count", "#Median", "#90%", "#99%", "#Longest"], groups.map(|(name, all)| {
                    let [a, b, c, d] = [0.5, 0.9, 0.99, 1.0].map(|share| text(quantile(all, share).map_or("-".into(), seconds)));
                    [text(name), text(all.len()), a, b, c, d]
                })))
                h3 { "How the waits are spread" }
                (table(["Wait", "#For a new node", "", "#On a running node", ""], classes))
            }
        }
    }
}

fn nodes(status: &status::Report) -> Markup {
    let fill = |name, share: Option<f64>| {
        html! {
            @if let Some(share) = share { .fill { span.dim { (name) } (bar(share)) span { (format!("{:.0}%", share * 100.0)) } } }
        }
    };
    let joined = |parts: &[&Option<String>]| parts.iter().copied().flatten().join(", ");
    html! {
        section #nodes {
            h2 { "The nodes now" }
            p.dim { @if status.nodes.is_empty() { "There are none." } @else { "The bars show how much of each node its pods request." } }
            @for (pool, nodes) in grouped(status.nodes.iter().sorted_by_key(|it| &it.zone), |it| it.node_pool.as_deref()) {
                h3 { (pool.unwrap_or("In no pool")) }
                .nodes {
                    @for node in nodes {
                        @let name = node.node.as_ref().or(node.node_claim.as_ref());
                        .node.changing[node.shown_state() != "Ready"] {
                            b title=[name] { (name.map_or("", String::as_str)) }
                            (joined(&[&node.instance_type, &node.capacity_type])) br;
                            span.dim {
                                @if let Some(zone) = &node.zone { (zone) br; }
                                (node.shown_state()) ", " (counted(node.pods, "pod"))
                                @if let Some(price) = node.price_per_hour { (format!(", ${price:.4}/h")) }
                            }
                            (fill("CPU", node.cpu_share))
                            (fill("Memory", node.memory_share))
                        }
                    }
                }
            }
        }
    }
}

fn beside_karpenter(report: &Report, changes: &[Change]) -> Markup {
    let (launches, removals) = (observer::launches(&report.index, changes), observer::removals(&report.index, changes));
    let price = |nodes: &[&Change]| rounded(nodes.iter().filter_map(|it| it.node.price_per_hour).sum());
    let types = |nodes: &[&Change]| {
        let kinds =
            grouped(nodes, |it| [&it.node.capacity_type, &it.node.instance_type].into_iter().flatten().join(" "));
        text(first_few(kinds.iter().map(|(kind, all)| format!("{} × {kind}", all.len()))).unwrap_or("nothing".into()))
    };
    let both = Vec::from_iter(launches.iter().filter(|it| !it.joiner.is_empty() && !it.karpenter.is_empty()));
    let removed = |change: Option<&Change>| {
        text(change.map_or("kept it".into(), |it| format!("{}, at {}", it.reason, output::local_time(it.time))))
    };
    html! {
        section #observed {
            h2 { "Joiner beside Karpenter" }
            p.dim { "While Joiner only observed. Prices are the instances', in dollars an hour." }
            @if !both.is_empty() {
                p {
                    "Where both chose nodes for the same pods, Joiner's would have cost "
                    b { (format!("${:.4}", both.iter().map(|it| price(&it.joiner)).sum::<f64>())) } " and Karpenter's cost "
                    b { (format!("${:.4}", both.iter().map(|it| price(&it.karpenter)).sum::<f64>())) } "."
                }
            }
            @if !launches.is_empty() {
                h3 { "Launches" }
                (table(["Time", "#Pods", "Joiner would have launched", "#$/hour", "Karpenter launched", "#$/hour"], launches.iter().map(|it| [
                    text(output::local_time(it.time)), text(it.pods),
                    types(&it.joiner), text(format!("{:.4}", price(&it.joiner))),
                    types(&it.karpenter), text(format!("{:.4}", price(&it.karpenter))),
                ])))
            }
            @if !removals.is_empty() {
                h3 { "Removals" }
                (table(["Node", "Joiner would have", "Karpenter"], removals.iter().map(|it| [text(it.node), removed(it.joiner), removed(it.karpenter)])))
            }
        }
    }
}

/// A heading that begins with `#` is that of a column of numbers.
fn table<const COLUMNS: usize>(header: [&str; COLUMNS], rows: impl IntoIterator<Item = [Markup; COLUMNS]>) -> Markup {
    let mut rows = rows.into_iter();
    html! {
        .table {
            table {
                thead { tr { @for name in header { th.number[name.starts_with('#')] { (name.trim_start_matches('#')) } } } }
                tbody {
                    @for row in rows.by_ref().take(MAX_ROWS) {
                        tr { @for (cell, name) in row.into_iter().zip(header) { td.number[name.starts_with('#')] { (cell) } } }
                    }
                }
            }
        }
        @let more = rows.count();
        @if more > 0 { p.dim { "And " (more) " more." } }
    }
}

fn text(value: impl ToString) -> Markup {
    html! { (value.to_string()) }
}

fn bar(share: f64) -> Markup {
    html! { .bar { div style=(format!("width:{:.0}%", share.clamp(0.0, 1.0) * 100.0)) {} } }
}

fn dollars(amount: f64) -> String {
    format!("${:.2}", rounded(amount))
}

fn monthly(price_per_hour: f64) -> String {
    dollars(price_per_hour * HOURS_A_MONTH)
}
