//! Escaping, deltas, names, globs and capabilities.

use std::fs;

use ocx2_fossil::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::hub::*;

const TEXT: &str = "([ \\\\\r\n\t\x0b\x0csnZW0]|[^\0]){0,30}";

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn any_text_round_trips(word in TEXT, text in TEXT, user in TEXT) {
        let (title, user) = (Some(word.clone()), user + "u");
        let post = ForumPost { date: at(0), user, title, text, ..Default::default() };
        for artifact in [Artifact::Forum(post), comment(&word, 0)] {
            let bytes = artifact.to_bytes().unwrap();
            prop_assert!((0..bytes.len()).all(|end| Artifact::parse(&bytes[..end]).is_none()));
            prop_assert_eq!(Artifact::parse(&bytes), Some(artifact));
        }
    }

    #[test]
    fn globs_match_as_in_sqlite(pattern in r"[ab/*?\[\]^]{1,6}|\[\^?[a-c]-[c-d]\]\*?", path in r"[abc/\]^]{0,4}") {
        let sql = rusqlite::Connection::open_in_memory().unwrap();
        let expected = sql.query_row("SELECT ? GLOB ?", [&path, &pattern], |row| row.get(0));
        prop_assert_eq!(Ok(Glob::parse(&pattern).matches(&path)), expected);
    }
}

#[test]
fn glob_lists_split_as_people_write_them() {
    let glob = Glob::parse("\u{feff}*.o, 'a b,c'\r\n\r\n# notes\ntarget/*\t\"x y\"");
    assert!(["src/a.o", "a b,c", "target/a/b", "x y"].iter().all(|path| glob.matches(path)));
    assert!(!["a", "notes", "a.oo", "target", ""].iter().any(|path| glob.matches(path)));
}

#[test]
fn what_fossil_would_drop_or_alter_is_refused() {
    let with_files = |names: &[&str]| {
        let files = names.iter().map(|&name| (name.to_owned(), plain(b""))).collect();
        Artifact::Checkin(Checkin { files, ..checkin("c", &[], vec![]) })
    };
    let tagged = |name: &str, target| {
        let tags = vec![tag(TagKind::Add, name, target, None)];
        Artifact::Control(Control { date: at(0), user: "bot".into(), tags })
    };
    let (user, target) = (|| "bot".to_owned(), ticket());
    let mut refused = vec![
        comment("a\0b", 0),
        with_files(&["a", "a/b"]),
        tagged("cafe", Some(&target)),
        tagged("ci", None),
        tagged("ci", Some("abcd")),
        Artifact::Checkin(Checkin::default()),
        Artifact::Forum(ForumPost { user: user(), ..Default::default() }),
        Artifact::Wiki(WikiPage { user: user(), name: "a  b".into(), ..Default::default() }),
        Artifact::Ticket(TicketChange { user: user(), ticket: ticket(), ..Default::default() }),
    ];
    let names = ["", "/a", "a/", "a//b", "../a", "a/./b", "a\\b", "a/_fossil_", ".FSLCKOUT-wal"];
    refused.extend(names.map(|name| with_files(&[name])));
    for artifact in refused {
        assert_eq!(artifact.to_bytes().unwrap_err().kind, ErrorKind::BadInput, "{artifact:?}");
    }
    assert_eq!(check_file_name("..a/.fslckout-notes"), Ok(()));
}

#[test]
fn a_cut_or_changed_delta_is_refused() {
    on_both(|hub| {
        let source: String = (0..50).map(|line| format!("line {line}\n")).collect();
        let target = source.replace("line 25", "something else");
        fs::write(hub.file("tree/source"), &source).unwrap();
        fs::write(hub.file("tree/target"), &target).unwrap();
        hub.stock(&["test-delta-create", "source", "target", "delta"]);
        let (source, delta) = (source.as_bytes(), fs::read(hub.file("tree/delta")).unwrap());
        assert_eq!(apply_delta(source, &delta).unwrap(), target.as_bytes());
        assert_eq!(apply_delta(&source[..100], &delta), None);
        for at in 0..delta.len() {
            assert_eq!(apply_delta(source, &delta[..at]), None);
            let mut changed = delta.clone();
            changed[at] ^= 1;
            assert_eq!(apply_delta(source, &changed), None);
        }
        for huge in ["~~~~~~~~~~~~~~~\n", "~~~~\n~~~~~~~~~~@~~~~~~~~~~,", "1\n~~~~~~~~~~:"] {
            assert_eq!(apply_delta(source, huge.as_bytes()), None);
        }
    });
}

#[test]
fn hashes_are_told_apart_by_length() {
    assert!(hash_matches("a9993e364706816aba3e25717850c26c9cd0d89d", b"abc"));
    assert!(hash(b"abc").starts_with("3a985da74fe225b2") && hash_matches(&hash(b"abc"), b"abc"));
    assert!(!hash_matches(&hash(b"abc")[..40], b"abc") && !hash_matches("", b""));
}

#[test]
fn capabilities_are_those_that_fossil_grants() {
    on_both(|hub| {
        let server = hub.serve();
        let cookie = web_login(&server.url, "bot", "pass word&").unwrap();
        program::set_setting(&hub.path, "test_env_enable", Some("1")).unwrap();
        program::set_capabilities(&hub.path, "nobody", "").unwrap();
        program::set_capabilities(&hub.path, "anonymous", "h").unwrap();
        for letters in "abcefgijklmnopqrstuvwxyz234567ACD".chars().map(String::from) {
            program::set_capabilities(&hub.path, "bot", &letters).unwrap();
            let page = server.page(&cookie, "test_env");
            let granted = page.split("capabilities = ").nth(1).unwrap().split('<').next().unwrap();
            let ours = hub.repository.login("bot").unwrap().unwrap().capabilities;
            for letter in "abcefghijklmnopqrstwxyz234567ACD".chars() {
                assert_eq!(ours.has(letter), granted.contains(letter), "{letter} from {letters}");
            }
            assert_eq!(serde_json::from_value(ours.to_string().into()).ok(), Some(ours));
        }
    });
}
