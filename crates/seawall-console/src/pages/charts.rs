//! One dependency's samples as small charts.

use std::fmt::Write;

use seawall::breaker::CircuitState;
use seawall::stats::BUCKET_MICROS;

use crate::history::{Sample, worst};
use crate::words;

/// The templates' `viewBox` is this wide, and 100 high.
const COLUMNS: usize = 60;

pub(super) struct Series {
    /// Its colour in the style sheet.
    pub class: &'static str,
    pub label: &'static str,
    /// Its latest value.
    pub latest: String,
    pub is_area: bool,
    pub path: String,
}

pub(super) struct Chart {
    pub title: String,
    /// The value at its upper edge.
    pub top: String,
    pub series: Vec<Series>,
}

pub(super) struct Charts {
    /// How far back they reach.
    pub span: String,
    /// The circuit's state in each column.
    pub states: Vec<(usize, &'static str)>,
    pub charts: [Chart; 4],
    /// The share of the latest calls that failed or were refused.
    pub trouble: f64,
    pub has_calls: bool,
}

/// The samples of one column, with the last of the column before.
struct Column<'a>(&'a [Sample]);

impl Column<'_> {
    fn ends(&self) -> Option<(&Sample, &Sample)> {
        self.0.first().zip(self.0.last())
    }

    fn seconds(&self) -> Option<f64> {
        self.ends().map(|(first, last)| (last.at - first.at).as_secs_f64()).filter(|&seconds| seconds > 0.0)
    }

    fn rate(&self, count: fn(&Sample) -> u64) -> Option<f64> {
        self.ends()
            .zip(self.seconds())
            .map(|((first, last), seconds)| count(last).saturating_sub(count(first)) as f64 / seconds)
    }

    /// In milliseconds, taking the tries within a bucket to be evenly spread.
    fn latency(&self, share: f64) -> Option<f64> {
        let (first, last) = self.ends()?;
        let counts = Vec::from_iter(
            last.tries.buckets.iter().zip(first.tries.buckets).map(|(now, before)| now.saturating_sub(before) as f64),
        );
        let (mut wanted, mut low) = (share * counts.iter().sum::<f64>(), 0.0);
        for (&count, high) in counts.iter().zip(BUCKET_MICROS.map(|micros| micros as f64 / 1e3)) {
            if count > 0.0 && wanted <= count {
                return Some(low + (high - low) * wanted / count);
            }
            (wanted, low) = (wanted - count, high);
        }
        (wanted > 0.0).then_some(low)
    }

    /// A sample alone would miss calls that are short.
    fn in_flight(&self) -> Option<f64> {
        let mean = self.rate(|sample| sample.tries.sum.as_micros() as u64)? / 1e6;
        Some(self.0.iter().skip(1).map(|sample| f64::from(sample.bulkhead.0)).fold(mean, f64::max))
    }
}

fn number(value: f64) -> String {
    if value >= 10.0 || value == 0.0 { format!("{value:.0}") } else { format!("{value:.1}") }
}

fn time(millis: f64) -> String {
    if millis >= 1000.0 { format!("{} s", number(millis / 1000.0)) } else { format!("{} ms", number(millis)) }
}

/// The next of 1, 2, 5, 10 and so on.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * power).find(|&top| top >= value).unwrap_or(10.0 * power)
}

type Measure<'a> = (&'static str, &'static str, &'a dyn Fn(&Column<'_>) -> Option<f64>);

/// `columns` are latest first.
fn chart(
    title: &str,
    columns: &[Column<'_>],
    is_area: bool,
    show: fn(f64) -> String,
    measures: &[Measure<'_>],
) -> Chart {
    let values = Vec::from_iter(measures.iter().map(|(.., measure)| Vec::from_iter(columns.iter().map(measure))));
    let top = round_up(values.iter().flatten().flatten().copied().fold(0.0, f64::max));
    let series = |(&(class, label, _), values): (&Measure<'_>, &Vec<Option<f64>>)| {
        let (mut path, mut is_drawing) = (String::new(), false);
        for (back, value) in values.iter().enumerate() {
            let (x, y) = (COLUMNS - back, value.map(|value| 100.0 - 100.0 * value / top));
            let _ = match y {
                Some(y) if is_area => write!(path, "M{x} 100V{y:.1}h-1V100z"),
                Some(y) if is_drawing => write!(path, "L{:.1} {y:.1}", x as f64 - 0.5),
                Some(y) => write!(path, "M{x} {y:.1}h-.5"),
                None => Ok(()),
            };
            is_drawing = y.is_some();
        }
        Series { class, label, latest: values.first().copied().flatten().map_or("–".to_owned(), show), is_area, path }
    };
    Chart { title: title.to_owned(), top: show(top), series: measures.iter().zip(&values).map(series).collect() }
}

impl Charts {
    pub fn of(samples: &[Sample]) -> Self {
        let width = samples.len().saturating_sub(1).div_ceil(COLUMNS).max(1);
        let ends = (1..samples.len()).rev().step_by(width);
        let columns = Vec::from_iter(ends.map(|end| Column(&samples[end.saturating_sub(width)..=end])));
        let (recent, all) = (Column(&samples[samples.len().saturating_sub(6)..]), Column(samples));
        let [calls, troubled] =
            [recent.rate(|sample| sample.calls), recent.rate(|sample| sample.failed + sample.refused)]
                .map(Option::unwrap_or_default);
        let size = samples.last().map_or(0, |sample| sample.bulkhead.1);
        let state = |column: &Column<'_>| worst(column.0.iter().skip(1).map(|sample| sample.state));
        Self {
            span: words::span(crate::history::SAMPLE_EVERY * (width * COLUMNS) as u32),
            states: columns
                .iter()
                .map(state)
                .map(CircuitState::as_str)
                .enumerate()
                .map(|(back, state)| (COLUMNS - back - 1, state))
                .collect(),
            trouble: if calls > 0.0 { troubled / calls } else { 0.0 },
            has_calls: all.rate(|sample| sample.calls) > Some(0.0),
            charts: [
                chart(
                    "Calls a second",
                    &columns,
                    true,
                    number,
                    &[
                        ("calm", "all", &|column| column.rate(|sample| sample.calls)),
                        ("warn", "refused", &|column| column.rate(|sample| sample.refused)),
                        ("bad", "failed", &|column| column.rate(|sample| sample.failed)),
                    ],
                ),
                chart(
                    "Latency of a try",
                    &columns,
                    false,
                    time,
                    &[
                        ("calm", "p50", &|column| column.latency(0.5)),
                        ("warn", "p95", &|column| column.latency(0.95)),
                        ("bad", "p99", &|column| column.latency(0.99)),
                    ],
                ),
                chart(
                    &format!("Bulkhead, of {size}"),
                    &columns,
                    true,
                    number,
                    &[("calm", "in flight", &|column| column.in_flight())],
                ),
                chart(
                    "Retries a second",
                    &columns,
                    true,
                    number,
                    &[("warn", "retries", &|column| column.rate(|sample| sample.retries))],
                ),
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use seawall::stats::Histogram;
    use seawall::write::Timestamp;

    use super::*;

    #[test]
    fn rates_and_percentiles_come_from_the_difference_of_two_samples() {
        let sample = |seconds: i64, calls, failed, [quick, slow]: [u64; 2]| {
            let mut tries = Histogram::default();
            // From 5 to 10 ms, and from 1 to 2.5 s.
            (tries.buckets[4], tries.buckets[11]) = (quick, slow);
            Sample {
                at: Timestamp(seconds * 1000),
                calls,
                failed,
                refused: 0,
                retries: 0,
                tries,
                bulkhead: (3, 20),
                state: CircuitState::Closed,
            }
        };
        let charts = Charts::of(&[sample(0, 1000, 0, [0, 1000]), sample(2, 1100, 10, [90, 1010])]);
        let latest =
            |chart: usize| Vec::from_iter(charts.charts[chart].series.iter().map(|series| series.latest.as_str()));
        assert_eq!(
            [latest(0), latest(1), latest(2)],
            [vec!["50", "0", "5.0"], vec!["7.8 ms", "1.8 s", "2.4 s"], vec!["3.0"]]
        );
        assert_eq!((charts.trouble, charts.charts[0].series[0].path.as_str()), (0.1, "M60 100V0.0h-1V100z"));
        assert!(!Charts::of(&[]).has_calls);
    }
}
