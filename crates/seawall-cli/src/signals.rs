//! What the operating system asks of a running command.

use std::io;

use tokio::signal::unix::{self, SignalKind};

#[derive(PartialEq, Eq)]
pub enum Signal {
    Reload,
    Stop,
}

pub struct Signals {
    hangup: unix::Signal,
    terminate: unix::Signal,
    interrupt: unix::Signal,
    /// With a handler in place, a file that reaches its size limit gives an error and does not kill the process.
    _file_too_large: unix::Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            hangup: unix::signal(SignalKind::hangup())?,
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            _file_too_large: unix::signal(SignalKind::from_raw(libc::SIGXFSZ))?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.hangup.recv() => Signal::Reload,
            _ = self.terminate.recv() => Signal::Stop,
            _ = self.interrupt.recv() => Signal::Stop,
        }
    }
}
