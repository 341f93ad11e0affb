//! What the caller and the sandbox's init say to each other, over one Unix socket.
//!
//! The caller sends one [`Order`]. Init replies with a `Result<()>`, which on success carries the descriptors of
//! [`Handles`], and later sends one [`Outcome`]. Secrets travel here, never in arguments.
//!
//! Over a second socket, [`Handles::loopback`], the caller asks for sockets of the sandbox's own network.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Io;
use crate::file_rules::Grant;

/// The kernel's bound on descriptors in one message.
const MOST_DESCRIPTORS: usize = 253;
pub(crate) const MOST_LISTENERS: usize = 200;
/// More than `execve` takes as arguments and environment together.
const MOST_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub workdir: PathBuf,
    pub io: Io,
    pub listen: Vec<u16>,
    pub grants: Vec<(PathBuf, Grant)>,
    /// Folders whose files take memory.
    pub scratch: Vec<PathBuf>,
    /// Inherited descriptors; writing `0` to one joins a cgroup.
    pub cgroups: Vec<RawFd>,
    pub most_tasks: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Outcome {
    Exited(i32),
    NotStarted(String),
}

/// What init opens inside the sandbox for the caller.
pub(crate) struct Handles {
    pub init: OwnedFd,
    pub proc: OwnedFd,
    /// Init answers each `bool` here with a new TCP socket, which is for IPv6 if the `bool` was true.
    pub loopback: OwnedFd,
    pub scratch: Vec<OwnedFd>,
    pub listeners: Vec<OwnedFd>,
    /// Input, output and errors; or a terminal's master three times, for input, output and resizing.
    pub streams: Vec<OwnedFd>,
}

impl Handles {
    pub fn into_list(self) -> Vec<OwnedFd> {
        [self.init, self.proc, self.loopback]
            .into_iter()
            .chain(self.scratch)
            .chain(self.listeners)
            .chain(self.streams)
            .collect()
    }

    pub fn from_list(list: Vec<OwnedFd>, order: &Order) -> Option<Self> {
        let mut list = list.into_iter();
        let handles = Self {
            init: list.next()?,
            proc: list.next()?,
            loopback: list.next()?,
            scratch: list.by_ref().take(order.scratch.len()).collect(),
            listeners: list.by_ref().take(order.listen.len()).collect(),
            streams: list.collect(),
        };
        (handles.streams.len() == 3).then_some(handles)
    }
}

pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[OwnedFd],
) -> io::Result<()> {
    let mut frame = vec![0; 8];
    serde_json::to_writer(&mut frame, message)?;
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());
    let mut sent = 0;
    if !descriptors.is_empty() {
        let numbers: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = [ControlMessage::ScmRights(&numbers)];
        sent = sendmsg::<()>(
            socket.as_raw_fd(),
            &[IoSlice::new(&frame)],
            &rights,
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
    }
    socket.write_all(&frame[sent..])
}

pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; 8];
    let mut space = nix::cmsg_space!([RawFd; MOST_DESCRIPTORS]);
    let mut descriptors = Vec::new();
    let received = loop {
        let mut parts = [IoSliceMut::new(&mut header)];
        let message = match recvmsg::<()>(
            socket.as_raw_fd(),
            &mut parts,
            Some(&mut space),
            MsgFlags::MSG_CMSG_CLOEXEC,
        ) {
            Err(Errno::EINTR) => continue,
            other => other?,
        };
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(numbers) = control {
                // SAFETY: the kernel has just made these descriptors for this process, and nothing else owns them.
                descriptors.extend(
                    numbers.into_iter().map(|number| unsafe { OwnedFd::from_raw_fd(number) }),
                );
            }
        }
        break message.bytes;
    };
    socket.read_exact(&mut header[received..])?;
    let length = u64::from_le_bytes(header);
    if length > MOST_BYTES as u64 {
        return Err(io::Error::other("the command and its environment are too long"));
    }
    let mut body = vec![0; length as usize];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, descriptors))
}
