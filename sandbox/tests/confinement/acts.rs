//! What the test program does when a case runs it, in a sandbox or as a caller to be killed.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};
use ocx2_sandbox::{Io, Limits, Sandbox};

use crate::support::words;

pub fn perform(act: &[&str]) {
    match *act {
        ["tcp", port] => {
            relay(std::net::TcpStream::connect(("127.0.0.1", port.parse().unwrap())).unwrap())
        }
        ["unix", path] => relay(UnixStream::connect(path).unwrap()),
        ["abstract", name] => {
            relay(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap())
        }
        ["hold", mebibytes, seconds] => {
            let held = std::hint::black_box(vec![1u8; mebibytes.parse::<usize>().unwrap() << 20]);
            std::thread::sleep(Duration::from_secs(seconds.parse().unwrap()));
            drop(held);
        }
        ["spin", milliseconds] => {
            let enough = Duration::from_millis(milliseconds.parse().unwrap());
            while Duration::from(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).unwrap()) < enough
            {
            }
        }
        ["calls"] => try_calls(),
        ["caller"] => {
            println!("starting");
            let sandbox = Sandbox {
                limits: Limits { processes: Some(20), ..Limits::default() },
                ..Sandbox::default()
            };
            let script = words(&["/bin/sh", "-c", "setsid sleep 100 & echo running; sleep 100"]);
            let process = sandbox.start(&script, Io::Pipes).unwrap();
            process.wait(|_, bytes| std::io::stdout().write_all(bytes).unwrap()).unwrap();
        }
        ["replaced"] => {
            let program = std::env::current_exe().unwrap();
            std::fs::remove_file(&program).unwrap();
            std::fs::write(&program, "another version").unwrap();
            print!("{}", crate::support::Bench::new().output("ocx2 --act spin 0 && echo same"));
        }
        _ => panic!("unknown act {act:?}"),
    }
}

fn relay(mut stream: impl Read) {
    std::io::copy(&mut stream, &mut std::io::stdout()).unwrap();
}

/// Makes harmless calls that the filter must refuse. Without it each would succeed or fail with another error.
fn try_calls() {
    let wide_request = libc::TIOCSTI as i64 | 1 << 32;
    let calls: &[(&str, i64, [i64; 3], Errno)] = &[
        ("typing", libc::SYS_ioctl, [-1, libc::TIOCSTI as i64, 0], Errno::EPERM),
        ("typing, high bits set", libc::SYS_ioctl, [-1, wide_request, 0], Errno::EPERM),
        ("console", libc::SYS_ioctl, [-1, libc::TIOCLINUX as i64, 0], Errno::EPERM),
        ("user namespace", libc::SYS_unshare, [libc::CLONE_NEWUSER.into(), 0, 0], Errno::EPERM),
        ("clone3", libc::SYS_clone3, [0; 3], Errno::ENOSYS),
        ("io_uring", libc::SYS_io_uring_setup, [0; 3], Errno::ENOSYS),
        ("keyring", libc::SYS_keyctl, [-1, 0, 0], Errno::EPERM),
        ("mount", libc::SYS_mount, [0; 3], Errno::EPERM),
        ("setns", libc::SYS_setns, [-1, 0, 0], Errno::EPERM),
        (
            "vsock",
            libc::SYS_socket,
            [libc::AF_VSOCK.into(), libc::SOCK_STREAM.into(), 0],
            Errno::EAFNOSUPPORT,
        ),
        (
            "netlink",
            libc::SYS_socket,
            [libc::AF_NETLINK.into(), libc::SOCK_RAW.into(), 16],
            Errno::EAFNOSUPPORT,
        ),
    ];
    for (name, call, [first, second, third], expected) in calls {
        // SAFETY: every pointer among these arguments is null.
        let result = unsafe { libc::syscall(*call, *first, *second, *third, 0i64, 0i64) };
        assert_eq!(Errno::result(result), Err(*expected), "{name}");
    }
    assert!(nix::ifaddrs::getifaddrs().unwrap().any(|interface| interface.interface_name == "lo"));
}
