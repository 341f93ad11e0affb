//! A person's terminal, with one command running on it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};

use nix::fcntl::OFlag;
use nix::pty;
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::support::{PROGRAM, World, eventually};

pub struct Screen {
    master: Option<File>,
    slave: File,
    child: Child,
    /// All that it has been shown.
    pub shown: Vec<u8>,
}

impl Screen {
    pub fn open(world: &World, rows: u16, columns: u16, arguments: &[&str]) -> Self {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
        let master = pty::posix_openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
        let slave = options.open(pty::ptsname_r(&master).unwrap()).unwrap();
        resize(&slave, rows, columns);
        let copy = || slave.try_clone().unwrap();
        let mut command = world.program("env");
        command
            .args(["--default-signal=HUP", "setsid", "--ctty", PROGRAM, "-R", "hub.fossil"])
            .args(arguments);
        let child = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        Self { master: Some(OwnedFd::from(master).into()), slave, child, shown: Vec::new() }
    }

    pub fn has_shown(&mut self, words: &str) -> bool {
        if let Some(master) = &mut self.master {
            let _would_block = master.read_to_end(&mut self.shown);
        }
        String::from_utf8_lossy(&self.shown).contains(words)
    }

    #[track_caller]
    pub fn shows(&mut self, words: &str) {
        eventually(words, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let has_shown = self.has_shown(words);
            assert!(has_shown || !has_ended, "it ended without `{words}`");
            has_shown
        });
    }

    pub fn types(&mut self, keys: &str) {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        resize(&self.slave, rows, columns);
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.slave).unwrap().local_flags.contains(LocalFlags::ICANON)
    }

    /// Waits for the command's end, and gives its exit code unless a signal ended it.
    pub fn ends(&mut self) -> Option<i32> {
        eventually("its end", || {
            self.has_shown("");
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code()
    }

    /// Closes the window.
    pub fn hang_up(&mut self) {
        self.master = None;
        self.ends();
    }
}

fn resize(terminal: &File, rows: u16, columns: u16) {
    let size = ["rows", &rows.to_string(), "cols", &columns.to_string()];
    let status = Command::new("stty").args(size).stdin(terminal.try_clone().unwrap()).status();
    assert!(status.unwrap().success());
}

impl Drop for Screen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen: {:?}", String::from_utf8_lossy(&self.shown));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
