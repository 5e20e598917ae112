//! The processes of one drill.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::caller::Http;
use super::scratch::Scratch;
use crate::{Error, Servers};

const START_TIME: Duration = Duration::from_secs(60);

/// A process, which is killed when this is dropped, and the URLs in its first line.
struct Process {
    child: Child,
    urls: Vec<String>,
}

pub struct Stage {
    pub scratch: Scratch,
    pub servers: Servers,
    pub http: Http,
    pub admin_token: String,
    variables: &'static [(&'static str, &'static str)],
    partners: Process,
    service: Mutex<Option<Process>>,
    folder: TempDir,
}

async fn launch(command: &mut Command, folder: &TempDir) -> Result<Process, Error> {
    let log = folder.path().join("log");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(File::options().create(true).append(true).open(&log)?)
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(child.stdout.take().ok_or("it has no output")?).lines();
    match timeout(START_TIME, lines.next_line()).await {
        Ok(Ok(Some(line))) => Ok(Process {
            child,
            urls: line.split(' ').filter(|word| word.starts_with("http://")).map(str::to_owned).collect(),
        }),
        _ => Err(format!(
            "a process did not start: {}",
            std::fs::read_to_string(log)?.lines().last().unwrap_or_default()
        )
        .into()),
    }
}

impl Stage {
    pub async fn set(servers: &Servers, variables: &'static [(&'static str, &'static str)]) -> Result<Self, Error> {
        let folder = TempDir::with_prefix("orders-drill-")?;
        let partners =
            launch(Command::new(std::env::current_exe()?).args(["partners", "--listen", "127.0.0.1:0"]), &folder)
                .await?;
        let (scratch, admin_token) = (Scratch::make(servers, folder.path()).await?, uuid::Uuid::new_v4().to_string());
        let stage = Self {
            scratch,
            servers: servers.clone(),
            http: Http::default(),
            admin_token,
            variables,
            partners,
            service: Mutex::default(),
            folder,
        };
        match stage.restart().await {
            Ok(()) => Ok(stage),
            Err(error) => stage.strike(false).await.and(Err(error)),
        }
    }

    /// Kills the service with SIGKILL, if it runs, and starts it.
    pub async fn restart(&self) -> Result<(), Error> {
        self.kill().await?;
        let (mut command, Servers { kafka, redis, camunda, .. }) =
            (Command::new(std::env::current_exe()?), &self.servers);
        command.args([
            "--listen",
            "127.0.0.1:0",
            "--admin",
            "127.0.0.1:0",
            "--partners",
            &self.partners(),
            "--topic",
            &self.scratch.name,
        ]);
        command
            .envs([("ORDERS_DATABASE", &self.scratch.url), ("SEAWALL_ADMIN_TOKEN", &self.admin_token)])
            .envs(self.variables.iter().copied());
        let servers = [("ORDERS_KAFKA", kafka), ("ORDERS_REDIS", redis), ("ORDERS_CAMUNDA", camunda)];
        command.envs(servers.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        let service = launch(&mut command, &self.folder).await?;
        *self.service.lock() = Some(service);
        Ok(())
    }

    async fn kill(&self) -> Result<(), Error> {
        let Some(mut service) = self.service.lock().take() else { return Ok(()) };
        Ok(service.child.kill().await?)
    }

    pub fn partners(&self) -> String {
        self.partners.urls.concat()
    }

    /// The API's URL and the admin API's. They are empty during a restart.
    pub fn urls(&self) -> [String; 2] {
        self.service.lock().as_ref().and_then(|service| service.urls.clone().try_into().ok()).unwrap_or_default()
    }

    pub async fn strike(self, keep_evidence: bool) -> Result<(), Error> {
        self.kill().await?;
        if keep_evidence {
            println!("     its log is in {}", self.folder.keep().display());
        }
        self.scratch.remove().await
    }
}
