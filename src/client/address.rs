//! From the address that a user gives to the origin to connect to.
//!
//! The `url` crate would do this too, but would add some 25 crates to a build of the client alone.

use std::{fmt::Display, net::Ipv6Addr};

use super::{Error, Result};

const DEFAULT_PORT: u16 = 50051;

/// Completes an address to `scheme://host[:port]`.
pub(super) fn origin(address: &str, prefer_tls: bool) -> Result<String> {
    let address = address.trim().to_ascii_lowercase();
    // The resolver would read the number as an IP address.
    if address.parse::<u64>().is_ok() {
        return Err(bad_address("a port needs a host, such as 127.0.0.1"));
    }
    let (scheme, authority, default_port) = match address.split_once("://") {
        Some(("http", rest)) => ("http", rest, 80),
        Some(("https", rest)) => ("https", rest, 443),
        Some(_) => return Err(bad_address("its scheme is neither http nor https")),
        None if prefer_tls => ("https", &*address, DEFAULT_PORT),
        None => ("http", &*address, DEFAULT_PORT),
    };
    let authority = authority.trim_end_matches('/');
    if authority.contains(['/', '?', '#', '@']) {
        return Err(bad_address("it has a path, a query or a user name"));
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some(parts) if !authority.ends_with(']') => parts,
        _ => (authority, ""),
    };
    let host = parse_host(host)?;
    Ok(match (scheme, parse_port(port)?.unwrap_or(default_port)) {
        ("http", 80) | ("https", 443) => format!("{scheme}://{host}"),
        (_, port) => format!("{scheme}://{host}:{port}"),
    })
}

fn parse_host(host: &str) -> Result<String> {
    if let Some(ip) = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        let ip: Ipv6Addr = ip.parse().map_err(bad_address)?;
        return Ok(format!("[{ip}]"));
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    match host {
        "" => Err(bad_address("empty host")),
        _ if !host.is_ascii() => Err(bad_address("write its host in the ASCII (xn--) form")),
        _ if !host.chars().all(is_allowed) => Err(bad_address("invalid character in its host")),
        _ => Ok(host.to_owned()),
    }
}

fn parse_port(port: &str) -> Result<Option<u16>> {
    match port.parse() {
        Ok(number) if !port.starts_with('+') => Ok(Some(number)),
        _ if port.is_empty() => Ok(None),
        _ => Err(bad_address("invalid port number")),
    }
}

// The address is not repeated, because it may hold a password.
pub(super) fn bad_address(cause: impl Display) -> Error {
    Error::Invalid(format!(
        "the server's address is not like `host:port` or `https://host:port`: {cause}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_completed() {
        for (address, prefer_tls, expected) in [
            ("127.0.0.1:7", false, "http://127.0.0.1:7"),
            (" localhost\n", false, "http://localhost:50051"),
            ("localhost:80", false, "http://localhost"),
            ("[::1]:7", true, "https://[::1]:7"),
            ("HTTPS://localhost/", false, "https://localhost"),
            ("LocalHost:443", true, "https://localhost"),
            ("http://localhost:443/", true, "http://localhost:443"),
            ("my_host:", false, "http://my_host:50051"),
            ("[0:0::1]", false, "http://[::1]:50051"),
        ] {
            assert_eq!(origin(address, prefer_tls).unwrap(), expected);
        }
    }

    #[test]
    fn bad_addresses_are_refused_without_being_repeated() {
        for address in [
            "",
            "7",
            ":7",
            "a:b",
            "a b",
            "ftp://a",
            "a/v1",
            "me:secret@a:7",
            "a:65536",
            "a:+7",
            "a?secret",
            "http://",
            "::1",
            "[a]:7",
            "[::1]7",
            "é:7",
        ] {
            let error = origin(address, false).unwrap_err().to_string();
            assert!(error.contains("host:port"), "{address}: {error}");
            assert!(!error.contains("secret"));
        }
    }
}
