//! The whole of it: ten tickets on a small Python library, and nobody there.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::steps::Steps;
use crate::support::{World, eventually, run, text};

const CHECK: &str = "/usr/bin/python3 -BS -m unittest -q";
const PROJECT: [(&str, &str); 4] = [
    ("textkit/__init__.py", "\"\"\"Small functions on text.\"\"\"\n"),
    ("textkit/lines.py", "def lines(text: str) -> list[str]:\n    return text.splitlines()\n"),
    ("CHANGES", "lines\n"),
    (
        "test_lines.py",
        "import unittest\nfrom textkit.lines import lines\n\n\nclass Lines(unittest.TestCase):\n    \
         def test(self) -> None:\n        self.assertEqual(lines('a\\nb'), ['a', 'b'])\n",
    ),
];

/// A function to add: its name, type and body, what it gives for `'Hi  hi you'`, and what it uses.
const TICKETS: [(&str, &str, &str, &str, Option<&str>); 10] = [
    ("words", "list[str]", "text.split()", "['Hi', 'hi', 'you']", None),
    ("count", "int", "len(words(text))", "3", Some("words")),
    ("is_long", "bool", "count(text) > 2", "True", Some("count")),
    ("shout", "str", "text.upper()", "'HI  HI YOU'", None),
    ("whisper", "str", "text.lower()", "'hi  hi you'", None),
    ("reverse", "str", "text[::-1]", "'uoy ih  iH'", None),
    ("squeeze", "str", "' '.join(text.split())", "'Hi hi you'", None),
    ("initials", "str", "''.join(word[0] for word in text.split())", "'Hhy'", None),
    ("slug", "str", "'-'.join(text.lower().split())", "'hi-hi-you'", None),
    ("vowels", "int", "sum(letter in 'aeiou' for letter in text)", "4", None),
];

/// Writes the function and its test. `shout` and `whisper` both add a line to `CHANGES`; `reverse`
/// is wrong and `squeeze` undocumented until the prompt says so.
fn implementer(
    &(name, returns, body, gives, uses): &(&str, &str, &str, &str, Option<&str>),
) -> String {
    let import = uses.map(|it| format!("from textkit.{it} import {it}\n\n\n")).unwrap_or_default();
    format!(
        r#"prompt=$(sed -n '/^# Answer these/,$p'); told() {{ printf %s "$prompt" | grep -q "$1"; }}
body="{body}" doc='"""Gives {name} of the text."""'
case {name} in
  reverse) told AssertionError || body=text ;;
  squeeze) told 'needs a docstring' || doc= ;;
  shout|whisper) grep -qx {name} CHANGES || echo {name} >> CHANGES ;;
esac
if told 'conflicts in `CHANGES`'; then sed -i '/^[<|=>]\{{7\}}/d' CHANGES; fi
cat > textkit/{name}.py <<END
{import}def {name}(text: str) -> {returns}:
    $doc
    return $body
END
cat > test_{name}.py <<END
import unittest
from textkit.{name} import {name}


class Case(unittest.TestCase):
    def test(self) -> None:
        self.assertEqual({name}('Hi  hi you'), {gives})
END
echo Added {name}"#
    )
}

const REVIEWER: &str = r#"bare=$(grep -L '"""' textkit/*.py | grep -v /lines.py)
if [ -z "$bare" ]; then echo 'pass: documented and tested'; else echo "fail: $bare needs a docstring"; fi"#;

/// A record's steps, oldest first, as a node that has nothing but the hub's file tells them.
fn story(world: &World, record: &str) -> Vec<String> {
    let mut stranger = world.command(&["activity", record]);
    let period = run(stranger.env("OCX2_HOME", world.path("stranger")), b"").exits(0).json();
    let steps = period["steps"].as_array().unwrap().iter().rev().filter(|it| it["kind"] != "ci");
    steps.map(|step| text(&step["outcome"])).collect()
}

#[test]
fn ten_tickets_land_on_a_green_trunk_with_nobody_there() {
    let world = World::with(&PROJECT, CHECK);
    world.ok(&["settings", "auto_land=true", "needs_ci=true"]);
    world.ok(&["node", "--set", "parallel_turns=3"]);
    let (first, board) = (world.trunk(), world.ticket("CI"));
    world.ok(&["ci", &board, "ci"]);
    let desk = text(&world.ok(&["launch", "review", "Reviews", "--program", REVIEWER])["record"]);
    // All are held until the last is filed. The two that conflict start from one check-in.
    let go = world.ticket("Go");
    let mut records: Vec<String> = Vec::new();
    for (number, ticket) in TICKETS.iter().enumerate() {
        let after =
            TICKETS.iter().position(|it| Some(it.0) == ticket.4).map_or(&go, |it| &records[it]);
        let (title, login) = (format!("Add {}", ticket.0), ["ada", "bob", "cy"][number % 3]);
        let launch =
            ["launch", "agent", &title, "--login", login, "--program", &implementer(ticket)];
        let mut more = vec!["--after", after, "--set", "limits.attempts=1"];
        let pinned = format!("workspace.from={}", json!(first));
        more.extend(
            ["--set", &pinned].into_iter().filter(|_| ["shout", "whisper"].contains(&ticket.0)),
        );
        records.push(text(&world.ok(&[&launch[..], &more].concat())["record"]));
    }
    world.set_field(&go, "status", "Closed");
    let by_boss = "SELECT count(*) || '' FROM rcvfrom JOIN user USING(uid) WHERE login = 'boss'";
    let written_by_a_person = world.sql(by_boss);
    world.up();

    records.iter().for_each(|record| world.await_closed(record));
    eventually("an empty queue", || world.queue().is_empty());
    assert_eq!(world.sql(by_boss), written_by_a_person);
    let landings: Vec<Value> =
        records.iter().flat_map(|it| world.messages(it, "landing")).collect();
    let landed: BTreeSet<_> = landings.iter().filter_map(|it| it["landed"].as_str()).collect();
    let on_trunk = world.sql(&format!(
        "SELECT uuid FROM blob JOIN tagxref USING(rid) WHERE value = 'trunk'
         AND rid > (SELECT rid FROM blob WHERE uuid = '{first}')"
    ));
    assert_eq!((landed.len(), &landed), (10, &on_trunk.iter().map(String::as_str).collect()));
    world.open_checkout("judge");
    assert_eq!(world.tag_on(&world.trunk(), "ci"), "green");
    for checkin in &on_trunk {
        world.fossil_in("judge", &["checkout", checkin]).exits(0);
        run(world.program("sh").args(["-c", CHECK]).current_dir(world.path("judge")), b"").exits(0);
    }
    let changes = world.cat(&world.trunk(), "CHANGES");
    assert_eq!(changes.lines().collect::<BTreeSet<_>>(), ["lines", "shout", "whisper"].into());
    assert_eq!(world.fossil(&["ls", "-r", "trunk"]).lines().count(), PROJECT.len() + 20);

    let mut stories: Vec<_> =
        records.iter().map(|record| story(&world, record).join(" ")).collect();
    stories[3..5].sort();
    let plain = "committed pass landed";
    let mut expected = [plain; 10];
    expected[3] = "committed pass conflict committed pass landed";
    expected[5] = "check-failed committed pass landed";
    expected[6] = "committed fail committed pass landed";
    assert_eq!(stories, expected);
    assert_eq!(world.reports(&desk).len(), 12);
    eventually("freed workspaces", || {
        records
            .iter()
            .all(|it| ["ada", "bob", "cy"].iter().all(|login| !world.place(it, login).exists()))
    });
    world.ok(&["down"]);
    world.assert_sound();
}
