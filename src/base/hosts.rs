//! Which hosts a list allows, and which addresses a name may lead to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ureq::http::Uri;

/// A host and a port in one spelling: lower case, no final dot, an address in its shortest form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    pub name: String,
    pub port: u16,
}

impl Host {
    pub(crate) fn parse(text: &str) -> Option<Host> {
        Self::parse_pattern(text).filter(|host| !host.name.starts_with('*'))
    }

    /// Where an HTTP URL leads.
    pub(crate) fn of(url: &Uri) -> Option<Host> {
        let is_http = matches!(url.scheme_str()?, "http" | "https");
        Self::parse(&host_and_port(url).filter(|_| is_http)?)
    }

    fn parse_pattern(text: &str) -> Option<Host> {
        if let Ok(address) = text.parse::<SocketAddr>() {
            return (address.port() != 0 && !text.contains('%')).then(|| address.into());
        }
        let (name, port) = text.rsplit_once(':')?;
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let domain = name.strip_prefix("*.").unwrap_or(&name);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // A resolver would read `127.1` or `0x7f000001` as an address.
        let numeric = domain.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_digit())
            && domain.bytes().all(|byte| byte.is_ascii_hexdigit() || b".x".contains(&byte));
        let port = port.parse().ok().filter(|number| *number != 0 && !port.starts_with('+'))?;
        let is_name = name.len() <= 253 && domain.split('.').all(is_label) && !numeric;
        (is_name || name == "*").then_some(Host { name, port })
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    fn covers(&self, other: &Host) -> bool {
        let under = |domain| other.address().is_none() && other.name.ends_with(domain);
        self.port == other.port
            && (self.name == other.name || self.name.strip_prefix('*').is_some_and(under))
    }
}

impl From<SocketAddr> for Host {
    fn from(address: SocketAddr) -> Host {
        Host { name: address.ip().to_canonical().to_string(), port: address.port() }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.address() {
            Some(address) => SocketAddr::new(address, self.port).fmt(out),
            None => write!(out, "{}:{}", self.name, self.port),
        }
    }
}

/// Whether `text` is `name:port`, `*.domain:port`, `*:port`, `1.2.3.4:port` or `[::1]:port`.
pub(crate) fn valid_host(text: &str) -> bool {
    Host::parse_pattern(text).is_some()
}

/// Whether some pattern allows all that `host_port` stands for. `*.domain` leaves out `domain`.
pub(crate) fn host_allowed(patterns: &[String], host_port: &str) -> bool {
    let wanted = Host::parse_pattern(host_port);
    patterns.iter().any(|pattern| {
        let both = Host::parse_pattern(pattern).zip(wanted.as_ref());
        pattern == "*" || both.is_some_and(|(pattern, wanted)| pattern.covers(wanted))
    })
}

/// Whether the patterns allow an address. One that is not public must be listed itself: no name or
/// wildcard stands for it.
pub(crate) fn address_allowed(patterns: &[String], address: SocketAddr) -> bool {
    is_public(address.ip())
        || patterns.iter().any(|pattern| Host::parse(pattern) == Some(address.into()))
}

fn is_public(address: IpAddr) -> bool {
    let inside = |high: u16, low: u16| {
        is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address.to_canonical() {
        IpAddr::V4(v4) => !matches!(
            v4.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
        ),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 carry an IPv4 address; Teredo hides one.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inside(high, low),
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

/// The `host:port` of a URL, as it is written there. It is empty if the text is no URL.
pub(crate) fn authority(url: &str) -> String {
    url.parse().ok().and_then(|url| host_and_port(&url)).unwrap_or_default()
}

fn host_and_port(url: &Uri) -> Option<String> {
    let usual = if url.scheme_str()? == "https" { 443 } else { 80 };
    let written = url.authority()?.as_str().rsplit('@').next()?;
    Some(if written == url.host()? { format!("{written}:{usual}") } else { written.into() })
}

/// A URL without its login and password. It is not parsed, since errors show broken URLs too.
pub(crate) fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let login_end = rest.split('/').next().and_then(|authority| authority.rfind('@'));
    format!("{scheme}://{}", &rest[login_end.map_or(0, |at| at + 1)..])
}

pub(crate) fn is_loopback(host_and_port: &str) -> bool {
    host_and_port.starts_with("localhost:")
        || host_and_port.parse::<std::net::SocketAddr>().is_ok_and(|it| it.ip().is_loopback())
}
