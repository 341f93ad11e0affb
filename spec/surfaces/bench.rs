use ocx2::hub::Hub;
use ocx2::hub::push::{Push, new_ticket};
use ocx2::node::Node;

use super::browser::browse;
use super::{FIX, Visitor};
use crate::support::bench::{Samples, interleave, record};
use crate::support::{World, run};

#[test]
#[ignore = "a benchmark"]
fn the_front_page_against_the_timeline() {
    let world = World::new();
    for turn in 0..30 {
        let line = if turn % 2 == 0 { FIX } else { "echo 43 > answer.txt" };
        world.turn(&world.ticket(&format!("Work {turn}")), line, &[]);
    }
    let hub = Hub::open(Node::at(world.path("node")).unwrap(), &world.hub()).unwrap();
    for hundred in 0..100 {
        let mut parcel = Push::from("boss");
        for one in 0..100 {
            parcel.ticket(&new_ticket(), &format!("Ticket {hundred}.{one}"), "Some text.").unwrap();
        }
        hub.send(&parcel).unwrap();
    }
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    assert!(boss.fetch("/ext/ocx2/", &[]).1.contains("Waiting for review"));
    let time = |page: &str| {
        let ran = run(boss.curl(page).args(["-f", "-o", "page", "-w", "%{time_total}"]), b"");
        ran.exits(0).out.parse::<f64>().unwrap() * 1e3
    };
    let [ours, theirs] = interleave(40, [&mut || time("/ext/ocx2/"), &mut || time("/timeline")]);
    let measure = "the front page, with 10,000 records and 30 that need a person";
    record(measure, &ours, "Fossil's `/timeline`", &theirs, "ms", Some(2.0));
}

/// The milliseconds that a page's main thread works while an agent prints `lines`, one by one.
fn browsers_work(lines: u32, way: &str) -> f64 {
    let world = World::new();
    let (ticket, url) = (world.ticket("Loud"), world.up());
    let line = "line $n of the output, which is about as long as the lines that a compiler prints";
    let loud = format!(
        "echo ready >&2; until [ -e ~/go ]; do sleep 0.05; done; \
         for n in $(seq {lines}); do echo {line} >&2; sleep 0.001; done; echo the end >&2; sleep 600"
    );
    world.start(&ticket, &loud, &[]);
    browse(&world, &url, "flood", &format!("{ticket} {way}")).trim().parse().unwrap()
}

#[test]
#[ignore = "a benchmark"]
fn ten_times_the_live_output() {
    let [more, fewer] = [3_000, 300].map(|lines| Samples::of(vec![browsers_work(lines, "blocks")]));
    let measure = "the browser's CPU for 3,000 lines of live output";
    record(measure, &more, "300 lines", &fewer, "ms", Some(12.0));
}

#[test]
#[ignore = "a benchmark"]
fn live_output_against_redrawing_it() {
    let [ours, theirs] =
        ["blocks", "redraw"].map(|way| Samples::of(vec![browsers_work(3_000, way)]));
    let measure = "the browser's CPU for 3,000 lines, drawn in blocks";
    record(
        measure,
        &ours,
        "redrawing the panel for each event, as 0.1.0 did",
        &theirs,
        "ms",
        Some(0.05),
    );
}
