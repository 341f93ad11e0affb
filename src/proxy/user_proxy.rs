//! The user's own proxy, named by the environment as curl reads it.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use super::http::Refusal;
use crate::base::hosts::Host;

const THIS_MACHINE: &str = ",localhost,127.0.0.0/8,::1";

pub(crate) struct UserProxy {
    secure: Option<String>,
    plain: Option<String>,
    pub exempt: String,
}

pub(crate) struct Hop {
    url: String,
    pub host: Host,
    /// A whole header line with the proxy's credential, or empty.
    pub authorization: String,
}

impl UserProxy {
    pub(super) fn of_environment() -> UserProxy {
        Self::from(|name| std::env::var(name).ok())
    }

    pub(crate) fn from(variable: impl Fn(&str) -> Option<String>) -> UserProxy {
        let read = |name: &str| {
            let values = [variable(name), variable(&name.to_uppercase())];
            values.into_iter().flatten().find(|value| !value.trim().is_empty())
        };
        UserProxy {
            secure: read("https_proxy").or_else(|| read("all_proxy")),
            plain: read("http_proxy").or_else(|| read("all_proxy")),
            exempt: read("no_proxy").unwrap_or_default().to_ascii_lowercase() + THIS_MACHINE,
        }
    }

    /// The proxy to go through, if any.
    pub(super) fn hop(&self, target: &Host, secure: bool) -> Result<Option<Hop>, Refusal> {
        let direct = self.exempt.split([',', ' ']).any(|entry| exempts(entry, target));
        let url = if secure { &self.secure } else { &self.plain };
        let Some(url) = url.as_deref().filter(|_| !direct) else { return Ok(None) };
        Hop::parse(url.trim()).map(Some).ok_or_else(unusable)
    }

    /// The proxy to go through to a URL, as the HTTP client takes it.
    pub(super) fn for_client(&self, uri: &Uri) -> Result<Option<ureq::Proxy>, Refusal> {
        let host = Host::of(uri).ok_or_else(|| Refusal::new(502, "the upstream has no host"))?;
        let hop = self.hop(&host, uri.scheme_str() == Some("https"))?;
        hop.map(|hop| ureq::Proxy::new(&hop.url).map_err(|_| unusable())).transpose()
    }
}

/// The URL may hold a password, so it is not quoted.
fn unusable() -> Refusal {
    Refusal::new(502, "the node's own proxy setting is not an http:// URL")
}

impl Hop {
    fn parse(url: &str) -> Option<Hop> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http"))?;
        let authorization = uri.authority()?.as_str().rsplit_once('@').map(|(user, _)| {
            let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(user)));
            format!("Proxy-Authorization: Basic {encoded}\r\n")
        });
        Some(Hop { host: Host::of(&uri)?, authorization: authorization.unwrap_or_default(), url })
    }
}

fn exempts(entry: &str, target: &Host) -> bool {
    let bare = entry.strip_suffix(&format!(":{}", target.port));
    let entry = bare.filter(|_| entry.parse::<IpAddr>().is_err()).unwrap_or(entry);
    let domain = entry.trim_matches(['*', '.', '[', ']']);
    entry == "*"
        || target.name == domain
        || match target.address() {
            Some(address) => entry.parse().is_ok_and(|range: IpNet| range.contains(&address)),
            None => target.name.ends_with(&format!(".{domain}")),
        }
}
