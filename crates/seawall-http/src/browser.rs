//! Keeps web pages out. A page from anywhere can make its visitor's browser call a port on the visitor's own machine.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use seawall::{Code, Failure};

/// A name that nobody outside can point at this machine.
fn is_local_name(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    host.parse::<IpAddr>().is_ok() || !host.contains('.') || host.ends_with(".localhost") || host == "localhost."
}

/// Refuses a request that a page from another origin has caused. `by_address_only` is for a listener that trusts
/// whoever can reach it: it must also refuse a page whose own name has been pointed at it (DNS rebinding).
pub fn refuse_web_pages(headers: &HeaderMap, by_address_only: bool) -> Result<(), Failure> {
    let host = headers.get(HOST).map_or(&[][..], |host| host.as_bytes());
    let is_other_origin = headers.get(ORIGIN).is_some_and(|origin| {
        origin
            .to_str()
            .ok()
            .and_then(|origin| origin.split_once("://"))
            .is_none_or(|(_, authority)| authority.as_bytes() != host)
    });
    let is_other_site = headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    if is_other_origin || is_other_site {
        let message = "a web page may not call Seawall; a service that relays a browser's request must drop Origin and Sec-Fetch-Site";
        return Err(Failure::new(Code::Forbidden, message));
    }
    let is_usual = host.is_empty() || host.starts_with(b"127.0.0.1:");
    if by_address_only && !is_usual && !Authority::try_from(host).is_ok_and(|host| is_local_name(host.host())) {
        return Err(Failure::new(
            Code::Forbidden,
            "the Host header must be an IP address, localhost or a name without dots",
        ));
    }
    Ok(())
}
