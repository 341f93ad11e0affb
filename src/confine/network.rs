//! Connects a sandbox to the proxy: one port for its list of hosts, and one for each service.

use std::collections::BTreeMap;
use std::net::TcpListener;

use ocx2_runners::models::{self, Lease};
use ocx2_sandbox::Process;

use super::admit::hosts_of;
use super::sandbox::{RunSandbox, SandboxCommand};
use super::spent;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::hosts::{Host, is_loopback};
use crate::base::random::random_hex;
use crate::node::policy::Privacy;
use crate::proxy::privacy::StandIns;
use crate::proxy::{Proxy, Route, Serves, Service, Settings, Traffic};

/// The first of the proxy's ports. It is below the range that the kernel hands out, and clear of
/// what projects usually listen on.
const FIRST_PORT: u16 = 28_100;

/// The sandbox's own name. `[::1]` cannot stand beside it in `no_proxy`, since some HTTP libraries
/// then fail to start; the proxy leads a request for such an address back into the sandbox.
const HOST_NAME: &str = "sandbox";
/// A program that is told to wait gets this long to leave by itself and state what it has spent.
const TIME_TO_LEAVE: std::time::Duration = std::time::Duration::from_secs(5);

struct Port {
    number: u16,
    /// With the host's network, the port is bound here. Otherwise the sandbox binds it and passes
    /// the listener out.
    listener: Option<TcpListener>,
    serves: Serves,
}

#[derive(Default)]
pub(crate) struct ProxyPorts {
    pub values: BTreeMap<String, String>,
    settings: Settings,
    ports: Vec<Port>,
    leases: Vec<Lease>,
    proxy: Option<Proxy>,
}

impl ProxyPorts {
    pub(crate) fn plan(
        sandbox: &RunSandbox,
        sandboxed: &SandboxCommand,
        has_mirrors: bool,
    ) -> Result<Self> {
        let (mut ports, policy) = (Self::default(), &sandbox.node.policy);
        ports.settings.hosts = hosts_of(policy, sandboxed.network);
        ports.settings.only_hosts = sandboxed.only_hosts.clone();
        if has_mirrors {
            ports.add_mirrors(sandbox)?;
        }
        // Only a sandbox that shares the host's network is told of the user's own proxy.
        let own = |name| variable(name).filter(|_| sandboxed.network.is_host());
        let own_proxy = own("https_proxy").or_else(|| own("all_proxy"));
        // The password of the user's own proxy is added outside, like any other key.
        if own_proxy.as_ref().is_some_and(|url| url.contains('@')) {
            ports.settings.hosts.push("*".into());
        }
        // The sandbox's own loopback is reached directly, unless the run lists the host's.
        let hosts = &ports.settings.hosts;
        let is_listed =
            |name: &str| hosts.iter().any(|host| is_loopback(host) && host.starts_with(name));
        let direct: Vec<_> =
            ["127.0.0.1", "localhost"].into_iter().filter(|name| !is_listed(name)).collect();
        let has_list = !hosts.is_empty() || !sandboxed.network.hosts().is_empty();
        let port = has_list.then(|| ports.add_port(sandboxed, Serves::Network)).transpose()?;
        if let Some(proxy) = port.map(|port| format!("http://127.0.0.1:{port}")).or(own_proxy) {
            let own_exceptions = own("no_proxy");
            let exempt = [&direct[..], &[HOST_NAME], own_exceptions.as_deref().as_slice()].concat();
            ports.values.insert("proxy".into(), proxy);
            ports.values.insert("no_proxy".into(), exempt.join(","));
        }
        if policy.privacy == Privacy::Standard && sandboxed.is_process {
            ports.settings.stand_ins =
                Some(StandIns::salted(&policy.private_names, &salt(sandbox)?));
        }
        for (name, service) in sandbox.run.sandbox.services.iter().filter(|_| sandboxed.is_process)
        {
            let (upstream, key) = match &service.model {
                Some(model) => {
                    let lease = serve_model(sandbox, model)?;
                    let reached = (lease.url().to_owned(), Some(lease.key().to_owned().into()));
                    ports.leases.push(lease);
                    reached
                }
                None => {
                    let key =
                        service.secret.as_ref().map(|secret| sandbox.secret(secret, "service"));
                    (service.upstream.clone().unwrap_or_default(), key.transpose()?)
                }
            };
            let dummy_key = format!("ocx2-dummy-{}", random_hex(12));
            ports.values.insert(format!("service.{name}.key"), dummy_key.clone());
            let service = Service { upstream, dummy_key, key, is_local: service.model.is_some() };
            let port = ports.add_port(sandboxed, Serves::Service(Route::new(service)))?;
            let host = direct.first().unwrap_or(&"127.0.0.1");
            ports.values.insert(format!("service.{name}"), format!("http://{host}:{port}"));
        }
        Ok(ports)
    }

    fn add_mirrors(&mut self, sandbox: &RunSandbox) -> Result<()> {
        let (hosts, mirrors) = sandbox.mirrors()?;
        // Some tools never use a proxy for loopback, so such a mirror is also served at its own port.
        for host in hosts.iter().filter_map(|host| Host::parse(host)) {
            let number = host.port;
            let is_free = number >= 1024
                && number / 100 != FIRST_PORT / 100
                && self.ports.iter().all(|it| it.number != number);
            if is_free && ["127.0.0.1", "localhost"].contains(&&*host.name) {
                self.ports.push(Port { number, listener: None, serves: Serves::Mirror(host) });
            }
        }
        self.settings.only_hosts.iter_mut().for_each(|only| only.extend(hosts.clone()));
        self.settings.hosts.extend(hosts);
        self.settings.mirrors = mirrors;
        Ok(())
    }

    /// The certificate with which the proxy answers as a mirror, if it does.
    pub(crate) fn authority(&self) -> Option<&[u8]> {
        self.settings.mirrors.authority()
    }

    fn add_port(&mut self, sandboxed: &SandboxCommand, serves: Serves) -> Result<u16> {
        let listener =
            sandboxed.network.is_host().then(|| TcpListener::bind("127.0.0.1:0")).transpose()?;
        let number = match &listener {
            Some(listener) => listener.local_addr()?.port(),
            None => FIRST_PORT + self.ports.len() as u16,
        };
        self.ports.push(Port { number, listener, serves });
        Ok(number)
    }

    pub(super) fn ports_inside(&self) -> Vec<u16> {
        self.ports.iter().filter(|port| port.listener.is_none()).map(|port| port.number).collect()
    }

    pub(crate) fn connect(&mut self, sandbox: &RunSandbox, process: &mut Process) {
        if self.ports.is_empty() {
            return;
        }
        let on = |act: fn(&ocx2_sandbox::Control)| {
            let control = process.control();
            Box::new(move || act(&control))
        };
        let control = process.control();
        let unit_folder = sandbox.unit_folder.clone();
        let price = sandbox.node.policy.price(&sandbox.run);
        let proxy = Proxy::new(Settings {
            connect_inside: Box::new(move |name, port| control.connect_inside(name, port)),
            token_limit: sandbox.run.limits.tokens,
            on_over_tokens: on(|control| control.end()),
            on_paused: on(|control| {
                let control = control.clone();
                std::thread::spawn(move || {
                    std::thread::sleep(TIME_TO_LEAVE);
                    control.end();
                });
            }),
            on_activity: on(|control| control.touch()),
            on_tokens: Box::new(move |traffic| {
                spent::note(&unit_folder, &spent::priced(spent::so_far(traffic), price))
            }),
            ..std::mem::take(&mut self.settings)
        });
        let mut from_inside = std::mem::take(&mut process.listeners).into_iter();
        for port in self.ports.drain(..) {
            if let Some(listener) = port.listener.or_else(|| from_inside.next()) {
                proxy.serve(listener, port.serves);
            }
        }
        self.proxy = Some(proxy);
    }

    pub(crate) fn finish(self) -> Traffic {
        self.proxy.as_ref().map(Proxy::finish).unwrap_or_default()
    }
}

/// The salt of the privacy filter. It is kept beside the workspace, so that a resumed conversation
/// has the stand-ins that it had.
fn salt(sandbox: &RunSandbox) -> Result<String> {
    let path = sandbox.unit_folder.0.join("salt.json");
    if let Some(salt) = files::read_cached(&path) {
        return Ok(salt);
    }
    let salt = random_hex(16);
    files::write_cached(&path, &salt).map(|()| salt)
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).or_else(|_| std::env::var(name.to_uppercase()));
    value.ok().filter(|value| !value.is_empty())
}

fn serve_model(sandbox: &RunSandbox, model: &str) -> Result<Lease> {
    let mut keeper = sandbox.node.command(&["keep-model", model])?;
    ocx2_sandbox::detach(&mut keeper);
    models::serve(&sandbox.node.models(), model, || keeper).map_err(|why| {
        Error::unavailable(why, "`ocx2 list runners` shows the models that this node has")
    })
}
