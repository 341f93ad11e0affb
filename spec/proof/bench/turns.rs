use super::await_turns;
use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, run};

const EDIT: &str = "date +%s%N > file0";

fn project(files: usize) -> World {
    let world = World::empty();
    for number in 1..files {
        world.write(
            &format!("project/folder{}/file{number}", number % 100),
            format!("line {number} of a source file\n").repeat(200),
        );
    }
    world.init(&[("file0", "\n")], "true")
}

fn warm_turn(files: usize, most: f64) {
    let (ours, theirs) = (project(files), project(files));
    let (ticket, their_ticket) = (ours.ticket("Ours"), theirs.ticket("Theirs"));
    ours.up();
    ours.start(&ticket, EDIT, &[]);
    await_turns(&ours, 1);
    let server = theirs.serve_with_stock_fossil();
    theirs.login("ann", "v");
    theirs.checkout(&server.url, "ann");
    theirs.fossil_in("ann", &["settings", "autosync", "off"]).exits(0);

    let mut turns = 1;
    let mut turn = || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        turns += 1;
        milliseconds(|| {
            ours.comment_as("boss", &ticket, "Again.");
            await_turns(&ours, turns);
        })
    };
    let by_hand = format!(
        "cd ann && fossil pull && {EDIT} && true && fossil commit --hash -m Edit && fossil ticket change {their_ticket} icomment Done && fossil push"
    );
    let mut script =
        || milliseconds(|| run(theirs.program("sh").args(["-c", &by_hand]), b"").exits(0));
    let [our_times, their_times] = interleave(15, [&mut turn, &mut script]);
    assert_eq!(ours.checkins().len(), turns + 2);
    record(
        &format!("warm turn on {files} files, from posting to the report"),
        &our_times,
        "Fossil pull, commit, comment and push by hand",
        &their_times,
        "ms",
        Some(most),
    );
}

#[test]
#[ignore = "benchmark"]
fn warm_turns() {
    warm_turn(10, 1.5);
    warm_turn(5000, 0.5);
}
