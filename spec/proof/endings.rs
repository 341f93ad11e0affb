//! `land` and `terminate` are killed at each fault point, and run again.

use ocx2_fossil::Repository;

use super::checker::{self, AGENT};
use super::half_done::install_as_fossil;
use super::kills::{self, Point, Victim};
use crate::support::{World, text};

/// A unit with a passed check-in and uncommitted work, and a trunk that has moved since.
struct Work {
    world: World,
    record: String,
    checkin: String,
    trunk: String,
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Land,
    Terminate,
}

impl Work {
    fn new() -> Self {
        let world = checker::world();
        let record = world.ticket("Ending");
        world.turn(&record, "true", &[]);
        world.post(&record, "add one");
        let report = world.turn(&record, AGENT, &[]);
        let checkin = text(&report["checkin"]);
        world.turn(&record, "echo unsaved > leftover; false", &[]);
        world.ok(&["audit", &checkin, "pass", "Fine."]);
        let trunk = checker::commit_by_hand(&world, &text(&report["base"]));
        kills::watch(&world);
        Self { world, record, checkin, trunk }
    }

    fn line(&self, ending: Ending) -> Vec<&str> {
        match ending {
            Ending::Land => vec!["land", &self.checkin],
            Ending::Terminate => vec!["terminate", &self.record, "bot"],
        }
    }

    /// Runs it again after a kill, and requires all that one clean run leaves.
    fn finish(&self, ending: Ending, after: &str) {
        let Self { world, record, .. } = self;
        println!("{ending:?}, killed at {after}");
        let has_landed = !world.messages(record, "landing").is_empty();
        let again = world.run(&self.line(ending));
        if has_landed {
            again.fails(3, "has already landed");
        } else {
            again.exits(0);
        }
        if let Ending::Land = ending {
            self.assert_landed_once();
        }
        assert!(!world.place(record, "bot").exists());
        assert!(!world.messages(record, "terminated").is_empty());
        let patches = world.sql("SELECT src FROM attachment WHERE filename LIKE '%leftover.patch'");
        assert!(!patches.is_empty(), "the uncommitted work is lost");
        for patch in patches.iter().map(|hash| world.fossil(&["artifact", hash])) {
            assert!(
                patch.contains("+unsaved") && patch.matches("diff --git").count() == 1,
                "{patch}"
            );
        }
        assert_eq!(checker::faults(world), [""; 0]);
    }

    fn assert_landed_once(&self) {
        let Self { world, record, checkin, trunk } = self;
        let [landing] = &world.messages(record, "landing")[..] else { panic!("not one landing") };
        let (hub, landed) = (Repository::open(&world.hub()).unwrap(), text(&landing["landed"]));
        assert_eq!(hub.leaves("trunk").unwrap(), [&*landed]);
        assert_eq!(hub.checkin(&landed).unwrap().parents, [&**trunk, checkin]);
        assert_eq!([world.cat(&landed, "one"), world.cat(&landed, "notes")], ["", "whole\n"]);
        assert_eq!(world.sql("SELECT status FROM ticket"), ["Closed"]);
    }
}

fn at_each_point(ending: Ending, is_tried: fn(&Point) -> bool) {
    let clean = Work::new();
    clean.world.ok(&clean.line(ending));
    let needed = ["sending-landing", "sent-landing", "sent-bot", "removing-file"];
    let needed =
        if let Ending::Land = ending { &needed[..] } else { &["sent-boss", "removing-file"] };
    let mut hits = 0;
    for point in kills::seen(&clean.world, needed).into_iter().filter(is_tried) {
        let work = Work::new();
        point.arm(&work.world, Victim::Itself);
        let ran = work.world.run(&work.line(ending));
        if point.disarm(&work.world) {
            ran.exits(-1);
            work.finish(ending, &point.to_string());
            hits += 1;
        } else {
            // Only these hang on the clock's grain.
            assert!(point.name.ends_with(".seen"), "{point} never came");
        }
    }
    assert!(hits > 0);
}

#[test]
fn a_landing_may_die_at_any_fault_point() {
    at_each_point(Ending::Land, |point| point.nth == 1);
}

#[test]
fn a_termination_may_die_at_any_fault_point() {
    at_each_point(Ending::Terminate, |point| point.nth == 1);
}

#[test]
#[ignore = "long: scripts/crash"]
fn either_may_die_whenever_a_fault_point_comes_again() {
    for ending in [Ending::Land, Ending::Terminate] {
        at_each_point(ending, |point| point.nth > 1 && point.name != "removing-file");
    }
}

/// The push holds a lock and a guard in the hub, where no fault point reaches.
#[test]
fn a_landing_may_die_within_its_push() {
    for (when, first) in [("the push's start", ":"), ("the push's end", r#"fossil "$@""#)] {
        let mut work = Work::new();
        let path = work.world.env["PATH"].clone();
        let script = format!(
            "#!/bin/sh\nPATH={path:?}\n[ \"$1\" = http ] || exec fossil \"$@\"\n{first}\nkill -9 $PPID\n"
        );
        install_as_fossil(&work.world, &script);
        let before = format!("{}:{}", work.world.path("bin").display(), path.display());
        work.world.env.insert("PATH", before.into());
        work.world.run(&work.line(Ending::Land)).exits(-1);
        work.world.env.insert("PATH", path);
        let guards = "SELECT name FROM sqlite_schema WHERE name LIKE 'ocx2_next_receipt%'";
        assert_eq!(work.world.sql(guards).len(), 1);
        work.finish(Ending::Land, when);
    }
}

#[test]
fn a_workspace_that_is_half_removed_is_not_saved_as_work() {
    at_each_point(Ending::Terminate, |point| point.nth > 1 && point.name == "removing-file");
}
