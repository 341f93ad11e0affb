//! Trunk never forks, whoever else commits and whenever.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::steps::{Gates, NOT_BOTH, Steps, Work, project};
use crate::support::{PROGRAM, World, eventually, kill, processes_with, run};

fn await_check_of(world: &World, file: &str) {
    let laid_out = world.place("", "").with_file_name("../landing/check").join(file);
    eventually("the landing's check", || laid_out.exists());
}

/// Work that may land, and whose landing's check waits for the gate `check`.
fn passed_behind_a_gate() -> (World, Gates, Work) {
    let world = project();
    let gates = Gates::of(&world);
    let work = world.passed_work("Add a", "echo a > a", &["--set", &gates.shown()]);
    world.ok(&["settings", &format!("check={}", gates.wait("check"))]);
    (world, gates, work)
}

#[test]
fn of_several_landings_at_once_each_is_checked_on_the_one_before() {
    let world = project();
    let works =
        ["a", "b", "c", "d"].map(|it| world.passed_work(it, &format!("echo {it} > {it}"), &[]));
    let mut codes: Vec<_> = std::thread::scope(|scope| {
        let again = works.iter().chain(&works[3..]);
        let landings: Vec<_> =
            again.map(|it| scope.spawn(|| world.run(&["land", &it.checkin]))).collect();
        landings.into_iter().map(|it| it.join().unwrap().code).collect()
    });
    codes.sort();
    assert_eq!(codes, [0, 0, 0, 1, 3], "one of `a` and `b` is red, and `d` lands once");
    assert_eq!(world.fossil(&["ls", "-r", &world.trunk()]).lines().count(), 4);
}

#[test]
fn a_commit_or_a_fail_during_the_check_is_not_overrun() {
    let world = project();
    let gates = Gates::of(&world);
    let shown = ["--set", &gates.shown()];
    let works = ["a", "c"].map(|it| world.passed_work(it, &format!("echo {it} > {it}"), &shown));
    world.open_checkout("desk");
    std::thread::scope(|scope| {
        world.ok(&["settings", &format!("check={}; {NOT_BOTH}", gates.wait("first"))]);
        let landing = scope.spawn(|| world.run(&["land", &works[0].checkin]));
        await_check_of(&world, "a");
        let tip = world.commit_by_hand("desk", "b", &[]);
        gates.open("first");
        assert_eq!(landing.join().unwrap().exits(1).json()["outcome"], "check-failed");

        world.ok(&["settings", &format!("check={}", gates.wait("second"))]);
        let landing = scope.spawn(|| world.run(&["land", &works[1].checkin]));
        await_check_of(&world, "c");
        world.ok(&["audit", &works[1].checkin, "fail", "Stop"]);
        gates.open("second");
        landing.join().unwrap().fails(3, "Stop");
        assert_eq!(world.trunk(), tip);
    });
}

/// Has a shell line run once, after the last look at the tip and just before the hub reads the
/// landing's push. `$real` is Fossil.
fn just_before_the_push(world: &mut World, line: &str) {
    let real = run(world.program("sh").args(["-c", "command -v fossil"]), b"").out;
    let script = format!(
        "#!/bin/sh
         export real={real} PATH=/usr/bin:/bin HOME={home} USER=boss
         [ \"$1\" = http ] || exec $real \"$@\"
         request=$(mktemp -p $HOME); cat > $request
         if grep -q 'Expression:.sLand' $request && mkdir $HOME/once 2>/dev/null; then
           (cd $HOME/.. && {line}) > $HOME/said 2>&1 < /dev/null
         fi
         exec $real \"$@\" < $request",
        real = real.trim(),
        home = world.path("home").display(),
    );
    let path = world.write("shim/fossil", script);
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    let folders = [world.path("shim")].into_iter().chain(std::env::split_paths(&world.env["PATH"]));
    world.env.insert("PATH", std::env::join_paths(folders).unwrap());
}

#[test]
fn a_commit_in_the_last_instant_makes_the_hub_refuse_the_stale_merge() {
    let newest = World::empty().on_newest_fossil().init(&[("notes", "one\n")], NOT_BOTH);
    newest.login("ann", "v");
    for mut world in [project(), newest] {
        let work = world.passed_work("Add a", "echo a > a", &[]);
        world.open_checkout("desk");
        just_before_the_push(
            &mut world,
            "cd desk && echo late > late && $real add late && $real commit -m late",
        );
        let before = world.checkins().len();
        world.ok(&["land", &work.checkin]);
        assert_eq!(world.fossil(&["ls", "-r", &world.trunk()]), "a\nlate\nnotes\n");
        assert_eq!(world.checkins().len(), before + 2, "the stale merge was never stored");
        assert_eq!(world.messages(&work.record, "landing").len(), 1);
        assert!(world.sql("SELECT name FROM sqlite_schema WHERE name LIKE 'ocx2%'").is_empty());
        world.assert_sound();
    }
}

#[test]
fn a_commit_in_a_clone_meets_fossils_own_check_in_lock() {
    let mut world = project();
    let work = world.passed_work("Add a", "echo a > a", &[]);
    world.checkout(&world.up(), "ann");
    let commit = "cd ann && echo late > late && $real add late && $real commit -m late";
    just_before_the_push(&mut world, commit);
    world.ok(&["land", &work.checkin]);
    let said = std::fs::read_to_string(world.path("home/said")).unwrap();
    assert!(said.contains("lock"), "{said}");
    world.fossil_in("ann", &["update"]).exits(0);
    world.fossil_in("ann", &["commit", "-m", "late"]).exits(0);
    assert_eq!(world.fossil(&["ls", "-r", &world.trunk()]), "a\nlate\nnotes\n");
}

#[test]
fn a_landing_that_is_killed_leaves_nothing_and_can_be_repeated() {
    let (world, gates, work) = passed_behind_a_gate();
    let trunk = world.trunk();
    let mut landing =
        world.command(&["land", &work.checkin]).stdout(Stdio::null()).spawn().unwrap();
    await_check_of(&world, "a");
    landing.kill().unwrap();
    landing.wait().unwrap();
    assert_eq!((world.trunk(), &*world.status(&work.record)), (trunk, "Open"));
    gates.open("check");
    world.ok(&["land", &work.checkin]);
}

#[test]
fn a_ticket_stays_open_for_a_later_checkin_or_an_entry_during_the_check() {
    let world = project();
    let gates = Gates::of(&world);
    let shown = ["--set", &gates.shown()];
    let work = world.passed_work("Add a", "echo a > a", &shown);
    let later = crate::support::text(&world.turn(&work.record, "echo c > c", &shown)["checkin"]);
    world.ok(&["land", &work.checkin]);
    assert_eq!(world.status(&work.record), "Open");
    assert_eq!(world.queue().len(), 1);

    world.pass(&later);
    world.ok(&["settings", &format!("check={}", gates.wait("check"))]);
    std::thread::scope(|scope| {
        let landing = scope.spawn(|| world.run(&["land", &later]));
        await_check_of(&world, "c");
        world.comment_as("boss", &work.record, "One more thing");
        gates.open("check");
        landing.join().unwrap().exits(0);
    });
    assert_eq!(world.status(&work.record), "Open");
    assert!(world.place(&work.record, "bot").exists());
}

#[test]
fn an_entry_or_a_fail_in_the_last_instant_is_not_overrun() {
    let world = project();
    let work = world.passed_work("Add a", "echo a > a", &[]);
    world.arm("sending-landing", &world.commenting("boss", &work.record, "One more"));
    world.ok(&["land", &work.checkin]);
    assert_eq!((&*world.status(&work.record), &*world.cat("trunk", "a")), ("Open", "a\n"));

    let (work, trunk) = (world.passed_work("Add c", "echo c > c", &[]), world.trunk());
    world.arm(
        "sending-landing",
        &format!("{PROGRAM} -R hub.fossil audit {} fail Stop", work.checkin),
    );
    world.run(&["land", &work.checkin]).fails(3, "Stop");
    assert_eq!(world.trunk(), trunk);
}

fn landers(world: &World) -> Vec<i32> {
    processes_with(&format!("lander -R {}", world.hub().display()))
}

#[test]
fn an_automatic_landing_gives_way_to_what_comes_during_its_check() {
    let world = project();
    let (gates, trunk) = (Gates::of(&world), world.trunk());
    let works = ["a", "c"]
        .map(|it| (it, world.work(it, &format!("touch {it}"), &["--set", &gates.shown()])));
    let second_thoughts: [&[&str]; 2] =
        [&["stop", &works[0].1.record, "bot"], &["settings", "auto_land=false"]];
    for ((file, work), second_thought) in works.iter().zip(second_thoughts) {
        world.ok(&["settings", &format!("check={}", gates.wait(file)), "auto_land=true"]);
        world.pass(&work.checkin);
        await_check_of(&world, file);
        world.ok(second_thought);
        gates.open(file);
        eventually("the lander's end", || landers(&world).is_empty());
        assert_eq!(
            (world.trunk(), world.messages(&work.record, "landing")),
            (trunk.clone(), vec![])
        );
    }
}

#[test]
fn a_lander_that_dies_is_replaced_though_nothing_more_is_written() {
    let (world, gates, work) = passed_behind_a_gate();
    world.ok(&["settings", "auto_land=true"]);
    world.up();
    await_check_of(&world, "a");
    // The watcher looks again for five seconds after a write, which would also do.
    std::thread::sleep(std::time::Duration::from_secs(7));
    kill(landers(&world)[0].into());
    gates.open("check");
    world.await_closed(&work.record);
}

#[test]
fn a_landing_that_a_person_asked_for_outlasts_a_later_checkin() {
    let (world, gates, work) = passed_behind_a_gate();
    world.ok(&["land", &work.checkin, "--background"]);
    await_check_of(&world, "a");
    assert_eq!(world.turn(&work.record, "touch c", &["--check", "true"])["outcome"], "committed");
    gates.open("check");
    eventually("the lander's end", || landers(&world).is_empty());
    assert_eq!(world.fossil(&["ls", "-r", &world.trunk()]), "a\nnotes\n");
    assert_eq!(world.status(&work.record), "Open");
}

#[test]
fn a_check_that_is_changed_during_a_landing_is_the_one_that_counts() {
    let world = project();
    let work = world.passed_work("Add a", "echo a > a", &[]);
    world.arm("sending-landing", &format!("{PROGRAM} -R hub.fossil settings check=false"));
    assert_eq!(world.run(&["land", &work.checkin]).exits(1).json()["outcome"], "check-failed");
}

#[test]
fn the_lander_ends_if_its_hub_is_moved_away() {
    let world = project();
    let gates = Gates::of(&world);
    let work = world.work("Add a", "echo a > a", &["--set", &gates.shown()]);
    world.ok(&["settings", &format!("check={}", gates.wait("check")), "auto_land=true"]);
    world.pass(&work.checkin);
    await_check_of(&world, "a");
    std::fs::rename(world.hub(), world.path("moved.fossil")).unwrap();
    gates.open("check");
    eventually("the lander's end", || landers(&world).is_empty());
}
