//! A TCP relay that can break a connection at a chosen message.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Gate;

/// What happens to the next message that holds some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// The server never gets it, and the client hears nothing.
    HoldMessage,
    /// The server acts on it, and its answer waits until the trap is released.
    HoldAnswer,
    /// The server acts on it, and the connection dies before its answer.
    CutAnswer,
}

#[derive(Clone)]
struct Armed {
    text: &'static str,
    trap: Trap,
    sprung: Gate,
    release: Gate,
}

pub struct Relay {
    pub address: SocketAddr,
    armed: Arc<Mutex<Option<Armed>>>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), armed: Arc::default() };
        let armed = relay.armed.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let armed = armed.clone();
                std::thread::spawn(move || connect(&client, &TcpStream::connect(server)?, &armed));
            }
        });
        relay
    }

    /// Sets a trap for one message. Returns a gate that opens when it has sprung, and one that releases what it holds.
    pub fn set(&self, text: &'static str, trap: Trap) -> (Gate, Gate) {
        let armed = Armed { text, trap, sprung: Gate::default(), release: Gate::default() };
        *self.armed.lock() = Some(armed.clone());
        (armed.sprung, armed.release)
    }
}

/// Copies until either side ends or `inspect` says no, and then ends both.
fn pump(mut from: &TcpStream, mut to: &TcpStream, mut inspect: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !inspect(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

fn connect(client: &TcpStream, server: &TcpStream, armed: &Mutex<Option<Armed>>) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let awaiting_answer = Mutex::new(None::<Armed>);
    let spring = |armed: Armed| {
        armed.sprung.open();
        if armed.trap != Trap::CutAnswer {
            armed.release.wait();
        }
        armed.trap == Trap::HoldAnswer
    };
    std::thread::scope(|threads| {
        threads.spawn(|| pump(server, client, |_| { awaiting_answer.lock().take() }.is_none_or(spring)));
        pump(client, server, |message| {
            let caught = armed
                .lock()
                .take_if(|armed| message.windows(armed.text.len()).any(|text| text == armed.text.as_bytes()));
            match caught {
                Some(armed) if armed.trap == Trap::HoldMessage => spring(armed),
                Some(armed) => awaiting_answer.lock().replace(armed).is_none(),
                None => true,
            }
        });
    });
    Ok(())
}
