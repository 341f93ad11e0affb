//! A named pipe that says only "look again". Pokes that pile up count as one.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

/// The listening end of a wake pipe.
#[derive(Debug)]
pub struct Wake(File);

impl Wake {
    /// Makes the pipe if need be, and holds it until dropped.
    pub fn listen(fifo: &Path) -> io::Result<Self> {
        match nix::unistd::mkfifo(fifo, Mode::S_IRUSR | Mode::S_IWUSR) {
            // Holding a writing end too keeps the pipe from reading as closed between pokes.
            Ok(()) | Err(Errno::EEXIST) => open(fifo, true).map(Self),
            Err(error) => Err(error.into()),
        }
    }

    /// Forgets the pokes so far.
    pub fn drain(&self) {
        let mut buffer = [0; 4096];
        while (&self.0).read(&mut buffer).is_ok_and(|count| count == buffer.len()) {}
    }

    /// Wakes this listener, even if the pipe's name is gone.
    pub fn poke(&self) {
        write_poke(&self.0);
    }

    /// Blocks until poked (true) or until the timeout passes (false).
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<bool> {
        let poked = crate::readable(self.as_fd(), crate::deadline_after(timeout))?;
        if poked {
            self.drain();
        }
        Ok(poked)
    }
}

impl AsFd for Wake {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Wakes whoever listens on `fifo`, without blocking. False if nobody does.
pub fn poke(fifo: &Path) -> bool {
    open(fifo, false).is_ok_and(|pipe| write_poke(&pipe))
}

fn write_poke(mut pipe: &File) -> bool {
    // A full pipe already holds a poke.
    pipe.write(b"\n").map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |_| true)
}

fn open(fifo: &Path, read: bool) -> io::Result<File> {
    let require_fifo = |metadata: fs::Metadata| {
        if metadata.file_type().is_fifo() {
            return Ok(());
        }
        let message = format!("{} is not a named pipe; remove it", fifo.display());
        Err(io::Error::new(ErrorKind::AlreadyExists, message))
    };
    // The type is checked before opening, since opening a device can act on it. It is checked again
    // afterwards, since the name may have been given to another file.
    require_fifo(fs::symlink_metadata(fifo)?)?;
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW | OFlag::O_NOCTTY;
    let pipe = OpenOptions::new().read(read).write(true).custom_flags(flags.bits()).open(fifo)?;
    require_fifo(pipe.metadata()?)?;
    Ok(pipe)
}
