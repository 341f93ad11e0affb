//! The lander is killed in the course of a batch that holds a culprit, and run again.

use std::collections::BTreeSet;

use ocx2_fossil::Repository;

use super::checker;
use super::kills::{self, Point, Victim};
use crate::review::steps::{Steps, Work};
use crate::support::{World, text};

/// The first two land as a half, the third goes back, and the last lands after it.
const FILES: [&str; 4] = ["a", "b", "bad", "c"];

fn waiting() -> (World, [Work; 4]) {
    let world = checker::world();
    world.ok(&["settings", "passes=0"]);
    let works = FILES.map(|file| world.work(file, &format!("touch {file}"), &[]));
    world.ok(&["settings", "check=! test -e bad", "auto_land=true"]);
    kills::watch(&world);
    (world, works)
}

/// Requires that the tip is a tree that passed, and that each merge has its entry and its closing.
fn assert_whole(world: &World, works: &[Work]) {
    let (hub, tip) = (Repository::open(&world.hub()).unwrap(), world.trunk());
    let (files, mut checked) = (hub.files(&tip).unwrap(), BTreeSet::new());
    for (file, work) in FILES.iter().zip(works) {
        let mut landings = world.messages(&work.record, "landing");
        landings.retain(|it| it["outcome"] == "landed");
        assert_eq!(landings.len(), usize::from(files.contains_key(*file)), "{file}");
        assert_eq!(world.status(&work.record) == "Closed", files.contains_key(*file), "{file}");
        checked.extend(landings.iter().map(|it| text(&it["checked"])));
    }
    assert!(!files.contains_key("bad") && (checked.is_empty() || checked.contains(&tip)));
}

fn at_each_point(is_tried: impl Fn(&Point) -> bool) {
    let (clean, clean_works) = waiting();
    clean.ok(&["lander"]);
    let points = kills::seen(&clean, &["checking-landing", "sending-landing", "sent-landing"]);
    let points: Vec<_> = points.into_iter().filter(is_tried).collect();
    assert!(points.len() >= 3, "{points:?}");
    for mut point in points {
        println!("killed at {point}");
        let (world, works) = waiting();
        // A cache is named for the start of its check-in's hash, which differs in each world.
        let [old, new] =
            [&clean_works, &works].map(|all| all.each_ref().map(|it| &it.checkin[..3]));
        if let Some((step, name)) = point.name.split_once('-')
            && let Some(place) = old.iter().position(|it| *it == name)
        {
            point.name = format!("{step}-{}", new[place]);
        }
        point.arm(&world, Victim::Itself);
        let ran = world.run(&["lander"]);
        if !point.disarm(&world) {
            // Only these hang on the clock's grain.
            assert!(point.name.ends_with(".seen"), "{point} never came");
            continue;
        }
        ran.exits(-1);
        assert_whole(&world, &works);
        world.ok(&["lander"]);
        assert_whole(&world, &works);
        let told = works.each_ref().map(|work| {
            let landings = world.messages(&work.record, "landing");
            landings.iter().map(|it| text(&it["outcome"])).collect::<String>()
        });
        assert_eq!(told, ["landed", "landed", "check-failed", "landed"]);
        assert!(world.queue().iter().all(|it| !text(&it["why"]).contains("under way")));
        world.ok(&["collect"]);
        assert!(!world.place(&works[0].record, "bot").exists());
        assert_eq!(checker::faults(&world), [""; 0]);
    }
}

#[test]
fn a_batch_may_die_around_its_push_or_in_its_search() {
    let tried = ["sending-landing@1", "sent-landing@1", "checking-landing@3"];
    at_each_point(|point| tried.contains(&&*point.to_string()));
}

#[test]
#[ignore = "long: scripts/crash"]
fn a_batch_may_die_at_any_fault_point() {
    at_each_point(|point| point.name != "removing-file" || point.nth == 1);
}
