//! Durations and sizes as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Reads an ISO 8601 duration such as `PT3S`, or a short one such as `250ms` or `7d`. The error says what is wrong.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    if text.parse::<f64>().is_ok() {
        return Err("a bare number, which has no unit");
    }
    let span: Span = text.parse().map_err(|_| "not a duration")?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours());
    signed.map_err(|_| "in months or years, whose length varies")?.try_into().map_err(|_| "negative")
}

/// As a policy file would have it, such as `250ms`.
pub fn show_duration(duration: Duration) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1_000, "s")];
    let millis = duration.as_millis();
    let (size, unit) =
        units.into_iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size)).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

/// Reads a number of bytes, bare or with a unit such as `KiB` or `MB`.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor: u32 = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "kib" => 1 << 10,
        "mb" => 1_000_000,
        "mib" => 1 << 20,
        "gb" => 1_000_000_000,
        "gib" => 1 << 30,
        _ => return None,
    };
    number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| (number * f64::from(factor)) as u64)
}
