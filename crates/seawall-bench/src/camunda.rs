//! Jobs that do nothing, through our worker and through the official Java client's, from the same stand-in.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use seawall::Engine;
use seawall::job::{Handlers, Job, JobPolicy};
use seawall::write::Writes;
use seawall_camunda::Camunda;
use seawall_config::{Config, Purpose};
use seawall_http::Client;
use seawall_testbed::{Call, Kind, TestStore, java_client, sleep_ms, stand_in};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{alternate, open};

/// One task, which follows itself.
const ENDLESS: &str = r#"<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"><process id="p"><startEvent id="s"/>
    <serviceTask id="t"><extensionElements><taskDefinition type="work"/></extensionElements></serviceTask>
    <sequenceFlow id="a" sourceRef="s" targetRef="t"/><sequenceFlow id="b" sourceRef="t" targetRef="t"/></process></definitions>"#;

pub fn run() {
    let (runtime, database, folder) =
        (Runtime::new().unwrap(), TestStore::new(Kind::Sqlite), tempfile::tempdir().unwrap());
    let (store, source, jars) = (open(&runtime, &database), folder.path().join("Work.java"), java_client());
    std::fs::write(&source, include_str!("Work.java")).unwrap();
    for size in [100, 20_000] {
        let rates = alternate(2, |contender| {
            let ((cluster, address), _entered) = (stand_in(), runtime.enter());
            let config = Config::parse(
                &format!("camunda: {{url: 'http://{address}'}}"),
                Path::new(""),
                Purpose::General,
                &|_| None,
            )
            .unwrap();
            let client =
                Client::new(&config, &Writes::new(Arc::new(Engine::new(&config.policy).unwrap()), store.clone()))
                    .unwrap();
            let camunda = Camunda::new(&client, store.clone()).unwrap();
            runtime.block_on(camunda.deploy("p.bpmn", ENDLESS)).unwrap();
            let start = Call::new(address, "POST /v2/process-instances")
                .json(json!({"processDefinitionId": "p", "variables": {"text": "x".repeat(size)}}));
            (0..200).for_each(|_| assert_eq!(start.send().status, 200));
            let rate = |warm_up_ms| {
                sleep_ms(warm_up_ms);
                let (before, began) = (cluster.tally().completed_jobs, Instant::now());
                sleep_ms(3000);
                [(cluster.tally().completed_jobs - before) as f64 / began.elapsed().as_secs_f64()]
            };
            if contender == 0 {
                let idle = Handlers::default().on(
                    "work",
                    JobPolicy { concurrency: 32, ..Default::default() },
                    |_: Job<IgnoredAny>| async { Ok(()) },
                );
                let worker = camunda.start(idle);
                return (rate(1000), runtime.block_on(worker.stop())).0;
            }
            let mut java = Command::new("java")
                .args(["-cp", &jars])
                .arg(&source)
                .arg(format!("http://{address}"))
                .spawn()
                .unwrap();
            (rate(30_000), java.kill(), java.wait()).0
        });
        println!(
            "{size:>5} bytes of variables: {:.0} jobs/s; the Java client {:.0}/s; ratio {:.2}",
            rates[0][0],
            rates[1][0],
            rates[0][0] / rates[1][0]
        );
    }
}
