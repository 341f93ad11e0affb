//! The texts that users read most, held in `spec/snapshots/` so that a change of wording shows in review.
//!
//! To accept a change, run `INSTA_UPDATE=always cargo test --test spec wording::` and read the diff.

use regex_lite::Regex;

use crate::support::{CHECK, World};

/// What differs from run to run, and the text that stands for it.
const MASKS: [(&str, &str); 7] = [
    (r"password \S+\.", "password [password]."),
    (r"[A-Za-z0-9+/]{43}=", "[key]"),
    (r"\b[0-9a-f]{10,64}\b", "[hash]"),
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "[time]"),
    (r"all \d+ tools", "all [count] tools"),
    (r"\b\d+(\.\d+)? m?s\b", "[duration]"),
    (r" +\n", "\n"),
];

/// Commands as a person types them, each with what it printed.
struct Transcript<'a> {
    world: &'a World,
    text: String,
}

impl<'a> Transcript<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, text: String::new() }
    }

    fn run(&mut self, arguments: &[&str]) {
        let ran = self.world.plain(arguments);
        let quoted = |it: &&str| if it.contains(' ') { format!("'{it}'") } else { it.to_string() };
        let line = Vec::from_iter(arguments.iter().map(quoted)).join(" ");
        self.text += &format!("$ ocx2 {line}\n{}{}[exit {}]\n\n", ran.out, ran.err, ran.code);
    }

    #[track_caller]
    fn assert_matches(self, name: &str) {
        let folder = self.world.path("");
        let mut text = self.text.replace(folder.to_str().unwrap(), "[folder]/");
        for (pattern, mask) in MASKS {
            text = Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned();
        }
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, text);
        });
    }
}

#[test]
fn the_first_page_of_help_and_each_tool_on_it() {
    let world = World::empty();
    let mut transcript = Transcript::new(&world);
    transcript.run(&["help"]);
    let page = transcript.text.clone();
    for row in page.lines().filter(|line| line.starts_with("  ")) {
        transcript.run(&["help", row.split_whitespace().next().unwrap()]);
    }
    transcript.assert_matches("help");
}

#[test]
fn what_init_says_the_first_and_the_second_time() {
    let world = World::empty();
    world.write("project/answer.txt", "41\n");
    let mut transcript = Transcript::new(&world);
    transcript.run(&["init", "--from", "project", "--check", CHECK]);
    transcript.run(&["init"]);
    transcript.assert_matches("init");
}

#[test]
fn a_report_of_each_usual_outcome_with_its_row_in_the_queue() {
    let world = World::with(&[("answer.txt", "41\n")], "grep -qx '4[12]' answer.txt");
    let mut transcript = Transcript::new(&world);
    let turns: [(&str, &[&str]); 6] = [
        ("echo 42 > answer.txt; echo Set it to 42.", &[]),
        ("echo 'Which answer do you want?'", &[]),
        ("echo 43 > answer.txt", &[]),
        ("echo 'No such option' >&2; exit 3", &[]),
        ("sleep 60", &["--set", "limits.seconds=1"]),
        ("touch a b", &["--set", "limits.paths=1"]),
    ];
    for (program, more) in turns {
        let record = world.ticket("Correct the answer");
        let turn = ["turn", &record, "bot", "--program", program, "--set", "limits.attempts=0"];
        transcript.run(&[&turn[..], more].concat());
        transcript.run(&["queue", &record]);
    }
    transcript.assert_matches("outcomes");
}

#[test]
fn the_commonest_errors() {
    let world = World::new();
    let record = world.ticket("Correct the answer");
    let mut transcript = Transcript::new(&world);
    transcript.run(&["stauts"]);
    transcript.run(&["status", "-R", "absent.fossil"]);
    transcript.run(&["launch"]);
    transcript.run(&["launch", "agnet", "Correct it"]);
    transcript.run(&["launch", "agent", "Correct it"]);
    transcript.run(&["post", "zzzz", "Are you sure?"]);
    transcript.run(&["settings", "auto_lnd=true"]);
    transcript.run(&["wait", &record]);
    transcript.run(&["land", &record]);
    world.turn(&record, "echo 42 > answer.txt", &[]);
    transcript.run(&["land", &record]);
    transcript.run(&["audit", &record, "fail"]);
    transcript.assert_matches("errors");
}
