//! A turn's live output, on a socket beside its workspace. It is ephemeral: a reader first gets
//! what is recent, and one that falls behind skips ahead, so no reader can stall a turn.
//!
//! A reader may send frames back, which count only while the process has a terminal: `k`, a
//! two-byte length and that many bytes of keys; or `s` and two bytes each of rows and columns.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use nix::sys::socket;
use ocx2_sandbox::Control;

use super::locked;
use crate::error::Result;
use crate::node::place::Place;

pub const SOCKET: &str = "live.sock";
const RECENT_BYTES: usize = 256 << 10;
const READERS: usize = 64;

#[derive(Clone, Default)]
pub struct Live(Arc<Shared>);

#[derive(Default)]
struct Shared {
    feed: Mutex<Feed>,
    news: Condvar,
    terminal: Mutex<Option<(Arc<File>, Control)>>,
}

#[derive(Default)]
struct Feed {
    recent: VecDeque<u8>,
    /// Bytes written since the turn began.
    written: usize,
    is_over: bool,
    echoes: bool,
    readers: usize,
}

pub fn keys_frame(keys: &[u8]) -> Vec<u8> {
    keys.chunks(u16::MAX.into())
        .flat_map(|keys| [b"k", &(keys.len() as u16).to_be_bytes()[..], keys].concat())
        .collect()
}

pub fn size_frame(rows: u16, columns: u16) -> Vec<u8> {
    [&b"s"[..], &rows.to_be_bytes(), &columns.to_be_bytes()].concat()
}

/// Makes a listener's `accept` fail from now on.
pub fn stop_accepting(listener: &UnixListener) {
    let _ = socket::shutdown(std::os::fd::AsRawFd::as_raw_fd(listener), socket::Shutdown::Both);
}

impl Live {
    pub fn push(&self, bytes: &[u8]) {
        let mut feed = locked(&self.0.feed);
        if feed.echoes {
            let _ = io::stderr().write_all(
                crate::protocol::inert::printable(&String::from_utf8_lossy(bytes)).as_bytes(),
            );
        }
        feed.recent.extend(bytes);
        feed.written += bytes.len();
        let over = feed.recent.len().saturating_sub(RECENT_BYTES);
        feed.recent.drain(..over);
        self.0.news.notify_all();
    }

    pub(super) fn set_terminal(&self, terminal: Option<(File, Control)>) {
        *locked(&self.0.terminal) = terminal.map(|(file, control)| (Arc::new(file), control));
    }

    /// Offers the feed for as long as `work` takes.
    pub fn serve<T>(
        &self,
        place: &Place,
        echo: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let listener = place.listen(SOCKET)?;
        locked(&self.0.feed).echoes = echo;
        thread::scope(|scope| {
            scope.spawn(|| {
                listener.incoming().map_while(io::Result::ok).for_each(|reader| self.admit(reader))
            });
            let worked = work();
            locked(&self.0.feed).is_over = true;
            self.0.news.notify_all();
            stop_accepting(&listener);
            worked
        })
    }

    fn admit(&self, reader: UnixStream) {
        let mut feed = locked(&self.0.feed);
        let Some(keyboard) = reader.try_clone().ok().filter(|_| feed.readers < READERS) else {
            return;
        };
        feed.readers += 1;
        let (sender, listener) = (self.clone(), self.clone());
        thread::spawn(move || listener.take_frames(keyboard));
        thread::spawn(move || {
            let _ = reader.set_write_timeout(Some(std::time::Duration::from_secs(60)));
            let _ = sender.send_to(&reader);
            let _ = reader.shutdown(Shutdown::Both);
            locked(&sender.0.feed).readers -= 1;
        });
    }

    fn send_to(&self, mut reader: &UnixStream) -> io::Result<()> {
        let mut sent = 0;
        loop {
            let feed = self
                .0
                .news
                .wait_while(locked(&self.0.feed), |it| it.written == sent && !it.is_over);
            let feed = feed.map_err(|_| io::ErrorKind::Other)?;
            let unsent = (feed.written - sent).min(feed.recent.len());
            let bytes: Vec<u8> = feed.recent.range(feed.recent.len() - unsent..).copied().collect();
            sent = feed.written;
            drop(feed);
            if bytes.is_empty() {
                return Ok(());
            }
            reader.write_all(&bytes)?;
        }
    }

    fn take_frames(&self, mut reader: UnixStream) -> io::Result<()> {
        loop {
            let mut head = [0; 3];
            reader.read_exact(&mut head)?;
            let number = u16::from_be_bytes([head[1], head[2]]);
            let mut body = vec![0; if head[0] == b'k' { number.into() } else { 2 }];
            reader.read_exact(&mut body)?;
            let Some((terminal, control)) = locked(&self.0.terminal).clone() else { continue };
            control.touch();
            match head[0] {
                b'k' => (&*terminal).write_all(&body)?,
                _ => control.resize(number, u16::from_be_bytes([body[0], body[1]])),
            }
        }
    }
}
