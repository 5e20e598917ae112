//! Keeps the lines and spans of a test's own thread.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_core::span::Current;

/// A line or a span. A span's name is its `message`, and that of the span around it is its `parent`.
#[derive(Clone, Debug, Default)]
pub struct Line(BTreeMap<&'static str, String>);

impl Line {
    /// The values of these fields, with a dash for each that it lacks.
    pub fn show(&self, names: &str) -> String {
        Vec::from_iter(names.split(' ').map(|name| self.0.get(name).map_or("-", String::as_str))).join(" ")
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }
}

thread_local! {
    static KEPT: RefCell<Option<Vec<Line>>> = const { RefCell::new(None) };
    static ENTERED: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
    static KINDS: RefCell<BTreeMap<u64, &'static Metadata<'static>>> = const { RefCell::new(BTreeMap::new()) };
}

/// `tracing` remembers who wants a line. Until the keeper is every thread's, no thread may ask.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

struct Keeper;

fn keep(metadata: &Metadata<'_>, fill: impl FnOnce(&mut Line)) -> usize {
    let mut line = Line([("level", metadata.level().to_string()), ("message", metadata.name().to_owned())].into());
    fill(&mut line);
    line.0.extend(Keeper.current_span().metadata().map(|parent| ("parent", parent.name().to_owned())));
    KEPT.with_borrow_mut(|kept| {
        let kept = kept.as_mut().unwrap();
        kept.push(line);
        kept.len()
    })
}

impl Subscriber for Keeper {
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(if IS_INSTALLED.load(SeqCst) { LevelFilter::DEBUG } else { LevelFilter::OFF })
    }

    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        KEPT.with_borrow(Option::is_some)
    }

    fn event(&self, event: &Event<'_>) {
        keep(event.metadata(), |line| event.record(line));
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let id = keep(span.metadata(), |line| span.record(line)) as u64;
        KINDS.with_borrow_mut(|kinds| kinds.insert(id, span.metadata()));
        Id::from_u64(id)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        KEPT.with_borrow_mut(|kept| values.record(&mut kept.as_mut().unwrap()[id.into_u64() as usize - 1]));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, id: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(id.clone()));
    }

    fn exit(&self, _: &Id) {
        ENTERED.with_borrow_mut(Vec::pop);
    }

    fn current_span(&self) -> Current {
        let innermost = ENTERED.with_borrow(|entered| entered.last().cloned());
        innermost
            .map_or_else(Current::none, |id| Current::new(id.clone(), KINDS.with_borrow(|kinds| kinds[&id.into_u64()])))
    }
}

pub struct Logs;

impl Logs {
    pub fn start() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            tracing::subscriber::set_global_default(Keeper).unwrap();
            IS_INSTALLED.store(true, SeqCst);
            tracing::callsite::rebuild_interest_cache();
        });
        KEPT.set(Some(Vec::new()));
        Self
    }

    /// These fields of each line so far whose message holds `words`.
    pub fn of(&self, words: &str, fields: &str) -> Vec<String> {
        let lines = KEPT.with_borrow(|kept| kept.clone().unwrap());
        lines.iter().filter(|line| line.show("message").contains(words)).map(|line| line.show(fields)).collect()
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        KEPT.set(None);
    }
}
