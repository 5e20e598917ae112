//! Camunda, through a tap that notes each request and can break it. Behind the tap is the stand-in, or the cluster at
//! `CAMUNDA_URL`, which must take plain HTTP without credentials.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::process::Command;

use seawall_standin::StandIn;
use serde_json::{Value, json};

use crate::{Act, Call, Mock, Seen, reply, script, until};

pub struct CamundaTap {
    pub tap: Mock,
    /// The id of a process that no other test has. Its job types are this, a dash and the task's id.
    pub process: String,
    cluster: SocketAddr,
}

fn cluster() -> SocketAddr {
    if let Ok(url) = std::env::var("CAMUNDA_URL") {
        let host = url
            .strip_prefix("http://")
            .and_then(|rest| rest.split('/').next())
            .expect("CAMUNDA_URL is http://HOST:PORT");
        return host.to_socket_addrs().unwrap().next().unwrap();
    }
    stand_in().1
}

/// A stand-in on a thread of its own.
pub fn stand_in() -> (StandIn, SocketAddr) {
    let (listener, stand_in) = (TcpListener::bind("127.0.0.1:0").unwrap(), StandIn::default());
    let (address, routes) = (listener.local_addr().unwrap(), stand_in.router());
    listener.set_nonblocking(true).unwrap();
    let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
    (stand_in, address)
}

/// The class path of Camunda's Apache-licensed client.
pub fn java_client() -> String {
    script("jars", "io.camunda:camunda-client-java:8.9.0", "org.slf4j:slf4j-nop:2.0.17").unwrap()
}

impl CamundaTap {
    pub fn start() -> Self {
        Self::breaking(|_, pass_on| pass_on())
    }

    /// `fault` is given each request, and a function that passes it on.
    pub fn breaking(fault: impl Fn(&Seen, &dyn Fn() -> Act) -> Act + Send + Sync + 'static) -> Self {
        let cluster = cluster();
        let pass_on = move |seen: &Seen| {
            let call = Call::new(cluster, &format!("{} {}", seen.method, seen.target));
            let answer = call
                .header("content-type", seen.header("content-type").unwrap_or("application/json"))
                .body(&seen.body)
                .send();
            reply(answer.status)
                .header("Content-Type", answer.header("content-type").unwrap_or("application/json"))
                .body(answer.body)
        };
        Self {
            tap: Mock::new(move |seen| fault(seen, &|| pass_on(seen))),
            process: format!("p{:x}", fastrand::u64(..)),
            cluster,
        }
    }

    /// The task `work`, with three tries. After it comes `after`, or on the error DECLINED `declined`. On an unknown outcome
    /// it waits for the message `settled` with the variable `order`, and is then done again.
    pub fn model(&self) -> String {
        include_str!("process.bpmn").replace("PROCESS", &self.process)
    }

    pub fn job_type(&self, task: &str) -> String {
        format!("{}-{task}", self.process)
    }

    /// A request that does not pass the tap.
    pub fn call(&self, line: &str, body: Value) -> crate::Answer {
        Call::new(self.cluster, line).json(body).send()
    }

    /// The bodies of the requests whose paths end so.
    pub fn sent(&self, path_end: &str) -> Vec<Value> {
        self.tap.seen().iter().filter(|seen| seen.target.ends_with(path_end)).map(Seen::json).collect()
    }

    /// The instances that have the first tag of the first start.
    pub fn instances(&self) -> Vec<Value> {
        let Some(start) = self.sent("/process-instances").into_iter().next() else { return Vec::new() };
        let found = self.call("POST /v2/process-instances/search", json!({"filter": {"tags": [start["tags"][0]]}}));
        found.json()["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn await_instance(&self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        until(&format!("the instance has {field} {value}"), || {
            self.instances().first().is_some_and(|instance| instance[field] == value)
        });
    }

    /// Has Camunda's own Java client check `other_model`, and then take an instance of [`CamundaTap::model`] through every step.
    pub fn drive_from_java(&self, other_model: &str) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in
            [("Drive.java", include_str!("Drive.java")), ("process.bpmn", &self.model()), ("other.bpmn", other_model)]
        {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let output = Command::new("java")
            .args(["-cp", &java_client(), "Drive.java", &self.tap.url, &self.process])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
