//! What the tests share: a hub of one's own, stock Fossil beside it, and a scripted model.

// Each area of the tests uses a part of it.
#![allow(dead_code)]

pub mod bench;
pub mod model;
mod ran;
mod stock;
mod world;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use ran::{Ran, run};
pub use stock::form_token;
pub use world::{CHECK, World, text};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_ocx2");

/// Waits for something that must come. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "never came: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Where `scripts/setup` puts the programs that Debian lacks.
pub fn tools() -> PathBuf {
    let cache = || Path::new(&std::env::var_os("HOME").unwrap()).join(".cache/ocx2-tools");
    std::env::var_os("OCX2_TOOLS").map_or_else(cache, PathBuf::from)
}

/// The processes whose command line holds `marker`.
pub fn processes_with(marker: &str) -> Vec<i32> {
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|it| it.file_name().to_str()?.parse().ok());
    let has_marker = |pid: &i32| {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).replace('\0', " ").contains(marker)
    };
    pids.filter(has_marker).collect()
}

pub fn kill(pid: i64) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), nix::sys::signal::SIGKILL)
        .unwrap();
}

/// An address on loopback where nothing listens, and that no other test is given.
///
/// Binding port 0 and letting go would not do: a child that another test is just starting can hold
/// the socket for a moment more, and the kernel can hand the port out again.
pub fn free_address() -> std::net::SocketAddr {
    static GIVEN: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    loop {
        let next = GIVEN.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        let port = 10_000 + (std::process::id() % 180 * 100 + next) % 18_000;
        let address = ([127, 0, 0, 1], port as u16).into();
        if std::net::TcpStream::connect(address).is_err() {
            return address;
        }
    }
}
