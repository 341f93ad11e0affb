//! Input past each stated limit is refused, by a process that may use only 256 MiB.

use crate::support::{PROGRAM, Ran, World, run};

fn capped(world: &World, line: &str) -> Ran {
    let script = format!("ulimit -d 262144; o() {{ \"$0\" -R hub.fossil --json \"$@\"; }}; {line}");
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
        capped(&world, &line).fails(2, words);
    }
    assert_eq!(world.sql("SELECT uuid FROM blob"), before);

    let report =
        capped(&world, &format!("o turn {record} bot --program 'truncate -s 300M huge'")).json();
    assert!(
        report["checkin"].is_null() && report["text"].to_string().contains("256 MiB"),
        "{report}"
    );
}
