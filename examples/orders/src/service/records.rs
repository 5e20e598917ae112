//! The service's own tables. Each holds one kind of record as JSON, by tenant and id, with a version against lost updates.

use seawall::{Code, Context, Entity, Failure};
use seawall_durable::{Backend, Tx, TxError, UnitOfWork};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, Encode, Execute, FromRow, IntoArguments, Type};

const TABLES: [&str; 4] = ["products", "quotes", "orders", "assets"];
const LONGEST_ID: usize = 100;
pub const LONGEST_LIST: usize = 1000;

/// Lets one body of code run on either database. A service that has chosen one needs none of this.
pub trait Db: Backend {
    fn query(sql: String, values: &[&str]) -> impl Execute<'static, Self> + use<Self>;

    fn texts(
        tx: &mut Tx<Self>,
        sql: String,
        values: &[&str],
    ) -> impl Future<Output = Result<Vec<(String,)>, TxError>> + Send;
}

impl<DB: Backend<Arguments: IntoArguments<DB>>> Db for DB
where
    String: Encode<'static, DB> + Type<DB>,
    (String,): for<'r> FromRow<'r, DB::Row>,
{
    /// Only the constants of this file go into `sql`.
    fn query(sql: String, values: &[&str]) -> impl Execute<'static, Self> + use<DB> {
        values.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, &value| query.bind(value.to_owned()))
    }

    async fn texts(tx: &mut Tx<Self>, sql: String, values: &[&str]) -> Result<Vec<(String,)>, TxError> {
        tx.fetch(Self::query(sql, values)).await
    }
}

pub trait Record: Serialize + DeserializeOwned + Send + Sync {
    /// Its table's name, less the last letter.
    const KIND: &str;

    fn id(&self) -> String;

    /// 0 until it is first saved.
    fn version(&mut self) -> &mut u32;

    /// What [`list`] finds it by.
    fn shelf(&self) -> &str {
        ""
    }

    fn entity(&self) -> Entity {
        Entity { kind: Self::KIND.into(), id: self.id().into() }
    }
}

pub fn check_id(what: &str, id: &str) -> Result<(), Failure> {
    let is_plain = id.starts_with(char::is_alphanumeric)
        && id.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    (is_plain && id.len() <= LONGEST_ID)
        .then_some(())
        .ok_or_else(|| Failure::invalid(format!("{what} is up to {LONGEST_ID} letters, digits, dots, - and _")))
}

pub async fn create_tables<DB: Db>(work: &UnitOfWork<DB>) -> Result<(), Failure> {
    async fn create<DB: Db>(tx: &mut Tx<DB>, (): ()) -> Result<(), TxError> {
        for table in TABLES {
            let columns = "tenant TEXT, id TEXT, version BIGINT NOT NULL, shelf TEXT NOT NULL, document TEXT NOT NULL";
            tx.execute(DB::query(
                format!("CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY (tenant, id))"),
                &[],
            ))
            .await?;
            tx.execute(DB::query(
                format!("CREATE INDEX IF NOT EXISTS {table}_shelf ON {table} (tenant, shelf, id)"),
                &[],
            ))
            .await?;
        }
        Ok(())
    }
    // Of two nodes that start together, one can meet the other's new table.
    match work.run(&Context::default(), (), create).await {
        Err(_) => work.run(&Context::default(), (), create).await,
        created => created,
    }
}

async fn select<DB: Db, T: DeserializeOwned>(tx: &mut Tx<DB>, sql: String, value: &str) -> Result<Vec<T>, TxError> {
    let tenant = tx.tenant().unwrap_or_default().to_owned();
    let rows = DB::texts(tx, sql, &[&tenant, value]).await?;
    Ok(rows.iter().map(|(document,)| serde_json::from_str(document)).collect::<Result<_, _>>()?)
}

pub async fn find<DB: Db, R: Record>(tx: &mut Tx<DB>, id: &str) -> Result<Option<R>, TxError> {
    Ok(select(tx, format!("SELECT document FROM {}s WHERE tenant = $1 AND id = $2", R::KIND), id).await?.pop())
}

pub async fn load<DB: Db, R: Record>(tx: &mut Tx<DB>, id: String) -> Result<R, TxError> {
    Ok(find(tx, &id)
        .await?
        .ok_or_else(|| Failure::new(Code::NotFound, format!("there is no {} {id:.LONGEST_ID$}", R::KIND)))?)
}

/// Loads a record for a caller that has decided on the strength of one version of it.
pub async fn load_expected<DB: Db, R: Record>(tx: &mut Tx<DB>, id: String, version: u32) -> Result<R, TxError> {
    let mut record: R = load(tx, id).await?;
    match *record.version() {
        current if current == version => Ok(record),
        current => Err(Failure::new(
            Code::ConcurrentModification,
            format!("the {} is at version {current} now; read it again", R::KIND),
        )
        .into()),
    }
}

pub async fn list<DB: Db, R: Record>(tx: &mut Tx<DB>, shelf: String) -> Result<Vec<R>, TxError> {
    select(
        tx,
        format!("SELECT document FROM {}s WHERE tenant = $1 AND shelf = $2 ORDER BY id LIMIT {LONGEST_LIST}", R::KIND),
        &shelf,
    )
    .await
}

pub async fn count<DB: Db, R: Record>(tx: &mut Tx<DB>, shelf: &str) -> Result<u64, TxError> {
    let sql = format!("SELECT CAST(count(*) AS TEXT) FROM {}s WHERE tenant = $1 AND shelf = $2", R::KIND);
    Ok(select(tx, sql, shelf).await?.pop().unwrap_or(0))
}

/// Stores a record's next version, and with it the audit entry that says what changed. Nothing is changed without one.
pub async fn save<DB: Db, R: Record>(
    tx: &mut Tx<DB>,
    record: &mut R,
    action: &str,
    detail: serde_json::Value,
) -> Result<(), TxError> {
    *record.version() += 1;
    let sql = format!(
        "INSERT INTO {}s AS old VALUES ($1, $2, CAST($3 AS BIGINT), $4, $5) ON CONFLICT (tenant, id) DO UPDATE \
         SET version = excluded.version, shelf = excluded.shelf, document = excluded.document WHERE old.version = excluded.version - 1",
        R::KIND
    );
    let (version, document) = (record.version().to_string(), serde_json::to_string(record)?);
    let upsert = DB::query(sql, &[tx.tenant().unwrap_or_default(), &record.id(), &version, record.shelf(), &document]);
    tx.update_expected(upsert).await?;
    tx.audit(&record.entity(), action, &detail)
}
