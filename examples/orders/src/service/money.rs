//! Exact amounts. They are whole cents inside, and decimal strings in JSON, so that no float ever touches them.

use std::fmt;

use seawall::Failure;
use serde::{Deserialize, Serialize};

/// Euros, never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Money(u64);

/// From 0 to 100, in hundredths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(pub u16);

fn hundredths(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits(whole) && is_digits(fraction) && fraction.len() <= 2)
        .then(|| format!("{whole}{fraction:0<2}").parse().ok())?
}

fn too_large() -> Failure {
    Failure::invalid("the amount is too large")
}

impl Money {
    pub const fn cents(cents: u64) -> Self {
        Self(cents)
    }

    pub fn plus(self, other: Self) -> Result<Self, Failure> {
        self.0.checked_add(other.0).map(Self).ok_or_else(too_large)
    }

    pub fn times(self, quantity: u32) -> Result<Self, Failure> {
        self.0.checked_mul(quantity.into()).map(Self).ok_or_else(too_large)
    }

    /// Half a cent is rounded up.
    pub fn share(self, percent: Percent) -> Self {
        Self(((u128::from(self.0) * u128::from(percent.0) + 5_000) / 10_000).try_into().unwrap_or(self.0))
    }

    pub fn less(self, percent: Percent) -> Self {
        Self(self.0 - self.share(percent).0)
    }
}

impl TryFrom<String> for Money {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hundredths(&text).map(Self).ok_or("an amount has up to two decimals after a point, as in \"19.99\"")
    }
}

impl TryFrom<String> for Percent {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let hundredths = hundredths(&text).and_then(|hundredths| hundredths.try_into().ok());
        hundredths
            .filter(|&hundredths| hundredths <= 10_000)
            .map(Self)
            .ok_or("a percentage is from \"0\" to \"100\", with up to two decimals")
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

impl From<Money> for String {
    fn from(money: Money) -> Self {
        money.to_string()
    }
}

impl From<Percent> for String {
    fn from(percent: Percent) -> Self {
        Money(percent.0.into()).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn money(text: &str) -> Option<Money> {
        text.to_owned().try_into().ok()
    }

    #[test]
    fn only_plain_decimals_are_amounts() {
        assert_eq!(["19.99", "0.1", "7"].map(money), [1999, 10, 700].map(|cents| Some(Money(cents))));
        for bad in ["", "1.999", "-1", "+1", "1,50", "1e3", ".5", "1.", " 1", "184467440737095516.16"] {
            assert_eq!(money(bad), None, "{bad}");
        }
    }

    #[test]
    fn sums_are_exact_and_half_a_cent_rounds_up() {
        assert_eq!(Money(10).plus(Money(20)).unwrap().to_string(), "0.30");
        assert_eq!([Money(1005).share(Percent(1000)), Money(1004).share(Percent(1000))], [Money(101), Money(100)]);
        assert_eq!(Money(u64::MAX).less(Percent(10_000)), Money(0));
        assert!(Money(u64::MAX).times(2).is_err());
    }
}
