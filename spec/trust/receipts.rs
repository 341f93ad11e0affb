//! `verify` and the second verifier, on stock clones that have been tampered with.

use std::collections::BTreeSet;

use ocx2_fossil::{Artifact, ForumPost, TicketChange};
use serde_json::{Value, json};

use super::FIX;
use crate::support::{Ran, World, run, text, tools};

/// A stranger's clone, made by stock Fossil and read with a node folder of its own.
pub struct Copy<'a> {
    world: &'a World,
    file: String,
}

impl<'a> Copy<'a> {
    pub fn of(world: &'a World) -> Self {
        let file = format!("copy-{}.fossil", ocx2::base::random::random_hex(4));
        world.fossil_in("", &["clone", "--no-open", "hub.fossil", &file]).exits(0);
        Self { world, file }
    }

    fn sql(&self, statement: &str) {
        let copy = rusqlite::Connection::open(self.world.path(&self.file)).unwrap();
        copy.execute_batch(statement).unwrap();
    }

    fn without(self, hash: &str) -> Self {
        self.sql(&format!("INSERT INTO shun(uuid) VALUES('{hash}')"));
        self.world.fossil_in("", &["rebuild", &self.file]).exits(0);
        self
    }

    /// Gives the artifact's hash.
    pub fn add(&self, artifact: Artifact) -> String {
        let bytes = artifact.to_bytes().unwrap();
        let hash = ocx2_fossil::hash(&bytes);
        ocx2_fossil::push_unchecked(&self.world.path(&self.file), "boss", &[bytes]).unwrap();
        hash
    }

    pub fn verify(&self, more: &[&str]) -> Ran {
        let mut command = self.world.command(&[&["verify", "-R", &self.file], more].concat());
        run(command.env("OCX2_HOME", self.world.path("stranger")).env("USER", "stranger"), b"")
    }

    /// Both verifiers find just these artifacts bad, and `verify` gives `words` as a reason.
    #[track_caller]
    pub fn has_bad(&self, root: &str, bad: &[&str], words: &str) {
        let (code, bad) =
            (i32::from(!bad.is_empty()), BTreeSet::from_iter(bad.iter().map(|it| it.to_string())));
        let ours = self.verify(&["--key", root]).exits(code).json();
        let with = |standing: &str| {
            let entries = ours["entries"].as_array().unwrap().iter();
            BTreeSet::from_iter(
                entries.filter(|it| it["standing"] == standing).map(|it| text(&it["entry"])),
            )
        };
        let named = ours["problems"].as_array().unwrap().iter().map(|it| text(&it["entry"]));
        assert_eq!(BTreeSet::from_iter(named), bad, "{ours:#}");
        assert!(ours["problems"].to_string().contains(words), "{ours:#}");

        let mut python = self.world.program(tools().join("trust-python/bin/python"));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/verify.py");
        let theirs = run(python.args([script, &self.file, root]), b"").exits(code);
        let said = |start| {
            BTreeSet::from_iter(
                theirs.out.lines().filter_map(|it| Some(it.strip_prefix(start)?[..64].to_owned())),
            )
        };
        assert_eq!(
            (said("BAD "), said("ok ")),
            (bad.clone(), &with("signed") - &bad),
            "{theirs:?}"
        );
    }
}

pub fn root_of(world: &World) -> String {
    text(&world.ok(&["init"])["key"])
}

fn artifact(world: &World, hash: &str) -> Artifact {
    Artifact::parse(world.fossil(&["artifact", hash]).as_bytes()).unwrap()
}

fn changed(world: &World, hash: &str, change: impl FnOnce(&mut TicketChange)) -> Artifact {
    let Artifact::Ticket(mut entry) = artifact(world, hash) else { panic!("{hash} is no comment") };
    change(&mut entry);
    Artifact::Ticket(entry)
}

fn reworded(world: &World, hash: &str, from: &str, to: &str) -> Artifact {
    changed(world, hash, |entry| {
        let comment = entry.fields.get_mut("icomment").unwrap();
        assert!(comment.contains(from), "{comment}");
        *comment = comment.replace(from, to);
    })
}

/// A ticket with three reports: a commit with bound calls, and two answers.
fn history(world: &World) -> (String, [Value; 3]) {
    let record = world.ticket("Receipts");
    let first = format!("{FIX}; ocx2 context >/dev/null; ocx2 report 'Fixed: é 😀 \\ \"it\"'");
    let reports = [&first, "echo Second", "echo Third"].map(|line| world.turn(&record, line, &[]));
    (record, reports)
}

#[test]
fn a_plain_clone_verifies_from_the_root_key_alone() {
    let world = World::new();
    let (root, (record, reports)) = (root_of(&world), history(&world));
    world.post(&record, "A plain entry");
    let tick = ["--set", r#"subscriptions=[{"schedule": "1s"}]"#];
    let timed = world.ticket("Scheduled");
    world.start(&timed, "true", &tick);
    world.await_reports(&timed, 2);
    world.ok(&["stop", &timed, "bot"]);
    let copy = Copy::of(&world);
    copy.has_bad(&root, &[], "");

    let seen = copy.verify(&[&record[..10]]).exits(0).json();
    let entries = seen["entries"].as_array().unwrap().iter();
    let who: Vec<_> =
        entries.map(|it| format!("{} {} {}", it["kind"], it["by"], it["standing"])).collect();
    assert_eq!(who, [r#""run" "boss" "signed""#, r#""report" "bot" "signed""#].repeat(3));
    assert_eq!((&seen["root"], &seen["on_hub"]), (&json!(root), &json!(false)));

    let log = &reports[0]["attachments"].as_array().unwrap().last().unwrap();
    let calls = world.fossil(&["artifact", &text(&log["hash"])]);
    assert!(
        reports[0]["calls"].is_string() && calls.lines().count() == 2 && calls.contains("Fixed"),
        "{calls}"
    );

    let another_root = text(&world.ok(&["node"])["key"]);
    assert_eq!(
        copy.verify(&[&record, "--key", &another_root]).exits(1).json()["problems"]
            .as_array()
            .unwrap()
            .len(),
        6
    );
    copy.verify(&["--key", "not a key"]).fails(2, "Ed25519");
}

#[test]
fn each_kind_of_tampering_is_named_by_both_verifiers() {
    let world = World::new();
    let (root, (record, reports), other) =
        (root_of(&world), history(&world), world.ticket("Other"));
    let [first, second, third] = reports.each_ref().map(|report| text(&report["entry"]));
    let replaced = |hash: &str, with: Artifact, words: &str| {
        let copy = Copy::of(&world).without(hash);
        copy.has_bad(&root, &[&copy.add(with)], words);
    };
    replaced(&third, reworded(&world, &third, "Third\n\n", "Other\n\n"), "text");
    replaced(&third, reworded(&world, &third, "\"answered\"", "\"committed\""), "altered");
    replaced(&third, reworded(&world, &third, "\"receipt\"", "\"x-gone\""), "no receipt");
    let an_hour = jiff::SignedDuration::from_hours(1);
    replaced(&third, changed(&world, &third, |entry| entry.date -= an_hour), "reordered");

    Copy::of(&world).without(&second).has_bad(&root, &[&third], &second);
    Copy::of(&world).without(&text(&reports[0]["checkin"])).has_bad(&root, &[&first], "check-in");
    Copy::of(&world).without(&text(&reports[1]["run"])).has_bad(&root, &[&second], "its run");
    // As the manual says, only the hub can show this.
    Copy::of(&world).without(&third).has_bad(&root, &[], "");

    let (copy, run) = (Copy::of(&world), text(&reports[0]["run"]));
    let replays = [
        changed(&world, &first, |entry| entry.ticket = other.clone()),
        changed(&world, &run, |entry| entry.ticket = other.clone()),
        changed(&world, &run, |entry| entry.user = "ann".into()),
        changed(&world, &run, |entry| entry.date += an_hour),
        changed(&world, &second, |entry| entry.date += an_hour),
    ];
    let replays = replays.map(|replay| copy.add(replay));
    copy.has_bad(&root, &replays.each_ref().map(String::as_str), "replay");
    let said = world.plain(&["verify", &record, "-R", &copy.file]).exits(1).out;
    assert!(said.contains(&format!("BAD {}", replays[4])) && !said.contains(&replays[0]), "{said}");
}

#[test]
fn bytes_changed_under_their_old_name_are_found() {
    let world = World::new();
    let record = world.ticket("Stored");
    let entry = text(&world.turn(&record, FIX, &[])["entry"]);
    let (copy, [old, new]) =
        (Copy::of(&world), ["41\n", "42\n"].map(|it| ocx2_fossil::hash(it.as_bytes())));
    world.fossil_in("", &["rebuild", "--noindex", &copy.file]).exits(0);
    copy.sql(&format!("UPDATE blob SET content = (SELECT content FROM blob WHERE uuid = '{old}') WHERE uuid = '{new}'"));
    let problems = copy.verify(&[]).exits(1).json()["problems"].take();
    assert!(
        problems[0]["entry"] == entry && text(&problems[0]["why"]).contains("changed file"),
        "{problems}"
    );
}

#[test]
fn a_last_report_overwritten_in_the_file_is_named() {
    let world = World::new();
    let (root, record) = (root_of(&world), world.ticket("Overwritten"));
    let entry = text(&world.turn(&record, "echo Do not ship", &[])["entry"]);
    let (copy, stored) = (Copy::of(&world), world.fossil(&["artifact", &entry]));
    world.write("altered", stored.replace("not", "now"));
    let overwrite = format!(
        "UPDATE blob SET content = compress(readfile('altered')) WHERE uuid = '{entry}';
         DELETE FROM delta WHERE rid = (SELECT rid FROM blob WHERE uuid = '{entry}')"
    );
    world.fossil_in("", &["sql", "-R", &copy.file, &overwrite]).exits(0);
    copy.has_bad(&root, &[&entry], "altered");
}

#[test]
fn an_edit_of_a_report_in_a_thread_is_named() {
    let world = World::new();
    let root = root_of(&world);
    let record = text(&world.ok(&["create", "--thread", "--title", "Plan"])["record"]);
    let entry = text(&world.turn(&record, "echo Do not ship", &[])["entry"]);
    let copy = Copy::of(&world);
    copy.has_bad(&root, &[], "");
    let Artifact::Forum(post) = artifact(&world, &entry) else { panic!("{entry} is no post") };
    let (text, edit_of, date) = ("Ship it".into(), Some(entry.clone()), jiff::Timestamp::now());
    copy.add(Artifact::Forum(ForumPost { text, edit_of, date, ..post }));
    copy.has_bad(&root, &[&entry], "edit");
}

#[test]
fn an_unsigned_run_is_vouched_for_by_the_hub_and_unverified_on_a_clone() {
    let world = World::new();
    let record = world.ticket("By hand");
    let run = world.ok(&["start", &record, "bot", "--program", "true", "--dry-run"]).to_string();
    world.fossil(&["ticket", "change", &record, "icomment", &run]);
    assert_eq!(
        Copy::of(&world).verify(&[]).exits(0).json()["entries"][0]["standing"],
        "unverified"
    );
    let other = world.ticket("Pushed");
    world.comment_as("boss", &other, &run);
    assert_eq!(world.ok(&["verify", &other])["entries"][0]["standing"], "hub");
}

#[test]
fn the_second_verifier_passes_its_linter_and_type_checker() {
    let (world, script) =
        (World::empty(), concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/verify.py"));
    for line in [
        &["ruff", "check", "--line-length=100", "--select=E,F,B,I,UP,ANN"][..],
        &["mypy", "--strict"],
    ] {
        let mut tool = world.program(tools().join("trust-python/bin").join(line[0]));
        run(tool.args(&line[1..]).arg(script), b"").exits(0);
    }
}
