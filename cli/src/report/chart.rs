//! The bill as a stacked chart, in SVG.

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::bill::{Bill, STEPS};

/// `page.css` has a class for each. The cheaper layers share the last.
pub(super) const COLOURS: usize = 10;
const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 260.0;
const LEFT: f64 = 64.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 26.0;
const TICKS: u32 = 4;

pub(super) fn colour(layer: usize) -> String {
    format!("c{}", layer.min(COLOURS - 1))
}

pub(super) fn of(bill: &Bill) -> Markup {
    let highest = (0..STEPS).map(|at| bill.layers.iter().map(|layer| layer.prices[at]).sum()).fold(0.0, f64::max);
    let tick = round_up(highest.max(0.01) / f64::from(TICKS));
    let y = |price: f64| BOTTOM - (BOTTOM - TOP) * price / (tick * f64::from(TICKS));
    let x = |share: f64| LEFT + (WIDTH - LEFT) * share;
    let edge = |prices: &[f64]| {
        let corners = prices.iter().enumerate().flat_map(|(at, price)| [(at, *price), (at + 1, *price)]);
        Vec::from_iter(corners.map(|(at, price)| format!("{:.1},{:.1}", x(at as f64 / STEPS as f64), y(price))))
    };
    let mut below = vec![0.0; STEPS];
    let areas = bill.layers.iter().map(|layer| {
        let floor = edge(&below);
        below.iter_mut().zip(&layer.prices).for_each(|(sum, price)| *sum += price);
        (layer, Vec::from_iter(edge(&below).into_iter().chain(floor.into_iter().rev())).join(" "))
    });
    let length = bill.end.duration_since(bill.start);
    let format = if length < SignedDuration::from_mins(30) { "%T" } else { "%b %-d %H:%M" };
    let decimals = if tick < 0.01 { 3 } else { 2 };
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label="Dollars an hour over time, by pool and capacity type" {
            @for price in (0..=TICKS).map(|at| tick * f64::from(at)) {
                line.grid x1=(LEFT) x2=(WIDTH) y1=(y(price)) y2=(y(price)) {}
                text x=(LEFT - 8.0) y=(y(price) + 4.0) text-anchor="end" { (format!("${price:.decimals$}")) }
            }
            @for (at, (layer, points)) in areas.enumerate() {
                polygon class=(colour(at)) points=(points) { title { (layer.pool) ", " (layer.capacity_type) } }
            }
            @for (share, anchor) in [(0.0, "start"), (0.25, "middle"), (0.5, "middle"), (0.75, "middle"), (1.0, "end")] {
                text x=(x(share)) y=(HEIGHT - 6.0) text-anchor=(anchor) {
                    ((bill.start + length.mul_f64(share)).to_zoned(TimeZone::system()).strftime(format))
                }
            }
        }
    }
}

/// To a number that suits an axis.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .into_iter()
        .map(|step| step * unit)
        .find(|it| *it >= value)
        .unwrap_or(10.0 * unit)
}
