//! A sandbox with a workspace under a private folder, and ways to run things in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ocx2_sandbox::{Access, Ending, Io, Limits, Mount, Process, Sandbox, Stream};

pub struct Bench {
    pub sandbox: Sandbox,
    folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub ending: Ending,
    pub out: String,
    pub err: String,
}

impl Bench {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        set_mode(folder.path(), 0o700);
        let env = [("PATH".into(), "/run/ocx2/bin:/usr/local/bin:/usr/bin:/bin".into())].into();
        let sandbox = Sandbox {
            env,
            workdir: "/work".into(),
            home: "/home/agent".into(),
            ..Sandbox::default()
        };
        let mut bench = Self { sandbox, folder };
        bench.mount(&bench.make_folder("work"), "/work", Access::ReadWrite);
        bench
    }

    pub fn with(limits: Limits) -> Self {
        let mut bench = Self::new();
        bench.sandbox.limits = limits;
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A folder that the sandbox's user owns.
    pub fn make_folder(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir(&path).unwrap();
        if let Some((uid, gid)) = ocx2_sandbox::host_owner() {
            std::os::unix::fs::chown(&path, Some(uid), Some(gid)).unwrap();
        }
        path
    }

    pub fn mount(&mut self, host: &Path, inside: impl Into<PathBuf>, access: Access) {
        self.sandbox.mounts.push(Mount { host: host.into(), inside: inside.into(), access });
    }

    pub fn start(&self, script: &str, io: Io) -> Process {
        self.sandbox.start(&words(&["sh", "-c", script]), io).unwrap()
    }

    pub fn run(&self, script: &str) -> Ran {
        finish(self.start(script, Io::Pipes))
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.ending, Ending::Exited(0), "{script}: {ran:?}");
        ran.out
    }

    #[track_caller]
    pub fn refuses(&self, script: &str, reason: &str) {
        let ran = self.run(script);
        assert!(ran.ending != Ending::Exited(0) && ran.err.contains(reason), "{script}: {ran:?}");
    }
}

pub fn finish(process: Process) -> Ran {
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let ending = process.wait(|stream, bytes| {
        if stream == Stream::Out { &mut out } else { &mut err }.extend(bytes)
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { ending: ending.unwrap(), out: text(&out), err: text(&err) }
}

pub fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The children of one of our processes, theirs and so on, as folders of /proc.
pub fn descendants(process: &Path) -> Vec<PathBuf> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children: Vec<PathBuf> = lists
        .collect::<String>()
        .split_whitespace()
        .map(|pid| Path::new("/proc").join(pid))
        .collect();
    children.into_iter().flat_map(|child| [descendants(&child), vec![child]].concat()).collect()
}

pub fn our_descendants() -> Vec<PathBuf> {
    descendants(Path::new("/proc/self"))
}
