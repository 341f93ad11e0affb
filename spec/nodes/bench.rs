use std::time::Duration;

use super::hosts::Served;
use crate::support::bench::{interleave, milliseconds, record};

#[test]
#[ignore = "a benchmark"]
fn an_answer_from_a_joined_node() {
    let served = Served::new();
    let (hub, _host) = (&served.hub, served.host("far"));
    let records = [served.launch("far", "true", &[]), served.launch("[]", "true", &[])];
    let answer = |record: &str| {
        let before = hub.await_reports(record, 1).len();
        std::thread::sleep(Duration::from_millis(500));
        milliseconds(|| {
            hub.post(record, "Again");
            while hub.reports(record).len() == before {
                std::thread::sleep(Duration::from_millis(5));
            }
        })
    };
    let [far, near] = interleave(15, [&mut || answer(&records[0]), &mut || answer(&records[1])]);
    let measure = "comment posted → report on the hub, from a joined node over loopback";
    record(measure, &far, "the hub's own node", &near, "ms", None);
}
