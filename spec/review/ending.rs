//! `terminate` and `collect`.

mod ignored;

use serde_json::json;

use super::steps::{Gates, Steps, project};
use crate::support::{World, eventually, run, text};

/// Fails its check, so that all of it stays in the tree.
const RED: [&str; 2] = ["--check", "false"];

fn shell(world: &World, line: &str) -> String {
    run(world.program("sh").args(["-ec", line]), b"").exits(0).out
}

#[test]
fn terminate_saves_leftover_work_as_a_patch_that_restores_every_byte() {
    let files = [
        ("edited", "1\n\n2\n"),
        ("gone", "x\n"),
        ("mode", "x\n"),
        ("to-link", "x\n"),
        ("emptied", "x\n"),
    ];
    let world = World::with(&files, "true");
    let record = world.ticket("Unfinished");
    let mess = r"printf '1\n\n3\r4\r\nno newline' > edited; rm gone to-link; chmod +x mode; ln -s mode to-link
        : > emptied; : > empty; mkdir 'a b'; echo é > 'a b/é c'; printf '\351\n' > latin
        head -c 5000 /dev/urandom > binary; seq 20000 > long; mkfifo pipe";
    world.turn(&record, mess, &RED);
    let place = world.place(&record, "bot");
    shell(&world, &format!("cp -a {} left; rm left/pipe", place.join("tree").display()));

    let ended = world.ok(&["terminate", &record, "bot"]);
    assert!(!place.exists());
    assert_eq!(
        world.sql("SELECT src FROM attachment WHERE filename LIKE '%leftover.patch'"),
        [text(&ended["patch"])]
    );
    world.fossil(&["artifact", &text(&ended["patch"]), "saved.patch"]);
    shell(
        &world,
        "cd project; git apply ../saved.patch; diff -r --no-dereference . ../left; test -x mode",
    );

    assert_eq!(world.unit(&record)["state"], "terminated");
    assert_eq!(world.ok(&["terminate", &record, "bot"])["patch"], json!(null));
    assert_eq!(world.messages(&record, "terminated").len(), 1);
    assert_eq!(world.turn(&record, "cat gone", &[])["text"], "x", "a new run starts afresh");
}

#[test]
fn terminate_refuses_while_a_turn_runs() {
    let world = project();
    let (gates, record) = (Gates::of(&world), world.ticket("Busy"));
    world.start(&record, &gates.wait("go"), &["--set", &gates.shown()]);
    eventually("the turn", || world.unit(&record)["state"] == "working");
    world.run(&["terminate", &record, "bot"]).fails(3, "is taking a turn");
    world.run(&["terminate", &record, "ghost"]).fails(2, "has no run");
    world.run(&["--user", "ann", "terminate", &record, "bot"]).fails(3, "does not work for");
    gates.open("go");
    assert_eq!(world.ok(&["wait", &record])["outcome"], "answered");
    assert_eq!(world.ok(&["terminate", &record, "bot"])["files"], json!([]));
    assert_eq!(world.ok(&["units"])["units"][0]["pid"], json!(null));
}

#[test]
fn work_that_cannot_be_saved_is_not_deleted() {
    let world = project();
    let (odd, twin, shunned) = (world.ticket("Odd"), world.ticket("Twin"), world.ticket("Shunned"));
    world.turn(&odd, r"echo work > $(printf '\377')", &RED);
    world.run(&["terminate", &odd, "bot"]).fails(3, "nothing was deleted");
    assert_eq!(world.place(&odd, "bot").join("tree").read_dir().unwrap().count(), 2);
    world.ok(&["terminate", &odd, "bot", "--discard"]);
    assert!(!world.place(&odd, "bot").exists());

    // The hub drops a shunned artifact in silence; the twin's patch tells which hash to shun.
    for record in [&twin, &shunned] {
        world.turn(record, "echo work > a", &RED);
    }
    let patch = text(&world.ok(&["terminate", &twin, "bot"])["patch"]);
    world.sql(&format!("INSERT INTO shun(uuid, mtime) VALUES('{patch}', 0)"));
    world.fossil_in("", &["rebuild", "hub.fossil"]).exits(0);
    world.run(&["terminate", &shunned, "bot"]).fails(3, "nothing was deleted");
    assert!(world.place(&shunned, "bot").join("tree/a").exists());
    assert_ne!(world.unit(&shunned)["state"], "terminated");
}

#[test]
fn a_secret_is_taken_out_of_the_patch_even_in_a_binary_file() {
    let world = project();
    run(&mut world.command(&["secret", "set", "key"]), b"hunter2-hunter2-hunter2").exits(0);
    let record = world.ticket("Leak");
    let env = ["--set", "process.env.KEY=$$secret.key$$"];
    world.turn(&record, r#"printf '\0%s' "$KEY" > leak"#, &env);
    world.fossil(&[
        "artifact",
        &text(&world.ok(&["terminate", &record, "bot"])["patch"]),
        "saved.patch",
    ]);
    let restored = shell(&world, "cd project; git apply ../saved.patch; cat leak");
    assert!(restored.starts_with('\0') && !restored.contains("hunter2"), "{restored}");
}

#[test]
fn collect_takes_closed_tickets_and_quiet_threads_and_nothing_else() {
    let world = project();
    let thread = |title| {
        text(&world.ok(&["create", "--thread", "--title", title, "--text", "Go"])["record"])
    };
    let (open, closed, quiet, board) =
        (world.ticket("Open"), world.ticket("Closed"), thread("Quiet"), thread("CI"));
    for record in [&open, &closed, &quiet] {
        world.turn(record, "echo work > a", &RED);
    }
    world.ok(&["ci", &board, "bot"]);
    world.set_field(&closed, "status", "Closed");
    let kept = || [&open, &closed, &quiet, &board].map(|it| world.place(it, "bot").exists());

    let entries = world.entries(&closed).len();
    let planned = world.ok(&["collect", "--days", "0", "--dry-run"]);
    assert_eq!(planned["collected"].as_array().unwrap().len(), 2);
    assert_eq!(planned["collected"][0]["files"], json!(["a"]));
    assert_eq!((kept(), world.entries(&closed).len()), ([true; 4], entries));

    let collected = world.ok(&["collect", "--days", "1"]);
    assert!(
        world.fossil(&["artifact", &text(&collected["collected"][0]["patch"])]).contains("+work")
    );
    assert_eq!(kept(), [true, false, true, true]);
    world.ok(&["collect", "--days", "0"]);
    assert_eq!(kept(), [true, false, false, true]);
    assert_eq!(world.plain(&["collect"]).exits(0).out, "There is nothing to collect.\n");
}
