//! Clocks that ran ahead, and were set back.

use jiff::{SignedDuration, Timestamp};
use ocx2_protocol::schedule::due;

use super::{passed_work, ticket_change};
use crate::support::World;

#[test]
fn landing_closes_a_ticket_that_a_fast_clock_wrote_on_fossils_page_too() {
    let (world, record, checkin) = passed_work();
    let ahead = Timestamp::now() + SignedDuration::from_mins(10);
    world.push_as("boss", &ticket_change("boss", &record, ahead, &[("status", "Open")]));
    world.ok(&["land", &checkin]);
    assert_eq!(world.sql("SELECT status FROM ticket"), ["Closed"]);
    world.ok(&["verify"]);
}

#[test]
fn a_schedule_goes_on_after_the_clock_is_set_back() {
    let world = World::new();
    let record = world.ticket("Hourly");
    world.start(&record, "true", &["--set", r#"subscriptions=[{"schedule": "1h"}]"#]);
    world.ok(&["wait", &record]);
    world.ok(&["down"]);
    world.sql("UPDATE rcvfrom SET mtime = julianday(mtime) + 400");
    world.up();
    let fired = world.await_reports(&record, 2)[1]["scheduled"].as_i64().unwrap();
    assert!(fired <= Timestamp::now().as_second());
    world.ok(&["wait", &record]);
    assert_eq!(world.reports(&record).len(), 2);
}

#[test]
fn a_small_step_back_repeats_no_firing() {
    let three_o_clock = 20_000 * 86_400 + 3 * 3_600;
    for schedule in ["0 3 * * *", "24h"] {
        assert_eq!(due(schedule, three_o_clock, three_o_clock - 600), None);
        let long_before = three_o_clock - 30 * 86_400;
        assert_eq!(due(schedule, three_o_clock, long_before), Some(long_before));
    }
}
