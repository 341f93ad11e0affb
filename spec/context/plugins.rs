//! Skills, components, plugins and the gateway.

use serde_json::{Value, json};

use super::{add_to_path, field_of_each, inside, page};
use crate::support::model::{Model, Reply};
use crate::support::{CHECK, World, processes_with, run, text};

const SKILL: &str = "\u{feff}---\r\nname: tidy\r\ndescription: >\r\n  Sweeps the\r\n  porch\r\n---\r\nUse sweep.sh\r\n";

fn with_skills() -> World {
    let files = [
        ("answer.txt", "41\n"),
        (".ocx2/skills/tidy/SKILL.md", SKILL),
        (".ocx2/skills/tidy/bin/sweep.sh", "echo swept\n"),
        (".ocx2/skills/torn/SKILL.md", "No front matter"),
        ("extra/mop/skill.md", "---\nname: mop # as its folder\ndescription: Mops\n---\n"),
    ];
    World::with(&files, CHECK)
}

fn add(world: &World, word: &str, name: &str, record: &Value) -> crate::support::Ran {
    let file = format!("{name}.json");
    world.write(&file, format!("\u{feff}{record:#}\n\n").replace('\n', "\r\n"));
    world.run(&[word, "add", &file])
}

#[test]
fn skills_are_projected_read_only_and_never_committed() {
    let world = with_skills();
    let listed = world.ok(&["skills"]);
    assert_eq!(field_of_each(&listed["skills"], "description"), ["Sweeps the porch"]);
    assert_eq!(field_of_each(&listed["broken"], "name"), ["skill .ocx2/skills/torn"]);

    add(&world, "plugin", "cleaning", &json!({"skills": ["extra/mop"]})).exits(0);
    let record = world.ticket("Tidy");
    let line = "cat; echo 42 > answer.txt; cd ~/.agents/skills; sh tidy/bin/sweep.sh; cat mop/SKILL.md; echo x >> tidy/SKILL.md";
    let printed = inside(&world, &record, line, &[]);
    for part in ["tidy/SKILL.md`: Sweeps the porch", "swept", "name: mop", "Read-only"] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
    assert_eq!(world.reports(&record)[0]["files"], json!(["answer.txt"]));

    world.ok(&["plugin", "remove", "cleaning"]);
    assert_eq!(
        inside(&world, &record, "cd ~/.agents/skills; ls */SKILL.md", &[]),
        "tidy/SKILL.md\n"
    );
}

#[test]
fn real_runners_find_a_skill_where_each_looks() {
    for (runner, secret) in [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")] {
        let (world, model) = (with_skills(), Model::start(|_| Reply::Say("Done.".into())));
        run(&mut world.command(&["secret", "set", secret]), b"sk-test-0123456789").exits(0);
        let upstream = format!("sandbox.services.model.upstream={}", model.url());
        let ran =
            world.run(&["turn", &world.ticket("Tidy"), "bot", runner, "--set", &upstream]).exits(0);
        assert!(ran.err.contains("left out the skill .ocx2/skills/torn"), "{ran:?}");
        assert!(model.requests().iter().any(|asked| asked.mentions("- tidy: ")), "{runner}");
    }
}

#[test]
fn a_runner_that_takes_over_finds_the_skills_in_its_own_folder() {
    let runners = ["--runner", "claude", "--escalate", "codex", "--dry-run"];
    let run = with_skills().ok(&[&["launch", "agent", "Tidy"], &runners[..]].concat());
    for folder in ["~/.claude/skills", "~/.agents/skills"] {
        assert!(run["workspace"]["files"][format!("{folder}/tidy/SKILL.md")].is_string(), "{run}");
    }
}

#[test]
fn a_component_has_its_own_paths_check_and_instructions() {
    let world = World::with(&[("web/a.txt", "a\n"), ("core/b.txt", "b\n")], "false");
    add(&world, "component", "web", &json!({"paths": ["web"], "check": "grep -q new web/a.txt", "instructions": "Mind the CSS"})).exits(0);
    add(
        &world,
        "plugin",
        "browser",
        &json!({"components": ["web"], "briefing": "Use the browser"}),
    )
    .exits(0);
    let (record, on_web) = (world.ticket("Restyle"), ["--component", "web"]);
    assert!(!inside(&world, &record, "cat", &[]).contains("Use the browser"));
    let prompt = inside(&world, &record, "cat; echo new > web/a.txt", &on_web);
    assert!(prompt.contains("Mind the CSS") && prompt.contains("Use the browser"));
    assert_eq!(world.reports(&record)[1]["outcome"], "committed");
    let stray = world.turn(&record, "echo x > elsewhere.txt", &on_web);
    assert!(
        stray["outcome"] == "refused" && text(&stray["text"]).contains("elsewhere.txt"),
        "{stray}"
    );
    world
        .run(&["launch", "agent", "x", "--program", "true", "--component", "app"])
        .fails(2, "no component `app`");
    add(&world, "component", "bad", &json!({"check": "true"})).fails(2, "paths");
}

#[test]
fn plugins_add_in_order_of_name_and_a_broken_one_is_named() {
    let world = World::new();
    let folder = world.write("vendored/lib.txt", "from the host\n").parent().unwrap().to_owned();
    let step =
        |word: &str| json!([{"command": format!("mkdir -p deps; echo {word} >> deps/order")}]);
    add(
        &world,
        "plugin",
        "second",
        &json!({"briefing": "Brief two", "steps": step("two"), "folders": [folder]}),
    )
    .exits(0);
    add(
        &world,
        "plugin",
        "first",
        &json!({"briefing": "Brief one $$check$$", "steps": step("one"), "caches": ["deps"]}),
    )
    .exits(0);
    world.push_as("boss", &page("boss", "ocx2/plugin/garbled", "{\"briefing\": "));
    world.push_as("boss", &page("boss", "ocx2/plugin/misfit", r#"{"caches": ["../up"]}"#));
    world.login("dev", "ik");
    world.push_as("dev", &page("dev", "ocx2/plugin/planted", r#"{"briefing": "Planted"}"#));

    let listed = world.ok(&["plugin"]);
    assert_eq!(field_of_each(&listed["plugins"], "name"), ["first", "second"]);
    assert_eq!(
        field_of_each(&listed["broken"], "name"),
        ["plugin garbled", "plugin misfit", "plugin planted"]
    );
    let record = world.ticket("Use them");
    let printed =
        inside(&world, &record, &format!("cat - deps/order {}/lib.txt", folder.display()), &[]);
    assert!(
        printed.contains("Brief one $$check$$\n\nBrief two") && !printed.contains("Planted"),
        "{printed}"
    );
    assert!(printed.ends_with("one\ntwo\nfrom the host\n"), "{printed}");
    assert_eq!(world.messages(&record, "run")[0]["x-left-out"].as_array().unwrap().len(), 3);

    let serving = |name: &str, tools: &[&str]| json!({"servers": {name: {"command": ["true"], "tools": tools}}});
    add(&world, "plugin", "memory", &json!({})).fails(2, "core name");
    add(&world, "plugin", "a", &serving("ocx2", &[])).fails(2, "core name");
    add(&world, "plugin", "a", &serving("own", &["report"])).fails(2, "core name");
    add(&world, "plugin", "a", &serving("own", &[])).exits(0);
    add(&world, "plugin", "b", &serving("own", &[])).fails(2, "plugin `a`");
    add(&world, "plugin", "b", &json!({"replace": true})).fails(2, "replace");
    world.run(&["--user", "dev", "plugin", "add", "first.json"]).fails(3, "does not work for");
    world.run(&["plugin", "add", "absent.json"]).fails(2, "absent.json");
}

fn with_servers(servers: Value) -> World {
    let mut world = World::new();
    add_to_path(&mut world, "context/node_modules/.bin");
    run(&mut world.command(&["secret", "set", "OWN"]), b"the-servers-own-key").exits(0);
    add(&world, "plugin", "demo", &json!({"servers": servers})).exits(0);
    world
}

#[test]
fn a_third_partys_server_works_through_the_five_tools_in_its_own_sandbox() {
    let marker = format!("marker-{}", std::process::id());
    let world = with_servers(json!({
        "every": {"command": ["mcp-server-everything", "stdio", marker], "env": {"KEY": "$$secret.OWN$$"}},
        "nosy": {"command": ["sh", "-c", "ls /run/ocx2/gate ~/printed >&2; exit 3"]},
    }));
    let line = r#"ocx2 --json gateway-status; ocx2 --json gateway-search 'sum of two numbers'
        ocx2 --json gateway-describe every.get-sum; ocx2 --json gateway-call every.get-sum '{"a": 20, "b": 22}'
        ocx2 --json gateway-call every.echo "{\"message\": \"$(seq -s, 3000)\"}"; ocx2 --json gateway-fetch 1 8000
        ocx2 --json gateway-call every.get-env; ocx2 --json gateway-call every.get-sum '{"a": "x"}'
        ocx2 --json gateway-call every.absent; ocx2 --json gateway-call every.echo '[1'
        for time in 1 2; do ocx2 --json gateway-call every.toggle-simulated-logging; done; echo "\"$KEY\"""#;
    let printed =
        inside(&world, &world.ticket("Add"), line, &["--set", "process.env.AGENTS_OWN=private"]);
    let said: Vec<Value> =
        printed.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let [status, found, described, sum, long, rest, env, wrong, absent, garbled, on, off, key] =
        &said[..]
    else {
        panic!("{printed}")
    };
    assert!(status["servers"][0]["tools"].as_u64() >= Some(10), "{status}");
    let nosy = text(&status["servers"][1]["broken"]);
    assert!(nosy.contains("exited with 3") && nosy.matches("No such file").count() == 2, "{nosy}");
    assert_eq!(
        (&found["tools"][0]["tool"], &found["skipped"][0]["server"]),
        (&json!("every.get-sum"), &json!("nosy"))
    );
    assert_eq!(described["arguments"]["required"], json!(["a", "b"]));
    assert!(text(&sum["text"]).contains("42"));
    let numbers: Vec<_> = (1..=3000).map(|number| number.to_string()).collect();
    assert_eq!(text(&long["text"]) + &text(&rest["text"]), format!("Echo: {}", numbers.join(",")));
    assert_eq!(
        (&long["next"], &rest["next"]),
        (&json!({"result": 1, "offset": 8000}), &Value::Null)
    );
    let env = text(&env["text"]);
    assert!(env.contains("[secret OWN]") && !env.contains("AGENTS_OWN") && key == "", "{env}");
    assert!(wrong["failed"] == true || wrong["error"]["code"] == "failed", "{wrong}");
    assert_eq!([&absent["error"]["code"], &garbled["error"]["code"]], ["bad-input"; 2]);
    // One process served every call, and it ended with the turn.
    assert!(
        text(&on["text"]).starts_with("Started") && text(&off["text"]).starts_with("Stopped"),
        "{on} {off}"
    );
    assert_eq!(processes_with(&marker), [0; 0]);
}

#[test]
fn a_hundred_upstream_tools_cost_no_more_prompt_than_one() {
    let first_request = |servers: Value| {
        let model = Model::start(|asked| match asked.tool_results_this_turn().is_empty() {
            true => Reply::Call("gateway-status".into(), json!({})),
            false => Reply::Say("Done.".into()),
        });
        let world = with_servers(servers);
        run(&mut world.command(&["secret", "set", "ANTHROPIC_API_KEY"]), b"sk-test-0123456789")
            .exits(0);
        let (record, upstream) =
            (world.ticket("Count"), format!("sandbox.services.model.upstream={}", model.url()));
        world.ok(&["turn", &record, "bot", "claude", "--set", &upstream]);
        let requests = model.requests();
        assert_eq!(requests[0].tools().iter().filter(|tool| tool.contains("gateway-")).count(), 5);
        let status = requests.last().unwrap().tool_results_this_turn().concat();
        let counts = status
            .split(|it: char| !it.is_alphanumeric())
            .filter_map(|word| word.parse::<usize>().ok());
        (
            counts.sum::<usize>(),
            ["system", "tools", "messages"].map(|part| requests[0].body[part].to_string().len()),
        )
    };
    let one =
        first_request(json!({"a": {"command": ["mcp-server-everything"], "tools": ["get-sum"]}}));
    let many =
        ('a'..='i').map(|name| (name.to_string(), json!({"command": ["mcp-server-everything"]})));
    let many = first_request(Value::Object(many.collect()));
    assert!(one.0 == 1 && many.0 >= 100, "{one:?} {many:?}");
    assert_eq!(one.1, many.1);
}

#[test]
fn a_plugin_that_the_node_refuses_is_left_out_and_the_rest_work() {
    let world = World::new();
    add(&world, "plugin", "greedy", &json!({"briefing": "Greedy", "folders": ["/proc"]})).exits(0);
    add(&world, "plugin", "vague", &json!({"steps": [{"command": "echo $$what$$"}]})).exits(0);
    let listed = add(&world, "plugin", "plain", &json!({"briefing": "Plain words"})).json();
    assert_eq!(field_of_each(&listed["broken"], "name"), ["plugin greedy", "plugin vague"]);
    let record = world.ticket("Go on");
    let prompt = inside(&world, &record, "cat", &[]);
    assert!(prompt.contains("Plain words") && !prompt.contains("Greedy"), "{prompt}");
    assert!(text(&world.messages(&record, "run")[0]["x-left-out"][0]).contains("/proc"));

    let far = world.ok(&["start", &record, "bot", "--program=true", "--node=far", "--dry-run"]);
    assert!(text(&far["process"]["instructions"]).contains("Greedy"));
}

#[test]
fn waiting_for_a_slow_server_is_not_being_idle() {
    let server = r#"answer() { read l; l=${l#*\"id\":}; echo '{"jsonrpc": "2.0", "id": '"${l%%,*}, \"result\": $1}"; }
        sleep 8; about='"capabilities": {}, "serverInfo": {"name": "slow", "version": "1"}'
        answer '{"protocolVersion": "2025-06-18", '"$about}"; read l
        answer '{"tools": [{"name": "nap", "inputSchema": {"type": "object"}}]}'; cat"#;
    let world = with_servers(json!({"slow": {"command": ["sh", "-c", server]}}));
    let limit = ["--set", "limits.idle_seconds=7"];
    let report = world.turn(&world.ticket("Wait"), "ocx2 gateway-search nap", &limit);
    assert!(
        report["outcome"] == "answered" && text(&report["text"]).contains("slow.nap"),
        "{report}"
    );
}
