use ocx2::hub::Hub;
use ocx2::hub::push::{Push, new_ticket};
use ocx2::node::Node;

use super::{FIX, Visitor};
use crate::support::bench::{interleave, record};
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
