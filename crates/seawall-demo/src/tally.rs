//! Holds what the shop was told against the provider's books.

use std::io::{self, Write};

use crate::provider::Books;
use crate::shop::{Placed, Told};

/// One run's column of the table.
pub struct Tally {
    rows: Vec<(&'static str, String)>,
    /// Orders for which a promise was broken.
    pub faults: usize,
}

impl Tally {
    pub fn new(placed: &[Placed], books: &Books) -> Self {
        let count = |is_wanted: fn(&Placed, u32) -> bool| {
            placed.iter().filter(|one| is_wanted(one, books.charges.get(&one.order).copied().unwrap_or(0))).count()
        };
        let faults = [
            ("charged twice", count(|_, charges| charges > 1)),
            ("reported failed though charged", count(|one, charges| one.in_the_end == Told::Failed && charges > 0)),
            ("reported paid though not charged", count(|one, charges| one.in_the_end == Told::Paid && charges == 0)),
            ("still unknown", count(|one, _| one.in_the_end == Told::Unknown)),
        ];
        let rest = [
            ("charged once, and reported paid", count(|one, charges| one.in_the_end == Told::Paid && charges == 1)),
            ("not charged, and reported failed", count(|one, charges| one.in_the_end == Told::Failed && charges == 0)),
            ("unknown at first, then settled", count(|one, _| one.at_first != one.in_the_end)),
        ];
        let share = |requests: u32| format!("{:.0}%", f64::from(requests) * 100.0 / placed.len() as f64);
        let mut waits = Vec::from_iter(placed.iter().map(|one| one.wait));
        waits.sort();
        let p99 = waits.get(waits.len() * 99 / 100).copied().unwrap_or_default();
        let mut rows = Vec::from_iter(faults.iter().chain(&rest).map(|&(name, count)| (name, count.to_string())));
        rows.extend([
            ("extra load: repeated charge requests", share(books.requests.values().map(|count| count - 1).sum())),
            ("extra load: lookups", share(books.lookups)),
            ("p99 wait for an answer", format!("{} ms", p99.as_millis())),
        ]);
        Self { rows, faults: faults.iter().map(|(_, count)| count).sum() }
    }
}

pub fn print(out: &mut impl Write, plain: &Tally, seawall: &Tally) -> io::Result<()> {
    writeln!(out, "  {:<38}{:>14}{:>10}", "", "plain retries", "Seawall")?;
    for ((name, plain), (_, seawall)) in plain.rows.iter().zip(&seawall.rows) {
        writeln!(out, "  {name:<38}{plain:>14}{seawall:>10}")?;
    }
    writeln!(out, "\nCharges and load are counted from the provider's own books. The wait is timed by the caller.")
}
