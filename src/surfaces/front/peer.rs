//! Asks the kernel which account holds the other end of a loopback connection.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;

use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};

/// The request and its answer are described in `sock_diag(7)` and `linux/inet_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST_BYTES: u32 = 72;
/// Where an answer has its type, the socket's two ports, its owner and its inode.
const TYPE_AT: usize = 4;
const PORTS_AT: usize = 20;
const OWNER_AT: usize = 80;
const INODE_AT: usize = 84;

/// The user id of the client's socket, or `None` if the client has already closed it.
pub(super) fn owner_of(client: &TcpStream) -> io::Result<Option<u32>> {
    let (SocketAddr::V4(theirs), SocketAddr::V4(ours)) =
        (client.peer_addr()?, client.local_addr()?)
    else {
        return Ok(None);
    };
    let ports = [theirs.port().to_be_bytes(), ours.port().to_be_bytes()].concat();
    let (every_state, any_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &every_state,
        &ports,
        &theirs.ip().octets(),
        &[0; 12],
        &ours.ip().octets(),
        &[0; 12],
        &any_interface,
        &no_cookie,
    ];
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkSockDiag);
    let kernel = socket(family, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol)?;
    let mut answer = [0; 512];
    send(kernel.as_raw_fd(), &request.concat(), MsgFlags::empty())?;
    recv(kernel.as_raw_fd(), &mut answer, MsgFlags::MSG_DONTWAIT)?;
    let number = |at: usize| u32::from_ne_bytes([0, 1, 2, 3].map(|byte| answer[at + byte]));
    // When the connection is gone, the kernel may describe a listener on that port instead. And
    // it gives a socket that was closed, which has no inode, to root.
    let is_theirs = answer[TYPE_AT..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes())
        && answer[PORTS_AT..].starts_with(&ports)
        && number(INODE_AT) != 0;
    Ok(is_theirs.then(|| number(OWNER_AT)))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::owner_of;

    #[test]
    fn an_open_connection_has_an_owner_and_a_closed_one_has_none() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let accepted = listener.accept().unwrap().0;
        assert_eq!(owner_of(&accepted).unwrap(), Some(nix::unistd::geteuid().as_raw()));
        drop(client);
        // A child that another test is just starting holds the socket until it has started.
        let is_unowned = || owner_of(&accepted).unwrap().is_none();
        assert!(crate::base::threads::wait_until(std::time::Duration::from_secs(60), is_unowned));
    }
}
