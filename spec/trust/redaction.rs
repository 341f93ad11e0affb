//! Fossil never forgets, so no known secret may reach it.

use std::io::Read;

use serde_json::json;

use super::{FIX, KEY, answer, assert_nowhere, save, set};
use crate::support::{World, eventually, text};

const GIVEN: &str = "process.env.TOKEN=$$secret.TOKEN$$";

fn world() -> (World, String) {
    let world = World::new();
    save(&world, "TOKEN", KEY);
    let record = world.ticket("Secrets");
    (world, record)
}

#[test]
fn a_secret_is_taken_out_of_answers_logs_and_calls_in_each_encoding_and_across_chunks() {
    let (world, record) = world();
    let spill = r#"echo "$TOKEN"; printf %s "$TOKEN" | base64; printf 'x%s' "$TOKEN" | base64
        printf %s "$TOKEN" | od -An -v -tx1 | tr -d ' \n'; echo
        echo "$TOKEN" | sed 's|/|%2F|; s|+|%2B|; s|=|%3D|'; echo "$TOKEN" | sed 's|/|\\/|'
        printf %.9s "$TOKEN"; sleep 0.2; echo "${TOKEN#?????????}""#;
    let line = format!(
        "spill() {{ {spill}; }}; spill; spill >&2; ocx2 read \"$TOKEN\" >/dev/null 2>&1; true"
    );
    let report = world.turn(&record, &line, &set(&[GIVEN]));
    assert_eq!(answer(&report).matches("secret TOKEN").count(), 7, "{report}");
    let errors = world.fossil(&["artifact", &text(&report["attachments"][0]["hash"])]);
    assert_eq!(errors.matches("[secret TOKEN]").count(), 7);

    let reported = world.turn(&record, "ocx2 report \"It is $TOKEN\"", &set(&[GIVEN]));
    assert!(answer(&reported).contains("secret TOKEN"), "{reported}");
    let attaches = "closing.attach=[\"*.log\"]";
    world.turn(&record, "echo $TOKEN > out.log; exit 1", &set(&[GIVEN, attaches]));
    std::fs::remove_file(world.place(&record, "bot").join("tree/out.log")).unwrap();
    assert_nowhere(&world, &[KEY, &hex::encode(KEY), &KEY[9..]]);
}

#[test]
fn a_secret_that_colour_codes_split_is_taken_out() {
    let (world, record) = world();
    let line = r#"echo "$TOKEN" | grep --color=always '^...'"#;
    let report = world.turn(&record, line, &set(&[GIVEN]));
    assert!(answer(&report).contains("secret TOKEN"), "{report}");
    assert_nowhere(&world, &[KEY]);
}

#[test]
fn a_tree_that_holds_a_secret_is_not_committed() {
    let (world, record) = world();
    for plant in
        ["echo $TOKEN > planted", "echo $TOKEN | base64 > planted", "ln -sf $TOKEN planted"]
    {
        let report = world.turn(&record, &format!("{FIX}; {plant}"), &set(&[GIVEN]));
        assert_eq!(report["outcome"], "refused", "{report}");
        assert!(text(&report["text"]).contains("holds the secret TOKEN"), "{report}");
    }
    assert_eq!(world.checkins().len(), 2);
    assert_eq!(world.turn(&record, "rm planted", &[])["files"], json!(["answer.txt"]));
    assert_nowhere(&world, &[KEY]);
}

#[test]
fn what_people_post_through_ocx2_is_redacted_too() {
    let (world, record) = world();
    let slip = format!("Use {KEY} for it");
    world.post(&record, &slip);
    assert_eq!(world.entries(&record), ["Use [secret TOKEN] for it"]);
    world.ok(&["create", "--title", &slip, "--text", &slip]);
    world.ok(&["launch", "agent", &slip, "--program", "cat", "--wait"]);
    let in_a_run = format!("process.env.TOKEN={KEY}");
    world
        .run(&["turn", &record, "bot", "--program", "true", "--set", &in_a_run])
        .fails(3, "$$secret.TOKEN$$");
    assert_nowhere(&world, &[KEY]);
}

#[test]
fn the_live_feed_never_shows_a_secret_and_one_saved_meanwhile_is_not_posted() {
    let (world, record) = world();
    let line = "printf %.9s \"$TOKEN\"; sleep 0.2; echo \"${TOKEN#?????????}\" shown; touch ~/began; \
        until [ -e ~/late ]; do sleep 0.05; done; cat ~/late; rm ~/late";
    world.start(&record, line, &set(&[GIVEN]));
    let place = ocx2::hub::unit_folder::UnitFolder(world.place(&record, "bot"));
    eventually("the agent", || place.home().join("began").exists());
    let (mut feed, mut shown) = (place.connect(ocx2::confine::live::SOCKET).unwrap(), [0; 21]);
    feed.read_exact(&mut shown).unwrap();
    assert_eq!(String::from_utf8_lossy(&shown), "[secret TOKEN] shown\n");

    save(&world, "LATE", "a-late-decoy-value");
    std::fs::rename(world.write("late", "a-late-decoy-value"), place.home().join("late")).unwrap();
    assert!(answer(&world.await_reports(&record, 1)[0]).contains("secret LATE"));
    assert_nowhere(&world, &[KEY, "a-late-decoy-value"]);
}
