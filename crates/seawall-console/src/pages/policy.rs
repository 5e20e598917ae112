//! The policy in force, one operation at a time.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use seawall::ENDPOINTS;
use seawall_config::{Explained, OTHER_READS, OTHER_WRITES};

use super::{Frame, Shown, Visitor, show};
use crate::Shared;

#[derive(Template)]
#[template(path = "policy.html")]
struct Policy<'a> {
    page: Frame,
    /// Each dependency's operations.
    dependencies: Vec<Vec<&'a Explained>>,
    shown: Option<&'a Explained>,
}

impl Policy<'_> {
    fn name<'n>(&self, name: &'n str) -> &'n str {
        match name {
            OTHER_READS => "other reads",
            OTHER_WRITES => "other writes",
            ENDPOINTS => "own endpoints",
            name => name,
        }
    }

    fn is_shown(&self, operation: &Explained) -> bool {
        self.shown.is_some_and(|shown| std::ptr::eq(shown, operation))
    }
}

pub(super) async fn page(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let policy = console.policy.read().clone();
    let mut dependencies =
        Vec::from_iter(policy.chunk_by(|one, next| one.dependency == next.dependency).map(Vec::from_iter));
    dependencies.sort_by_key(|operations| operations[0].dependency == ENDPOINTS);
    dependencies
        .iter_mut()
        .for_each(|operations| operations.sort_by_key(|operation| !seawall_config::is_declared(&operation.operation)));
    let fits = |name, own: &str| visit.form.get(name).is_none_or(|wanted| wanted == own);
    let all = || dependencies.iter().flatten().copied();
    let shown =
        all().find(|one| fits("dependency", &one.dependency) && fits("operation", &one.operation)).or(all().next());
    show(&Policy { page: Frame::new(&console, visit.clone()), dependencies: dependencies.clone(), shown })
}
