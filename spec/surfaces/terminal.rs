//! The command line as a person sees it.

use std::io::BufReader;
use std::process::{Command, Stdio};

use super::{FIX, GATED, Running, parse, read_until};
use crate::support::{PROGRAM, World, run};

/// Our program on a terminal of its own, 60 columns wide.
fn on_terminal(world: &World, arguments: &str) -> Command {
    let line = format!("stty rows 24 cols 60; exec {PROGRAM:?} -R hub.fossil {arguments}");
    let mut command = world.program("script");
    command.args(["-qefc", &line, "/dev/null"]).env("TERM", "xterm");
    command
}

#[test]
fn watch_follows_a_record_or_the_whole_hub() {
    let world = World::new();
    let (record, other) = (world.ticket("Watched"), world.ticket("Other"));
    let mut one = world.program(PROGRAM);
    one.args(["watch", "-R", "hub.fossil", &record]).stderr(Stdio::piped());
    let (mut watcher, mut lines) = Running::start(&mut one);
    read_until(&mut BufReader::new(watcher.0.stderr.as_mut().unwrap()), "Watching");
    let (_all, mut objects) = Running::start(&mut world.command(&["watch"]));
    world.start(&record, GATED, &[]);
    read_until(&mut lines, "bot | Reading answer.txt");
    let seen = read_until(&mut objects, "\"text\":\"Reading answer.txt");
    assert_eq!(parse(seen.lines().last().unwrap())["event"], "output");

    world.post(&other, "Elsewhere");
    world.post(&record, "\x1b]0;title\x07\x1b[31mred");
    std::fs::write(world.place(&record, "bot").join("home/go"), "").unwrap();
    let seen = read_until(&mut lines, ", committed");
    assert!(seen.contains("  red") && !seen.contains(['\x1b', '\x07']), "{seen:?}");
    assert!(!seen.contains("Elsewhere"));
    read_until(&mut objects, "Elsewhere");
}

#[test]
fn colour_and_progress_are_for_terminals_and_honour_no_color() {
    let world = World::new();
    let record = world.ticket("Slow");
    world.start(&record, GATED, &[]);
    for (no_color, is_styled) in [("", true), ("1", false)] {
        let (_watch, mut out) =
            Running::start(on_terminal(&world, "watch").env("NO_COLOR", no_color));
        assert_eq!(read_until(&mut out, "is working").contains('\x1b'), is_styled);
    }
    let waited = run(&mut on_terminal(&world, &format!("wait {record} --timeout 3")), b"").exits(4);
    assert!(waited.out.contains("wait: "), "{waited:?}");
    assert!(!world.plain(&["wait", &record, "--timeout", "1"]).exits(4).err.contains("wait: "));
}

#[test]
fn a_table_fits_the_terminal_and_holds_no_control_sequence() {
    let world = World::new();
    let title = format!("\x1b[2J{}", "広".repeat(80));
    let record = world.ticket(&title);
    world.turn(&record, FIX, &[]);
    for table in ["units", "queue", "list records"] {
        let shown = run(&mut on_terminal(&world, table), b"").exits(0).out;
        let columns = |line: &str| line.chars().count() + line.matches('広').count();
        assert!(shown.lines().all(|line| columns(line) <= 60), "{shown}");
        assert!(shown.contains(&record[..10]) && !shown.contains('\x1b'), "{shown}");
    }
    assert!(world.plain(&["units"]).out.contains(&"広".repeat(80)), "a pipe gets it whole");
}

#[test]
fn shells_complete_and_man_reads_the_page() {
    let world = World::empty();
    let printed =
        |arguments: &[&str]| run(world.program(PROGRAM).args(arguments), b"").exits(0).out;
    world.write("ocx2.bash", printed(&["completions", "bash"]));
    let complete = |words: &str| {
        let line = format!(
            ". ./ocx2.bash; COMP_WORDS=(ocx2 {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _ocx2 ocx2 ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        run(world.program("bash").args(["-c", &line]), b"").exits(0).out
    };
    assert_eq!([complete("lau"), complete("launch --dry")], ["launch\n", "--dry-run\n"]);
    run(world.program("zsh").arg("-n"), printed(&["completions", "zsh"]).as_bytes()).exits(0);
    world.run(&["completions", "dos"]).fails(2, "`bash`");

    let page = world.write("ocx2.1", printed(&["man"]));
    let read =
        run(world.program("man").args(["--warnings", "-E", "UTF-8", "-l"]).arg(page), b"").exits(0);
    assert!(read.out.contains("ocx2 launch") && read.out.contains("--dry-run"), "{read:?}");
    assert!(read.out.contains("EXIT STATUS") && !read.err.contains("not defined"), "{read:?}");
}
