//! A database and a topic that exist for one drill alone.

use std::path::Path;

use sqlx::postgres::PgPoolOptions;
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{AssertSqlSafe, PgPool, Row, SqlitePool};

use crate::{Error, Servers};

/// One connection, so that a transaction lasts from one statement to the next.
enum Database {
    Sqlite(SqlitePool),
    Postgres { own: PgPool, cluster: PgPool },
}

pub struct Scratch {
    /// The database's and the topic's.
    pub name: String,
    pub url: String,
    database: Database,
    kafka: Option<String>,
}

impl Scratch {
    pub async fn make(servers: &Servers, folder: &Path) -> Result<Self, Error> {
        let name = format!("orders_drill_{:08x}", fastrand::u32(..));
        if let Some(brokers) = &servers.kafka {
            set_topic(brokers, &name, true).await?;
        }
        let (url, database) = match &servers.database {
            Some(given) if !given.starts_with("sqlite:") => {
                let (cluster, mut url) = (PgPool::connect(given).await?, url::Url::parse(given)?);
                sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&cluster).await?;
                url.set_path(&name);
                (
                    url.to_string(),
                    Database::Postgres {
                        own: PgPoolOptions::new().max_connections(1).connect_lazy(url.as_str())?,
                        cluster,
                    },
                )
            }
            _ => {
                let url = format!("sqlite://{}/orders.db", folder.display());
                (url.clone(), Database::Sqlite(SqlitePoolOptions::new().max_connections(1).connect_lazy(&url)?))
            }
        };
        Ok(Self { name, url, database, kafka: servers.kafka.clone() })
    }

    /// The first column of each row, which must be text. Nothing but the drill's own ids goes into `sql`.
    pub async fn sql(&self, sql: &str) -> Result<Vec<String>, Error> {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        let texts: Result<_, _> = match &self.database {
            Database::Sqlite(pool) => query.fetch_all(pool).await?.iter().map(|row| row.try_get(0)).collect(),
            Database::Postgres { own, .. } => query.fetch_all(own).await?.iter().map(|row| row.try_get(0)).collect(),
        };
        Ok(texts?)
    }

    pub async fn count(&self, from: &str) -> Result<usize, Error> {
        Ok(self.sql(&format!("SELECT CAST(count(*) AS TEXT) FROM {from}")).await?.concat().parse()?)
    }

    /// Keeps everyone from changing quotes until a `COMMIT`.
    pub async fn lock_quotes(&self) -> Result<(), Error> {
        let is_sqlite = matches!(self.database, Database::Sqlite(_));
        self.sql(if is_sqlite { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK quotes IN EXCLUSIVE MODE" }).await.map(drop)
    }

    pub async fn remove(self) -> Result<(), Error> {
        if let Database::Postgres { own, cluster } = self.database {
            own.close().await;
            sqlx::raw_sql(AssertSqlSafe(format!("DROP DATABASE {} WITH (FORCE)", self.name))).execute(&cluster).await?;
        }
        match self.kafka {
            Some(brokers) => set_topic(&brokers, &self.name, false).await,
            None => Ok(()),
        }
    }
}

#[cfg(feature = "kafka")]
async fn set_topic(brokers: &str, name: &str, is_wanted: bool) -> Result<(), Error> {
    use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};

    let admin: AdminClient<_> = rdkafka::ClientConfig::new().set("bootstrap.servers", brokers).create()?;
    let options = AdminOptions::new().request_timeout(Some(std::time::Duration::from_secs(15)));
    let results = match is_wanted {
        true => admin.create_topics([&NewTopic::new(name, 4, TopicReplication::Fixed(1))], &options).await?,
        false => admin.delete_topics(&[name], &options).await?,
    };
    results
        .into_iter()
        .try_for_each(|result| result.map(drop).map_err(|(topic, code)| format!("the topic {topic}: {code}").into()))
}

#[cfg(not(feature = "kafka"))]
async fn set_topic(_: &str, _: &str, _: bool) -> Result<(), Error> {
    Err(crate::NO_KAFKA.into())
}
