//! One `fossil http` for one request. It has no port, so nothing reaches it but through the front server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use ocx2_fossil::program::http_command;

use super::files::Guards;

/// As long as `fossil server` allows a request.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Fossil {
    /// The process's standard input and output.
    pub socket: UnixStream,
    process: Child,
    has_hung: bool,
}

impl Fossil {
    pub fn start(repository: &Path, extensions: &Path) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut command = http_command(repository, extensions);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok(Self { socket, process: command.spawn()?, has_hung: false })
    }

    /// Gives `client` the reply, with the guards' headers. `start` is what has been read of it.
    pub fn relay(&self, start: &[u8], guards: Guards, mut client: &TcpStream) -> io::Result<()> {
        let (mut reply, mut seen) = (BufReader::new(start.chain(&self.socket)), Vec::new());
        let status_bytes = reply.read_until(b'\n', &mut seen)?;
        if status_bytes == 0 {
            return Err(io::Error::other("Fossil ended without a reply"));
        }
        reply.by_ref().take(guards.bytes_to_see()).read_to_end(&mut seen)?;
        let (headers, (status, rest)) = (guards.headers(&seen), seen.split_at(status_bytes));
        client.write_all(&[status, headers.as_bytes(), rest, reply.buffer()].concat())?;
        io::copy(&mut reply.into_inner(), &mut client).map(drop)
    }

    /// Notes how the exchange ended, so that a process that has gone silent is killed.
    pub fn ended<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        self.has_hung = outcome.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
        outcome
    }
}

impl Drop for Fossil {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        if self.has_hung {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
