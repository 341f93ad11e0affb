use serde_json::json;

use super::history::{PROJECT, refs_of};
use super::host::Host;
use crate::support::{World, run, text};

const TOKEN: &str = "zoe:a-token-for-the-upstream";
const OPEN: &str =
    r#"echo "$OCX2_BRANCH $OCX2_BASE $OCX2_TITLE" >> requests; echo https://forge.example/pull/1"#;

/// A world whose hub came from a server that needs `TOKEN`, and that server's URL.
fn with_upstream() -> (World, String) {
    let world = World::with_git();
    world.git("", &["clone", "-q", "--bare", PROJECT, "upstream.git"]);
    world.git(PROJECT, &["remote", "add", "origin", "../upstream.git"]);
    let url = format!("{}/upstream.git", Host::of_git(&world, Some(TOKEN)).start());
    world.ok(&["init", "--from", &url.replace("://", &format!("://{TOKEN}@")), "--check", "true"]);
    run(&mut world.command(&["secret", "set", "FORGE"]), TOKEN.as_bytes()).exits(0);
    world.login("reviewer", "v");
    (world, url)
}

/// Has an agent commit on a new ticket. Gives the ticket, the check-in and the branch.
fn work(world: &World, title: &str, line: &str) -> (String, String, String) {
    let record = world.ticket(title);
    let report = world.turn(&record, line, &[]);
    (record, text(&report["checkin"]), text(&report["branch"]))
}

fn status(world: &World, record: &str) -> String {
    world.sql(&format!("SELECT status FROM ticket WHERE tkt_uuid = '{record}'")).concat()
}

#[test]
fn a_reviewed_branch_is_pushed_and_its_request_is_opened_once() {
    let (world, url) = with_upstream();
    let (record, checkin, branch) =
        work(&world, "Fix $(touch pwned)", "echo 42 > answer.txt; env; cat .git/config");
    let export = ["export", "--record", &record, "--secret", "FORGE", "--open", OPEN];
    world.run(&export).fails(3, "0 of the 1 passing");
    world.ok(&["--user", "reviewer", "audit", &checkin, "fail", "No"]);
    world.run(&export).fails(3, "failed");
    world.run(&["export", &url]).fails(2, "one reviewed branch");
    assert_eq!(refs_of(&world, "upstream.git").len(), 1);

    world.ok(&["--user", "reviewer", "audit", &checkin, "pass", "Yes"]);
    world
        .run(&["export", &url.replace("://", "://zoe:wrong@"), "--branch", &branch])
        .fails(3, "--secret");
    world.run(&[&export[..6], &["exit 9"]].concat()).fails(1, "was pushed");
    for _ in 0..2 {
        assert_eq!(world.ok(&export)["offered"]["request"], "https://forge.example/pull/1");
    }
    assert_eq!(world.git("upstream.git", &["show", &format!("{branch}:answer.txt")]), "42");
    assert_eq!(
        world.sh_in("", "cat requests; test ! -e pwned"),
        format!("{branch} main Fix $(touch pwned)\n")
    );
    assert_eq!(world.messages(&record, "upstream").len(), 2);
    world.sh_in("", "! grep -rqa a-token-for node hub.fossil*");
}

#[test]
fn import_closes_the_tickets_that_were_merged_squashed_or_rebased_and_no_other() {
    let (world, _) = with_upstream();
    let ways = [
        "git merge -q --no-ff -m Merged FETCH_HEAD",
        "git merge -q --squash FETCH_HEAD; git commit -qm Squashed; echo later > file-1; git commit -qam Later",
        "git cherry-pick -n FETCH_HEAD; echo amended > file-2; git commit -qaC FETCH_HEAD",
        "echo other > file-3; git add -A; git commit -qm 'Something else'",
    ];
    let mut records = Vec::new();
    for (number, way) in ways.iter().enumerate() {
        let (record, checkin, branch) =
            work(&world, "Add", &format!("echo {number} > file-{number}"));
        world.ok(&["--user", "reviewer", "audit", &checkin, "pass", "Yes"]);
        world.ok(&["export", "--branch", &branch, "--secret", "FORGE"]);
        world.sh_in(PROJECT, &format!("git fetch -q origin '{branch}'; {way}"));
        records.push(record);
    }
    assert_eq!(world.ok(&["import", "--secret", "FORGE"])["closed"], json!([]));
    world.git(PROJECT, &["push", "-q", "origin", "main"]);
    assert_eq!(world.ok(&["import", "--secret", "FORGE"])["closed"].as_array().unwrap().len(), 3);
    let statuses: Vec<_> = records.iter().map(|record| status(&world, record)).collect();
    assert_eq!(statuses, ["Closed", "Closed", "Closed", "Open"]);
    assert_eq!(world.ok(&["activity"])["done"].as_array().unwrap().len(), 3);
    assert_eq!(world.ok(&["import", "--secret", "FORGE"])["closed"], json!([]));
}

#[test]
fn below_full_autonomy_a_branch_leaves_only_with_a_person() {
    let (world, _) = with_upstream();
    let (record, checkin, _) = work(&world, "Fix", "echo 42 > answer.txt");
    world.ok(&["turn", &world.ticket("Be an agent"), "critic", "command", "--program", "true"]);
    world.ok(&["--user", "critic", "audit", &checkin, "pass", "Yes"]);
    let mut policy: serde_json::Value =
        serde_json::from_str(&world.sh_in("", "cat node/policy.json")).unwrap();
    policy["autonomy"] = "semi".into();
    world.write("node/policy.json", policy.to_string());
    let export = ["export", "--record", &record, "--secret", "FORGE"];
    world.run(&[&["--user", "critic"], &export[..]].concat()).fails(3, "autonomy");
    assert_eq!(refs_of(&world, "upstream.git").len(), 1);
    world.ok(&export);
    assert_eq!(refs_of(&world, "upstream.git").len(), 2);
}
