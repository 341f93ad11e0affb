use serde_json::json;

use super::steps::{Gates, NOT_BOTH, Steps, project};
use crate::support::{World, eventually, text};

#[test]
fn landing_commits_the_merged_tree_closes_the_ticket_and_frees_the_workspace() {
    let world = project();
    let work = world.work("Add a", "echo a > a; chmod +x a; ln -s a link; rm notes", &[]);
    world.run(&["land", &work.checkin]).fails(3, "`passes`");
    world.pass(&work.checkin);
    world.open_checkout("desk");
    let tip = world.commit_by_hand("desk", "other", &[]);
    world.login("guest", "rc");
    world.run(&["--user", "guest", "land", &work.checkin]).fails(3, "may not check in");

    let landed = world.ok(&["--user", "ann", "land", &work.checkin[..10]]);
    assert_eq!(landed["landed"], world.trunk());
    let manifest = world.fossil(&["artifact", &world.trunk()]);
    assert!(manifest.contains(&format!("\nP {tip} {}\n", work.checkin)), "{manifest}");
    let files = manifest.lines().filter_map(|card| card.strip_prefix("F "));
    let files: Vec<_> =
        files.map(|it| it.split(' ').step_by(2).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(files, ["a x", "link l", "other"]);
    assert_eq!(world.status(&work.record), "Closed");
    assert!(!world.place(&work.record, "bot").exists());
    assert_eq!(world.fossil(&["branch", "list"]).trim(), "trunk");
    let said = &world.messages(&work.record, "landing")[0];
    assert_eq!((&said["check"]["command"], &said["landed"]), (&json!(NOT_BOTH), &landed["landed"]));
    assert!(said["x-receipt"]["signature"].is_string(), "{said}");

    world.run(&["land", &work.checkin]).fails(3, "already landed");
    assert_eq!(landed["landed"], world.trunk());
    assert!(world.queue().is_empty());
    world.assert_sound();
}

#[test]
fn what_cannot_land_gets_a_clear_answer_and_trunk_is_untouched() {
    let world = project();
    let (work, trunk) = (world.passed_work("Add a", "echo a > a", &[]), world.trunk());
    world.run(&["land", "0123456789"]).fails(2, "no check-in");
    world.run(&["land", &work.checkin, "--into", "nowhere"]).fails(2, "no branch");
    world.fossil(&["branch", "new", "old", "trunk"]);
    world.fossil(&["branch", "close", "old"]);
    world.run(&["land", &work.checkin, "--into", "old"]).fails(3, "`old` is closed");
    let branch = format!("bot/{}", &work.record[..10]);
    world.fossil(&["branch", "close", &branch]);
    world.run(&["land", &work.checkin]).fails(3, "which is closed");
    world.fossil(&["branch", "reopen", &branch]);
    assert_eq!(world.trunk(), trunk);

    world.open_checkout("left");
    world.open_checkout("right");
    world.commit_by_hand("left", "l", &[]);
    world.commit_by_hand("right", "r", &["--allow-fork"]);
    let before = world.checkins();
    world.run(&["land", &work.checkin]).fails(3, "is forked");
    assert_eq!((world.checkins(), &*world.status(&work.record)), (before, "Open"));
}

#[test]
fn an_ambiguous_prefix_is_refused() {
    let world = project();
    let trunk = world.trunk();
    let repo = ocx2_fossil::Repository::open(&world.hub()).unwrap();
    let mut twin = repo.checkin(&trunk).unwrap();
    drop(repo);
    let twin = (0..)
        .find_map(|number| {
            twin.comment = format!("twin {number}");
            let artifact = ocx2_fossil::Artifact::Checkin(twin.clone());
            ocx2_fossil::hash(&artifact.to_bytes().unwrap())
                .starts_with(&trunk[..4])
                .then_some(artifact)
        })
        .unwrap();
    world.push_as("ann", &twin);
    world.run(&["land", &trunk[..4]]).fails(2, "ambiguous");
    world.run(&["audit", &trunk[..4], "pass"]).fails(2, "ambiguous");
}

#[test]
fn a_conflict_goes_back_to_the_agent_with_a_tree_to_resolve_it_in() {
    let world = project();
    let first = world.passed_work("Say two", "echo two > notes", &[]);
    let second = world.passed_work("Say three", "echo three > notes", &[]);
    let trunk = world.ok(&["land", &first.checkin])["landed"].take();
    let back = world.run(&["land", &second.checkin]).exits(1).json();
    assert_eq!((&back["outcome"], &back["files"]), (&json!("conflict"), &json!(["notes"])));
    assert_eq!((world.trunk(), &*world.status(&second.record)), (text(&trunk), "Open"));

    let idle = world.turn(&second.record, "grep -q 'conflicts in `notes`' && cat notes", &[]);
    assert_eq!(idle["outcome"], "check-failed", "markers are never committed: {idle}");
    assert!(
        ["<<<<<<<", "two", "three"]
            .iter()
            .all(|it| text(&idle["text"]).replace("&lt;", "<").contains(it)),
        "{idle}"
    );
    let resolved =
        text(&world.turn(&second.record, "printf 'two\\nthree\\n' > notes", &[])["checkin"]);
    world.run(&["land", &resolved]).fails(3, "0 of the 1");
    world.pass(&resolved);
    world.ok(&["land", &resolved]);
    assert_eq!(world.cat("trunk", "notes"), "two\nthree\n");
    world.assert_sound();
}

#[test]
fn two_green_branches_that_merge_red_do_not_both_land() {
    let world = project();
    let first = world.passed_work("Add a", "echo a > a", &[]);
    let second = world.passed_work("Add b", "echo b > b", &[]);
    let trunk = world.ok(&["land", &first.checkin])["landed"].take();
    let back = world.run(&["land", &second.checkin]).exits(1).json();
    assert_eq!((&back["outcome"], &back["files"]), (&json!("check-failed"), &json!(["b"])));
    assert_eq!(world.trunk(), text(&trunk));

    let fix = "grep -q 'both are here' && test -e a && mv b c";
    let fixed = text(&world.turn(&second.record, fix, &[])["checkin"]);
    world.pass(&fixed);
    world.ok(&["land", &fixed]);
    assert_eq!(world.fossil(&["ls", "-r", "trunk"]), "a\nc\nnotes\n");
}

#[test]
fn a_turn_cannot_undo_a_protected_change_that_a_merge_brought_in() {
    let world = World::with(&[("notes", "one\n"), ("check.sh", "true\n")], "sh check.sh");
    world.login("ann", "v");
    let protect = ["--set", r#"closing.protect=["check.sh"]"#];
    let work = world.passed_work("Say two", "echo two > notes", &protect);
    world.open_checkout("desk");
    world.write("desk/check.sh", "grep -q one notes\n");
    world.commit_by_hand("desk", "other", &[]);
    world.run(&["land", &work.checkin]).exits(1);
    let report = world.turn(&work.record, "echo true > check.sh", &protect);
    assert!(
        report["outcome"] == "refused" && text(&report["text"]).contains("check.sh"),
        "{report}"
    );
}

#[test]
fn a_check_that_hangs_is_ended_and_landing_sees_no_cache_of_the_agents() {
    let world = project();
    let poison = ["--set", r#"workspace.caches=["cache"]"#];
    let work = world.passed_work("Add a", "echo a > a; mkdir cache; touch cache/go", &poison);
    let trunk = world.trunk();
    world.ok(&["settings", "check=test -e cache/go || sleep 600"]);
    let limit = ["land", &work.checkin, "--set", "limits.seconds=1"];
    world.run(&[&["--user", "ann"], &limit[..]].concat()).fails(3, "does not work for");
    let back = world.run(&limit).exits(1).json();
    assert!(text(&back["text"]).contains("limits.seconds"), "{back}");
    assert_eq!(world.trunk(), trunk);
}

#[test]
fn a_persons_branch_lands_too_and_into_any_branch() {
    let world = project();
    world.fossil(&["branch", "new", "stable", "trunk"]);
    world.open_checkout("desk");
    let (trunk, checkin) =
        (world.trunk(), world.commit_by_hand("desk", "a", &["--branch", "mine"]));
    world.pass("mine");
    world.ok(&["settings", "check=null"]);
    world.run(&["land", &checkin]).fails(3, "nothing lands unchecked");
    world.ok(&["settings", "check=test -e a"]);
    let landed = world.ok(&["land", "mine", "--into", "stable"]);
    assert_eq!((world.cat("stable", "a"), world.trunk()), ("a\n".into(), trunk));
    assert_eq!(world.tag_on(&text(&landed["landed"]), "landed"), checkin);
}

#[test]
fn automatic_landing_is_off_by_default_and_its_check_stalls_nothing() {
    let world = project();
    world.up();
    let gates = Gates::of(&world);
    let work = world.passed_work("Add a", "echo a > a", &["--set", &gates.shown()]);
    let item = world.await_queued(&work.record, "it is ready");
    assert_eq!((&item["waits_for"], &item["can_land"]), (&json!("person"), &json!(true)));

    world.ok(&["settings", &format!("check={}", gates.wait("check")), "auto_land=true"]);
    eventually("the check", || world.place("", "").with_file_name("../landing/check/a").exists());
    let other = world.ticket("Talk");
    let run = json!({"ocx": "run", "v": 1, "login": "bot", "process": {"command": ["/bin/true"]}});
    world.comment_as("boss", &other, &run.to_string());
    assert_eq!(world.await_reports(&other, 1)[0]["outcome"], "answered");
    assert_eq!(world.status(&work.record), "Open");
    gates.open("check");
    world.await_closed(&work.record);
    assert_eq!(world.cat("trunk", "a"), "a\n");
    eventually("the workspace's removal", || !world.place(&work.record, "bot").exists());
}

#[test]
fn under_semi_autonomy_only_a_person_lands() {
    let world = project();
    world.ok(&["node", "--set", "autonomy=semi"]);
    world.ok(&["settings", "auto_land=true"]);
    world.up();
    let (work, trunk) = (world.passed_work("Add a", "echo a > a", &[]), world.trunk());
    assert_eq!(world.await_queued(&work.record, "`autonomy` is \"semi\"")["waits_for"], "person");
    world.run(&["--user", "bot", "land", &work.checkin]).fails(3, "`autonomy`");
    assert_eq!(world.trunk(), trunk);
    assert_eq!(world.ok(&["land", &work.checkin, "--background"])["outcome"], "queued");
    world.await_closed(&work.record);
    assert_eq!(world.cat("trunk", "a"), "a\n");
}

#[test]
fn a_thread_goes_on_from_the_new_trunk_after_its_work_lands() {
    let world = project();
    let thread =
        text(&world.ok(&["create", "--thread", "--title", "Plan", "--text", "Go"])["record"]);
    let next = world.ticket("Next");
    world.start(&next, "cat a", &["--after", &thread]);
    for file in ["a", "c"] {
        let checkin = text(&world.turn(&thread, &format!("echo {file} > {file}"), &[])["checkin"]);
        world.pass(&checkin);
        world.ok(&["land", &checkin]);
    }
    assert_eq!(world.fossil(&["ls", "-r", "trunk"]), "a\nc\nnotes\n");
    assert_eq!(world.await_reports(&next, 1)[0]["text"], "a");
    let packet = world.ok(&["context", &next]).to_string();
    assert!(!packet.contains("must close first"), "{packet}");
}

#[test]
fn the_set_up_steps_run_on_the_merged_tree_before_its_check() {
    let world = project();
    let step = json!([{"command": "mkdir deps && cp notes deps/copy && ! grep broken notes", "files": ["notes"]}]);
    let workspace =
        ["--set", &format!("workspace.steps={step}"), "--set", r#"workspace.caches=["deps"]"#];
    let works =
        ["a", "c"].map(|it| world.passed_work(it, &format!("echo {it} > {it}"), &workspace));
    world.ok(&["settings", "check=cmp notes deps/copy && grep two notes"]);
    world.open_checkout("desk");
    world.write("desk/notes", "two and more\n");
    world.commit_by_hand("desk", "other", &[]);
    world.ok(&["land", &works[0].checkin]);

    world.fossil_in("desk", &["update"]).exits(0);
    world.write("desk/notes", "two, broken\n");
    let tip = world.commit_by_hand("desk", "another", &[]);
    let back = world.run(&["land", &works[1].checkin]).exits(1).json();
    assert!(text(&back["text"]).contains("set-up step"), "{back}");
    assert_eq!(world.trunk(), tip);
}

#[test]
fn a_conflicts_markers_start_their_lines_in_a_file_with_no_last_newline() {
    let world = project();
    let works =
        ["two", "three"].map(|it| world.passed_work(it, &format!("printf {it} > notes"), &[]));
    world.ok(&["land", &works[0].checkin]);
    world.run(&["land", &works[1].checkin]).exits(1);
    let resolved = world.turn(&works[1].record, "sed -i '/^[<|=>]/d' notes", &[]);
    assert_eq!(world.cat(&text(&resolved["checkin"]), "notes"), "three\none\ntwo\n");
}
