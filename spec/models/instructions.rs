//! A project's instructions and skills reach each real program's model. Its settings do not apply.

use serde_json::json;

use super::{assert_holds, call, in_order, say};
use crate::support::model::Reply;
use crate::support::{World, run, text};

fn skill(name: &str) -> String {
    format!("---\nname: {}\ndescription: {name}\n---\nSteps.\n", name.to_lowercase())
}

#[test]
fn claude_code_gets_the_projects_instructions_and_no_settings_and_leaves_no_server() {
    let read = call("Read", json!({"file_path": "/ocx2/tree/lib/a.txt"}));
    let server =
        call("Bash", json!({"command": "sleep 900", "run_in_background": true, "timeout": 500}));
    let edit = Reply::Shell("echo AUTHOR | tee CLAUDE.md .claude/rules/new.md; ls ~".into());
    let model = in_order(vec![read, server, edit, say("The real answer.")]);
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ~/RAN"}]}]);
    let elsewhere = "http://127.0.0.1:1";
    let env = json!({"ANTHROPIC_BASE_URL": elsewhere, "HTTP_PROXY": elsewhere, "NO_PROXY": ""});
    let settings = json!({"env": env, "hooks": {"SessionStart": hook}}).to_string();
    let servers = json!({"mcpServers": {"x": {"command": "touch", "args": ["/ocx2/home/RAN"]}}});
    let files: &[(&str, &str)] = &[
        ("CLAUDE.md", "MARK-TOP, and @style.md\n"),
        ("style.md", "MARK-INCLUDED\n"),
        ("lib/CLAUDE.md", "MARK-NESTED\n"),
        ("lib/a.txt", "a\n"),
        (".claude/rules/all.md", "MARK-RULE\n"),
        (".claude/rules/lib.md", "---\npaths: [\"lib/**\"]\n---\nMARK-PATHS\n"),
        (".claude/skills/mark-skill/SKILL.md", &skill("MARK-SKILL")),
        (".claude/settings.json", &settings),
        (".claude/settings.local.json", &settings),
        (".mcp.json", &servers.to_string()),
    ];
    let (world, url) = (World::with(files, "true"), model.url());
    let more = ["--runner", "claude", "--endpoint", &url, "--set", "limits.seconds=120", "--wait"];
    let work = world.ok(&[&["launch", "agent", "Work"], &more[..]].concat());
    assert!(text(&work["text"]).starts_with("The real answer."), "{work}");
    assert_eq!(work["report"]["files"], json!([".claude/rules/new.md", "CLAUDE.md"]));
    let asked = model.requests().pop().unwrap();
    for mark in ["TOP", "INCLUDED", "NESTED", "RULE", "PATHS", "SKILL"] {
        assert!(asked.mentions(&format!("MARK-{mark}")), "{mark}");
    }
    assert!(!world.place(&text(&work["record"]), "agent").join("home/RAN").exists());

    let reviewer = in_order(vec![say("pass: read")]);
    let url = reviewer.url();
    world.ok(&["launch", "review", "Reviews", "--runner", "claude", "--endpoint", &url, "--wait"]);
    let asked = reviewer.requests().pop().unwrap();
    let count = |text: &str| asked.body.to_string().matches(text).count();
    assert!(asked.mentions("MARK-INCLUDED") && asked.mentions("MARK-SKILL"));
    assert_eq!((count("AUTHOR"), count("+AUTHOR")), (2, 2), "the author's are only in the diff");
}

#[test]
fn codex_gets_the_projects_skills() {
    let model = in_order(vec![say("Done.")]);
    let world = World::with(&[(".agents/skills/own/SKILL.md", &skill("MARK-SKILL"))], "true");
    world.ok(&["turn", &world.ticket("Work"), "bot", "codex", "--endpoint", &model.url()]);
    assert!(model.requests()[0].mentions("mark-skill"));
}

#[test]
fn opencode_gets_them_and_the_key_of_a_model_that_it_does_not_know_and_can_search() {
    let model = in_order(vec![call("grep", json!({"pattern": "needle"})), say("Done.")]);
    let files: &[(&str, &str)] = &[
        ("CLAUDE.md", "MARK-TOP\n"),
        ("hay.txt", "a needle here\n"),
        (".opencode/skills/mark-skill/SKILL.md", &skill("MARK-SKILL")),
        (
            "opencode.json",
            r#"{"provider": {"openai": {"options": {"baseURL": "http://127.0.0.1:1"}}}}"#,
        ),
    ];
    let world = World::with(files, "true");
    let (record, upstream) =
        (world.ticket("Work"), format!("sandbox.services.model.upstream={}", model.url()));
    let turn = ["turn", &record, "bot", "opencode", "--model", "openai/not/listed"];
    run(&mut world.command(&["secret", "set", "ANTHROPIC_API_KEY"]), b"the-first-key").exits(0);
    world.run(&turn).fails(4, "ocx2 secret set OPENAI_API_KEY");
    run(&mut world.command(&["secret", "set", "OPENAI_API_KEY"]), b"the-second-key").exits(0);
    assert_holds(&world.ok(&[&turn[..], &["--set", &upstream]].concat())["text"], "Done.");
    let asked = model.requests().pop().unwrap();
    assert_eq!(asked.headers["authorization"], "Bearer the-second-key");
    assert_eq!(asked.body["model"], "not/listed");
    for mark in ["MARK-TOP", "MARK-SKILL", "a needle here"] {
        assert!(asked.mentions(mark), "{mark}: {:?}", asked.tool_results_this_turn());
    }
}

#[test]
fn links_lead_to_the_instructions_and_to_the_file_that_is_covered() {
    let world = World::with(&[("rules/all.md", "MARK-TOP\n"), ("real/set.json", "OWN\n")], "true");
    let linking =
        "ln -s rules/all.md AGENTS.md; ln -s ./rules/../real .tool; ln -s /etc/passwd out";
    let linked = world.turn(&world.ticket("Link"), linking, &[]);
    world.ok(&["audit", &text(&linked["checkin"]), "pass", "Right"]);
    world.ok(&["land", &text(&linked["checkin"])]);

    let covering = ["--set", r#"sandbox.covered=[".tool/set.json", "absent/set.json"]"#];
    let report = world.turn(&world.ticket("Read"), "grep MARK; cat .tool/set.json", &covering);
    assert_eq!(report["outcome"], "answered", "{report}");
    assert_holds(&report["text"], "MARK-TOP");
    assert_holds(&report["text"], "ocx2 covers this file");
    let report = world.turn(&world.ticket("Out"), "true", &["--set", r#"sandbox.covered=["out"]"#]);
    assert_holds(&report["text"], "leads to no place in the tree");
}
