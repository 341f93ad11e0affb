//! The extension as a program meets it.

use serde_json::json;

use super::{FIX, Visitor, parse};
use crate::support::World;

#[test]
fn a_write_needs_post_and_the_callers_own_token() {
    let world = World::new();
    let (record, url) = (world.ticket("Guarded"), world.up());
    let [ann, bob] = ["ann", "bob"].map(|name| Visitor::signed_in(&world, &url, name, "v"));
    let post = |token: &str| format!("record={record}&text=Hello&csrf={token}");
    for page in ["/ext/ocx2/post", "/ext/ocx2/post.json"] {
        assert_eq!(ann.fetch(page, &["-d", &post("")]).0, 403);
        assert_eq!(ann.fetch(page, &["-d", &post(&bob.token())]).0, 403);
    }
    let by_get = ["-G", "-d", &post(&ann.token())];
    assert_eq!(ann.fetch("/ext/ocx2/post.json", &by_get).0, 405);
    assert!(ann.fetch("/ext/ocx2/post", &by_get).1.contains("<form"));
    assert_eq!(world.entries(&record), [""; 0]);

    assert_eq!(ann.fetch("/ext/ocx2/post", &["-d", &post(&ann.token())]).0, 302);
    let odd = "a \"b\" \\ $$x$$ +%41\r\n<é>";
    ann.call("post", json!({"record": record, "text": odd}));
    assert_eq!(world.entries(&record), ["Hello", odd]);
    assert_eq!(world.ok(&["thread", &record])["entries"][0]["sender"], "ann");
}

#[test]
fn an_anonymous_caller_sees_only_what_fossil_would_show() {
    let world = World::new();
    let ticket = world.ticket("Private plan");
    world.turn(&ticket, FIX, &[]);
    let thread = ["create", "--thread", "--title", "Open talk"];
    world.ok(&thread);
    let nobody = Visitor::anonymous(&world, &world.up());
    let url = &nobody.url;
    let all_shown = || {
        let tools = ocx2::table::TABLE.offered(ocx2::tools::common::row::Surface::Web);
        let queries =
            ["".into(), format!("record={ticket}"), "text=plan".into(), "what=records".into()];
        let pages = tools.iter().map(|row| row.spec.name).chain([""]).flat_map(|tool| {
            queries.iter().map(move |query| format!("{}/ext/ocx2/{tool}?{query}", url))
        });
        let pages: Vec<_> = pages.flat_map(|page| [format!("{page}&json"), page]).collect();
        crate::support::run(nobody.curl("/ext/ocx2/").args(pages), b"").exits(0).out
    };
    assert!(nobody.fetch("/ext/ocx2/", &[]).1.contains("Private plan"));
    let page = nobody.fetch(&format!("/ext/ocx2/thread?record={ticket}"), &[]).1;
    assert!(
        page.contains("Set it to 42.") && !page.contains("data-feed=") && !page.contains(">Stop<")
    );

    world.fossil(&["user", "capabilities", "nobody", "2"]);
    let shown = all_shown();
    assert!(shown.contains("Open talk"));
    for hidden in ["Private plan", "Set it to 42", world.path("").to_str().unwrap()] {
        assert!(!shown.contains(hidden), "`{hidden}` is shown");
    }
    world.fossil(&["user", "capabilities", "nobody", ""]);
    let (status, page) = nobody.fetch("/ext/ocx2/", &[]);
    assert!(status == 403 && page.contains("Sign in") && !page.contains("Open talk"));
}

#[test]
fn bad_requests_get_a_clear_answer_without_a_host_path() {
    let world = World::new();
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    let failure = |page: &str, more: &[&str]| {
        let (status, body) = boss.fetch(&format!("/ext/ocx2/{page}"), more);
        assert!(!body.contains(world.path("").to_str().unwrap()), "{body}");
        (status, parse(&body)["error"]["message"].as_str().unwrap().to_owned())
    };
    let as_json = "Content-Type: application/json";
    assert_eq!(failure("nothing?json", &[]).0, 404);
    assert_eq!(failure("nothing", &["-H", "Accept: application/json"]).0, 404);
    assert_eq!(failure("secret?json", &[]).0, 403);
    assert_eq!(failure("units?json&limit=many", &[]).0, 400);
    assert!(failure("echo", &["-H", as_json, "-d", "{\"text\": }"]).1.contains("column 10"));
    // Fossil never passes on a body that has no type.
    assert_eq!(failure("post?json", &["-H", "Content-Type:", "-d", "text=lost"]).0, 403);
    world.write("big", vec![b'a'; (16 << 20) + 1]);
    assert_eq!(failure("echo?json", &["-H", "Expect:", "--data-binary", "@big"]).0, 413);
    let policy = world.write("node/policy.json", "{broken");
    assert!(failure("status?json", &[]).1.contains("policy.json"));
    std::fs::remove_file(policy).unwrap();
}

#[test]
fn a_forged_report_is_shown_as_plain_text() {
    let world = World::new();
    let record = world.ticket("Forged");
    let mut report = world.turn(&record, FIX, &[]);
    report["summary"] = "All is well".into();
    world.login("mallory", "v");
    world.comment_as("mallory", &record, &format!("Done.\n\n```json\n{report}\n```"));
    let entries = world.ok(&["thread", &record])["entries"].take();
    let kinds = [&entries[1]["kind"], &entries[1]["bad_signature"], &entries[2]["kind"]];
    assert_eq!(kinds, [&json!("report"), &json!(null), &json!(null)], "{entries}");
}

#[test]
fn a_form_shows_a_preview_only_when_nothing_was_written() {
    let world = World::new();
    let (record, url) = (world.ticket("Checks"), world.up());
    let boss = Visitor::signed_in(&world, &url, "boss", "s");
    let send = |dry_run: bool| {
        let form = format!("record={record}&login=ci&dry_run={dry_run}&csrf={}", boss.token());
        boss.fetch("/ext/ocx2/ci", &["-d", &form])
    };
    assert!(send(true).1.contains("Nothing has been written"));
    assert_eq!(world.entries(&record), [""; 0]);
    assert_eq!((send(false).0, world.messages(&record, "run").len()), (302, 1));
}
