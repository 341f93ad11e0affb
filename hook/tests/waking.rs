//! The wake pipe, the watcher and the hook's body.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use ocx2_fossil::{Artifact, Cursor, Endpoint, Repository, Sender, WikiPage, program};
use ocx2_hook::{Wake, Watcher, hand_on, poke};

const NOW: Option<Duration> = Some(Duration::ZERO);
const LONG: Option<Duration> = Some(Duration::from_secs(60));

#[test]
fn pokes_reach_only_a_listener_and_never_block() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("wake");
    assert!(!poke(&fifo));
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(!poke(&fifo));
    let wake = Wake::listen(&fifo).unwrap();
    assert!(!wake.wait(NOW).unwrap());
    (0..70_000).for_each(|_| wake.poke());
    assert!(poke(&fifo), "a full pipe has a listener");
    assert!(wake.wait(None).unwrap() && !wake.wait(NOW).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| poke(&fifo));
        assert!(wake.wait(LONG).unwrap());
    });
}

#[test]
fn nothing_but_a_pipe_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, fifo] = ["file", "link", "fifo"].map(|name| folder.path().join(name));
    fs::write(&file, "kept").unwrap();
    let _wake = Wake::listen(&fifo).unwrap();
    std::os::unix::fs::symlink(&fifo, &link).unwrap();
    assert!([&file, &link].iter().all(|path| !poke(path) && Wake::listen(path).is_err()));
    assert_eq!(fs::read(file).unwrap(), b"kept");
}

#[test]
fn the_hook_pokes_or_starts_and_takes_all_its_input() {
    const FIFO: &str = "OCX2_TEST_FIFO";
    if let Some(fifo) = std::env::var_os(FIFO) {
        return hand_on(fifo.as_ref(), || panic!("started, and failed"));
    }
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("wake");
    let starts = || {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "--exact", std::thread::current().name().unwrap()]);
        command.env(FIFO, &fifo).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let (began, mut hook) = (std::time::Instant::now(), command.spawn().unwrap());
        // More than a pipe holds, and never closed.
        let mut input = hook.stdin.take().unwrap();
        let written = input.write_all(&[b'x'; 100_000]);
        assert!(written.is_ok() || began.elapsed().as_millis() >= 500, "it left without reading");
        let output = hook.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8_lossy(&output.stderr).contains("started")
    };
    assert!(starts());
    let wake = Wake::listen(&fifo).unwrap();
    assert!(!starts() && wake.wait(NOW).unwrap());
}

#[test]
fn the_watcher_sees_every_push_and_no_read() {
    for wal in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hub.fossil");
        program::create_repository(&path, "admin", "Test").unwrap();
        if wal {
            program::use_wal(&path).unwrap();
        }
        let watcher = Watcher::new(&path).unwrap();
        for _ in 0..3 {
            Repository::open(&path).unwrap().arrivals(&Cursor::default(), 9).unwrap();
        }
        fs::write(folder.path().join("other"), "text").unwrap();
        assert!(!watcher.wait(NOW).unwrap() && watcher.next_look().is_none());

        let repository = Repository::open(&path).unwrap();
        let secret = repository.sync_secret("admin").unwrap().unwrap();
        let project_code = repository.project_code().unwrap();
        let sender = Sender { login: "admin".into(), secret, project_code };
        for number in 0..10 {
            let (name, user) = (format!("page {number}"), "admin".into());
            let page = Artifact::Wiki(WikiPage { name, user, ..Default::default() });
            let (bytes, hub) = ([page.to_bytes().unwrap()], Endpoint::File(path.clone()));
            std::thread::scope(|scope| {
                scope.spawn(|| ocx2_fossil::push(&hub, &sender, &bytes).unwrap());
                while repository.arrival(&ocx2_fossil::hash(&bytes[0])).unwrap().is_none() {
                    assert!(watcher.wait(LONG).unwrap());
                }
            });
        }
    }
}

#[test]
fn after_a_write_the_watcher_looks_a_few_more_times_and_then_rests() {
    let file = tempfile::tempdir().unwrap();
    let path = file.path().join("hub.fossil");
    fs::write(&path, "").unwrap();
    let watcher = Watcher::new(&path).unwrap();
    fs::write(file.path().join("hub.fossil-wal"), "frame").unwrap();
    assert!(watcher.changed().unwrap());
    let mut looks = 0;
    while watcher.next_look().is_some() {
        assert!(watcher.wait(LONG).unwrap());
        looks += 1;
    }
    assert!((1..10).contains(&looks) && !watcher.changed().unwrap());
}

#[test]
fn the_watcher_does_not_rest_before_a_slow_writer_has_finished() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hub.fossil");
    let writer = rusqlite::Connection::open(&path).unwrap();
    writer.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    let watcher = Watcher::new(&path).unwrap();
    writer.execute_batch("CREATE TABLE entry(text); BEGIN IMMEDIATE").unwrap();
    // More looks than one write is owed.
    for _ in 0..11 {
        assert!(watcher.wait(LONG).unwrap() && watcher.next_look().is_some());
    }
    writer.execute_batch("ROLLBACK").unwrap();
    assert!(watcher.wait(LONG).unwrap() && watcher.next_look().is_none());
}
