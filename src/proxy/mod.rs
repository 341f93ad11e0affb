//! A sandbox's only way out: listed hosts, and services whose key is added on this side.

pub(crate) mod http;
pub(crate) mod mirror;
pub(crate) mod network;
pub(crate) mod privacy;
mod service;
#[cfg(test)]
mod tests;
mod tls;
mod usage;
mod user_proxy;

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use zeroize::Zeroizing;

use self::http::Client;
pub(crate) use self::mirror::{Mirror, Mirrors};
use self::privacy::StandIns;
pub(crate) use self::service::{Route, status_of, valid_upstream};
pub(crate) use self::tls::certificates_in;
use self::user_proxy::UserProxy;
use crate::base::hosts::Host;
pub(crate) use crate::base::hosts::{host_allowed, valid_host};
use crate::base::threads::locked;

/// The most connections of each listener. Further ones wait their turn.
const MAX_CONNECTIONS: usize = 128;
/// A refusal that asks for a longer wait than this pauses the turn.
const LONG_WAIT_SECONDS: u64 = 60;
const MAX_NOTED_HOSTS: usize = 50;
/// How long to wait for threads at the end. A name look-up or a connect cannot be interrupted, so
/// its thread is left to end alone, having sent nothing.
const GRACE: Duration = Duration::from_millis(500);

type Callback = Box<dyn Fn() + Send + Sync>;
type Tally = Box<dyn Fn(&Traffic) + Send + Sync>;
type Connector = Box<dyn Fn(&str, u16) -> Option<TcpStream> + Send + Sync>;

/// What the proxy allows, and its callbacks. Those run on the proxy's threads, and must not block.
pub(crate) struct Settings {
    /// `host:port` or `*.domain:port`.
    pub hosts: Vec<String>,
    /// Those of the hosts that are the user's mirrors.
    pub mirrors: Mirrors,
    /// If given, a host must be in this list too.
    pub only_hosts: Option<Vec<String>>,
    /// The limit on input and output tokens together, over all services.
    pub token_limit: Option<u64>,
    pub stand_ins: Option<StandIns>,
    pub on_over_tokens: Callback,
    pub on_activity: Callback,
    pub on_paused: Callback,
    /// Hears each new count of tokens, in order, before the bytes that state it are passed on.
    pub on_tokens: Tally,
    /// Connects to a server of the sandbox's own, by name and port. Unlike the others, it may block.
    pub connect_inside: Connector,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            hosts: Vec::new(),
            mirrors: Mirrors::default(),
            only_hosts: None,
            token_limit: None,
            stand_ins: None,
            on_over_tokens: Box::new(|| ()),
            on_activity: Box::new(|| ()),
            on_paused: Box::new(|| ()),
            on_tokens: Box::new(|_| ()),
            connect_inside: Box::new(|_, _| None),
        }
    }
}

pub(crate) struct Service {
    /// A URL. A request's path is added to the end of it.
    pub upstream: String,
    pub dummy_key: String,
    pub key: Option<Zeroizing<String>>,
    /// One of the node's own models, which needs no stand-ins.
    pub is_local: bool,
}

/// What one port of the proxy is.
pub(crate) enum Serves {
    /// An HTTP proxy for the listed hosts.
    Network,
    Service(Route),
    /// One mirror, as if it listened there itself.
    Mirror(Host),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traffic {
    /// The hosts that were refused because `hosts` lacked them. A name that led to a private
    /// address is followed by that address.
    pub refused_hosts: Vec<String>,
    /// The listed hosts that accepted a connection.
    pub reached_hosts: Vec<String>,
    /// The listed hosts that accepted no connection.
    pub unreachable_hosts: Vec<String>,
    /// The mirrors that refused the credential that was added for them.
    pub denying_mirrors: Vec<String>,
    /// The input tokens, cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// A guess at the input and output of the answers that stated no usage.
    pub guessed_tokens: (u64, u64),
    pub over_tokens: bool,
    /// A service asked for a long wait. That answer's status and wait are then the ones kept.
    pub paused: bool,
    /// A request to a service still lacked the end of its answer when the process ended.
    pub was_waiting: bool,
    /// The status of a service's last answer, or 502 if it could not be reached.
    pub last_status: Option<u16>,
    pub retry_seconds: Option<u64>,
}

pub(crate) struct Proxy(Arc<Shared>);

pub(crate) struct Shared {
    settings: Settings,
    user_proxy: UserProxy,
    /// The HTTP client. It is made on first use, since it reads the system's certificates.
    agent: OnceLock<ureq::Agent>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    traffic: Traffic,
    stopped: bool,
    /// Requests to services that are being answered.
    open_requests: usize,
    /// One pipe for each listener. Closing it wakes that listener.
    alarms: Vec<PipeWriter>,
    sockets: Vec<Weak<TcpStream>>,
    /// How many threads each listener has, its own included.
    threads: HashMap<usize, usize>,
}

impl Proxy {
    /// Goes out through the proxy that this process's environment names, if any.
    pub(crate) fn new(settings: Settings) -> Proxy {
        Self::behind(settings, UserProxy::of_environment())
    }

    fn behind(settings: Settings, user_proxy: UserProxy) -> Proxy {
        let (agent, state, changed) = Default::default();
        Proxy(Arc::new(Shared { settings, user_proxy, agent, state, changed }))
    }

    /// Ends every connection and thread, as dropping the proxy does, and says what passed.
    pub(crate) fn finish(&self) -> Traffic {
        let mut state = self.0.state();
        if !state.stopped {
            state.stopped = true;
            state.traffic.was_waiting = state.open_requests > 0;
            state.alarms.clear();
            for socket in state.sockets.drain(..).filter_map(|socket| socket.upgrade()) {
                socket.shutdown(Shutdown::Both).ok();
            }
            if let Some(agent) = self.0.agent.get() {
                agent.clone().shutdown();
            }
            self.0.changed.notify_all();
            let busy = |state: &mut State| state.threads.values().any(|count| *count > 0);
            let waited = self.0.changed.wait_timeout_while(state, GRACE, busy);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.traffic.clone()
    }

    /// Serves a listener in the background. If the host has no thread or descriptor to spare, the
    /// listener closes and nothing gets out.
    pub(crate) fn serve(&self, listener: TcpListener, serves: Serves) {
        let started = io::pipe().and_then(|(stop, alarm)| {
            listener.set_nonblocking(true)?;
            let mut state = self.0.state();
            let id = state.alarms.len();
            state.alarms.push(alarm);
            drop(state);
            self.0.spawn(id, move |shared| shared.accept(id, &listener, &stop, Arc::new(serves)))
        });
        if let Err(error) = started {
            tracing::error!("the proxy could not start: {error}");
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Gives `bytes` to each reader of what a sandbox or a service sends, and returns the tokens that
/// they state. It opens no socket, so that it can be fuzzed.
pub fn read_untrusted(bytes: &[u8]) -> (u64, u64) {
    if let Some(request) = http::Request::parse(bytes) {
        Host::parse(&request.target);
        request.target.parse().ok().as_ref().and_then(Host::of);
        service::stays_inside(&request.target);
        usage::retry_seconds(&request.headers);
        let values = request.headers.values().filter_map(|value| value.to_str().ok());
        values.for_each(|value| drop(service::with_key(value, "dummy", "key")));
    }
    let mut meter = usage::Meter::default();
    let (fed, last) = (meter.feed(bytes), meter.finish());
    (fed.0 + last.0, fed.1 + last.1)
}

/// Counts one thread of a listener, until it is dropped.
struct Running(Arc<Shared>, usize);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.state().threads.entry(self.1).and_modify(|count| *count -= 1);
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn spawn(
        self: &Arc<Self>,
        listener: usize,
        work: impl FnOnce(&Arc<Shared>) + Send + 'static,
    ) -> io::Result<()> {
        *self.state().threads.entry(listener).or_default() += 1;
        let running = Running(self.clone(), listener);
        let thread = thread::Builder::new().name("proxy".into());
        thread.spawn(move || work(&running.0)).map(drop)
    }

    fn accept(
        self: &Arc<Self>,
        id: usize,
        listener: &TcpListener,
        stop: &PipeReader,
        serves: Arc<Serves>,
    ) {
        loop {
            let full = |state: &mut State| !state.stopped && state.threads[&id] > MAX_CONNECTIONS;
            if self.changed.wait_while(self.state(), full).is_ok_and(|state| state.stopped) {
                return;
            }
            let mut waits =
                [listener.as_fd(), stop.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut waits, PollTimeout::NONE).ok();
            let served = listener.accept().and_then(|(stream, _)| {
                let (socket, serves) = (self.watch(stream)?, serves.clone());
                self.spawn(id, move |shared| {
                    Client::serve(&socket, |client| match &*serves {
                        Serves::Network => network::handle(shared, client),
                        Serves::Service(route) => route.handle(shared, client),
                        Serves::Mirror(host) => mirror::handle_direct(shared, client, host),
                    })
                })
            });
            // The host may be out of descriptors or threads, so other connections get time to end.
            if served.is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock) {
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// Makes `finish` shut the socket down.
    fn watch(&self, socket: TcpStream) -> io::Result<Arc<TcpStream>> {
        socket.set_nodelay(true)?;
        let (socket, mut state) = (Arc::new(socket), self.state());
        if state.stopped {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::downgrade(&socket));
        Ok(socket)
    }

    fn agent(&self) -> io::Result<&ureq::Agent> {
        let agent = self.agent.get_or_init(ocx2_fossil::http_agent);
        if self.state().stopped { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(agent) }
    }

    /// Adds a host to one of the traffic's lists.
    fn note_host(&self, list: fn(&mut Traffic) -> &mut Vec<String>, host: &Host) {
        let (mut state, host) = (self.state(), host.to_string());
        let hosts = list(&mut state.traffic);
        if hosts.len() < MAX_NOTED_HOSTS && !hosts.contains(&host) {
            hosts.push(host);
        }
    }

    fn note_answer(&self, status: u16, retry_seconds: Option<u64>) {
        let pauses = matches!(status, 429 | 500..)
            && retry_seconds.is_some_and(|wait| wait > LONG_WAIT_SECONDS);
        self.note(&self.settings.on_paused, |traffic| {
            if traffic.paused {
                return false;
            }
            (traffic.last_status, traffic.retry_seconds) = (Some(status), retry_seconds);
            traffic.paused = pauses;
            pauses
        });
    }

    fn note_tokens(&self, (input, output): (u64, u64), guessed: (u64, u64)) {
        self.note(&self.settings.on_over_tokens, |traffic| {
            traffic.input_tokens = traffic.input_tokens.saturating_add(input);
            traffic.output_tokens = traffic.output_tokens.saturating_add(output);
            let sum = &mut traffic.guessed_tokens;
            *sum = (sum.0.saturating_add(guessed.0), sum.1.saturating_add(guessed.1));
            let counts = [traffic.input_tokens, traffic.output_tokens, sum.0, sum.1];
            let total = counts.into_iter().fold(0, u64::saturating_add);
            if [(input, output), guessed] != [(0, 0); 2] {
                (self.settings.on_tokens)(traffic);
            }
            let over = self.settings.token_limit.is_some_and(|limit| total > limit);
            !std::mem::replace(&mut traffic.over_tokens, over) && over
        });
    }

    /// Changes the traffic's record while the proxy runs. If `change` returns true, it then calls
    /// `callback`, without the lock.
    fn note(&self, callback: &Callback, change: impl FnOnce(&mut Traffic) -> bool) {
        let mut state = self.state();
        if !state.stopped && change(&mut state.traffic) {
            drop(state);
            callback();
        }
    }
}
