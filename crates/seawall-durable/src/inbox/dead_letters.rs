//! Keeps the messages that cannot be handled, and handles them again when an operator says so.

use std::time::Duration;

use seawall::Digester;
use seawall::lanes::Complaints;
use seawall::write::LedgerError;
use tokio::time::sleep;

use super::{Inbox, Message, Received};
use crate::database::{Row, Statement, Value, damaged};
use crate::parked::tidy;
use crate::{Parked, ParkedKind, row};

const REPLAY_EVERY: Duration = Duration::from_millis(500);

impl Inbox {
    /// Only messages that are alike in every part are one dead letter. Origins and ids are used again by other senders.
    fn letter_id(&self, Message { origin, key, headers, body }: &Message) -> String {
        let mut id = Digester::new("seawall dead letter");
        id.field(&*self.name).field(origin);
        id.field(key.as_deref().unwrap_or_default()).field(body.as_deref().unwrap_or_default());
        for (name, value) in headers {
            id.field(name).field(value);
        }
        id.uuid().to_string()
    }

    pub(super) async fn park(&self, message: &Message, cause: &str) -> Result<(), LedgerError> {
        let (id, headers) = (
            self.letter_id(message),
            Vec::from_iter(message.headers.iter().map(|(name, value)| (name, hex::encode(value)))),
        );
        let parking = Statement::new(
            "INSERT INTO seawall_dead_letter (id, consumer, state, origin, cause, headers, message_key, body) VALUES (?,?,'parked',?,?,?,?,?) \
             ON CONFLICT (id) DO UPDATE SET state = 'parked', cause = excluded.cause",
            [
                id.as_str().into(),
                self.name().into(),
                tidy(&message.origin).into(),
                tidy(cause).into(),
                Value::private(row::document(&headers)?),
                Value::private(message.key.clone()),
                Value::private(message.body.clone()),
            ],
        );
        let name = format!("{} from {}", self.name, message.origin);
        let parked = Parked {
            kind: ParkedKind::Message,
            id,
            name,
            tenant: message.attribute("tenantid"),
            entity: message.aggregate().map(|entity| (entity.kind.into(), entity.id.into())),
            correlation_id: message.attribute("correlationid"),
        };
        self.store.park(parking, "SELECT 1 FROM seawall_dead_letter WHERE id = ?", &parked, cause).await
    }

    /// Handles the dead letters that operators replay, until it is dropped. A Kafka consumer runs this by itself.
    pub async fn replay_forever(&self) {
        let mut complaints = Complaints::default();
        loop {
            if complaints.note("dead letters", self.replay_some().await) != Some(true) {
                sleep(REPLAY_EVERY).await;
            }
        }
    }

    /// Returns whether there were any.
    async fn replay_some(&self) -> Result<bool, LedgerError> {
        let sql = "SELECT id, origin, headers, message_key, body FROM seawall_dead_letter WHERE state = 'replay' AND consumer = ? LIMIT 8";
        let letters = self.store.database.read(Statement::new(sql, [self.name().into()])).await?;
        let were_any = !letters.is_empty();
        for letter in letters {
            let (id, message) = decode(letter)?;
            let received = self.receive(&message).await.map_err(|failure| LedgerError::unchanged(failure.message()))?;
            // One that is parked again may have been replayed again already.
            if received != Received::Parked {
                let remove =
                    Statement::new("DELETE FROM seawall_dead_letter WHERE id = ? AND state = 'replay'", [id.into()]);
                self.store.database.write(vec![remove]).await?;
            }
        }
        Ok(were_any)
    }
}

fn decode(mut row: Row) -> Result<(String, Message), LedgerError> {
    let (id, origin, headers) = (row.text()?, row.text()?, row.document::<Vec<(String, String)>>()?);
    let headers = headers
        .into_iter()
        .map(|(name, value)| Ok((name, hex::decode(value).map_err(damaged)?.into())))
        .collect::<Result<_, _>>()?;
    Ok((id, Message { origin, headers, key: row.maybe_blob(), body: row.maybe_blob() }))
}
