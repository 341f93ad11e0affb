//! Joins this command's standard streams to a turn's live feed.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::confine::live::escape_filter::EscapeFilter;
use crate::confine::live::{END_FRAME, keys_frame, size_frame};
use crate::terminal::raw;

/// The key that detaches: Ctrl-\.
const DETACH_KEY: u8 = 0x1c;
/// How often the relay looks at the terminal's size, and at whether the person has detached.
const GLANCE: Duration = Duration::from_millis(100);
/// How long output is still shown after piped keys have run out.
const LINGER: Duration = Duration::from_secs(1);
/// Undoes what a full-screen program sets: the other screen, a scrolling region, colours, a hidden
/// cursor, and reports of the mouse, the focus, pastes and special keys.
const RESET: &str = "\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[m\x1b[?25h\x1b[?1;1000;1002;1003;1004;1006;2004l\x1b[>4;0m\x1b[<u\x1b>\r\n";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keys {
    /// The keys go to another command's terminal, which outlives this command.
    Joined,
    /// As `Joined`, but only the detach key is heeded.
    Watched,
    /// The terminal of this command's own process.
    Own,
    /// The standard input of this command's own process.
    Piped,
    /// That process gets no input.
    None,
}

#[derive(Default)]
struct Typist {
    has_detached: AtomicBool,
    has_run_out: AtomicBool,
}

/// Relays until the feed ends or the person detaches, and says whether they did.
pub(crate) fn relay(mut feed: UnixStream, keys: Keys, to_stderr: bool) -> Result<bool> {
    let (output, errors) = (io::stdout(), io::stderr());
    let screen = if to_stderr { errors.as_fd() } else { output.as_fd() };
    let mut screen = File::from(screen.try_clone_to_owned()?);
    let raw = (!matches!(keys, Keys::Piped | Keys::None)).then(raw::Raw::enter).flatten();
    let (frames, typist) = (frames_to(feed.try_clone()?), Arc::new(Typist::default()));
    let mut size = (raw.is_some() && keys != Keys::Watched).then(raw::size);
    if let Some((rows, columns)) = size.filter(|_| keys == Keys::Joined) {
        // A program draws its whole screen again only when the size changes.
        let _ = frames.try_send(size_frame(rows, columns + 1));
        size = Some((0, 0));
    }
    std::thread::spawn({
        let (frames, typist) = (frames.clone(), typist.clone());
        move || typist.type_into(&frames, keys)
    });
    feed.set_read_timeout(Some(GLANCE))?;
    let (mut filter, mut buffer) =
        (screen.is_terminal().then(EscapeFilter::default), vec![0; 64 << 10]);
    let (mut glanced, mut typed) = (Instant::now(), Instant::now());
    let has_detached = loop {
        let output = match feed.read(&mut buffer) {
            Err(why) if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => &[],
            Ok(0) | Err(_) => break false,
            Ok(count) => &buffer[..count],
        };
        let sifted = filter.as_mut().map(|filter| filter.pass(output));
        let is_shown = screen.write_all(sifted.as_deref().unwrap_or(output)).is_ok();
        if !typist.has_run_out.load(Ordering::SeqCst) {
            typed = Instant::now();
        }
        if !is_shown || typist.has_detached.load(Ordering::SeqCst) || typed.elapsed() > LINGER {
            break true;
        }
        if let Some(size) = size.as_mut().filter(|_| glanced.elapsed() >= GLANCE) {
            let (before, now) = (*size, raw::size());
            (*size, glanced) = (now, Instant::now());
            if before != now {
                let _ = frames.try_send(size_frame(now.0, now.1));
            }
        }
    };
    let _ = feed.shutdown(std::net::Shutdown::Both);
    if raw.is_some() && screen.is_terminal() {
        let _ = screen.write_all(RESET.as_bytes());
    }
    Ok(has_detached)
}

/// Frames are sent from a thread of their own, so that a process that reads no keys can be left.
fn frames_to(mut feed: UnixStream) -> SyncSender<Vec<u8>> {
    let (sender, frames) = mpsc::sync_channel::<Vec<u8>>(1024);
    std::thread::spawn(move || frames.iter().try_for_each(|frame| feed.write_all(&frame)));
    sender
}

impl Typist {
    fn type_into(&self, frames: &SyncSender<Vec<u8>>, keys: Keys) {
        let (mut buffer, may_detach) = ([0; 4096], matches!(keys, Keys::Joined | Keys::Watched));
        while keys != Keys::None
            && let Ok(count @ 1..) = io::stdin().read(&mut buffer)
        {
            let detach = buffer[..count].iter().position(|key| may_detach && *key == DETACH_KEY);
            if keys != Keys::Watched {
                let _ = frames.send(keys_frame(&buffer[..detach.unwrap_or(count)]));
            }
            if detach.is_some() {
                // The pause lets the keys before the detach key go out.
                std::thread::sleep(GLANCE);
                return self.has_detached.store(true, Ordering::SeqCst);
            }
        }
        match keys {
            Keys::Joined => self.has_run_out.store(true, Ordering::SeqCst),
            Keys::Watched => {}
            Keys::Own | Keys::Piped | Keys::None => drop(frames.send(END_FRAME.into())),
        }
    }
}
