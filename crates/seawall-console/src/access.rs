//! Who an operator is. A browser holds a ticket that is signed with its operator's token, so every node with the same policy
//! accepts it, and a changed token ends it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use parking_lot::{Mutex, RwLock};
use seawall::write::Timestamp;
use seawall::{Code, Digest, Digester, Failure, Text};
use seawall_config::ADMIN;
use secrecy::ExposeSecret;
use sha2::Sha256;

pub(crate) const SIGNED_IN_FOR: Duration = Duration::from_secs(12 * 3600);
const LINK_LASTS: Duration = Duration::from_secs(3600);
const MOST_SIGNED_OUT: usize = 10_000;
const LONGEST_NAME: usize = 100;

/// A token as it is kept and compared. How long a comparison of digests takes tells nothing of the token.
pub fn token_digest(token: &[u8]) -> Digest {
    Digester::new("seawall token").field(token).finish()
}

#[derive(Clone)]
pub(crate) struct Operator {
    pub name: Text,
    pub may_act: bool,
    token: Digest,
}

/// What a signature is good for. One of each kind is of no use as another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Cookie,
    Link,
    Form,
}

impl Operator {
    fn mac(&self, purpose: Purpose, text: &str) -> Option<Hmac<Sha256>> {
        Some(Hmac::<Sha256>::new_from_slice(&self.token).ok()?.chain_update([purpose as u8]).chain_update(text))
    }

    pub fn sign(&self, purpose: Purpose, text: &str) -> String {
        self.mac(purpose, text).map(|mac| hex::encode(mac.finalize().into_bytes())).unwrap_or_default()
    }

    pub fn has_signed(&self, purpose: Purpose, text: &str, signature: &str) -> bool {
        self.mac(purpose, text)
            .zip(hex::decode(signature).ok())
            .is_some_and(|(mac, signature)| mac.verify_slice(&signature).is_ok())
    }

    pub fn ticket(&self, purpose: Purpose, until: Timestamp) -> String {
        let claim = format!("{}.{}.{}", hex::encode(&self.name), until.0, uuid::Uuid::new_v4().simple());
        format!("{claim}.{}", self.sign(purpose, &claim))
    }

    pub fn check_may_act(&self) -> Result<(), Failure> {
        self.may_act
            .then_some(())
            .ok_or_else(|| Failure::new(Code::Forbidden, format!("{} is a read-only operator", self.name)))
    }
}

pub(crate) struct Access {
    admin: Option<Operator>,
    named: RwLock<Vec<Operator>>,
    /// The claims of tickets that this node has taken back.
    signed_out: Mutex<VecDeque<String>>,
    started: Instant,
    complained_in: AtomicU64,
}

impl Access {
    pub fn new(admin_token: Option<&str>) -> Self {
        let token = admin_token.map(str::trim).filter(|token| !token.is_empty());
        let admin =
            token.map(|token| Operator { name: ADMIN.into(), may_act: true, token: token_digest(token.as_bytes()) });
        Self {
            admin,
            named: RwLock::default(),
            signed_out: Mutex::default(),
            started: Instant::now(),
            complained_in: AtomicU64::new(0),
        }
    }

    pub fn set_operators(&self, operators: &[seawall_config::Operator]) {
        let known = |operator: &seawall_config::Operator| Operator {
            name: operator.name.as_str().into(),
            may_act: operator.may_act,
            token: token_digest(operator.token.expose_secret().as_bytes()),
        };
        *self.named.write() = operators.iter().map(known).collect();
    }

    fn find(&self, fits: impl Fn(&Operator) -> bool) -> Option<Operator> {
        self.named.read().iter().chain(&self.admin).find(|operator| fits(operator)).cloned()
    }

    pub fn by_token(&self, token: &str) -> Option<Operator> {
        let digest = token_digest(token.trim().as_bytes());
        let (found, second) = (self.find(|operator| operator.token == digest), self.started.elapsed().as_secs() + 1);
        if found.is_none() && self.complained_in.swap(second, Relaxed) != second {
            tracing::warn!("a token that is no operator's was tried; this is said at most once a second");
        }
        found
    }

    pub fn by_ticket(&self, purpose: Purpose, ticket: &str, now: Timestamp) -> Option<Operator> {
        let (claim, signature) = ticket.rsplit_once('.')?;
        let [name, until, _] = Vec::from_iter(claim.splitn(3, '.')).try_into().ok()?;
        let (name, until) = (hex::decode(name).ok()?, Timestamp(until.parse().ok()?));
        let operator = self
            .find(|operator| operator.name.as_bytes() == name)
            .filter(|operator| now < until && operator.has_signed(purpose, claim, signature));
        operator.filter(|_| !self.signed_out.lock().iter().any(|ended| ended == claim))
    }

    pub fn link_ticket(&self, now: Timestamp) -> Option<String> {
        Some(self.admin.as_ref()?.ticket(Purpose::Link, now + LINK_LASTS))
    }

    pub fn sign_out(&self, ticket: &str) {
        let mut signed_out = self.signed_out.lock();
        signed_out.truncate(MOST_SIGNED_OUT);
        signed_out.push_front(ticket.rsplit_once('.').unwrap_or_default().0.to_owned());
    }

    /// The name to record. The admin token may be shared, so its user can give one, though not a named operator's.
    pub fn actor(&self, operator: &Operator, given: Option<&str>) -> Result<Text, Failure> {
        operator.check_may_act()?;
        match given.map(str::trim).filter(|name| !name.is_empty() && *name != operator.name) {
            None => Ok(operator.name.clone()),
            Some(name) if name.len() > LONGEST_NAME || name.contains(char::is_control) => {
                Err(Failure::invalid("`by` is a name of up to 100 bytes"))
            }
            Some(name)
                if operator.name != ADMIN
                    || name.eq_ignore_ascii_case("seawall")
                    || self.find(|other| other.name.eq_ignore_ascii_case(name)).is_some() =>
            {
                Err(Failure::new(Code::Forbidden, format!("this token is not that of {name}; leave `by` out")))
            }
            Some(name) => Ok(name.into()),
        }
    }
}
