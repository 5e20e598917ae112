//! `seawall demo`: the same orders at a flaky payment provider, once with plain retries and once through the real
//! gateway.

mod provider;
mod shop;
mod tally;
mod traffic;

use std::error::Error;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use seawall_gateway::{Gateway, Options};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use crate::provider::{Provider, STALL_TIME};
use crate::shop::Placed;
use crate::tally::Tally;

const ORDERS: u64 = 600;
const ORDER_EVERY: Duration = Duration::from_millis(10);

/// A provider, and a gateway in front of it, both on loopback.
pub struct Demo {
    provider: Provider,
    gateway: Gateway,
    /// For callers, and for operators.
    addresses: (SocketAddr, SocketAddr),
    admin_token: String,
    traffic: JoinSet<()>,
    folder: TempDir,
}

impl Demo {
    /// Starts both, with the policy and the ledger in a temporary folder.
    pub async fn start() -> Result<Self, Box<dyn Error>> {
        let (provider, folder) = (Provider::start().await?, TempDir::with_prefix("seawall-demo-")?);
        let config = folder.path().join("seawall.yaml");
        std::fs::write(
            &config,
            include_str!("policy.yaml").replace("PROVIDER_URL", &format!("http://{}", provider.address)),
        )?;
        let (any_port, admin_token) =
            (Some(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))), uuid::Uuid::new_v4().simple().to_string());
        let gateway = Gateway::start(Options {
            config,
            listen: any_port,
            admin: any_port,
            store: Some(format!("sqlite://{}", folder.path().join("seawall.db").display())),
            workers: Some(2),
            admin_token: Some(admin_token.clone()),
            ..Default::default()
        });
        let gateway = gateway.await?;
        let addresses = gateway.listen_address().zip(gateway.admin_address()).ok_or("the gateway does not listen")?;
        Ok(Self { provider, gateway, addresses, admin_token, traffic: JoinSet::new(), folder })
    }

    /// Makes both runs and prints what each did. It is an error if Seawall's run broke a promise.
    pub async fn compare(&mut self, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
        writeln!(
            out,
            "{ORDERS} orders go to a payment provider that loses answers, stalls, and goes down for a second.\n"
        )?;
        let unprotected = Provider::start().await?;
        let plain =
            run("plain retries  ", &unprotected, |order| shop::with_plain_retries(unprotected.address, order)).await?;
        let gateway = self.addresses.0;
        let seawall = run("through Seawall", &self.provider, |order| shop::through_seawall(gateway, order)).await?;
        tally::print(out, &plain, &seawall)?;
        match seawall.faults {
            0 => Ok(writeln!(
                out,
                "Through Seawall every order is settled: none twice, none misreported, none unknown."
            )?),
            faults => Err(format!("{faults} orders through Seawall did not end as they should").into()),
        }
    }

    /// Starts some traffic, leaves three cases to resolve, and prints the console's link and commands to try.
    pub async fn invite(&mut self, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
        traffic::lose_payouts(self.addresses.0).await;
        self.traffic.spawn(traffic::flow(self.addresses.0));
        let link = self.gateway.console_link().ok_or("the gateway has no console")?;
        let ((gateway, admin), token) = (self.addresses, &self.admin_token);
        let policy = self.folder.path().join("seawall.yaml");
        let charge = format!(
            "curl -i http://{gateway}/payment/charges -H 'Idempotency-Key: my-key' -H 'Seawall-Entity: order/mine' \
             -d '{{\"order\": \"mine\"}}'"
        );
        Ok(writeln!(
            out,
            "\nThe gateway is still running, with live traffic and three payouts whose outcome needs a person. Its console:\n\n\
             {link}\n\n\
             Edit {} and it reloads. Ctrl-C stops it.\n\n\
             # A charge whose answer is lost. Seawall says that it does not know:\n\
             {charge} -H 'Demo-Fault: lose-answer'\n\n\
             # A moment later it has asked the provider:\n\
             curl 'http://{gateway}/_seawall/attempts?dependency=payment&key=my-key'\n\n\
             # A repeat is answered from the ledger:\n\
             {charge}\n\n\
             # The provider's books show one charge:\n\
             curl http://{gateway}/payment/books/mine\n\n\
             # What an operator sees:\n\
             export SEAWALL_ADMIN={admin} SEAWALL_ADMIN_TOKEN={token}\n\
             seawall timeline order/mine\n\
             seawall fallout list\n\
             curl http://{admin}/metrics",
            policy.display()
        )?)
    }

    /// Shuts the gateway down and removes the folder.
    pub async fn stop(self) {
        drop(self.traffic);
        self.gateway.shut_down().await;
    }
}

async fn run<F>(title: &'static str, provider: &Provider, place: impl Fn(String) -> F) -> Result<Tally, Box<dyn Error>>
where
    F: Future<Output = Placed> + Send + 'static,
{
    let style = ProgressStyle::with_template("  {prefix} {bar:40} {pos}/{len}")?;
    let bar = ProgressBar::new(ORDERS).with_style(style).with_prefix(title);
    let (mut orders, mut pace) = (JoinSet::new(), interval(ORDER_EVERY));
    for number in 0..ORDERS {
        pace.tick().await;
        let (placing, bar) = (place(format!("order-{number}")), bar.clone());
        orders.spawn(async move { (placing.await, bar.inc(1)).0 });
    }
    let placed = orders.join_all().await;
    // The books are not closed until the last stalled request has charged.
    sleep(STALL_TIME).await;
    bar.finish_and_clear();
    Ok(Tally::new(&placed, &provider.books.lock()))
}
