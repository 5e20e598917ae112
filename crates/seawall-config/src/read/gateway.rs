//! Reads the `gateway` section.

use std::collections::BTreeSet;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::named;
use crate::field::Field;
use crate::{Client, GatewaySettings, Tenants, parse_address};

pub(super) fn section(section: Field<'_>) -> GatewaySettings {
    let mut settings = GatewaySettings::default();
    section.table(|table| {
        let address = |field: Field<'_>| field.parsed("an address such as 127.0.0.1:7400", parse_address);
        table.set("listen", &mut settings.listen, address);
        table.set("admin", &mut settings.admin, address);
        table.set("store", &mut settings.store, store);
        table.set("workers", &mut settings.workers, |field| field.integer(1..=1024));
        table.set("drainDelay", &mut settings.drain_delay, |field| {
            field.duration(Duration::ZERO..=Duration::from_secs(3600))
        });
        let mut tokens = BTreeSet::new();
        for entry in named(table.get("clients")) {
            let Some(client) = client(entry) else { continue };
            if !tokens.insert(client.token.expose_secret().to_owned()) {
                entry
                    .complain_of_key(format!("`{}` has another client's token", entry.key), "give each client its own");
            }
            settings.clients.push(client);
        }
    });
    settings
}

fn store(field: Field<'_>) -> Option<SecretString> {
    let wanted = "sqlite://seawall.db or postgres://user:password@host/database";
    let url = field.text(wanted)?;
    if ["sqlite:", "postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Some(url.into());
    }
    field.complain("`store` is neither a SQLite nor a PostgreSQL URL", format!("write {wanted}"))
}

fn client(entry: Field<'_>) -> Option<Client> {
    entry.table(|table| {
        let listed = table.get("tenants").map(Field::items).unwrap_or_default();
        let tenants: BTreeSet<_> = listed.into_iter().filter_map(|item| item.text("a tenant's id")).collect();
        let tenants = if tenants.contains("*") { Tenants::Any } else { Tenants::Only(tenants) };
        let role = table.get("role").and_then(|field| field.text("a role's name"));
        let field = table.require("token", "\"${CHECKOUT_TOKEN}\"")?;
        let token = field.text("the client's secret token")?;
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return field.complain(
                "this token is empty, or holds a space or an unusual character",
                "use printable ASCII without spaces",
            );
        }
        Some(Client { name: entry.key.to_owned(), token: token.into(), tenants, role })
    })
}
