use ocx2_fossil::{Artifact, Attachment, TicketChange};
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
    let (record, date, user) = ("a1".repeat(20), jiff::Timestamp::now(), String::from("guest"));
    // Fossil's forms store these with no proof that the login may check in.
    let store =
        |parts: &[Vec<u8>]| ocx2_fossil::push_unchecked(&world.hub(), "guest", parts).unwrap();
    let attach = |name: &str, content: Option<&[u8]>| {
        let (name, target, file) = (name.into(), record.clone(), content.map(ocx2_fossil::hash));
        let attached = Attachment { name, target, file, comment: None, date, user: user.clone() };
        let card = Artifact::Attachment(attached).to_bytes().unwrap();
        store(&Vec::from_iter(content.map(<[u8]>::to_vec).into_iter().chain([card])));
    };
    let fields = [("title".into(), "Crash".into()), ("status".into(), "Open".into())].into();
    let opening = TicketChange { ticket: record.clone(), date, user: user.clone(), fields };
    store(&[Artifact::Ticket(opening).to_bytes().unwrap()]);
    attach("a.txt", Some(b"early\n"));
    world.start(&record, READ, &[]);
    world.await_reports(&record, 1);
    attach("b.txt", Some(b"belated\n"));
    attach("a.txt", Some(b"belated, in its place\n"));
    attach("a.txt", None);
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
