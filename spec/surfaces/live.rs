//! The live feed.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use super::{Running, Visitor, read_until};
use crate::support::World;

fn feed_of(visitor: &Visitor, record: &str) -> String {
    let page = visitor.fetch(&format!("/ext/ocx2/thread?record={record}"), &[]).1;
    page.split_once("data-feed=\"").unwrap().1.split('"').next().unwrap().replace("&amp;", "&")
}

#[test]
fn a_token_opens_one_record_for_one_login_that_may_still_check_in() {
    let world = World::new();
    let (record, other) = (world.ticket("One"), world.ticket("Other"));
    let ann = Visitor::signed_in(&world, &world.up(), "ann", "i");
    let feed = feed_of(&ann, &record);
    assert_eq!(ann.fetch(&feed.replace(&record, &other), &[]).0, 403);
    assert_eq!(ann.fetch(&feed.replace("login=ann", "login=boss"), &[]).0, 403);
    assert_eq!(ann.fetch(feed.split("&token").next().unwrap(), &[]).0, 403);

    let (_curl, mut events) = Running::start(&mut ann.curl(&feed));
    read_until(&mut events, ": open");
    world.post(&other, "Elsewhere");
    world.post(&record, "Here");
    assert!(!read_until(&mut events, "Here").contains("Elsewhere"));
    world.login("ann", "r");
    assert_eq!(ann.fetch(&feed, &[]).0, 403);
}

#[test]
fn a_feed_ends_at_sign_out_with_nothing_more_sent_and_its_token_is_void() {
    let world = World::new();
    let (record, url) = (world.ticket("One"), world.up());
    let ann = Visitor::signed_in(&world, &url, "ann", "i");
    let feed = feed_of(&ann, &record);
    let (mut curl, mut events) = Running::start(&mut ann.curl(&feed));
    read_until(&mut events, ": open");
    assert_eq!(ann.fetch("/login", &["-d", "out=Logout", "-e", &format!("{url}/login")]).0, 302);
    world.post(&record, "After she left");
    assert!(!std::io::read_to_string(events).unwrap().contains("After she left"));
    assert!(curl.0.wait().unwrap().success(), "the feed stayed open");
    assert_eq!(ann.fetch(&feed, &[]).0, 403);
}

#[test]
fn a_reader_that_never_reads_does_not_stall_a_turn() {
    let world = World::new();
    let (record, url) = (world.ticket("Loud"), world.up());
    let feed = feed_of(&Visitor::signed_in(&world, &url, "ann", "i"), &record);
    let mut idle = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    write!(idle, "GET {feed} HTTP/1.1\r\n\r\n").unwrap();
    let mut events = BufReader::new(idle);
    read_until(&mut events, ": open");
    let loud = "echo ready >&2; until [ -e ~/go ]; do sleep 0.05; done; \
        yes \"$(printf %0999d 0)\" | head -n 12000 >&2; echo Finished.";
    world.start(&record, loud, &[]);
    read_until(&mut events, "\"text\":\"ready");
    std::fs::write(world.place(&record, "bot").join("home/go"), "").unwrap();
    assert_eq!(world.ok(&["wait", &record])["text"], "Finished.");
    read_until(&mut events, "event: end");
}
