//! The bill over time, from the journal's samples.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::journal::{Entry, Kind};

use crate::journal::{Index, SILENT_AFTER};

/// The chart's columns.
pub(super) const STEPS: usize = 240;

pub(super) struct Bill {
    /// The first sample in the period, or the period's start.
    pub start: Timestamp,
    pub end: Timestamp,
    /// The dearest first.
    pub layers: Vec<Layer>,
    /// The time for which there is no sample.
    pub unknown: SignedDuration,
}

/// One pool's nodes of one capacity type.
pub(super) struct Layer {
    pub pool: String,
    pub capacity_type: String,
    pub spent: f64,
    pub first_price: f64,
    pub last_price: f64,
    /// Dollars an hour, averaged over the part of each step that is known.
    pub prices: Vec<f64>,
}

impl Bill {
    /// A sample holds until the next, or until Joiner would have written one. `None` if there is none.
    pub(super) fn of(index: &Index, since: Timestamp, end: Timestamp) -> Option<Self> {
        let samples = Vec::from_iter(index.entries.iter().map(|(entry, _)| entry).filter(|it| it.kind == Kind::Bill));
        let next_times = samples.iter().skip(1).map(|it| it.time).chain([end]);
        let spans = samples
            .iter()
            .zip(next_times)
            .map(|(it, next)| (*it, it.time.max(since), next.min(it.time + SILENT_AFTER)));
        let spans: Vec<(&Entry, _, _)> = spans.filter(|(_, from, to)| from < to).collect();
        let (&(first, start, _), &(last, _, _)) = spans.first().zip(spans.last())?;

        let hours = |time: Timestamp| time.duration_since(start).as_secs_f64() / 3600.0;
        let step = hours(end) / STEPS as f64;
        let (mut known, mut dollars) = (vec![0.0; STEPS], BTreeMap::<_, Vec<f64>>::new());
        for (sample, from, to) in spans.iter().map(|(sample, from, to)| (sample, hours(*from), hours(*to))) {
            let steps = known.iter_mut().enumerate().take((to / step).ceil() as usize).skip((from / step) as usize);
            for (at, known) in steps {
                let overlap = (to.min((at + 1) as f64 * step) - from.max(at as f64 * step)).max(0.0);
                *known += overlap;
                for pool in &sample.bill {
                    let key = (&pool.node_pool, &pool.capacity_type);
                    dollars.entry(key).or_insert_with(|| vec![0.0; STEPS])[at] += overlap * pool.price_per_hour;
                }
            }
        }
        let layer = |((pool, capacity_type), dollars): ((&String, &String), Vec<f64>)| {
            let price = |sample: &Entry| {
                let own = sample.bill.iter().find(|it| it.node_pool == *pool && it.capacity_type == *capacity_type);
                own.map_or(0.0, |it| it.price_per_hour)
            };
            Layer {
                pool: pool.clone(),
                capacity_type: capacity_type.clone(),
                spent: dollars.iter().sum(),
                first_price: price(first),
                last_price: price(last),
                prices: dollars
                    .iter()
                    .zip(&known)
                    .map(|(dollars, hours)| if *hours > 0.0 { dollars / hours } else { 0.0 })
                    .collect(),
            }
        };
        let mut layers = Vec::from_iter(dollars.into_iter().map(layer));
        layers.sort_by(|a, b| b.spent.total_cmp(&a.spent));
        let covered: SignedDuration = spans.iter().map(|(_, from, to)| to.duration_since(*from)).sum();
        Some(Self { start, end, layers, unknown: end.duration_since(start) - covered })
    }
}
