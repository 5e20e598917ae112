//! Acts on one case or many: first what would follow, and then the deed.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use seawall::Failure;

use super::{Frame, Shown, Visitor, go_to, show};
use crate::Shared;
use crate::acts::{Act, Grounds};
use crate::guard::Visit;
use crate::input::reason;
use crate::view::{Case, Evidence};

const MOST_AT_ONCE: usize = 100;

/// Cases of which the same is to be said.
struct Group {
    text: String,
    is_refused: bool,
    cases: Vec<Case>,
}

#[derive(Default)]
struct Groups(Vec<Group>);

impl Groups {
    fn add(&mut self, case: Case, said: Result<&str, Failure>) {
        let (is_refused, text) =
            (said.is_err(), said.map_or_else(|failure| failure.message().to_owned(), str::to_owned));
        match self.0.iter_mut().find(|group| group.text == text) {
            Some(group) => group.cases.push(case),
            None => self.0.push(Group { text, is_refused, cases: vec![case] }),
        }
    }

    fn accepted(&self) -> usize {
        self.0.iter().filter(|group| !group.is_refused).map(|group| group.cases.len()).sum()
    }
}

impl Case {
    /// Its id and what has been seen of its write, so that a page that has gone stale changes nothing.
    pub(super) fn as_seen(&self) -> String {
        match &self.evidence {
            Evidence::Write(write) => format!("{}:{}", self.id, write.generation),
            Evidence::Parked { .. } => self.id.to_string(),
        }
    }
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct Confirm {
    page: Frame,
    act: Act,
    groups: Groups,
    is_done: bool,
}

/// A case's id, and the generation of its write that the page showed.
type Seen<'a> = (&'a str, Option<i64>);

fn seen(text: &str) -> Seen<'_> {
    text.split_once(':').map_or((text, None), |(id, generation)| (id, generation.parse().ok()))
}

fn asked(visit: &Visit) -> Result<(Act, Vec<Seen<'_>>), Failure> {
    visit.operator()?.check_may_act()?;
    let act = Act::ALL
        .into_iter()
        .find(|act| Some(act.name()) == visit.form.get("act"))
        .ok_or(Failure::invalid("that is nothing that can be done to a case"))?;
    match Vec::from_iter(visit.form.all("case").map(seen)) {
        cases if (1..=MOST_AT_ONCE).contains(&cases.len()) => Ok((act, cases)),
        _ => Err(Failure::invalid(format!("go back and tick 1 to {MOST_AT_ONCE} cases"))),
    }
}

pub(super) async fn ask(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let ((act, ids), mut groups) = (asked(&visit)?, Groups::default());
    for (id, generation) in ids {
        let found = console.find_case(id).await?;
        groups.add(Case::from(&found), console.foresee(&found, act, generation));
    }
    show(&Confirm { page: Frame::new(&console, visit), act, groups, is_done: false })
}

pub(super) async fn act(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let ((act, cases), mut groups, mut found) = (asked(&visit)?, Groups::default(), Vec::new());
    let by = console.access.actor(visit.operator()?, visit.form.get("by"))?;
    let note = reason("note", visit.form.get("note"), (act == Act::Reconcile).then_some("no reason given"))?;
    // All are read first, so that an error page always means that nothing was done.
    for &(id, generation) in &cases {
        found.push((console.find_case(id).await?, generation));
    }
    for (found, generation) in found {
        let (before, grounds) = (Case::from(&found), Grounds { by: by.clone(), note: note.clone(), generation });
        let done = match console.foresee(&found, act, generation) {
            Ok(_) => console.act(found, act, grounds).await,
            Err(refusal) => Err(refusal),
        };
        match done {
            Ok(_) if cases.len() == 1 => return go_to(&visit, &format!("/cases/{}", before.id)),
            Ok(after) => groups.add(Case::from(&after), Ok("Done.")),
            Err(refusal) => groups.add(before, Err(refusal)),
        }
    }
    show(&Confirm { page: Frame::new(&console, visit), act, groups, is_done: true })
}
