//! A running sandbox: its output, its limits and its end.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{SockaddrStorage, connect};
use rustix::process::{Signal, pidfd_send_signal};

use crate::channel::{self, Handles, Outcome};
use crate::error::{Attempt, Result};
use crate::launch::Bubblewrap;
use crate::meter::Meter;
use crate::sample::Tree;
use crate::system::HOSTNAME;
use crate::{Io, Limits, os};

const BUFFER_BYTES: usize = 64 << 10;
/// A limit may lie further ahead than the kernel can count.
const LONGEST_SLEEP: Duration = Duration::from_secs(86_400);
/// The code of a command whose init was killed from outside.
const KILLED: i32 = 128 + libc::SIGKILL;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, or all that a terminal shows.
    Out,
    Err,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The exit code, or 128 plus the signal.
    Exited(i32),
    NotStarted(String),
    /// A limit was exceeded. This holds the name of its field in [`Limits`], and its value.
    OverLimit(&'static str, u64),
    /// The caller ended it, by [`Control::end`].
    Ended,
}

/// A command in its sandbox. Dropping it kills every process there.
pub struct Process {
    /// The write end of standard input, or the terminal's master. [`Process::wait`] closes it if it is still here.
    pub input: Option<File>,
    /// One for each port of [`Sandbox::listen`](crate::Sandbox::listen), in order.
    pub listeners: Vec<TcpListener>,
    outputs: Vec<(Stream, File)>,
    output_bytes: u64,
    limits: Limits,
    shared: Arc<Shared>,
    tree: Tree,
    bubblewrap: Bubblewrap,
    pub(crate) meter: Meter,
}

/// A handle for other threads. It does nothing once the process is gone.
#[derive(Clone)]
pub struct Control(Weak<Shared>);

struct Shared {
    init: OwnedFd,
    loopback: Mutex<UnixStream>,
    terminal: Option<File>,
    started: Instant,
    /// Milliseconds from the start to the last sign of life.
    active: AtomicU64,
    ended: AtomicBool,
}

impl Control {
    /// Kills every process of the sandbox.
    pub fn end(&self) {
        if let Some(shared) = self.0.upgrade() {
            shared.ended.store(true, Ordering::SeqCst);
            shared.kill();
        }
    }

    /// Counts as a sign of life for `idle_seconds`.
    pub fn touch(&self) {
        if let Some(shared) = self.0.upgrade() {
            shared.touch();
        }
    }

    /// Connects to a server that the command itself runs. This gives `None` unless `name` is one of the sandbox's names
    /// for itself and something listens there.
    pub fn connect_inside(&self, name: &str, port: u16) -> Option<TcpStream> {
        let addresses: Vec<IpAddr> = match name.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || address.is_unspecified() => vec![address],
            _ if name == HOSTNAME || name == "localhost" || name.ends_with(".localhost") => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            _ => return None,
        };
        addresses.into_iter().find_map(|address| {
            let socket = self.0.upgrade()?.socket_inside(address.is_ipv6())?;
            let address = SockaddrStorage::from(SocketAddr::new(address, port));
            connect(socket.as_raw_fd(), &address).ok().map(|()| socket.into())
        })
    }

    /// Resizes the terminal, if there is one.
    pub fn resize(&self, rows: u16, columns: u16) {
        if let Some(Shared { terminal: Some(terminal), .. }) = self.0.upgrade().as_deref() {
            let _ = os::resize(terminal, rows, columns);
        }
    }
}

impl Shared {
    /// A socket stays in the network in which it was made, whichever process holds it.
    fn socket_inside(&self, is_v6: bool) -> Option<OwnedFd> {
        let loopback = self.loopback.lock().ok()?;
        channel::send(&loopback, &is_v6, &[]).ok()?;
        channel::receive::<()>(&loopback).ok()?.1.pop()
    }

    /// Kills init, unless it is gone already.
    fn kill(&self) {
        let _ = pidfd_send_signal(&self.init, Signal::KILL);
    }

    fn touch(&self) {
        self.active.fetch_max(self.started.elapsed().as_millis() as u64, Ordering::Relaxed);
    }
}

impl Process {
    pub(crate) fn new(
        bubblewrap: Bubblewrap,
        handles: Handles,
        io: Io,
        limits: Limits,
        meter: Meter,
    ) -> Self {
        let mut streams = handles.streams.into_iter().map(File::from);
        let input = streams.next();
        let terminal = if io == Io::Pipes { None } else { streams.next_back() };
        let (started, active, ended) = (Instant::now(), AtomicU64::new(0), AtomicBool::new(false));
        let (init, loopback) = (handles.init, Mutex::new(handles.loopback.into()));
        Self {
            input,
            listeners: handles.listeners.into_iter().map(TcpListener::from).collect(),
            outputs: [Stream::Out, Stream::Err].into_iter().zip(streams).collect(),
            output_bytes: 0,
            limits,
            shared: Arc::new(Shared { init, loopback, terminal, started, active, ended }),
            tree: Tree::new(handles.proc, handles.scratch),
            bubblewrap,
            meter,
        }
    }

    pub fn control(&self) -> Control {
        Control(Arc::downgrade(&self.shared))
    }

    /// Hands all output to `output` and enforces the limits, until every process of the sandbox is
    /// gone.
    ///
    /// Limits are looked at between calls of `output`, so it should not block for long.
    pub fn wait(mut self, mut output: impl FnMut(Stream, &[u8])) -> Result<Ending> {
        self.input = None;
        let mut buffer = vec![0; BUFFER_BYTES];
        let ending = loop {
            let patience = match self.patience() {
                Ok(patience) => patience,
                Err(over_limit) => break over_limit,
            };
            let sources = self.outputs.iter().map(|(_, file)| file.as_fd());
            let ready = readable(sources.chain([self.bubblewrap.channel.as_fd()]), patience)?;
            self.pump(&ready, &mut buffer, &mut output);
            if ready.last() == Some(&true) {
                break self.outcome();
            }
        };

        self.kill()?;
        loop {
            let ready =
                readable(self.outputs.iter().map(|(_, file)| file.as_fd()), Some(Duration::ZERO))?;
            if !ready.contains(&true) {
                break;
            }
            self.pump(&ready, &mut buffer, &mut output);
        }
        Ok(match ending {
            Ending::Exited(_) => self.over_output().unwrap_or(ending),
            other => other,
        })
    }

    /// How long the caller may sleep before the next look at the limits, or the limit that has been
    /// exceeded.
    fn patience(&mut self) -> std::result::Result<Option<Duration>, Ending> {
        if let Some(over_limit) = self.over_output() {
            return Err(over_limit);
        }
        let mut patience = self.meter.look(&mut self.tree)?;
        let age = self.shared.started.elapsed();
        let idle =
            age.saturating_sub(Duration::from_millis(self.shared.active.load(Ordering::Relaxed)));
        let Limits { seconds, idle_seconds, .. } = self.limits;
        for (name, limit, spent) in
            [("seconds", seconds, age), ("idle_seconds", idle_seconds, idle)]
        {
            if let Some(limit) = limit {
                let left = Duration::from_secs(limit).checked_sub(spent);
                let left = left.ok_or(Ending::OverLimit(name, limit))?;
                patience = Some(patience.map_or(left, |other| other.min(left)));
            }
        }
        Ok(patience)
    }

    fn over_output(&self) -> Option<Ending> {
        let limit = self.limits.output_bytes?;
        (self.output_bytes > limit).then_some(Ending::OverLimit("output_bytes", limit))
    }

    /// Reads once from each ready output, and forgets those that have closed.
    fn pump(&mut self, ready: &[bool], buffer: &mut [u8], output: &mut impl FnMut(Stream, &[u8])) {
        let mut ready = ready.iter();
        self.outputs.retain_mut(|(stream, file)| {
            if ready.next() != Some(&true) {
                return true;
            }
            let count = match file.read(buffer) {
                Ok(0) => return false,
                Ok(count) => count as u64,
                Err(cause) => {
                    return matches!(cause.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock);
                }
            };
            let room =
                self.limits.output_bytes.unwrap_or(u64::MAX).saturating_sub(self.output_bytes);
            self.output_bytes += count;
            if room > 0 {
                output(*stream, &buffer[..count.min(room) as usize]);
            }
            self.shared.touch();
            true
        });
    }

    /// What init says of the command, unless a limit was exceeded since the last look.
    fn outcome(&mut self) -> Ending {
        let code = match channel::receive(&self.bubblewrap.channel) {
            Ok((Outcome::NotStarted(reason), _)) => return Ending::NotStarted(reason),
            Ok((Outcome::Exited(code), _)) => code,
            Err(_) if self.shared.ended.load(Ordering::SeqCst) => return Ending::Ended,
            Err(_) => KILLED,
        };
        self.meter.over_limit(&mut self.tree, true).unwrap_or(Ending::Exited(code))
    }

    /// Kills every process and waits. The kernel reports the end of a namespace's process 1 only
    /// after all the others are gone.
    fn kill(&self) -> Result<()> {
        self.shared.kill();
        readable([self.shared.init.as_fd()].into_iter(), None).map(drop)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// Waits until one of `sources` has data or has closed, and says which.
fn readable<'a>(
    sources: impl Iterator<Item = BorrowedFd<'a>>,
    patience: Option<Duration>,
) -> Result<Vec<bool>> {
    let mut events: Vec<PollFd> =
        sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
    let began = Instant::now();
    loop {
        let left = patience.map(|it| it.saturating_sub(began.elapsed()).min(LONGEST_SLEEP).into());
        match ppoll(&mut events, left, None) {
            Err(Errno::EINTR) => continue,
            other => other.trying_to("wait for the sandbox")?,
        };
        return Ok(events.iter().map(|event| event.any() != Some(false)).collect());
    }
}
