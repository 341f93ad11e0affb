//! What a check-in's new tests prove, and several tries at one ticket.

use serde_json::Value;

use super::steps::{Gates, Steps};
use crate::support::{World, eventually, run, text};

const CODE: &str = "def half(n):\n    return n // 2\n";
const TESTS: &str = "import unittest\nimport maths\n\nclass Halves(unittest.TestCase):\n    def test_odd(self):\n        self.assertEqual(maths.half(1), 0.5)\n\n    def test_even(self):\n        self.assertEqual(maths.half(2), 1)\n";
/// The last try commits only once the gate is open.
const AGENTS: &str = r#"
fix() { sed -i 's,//,/,' maths.py; }
add() { printf '\n    def %s(self):\n        %s\n' "$1" "$2" >> test_maths.py; }
case $USER in
agent) fix; add test_odd_is_sane 'self.assertTrue(True)' ;;
agent-2) sed -i '/def test_odd/,+1d' test_maths.py ;;
agent-3) echo true > check.sh ;;
agent-4) fix; echo 'def third(n): return n / 3' >> maths.py; add test_third 'maths.third(3)' ;;
agent-5) GATE; fix; echo '# A true division.' >> maths.py; add test_three 'self.assertEqual(maths.half(3), 1.5)' ;;
esac"#;

#[test]
fn of_five_tries_the_one_whose_test_proves_its_fix_lands_and_the_others_are_named() {
    let files =
        [("maths.py", CODE), ("test_maths.py", TESTS), ("check.sh", "python3 -B -m unittest\n")];
    let world = World::with(&files, "sh check.sh");
    let reviewer = "echo \"pass: $(grep -o 'so they [a-z]*')\"";
    world.ok(&["automate", "--program", reviewer]);
    world.up();
    let gates = Gates::of(&world);
    let program = AGENTS.replace("GATE", &gates.wait("last"));
    let shown = gates.shown().replacen('[', r#"["$$toolchains$$","#, 1);
    let asked =
        ["launch", "agent", "Halve", "--tries", "5", "--program", &program, "--set", &shown];
    let record = text(&world.ok(&asked)["record"]);
    // The tries' rows come in the order of their check-ins, which can be any.
    let is_first_try = |it: &Value| {
        it["login"] == "agent" && text(&it["why"]).contains("`agent-5` is still at work")
    };
    let mut item = Value::Null;
    eventually("the first try's wait for the last", || {
        item = world.queue().into_iter().find(is_first_try).unwrap_or_default();
        item["record"] == record
    });
    assert!(text(&item["evidence"][0]).contains("Its new tests"), "{item}");
    assert!(world.plain(&["queue"]).out.contains(&text(&item["evidence"][0])));
    gates.open("last");
    world.await_closed(&record);

    assert!(world.cat("trunk", "test_maths.py").contains("test_three"));
    let tries = world.ok(&["standing", &record])["tries"].take();
    let of =
        |login: &str| tries.as_array().unwrap().iter().find(|it| it["login"] == login).unwrap();
    assert!(tries[0]["login"] == "agent-5" && tries[0]["landed"] == true, "{tries}");
    assert_eq!((&tries[0]["added"], &tries[0]["removed"]), (&5.into(), &1.into()));
    for (login, proof, old) in [
        ("agent", "green", Value::Bool(true)),
        ("agent-2", "none", false.into()),
        ("agent-3", "none", Value::Null),
        ("agent-4", "untold", true.into()),
        ("agent-5", "red", true.into()),
    ] {
        let evidence = &of(login)["evidence"];
        assert!(
            evidence["new_tests"] == proof && evidence["old_tests"] == old,
            "{login}: {evidence}"
        );
    }
    assert_eq!(world.tag_on(&text(&of("agent")["checkin"]), "audited"), "pass: so they prove");
    assert_eq!(world.tag_on(&text(&of("agent-2")["checkin"]), "closed"), "");
    let told = world.entries(&record).into_iter().find(|it| it.contains("other tries")).unwrap();
    for words in
        ["prove nothing", "removes the test `test_odd`", "check's own file", "import error"]
    {
        assert!(told.contains(words), "{words}: {told}");
    }
    assert_eq!(world.messages(&record, "landing").len(), 1);
    let shown = world.plain(&["diff", &record, "--stat"]).exits(0).out;
    assert!(shown.contains("so they test this change") && shown.contains("agent-4"), "{shown}");
    world.ok(&["verify"]);
}

/// Commits each line's work on a ticket of its own, and gives its tag `new-tests`.
fn tags<const N: usize>(world: &World, lines: [&str; N]) -> [String; N] {
    world.ok(&["launch", "evidence"]);
    world.up();
    lines.map(|line| world.work("Work", line, &[]).checkin).map(|checkin| {
        eventually("the tag", || !world.tag_on(&checkin, "new-tests").is_empty());
        world.tag_on(&checkin, "new-tests")
    })
}

#[test]
fn without_a_recipe_the_check_runs_and_a_test_that_was_red_already_proves_nothing() {
    let files = [("answer", "41\n"), ("tests/old.sh", "grep -qx 42 answer\n")];
    let world = World::with(&files, "for test in tests/*.sh; do sh $test || exit 1; done");
    let [red, green, edited, shared, none] = tags(
        &world,
        [
            "echo 42 > answer; echo '! grep -q 41 answer' > tests/new.sh",
            "echo 42 > answer; echo 'test -s answer' > tests/new.sh",
            "echo 42 > answer; echo 'test -s answer' >> tests/old.sh",
            "echo 42 > answer; echo '#[test] fn a() {}' > a.rs",
            "echo 42 > answer; echo 'fn a() {}' > a.rs",
        ],
    );
    assert!(red.starts_with("red: ") && green.starts_with("green: "), "{red}\n{green}");
    assert!(edited.starts_with("untold: ") && edited.contains("without them too"), "{edited}");
    assert!(shared.starts_with("untold: ") && shared.contains("share the file `a.rs`"), "{shared}");
    assert_eq!(none, "none: It changes code and adds no test.");
}

#[test]
fn a_try_finds_nothing_of_another_in_its_prompt_in_search_in_context_or_in_git() {
    let world = World::empty();
    world.write("project/notes", "one\n");
    let commit =
        "cd project; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a";
    run(world.program("sh").args(["-ec", commit]), b"").exits(0);
    let world = world.init(&[], "true");
    let look = "cat; ocx2 search $word; ocx2 context; git log --all -p; git cat-file --batch-all-objects --batch";
    let program = format!(
        "word=$(echo zebra)fish; if [ $USER = agent ]; then echo $word | tee found; \
         else ({look}) > /tmp/seen 2>&1; echo seen $(grep -ac $word /tmp/seen) $(git log --oneline | wc -l); fi"
    );
    let record = text(
        &world.ok(&["launch", "agent", "Find", "--tries", "2", "--program", &program, "--wait"])["record"],
    );
    let seen_by = |login: &str, more: &[&str]| {
        let asked = ["launch", "agent", "Look", "--record", &record, "--login", login, "--wait"];
        text(&world.ok(&[&asked[..], &["--program", &program], more].concat())["text"])
    };
    let hidden = seen_by("agent-2", &["--set", r#"rivals=["agent"]"#]);
    assert!(hidden.starts_with("seen 0 1"), "{hidden}");
    let open = seen_by("other", &[]);
    assert!(open.starts_with("seen ") && !open.starts_with("seen 0"), "{open}");
}

#[test]
fn tries_that_cannot_all_start_write_nothing() {
    let world = World::new();
    let launch = |more: &[&str]| {
        world.run(&[&["launch", "agent", "Do", "--program", "true"], more].concat())
    };
    launch(&["--tries", "0"]).fails(2, "1 to 16");
    launch(&["--tries", "17"]).fails(2, "1 to 16");
    launch(&["--runner", "command,nothing"]).fails(2, "nothing");
    launch(&["--tries", "2", "--set", "workspace.branch=\"one\""]).fails(2, "a branch of its own");
    assert!(world.sql("SELECT title FROM ticket").is_empty());
}
