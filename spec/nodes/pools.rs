use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::hosts::{Host, Served};
use crate::support::{World, eventually, text};

const POOL: &str = r#"["a", "b", "c"]"#;
const WORK: &str = "echo 42 > answer.txt";

/// The reports that answer something and count, worked out from Fossil's own receive log.
fn counting(hub: &World, record: &str) -> Vec<Value> {
    let rows = hub.sql(&format!(
        "SELECT json_array(uuid, unixepoch(rcvfrom.mtime), icomment)
         FROM ticketchng JOIN ticket USING(tkt_id) JOIN blob ON rid = tkt_rid JOIN rcvfrom USING(rcvid)
         WHERE tkt_uuid = '{record}' ORDER BY rcvid"
    ));
    let (mut claim, mut node, mut until, mut reports) = (String::new(), Value::Null, 0, Vec::new());
    for row in rows {
        let (hash, received, entry): (String, i64, String) = serde_json::from_str(&row).unwrap();
        let Some((_, block)) = entry.rsplit_once("```json\n") else { continue };
        let said: Value = serde_json::from_str(block.trim_end().trim_end_matches('`')).unwrap();
        if said["ocx"] == "claim" && received >= until {
            (claim, node) = (hash, said["node"].clone());
        }
        if said["ocx"] == "claim" && said["node"] == node {
            until = received + said["seconds"].as_i64().unwrap();
        }
        if said["claim"] == claim && received < until && said["outcome"] != "interrupted" {
            reports.push(said);
        }
    }
    reports
}

fn await_holder<'a>(hosts: &'a [Host], record: &str, but: Option<&Host>) -> &'a Host {
    let is_holder =
        |host: &&Host| host.waits_at_gate(record) && but.is_none_or(|it| it.name != host.name);
    eventually("a claim", || hosts.iter().any(|host| is_holder(&host)));
    hosts.iter().find(is_holder).unwrap()
}

fn thirty_runs_get_one_report_each(scheme: &str) {
    let served = Served::over(scheme, World::new());
    let (hub, hosts) = (&served.hub, ["a", "b", "c"].map(|name| served.host(name)));
    let (gate, sees_gate) = served.gate();
    let slow = || {
        let options = ["--set", &sees_gate, "--set", "limits.claim_seconds=9"];
        served.launch(POOL, &format!("{gate}; {WORK}"), &options)
    };
    let abandoned = slow();
    let dead = await_holder(&hosts, &abandoned, None);
    dead.crash();
    let overslept = slow();
    let asleep = await_holder(&hosts, &overslept, Some(dead));
    asleep.signal(Signal::SIGSTOP);
    served.open_gate();
    for (record, absent) in [(&abandoned, dead), (&overslept, asleep)] {
        eventually("a takeover", || !counting(hub, record).is_empty());
        assert_ne!(counting(hub, record)[0]["node"], absent.name);
    }
    asleep.signal(Signal::SIGCONT);
    dead.ok(&["up"]);
    let is_late = |report: &Value| report["node"] == asleep.name;
    eventually("the sleeper's report", || hub.reports(&overslept).iter().any(is_late));

    let mut records: Vec<_> = (0..28).map(|_| served.launch(POOL, WORK, &[])).collect();
    records.extend([abandoned, overslept]);
    for record in &records {
        eventually("a report", || !counting(hub, record).is_empty());
    }
    for host in &hosts {
        let is_idle =
            |units: Value| units.as_array().unwrap().iter().all(|it| it["state"] == "idle");
        eventually("quiet", || is_idle(host.ok(&["units"])["units"].take()));
    }
    let mut workers = BTreeSet::new();
    for record in &records {
        let [report] = &counting(hub, record)[..] else { panic!("{:#?}", hub.entries(record)) };
        assert_eq!(report["outcome"], "committed", "{report}");
        assert_eq!(hub.ok(&["wait", record])["checkin"], report["checkin"]);
        assert!(text(&report["branch"]).ends_with(&text(&report["claim"])[..6]));
        workers.insert(text(&report["node"]));
    }
    let sessions = |host: &Host| {
        let units = host.ok(&["units"])["units"].take();
        units.as_array().unwrap().iter().filter(|it| !it["pid"].is_null()).count()
    };
    eventually("the losers' sessions' end", || hosts.iter().map(sessions).sum::<usize>() <= 30);
    assert!(workers.len() > 1, "one node did it all");
    hub.ok(&["verify"]);
}

#[test]
fn thirty_runs_get_one_report_each_over_http() {
    thirty_runs_get_one_report_each("http");
}

#[test]
fn thirty_runs_get_one_report_each_over_https() {
    thirty_runs_get_one_report_each("https");
}

#[test]
fn a_renewed_claim_holds_and_the_next_node_goes_on_from_its_checkin() {
    let served = Served::new();
    let (hub, hosts) = (&served.hub, ["a", "b"].map(|name| served.host(name)));
    let (gate, sees_gate) = served.gate();
    let options = ["--set", &sees_gate, "--set", "limits.claim_seconds=12"];
    let record = served.launch(POOL, &format!("{gate}; {WORK}; echo x >> count"), &options);
    let first = await_holder(&hosts, &record, None);
    let claims =
        || hub.messages(&record, "claim").iter().filter(|it| it["node"] == first.name).count();
    // A claim is renewed after each third of its term.
    eventually("a claim older than its own term", || claims() > 3);
    served.open_gate();
    eventually("the first report", || counting(hub, &record).len() == 1);
    let worker = counting(hub, &record)[0]["node"].take();

    hosts.iter().find(|host| worker == host.name).unwrap().crash();
    hub.post(&record, "More");
    eventually("the second report", || counting(hub, &record).len() == 2);
    let reports = counting(hub, &record);
    assert_ne!(reports[1]["node"], worker);
    assert_eq!(reports[1]["base"], reports[0]["checkin"]);
    assert_eq!(hub.cat(&text(&reports[1]["checkin"]), "count"), "x\nx\n");
}

/// A pool whose one running node stalls at a fault point of its second turn, until its claim has
/// lapsed. Gives the hub, the node, the record and the first turn's check-in.
fn stalled_at(point: &str) -> (Served, Host, String, String) {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.host("a"));
    served.stranger("b").join(&["--user", "boss", "--login", "bot"]).exits(0);
    served.stranger("c").join(&["--user", "boss", "--login", "bot"]).exits(0);
    let record = served.launch(POOL, &format!("{WORK}; echo x >> count"), &[]);
    let first = text(&hub.await_reports(&record, 1)[0]["checkin"]);
    host.ok(&["wait", &record]);
    let (stalled, go) = (host.world.path("stalled"), host.world.path("go"));
    host.world.arm(point, "touch stalled; until [ -e go ]; do sleep 0.05; done");
    hub.post(&record, "More");
    eventually("the stall", || stalled.exists());
    // The stalled node's own login cuts its claim short, and another node takes the unit.
    for (node, seconds) in [("a", 0), ("b", 9_000)] {
        let claim =
            json!({"ocx": "claim", "v": 1, "login": "bot", "node": node, "seconds": seconds});
        hub.comment_as("bot", &record, &ocx2_protocol::message::entry("", &claim));
    }
    let last_word = hub.post(&record, "Anyone there?");
    let has_heard = || host.ok(&["standing", &record])["pending"].to_string().contains(&last_word);
    eventually("the news", has_heard);
    std::fs::write(go, "").unwrap();
    (served, host, record, first)
}

#[test]
fn a_turn_that_outlives_its_claim_commits_nothing_and_says_so() {
    let (served, _host, record, first) = stalled_at("writing-check");
    let reports = served.hub.await_reports(&record, 2);
    assert!(text(&reports[1]["text"]).contains("does not count"), "{}", reports[1]);
    assert_eq!(served.hub.checkins().last(), Some(&first));
    assert_eq!(served.hub.unit(&record)["branch"], reports[0]["branch"]);
}

#[test]
fn a_checkin_that_arrives_after_its_claim_is_closed_and_cannot_land() {
    let (served, _host, record, first) = stalled_at("writing-outbox.json");
    let hub = &served.hub;
    eventually("the withdrawal", || !hub.messages(&record, "note").is_empty());
    assert!(text(&hub.messages(&record, "note")[0]["text"]).contains("does not count"));
    let late = text(&hub.reports(&record)[1]["checkin"]);
    assert!(hub.fossil(&["branch", "list", "--closed"]).contains("-late"));
    hub.fossil(&["tag", "cancel", "--raw", "closed", &late]);
    hub.ok(&["audit", &late, "pass", "Good"]);
    hub.run(&["land", &late]).fails(3, "does not count");
    hub.ok(&["audit", &first, "pass", "Good"]);
    hub.ok(&["land", &first]);
    hub.ok(&["verify"]);
}
