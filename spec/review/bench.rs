use std::cell::Cell;

use ocx2_fossil::{Artifact, Endpoint, Sender, TicketChange};
use serde_json::json;

use super::steps::{NOT_BOTH, Steps, project};
use crate::support::bench::{Samples, interleave, milliseconds, record};
use crate::support::{World, run};

/// A hub on which this many tickets each have a unit that waits for a person.
fn with_waiting(tickets: usize) -> World {
    let world = project();
    world.login("bot", "i");
    let process = json!({"command": ["true"], "manual": true});
    let run = json!({"ocx": "run", "v": 1, "login": "bot", "process": process}).to_string();
    let ticket = |number: usize| {
        let fields = [("title", &*format!("Ticket {number}")), ("icomment", &run)];
        let fields = fields.map(|(name, value)| (name.into(), value.into())).into();
        let ticket = ocx2_fossil::hash(&number.to_be_bytes())[..40].into();
        let change =
            TicketChange { ticket, date: jiff::Timestamp::now(), user: "boss".into(), fields };
        Artifact::Ticket(change).to_bytes().unwrap()
    };
    let sender = Sender {
        login: "boss".into(),
        secret: world.sql("SELECT pw FROM user WHERE login = 'boss'").concat(),
        project_code: world.sql("SELECT value FROM config WHERE name = 'project-code'").concat(),
    };
    for batch in (0..tickets).map(ticket).collect::<Vec<_>>().chunks(500) {
        ocx2_fossil::push(&Endpoint::File(world.hub()), &sender, batch).unwrap();
    }
    assert_eq!(world.queue().len(), 200);
    world
}

#[test]
#[ignore = "a benchmark"]
fn a_page_of_the_queue() {
    let (large, small) = (with_waiting(10_000), with_waiting(200));
    let page = |world: &World| milliseconds(|| world.run(&["queue"]).exits(0));
    let [ours, theirs] = interleave(15, [&mut || page(&large), &mut || page(&small)]);
    let measure = "200 rows of `queue`, with 10,000 records waiting";
    record(measure, &ours, "the same with 200", &theirs, "ms", Some(2.0));
}

#[test]
#[ignore = "a benchmark"]
fn a_landing() {
    let (world, count) = (project(), Cell::new(0));
    world.open_checkout("desk");
    let offered = || {
        let file = format!("file-{}", count.replace(count.get() + 1));
        world.passed_work(&file, &format!("echo {file} > {file}"), &[])
    };
    let mut ours = || {
        let work = offered();
        milliseconds(|| world.ok(&["land", &work.checkin]))
    };
    let mut by_hand = || {
        let work = offered();
        let line = format!(
            "fossil update trunk; fossil merge --integrate {}; {NOT_BOTH}; fossil commit -m Land
             fossil ticket set {} status Closed",
            work.checkin, work.record
        );
        let mut shell = world.program("sh");
        shell.args(["-ec", &line]).current_dir(world.path("desk"));
        milliseconds(|| run(&mut shell, b"").exits(0))
    };
    let [ours, theirs] = interleave(15, [&mut ours, &mut by_hand]);
    let against = "`fossil update`, `merge`, the check unconfined, `commit` and closing the ticket";
    record("`land`, with a trivial check", &ours, against, &theirs, "ms", None);
}

/// Two check-ins change versions in different halves of a lock file.
#[test]
#[ignore = "a benchmark"]
fn a_merge_of_many_lines() {
    let second_landing = |lines: usize| {
        let entry = |it| {
            format!("\"p{it}\": {{\n  \"version\": \"1.0.{}\",\n  \"dev\": true\n}},\n", it % 7)
        };
        let lock: String = (0..lines / 4).map(entry).collect();
        let world = World::with(&[("lock", &lock)], "true");
        world.login("ann", "vrw");
        let halves = [format!("1,{}", lines / 2 - 50), format!("{},$", lines / 2 + 50)];
        let [first, second] = halves
            .map(|it| world.passed_work("Update", &format!("sed -i '{it}s/1.0/2.0/' lock"), &[]));
        world.ok(&["land", &first.checkin]);
        milliseconds(|| world.ok(&["land", &second.checkin]))
    };
    let [ours, theirs] =
        interleave(3, [&mut || second_landing(100_000), &mut || second_landing(10_000)]);
    let measure = "landing a merge in a file of 100,000 lines";
    record(measure, &ours, "the same with 10,000", &theirs, "ms", Some(15.0));
}

const SLOW_CHECK: &str = "sleep 2; ! test -e bad";

/// How long the lander takes for 30 check-ins, of which the one at `bad` is red.
fn landing_thirty(bad: Option<usize>) -> f64 {
    let world = project();
    for number in 0..30 {
        let file = if bad == Some(number) { "bad".into() } else { format!("file-{number}") };
        world.passed_work(&file, &format!("echo {file} > {file}"), &[]);
    }
    world.ok(&["settings", &format!("check={SLOW_CHECK}"), "auto_land=true"]);
    let time = milliseconds(|| world.ok(&["lander"]));
    let files = world.fossil(&["ls", "-r", &world.trunk()]);
    assert!(!files.contains("bad"));
    assert_eq!(files.matches("file-").count(), 30 - usize::from(bad.is_some()));
    time
}

#[test]
#[ignore = "a benchmark"]
fn thirty_landings() {
    let world = World::empty();
    let check = || run(world.program("sh").args(["-c", SLOW_CHECK]), b"").exits(0);
    let in_a_row = Samples::of(vec![milliseconds(|| (0..30).for_each(|_| drop(check())))]);
    let against = "30 runs of that check in a row";
    let clean = Samples::of([None; 3].map(landing_thirty).into());
    let measure = "landing 30 clean check-ins, with a 2-second check";
    record(measure, &clean, against, &in_a_row, "ms", Some(0.2));
    // Second in line is the place that costs the most checks.
    let one_bad = Samples::of([1, 14, 29].map(Some).map(landing_thirty).into());
    record("the same with one bad among them", &one_bad, against, &in_a_row, "ms", Some(0.5));
}
