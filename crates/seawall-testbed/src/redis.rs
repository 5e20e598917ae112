//! A Redis server of a test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::{quiet_port, until};

pub struct RedisServer {
    pub url: String,
    port: u16,
    process: Child,
}

fn spawn(port: u16) -> Child {
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]).stdout(Stdio::null());
    let process = command.spawn().expect("Redis; scripts/test installs it");
    until("Redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

impl RedisServer {
    pub fn start() -> Self {
        let port = quiet_port();
        Self { url: format!("redis://127.0.0.1:{port}"), port, process: spawn(port) }
    }

    pub fn kill(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }

    /// An empty server on the same port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(self.port);
    }

    pub fn signal(&self, name: &str) {
        crate::signal(&self.process, name);
    }

    /// Sends an inline command, and gives the first line of the answer.
    pub fn command(&self, line: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(stream, "{line}\r\n").unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
