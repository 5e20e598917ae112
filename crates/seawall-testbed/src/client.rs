//! A caller: one request on one new connection, sent exactly as it is written.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use http::HeaderMap;
use serde_json::Value;

use crate::{PATIENCE, wire};

#[derive(Clone)]
pub struct Call {
    address: SocketAddr,
    line: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Call {
    /// `line` is a method and a target, such as `GET /crm/people`.
    pub fn new(address: SocketAddr, line: &str) -> Self {
        Self { address, line: line.to_owned(), headers: Vec::new(), body: Vec::new() }
            .header("host", address.to_string())
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.also(name, value)
    }

    pub fn also(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.as_ref().to_vec()));
        self
    }

    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref().to_vec();
        Self { body: body.clone(), ..self.header("content-length", body.len().to_string()) }
    }

    /// A body that brings its own framing.
    pub fn raw_body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().to_vec(), ..self }
    }

    pub fn json(self, body: impl ToString) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Sends the request and leaves the answer unread.
    pub fn begin(&self) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut bytes = format!("{} HTTP/1.1\r\n", self.line).into_bytes();
        self.headers.iter().for_each(|(name, value)| bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat()));
        stream.write_all(&[&bytes, &b"\r\n"[..], &self.body].concat())?;
        Ok(stream)
    }

    pub fn finish(&self, stream: TcpStream) -> io::Result<Answer> {
        let mut stream = BufReader::new(stream);
        let ([_, status, _], headers) = wire::read_head(&mut stream)?;
        let has_body = !self.line.starts_with("HEAD") && !["204", "304"].contains(&status.as_str());
        let body = if has_body { wire::read_body(&mut stream, &headers)? } else { Vec::new() };
        Ok(Answer { status: status.parse().unwrap(), headers, body })
    }

    pub fn try_send(&self) -> io::Result<Answer> {
        self.finish(self.begin()?)
    }

    #[track_caller]
    pub fn send(&self) -> Answer {
        self.try_send().unwrap()
    }

    /// Sends it, and gives [`Answer::told`].
    #[track_caller]
    pub fn told(&self) -> String {
        self.send().told()
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        wire::text(&self.headers, name)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {}", self.text()))
    }

    /// The status and Seawall's own headers, as in `502 UNKNOWN_EXTERNAL_OUTCOME unknown` or `201 applied replayed`.
    pub fn told(&self) -> String {
        let marks =
            [("idempotent-replayed", "replayed"), ("seawall-degraded", "degraded"), ("seawall-retried", "retried")];
        let marks = marks.into_iter().filter_map(|(name, word)| self.header(name).map(|_| word));
        let words = ["seawall-error", "seawall-outcome"].into_iter().filter_map(|name| self.header(name)).chain(marks);
        words.fold(self.status.to_string(), |told, word| format!("{told} {word}"))
    }
}
