//! Just enough HTTP/1.1, so that the tests do not share the product's library or its blind spots.

use std::io::{self, BufRead, ErrorKind, Read};

use http::{HeaderMap, HeaderName, HeaderValue};

fn line(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line)?;
    line.strip_suffix(b"\r\n").map(Vec::from).ok_or(ErrorKind::UnexpectedEof.into())
}

/// The three parts of the first line, and the headers.
pub fn read_head(stream: &mut impl BufRead) -> io::Result<([String; 3], HeaderMap)> {
    let first = String::from_utf8_lossy(&line(stream)?).into_owned();
    let mut parts = first.splitn(3, ' ');
    let (first, mut headers) = (std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned()), HeaderMap::new());
    loop {
        let line = line(stream)?;
        let Some(colon) = line.iter().position(|&byte| byte == b':') else { return Ok((first, headers)) };
        let name = HeaderName::from_bytes(&line[..colon]).map_err(io::Error::other)?;
        headers.append(name, HeaderValue::from_bytes(line[colon + 1..].trim_ascii()).map_err(io::Error::other)?);
    }
}

fn read_exactly(stream: &mut impl BufRead, length: u64, body: &mut Vec<u8>) -> io::Result<()> {
    if stream.take(length).read_to_end(body)? as u64 == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

pub fn read_body(stream: &mut impl BufRead, headers: &HeaderMap) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    if !headers.contains_key("transfer-encoding") {
        let length = text(headers, "content-length").map_or(0, |length| length.parse().unwrap());
        return read_exactly(stream, length, &mut body).map(|()| body);
    }
    loop {
        let length = u64::from_str_radix(&String::from_utf8_lossy(&line(stream)?), 16).map_err(io::Error::other)?;
        read_exactly(stream, length, &mut body)?;
        line(stream)?;
        if length == 0 {
            return Ok(body);
        }
    }
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap())
}
