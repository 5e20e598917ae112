//! Real processes, sockets and databases on loopback. Everything here panics on the unexpected, as a test should.

mod certificates;
mod client;
mod gateway;
mod mock;
mod postgres;
mod relay;
mod store;
pub mod storm;
mod wire;

use std::time::{Duration, Instant};

pub use certificates::Authority;
pub use client::{Answer, Call};
pub use gateway::{ADMIN_TOKEN, Gateway, Launch, policy};
pub use mock::{Act, Gate, Mock, Seen, reply};
pub use postgres::{Cluster, PgBouncer};
pub use relay::{Relay, Trap};
pub use store::{Kind, TestStore};

/// How long anything may take before a test fails. Generous, since no test is about speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn sleep_ms(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// Waits until `probe` has something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "never came true: {what}");
        sleep_ms(10 + started.elapsed().as_millis() as u64 / 100);
    }
}

#[track_caller]
pub fn until(what: &str, mut is_true: impl FnMut() -> bool) {
    eventually(what, || is_true().then_some(()));
}

/// Runs `work` on `count` threads at once.
pub fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|threads| {
        let work = &work;
        let running = Vec::from_iter((0..count).map(|number| threads.spawn(move || work(number))));
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Makes a test for each store of each function, which takes a [`Kind`].
#[macro_export]
macro_rules! on_both_stores {
    ($($(#[$attribute:meta])* fn $name:ident($kind:ident: Kind) $body:block)*) => {$(
        $(#[$attribute])*
        fn $name($kind: $crate::Kind) $body

        mod $name {
            #[test]
            fn sqlite() {
                super::$name($crate::Kind::Sqlite);
            }

            #[test]
            fn postgres() {
                super::$name($crate::Kind::Postgres);
            }
        }
    )*};
}
