use std::fs;

use serde_json::json;

use super::hosts::Served;
use crate::support::{eventually, run, text};

#[test]
fn a_turn_ends_while_the_hub_is_out_of_reach_and_the_node_catches_up() {
    let mut served = Served::new();
    let (host, (gate, sees_gate)) = (served.host("far"), served.gate());
    let line = format!("{gate}; ocx2 context > /dev/null && echo 42 > answer.txt");
    let record = served.launch("far", &line, &["--set", &sees_gate]);
    eventually("the turn", || host.waits_at_gate(&record));

    served.cut();
    served.open_gate();
    eventually("the saved report", || {
        host.world.place(&record, "bot").join("outbox.json").exists()
    });
    let missed = [served.hub.post(&record, "One"), served.hub.post(&record, "Two")];
    let later = served.launch("far", "echo Later", &[]);
    let offline = host.run(&["standing", &record]).exits(0);
    assert!(offline.err.contains("cannot reach the hub"), "{offline:?}");
    assert!(served.hub.reports(&record).is_empty());

    served.mend();
    let reports = served.hub.await_reports(&record, 2);
    assert_eq!(
        (&reports[0]["outcome"], &reports[1]["answers"]),
        (&json!("committed"), &json!(missed))
    );
    assert_eq!(served.hub.await_reports(&later, 1)[0]["text"], "Later");
    served.hub.ok(&["wait", &record]);
    assert_eq!(served.hub.reports(&record).len(), 2);
}

#[test]
fn a_node_that_lost_its_hints_and_its_cookie_answers_nothing_twice() {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.host("far"));
    let record = served.launch("far", "echo Hi", &[]);
    hub.await_reports(&record, 1);
    host.crash();
    // The ledger has no `-wal` or `-shm` if the last process to be killed had just closed it.
    let damage = "rm -r node/index && rm -f node/hubs/*/ledger-*-* && for it in node/hubs/*/ledger-*; do yes | head -c 9999 > $it; done";
    run(host.world.program("sh").args(["-c", damage]), b"").exits(0);
    hub.sql("UPDATE user SET cookie = NULL");
    let entry = hub.post(&record, "While it was down");
    host.ok(&["up"]);
    assert_eq!(hub.await_reports(&record, 2)[1]["answers"], json!([entry]));

    hub.ok(&["stop", &record, "bot"]);
    eventually("the session's end", || host.ok(&["units"])["units"][0]["pid"].is_null());
    assert_eq!(hub.reports(&record).len(), 2);
}

#[test]
fn a_node_follows_a_hub_that_is_restored_from_an_older_backup_at_another_url() {
    let served = Served::new();
    let (hub, mut host) = (&served.hub, served.host("far"));
    let record = served.launch("far", "echo 42 > answer.txt; echo x >> count", &[]);
    hub.await_reports(&record, 1);
    hub.fossil(&["backup", "backup.fossil"]);
    hub.post(&record, "Lost with the disk");
    hub.await_reports(&record, 2);
    host.ok(&["wait", &record]);
    hub.ok(&["down"]);
    for file in ["hub.fossil-wal", "hub.fossil-shm"] {
        let _ = fs::remove_file(hub.path(file));
    }
    fs::rename(hub.path("backup.fossil"), hub.hub()).unwrap();

    host.url = hub.up();
    host.join(&["--user", "boss"]).exits(0);
    hub.post(&record, "After the restore");
    let reports = hub.await_reports(&record, 2);
    assert_eq!(
        (&reports[1]["outcome"], &reports[1]["base"]),
        (&json!("committed"), &reports[0]["checkin"])
    );
    assert!(hub.cat(&text(&reports[1]["checkin"]), "count").starts_with("x\nx\n"));
    hub.ok(&["down"]);
    hub.assert_sound();
}

#[test]
fn a_run_that_names_another_node_ends_the_turn_on_the_old_one() {
    let served = Served::new();
    let (hub, [old, _new]) = (&served.hub, ["a", "b"].map(|name| served.host(name)));
    let (gate, sees_gate) = served.gate();
    let line = format!("[ -e ~/warm ] && {{ {gate}; }}; touch ~/warm");
    let record = served.launch("a", &line, &["--set", &sees_gate]);
    hub.await_reports(&record, 1);
    hub.post(&record, "Again");
    eventually("the second turn", || old.waits_at_gate(&record));
    hub.start(&record, "echo Moved", &["--set", "node=b"]);
    let mut ends: Vec<_> = hub.await_reports(&record, 3)[1..]
        .iter()
        .map(|it| format!("{} {}", text(&it["node"]), text(&it["outcome"])))
        .collect();
    ends.sort();
    assert_eq!(ends, ["a interrupted", "b answered"]);
}
