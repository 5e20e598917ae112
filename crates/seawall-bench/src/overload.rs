//! A gateway before a dependency that is overloaded, down or stalling.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use seawall_testbed::{Gateway, Kind, Launch, policy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::binary;
use crate::load::Server;

/// How long a caller waits. A later answer is of no use to it.
const PATIENCE: Duration = Duration::from_secs(2);
const PHASE_SECONDS: u64 = 10;
/// The end of each phase is what is measured.
const MEASURED_SECONDS: u64 = 4;

/// Answers each request with the status that `script` gives, at the time that it gives, even if its caller has left.
fn dependency(script: impl Fn() -> (u16, Instant) + Send + Sync + 'static) -> (SocketAddr, Arc<AtomicU64>) {
    let (listener, script, tries) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(script), Arc::<AtomicU64>::default());
    let (address, counted) = (listener.local_addr().unwrap(), tries.clone());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (script, counted) = (script.clone(), counted.clone());
            thread::spawn(move || {
                for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
                    counted.fetch_add(1, Relaxed);
                    let (status, at) = script();
                    thread::sleep(at.saturating_duration_since(Instant::now()));
                    let _ =
                        (&stream).write_all(format!("HTTP/1.1 {status} X\r\ncontent-length: 2\r\n\r\n{{}}").as_bytes());
                }
            });
        }
    });
    (address, tries)
}

fn gateway(dependency: SocketAddr, settings: &str) -> Gateway {
    let file = policy(&format!("pay: {{url: 'http://{dependency}', {settings}}}"));
    Launch::new(binary(), Kind::Sqlite, &file).variable("SEAWALL_WORKERS", "1").start()
}

async fn is_served(stream: &mut TcpStream) -> Option<bool> {
    stream.write_all(b"GET /pay/x HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n").await.ok()?;
    let mut answer = Vec::with_capacity(1024);
    // Both Seawall's refusals and the dependency's answers are one JSON object. HAProxy's refusals close the connection.
    while !answer.ends_with(b"}") && !answer.ends_with(b"}\n") {
        stream.read_buf(&mut answer).await.ok().filter(|&count| count > 0)?;
    }
    Some(answer.starts_with(b"HTTP/1.1 200"))
}

/// Sends calls at an even rate, whatever becomes of them. Gives the calls made, and for each success when it ended and how
/// long it took.
fn offer(address: SocketAddr, rate: f64, seconds: u64) -> (u64, Vec<(Duration, Duration)>) {
    let (idle, served) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (calls, began) = ((rate * seconds as f64) as u64, Instant::now());
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        for number in 0..calls {
            tokio::time::sleep_until((began + Duration::from_secs_f64(number as f64 / rate)).into()).await;
            let (idle, served, started) = (idle.clone(), served.clone(), Instant::now());
            tokio::spawn(tokio::time::timeout(PATIENCE, async move {
                let kept = idle.lock().unwrap().pop();
                let mut stream = match kept {
                    Some(stream) => stream,
                    None => TcpStream::connect(address).await.ok()?,
                };
                if is_served(&mut stream).await? {
                    served.lock().unwrap().push((began.elapsed(), started.elapsed()));
                }
                idle.lock().unwrap().push(stream);
                Some(())
            }));
        }
        tokio::time::sleep(PATIENCE).await;
        idle.lock().unwrap().clear();
    });
    (calls, std::mem::take(&mut served.lock().unwrap()))
}

fn percentile_ms(mut times: Vec<Duration>, percent: usize) -> f64 {
    times.sort();
    times.get(times.len() * percent / 100).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
}

/// Workers behind one queue. Half of them are away during the second phase.
fn capacity(workers: usize, work: Duration) {
    let (full, working) =
        (workers as f64 / work.as_secs_f64(), move |phase| if phase == 1 { workers / 2 } else { workers });
    for name in ["Seawall, adaptive", "HAProxy, retries"] {
        let state = Mutex::new(None);
        let (address, _) = dependency(move || {
            let (state, now) = (&mut *state.lock().unwrap(), Instant::now());
            let (began, free_at) = state.get_or_insert_with(|| (now, vec![now; workers]));
            let worker = free_at[..working((now - *began).as_secs() / PHASE_SECONDS)].iter_mut().min().unwrap();
            *worker = now.max(*worker) + work;
            (200, *worker)
        });
        let seawall = name.starts_with("Seawall").then(|| gateway(address, "bulkhead: {adaptive: true}"));
        let haproxy = seawall.is_none().then(|| Server::haproxy_before(address));
        let front = seawall.as_ref().map(|seawall| seawall.address).or(haproxy.as_ref().map(|haproxy| haproxy.address));
        let (_, served) = offer(front.unwrap(), 10.0 * full, 3 * PHASE_SECONDS);
        let phases = (0..3).map(|phase| {
            let end = (phase + 1) * PHASE_SECONDS;
            let measured = served.iter().filter(|(at, _)| (end - MEASURED_SECONDS..end).contains(&at.as_secs()));
            let times = Vec::from_iter(measured.map(|&(_, took)| took));
            let share = times.len() as f64 / MEASURED_SECONDS as f64 / (working(phase) as f64 / work.as_secs_f64());
            format!("{:>18}", format!("{:.0}% ({:.0} ms)", 100.0 * share, percentile_ms(times, 50)))
        });
        println!("{:<46}{}", format!("{workers} workers of {work:?}: {name}"), String::from_iter(phases));
    }
}

pub fn run() {
    println!(
        "{:<46}{:>18}{:>18}{:>18}",
        "tenfold load: goodput of capacity (median)", "whole", "halved", "whole again"
    );
    capacity(2, Duration::from_millis(5));
    capacity(8, Duration::from_millis(200));

    for settings in ["", "circuitBreaker: false"] {
        let (address, tries) = dependency(|| (503, Instant::now()));
        let (calls, _) = offer(gateway(address, settings).address, 200.0, 10);
        println!("total outage, {{{settings}}}: {:.3} tries a call", tries.load(Relaxed) as f64 / calls as f64);
    }
    for settings in ["", "hedge: {after: 50ms}", "hedge: {after: p95}"] {
        let took = || Duration::from_millis(if fastrand::u32(..50) == 0 { 1000 } else { fastrand::u64(5..15) });
        let (address, tries) = dependency(move || (200, Instant::now() + took()));
        let (calls, served) = offer(gateway(address, settings).address, 500.0, 10);
        assert_eq!(served.len() as u64, calls);
        println!(
            "2% of reads stall for 1 s, {{{settings}}}: p99 {:.0} ms, {:.3} tries a call",
            percentile_ms(served.into_iter().map(|(_, took)| took).collect(), 99),
            tries.load(Relaxed) as f64 / calls as f64
        );
    }
}
