//! A bounded table of per-key state, for keys that callers choose. Only a key that has no slot takes a lock.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Moment;
use crate::sync::{AtomicU64, Hashing, Mutex};

/// With few slots, the keys of a test of interleavings meet.
const FIRST_LEVEL_SIZE: usize = if cfg!(interleavings) { 2 } else { 256 };
const PROBES: usize = 8;
/// No key has this hash.
const NOBODY: u64 = 0;

/// What is kept for one key.
pub(crate) trait State: Default {
    /// Whether it holds nothing worth keeping.
    fn is_idle(&self, now: Moment) -> bool;

    /// Makes it ready for another key, unless it has come into use again.
    fn vacate(&self, now: Moment) -> bool {
        self.is_idle(now)
    }
}

#[derive(Debug, Default)]
struct Slot<T> {
    owner: AtomicU64,
    state: T,
}

/// Where a key's state is: a bit as high as its level's size, and below that its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SlotId(NonZeroUsize);

/// Each level is sixteen times the one before, and is made only when a key finds no room. An idle slot holds nothing
/// worth keeping and goes to the next key that needs it, so nothing is ever pruned. When all is full, keys share a
/// slot, which makes a limit stricter and never looser.
#[derive(Debug)]
pub(crate) struct Slots<T, const LEVELS: usize> {
    hasher: Hashing,
    levels: [OnceLock<Box<[Slot<T>]>>; LEVELS],
    giving_out: Mutex<()>,
}

impl<T: State, const LEVELS: usize> Slots<T, LEVELS> {
    pub fn new() -> Self {
        let levels = std::array::from_fn(|_| OnceLock::new());
        let slots = Self { hasher: Hashing::default(), levels, giving_out: Mutex::new(()) };
        slots.level(0);
        slots
    }

    /// The key's slot. While that is idle it can go to another key at any moment.
    #[inline]
    pub fn find(&self, key: impl Hash, now: Moment) -> SlotId {
        self.locate(self.hash(key), now).0
    }

    /// The key's state, and what `read` saw in it while it was the key's.
    #[inline]
    pub fn read<R>(&self, key: impl Hash, now: Moment, read: impl Fn(&T) -> R) -> (&T, R) {
        let hash = self.hash(key);
        loop {
            let (id, owner) = self.locate(hash, now);
            let slot = self.slot(id);
            let seen = read(&slot.state);
            if slot.owner.load(Acquire) == owner {
                return (&slot.state, seen);
            }
        }
    }

    #[inline]
    fn hash(&self, key: impl Hash) -> u64 {
        self.hasher.hash_one(key) | 1 << 63
    }

    /// With the slot comes its owner, which is another key if they must share.
    #[inline]
    fn locate(&self, hash: u64, now: Moment) -> (SlotId, u64) {
        self.owned_by(hash).map_or_else(|| self.take(hash, now), |id| (id, hash))
    }

    #[inline]
    fn owned_by(&self, hash: u64) -> Option<SlotId> {
        let built = (0..LEVELS).take_while(|&level| self.levels[level].get().is_some());
        built.flat_map(|level| probes(level, hash)).find(|&id| self.slot(id).owner.load(Acquire) == hash)
    }

    #[inline]
    pub fn get(&self, id: SlotId) -> &T {
        &self.slot(id).state
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.levels.iter().filter_map(OnceLock::get).flatten().map(|slot| &slot.state)
    }

    #[cold]
    fn take(&self, hash: u64, now: Moment) -> (SlotId, u64) {
        let _alone = self.giving_out.lock();
        let is_taken = |&id: &SlotId| {
            let slot = self.slot(id);
            slot.state.is_idle(now) && {
                // Meanwhile neither key finds it, and both wait for the lock.
                let owner = slot.owner.swap(NOBODY, Relaxed);
                let is_vacant = slot.state.vacate(now);
                slot.owner.store(if is_vacant { hash } else { owner }, Release);
                is_vacant
            }
        };
        let taken = self.owned_by(hash).or_else(|| (0..LEVELS).flat_map(|level| probes(level, hash)).find(is_taken));
        let id = taken.unwrap_or(probe(LEVELS - 1, hash, 0));
        (id, self.slot(id).owner.load(Relaxed))
    }

    #[inline]
    fn slot(&self, id: SlotId) -> &Slot<T> {
        let bits = id.0.ilog2();
        &self.level((bits - FIRST_LEVEL_SIZE.ilog2()) as usize / 4)[id.0.get() ^ 1 << bits]
    }

    #[inline]
    fn level(&self, level: usize) -> &[Slot<T>] {
        self.levels[level].get_or_init(|| (0..level_size(level)).map(|_| Slot::default()).collect())
    }
}

const fn level_size(level: usize) -> usize {
    FIRST_LEVEL_SIZE << (4 * level)
}

#[inline]
fn probe(level: usize, hash: u64, step: usize) -> SlotId {
    let size = level_size(level);
    SlotId(NonZeroUsize::MIN.saturating_add(size - 1 + ((hash as usize).wrapping_add(step) & (size - 1))))
}

#[inline]
fn probes(level: usize, hash: u64) -> impl Iterator<Item = SlotId> {
    (0..PROBES).map(move |step| probe(level, hash, step))
}

#[cfg(all(test, not(interleavings)))]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// In use until this moment.
    #[derive(Default)]
    struct Until(AtomicU64);

    impl State for Until {
        fn is_idle(&self, now: Moment) -> bool {
            self.0.load(Relaxed) <= now.0
        }
    }

    fn used<const LEVELS: usize>(
        slots: &Slots<Until, LEVELS>,
        keys: std::ops::Range<u32>,
        now: u64,
    ) -> BTreeSet<SlotId> {
        let ids = keys.map(|key| slots.find(key, Moment(now)));
        ids.inspect(|&id| slots.get(id).0.store(now + 1, Relaxed)).collect()
    }

    #[test]
    fn a_level_is_made_when_a_key_finds_no_room_and_an_idle_slot_is_given_out_again() {
        let slots = Slots::<Until, 2>::new();
        for now in 0..100 {
            assert_eq!((used(&slots, 8 * now..8 * now + 8, now.into()).len(), slots.iter().count()), (8, 256));
        }
        let ids = used(&slots, 1000..1400, 100);
        assert_eq!((ids.len(), slots.iter().count()), (400, 256 + 4096));
        assert_eq!(
            (slots.iter().filter(|state| !state.is_idle(Moment(100))).count(), used(&slots, 1000..1400, 100)),
            (400, ids)
        );
    }

    /// Idle at every other look, like one that another thread takes up while it is being given away.
    #[derive(Default)]
    struct Fickle(AtomicU64);

    impl State for Fickle {
        fn is_idle(&self, _: Moment) -> bool {
            self.0.fetch_add(1, Relaxed).is_multiple_of(2)
        }
    }

    #[test]
    fn a_slot_that_comes_into_use_again_is_not_given_away() {
        let slots = Slots::<Fickle, 1>::new();
        slots.find("late", Moment(0));
        assert_eq!(slots.owned_by(slots.hash("late")), None);
    }

    #[test]
    fn when_all_is_full_keys_share() {
        let slots = Slots::<Until, 1>::new();
        assert_eq!((used(&slots, 0..5000, 0).len(), slots.iter().count()), (256, 256));
        assert_eq!(slots.read(5001, Moment(0), |state| state.0.load(Relaxed)).1, 1);
    }
}
