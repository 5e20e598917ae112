//! A scripted dependency.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;

use http::HeaderMap;
use parking_lot::{Condvar, Mutex};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;
use socket2::{Domain, Socket, Type};

use crate::{PATIENCE, until, wire};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// From 1.
    pub number: usize,
    /// Which of the mock's connections it came on, from 1.
    pub connection: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        wire::text(&self.headers, name)
    }

    pub fn key(&self) -> &str {
        self.header("idempotency-key").unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn is_get(&self) -> bool {
        self.method == "GET"
    }
}

/// What a mock does about a request.
#[derive(Clone)]
pub enum Act {
    Reply {
        status: u16,
        headers: String,
        body: Vec<u8>,
    },
    /// Closes the connection without a word.
    Drop,
    /// Says nothing until the caller has gone.
    Hang,
    /// Sends these bytes, and then does something else.
    Raw(Vec<u8>, Box<Act>),
    /// Does something once a gate is open.
    After(Gate, Box<Act>),
}

pub fn reply(status: u16) -> Act {
    Act::Reply { status, headers: String::new(), body: Vec::new() }
}

impl Act {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let Self::Reply { headers, .. } = &mut self else { panic!("only a reply has headers") };
        *headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn body(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let Self::Reply { body, .. } = &mut self else { panic!("only a reply has a body") };
        *body = bytes.as_ref().to_vec();
        self
    }

    pub fn json(self, body: impl ToString) -> Self {
        self.header("Content-Type", "application/json").body(body.to_string())
    }

    pub fn after(self, gate: &Gate) -> Self {
        Self::After(gate.clone(), Box::new(self))
    }

    /// Sends `bytes` first.
    pub fn preceded_by(self, bytes: impl AsRef<[u8]>) -> Self {
        Self::Raw(bytes.as_ref().to_vec(), Box::new(self))
    }

    /// An error ends the connection.
    fn play(self, stream: &mut (impl Read + Write)) -> io::Result<()> {
        match self {
            Self::Reply { status, headers, body } => {
                let head = format!("HTTP/1.1 {status} Scripted\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
                stream.write_all(&[head.as_bytes(), &body].concat())
            }
            Self::Drop => Err(io::ErrorKind::ConnectionAborted.into()),
            Self::Hang => io::copy(stream, &mut io::sink()).and_then(|_| Self::Drop.play(stream)),
            Self::Raw(bytes, next) => stream.write_all(&bytes).and_then(|()| next.play(stream)),
            Self::After(gate, next) => {
                gate.wait();
                next.play(stream)
            }
        }
    }
}

/// Holds threads until a test opens it, so that no test depends on how long anything takes.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn is_open(&self) -> bool {
        *self.0.0.lock()
    }

    pub fn wait(&self) {
        self.0.1.wait_while_for(&mut self.0.0.lock(), |is_open| !*is_open, PATIENCE * 2);
    }
}

type Script = Arc<dyn Fn(&Seen) -> Act + Send + Sync>;

struct Shared {
    socket: Socket,
    script: Mutex<Script>,
    seen: Mutex<Vec<Seen>>,
}

pub struct Mock {
    pub address: SocketAddr,
    pub url: String,
    shared: Arc<Shared>,
}

impl Mock {
    pub fn new(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        let mock = Self::dead(script);
        mock.listen(None);
        mock
    }

    /// A port that refuses connections until [`Mock::listen`], and that nothing else can take meanwhile.
    pub fn dead(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        let shared = Shared { socket, script: Mutex::new(Arc::new(script)), seen: Mutex::default() };
        Self { address, url: format!("http://{address}"), shared: Arc::new(shared) }
    }

    pub fn listen(&self, tls: Option<Arc<ServerConfig>>) {
        self.shared.socket.listen(1024).unwrap();
        let shared = self.shared.clone();
        std::thread::spawn(move || {
            for (connection, (socket, _)) in (1..).zip(std::iter::from_fn(|| shared.socket.accept().ok())) {
                let (shared, tls, stream) = (shared.clone(), tls.clone(), TcpStream::from(socket));
                let _ = stream.set_nodelay(true);
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        shared.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), connection)
                    }
                    None => shared.serve(stream, connection),
                });
            }
        });
    }

    pub fn play(&self, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) {
        *self.shared.script.lock() = Arc::new(script);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().clone()
    }

    pub fn count(&self, is_wanted: impl Fn(&Seen) -> bool) -> usize {
        self.shared.seen.lock().iter().filter(|seen| is_wanted(seen)).count()
    }

    /// Requests other than GET.
    pub fn writes(&self) -> usize {
        self.count(|seen| !seen.is_get())
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        until("the requests arrive", || self.count(|_| true) >= count);
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write, connection: usize) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let ([method, target, _], headers) = wire::read_head(&mut stream)?;
            let body = wire::read_body(&mut stream, &headers)?;
            let mut all = self.seen.lock();
            let seen = Seen { method, target, headers, body, number: all.len() + 1, connection };
            all.push(seen.clone());
            drop(all);
            let script = self.script.lock().clone();
            script(&seen).play(stream.get_mut())?;
        }
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = self.shared.socket.shutdown(Shutdown::Both);
    }
}
