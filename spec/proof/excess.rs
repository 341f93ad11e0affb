//! Input past each stated limit is refused, by a process whose memory is capped.

use crate::support::{PROGRAM, Ran, World, run};

fn capped(world: &World, mebibytes: u32, line: &str) -> Ran {
    let script = format!(
        "ulimit -d $(({mebibytes} << 10)); o() {{ \"$0\" -R hub.fossil --json \"$@\"; }}; {line}"
    );
    run(world.program("bash").args(["-c", &script, PROGRAM]), b"")
}

#[test]
fn too_much_is_refused_under_a_cap_on_memory() {
    let world = World::new();
    let record = world.ticket("Excess");
    let nested = |depth| {
        format!("{{\"ocx\": \"run\", \"x-a\": {}{}}}", "[".repeat(depth), "]".repeat(depth))
    };
    world.write("deep.json", nested(65));
    world.write("abyss.json", nested(400_000));
    world.write("wide.json", format!("{{\"ocx\": \"run\", \"x-a\": \"{}\"}}", "a".repeat(1 << 20)));
    let before = world.sql("SELECT uuid FROM blob");
    for (line, words) in [
        (format!("yes | o post {record} -"), "16 MiB"),
        (format!("o post {record} - < deep.json"), "64 levels"),
        (format!("o post {record} - < abyss.json"), "64 levels"),
        (format!("o post {record} - < wide.json"), "1 MiB"),
        (format!("o create {record} --from ./wide.json"), "MiB"),
        (format!("o create {record} --from /dev/zero"), "/dev/zero"),
        ("yes | o secret set ENDLESS".into(), "65536 bytes"),
    ] {
        capped(&world, 256, &line).fails(2, words);
    }
    assert_eq!(world.sql("SELECT uuid FROM blob"), before);

    let report =
        capped(&world, 256, &format!("o turn {record} bot --program 'truncate -s 300M huge'"))
            .json();
    assert!(
        report["checkin"].is_null() && report["text"].to_string().contains("256 MiB"),
        "{report}"
    );
}

#[test]
fn changes_past_what_one_checkin_may_hold_are_refused_and_can_be_taken_back() {
    let world = World::with(&[("a", "")], "true");
    let (record, before) = (world.ticket("Excess"), world.checkins());
    // Each file is within its own limit, and the last byte is one too many.
    let line = format!("o turn {record} bot --program 'truncate -s 256M b c; echo > d'");
    let report = capped(&world, 768, &line).json();
    assert_eq!(report["outcome"], "refused", "{report}");
    let said = "with d, the changed files hold more than 512 MiB";
    assert!(report["text"].to_string().contains(said), "{report}");
    assert_eq!(world.checkins(), before);
    assert_eq!(world.turn(&record, "rm b c", &[])["files"], serde_json::json!(["d"]));
}
