//! Group commit: whatever arrives during one commit goes into the next, and nothing waits for a batch to fill.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use seawall::Digester;
use seawall::job::Origin;
use seawall::write::{Attempt, LedgerError, Settled};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use uuid::Uuid;

use crate::database::{Database, Statement, Value};
use crate::row::{self, if_stored};

const MOST_WAITING: usize = 65_536;
const MOST_PER_COMMIT: usize = 512;
const MOST_BYTES_PER_COMMIT: usize = 16 << 20;
/// PostgreSQL's index entries may have 2,704 bytes in all.
const LONGEST_INDEXED: usize = 2048;
/// A change that has waited this long is refused, so that a stuck store gives quick answers and no backlog.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

const MIRROR_CASE: &str = concat!(
    "INSERT INTO seawall_fallout (case_id, attempt_id, tenant, dependency, state, category, severity, opened_at, parked_correlation, detail) \
     SELECT ?, attempt_id, tenant_id, external_system, ?, ?, ?, ?, ?, ? FROM ",
    if_stored!(),
    " ON CONFLICT (case_id) DO UPDATE SET state = excluded.state, category = excluded.category, \
     severity = excluded.severity, parked_correlation = coalesce(excluded.parked_correlation, seawall_fallout.parked_correlation), detail = excluded.detail"
);

const KEEP_REQUEST: &str = concat!(
    "INSERT INTO seawall_request (attempt_id, snapshot) SELECT attempt_id, ? FROM ",
    if_stored!(),
    " ON CONFLICT (attempt_id) DO UPDATE SET snapshot = excluded.snapshot"
);
const DROP_REQUEST: &str =
    concat!("DELETE FROM seawall_request WHERE attempt_id = (SELECT attempt_id FROM ", if_stored!(), ")");

const WAKE_JOBS: &str = concat!(
    "UPDATE seawall_job SET due_at = ?, waits_for = NULL WHERE waits_for = (SELECT attempt_id FROM ",
    if_stored!(),
    ")"
);
const ANNOUNCE: &str = concat!(
    "INSERT INTO seawall_job (id, kind, context, payload, due_at) SELECT ?, ?, ?, ?, updated_at FROM ",
    if_stored!(),
    " ON CONFLICT DO NOTHING"
);

/// One record's next generation, encoded on its sender's thread.
struct Change {
    generation: i64,
    row: Vec<Value>,
    /// Changes to other tables, which take effect only if the record is stored.
    companions: Vec<Statement>,
}

struct Request {
    id: Uuid,
    change: Change,
    size: usize,
    arrived: Instant,
    reply: oneshot::Sender<Result<bool, LedgerError>>,
}

/// A record always takes the same line, so that its changes meet.
pub(crate) struct Committer(Vec<mpsc::Sender<Request>>);

impl Committer {
    /// The tasks end when the committer is dropped.
    pub fn start(database: Arc<Database>) -> Self {
        let lines = database.commits_at_once();
        let line = |_| {
            let (sender, requests) = mpsc::channel(MOST_WAITING / lines);
            tokio::spawn(commit_forever(database.clone(), requests));
            sender
        };
        Self((0..lines).map(line).collect())
    }

    /// The last places of each companion are those of [`if_stored`], and are left empty.
    pub async fn put(&self, attempt: &Attempt, mut companions: Vec<Statement>) -> Result<bool, LedgerError> {
        // PostgreSQL would refuse the whole batch for a long name or a NUL.
        let names = [
            attempt.tenant.as_deref(),
            attempt.entity.as_ref().map(|entity| &*entity.id),
            Some(&attempt.correlation_id),
        ];
        if names.iter().flatten().any(|name| name.len() > LONGEST_INDEXED) {
            return Err(LedgerError::unchanged(format!(
                "a tenant, entity or correlation id is longer than {LONGEST_INDEXED} bytes"
            )));
        }
        companions.append(&mut companions_of(attempt)?);
        let detail = row::detail(attempt)?;
        for companion in &mut companions {
            companion.push("", row::identity(attempt, detail.clone()));
        }
        let change = Change { generation: attempt.generation, row: row::encode(attempt, detail), companions };
        if change.row.iter().any(|value| matches!(value, Value::Text(Some(text)) if text.contains('\0'))) {
            return Err(LedgerError::unchanged("a tenant, entity or correlation id holds a NUL character"));
        }
        let size = [&attempt.request, &attempt.response].into_iter().flatten().map(|snapshot| snapshot.len()).sum();
        let (reply, stored) = oneshot::channel();
        let request = Request { id: attempt.id, change, size, arrived: Instant::now(), reply };
        let line = &self.0[usize::from(attempt.id.as_bytes()[0]) % self.0.len()];
        line.try_send(request).map_err(|_| LedgerError::unchanged("too many changes are waiting for it"))?;
        stored.await.unwrap_or_else(|_| Err(LedgerError { cause: "it has been closed".to_owned(), maybe_stored: true }))
    }
}

fn companions_of(attempt: &Attempt) -> Result<Vec<Statement>, LedgerError> {
    let mut wanted: Vec<(_, Vec<Value>)> = Vec::new();
    if let Some(case) = &attempt.detail.case {
        let state = if case.resolution.is_some() { "resolved" } else { "open" };
        let (category, severity) = (case.category.as_str(), case.category.severity());
        wanted.push((
            MIRROR_CASE,
            vec![
                case.id.into(),
                state.into(),
                category.into(),
                severity.into(),
                case.opened_at.into(),
                Some(attempt.correlation_id.as_str())
                    .filter(|id| attempt.detail.has_paused_work && !id.is_empty())
                    .into(),
                row::document(case)?.into(),
            ],
        ));
    }
    wanted.extend(attempt.request.clone().map(|request| (KEEP_REQUEST, vec![Value::private(request)])));
    wanted.extend(attempt.is_done_with_request().then(|| (DROP_REQUEST, Vec::new())));
    wanted.extend(attempt.news.is_settled.then(|| (WAKE_JOBS, vec![attempt.updated_at.into()])));
    if let Some(kind) = attempt.detail.terms.hook.as_deref().filter(|_| attempt.news.is_settled) {
        let id = Digester::new("seawall news").field(attempt.id).field(attempt.generation.to_be_bytes()).uuid();
        let (origin, news) =
            (row::document(&Origin::from(&attempt.context()))?, row::document(&Settled::from(attempt))?);
        wanted.push((ANNOUNCE, vec![id.into(), kind.into(), origin.into(), news.into()]));
    }
    Ok(wanted.into_iter().map(|(sql, values)| Statement::new(sql, values)).collect())
}

async fn commit_forever(database: Arc<Database>, mut requests: mpsc::Receiver<Request>) {
    let mut last_trouble = None;
    while let Some(first) = requests.recv().await {
        // Sorted by id, so that two nodes lock rows in the same order.
        let (mut changes, mut replies, mut size) =
            (BTreeMap::<_, (usize, Change)>::new(), Vec::<(Option<Uuid>, _)>::new(), 0);
        for request in [first].into_iter().chain(std::iter::from_fn(|| requests.try_recv().ok())) {
            if request.arrived.elapsed() > LONGEST_WAIT {
                let cause = last_trouble.clone().unwrap_or_else(|| "it is too slow".to_owned());
                let _ = request.reply.send(Err(LedgerError::unchanged(cause)));
                continue;
            }
            // Of two changes to one record, one is told that it lost. That must be true, for not all try again: an
            // older generation is stale for certain, and of equal ones the second fails wherever the first would.
            let is_best =
                changes.get(&request.id).is_none_or(|(_, rival)| rival.generation < request.change.generation);
            if is_best && let Some((displaced, _)) = changes.insert(request.id, (replies.len(), request.change)) {
                replies[displaced].0 = None;
            }
            replies.push((is_best.then_some(request.id), request.reply));
            size += request.size;
            if replies.len() >= MOST_PER_COMMIT || size >= MOST_BYTES_PER_COMMIT {
                break;
            }
        }
        if changes.is_empty() {
            continue;
        }
        let stored = commit(&database, changes.into_values().map(|(_, change)| change)).await;
        let trouble = stored.as_ref().err().map(|error| error.cause.clone());
        match (&last_trouble, &trouble) {
            (None, Some(cause)) => tracing::error!(cause, "the store cannot be written to; writes are refused"),
            (Some(_), None) => tracing::info!("the store works again"),
            _ => {}
        }
        last_trouble = trouble;
        for (id, reply) in replies {
            let _ = reply
                .send(stored.as_ref().map(|stored| id.is_some_and(|id| stored.contains(&id))).map_err(Clone::clone));
        }
    }
}

/// Returns the ids of the records that were stored.
async fn commit(database: &Database, changes: impl Iterator<Item = Change>) -> Result<HashSet<Uuid>, LedgerError> {
    let (mut inserts, mut updates, mut companions) = (Vec::new(), Vec::new(), Vec::new());
    for change in changes {
        if change.generation == 1 { &mut inserts } else { &mut updates }.push(change.row);
        companions.extend(change.companions);
    }
    let mut statements = database.over_rows(row::INSERT, inserts);
    statements.append(&mut database.over_rows(row::UPDATE, updates));
    statements.append(&mut companions);
    database.write(statements).await?.into_iter().map(|mut row| row.id()).collect()
}
