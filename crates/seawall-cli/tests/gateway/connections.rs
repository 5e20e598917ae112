//! TLS, HTTP/2, proxies and streaming.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use seawall_testbed::*;

use crate::*;

const NOT_SENT: &str = "502 DEPENDENCY_UNAVAILABLE not-applied";

fn https(authority: &Authority, name: &str, wants_client_certificate: bool) -> Mock {
    let mut pay = Mock::dead(|_| reply(201));
    pay.listen(Some(Arc::new(authority.server(name, wants_client_certificate))));
    pay.url = pay.url.replace("http:", "https:");
    pay
}

fn trusting(authority: &Authority, pay: &Mock, settings: &str) -> Launch {
    launch(Kind::Sqlite, pay, &format!("retry: {{maxAttempts: 1}}, {settings}")).file("ca.pem", &authority.pem())
}

#[test]
fn a_certificate_must_come_from_a_trusted_authority_and_name_the_host() {
    let (authority, stranger) = (Authority::default(), Authority::default());
    for (pay, told) in [
        (https(&authority, "127.0.0.1", false), "201 applied"),
        (https(&authority, "other.example", false), NOT_SENT),
        (https(&stranger, "127.0.0.1", false), NOT_SENT),
    ] {
        let by_policy = trusting(&authority, &pay, "tls: {ca: ca.pem}").start();
        let by_system = trusting(&authority, &pay, "").variable("SSL_CERT_FILE", "ca.pem").start();
        assert_eq!([by_policy.post("/pay/x", "k").told(), by_system.post("/pay/x", "k").told()], [told; 2]);
        assert_eq!(pay.writes(), if told == NOT_SENT { 0 } else { 2 });
    }
}

#[test]
fn mutual_tls_presents_the_policys_certificate() {
    let authority = Authority::default();
    let (pay, (certificate, key)) = (https(&authority, "127.0.0.1", true), authority.issue("shop"));
    assert_eq!(trusting(&authority, &pay, "tls: {ca: ca.pem}").start().post("/pay/x", "k").told(), NOT_SENT);
    let with_key = |key: &str| {
        trusting(&authority, &pay, "tls: {ca: ca.pem, cert: c.pem, key: k.pem}")
            .file("c.pem", &certificate)
            .file("k.pem", key)
    };
    assert_eq!(with_key(&key).start().post("/pay/x", "k").told(), "201 applied");
    assert!(with_key(&authority.issue("other").1).refusal().contains("`key` is not the key of `cert`"));
}

#[test]
fn a_server_that_presents_its_authoritys_certificate_is_told_of_in_words() {
    let (authority, mut pay) = (Authority::default(), Mock::dead(|_| reply(201)));
    pay.listen(Some(Arc::new(authority.as_server())));
    pay.url = pay.url.replace("http:", "https:");
    let answer = trusting(&authority, &pay, "tls: {ca: ca.pem}").start().get("/pay/x").send();
    assert!(answer.json()["detail"].as_str().unwrap().contains("CA:FALSE"));
}

#[test]
fn a_handshake_that_hangs_has_sent_nothing() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut pay = Mock::dead(|_| Act::Drop);
    pay.url = format!("https://{}", silent.local_addr().unwrap());
    for (settings, told) in
        [("connectTimeout: 100ms", NOT_SENT), ("timeout: 100ms, deadline: 30s", "504 TIMEOUT not-applied")]
    {
        let gateway = trusting(&Authority::default(), &pay, &format!("tls: {{ca: ca.pem}}, {settings}")).start();
        assert_eq!(gateway.post("/pay/x", "k").told(), told);
    }
}

/// An HTTP/2 server that refuses the first stream of the key `refused`, resets that of `reset`, and notes the rest.
fn http2(authority: &Authority) -> (String, Arc<Mutex<Vec<String>>>) {
    let mut config = authority.server("127.0.0.1", false);
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (url, log, tls) = (
        format!("https://{}", listener.local_addr().unwrap()),
        seen.clone(),
        tokio_rustls::TlsAcceptor::from(Arc::new(config)),
    );
    let serve = async move |stream| {
        let mut connection = h2::server::handshake(tls.accept(stream).await.unwrap()).await.unwrap();
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            let (key, mut log) = (request.headers()["idempotency-key"].to_str().unwrap(), log.lock().unwrap());
            let line = format!("{key} {}", request.uri().path());
            match key {
                "refused" if !log.contains(&line) => respond.send_reset(h2::Reason::REFUSED_STREAM),
                "reset" => respond.send_reset(h2::Reason::INTERNAL_ERROR),
                _ => respond
                    .send_response(http::Response::new(()), false)
                    .unwrap()
                    .send_data(bytes::Bytes::from("over h2"), true)
                    .unwrap(),
            }
            log.push(line);
        }
    };
    std::thread::spawn(move || {
        listener.set_nonblocking(true).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let serve = serve.clone();
                tokio::task::spawn_local(async move { serve(stream).await });
            }
        });
    });
    (url, seen)
}

#[test]
fn http2_is_used_where_offered_and_only_a_refused_stream_is_sent_again() {
    let (authority, mut pay) = (Authority::default(), Mock::dead(|_| Act::Drop));
    let seen;
    (pay.url, seen) = http2(&authority);
    let gateway = trusting(&authority, &pay, "tls: {ca: ca.pem}").start();
    assert_eq!(gateway.post("/pay/x", "good").send().text(), "over h2");
    assert_eq!(
        ["refused", "reset", "good"].map(|key| gateway.post("/pay/x", key).told()),
        ["200 applied", UNKNOWN, "200 applied replayed"]
    );
    assert_eq!(*seen.lock().unwrap(), ["good /x", "refused /x", "refused /x", "reset /x"]);
}

#[test]
fn a_proxy_gets_plain_requests_whole() {
    let (proxy, pay) = (Mock::new(|_| reply(201)), Mock::dead(|_| Act::Drop));
    let gateway = serve(&pay, &format!("proxy: 'http://shop:p%40ss@{}'", proxy.address));
    assert_eq!(gateway.post("/pay/x?q", "k").told(), "201 applied");
    let seen = &proxy.seen()[0];
    assert_eq!(
        (&seen.target, seen.header("proxy-authorization")),
        (&format!("{}/x?q", pay.url), Some("Basic c2hvcDpwQHNz"))
    );
}

#[test]
fn a_proxy_tunnels_tls_and_its_refusal_has_sent_nothing() {
    let authority = Authority::default();
    let (pay, proxy) = (https(&authority, "127.0.0.1", false), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, server) = (proxy.local_addr().unwrap(), pay.address);
    std::thread::spawn(move || {
        let client = proxy.accept().unwrap().0;
        let head =
            Vec::from_iter(BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        assert_eq!(head[0], format!("CONNECT {server} HTTP/1.1"));
        let server = TcpStream::connect(server).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        together(
            2,
            |way| if way == 0 { io::copy(&mut &client, &mut &server) } else { io::copy(&mut &server, &mut &client) },
        )
    });
    let through = |proxy| {
        trusting(&authority, &pay, &format!("tls: {{ca: ca.pem}}, proxy: 'http://{proxy}'"))
            .start()
            .post("/pay/x", "k")
            .told()
    };
    let refusing = Mock::new(|_| reply(502));
    assert_eq!((through(address), through(refusing.address), pay.writes()), ("201 applied".into(), NOT_SENT.into(), 1));
}

fn chunk(size: usize) -> String {
    format!("{size:x}\r\n{}\r\n", "x".repeat(size))
}

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn a_large_answer_streams_past_the_timeout_and_keeps_its_permit() {
    let gate = Gate::default();
    let held = gate.clone();
    let pay = Mock::new(move |_| {
        Act::Drop.preceded_by(chunk(5) + "0\r\n\r\n").after(&held).preceded_by(CHUNKED.to_owned() + &chunk(2 << 20))
    });
    let gateway = serve(&pay, "timeout: 2s, idleTimeout: 60s, bulkhead: {maxConcurrentCalls: 1}");
    let mut stream = gateway.get("/pay/x").header("Connection", "close").begin().unwrap();
    stream.read_exact(&mut vec![0; 2 << 20]).unwrap();
    sleep_ms(2100);
    assert_eq!(gateway.get("/pay/x").told(), "503 BULKHEAD_FULL");
    gate.open();
    assert!(io::read_to_string(stream).unwrap().ends_with("xxxxx\r\n0\r\n\r\n"));
}

#[test]
fn a_stream_that_breaks_or_stalls_shows_as_a_break_and_is_not_retried() {
    for end in [Act::Drop, Act::Hang] {
        let pay = Mock::new(move |_| end.clone().preceded_by(CHUNKED.to_owned() + &chunk(2 << 20)));
        let gateway = serve(&pay, "idleTimeout: 300ms");
        assert_eq!(
            (gateway.get("/pay/x").try_send().unwrap_err().kind(), pay.seen().len()),
            (io::ErrorKind::UnexpectedEof, 1)
        );
    }
}

#[test]
fn a_streaming_failure_holds_no_permit_through_its_backoff() {
    let pay = Mock::new(|seen| if seen.number == 1 { reply(503).body(vec![0; 2 << 20]) } else { reply(200) });
    assert_eq!(serve(&pay, "bulkhead: {maxConcurrentCalls: 1}").get("/pay/x").told(), "200");
}

#[test]
fn a_write_that_was_given_up_is_not_delivered_when_a_stalled_provider_resumes() {
    // The first fits the kernel's buffers, and the second waits in hyper's.
    for size in [1 << 20, 9 << 20] {
        let (listener, mut pay) = (TcpListener::bind("127.0.0.1:0").unwrap(), Mock::dead(|_| Act::Drop));
        pay.url = format!("http://{}", listener.local_addr().unwrap());
        let gateway = serve(&pay, "timeout: 1s");
        let write = gateway.call("POST /pay/x").header("Idempotency-Key", "k").body(vec![b'x'; size]);
        assert_eq!(write.told(), UNKNOWN);
        let mut provider = listener.accept().unwrap().0;
        until("the connection is reset", || provider.take_error().unwrap().is_some());
        let mut arrived = Vec::new();
        let _ = provider.read_to_end(&mut arrived);
        assert!(arrived.len() < size, "{} of {size}", arrived.len());
    }
}

#[test]
fn an_http2_connection_that_falls_silent_is_not_used_again() {
    let (authority, mut pay) = (Authority::default(), Mock::dead(|_| Act::Drop));
    let (url, _) = http2(&authority);
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), url.replace("https://", ""));
    pay.url = format!("https://{}", listener.local_addr().unwrap());
    let deaf = Gate::default();
    let is_deaf = deaf.clone();
    // Once it is deaf, the first connection stays open and carries nothing more.
    std::thread::spawn(move || {
        for (number, near) in listener.incoming().flatten().enumerate() {
            let far = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                let (is_deaf, mut bytes) = (is_deaf.clone(), [0; 4096]);
                std::thread::spawn(move || {
                    while let Ok(count @ 1..) = from.read(&mut bytes) {
                        let _ = (number > 0 || !is_deaf.is_open()).then(|| to.write_all(&bytes[..count]));
                    }
                });
            }
        }
    });
    let gateway = trusting(&authority, &pay, "tls: {ca: ca.pem}, timeout: 3s").variable("SEAWALL_WORKERS", "1").start();
    let read = || gateway.get("/pay/x").header("Idempotency-Key", "good").send().text();
    assert_eq!(read(), "over h2");
    deaf.open();
    assert!(read().contains("TIMEOUT"));
    assert_eq!(read(), "over h2");
}

/// Answers with `head` as soon as it has a request's, and then counts the body's bytes when told to. It hangs up last of all.
fn answering_early(
    head: &'static str,
    size: u64,
    may_read: &Gate,
) -> (String, std::thread::JoinHandle<(u64, TcpStream)>) {
    let (listener, may_read) = (TcpListener::bind("127.0.0.1:0").unwrap(), may_read.clone());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let receiver = std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        stream.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream.get_ref(), "HTTP/1.1 {head}\r\n\r\n").unwrap();
        may_read.wait();
        std::thread::sleep(std::time::Duration::from_millis(300));
        let mut body = Vec::new();
        let _reset = stream.by_ref().take(size).read_to_end(&mut body);
        (body.len() as u64, stream.into_inner())
    });
    (url, receiver)
}

#[test]
fn a_success_that_comes_before_the_request_has_been_read_cuts_none_of_it_off() {
    let at_once = Gate::default();
    at_once.open();
    for head in ["202 OK\r\nContent-Length: 0\r\nConnection: close", "303 OK\r\nContent-Length: 0"] {
        for size in [300_000, 8_000_000] {
            let (url, receiver) = answering_early(head, size, &at_once);
            let mut gateway =
                Launch::new(BINARY, Kind::Sqlite, &policy(&format!("pay: {{url: '{url}', timeout: 1h}}"))).start();
            assert!(gateway.post("/pay/x", "k").body(vec![b'x'; size as usize]).told().ends_with(" applied"));
            gateway.signal("TERM");
            gateway.await_exit();
            assert_eq!(receiver.join().unwrap().0, size, "{head}");
        }
    }
}

#[test]
fn a_success_stands_if_the_rest_is_never_read_and_half_a_success_lets_no_more_arrive() {
    for (head, size, told) in
        [("200 OK\r\nContent-Length: 0", 8_000_000, "200 applied"), ("200 OK\r\nContent-Length: 1", 1_000_000, UNKNOWN)]
    {
        let afterwards = Gate::default();
        let (url, receiver) = answering_early(head, size, &afterwards);
        let gateway =
            Launch::new(BINARY, Kind::Sqlite, &policy(&format!("pay: {{url: '{url}', timeout: 4s}}"))).start();
        assert_eq!(gateway.post("/pay/x", "k").body(vec![b'x'; size as usize]).told(), told);
        afterwards.open();
        assert!(receiver.join().unwrap().0 < size, "{head}");
    }
}
