//! The mistakes that only the files of a call chain show together.

use std::time::Duration;

use super::{Subject, Warning, merged};
use crate::{Config, show_duration as show};

impl Config {
    /// The operations that may lead to the service `next`: those of the dependency of that name, or else all.
    fn leading_to(&self, next: &str) -> impl Iterator<Item = Subject<'_>> {
        let named = self.policy.dependencies.get_key_value(next).map(|(name, _)| name);
        self.subjects()
            .filter(move |subject| subject.is_expected() && named.is_none_or(|name| name == subject.dependency))
    }

    /// Reviews the last of `chain` as something that the others call, outermost first. Each has its service's name.
    pub fn review_chain(chain: &[(&str, &Self)]) -> Vec<Warning> {
        let [.., (caller, _), (_, inner)] = chain else { return Vec::new() };
        let (mut tries_above, mut patience) = (1_u64, Duration::MAX);
        for ((_, outer), (next, _)) in chain.iter().zip(&chain[1..]) {
            let most_tries = outer.leading_to(next).map(|subject| subject.most_tries()).max();
            tries_above = tries_above.saturating_mul(most_tries.unwrap_or(1).into());
            // The most patient, so that a warning holds whichever of them leads here.
            let each_try = outer.leading_to(next).map(|subject| subject.own.timeout.min(subject.own.deadline()));
            patience = each_try.max().unwrap_or(Duration::MAX);
        }
        let review = |subject: Subject<'_>| {
            let (tries, wait) = (u64::from(subject.most_tries()), subject.longest_wait());
            let multiplied = (tries > 1 && tries_above > 1).then(|| {
                let all = tries.saturating_mul(tries_above);
                subject.warn(
                    "multiplied-retries",
                    &["retry.maxAttempts", "hedge"],
                    format!("{tries} tries here, for each of {tries_above} from further out, make up to {all} for one request"),
                    "retry in one layer, with `retry: {maxAttempts: 1}` in the others; or have each service pass `Seawall-Retried` back",
                )
            });
            let outlasting = (wait > patience).then(|| {
                subject.warn(
                    "outlasts-caller",
                    &["deadline", "timeout"],
                    format!("a call can take {}, but {caller} gives up after {}", show(wait), show(patience)),
                    format!("set a `deadline` below {}, or pass `X-Timeout-Ms` on", show(patience)),
                )
            });
            multiplied.into_iter().chain(outlasting)
        };
        merged(inner.subjects().filter(Subject::is_expected).flat_map(review))
    }
}
