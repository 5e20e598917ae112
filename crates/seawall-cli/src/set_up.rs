//! `seawall init` and `seawall migrate`: what comes before the first start.

use std::fs::File;
use std::io::{ErrorKind, Write, stdout};
use std::path::Path;
use std::sync::Arc;

use seawall_config::{Config, Purpose};
use seawall_durable::{FORMAT_VERSION, Location, Store};

use crate::Done;

pub fn init(path: &Path) -> Done {
    let name = path.display();
    match File::create_new(path).and_then(|mut file| file.write_all(seawall_config::STARTER.as_bytes())) {
        Ok(()) => Ok(writeln!(
            stdout(),
            "Wrote {name}. Put your dependency's url in it, then run:\n  seawall serve --config {name}"
        )?),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(format!("{name} exists already, and is left as it is").into())
        }
        Err(error) => Err(format!("{name} cannot be written: {error}").into()),
    }
}

pub async fn migrate(store: Option<String>, is_restored: bool, policy: &Path) -> Done {
    let location = match store {
        Some(url) => Location::parse(&url, Path::new(""))?,
        None => seawall_gateway::store_location(policy, &Config::load(policy, Purpose::General)?)?,
    };
    let store = Arc::new(Store::open(&location).await?);
    if is_restored {
        writeln!(stdout(), "queued writes that are now unknown: {}", store.doubt_queued().await?)?;
    }
    store.close().await;
    Ok(writeln!(stdout(), "{location} is at format version {FORMAT_VERSION}")?)
}
