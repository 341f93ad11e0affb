//! Fault points as a test sees them, and kills that count what they hit.

use std::{fmt, fs};

use crate::support::{World, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Victim {
    /// The process that came to the point.
    Itself,
    /// With its gate.
    Session,
    Watcher,
    Hub,
}

impl Victim {
    /// A shell script that can reach only this world's own processes, and outlasts those it kills.
    pub fn line(self, world: &World) -> String {
        let noted = |folder| {
            format!(r#"$(grep -ho '"pid":[0-9]*' node/hubs/*/{folder}/process.json | cut -d: -f2)"#)
        };
        let pids = match self {
            Self::Itself => "$PPID".into(),
            Self::Session => noted("units/*"),
            Self::Watcher => noted("dispatcher"),
            Self::Hub => format!(r#"$(pgrep -f "fossil http .*$world") {}"#, noted("server")),
        };
        format!(
            r#"world={:?}; cd "$world" || exit
            for pid in {pids}; do grep -qF "$world" /proc/$pid/cmdline && kill -9 $pid && hit="$hit $pid"; done
            [ -z "$hit" ] || echo {self:?} >> hits
            : > struck
            for pid in $hit; do while grep -qsF "$world" /proc/$pid/cmdline; do sleep 0.01; done; done"#,
            world.path("")
        )
    }
}

pub fn has_struck(world: &World) -> bool {
    world.path("struck").exists()
}

/// How many of a victim's kills found a living process.
pub fn hits(world: &World, victim: Victim) -> usize {
    let hits = fs::read_to_string(world.path("hits")).unwrap_or_default();
    hits.matches(&format!("{victim:?}\n")).count()
}

/// The `nth` time, from 1, that a fault point comes.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub name: String,
    pub nth: usize,
}

impl fmt::Display for Point {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.nth)
    }
}

impl Point {
    pub fn arm(&self, world: &World, victim: Victim) {
        let script = world.write("kill.sh", victim.line(world));
        fs::rename(script, world.path(&format!("node/faults/{self}"))).unwrap();
    }

    /// Says whether it came, once its kill is over.
    pub fn disarm(&self, world: &World) -> bool {
        let has_come = fs::remove_file(world.path(&format!("node/faults/{self}"))).is_err();
        eventually("the kill", || !has_come || has_struck(world));
        has_come
    }
}

/// Counts points from now on.
pub fn watch(world: &World) {
    world.write("node/faults/seen", "");
}

/// The points that came since `watch`, in order.
#[track_caller]
pub fn seen(world: &World, needed: &[&str]) -> Vec<Point> {
    let seen = fs::read_to_string(world.path("node/faults/seen")).unwrap();
    let names: Vec<_> = seen.lines().collect();
    for name in needed {
        assert!(names.contains(name), "{name} is not in {names:?}");
    }
    let point = |(at, name): (usize, &&str)| Point {
        name: name.to_string(),
        nth: names[..=at].iter().filter(|it| *it == name).count(),
    };
    names.iter().enumerate().map(point).collect()
}
