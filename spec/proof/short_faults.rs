//! A fault that passes ends none of the node's processes, and one unit's fault stays that unit's.

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use ocx2::confine::live::{callers, stop_accepting};
use serde_json::{Value, json};

use crate::support::{PROGRAM, World, eventually, kill, processes_with, text};

const FIX: &str = "echo 42 > answer.txt";

pub fn processes(world: &World, tool: &str) -> Vec<i32> {
    processes_with(&format!("{tool} -R {}", world.hub().display()))
}

fn hub_folder(world: &World) -> PathBuf {
    world.place("", "").ancestors().nth(2).unwrap().into()
}

/// The record's row of the queue, once it waits for a person and its reason holds `words`.
pub fn await_person(world: &World, record: &str, words: &str) {
    let is_meant = |item: &Value| {
        item["record"] == record
            && item["waits_for"] == "person"
            && text(&item["why"]).contains(words)
    };
    eventually(words, || world.ok(&["queue"])["items"].as_array().unwrap().iter().any(is_meant));
}

pub fn await_landing(world: &World, record: &str) {
    eventually("the landing", || !world.messages(record, "landing").is_empty());
    assert_eq!(world.messages(record, "landing")[0]["outcome"], "landed");
}

/// A unit that has answered its run and has no session, so that only a dispatcher can wake it.
fn asleep(world: &World, line: &str) -> String {
    let record = world.ticket("Asleep");
    world.start(&record, line, &[]);
    world.ok(&["wait", &record]);
    world.ok(&["down"]);
    record
}

#[test]
fn the_dispatcher_waits_for_a_hub_that_is_away_and_follows_one_that_is_replaced() {
    let world = World::new();
    world.ok(&["settings", "auto_land=true", "passes=0"]);
    let record = asleep(&world, &format!("[ -e ~/warm ] && {FIX}; touch ~/warm"));
    world.ok(&["up", "--no-server"]);
    let (dispatcher, log) =
        (processes(&world, "dispatch"), hub_folder(&world).join("dispatcher/log"));
    world.fossil(&["backup", "copy.fossil"]);
    fs::rename(world.hub(), world.path("away.fossil")).unwrap();
    ocx2_hook::poke(&log.with_file_name("wake"));
    eventually("two tries", || fs::read_to_string(&log).unwrap().lines().count() >= 2);
    for file in ["hub.fossil-wal", "hub.fossil-shm"] {
        let _ = fs::remove_file(world.path(file));
    }
    fs::rename(world.path("copy.fossil"), world.hub()).unwrap();
    world.comment_as("boss", &record, "Now");
    await_landing(&world, &record);
    assert!(processes(&world, "dispatch").contains(&dispatcher[0]));
}

#[test]
fn down_ends_the_processes_that_wait_for_a_hub_that_is_gone() {
    let world = World::new();
    world.up();
    fs::rename(world.hub(), world.path("away.fossil")).unwrap();
    assert_eq!(world.ok(&["down"]), json!({"server": true, "sessions": 0}));
    eventually("the end of every process", || processes(&world, "").is_empty());
    world.run(&["down"]).fails(4, "no repository");
}

#[test]
fn a_server_or_a_dispatcher_that_is_killed_is_started_again() {
    let world = World::new();
    let record = asleep(&world, "echo here");
    let url = world.up();
    let killed = ["keep-server", "dispatch"].map(|tool| processes(&world, tool)[0]);
    killed.iter().for_each(|pid| kill((*pid).into()));
    world.comment_as("boss", &record, "Again");
    world.await_reports(&record, 2);
    eventually("the server", || world.ok(&["status"])["url"] == url);
    assert!(!processes(&world, "keep-server").contains(&killed[0]));
}

/// The node's folder lies on a small disk of the test's own, where not even a log can grow.
#[test]
fn the_dispatcher_outlasts_a_full_disk_under_the_node() {
    let world = World::new();
    let record = asleep(&world, "echo here");
    let script = r#"set -e
        mv node was; mkdir node; mount -t tmpfs -o size=8m,mode=700 none node; cp -a was/. node
        trap '"$0" -R hub.fossil down' EXIT
        pid=$("$0" -R hub.fossil up --no-server --json | grep -o '"pid":[0-9]*' | cut -d: -f2)
        head -c 9000000 /dev/zero > node/filler || true
        eval "$2"
        sleep 2; rm node/filler
        "$0" -R hub.fossil wait "$1" --json
        kill -0 $pid"#;
    let comments = [1, 2, 3].map(|n| world.commenting("boss", &record, &format!("While full {n}")));
    world.with_own_mounts(script, &[PROGRAM, &record, &comments.join("\n")]).exits(0);
    let reports = world.reports(&record);
    let answers = reports.iter().map(|report| report["answers"].as_array().unwrap().len());
    assert_eq!(answers.sum::<usize>(), 4);
}

/// A listener that does not block fails every `accept` for which no caller waits.
#[test]
fn a_turns_listener_outlasts_a_failed_accept_and_ends_when_it_is_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut callers = callers(&listener);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            UnixStream::connect(&path).unwrap()
        });
        assert!(callers.next().is_some());
    });
    stop_accepting(&listener);
    assert!(callers.next().is_none());
}

#[test]
fn one_units_error_is_said_on_that_unit_and_holds_up_no_other() {
    let world = World::new();
    world.ok(&["settings", "auto_land=true", "passes=0"]);
    let line = format!("[ -e ~/warm ] && {FIX}; touch ~/warm");
    let [unstartable, dying, sound] = ["true", "true", &line].map(|line| asleep(&world, line));
    let broken = [(&unstartable, "log"), (&dying, "wake")].map(|(record, file)| {
        let path = world.place(record, "bot").join(file);
        fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
        world.post(record, "Again");
        (record, path)
    });
    world.post(&sound, "Again");
    world.ok(&["up", "--no-server"]);
    await_landing(&world, &sound);
    let notes = |record: &str| world.messages(record, "note");
    for (record, path) in &broken {
        let path = path.to_str().unwrap();
        await_person(&world, record, path);
        assert!(text(&world.unit(record)["why"]).contains(path));
        eventually("the entry", || !notes(record).is_empty());
        assert!(text(&notes(record)[0]["text"]).contains("cannot work on this"));
    }
    world.ok(&["down"]);
    assert!(!world.ok(&["queue"]).to_string().contains("keeps trying"));
    world.ok(&["up", "--no-server"]);
    await_person(&world, &unstartable, "keeps trying");
    broken.iter().for_each(|(_, path)| fs::remove_dir(path).unwrap());
    for (record, _) in broken {
        assert_eq!(world.await_reports(record, 2)[1]["outcome"], "answered");
        assert_eq!(
            (notes(record).len(), world.ok(&["wait", record])["units"][0]["state"].take()),
            (1, json!("idle"))
        );
    }
}
