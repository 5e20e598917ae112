//! The relay's statements on `seawall_outbox`.

use std::time::Duration;

use seawall::event::Event;
use seawall::write::{Ledger, LedgerError, Timestamp};
use seawall::{Entity, Text};

use crate::database::{Row, Statement, Value};
use crate::{Parked, ParkedKind, Store};

/// A longer payload does not leave the database.
const LARGEST_PAYLOAD: usize = 16 << 20;
pub(super) const MOST_BYTES_PER_FETCH: usize = 32 << 20;
const MOST_FREED_AT_ONCE: usize = 20_000;

/// Steps from one kind to the next in the index, so that a large backlog costs no more than a small one.
const READY_KINDS: &str = "WITH RECURSIVE found (name) AS ( \
        SELECT (SELECT aggregatetype FROM seawall_outbox WHERE state = 'ready' ORDER BY aggregatetype, seq LIMIT 1) \
        UNION ALL \
        SELECT (SELECT aggregatetype FROM seawall_outbox WHERE state = 'ready' AND aggregatetype > name ORDER BY aggregatetype, seq LIMIT 1) \
        FROM found WHERE name IS NOT NULL) \
    SELECT name FROM found WHERE name IS NOT NULL";

/// There is no cursor: the order of `seq` is not that of the commits, so a cursor would skip a late one.
const FETCH: &str = "SELECT seq, tries, is_behind, size, id, aggregateid, type, version, tenant_id, correlation_id, created_at, \
    CASE WHEN size <= ? THEN body END FROM ( \
        SELECT head.*, CAST(length(body) AS BIGINT) AS size, sum(coalesce(length(body), 0)) OVER (ORDER BY seq) AS total, \
        CAST(CASE WHEN EXISTS (SELECT 1 FROM seawall_outbox AS earlier WHERE earlier.state <> 'ready' \
            AND earlier.aggregatetype = head.aggregatetype AND earlier.aggregateid = head.aggregateid AND earlier.seq < head.seq \
            LIMIT 1 OFFSET 0) THEN 1 ELSE 0 END AS BIGINT) AS is_behind \
        FROM (SELECT seq, tries, CAST(id AS TEXT) AS id, aggregatetype, aggregateid, type, version, tenant_id, correlation_id, \
            created_at, CAST(payload AS TEXT) AS body FROM seawall_outbox WHERE state = 'ready' AND aggregatetype >= ? AND aggregatetype <= ?";
const FETCH_END: &str =
    " ORDER BY aggregatetype, seq LIMIT ?) AS head) AS sized WHERE total - coalesce(size, 0) < ? ORDER BY seq";

/// An event, and how it stands.
pub(super) struct Stored {
    pub seq: i64,
    pub tries: i64,
    /// An earlier event of its aggregate is waiting, parked or held.
    pub is_behind: bool,
    pub size: usize,
    /// Why no sink could take it.
    pub flaw: Option<&'static str>,
    pub event: Event,
}

fn decode(kind: &str, mut row: Row) -> Result<Stored, LedgerError> {
    let is_text = !row.has_blob();
    let (seq, tries, is_behind, size) = (row.integer()?, row.integer()?, row.integer()? == 1, row.maybe_integer());
    let size = size.unwrap_or_default() as usize;
    let flaws = [
        (!is_text, "one of its columns is not UTF-8 text"),
        (size > LARGEST_PAYLOAD, "its payload is longer than 16,777,216 characters"),
    ];
    let event = Event {
        id: row.text()?.into(),
        aggregate: Entity { kind: kind.into(), id: row.lossy_text().unwrap_or_default().into() },
        kind: row.lossy_text().unwrap_or_default().into(),
        version: row.integer()?,
        tenant: row.lossy_text().map(Into::into),
        correlation_id: row.lossy_text().map(Into::into),
        created_at: Timestamp(row.integer()?),
        payload: row.maybe_text().map(Into::into),
        has_failed: tries > 0,
    };
    Ok(Stored {
        seq,
        tries,
        is_behind,
        size,
        flaw: flaws.into_iter().find_map(|(has_it, flaw)| has_it.then_some(flaw)),
        event,
    })
}

/// Makes held events ready again where nothing before them is waiting or parked, earliest first.
pub(crate) fn free_held(aggregate: Option<(&str, &str)>) -> Statement {
    let mut statement = Statement::new(
        "UPDATE seawall_outbox SET state = 'ready' WHERE seq IN (SELECT seq FROM seawall_outbox AS held WHERE state <> 'ready' AND state = 'held'",
        [],
    );
    statement
        .push_some(" AND aggregatetype = ?", aggregate.map(|(kind, _)| kind))
        .push_some(" AND aggregateid = ?", aggregate.map(|(_, id)| id))
        .push(
            " AND (SELECT state FROM seawall_outbox AS first WHERE first.state <> 'ready' AND first.aggregatetype = held.aggregatetype \
             AND first.aggregateid = held.aggregateid ORDER BY aggregatetype, aggregateid, seq LIMIT 1) = 'held' \
             ORDER BY aggregatetype, aggregateid, seq LIMIT ?)",
            [MOST_FREED_AT_ONCE.into()],
        );
    statement
}

/// `start` for each of `seqs`, if there are any.
pub(super) fn for_each_of(start: &'static str, seqs: &[i64]) -> Option<Statement> {
    (!seqs.is_empty()).then(|| {
        let mut statement = Statement::new(start, []);
        statement.push_list(seqs.iter().map(|&seq| Value::from(seq)));
        statement
    })
}

pub(super) fn wait_until(seq: i64, due_at: Timestamp) -> Statement {
    let sql =
        "UPDATE seawall_outbox SET state = 'waiting', tries = tries + 1, due_at = ? WHERE seq = ? AND state = 'ready'";
    Statement::new(sql, [due_at.into(), seq.into()])
}

impl Store {
    pub(super) async fn ready_kinds(&self) -> Result<Vec<Text>, LedgerError> {
        self.database
            .read(Statement::new(READY_KINDS, []))
            .await?
            .into_iter()
            .map(|mut row| row.text().map(Text::from))
            .collect()
    }

    /// The first ready events of one kind, less those of the aggregates that are `busy`.
    pub(super) async fn ready_events(
        &self,
        kind: &str,
        busy: &[&str],
        limit: usize,
    ) -> Result<Vec<Stored>, LedgerError> {
        // With a range in place of an equality, only the index on kind and seq gives the order, so no other plan tempts.
        let mut statement = Statement::new(FETCH, [LARGEST_PAYLOAD.into(), kind.into(), kind.into()]);
        if !busy.is_empty() {
            statement.push(" AND aggregateid NOT IN", []).push_list(busy.iter().map(|&id| id.into()));
        }
        statement.push(FETCH_END, [limit.into(), MOST_BYTES_PER_FETCH.into()]);
        self.database.read(statement).await?.into_iter().map(|row| decode(kind, row)).collect()
    }

    pub(super) async fn park_event(&self, stored: &Stored, cause: &str) -> Result<(), LedgerError> {
        let Event { id, aggregate, kind, tenant, .. } = &stored.event;
        let entity = Some((aggregate.kind.to_string(), aggregate.id.to_string()));
        let parked = Parked {
            correlation_id: stored.event.correlation_id.as_deref().map(Into::into),
            kind: ParkedKind::Event,
            id: id.to_string(),
            name: kind.to_string(),
            tenant: tenant.clone().map(Into::into),
            entity,
        };
        let parking = Statement::new(
            "UPDATE seawall_outbox SET state = 'parked', tries = tries + 1, due_at = NULL WHERE seq = ?",
            [stored.seq.into()],
        );
        self.park(parking, "SELECT 1 FROM seawall_outbox WHERE id = ?", &parked, cause).await
    }

    /// Makes the waiting events ready whose time has come. If there is none, the table is only read.
    pub(super) async fn wake_events(&self) -> Result<(), LedgerError> {
        let due = "SELECT seq FROM seawall_outbox WHERE due_at <= ? ORDER BY due_at LIMIT 2000";
        let rows = self.database.read(Statement::new(due, [self.now().into()])).await?;
        let seqs = rows.into_iter().map(|mut row| row.integer()).collect::<Result<Vec<_>, _>>()?;
        match for_each_of(
            "UPDATE seawall_outbox SET state = 'ready', due_at = NULL WHERE state = 'waiting' AND seq IN",
            &seqs,
        ) {
            Some(wake) => self.database.write(vec![wake]).await.map(drop),
            None => Ok(()),
        }
    }

    /// Takes or renews a lease. False if someone else holds it.
    pub(super) async fn lease(&self, name: &str, owner: &str, time: Duration) -> Result<bool, LedgerError> {
        let sql = "INSERT INTO seawall_lease (name, owner, ends_at) VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE \
            SET owner = excluded.owner, ends_at = excluded.ends_at \
            WHERE seawall_lease.owner = excluded.owner OR seawall_lease.ends_at <= ? RETURNING name";
        let now = self.now();
        Ok(!self
            .database
            .write(vec![Statement::new(sql, [name.into(), owner.into(), (now + time).into(), now.into()])])
            .await?
            .is_empty())
    }
}
