//! What the caller and the sandbox's init say to each other, over one Unix socket.
//!
//! The caller sends one [`Order`]. Init replies with a `Result<()>`, which on success carries the descriptors of
//! [`Handles`], and later sends one [`Outcome`]. Secrets travel here, never in arguments.
//!
//! Over a second socket, [`Handles::loopback`], the caller asks for sockets of the sandbox's own network.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Io;
use crate::file_rules::Grant;

/// The kernel's bound on descriptors in one message.
const MOST_DESCRIPTORS: usize = 253;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS));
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
    /// A pidfd, which stands for init in any namespace and even after its number is reused.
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
        let single = vec![self.init, self.proc, self.loopback];
        [single, self.scratch, self.listeners, self.streams].into_iter().flatten().collect()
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
        let borrowed = Vec::from_iter(descriptors.iter().map(AsFd::as_fd));
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !control.push(SendAncillaryMessage::ScmRights(&borrowed)) {
            return Err(io::Error::other("there are too many descriptors"));
        }
        sent = sendmsg(socket, &[IoSlice::new(&frame)], &mut control, SendFlags::NOSIGNAL)?;
    }
    socket.write_all(&frame[sent..])
}

pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let (mut header, mut space) = ([0; 8], [MaybeUninit::uninit(); CONTROL_BYTES]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut header)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptors = match control.drain().next() {
        _ if received.flags.contains(ReturnFlags::CTRUNC) => {
            return Err(io::Error::other("this process may open no more files"));
        }
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    socket.read_exact(&mut header[received.bytes..])?;
    let length = u64::from_le_bytes(header);
    if length > MOST_BYTES as u64 {
        return Err(io::Error::other("the command and its environment are too long"));
    }
    let mut body = vec![0; length as usize];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, descriptors))
}
