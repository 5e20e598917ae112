//! Fairness between the tenants of one bulkhead.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::Moment;
use crate::slots::{SlotId, Slots};

/// A tenant counts as calling for this long after its last call, admitted or not.
const MEMORY: Duration = Duration::from_secs(5);
/// A busy tenant's last call is noted only this often, which spares a write on most calls.
const NOTE_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Tenant {
    pub held: AtomicU32,
    calling_until: AtomicU64,
}

impl Tenant {
    fn is_calling(&self, now: Moment) -> bool {
        now.0 < self.calling_until.load(Relaxed) || self.held.load(Relaxed) > 0
    }
}

#[derive(Debug)]
pub(super) struct Tenants(Slots<Tenant, 1>);

impl Tenants {
    pub fn new() -> Self {
        Self(Slots::new())
    }

    #[inline]
    pub fn arrive(&self, name: Option<&str>, now: Moment) -> SlotId {
        let id = self.0.find(name, |tenant| !tenant.is_calling(now));
        let (calling_until, wanted) = (&self.get(id).calling_until, now + MEMORY);
        if Moment(calling_until.load(Relaxed)) + NOTE_EVERY <= wanted {
            calling_until.store(wanted.0, Relaxed);
        }
        id
    }

    #[inline]
    pub fn get(&self, id: SlotId) -> &Tenant {
        self.0.get(id)
    }

    /// Whether a tenant that holds `own` of `size` places, `used` of them taken, may have another. It may while it
    /// holds fewer than are free, or fewer than an equal share. So one tenant alone can fill them all, a greedy one
    /// leaves as many as it takes, and many modest ones are never refused while there is real room.
    #[inline]
    pub fn may_take(&self, own: u32, used: u32, size: u32, now: Moment) -> bool {
        used < size && (own < size - used || own < size / self.calling(now))
    }

    fn calling(&self, now: Moment) -> u32 {
        self.0.iter().filter(|tenant| tenant.is_calling(now)).count().max(1) as u32
    }
}
