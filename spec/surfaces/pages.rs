//! What the pages say, and what their forms do, as a client without JavaScript sees it.

use super::{FIX, Visitor};
use crate::support::{PROGRAM, World, eventually, text};

impl Visitor<'_> {
    fn page(&self, address: &str) -> String {
        self.fetch(&format!("/ext/ocx2/{address}"), &[]).1
    }

    /// Sends a form of the page `shown`, with these fields.
    fn send(&self, shown: &str, tool: &str, fields: &str) -> (u16, String) {
        let hidden = |name: &str| {
            let after = shown.split_once(&format!("name=\"{name}\" value=\"")).unwrap().1;
            format!("{name}={}", after.split('"').next().unwrap())
        };
        let body = format!("{}&{}&{fields}", hidden("csrf"), hidden("once"));
        self.fetch(&format!("/ext/ocx2/{tool}"), &["-d", &body])
    }
}

#[track_caller]
fn says(page: &str, words: &[&str]) {
    let body = page.split_once("class=\"ocx-tabs\"").map_or(page, |it| it.1);
    words.iter().for_each(|words| assert!(body.contains(words), "no `{words}` in {body}"));
}

#[test]
fn a_form_counts_once_however_often_it_is_sent() {
    let world = World::new();
    let (record, url) = (world.ticket("Talk"), world.up());
    let boss = Visitor::signed_in(&world, &url, "boss", "s");
    let address = format!("thread?record={record}");
    let reply =
        |shown: &str, words| boss.send(shown, "post", &format!("record={record}&text={words}"));
    let shown = boss.page(&address);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(reply(&shown, "Yes").0, 302));
        }
    });
    assert_eq!(world.entries(&record), ["Yes"]);
    says(&reply(&shown, "+").1, &["<code>text</code> is blank"]);
    reply(&shown, "No");
    reply(&boss.page(&address), "Yes");
    assert_eq!(world.entries(&record), ["Yes", "No", "Yes"]);

    let commenter = Visitor::signed_in(&world, &url, "cyd", "rc");
    let offered = commenter.page(&address);
    assert!(!offered.contains("<textarea"), "{offered}");
    says(&offered, &[&format!("/tktedit?name={record}")]);
    says(&commenter.fetch(&format!("/tktedit?name={record}"), &[]).1, &["icomment"]);
    let visitor = Visitor::anonymous(&world, &url).page(&address);
    assert!(!visitor.contains("<textarea") && !visitor.contains("Add a comment"), "{visitor}");
}

#[test]
fn a_conflict_says_what_comes_next_and_landed_work_reads_landed() {
    let world = World::with(&[("answer.txt", "41\n")], "true");
    let day = || jiff::Timestamp::now().as_second() / 86_400;
    let first_day = day();
    let (first, second) = (world.ticket("First"), world.ticket("Second"));
    let checkins =
        [(&first, FIX), (&second, "test -e ~/did && sleep 600; touch ~/did; echo 43 > answer.txt")]
            .map(|(record, line)| text(&world.turn(record, line, &[])["checkin"]));
    for checkin in &checkins {
        world.ok(&["audit", checkin, "pass", "Quokkas approve"]);
    }
    world.ok(&["land", &checkins[0]]);
    world.run(&["land", &checkins[1]]).exits(1);
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    let front = boss.page("");
    says(&front, &["it conflicts with <code>trunk</code> in <code>answer.txt</code>", ">landed<"]);
    assert!(!front.contains(">Land<") && !front.contains("terminated"), "{front}");
    says(&boss.page("search?text=quokkas"), &["First", "#entry-"]);
    let today = boss.page("activity?since=today");
    // After midnight the work is yesterday's.
    let activity = if day() == first_day { today } else { boss.page("activity?since=24h") };
    says(&activity, &["What landed", "Cost by agent", "Cost by ticket"]);
    let late = format!("checkin={}&verdict=fail&note=Late&back=front", checkins[0]);
    says(&boss.send(&boss.page("launch"), "audit", &late).1, &["landed"]);
}

#[test]
fn a_dozen_stopped_units_leave_room_for_the_one_at_work() {
    let world = World::new();
    let (crowded, url) = (world.ticket("Crowded"), world.up());
    for login in (0..12).map(|number| format!("bot{number}")) {
        world.ok(&["start", &crowded, &login, "command", "--program", "sleep 600"]);
        world.ok(&["stop", &crowded, &login]);
    }
    let busy = world.ticket("Busy");
    world.start(&busy, "sleep 600", &[]);
    eventually("the turn", || world.unit(&busy)["state"] == "working");
    let front = Visitor::signed_in(&world, &url, "boss", "s").page("");
    says(&front, &["At work now", "Stopped or stuck", "bot11"]);
}

#[test]
fn answers_keep_their_code_and_search_opens_at_each_hit() {
    let world = World::new();
    let record = world.ticket("Code");
    let answer = "echo 'See pkg/__init__.py, 2*3*4, `a &amp; b` and **this**.'; seq 40";
    world.turn(&record, &format!("echo 7 > answer.txt; {answer}"), &[]);
    assert!(world.ok(&["diff", &record])["answer"].to_string().contains("`a &amp; b`"));
    world.post(&record, "Again");
    world.turn(&record, "echo 41 > answer.txt; echo Undone.", &[]);
    for number in 0..11 {
        world.ticket(&format!("Wombat {number}"));
    }
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    says(
        &boss.page(&format!("thread?record={record}")),
        &[
            "pkg/__init__.py, 2*3*4, <code>a &amp;amp; b</code> and <strong>this</strong>",
            "The whole text",
            "no change is left after a red check",
        ],
    );
    let hits = |address| boss.page(address).matches("#entry-").count();
    assert_eq!((hits("search?text=wombat"), hits("search?text=wombat&offset=10")), (10, 1));
    says(&boss.page("search?text=wombat"), &["offset=10"]);
    says(&boss.page("launch"), &["No agent program is set up yet"]);
}

#[test]
fn a_report_names_each_of_its_files_once() {
    let world = World::with(&[("answer.txt", "41\n")], "true");
    let record = world.ticket("Many");
    world.turn(&record, "for n in $(seq 25); do echo $n > file$n; done", &[]);
    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    let page = boss.page(&format!("thread?record={record}"));
    for number in 1..=25 {
        assert_eq!(page.matches(&format!("<code>file{number}</code>")).count(), 1, "{page}");
    }
}

#[test]
fn an_answer_that_nobody_reads_is_no_error() {
    let (world, (reader, writer)) = (World::new(), std::io::pipe().unwrap());
    drop(reader);
    let mut extension = world.program(PROGRAM);
    extension.arg("ext-ocx2").env("REQUEST_METHOD", "GET").env("FOSSIL_REPOSITORY", world.hub());
    let ran = extension.stdout(writer).output().unwrap();
    assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
}
