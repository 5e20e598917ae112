//! Who is calling, and for which tenant.

use std::collections::HashMap;

use http::HeaderMap;
use seawall::{Code, Context, Digest, Failure};
use seawall_config::{Client, Tenants};
use seawall_console::token_digest;
use seawall_http::headers::TOKEN;
use seawall_http::read_tenant;
use secrecy::ExposeSecret;

pub(crate) struct Clients(HashMap<Digest, Client>);

/// The tenant of a client's calls that name none.
pub(crate) fn implied_tenant(client: &Client) -> Option<&String> {
    match &client.tenants {
        Tenants::Only(own) if own.len() == 1 => own.first(),
        _ => None,
    }
}

impl Clients {
    pub fn new(clients: &[Client]) -> Self {
        Self(
            clients
                .iter()
                .map(|client| (token_digest(client.token.expose_secret().as_bytes()), client.clone()))
                .collect(),
        )
    }

    /// With no clients, whoever can reach the listener may call.
    pub fn is_open(&self) -> bool {
        self.0.is_empty()
    }

    /// Fills in client, role and tenant.
    pub fn identify(&self, headers: &HeaderMap, context: &mut Context) -> Result<(), Failure> {
        if self.is_open() {
            context.tenant = read_tenant(headers)?;
            return Ok(());
        }
        let client = headers.get(TOKEN).and_then(|token| self.0.get(&token_digest(token.as_bytes())));
        let client = client.ok_or_else(|| {
            Failure::new(Code::Unauthorized, "the Seawall-Token header is missing, or is no client's token")
        })?;
        context.client = Some(client.name.as_str().into());
        context.role = client.role.as_deref().map(Into::into);
        let forbidden = |why: &str| Err(Failure::new(Code::Forbidden, format!("the client {} {why}", client.name)));
        context.tenant = match (&client.tenants, read_tenant(headers)?) {
            (Tenants::Any, named) => named,
            (Tenants::Only(own), Some(named)) if own.contains(named.as_str()) => Some(named),
            (Tenants::Only(_), Some(_)) => return forbidden("may not call for this tenant"),
            (Tenants::Only(own), None) if own.len() <= 1 => implied_tenant(client).map(Into::into),
            (Tenants::Only(_), None) => return forbidden("has several tenants, and must name one in X-Tenant-Id"),
        };
        Ok(())
    }
}
