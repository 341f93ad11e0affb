//! HTTP to a hub.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use crate::{Error, Result};

/// How long a hub may stay silent during a request.
pub(super) const SILENCE: Duration = Duration::from_secs(120);
const JSON: &str = "application/json";
const REPLY_BYTES: u64 = 256 << 20;

/// A client with the system's roots and proxy settings, to which no HTTP status is an error.
/// Loopback is never proxied. Only connecting has a time limit, so that long polls work.
pub fn http_agent() -> Agent {
    static TLS: LazyLock<TlsConfig> = LazyLock::new(|| {
        let found = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = found.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        #[allow(deprecated, reason = "the other provider needs a larger C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::new_with_certs(&roots))
            .build()
    });
    agent(TLS.clone())
}

fn agent(tls: TlsConfig) -> Agent {
    Agent::config_builder()
        .tls_config(tls)
        .proxy(proxy())
        .http_status_as_error(false)
        .user_agent(concat!("ocx2/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(20)))
        .build()
        .new_agent()
}

fn proxy() -> Option<Proxy> {
    let given = Proxy::try_from_env()?;
    let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
    if let Some(username) = given.username() {
        proxy = proxy.username(username);
    }
    if let Some(password) = given.password() {
        proxy = proxy.password(password);
    }
    let exempt = ["NO_PROXY", "no_proxy"].map(|name| std::env::var(name).unwrap_or_default());
    let exempt = format!("localhost,*.localhost,127.*,[::1],::1,{}", exempt.join(","));
    let hosts = exempt.split(',').map(str::trim).filter(|host| !host.is_empty());
    Some(hosts.fold(proxy, |proxy, host| proxy.no_proxy(host)).build().unwrap_or(given))
}

/// Signs in as Fossil's login page does, and returns the value for a `Cookie` header.
pub fn web_login(url: &str, login: &str, password: &str) -> Result<String> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    let form = form.extend_pairs([("u", login), ("p", password), ("in", "Login")]).finish();
    let headers = [("Content-Type", "application/x-www-form-urlencoded")];
    let response = post(url, "login", &headers, form.as_bytes(), SILENCE)?;
    let cookies = response.headers().get_all("set-cookie").iter();
    let mut pairs = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
    match pairs.find(|pair| pair.starts_with("fossil-") && pair.contains("%2F")) {
        Some(pair) => Ok(pair.to_owned()),
        None if matches!(response.status().as_u16(), 200 | 401) => {
            Err(super::wrong_password(login))
        }
        None => Err(unreachable(url, &format!("its login page answered {}", response.status()))),
    }
}

/// Posts JSON to one of a hub's pages as the login whose cookie it is. Gives the status and body.
pub fn post_json(
    url: &str,
    page: &str,
    cookie: &str,
    body: &[u8],
    silence: Duration,
) -> Result<(u16, Vec<u8>)> {
    let headers = [("Content-Type", JSON), ("Accept", JSON), ("Cookie", cookie)];
    let mut response = post(url, page, &headers, body, silence)?;
    let body = response.body_mut().with_config().limit(REPLY_BYTES).read_to_vec();
    Ok((response.status().as_u16(), body.map_err(|error| unreachable(url, &error))?))
}

/// Follows no redirect, since the request holds a credential.
pub(super) fn post(
    url: &str,
    page: &str,
    headers: &[(&str, &str)],
    body: &[u8],
    silence: Duration,
) -> Result<Response<Body>> {
    let hub = HubUrl::parse(url)?;
    let address = format!("{hub}/{page}");
    // Reading the system's roots would take longer than a whole push.
    let agent = if hub.scheme == "https" || proxy().is_some_and(|_| !hub.is_loopback) {
        http_agent()
    } else {
        agent(TlsConfig::default())
    };
    let request = agent.post(&address).header("Referer", &address);
    let request = headers.iter().fold(request, |request, (name, it)| request.header(*name, *it));
    let config = request.config().max_redirects(0);
    let config = config.timeout_per_read(Some(silence)).timeout_per_write(Some(silence));
    config.build().send(body).map_err(|error| unreachable(url, &error))
}

pub(super) fn unreachable(url: &str, cause: &dyn Display) -> Error {
    let shown = HubUrl::parse(url).map(|hub| hub.to_string()).unwrap_or_default();
    let message = format!("cannot reach the hub at {shown}: {cause}");
    let hint = if message.contains("certificate") {
        "add its certificate authority to this host's, or name that file with SSL_CERT_FILE"
    } else {
        "check the URL and that the hub is served, then try again"
    };
    Error::unavailable(message, hint)
}

/// A hub's address, less any user and password that it was written with.
pub struct HubUrl {
    scheme: String,
    place: String,
    pub is_loopback: bool,
    /// The login that it was written with.
    pub login: Option<String>,
}

impl HubUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let read = || {
            let uri: Uri = url.trim().parse().ok()?;
            let scheme = uri.scheme_str().filter(|s| matches!(*s, "http" | "https"))?.to_owned();
            let authority = uri.authority()?.as_str().rsplit('@').next()?;
            let host = uri.host()?.trim_matches(['[', ']']);
            let is_loopback = host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
            let place = format!("{authority}{}", uri.path().trim_end_matches('/'));
            Some(Self { scheme, place, is_loopback, login: user_in(url) })
        };
        read().ok_or_else(|| {
            Error::bad_input("the hub's URL is not valid", "write it as https://HOST/PATH")
        })
    }

    /// Whether what is sent to it could be read on the way.
    pub fn is_exposed(&self) -> bool {
        self.scheme == "http" && !self.is_loopback
    }

    /// The URL with `user` before its host. `user` is empty or ends in `@`.
    pub(super) fn with_user(&self, user: &str) -> String {
        format!("{}://{user}{}", self.scheme, self.place)
    }
}

impl Display for HubUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.with_user(""))
    }
}

/// The login in a URL such as `https://login@host/`.
pub(crate) fn user_in(url: &str) -> Option<String> {
    let uri: Uri = url.trim().parse().ok()?;
    let (user, _) = uri.authority()?.as_str().rsplit_once('@')?;
    let (login, _) = form_urlencoded::parse(user.split(':').next()?.as_bytes()).next()?;
    Some(login.into_owned())
}
