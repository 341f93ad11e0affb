use ocx2::hub::Hub;
use ocx2::hub::push::{Push, new_ticket};
use ocx2::node::Node;
use ocx2_protocol::message;
use serde_json::json;

use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, run, text};

fn open(world: &World) -> Hub {
    Hub::open(Node::at(world.path("node")).unwrap(), &world.hub()).unwrap()
}

/// Tickets of ten entries, each with a unit. One in four needs a person, which fills a first page.
fn crowded(records: usize) -> (World, String, String) {
    let world = World::new();
    let first = world.ticket("First");
    world.turn(&first, "true", &[]);
    let template = world.ok(&["start", &first, "bot", "--program", "true", "--dry-run"]);
    let hub = open(&world);
    for _ in 0..records / 500 {
        let (mut asked, mut answered) = (Push::from("boss"), Push::from("bot"));
        for number in 0..500 {
            let ticket = new_ticket();
            for entry in 0..8 {
                asked
                    .ticket(&ticket, "One of many", &format!("Entry {entry} says a few words."))
                    .unwrap();
            }
            let run = asked.change_ticket(&ticket, &[], &message::entry("", &template)).unwrap();
            let outcome = if number % 4 == 0 { "failed" } else { "answered" };
            let report = json!({"ocx": "report", "record": ticket, "login": "bot", "run": run, "answers": [run], "outcome": outcome});
            answered.follow(asked.date());
            answered.change_ticket(&ticket, &[], &message::entry("Done.", &report)).unwrap();
        }
        hub.send(&asked).and_then(|()| hub.send(&answered)).unwrap();
    }
    let url = world.up();
    let password = world.login("ann", "s");
    let signed_in = [
        "-sS",
        "-c",
        "jar",
        "-e",
        &url,
        "-d",
        &format!("u=ann&p={password}&in=Login"),
        &format!("{url}/login"),
    ];
    run(world.program("curl").args(signed_in), b"").exits(0);
    (world, url, first)
}

#[test]
#[ignore = "benchmark"]
fn views_of_a_large_hub() {
    let (large, small) = (crowded(10_000), crowded(1_000));
    for view in ["standing", "queue", "status", "the front page"] {
        let time = |(world, url, first): &(World, String, String)| match view {
            "standing" => milliseconds(|| world.ok(&[view, first])),
            "the front page" => milliseconds(|| {
                let page = run(
                    world.program("curl").args(["-sSf", "-b", "jar", &format!("{url}/ext/ocx2/")]),
                    b"",
                )
                .exits(0);
                assert!(page.out.contains("One of many"));
            }),
            _ => milliseconds(|| world.ok(&[view])),
        };
        let [ours, theirs] = interleave(31, [&mut || time(&large), &mut || time(&small)]);
        record(
            &format!("{view} at 10,000 records and 100,000 entries"),
            &ours,
            "at a tenth of that",
            &theirs,
            "ms",
            Some(1.5),
        );
    }
}

#[test]
#[ignore = "benchmark"]
fn a_resumed_turn_on_a_long_record() {
    let line = "cat > /dev/null; echo '{\"id\": \"same\", \"text\": \"Done.\"}'";
    let resumes = [
        "--set",
        &format!("process.resume={}", json!(["sh", "-c", line])),
        "--set",
        r#"process.output={"answer": "text", "conversation": "id"}"#,
    ];
    for (kind, flags) in [("ticket", &[][..]), ("thread", &["--thread"])] {
        let [long, short] = [10_000, 100].map(|entries| {
            let world = World::new();
            let (record, hub) = (
                text(&world.ok(&[&["create", "--title", "Long"], flags].concat())["record"]),
                open(&world),
            );
            let (found, mut parcel) = (hub.record(&record).unwrap(), Push::from("boss"));
            (0..entries).for_each(|entry| {
                drop(parcel.entry(&found, &format!("Entry {entry} says a few words."), None))
            });
            hub.send(&parcel).unwrap();
            (world, record, hub)
        });
        let turn = |(world, record, _): &(World, String, Hub)| {
            world.post(record, "Again.");
            milliseconds(|| assert_eq!(world.turn(record, line, &resumes)["text"], "Done."))
        };
        let [ours, theirs] = interleave(11, [&mut || turn(&long), &mut || turn(&short)]);
        record(
            &format!("resumed turn on a {kind} of 10,000 entries"),
            &ours,
            "on one of 100",
            &theirs,
            "ms",
            Some(2.0),
        );
        if kind == "ticket" {
            let own = |(world, record, _): &(World, String, Hub)| {
                world.post(record, "Again.");
                world.turn(record, line, &resumes)["milliseconds"].as_f64().unwrap()
            };
            let [ours, theirs] = interleave(11, [&mut || own(&long), &mut || own(&short)]);
            let measure = "that turn until its report is sent";
            record(measure, &ours, "on one of 100", &theirs, "ms", Some(2.0));
            let push = |(world, record, _): &(World, String, Hub)| {
                milliseconds(|| world.comment_as("boss", record, "Bare."))
            };
            let [ours, theirs] = interleave(5, [&mut || push(&long), &mut || push(&short)]);
            record(
                "Fossil alone storing one comment on that ticket",
                &ours,
                "on one of 100",
                &theirs,
                "ms",
                None,
            );
        }
    }
}
