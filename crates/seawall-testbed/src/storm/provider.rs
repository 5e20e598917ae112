//! A provider that does not deduplicate, misbehaves at random, and keeps its own books.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Act, Mock, Seen, reply, sleep_ms};

/// Well under the policy's `settleTime`, also after a stall.
const LOOKUP_LAG: Duration = Duration::from_millis(300);
const STALL_MS: u64 = 700;

/// When each key was charged.
#[derive(Clone, Default)]
pub struct Books(Arc<Mutex<HashMap<String, Vec<Instant>>>>);

impl Books {
    pub fn charges(&self, key: &str) -> usize {
        self.0.lock().get(key).map_or(0, Vec::len)
    }

    fn charge(&self, key: &str) {
        self.0.lock().entry(key.to_owned()).or_default().push(Instant::now());
    }

    fn is_visible(&self, key: &str) -> bool {
        self.0.lock().get(key).is_some_and(|charges| charges[0].elapsed() > LOOKUP_LAG)
    }
}

pub fn start(books: Books, seed: u64) -> Mock {
    Mock::new(move |seen| {
        let draw = fastrand::Rng::with_seed(seed ^ (seen.number as u64) << 20).u32(0..100);
        if seen.is_get() { look_up(&books, seen, draw) } else { charge(&books, seen.key(), draw) }
    })
}

fn charge(books: &Books, key: &str, draw: u32) -> Act {
    let (is_charged, act) = match draw {
        0..4 => (true, Act::Drop),
        4..7 => (false, Act::Drop),
        7..9 => (true, reply(500)),
        9..11 => (false, reply(503)),
        11..13 => (false, reply(429)),
        13..16 => (false, reply(402)),
        16 => (true, Act::Drop.preceded_by("HTTP/1.1 201 Created\r\nContent-Length: 99\r\n\r\n{")),
        _ => (true, reply(201).body(key)),
    };
    if draw == 17 {
        sleep_ms(STALL_MS);
    }
    if is_charged {
        books.charge(key);
    }
    act
}

fn look_up(books: &Books, seen: &Seen, draw: u32) -> Act {
    let found = seen.target.strip_prefix("/by-key/").filter(|key| books.is_visible(key));
    let truth = found.map_or(reply(404), |key| reply(200).json(format!(r#"{{"state":"captured","key":"{key}"}}"#)));
    match draw {
        0..5 => reply(200).body("<html>Please sign in</html>"),
        5..10 => reply(503),
        10..13 => Act::Drop,
        // An answer that is out of date when it arrives.
        13..18 => (sleep_ms(350), truth).1,
        _ => truth,
    }
}
