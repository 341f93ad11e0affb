use serde_json::json;

use super::screen::Screen;
use super::{create, run_of};
use crate::support::{World, eventually, run, text};

const DETACH: &str = "\x1c";

fn launch_shell(world: &World, more: &[&str]) -> String {
    text(&world.ok(&[&["launch", "shell", "Don't type this"], more].concat())["record"])
}

#[test]
fn a_full_screen_editor_is_shared_resized_left_and_joined_again() {
    let world =
        World::with(&[("answer.txt", "41\n"), ("notes", "first-line\n")], "grep -q 42 notes");
    let record = launch_shell(&world, &["--program", "vim -u NONE -N -n notes"]);
    let attach = ["attach", &record, "shell"];
    let mut one = Screen::open(&world, 30, 100, &attach);
    one.shows("first-line");
    let sized = |screen: &mut Screen, size: &str| {
        eventually(size, || {
            screen.types(":echo &lines . 'by' . &columns\r");
            screen.has_shown(size)
        });
    };
    sized(&mut one, "30by100");
    one.resize(40, 120);
    sized(&mut one, "40by120");

    let mut watcher = Screen::open(&world, 10, 50, &[&attach[..], &["--read-only"]].concat());
    watcher.shows("first-line");
    watcher.types(":q!\r");
    one.types("o\x12=6*7\r\x1b:echo 'typed' . getline(2)\r");
    watcher.shows("typed42");
    assert!(one.is_raw());
    one.types(DETACH);
    assert_eq!(one.ends(), Some(0));
    one.shows("Detached");
    assert!(!one.is_raw());
    watcher.hang_up();

    let mut again = Screen::open(&world, 24, 80, &attach);
    again.shows("typed42");
    assert!(world.reports(&record).is_empty());
    again.types(":wq\r");
    assert_eq!(again.ends(), Some(0));
    let report = &world.await_reports(&record, 1)[0];
    assert_eq!(report["outcome"], "committed");
    assert_eq!(world.cat(&text(&report["branch"]), "notes"), "first-line\n42\n");
    world.run(&attach).fails(4, "no process running");
}

#[test]
fn a_shell_outlives_its_terminal_is_fed_entries_and_can_only_draw() {
    let world = World::new();
    let record = launch_shell(&world, &[]);
    let mut first = Screen::open(&world, 24, 80, &["attach", &record, "shell"]);
    first.shows("detaches");
    eventually("raw mode", || first.is_raw());
    first.types("kept=7; printf '\\033]52;c;c2V0\\007\\033[6nsaid%s\\n' $kept\r");
    first.shows("\x1b[6nsaid7");
    assert!(!first.has_shown("\x1b]52") && !first.has_shown("type this"));
    first.hang_up();

    let entry = world.post(&record, "echo fed$((kept * 6))");
    let mut second = Screen::open(&world, 24, 80, &["attach", &record, "shell"]);
    second.shows("fed42");
    assert!(second.has_shown("said7") && !second.has_shown("\x1b[6n"));

    // Each of these comes and goes while the shell is silent, and must give its place back.
    let socket = std::fs::File::open(world.place(&record, "shell")).unwrap();
    let socket = format!("/proc/self/fd/{}/live.sock", std::os::fd::AsRawFd::as_raw_fd(&socket));
    for _ in 0..100 {
        eventually("a place", || {
            let mut reader = std::os::unix::net::UnixStream::connect(&socket).unwrap();
            std::io::Read::read(&mut reader, &mut [0; 1 << 16]).is_ok_and(|count| count > 0)
        });
    }
    run(&mut world.command(&["attach", &record, "shell"]), b"exit\r").exits(0);
    let report = &world.await_reports(&record, 1)[0];
    assert_eq!((&report["outcome"], &report["answers"][1]), (&json!("answered"), &json!(entry)));
}

#[test]
fn a_manual_run_on_a_terminal_outlives_the_one_that_started_it() {
    let world = World::new();
    let layers = json!({"process": {"manual": true, "terminal": true}});
    let (record, message) =
        create(&world, &run_of("echo ready; read word; echo got $word", layers));
    world.run(&["attach", &record, "bot"]).fails(4, "ocx2 run");
    let mut first = Screen::open(&world, 24, 80, &["run", &message]);
    first.shows("ready");
    first.hang_up();
    let mut second = Screen::open(&world, 24, 80, &["attach", &record, "bot"]);
    second.shows("ready");
    second.types("pear\r");
    second.shows("got pear");
    assert_eq!(world.await_reports(&record, 1)[0]["outcome"], "answered");
}

#[test]
fn a_terminal_that_reads_no_keys_loses_no_input() {
    let world = World::new();
    let layers =
        json!({"process": {"terminal": true}, "subscriptions": [{"record": "self", "feed": true}]});
    let line = "if [ -e ~/deaf ]; then read word; echo got $word; else touch ~/deaf; until [ -e ~/go ]; do sleep .05; done; fi";
    let mut run = run_of(line, layers);
    run["process"]["env"]["HOME"] = "$$home$$".into();
    let (record, _) = create(&world, &run);
    let mut screen = Screen::open(&world, 24, 80, &["attach", &record, "bot"]);
    let entry = world.post(&record, "plum");
    screen.shows("plum");
    std::fs::write(world.place(&record, "bot").join("home/go"), "").unwrap();
    let reports = world.await_reports(&record, 2);
    assert_eq!(reports[1]["answers"], json!([entry]));
    super::assert_has(&reports[1]["text"], "got plum");
}

#[test]
fn attach_needs_a_terminal_run_and_a_login_that_the_node_works_for() {
    let world = World::new();
    let (record, _) = create(&world, &run_of("true", json!({})));
    world.run(&["attach", &record, "bot"]).fails(2, "process.terminal");
    world.run(&["attach", &record, "other"]).fails(2, "has no run");
    world.login("ann", "v");
    world.run(&["attach", &record, "bot", "--user", "ann"]).fails(3, "does not work for");
}
