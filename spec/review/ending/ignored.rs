//! The ignored files of a workspace that is deleted.

use serde_json::json;

use crate::review::steps::Steps;
use crate::support::{World, run, text};

fn project() -> World {
    let world = World::with(&[(".gitignore", "*\n!*.txt\n!.gitignore\n")], "true");
    world.login("ann", "vrw");
    world
}

/// The names of the files that are attached to the hub, but for turns' logs.
fn attached(world: &World) -> Vec<String> {
    world.sql(
        "SELECT substr(filename, 12) FROM attachment WHERE filename NOT LIKE '%.log' ORDER BY 1",
    )
}

#[test]
fn landing_attaches_the_small_ignored_files_and_names_the_rest() {
    let world = project();
    run(&mut world.command(&["secret", "set", "TOKEN"]), b"known-0123456789").exits(0);
    let outside = world.write("outside", "not the agent's");
    let line = format!(
        "echo a > a.txt; mkdir -p notes target/debug other; echo findings > notes/report.md
         echo x > target/debug/x; touch other/CACHEDIR.TAG; echo x > other/x; cp /bin/true program
         echo A=1 > .env; printf 'known-%s' 0123456789 > saved; seq 300000 > large
         ln -s {outside:?} link; echo 'See notes/report.md'"
    );
    let steps = r#"workspace.steps=[{"command": "mkdir deps; echo x > deps/x; echo x > made"}]"#;
    let work = world.passed_work("Investigate", &line, &["--set", steps]);
    world.ok(&["land", &work.checkin]);
    assert!(!world.place(&work.record, "bot").exists());
    assert_eq!(attached(&world), ["notes_report.md"]);
    let hash = world.sql("SELECT src FROM attachment WHERE filename LIKE '%report.md'").concat();
    assert_eq!(world.fossil(&["artifact", &hash]), "findings\n");

    let said = text(&world.messages(&work.record, "terminated")[0]["text"]);
    for words in [
        &hash[..10],
        "a secret is not kept: `.env`, `saved`.",
        "1 MiB is not kept: `large`.",
        "unreadable is not kept: `link`.",
        "build output is not kept: `other/`, `program`, `target/`.",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert!(!said.contains("deps") && !said.contains("made"), "{said}");
}

#[test]
fn terminate_keeps_first_the_file_that_the_answer_names_and_discard_keeps_none() {
    let world = project();
    let line =
        "for n in $(seq 10 40); do echo $n > scratch$n; done; echo z > z.md; echo 'See z.md'";
    let (kept, discarded) = (world.ticket("Kept"), world.ticket("Discarded"));
    world.turn(&discarded, line, &[]);
    world.ok(&["terminate", &discarded, "bot", "--discard"]);
    assert_eq!(attached(&world), [""; 0]);

    world.turn(&kept, line, &[]);
    let ended = world.ok(&["terminate", &kept, "bot"]);
    assert_eq!((&ended["attached"][0]["name"], &ended["patch"]), (&json!("z.md"), &json!(null)));
    assert_eq!((attached(&world).len(), ended["not_kept"].as_array().unwrap().len()), (20, 12));
}

#[test]
fn what_an_agent_copied_from_a_listed_file_or_a_lent_signin_stays_off_the_hub() {
    let (world, tokens) = (project(), ["listed-4f9a1c77e2b0", "lent-token-0123456789abcdef"]);
    let listed = world.write("listed", format!("API_TOKEN={}\n", tokens[0]));
    let signin = world.write("signin", json!({"refresh_token": tokens[1]}).to_string());
    let (record, lent) = (world.ticket("Copy"), r#"--set=sandbox.homes=["~/auth.json"]"#);
    let shown = format!("--set=sandbox.read_only=[{signin:?}]");
    world.turn(&world.ticket("Sign in"), &format!("cat {signin:?} > ~/auth.json"), &[lent, &shown]);

    let given = format!("--set=workspace.node_files={}", json!({"local.conf": listed}));
    let line = "cp local.conf one; cp ~/auth.json two; cat one two > both.txt; echo fine > three";
    assert_eq!(world.turn(&record, line, &[lent, &given])["outcome"], "refused");
    let ended = world.ok(&["terminate", &record, "bot"]);
    assert_eq!(
        (&ended["files"], &ended["not_kept"]),
        (&json!(["both.txt"]), &json!(["one", "two"]))
    );
    assert_eq!(ended["attached"][0]["name"], "three");
    for token in tokens {
        let holding = format!("SELECT uuid FROM blob WHERE instr(content(uuid), '{token}')");
        assert_eq!(world.fossil(&["sql", &holding]).trim(), "", "{token}");
    }
}
