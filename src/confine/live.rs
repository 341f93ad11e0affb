//! A turn's live output, on a socket beside its workspace. It is ephemeral: a reader first gets
//! what is recent, and one that falls behind skips ahead, so no onlooker can stall a turn.
//!
//! A reader may send frames back, which wait until the process takes keys: `k`, a two-byte length
//! and that many bytes of keys, none being the end of input; or `s` and two bytes each of rows and
//! columns.

pub(crate) mod escape_filter;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket;
use ocx2_protocol::escape;
use ocx2_sandbox::Control;

use self::escape_filter::EscapeFilter;
use crate::base::error::Result;
use crate::base::threads::locked;
use crate::hub::unit_folder::UnitFolder;

pub const SOCKET: &str = "live.sock";
pub(crate) const END_FRAME: &[u8] = b"k\0\0";
const RECENT_BYTES: usize = 256 << 10;
const READERS: usize = 64;
/// How long a reader may take nothing before it is dropped.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Live(Arc<Shared>);

#[derive(Default)]
struct Shared {
    feed: Mutex<Feed>,
    changed: Condvar,
}

#[derive(Default)]
struct Feed {
    recent: VecDeque<u8>,
    /// Bytes written since the turn began.
    written: usize,
    is_over: bool,
    echoes: bool,
    /// Its readers are terminals, which need a carriage return with each new line.
    is_screen: bool,
    keyboard: Option<Keyboard>,
    /// How many bytes each reader has been sent. Readers are numbered in the order in which they
    /// came.
    readers: BTreeMap<usize, usize>,
    admitted: usize,
    /// The reader who gave the command, and who must miss none of its output.
    owner: Option<usize>,
}

/// A process's terminal, or the standard input of a command that a person gave.
#[derive(Clone)]
pub(crate) struct Keyboard {
    pub file: Arc<File>,
    pub control: Control,
    pub is_terminal: bool,
}

pub(crate) fn keys_frame(keys: &[u8]) -> Vec<u8> {
    keys.chunks(u16::MAX.into())
        .flat_map(|keys| [b"k", &(keys.len() as u16).to_be_bytes()[..], keys].concat())
        .collect()
}

pub(crate) fn size_frame(rows: u16, columns: u16) -> Vec<u8> {
    [&b"s"[..], &rows.to_be_bytes(), &columns.to_be_bytes()].concat()
}

/// Makes a listener's `accept` fail from now on.
pub fn stop_accepting(listener: &UnixListener) {
    let _ = socket::shutdown(listener.as_raw_fd(), socket::Shutdown::Both);
}

/// A listener's connections, until `stop_accepting`. Any other failure, such as a shortage of
/// descriptors, is tried again after a pause.
pub fn callers(listener: &UnixListener) -> impl Iterator<Item = UnixStream> {
    let is_stopped = move || {
        let mut hang_up = [PollFd::new(listener.as_fd(), PollFlags::empty())];
        poll(&mut hang_up, 100_u8) == Ok(1)
    };
    listener.incoming().take_while(move |caller| caller.is_ok() || !is_stopped()).flatten()
}

impl Live {
    fn when(&self, holds: impl Fn(&Feed) -> bool) -> MutexGuard<'_, Feed> {
        let waited = self.0.changed.wait_while(locked(&self.0.feed), |feed| !holds(feed));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Feed)) {
        change(&mut locked(&self.0.feed));
        self.0.changed.notify_all();
    }

    pub(crate) fn push(&self, bytes: &[u8]) {
        let mut feed = self.when(|feed| {
            let sent = feed.owner.and_then(|owner| feed.readers.get(&owner));
            sent.is_none_or(|sent| feed.written - sent < RECENT_BYTES / 4)
        });
        if feed.echoes {
            let _ = io::stderr()
                .write_all(escape::printable(&String::from_utf8_lossy(bytes)).as_bytes());
        }
        let before = feed.recent.len();
        if feed.is_screen && feed.keyboard.is_none() {
            let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
            feed.recent.extend(lines.join(&b"\r\n"[..]));
        } else {
            feed.recent.extend(bytes);
        }
        feed.written += feed.recent.len() - before;
        let over = feed.recent.len().saturating_sub(RECENT_BYTES);
        feed.recent.drain(..over);
        self.0.changed.notify_all();
    }

    /// Says that the turn's process will have a terminal.
    pub(crate) fn set_screen(&self, is_screen: bool) {
        self.change(|feed| feed.is_screen = is_screen);
    }

    pub(crate) fn set_keyboard(&self, keyboard: Option<Keyboard>) {
        self.change(|feed| feed.keyboard = keyboard);
    }

    /// Waits for the first reader, and from now on goes no faster than that one reads.
    pub(crate) fn wait_for_owner(&self) {
        let feed = locked(&self.0.feed);
        let waited = self.0.changed.wait_timeout_while(feed, PATIENCE, |feed| feed.admitted == 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.owner = Some(0);
    }

    /// Offers the feed for as long as `work` takes.
    pub(crate) fn serve<T>(
        &self,
        unit_folder: &UnitFolder,
        echo: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let listener = unit_folder.listen(SOCKET)?;
        self.change(|feed| feed.echoes = echo);
        thread::scope(|scope| {
            scope.spawn(|| callers(&listener).for_each(|reader| self.admit(reader)));
            let worked = work();
            self.change(|feed| feed.is_over = true);
            stop_accepting(&listener);
            worked
        })
    }

    fn admit(&self, reader: UnixStream) {
        let mut feed = locked(&self.0.feed);
        if feed.readers.len() >= READERS {
            return;
        }
        let (id, start) = (feed.admitted, feed.written - feed.recent.len());
        feed.admitted += 1;
        feed.readers.insert(id, start);
        self.0.changed.notify_all();
        let (live, reader) = (self.clone(), Arc::new(reader));
        let (sender, output) = (live.clone(), reader.clone());
        thread::spawn(move || {
            let _ = output.set_write_timeout(Some(PATIENCE));
            let _ = sender.send_to(id, &output);
            let _ = output.shutdown(Shutdown::Both);
            sender.forget(id);
        });
        thread::spawn(move || {
            let _ = live.take_frames(&reader);
            // A reader that only stopped writing still reads.
            let mut hang_up = [PollFd::new(reader.as_fd(), PollFlags::empty())];
            while poll(&mut hang_up, PollTimeout::NONE) == Err(Errno::EINTR) {}
            live.forget(id);
        });
    }

    fn forget(&self, id: usize) {
        self.change(|feed| feed.readers.retain(|other, _| *other != id));
    }

    fn send_to(&self, id: usize, mut reader: &UnixStream) -> io::Result<()> {
        let replayed_to = locked(&self.0.feed).written;
        loop {
            let mut feed =
                self.when(|feed| feed.is_over || feed.readers.get(&id) != Some(&feed.written));
            let Some(&sent) = feed.readers.get(&id).filter(|sent| **sent < feed.written) else {
                return Ok(());
            };
            let unsent = (feed.written - sent).min(feed.recent.len());
            let bytes: Vec<u8> = feed.recent.range(feed.recent.len() - unsent..).copied().collect();
            let (written, is_replay) = (feed.written, feed.is_screen && sent < replayed_to);
            feed.readers.insert(id, written);
            drop(feed);
            self.0.changed.notify_all();
            reader.write_all(&if is_replay { EscapeFilter::replay(&bytes) } else { bytes })?;
        }
    }

    fn take_frames(&self, mut reader: &UnixStream) -> io::Result<()> {
        loop {
            let mut head = [0; 3];
            reader.read_exact(&mut head)?;
            let number = u16::from_be_bytes([head[1], head[2]]);
            let mut body = vec![0; if head[0] == b'k' { number.into() } else { 2 }];
            reader.read_exact(&mut body)?;
            let keyboard =
                self.when(|feed| feed.is_over || feed.keyboard.is_some()).keyboard.clone();
            let Some(Keyboard { file, control, is_terminal }) = keyboard else { return Ok(()) };
            control.touch();
            match (head[0], &body[..]) {
                (b'k', []) if !is_terminal => self.set_keyboard(None),
                (b'k', keys) => (&*file).write_all(keys)?,
                (_, columns) => {
                    control.resize(number, u16::from_be_bytes([columns[0], columns[1]]))
                }
            }
        }
    }
}
