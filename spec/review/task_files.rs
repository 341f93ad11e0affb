use ocx2_fossil::{Artifact, Attachment};
use serde_json::Value;

use super::steps::project;
use crate::support::{World, run, text};

/// Prints each file that the prompt names.
const READ: &str =
    "cat $(grep -o '/run/ocx2/attachments/[^ `]*') /dev/null; echo \"[$OCX2_IMAGES]\"";

fn names(world: &World, record: &str) -> Vec<Value> {
    let files = world.ok(&["thread", record])["files"].take();
    files.as_array().unwrap().iter().map(|file| file["name"].clone()).collect()
}

fn answer(world: &World, record: &str) -> String {
    world.turn(record, READ, &[]);
    world.entries(record).pop().unwrap()
}

#[test]
fn an_agent_reads_the_files_of_its_task() {
    let world = project();
    world.write("<b> $(x).log", "first\n");
    world.write("shot.PNG", "picture\n");
    world.write("huge", vec![0; (10 << 20) + 1]);
    let launch = ["launch", "agent", "Look", "--program", READ, "--wait", "--attach"];
    world.run(&[&launch[..], &["huge"]].concat()).fails(2, "10 MiB");
    world.run(&[&launch[..], &["missing"]].concat()).fails(2, "cannot attach");
    run(&mut world.command(&["secret", "set", "KEY"]), b"a-long-enough-value").exits(0);
    world.write("env", "KEY=a-long-enough-value");
    world.run(&[&launch[..], &["env"]].concat()).fails(3, "holds the secret");
    assert!(world.sql("SELECT tkt_id FROM ticket").is_empty());

    let record = text(&world.ok(&[&launch[..], &["<b> $(x).log"]].concat())["record"]);
    assert!(world.entries(&record).pop().unwrap().contains("first"));
    world.write("<b> $(x).log", "second\n");
    world.ok(&["post", &record, "More", "--attach", "<b> $(x).log", "--attach", "shot.PNG"]);
    world.await_reports(&record, 2);
    let said = world.entries(&record).pop().unwrap();
    assert!(
        ["first", "second", "picture", "shot.PNG"].iter().all(|it| said.contains(it)),
        "{said}"
    );
    assert_eq!(names(&world, &record), ["<b> $(x).log", "2-<b> $(x).log", "shot.PNG"]);
    world.assert_sound();
}

#[test]
fn an_outsiders_files_count_only_if_they_were_there_at_the_launch() {
    let world = project();
    world.login("guest", "rcnb");
    world.write("a.txt", "early\n");
    let create = ["--user", "guest", "create", "--title", "Crash", "--attach", "a.txt"];
    let record = text(&world.ok(&create)["record"]);
    world.start(&record, READ, &[]);
    world.await_reports(&record, 1);
    world.write("b.txt", "belated\n");
    world.ok(&["--user", "guest", "post", &record, "And this", "--attach", "b.txt"]);
    let (name, target, user) = ("a.txt".into(), record.clone(), "guest".into());
    let removal =
        Attachment { name, target, user, date: jiff::Timestamp::now(), ..Attachment::default() };
    world.push_as("guest", &Artifact::Attachment(removal));
    world.post(&record, "Again");
    world.await_reports(&record, 2);
    let said = world.entries(&record).pop().unwrap();
    assert!(said.contains("early") && !said.contains("belated"), "{said}");
}

#[test]
fn a_file_is_uploaded_on_the_records_page() {
    let world = project();
    let (url, record) = (world.up(), world.ticket("Look"));
    let password = format!("p={}", world.login("carl", "vrw"));
    let curl = |arguments: &[&str]| {
        let mut curl = world.program("curl");
        run(curl.args(["-sSL", "-b", "jar", "-c", "jar"]).args(arguments), b"").exits(0).out
    };
    curl(&["-d", "u=carl", "-d", &password, &format!("{url}/login")]);
    let page = curl(&[&format!("{url}/ext/ocx2/thread?record={record}")]);
    assert!(page.contains("multipart/form-data") && page.contains("type=\"file\""), "{page}");
    let token = page.split("name=\"csrf\" value=\"").nth(1).unwrap().split('"').next().unwrap();
    world.write("<i>.bin", b"sent\r\n\r\n--\xff\r\n");
    let (token, on) = (format!("csrf={token}"), format!("record={record}"));
    let post = format!("{url}/ext/ocx2/post");
    let page = curl(&["-F", &token, "-F", &on, "-F", "text=See", "-F", "upload=@<i>.bin", &post]);
    assert!(page.contains("&lt;i&gt;.bin") && !page.contains("<i>.bin"), "{page}");
    let content = ocx2_fossil::hash(b"sent\r\n\r\n--\xff\r\n");
    assert_eq!(world.ok(&["thread", &record])["files"][0]["content"], content);
    assert!(answer(&world, &record).contains("sent"));
}
