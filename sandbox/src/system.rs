//! The base system that every sandbox gets.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::error::{Attempt, Result};
use crate::layout::Layout;

pub(crate) const INSIDE_ID: &str = "1000";
pub(crate) const HOSTNAME: &str = "sandbox";

const TOP: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// The parts of /etc that programs need. Files that may hold a token (npmrc, pip.conf, gitconfig) are not here.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates/extracted",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/ca-bundle.pem",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "timezone",
];
/// Entries of /etc whose names carry a version or an architecture.
const ETC_PREFIXES: &[&str] = &["java", "ld-musl-"];
/// Where programs that are installed under /usr keep settings that may hold a token.
const SETTINGS_IN_USR: &[&str] = &[
    "/usr/etc/npmrc",
    "/usr/etc/yarnrc",
    "/usr/local/etc/gemrc",
    "/usr/local/etc/gitconfig",
    "/usr/local/etc/npmrc",
    "/usr/local/etc/yarnrc",
    "/usr/local/pip.conf",
    "/usr/local/share/.npmrc",
    "/usr/local/share/.yarnrc",
    "/usr/pip.conf",
];
const RESOLVER: &[&str] = &["/etc/resolv.conf", "/etc/gai.conf", "/etc/host.conf"];

impl Layout {
    pub(crate) fn add_system(&mut self, user: &str, home: &Path, host_network: bool) -> Result<()> {
        let entries = fs::read_dir("/etc").into_iter().flatten().flatten().map(|it| it.file_name());
        let is_versioned = |name: &OsString| {
            ETC_PREFIXES.iter().any(|it| name.as_bytes().starts_with(it.as_bytes()))
        };
        let names = ETC.iter().map(OsString::from).chain(entries.filter(is_versioned));
        let etc = names.map(|name| Path::new("/etc").join(name));
        for path in TOP.iter().map(PathBuf::from).chain(etc) {
            self.mirror(&path);
        }
        SETTINGS_IN_USR.iter().try_for_each(|path| self.show_empty(Path::new(path)))?;

        // A database server that a test starts expects the folders that its distribution made for it.
        self.options("--symlink ../run /var/run --symlink ../tmp /run/postgresql");
        self.options("--dir /var/log/postgresql");

        let mut hosts =
            format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost ip6-loopback\n");
        if host_network {
            RESOLVER.iter().for_each(|path| self.mirror(Path::new(path)));
            hosts += &fs::read_to_string("/etc/hosts").unwrap_or_default();
        } else {
            // `localhost` then has both addresses, with the one that most servers listen on first.
            self.write("/etc/host.conf", "multi on\n")?;
            self.write("/etc/gai.conf", "precedence ::ffff:0:0/96 100\n")?;
        }
        // A colon or a line break would start another field or another user.
        let field = |text: &str| text.replace([':', '\n', '\0'], "_");
        let (user, home) = (field(user), field(&home.to_string_lossy()));
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let nobody = "nobody:x:65534:65534::/nonexistent:/bin/false";
        let own = format!("{user}:x:{INSIDE_ID}:{INSIDE_ID}::{home}:{shell}");
        self.write("/etc/passwd", &format!("{own}\n{nobody}\n"))?;
        self.write("/etc/group", &format!("{user}:x:{INSIDE_ID}:\nnogroup:x:65534:\n"))?;
        self.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")?;
        self.write("/etc/hosts", &hosts)
    }

    /// Shows a public part of the host at its own name, if the host has it.
    fn mirror(&mut self, path: &Path) {
        let Ok(found) = fs::metadata(path) else { return };
        if found.mode() & 0o004 == 0 {
            return;
        }
        // Links and copies cost far less than mounts.
        let target = path.is_symlink().then(|| fs::canonicalize(path).ok()).flatten();
        if let Some(target) = target.filter(|target| target.starts_with("/usr")) {
            self.push(&[&"--symlink", &target, &path]);
        } else if found.is_dir() {
            self.push(&[&"--ro-bind", &path, &path]);
        } else if let Ok(file) = File::open(path) {
            self.copy(file, "0444", path);
        }
    }

    /// Covers a file of the host's /usr, if it has one there, with an empty one.
    fn show_empty(&mut self, path: &Path) -> Result<()> {
        let real = path.is_file().then(|| fs::canonicalize(path).ok()).flatten();
        if let Some(real) = real.filter(|real| real.starts_with("/usr")) {
            let empty = file_in_memory("")?;
            let descriptor = empty.as_raw_fd().to_string();
            self.push(&[&"--perms", &"0444", &"--ro-bind-data", &descriptor, &real]);
            self.files.push(empty);
        }
        Ok(())
    }

    fn write(&mut self, path: &str, text: &str) -> Result<()> {
        self.copy(file_in_memory(text)?, "0444", Path::new(path));
        Ok(())
    }
}

fn file_in_memory(text: &str) -> Result<File> {
    let memory = memfd_create("ocx2", MFdFlags::MFD_CLOEXEC).trying_to("make a file in memory")?;
    let mut file = File::from(memory);
    let written = file.write_all(text.as_bytes()).and_then(|()| file.rewind());
    written.trying_to("write a file in memory").map(|()| file)
}
