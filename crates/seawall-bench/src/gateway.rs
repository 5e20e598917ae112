//! Calls through the gateway, on its defaults and one worker.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use seawall_testbed::{Gateway, Kind, Launch, TestStore, policy};

use crate::load::{NEW_WRITES, Server, cpu_micros, memory_mb, wrk};
use crate::{alternate, binary, on_each_store};

const SECONDS: u32 = 3;
const TEXTBOOK_TABLE: &str = "CREATE TABLE textbook (key TEXT PRIMARY KEY, status TEXT, hash TEXT, response TEXT)";
const TEXTBOOK_WRITE: &str = "INSERT INTO textbook VALUES (:key, 'PENDING', '0123456789abcdef0123456789abcdef', NULL);\n\
                              UPDATE textbook SET status = 'SUCCEEDED', response = '{\"id\" = 1}' WHERE key = CAST(:key AS TEXT);\n";

pub fn before(dependency: &Server, store: &TestStore, settings: &str) -> Gateway {
    let file = policy(&format!("pay: {{url: 'http://{}', {settings}}}", dependency.address));
    Launch::on(binary(), store, &file).variable("SEAWALL_WORKERS", "1").start()
}

pub fn reads() {
    let dependency = Server::dependency();
    let seawall = before(&dependency, &TestStore::new(Kind::Sqlite), "");
    let idle = memory_mb(&seawall.process, "VmRSS");
    let (haproxy, nginx) = (Server::haproxy_before(dependency.address), Server::nginx_before(&dependency));
    let contenders =
        [(seawall.address, &seawall.process), (haproxy.address, &haproxy.process), (nginx.address, &nginx.process)];
    println!("{:<40}{:>16}{:>16}{:>16}", "µs of CPU a request (requests a second)", "Seawall", "HAProxy", "nginx");
    for (name, path) in [("9 bytes, 64 connections", "/pay/small"), ("1 MB, 64 connections", "/pay/large")] {
        let figures = alternate(contenders.len(), |contender| {
            let (address, process) = contenders[contender];
            let (before, load) = (cpu_micros(process), wrk(address, path, 64, SECONDS, ""));
            [(cpu_micros(process) - before) / load.requests, load.per_second]
        });
        println!(
            "{name:<40}{}",
            String::from_iter(figures.iter().map(|[cpu, rate]| format!("{:>16}", format!("{cpu:.1} ({rate:.0})"))))
        );
    }
    println!("Seawall's memory: {idle:.0} MB idle, {:.0} MB at its peak", memory_mb(&seawall.process, "VmHWM"));
}

/// Writes a second for an INSERT and an UPDATE with a commit each, by the database's own client and with no HTTP.
fn textbook(store: &TestStore, callers: usize) -> f64 {
    let Some(file) = store.url.strip_prefix("sqlite://") else {
        let script = store.folder.path().join("script.sql");
        std::fs::write(&script, format!("\\set key random(1, 1000000000000000)\n{TEXTBOOK_WRITE}")).unwrap();
        let arguments = [
            "-n",
            "-Mprepared",
            &format!("-c{callers}"),
            &format!("-T{SECONDS}"),
            "-f",
            script.to_str().unwrap(),
            &store.url,
        ];
        let said = String::from_utf8(Command::new("pgbench").args(arguments).output().unwrap().stdout).unwrap();
        return said.split("tps = ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    };
    // SQLite has one writer at a time, so one connection is its best case for any number of callers.
    let writes =
        String::from_iter((0..5000).map(|_| TEXTBOOK_WRITE.replace(":key", &fastrand::u64(..1 << 60).to_string())));
    let (started, mut shell) =
        (Instant::now(), Command::new("sqlite3").arg(file).stdin(Stdio::piped()).spawn().unwrap());
    shell
        .stdin
        .take()
        .unwrap()
        .write_all(format!(".timeout 5000\nPRAGMA synchronous = FULL;\n{writes}").as_bytes())
        .unwrap();
    assert!(shell.wait().unwrap().success());
    5000.0 / started.elapsed().as_secs_f64()
}

pub fn writes() {
    let dependency = Server::dependency();
    println!(
        "{:<26}{:>20}{:>20}{:>8}{:>12}",
        "writes a second", "Seawall over HTTP", "textbook, bare SQL", "ratio", "replays"
    );
    on_each_store(|name, new_store| {
        let store = new_store();
        let seawall = before(&dependency, &store, "");
        store.sql(TEXTBOOK_TABLE);
        for callers in [64, 1] {
            let run = |script: &str| wrk(seawall.address, "/pay/charges", callers, SECONDS, script).per_second;
            let rates =
                alternate(2, |contender| [if contender == 0 { run(NEW_WRITES) } else { textbook(&store, callers) }]);
            let repeats = NEW_WRITES.replace("sent + 1", "sent % 500 + 1").replace("RUN", &callers.to_string());
            wrk(seawall.address, "/pay/charges", 1, 2, &repeats);
            let (ours, theirs, replays) = (rates[0][0], rates[1][0], run(&repeats));
            println!(
                "{:<26}{ours:>20.0}{theirs:>20.0}{:>8.2}{replays:>12.0}",
                format!("{name}, {callers} at once"),
                ours / theirs
            );
        }
    });
}
