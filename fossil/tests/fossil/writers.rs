//! Many of Fossil's commands give up at once when they meet another writer. Ours wait.

use std::path::Path;
use std::time::Duration;

use ocx2_fossil::*;

use crate::hub::*;

/// Runs `action` while another program holds the file's write lock for half a second.
pub fn beside_a_writer<T>(path: &Path, action: impl FnOnce() -> T) -> T {
    let writer = rusqlite::Connection::open(path).unwrap();
    writer.busy_timeout(Duration::from_secs(30)).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            std::thread::sleep(Duration::from_millis(500));
            writer.execute_batch("COMMIT").unwrap();
        });
        action()
    })
}

#[test]
fn a_clone_takes_a_pull_and_a_write_beside_another_writer() {
    on_both(|hub| {
        let (server, bot, path) = (hub.serve(), hub.sender("bot"), hub.file("clone.fossil"));
        clone(&server.url, &bot, &path).unwrap();
        let (pulled, written) = (hub.send(comment("pulled", 0)), comment_bytes("written", 1));
        let names = [pulled, hash(&written)];
        let pulling = beside_a_writer(&path, || pull(&path, &server.url, &bot));
        let writing = beside_a_writer(&path, || push_unchecked(&path, "bot", &[written]));
        assert_eq!([pulling, writing], [Ok(()), Ok(())]);
        let copy = Repository::open(&path).unwrap();
        assert!(names.iter().all(|name| copy.arrival(name).unwrap().is_some()));
    });
}

#[test]
fn the_journal_mode_changes_beside_another_writer() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hub.fossil");
    program::create_repository(&path, "admin", "Test").unwrap();
    assert_eq!(beside_a_writer(&path, || program::use_wal(&path)), Ok(()));
}

#[test]
fn a_log_that_is_in_use_is_emptied_afterwards() {
    let hub = Hub::new();
    let file = rusqlite::Connection::open(&hub.path).unwrap();
    file.execute_batch("CREATE TABLE erased(text)").unwrap();
    file.busy_timeout(Duration::ZERO).unwrap();
    assert_eq!(beside_a_writer(&hub.path, || empty_log(&file)), Ok(()));
    assert_eq!(hub.file("hub.fossil-wal").metadata().unwrap().len(), 0);
}
