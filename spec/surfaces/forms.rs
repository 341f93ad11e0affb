//! Fossil's own forms, while agents write to the hub.

use std::process::Command;
use std::time::{Duration, Instant};

use super::{Visitor, answer_to};
use crate::support::{World, eventually, form_token, run};

impl Visitor<'_> {
    /// Submits one of Fossil's forms as a browser does. `kind` is `curl`'s option for a field.
    fn submitting(&self, page: &str, kind: &str, fields: &[&str]) -> Command {
        let token = format!("csrf={}", form_token(&self.fetch("/tktnew", &[]).1));
        let mut curl = self.curl(page);
        curl.args(["--compressed", "-e", &format!("{}{page}", self.url), kind, &token]);
        curl.args(fields.iter().flat_map(|field| [kind, field]));
        curl
    }

    fn submit(&self, page: &str, kind: &str, fields: &[&str]) -> (u16, String) {
        answer_to(&mut self.submitting(page, kind, fields))
    }
}

/// Holds the hub's write lock until it is dropped.
fn writing(world: &World) -> rusqlite::Connection {
    let writer = rusqlite::Connection::open(world.hub()).unwrap();
    writer.busy_timeout(Duration::from_secs(60)).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    writer
}

/// Whether the server is still answering a client that has left. Its socket is in `CLOSE_WAIT` then.
fn has_abandoned_request(url: &str) -> bool {
    let port: u16 = url.rsplit(':').next().unwrap().parse().unwrap();
    let own = format!(":{port:04X}");
    std::fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        matches!(fields[..], [_, local, _, "08", ..] if local.ends_with(&own))
    })
}

#[test]
fn a_form_that_meets_another_writer_is_stored_once() {
    for world in [World::new(), World::new().on_newest_fossil()] {
        let record = world.ticket("Busy");
        let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
        let post = ["title=Talk", "content=Hello", "mimetype=text/plain", "submit=1"];
        // The first post makes the forum's table, and that alone would wait.
        assert_eq!(boss.submit("/forume1", "-d", &post).0, 302);
        world.write("big.txt", "a line\n".repeat(300_000));
        let forms: [(String, &str, &[&str]); 3] = [
            ("/forume1".into(), "-d", &post),
            (format!("/tktedit/{record}"), "-d", &["icomment=Hello", "username=boss", "submit=1"]),
            (format!("/attachadd?tkt={record}"), "-F", &["f=@big.txt", "ok=1"]),
        ];
        let events = || world.sql("SELECT type FROM event").len();
        for (page, kind, fields) in forms {
            let (before, writer) = (events(), writing(&world));
            let (status, said) = std::thread::scope(|scope| {
                let submitted = scope.spawn(|| boss.submit(&page, kind, fields));
                std::thread::sleep(Duration::from_millis(700));
                drop(writer);
                submitted.join().unwrap()
            });
            assert_eq!((status, events()), (302, before + 1), "{page}: {said}");
        }
        assert_eq!(world.entries(&record), ["Hello"]);
    }
}

#[test]
fn a_form_whose_sender_has_left_is_not_sent_again() {
    let world = World::new();
    let record = world.ticket("Impatient");
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    let (page, writer) = (format!("/tktedit/{record}"), writing(&world));
    let fields = ["icomment=Twice", "username=boss", "submit=1"];
    let mut gives_up = boss.submitting(&page, "-d", &fields);
    run(gives_up.args(["-m", "1"]), b"").exits(28);
    let left = Instant::now();
    // Longer than the longest pause between two tries.
    let some_tries = || std::thread::sleep(Duration::from_secs(2));
    some_tries();
    // A try that began before the sender left would be stored if the lock went first.
    eventually("the last try", || !has_abandoned_request(&boss.url));
    assert!(left.elapsed() < Duration::from_secs(30), "it tried until its patience ran out");
    drop(writer);
    assert_eq!(boss.submit(&page, "-d", &fields).0, 302);
    some_tries();
    assert_eq!(world.entries(&record), ["Twice"]);
}

#[test]
fn people_who_comment_at_once_are_all_heard() {
    let world = World::new();
    let (record, url) = (world.ticket("Crowded"), world.up());
    let people = ["ann", "bob", "cyd", "dee"];
    let visitors = people.map(|name| Visitor::signed_in(&world, &url, name, "rwch"));
    std::thread::scope(|scope| {
        for (name, visitor) in people.iter().zip(&visitors) {
            let page = format!("/tktedit/{record}");
            scope.spawn(move || {
                for round in 0..10 {
                    let fields = [&format!("icomment={name}{round}"), "username=me", "submit=1"];
                    let (status, said) = visitor.submit(&page, "-d", &fields);
                    assert_eq!(status, 302, "{said}");
                }
            });
        }
    });
    let mut heard = world.entries(&record);
    heard.sort();
    let said = people.iter().flat_map(|name| (0..10).map(move |round| format!("{name}{round}")));
    assert_eq!(heard, said.collect::<Vec<_>>());
}

#[test]
fn any_other_refusal_of_a_form_comes_back_as_fossil_gave_it() {
    let world = World::new();
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    let sql = "CREATE UNIQUE INDEX closed ON rcvfrom(uid IS uid) WHERE rcvid >= ";
    let last = world.sql("SELECT '' || max(rcvid) FROM rcvfrom").remove(0);
    world.sql(&format!("{sql}{last}"));
    let (status, said) = boss.submit("/tktnew", "-d", &["title=No", "submit=1"]);
    assert!(status == 400 && said.contains("UNIQUE constraint failed"), "{said}");
    assert!(said.trim_end().ends_with("</html>"), "{said}");
}
