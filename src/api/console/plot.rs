//! Tokens over time, as stacked bars.
//!
//! The content security policy allows no `style` attribute, so shapes are placed in SVG, by percentages.

use maud::{Markup, html};

use super::format::number;
use crate::run::{Counts, Measure};

/// The share of its place that a bar fills.
const FILL: f64 = 0.7;

/// One bar for each of `bars`, which has its time in UTC and its counts.
pub fn tokens(bars: &[(String, Counts)]) -> Markup {
    let tokens =
        |counts: &Counts| [Measure::InputTokens, Measure::OutputTokens].map(|it| counts.get(it));
    let highest = bars
        .iter()
        .map(|(_, counts)| tokens(counts).iter().sum())
        .max();
    let top = round_up(highest.unwrap_or(0));
    let (place, height) = (100.0 / bars.len() as f64, |tokens: u64| {
        100.0 * tokens as f64 / top as f64
    });
    html! {
        figure.plot {
            .scale aria-hidden="true" { span { (number(top)) } span { (number(top / 2)) } span { "0" } }
            svg role="img" aria-label="Tokens over time" {
                @for level in ["0%", "50%", "100%"] { line x1="0" x2="100%" y1=(level) y2=(level) {} }
                @for (position, (time, counts)) in bars.iter().enumerate() {
                    @let [input, output] = tokens(counts);
                    @let (x, width) = (percent((position as f64 + (1.0 - FILL) / 2.0) * place), percent(place * FILL));
                    g {
                        title { (time) " UTC: " (number(counts.runs())) " runs, " (number(input)) " tokens in, " (number(output)) " out" }
                        rect.input x=(x) width=(width) y=(percent(100.0 - height(input))) height=(percent(height(input))) {}
                        rect.output x=(x) width=(width) y=(percent(100.0 - height(input + output))) height=(percent(height(output))) {}
                    }
                }
            }
            figcaption {
                span { @if let Some((first, _)) = bars.first() { (first) } }
                span.legend { span.input { "In" } span.output { "Out" } }
                span { @if let Some((last, _)) = bars.last() { (last) " UTC" } }
            }
        }
    }
}

pub fn percent(share: f64) -> String {
    format!("{share:.2}%")
}

/// The next number whose half is round too.
fn round_up(value: u64) -> u64 {
    let step = 10_u64.pow(value.max(10).ilog10() - 1) * 2;
    value.max(1).div_ceil(step).saturating_mul(step)
}
