//! No route shows a caller what Fossil's own pages keep from the same caller.

use ocx2::tools::common::row::Surface;
use ocx2_fossil::{Artifact, WikiPage};
use serde_json::json;

use super::{Mcp, Visitor};
use crate::support::{World, run, text};

/// Capabilities of `nobody`, of `anonymous`, and of the caller if it signs in.
const RIGHTS: [(&str, &str, Option<&str>); 7] = [
    ("", "ghjor2", None),
    ("r", "ghjo2", None),
    ("", "", Some("2")),
    ("", "", Some("r")),
    ("", "j", Some("h")),
    ("", "", Some("o")),
    ("", "", Some("gijr2")),
];

/// A hub with one marked word in each kind of content.
struct Marked {
    world: World,
    ticket: String,
    thread: String,
}

impl Marked {
    fn new(world: World) -> Self {
        let world = world.init(&[("plan.txt", "zebra SOURCEWORD\n")], "true");
        // A check-in's comment repeats the agent's answer, so the marked answer changes no file.
        world.turn(&world.ticket("Work"), "echo zebra SOURCEWORD > new.txt; echo Done.", &[]);
        let ticket = world.ticket("zebra TICKETWORD");
        world.turn(&ticket, "echo zebra TICKETWORD", &[]);
        let thread = ["create", "--thread", "--title", "zebra FORUMWORD"];
        let thread = text(&world.ok(&thread)["record"]);
        let template = json!({"x-extends": "agent", "x-template": {"about": "zebra WIKIWORD"}});
        let page = WikiPage {
            name: "session/marked".into(),
            date: jiff::Timestamp::now(),
            user: "boss".into(),
            text: template.to_string(),
            ..WikiPage::default()
        };
        world.push_as("boss", &Artifact::Wiki(page));
        Self { world, ticket, thread }
    }

    /// Each marked word, with the page of Fossil's that shows it.
    fn words(&self) -> [(&'static str, String); 4] {
        [
            ("SOURCEWORD", "/doc/trunk/plan.txt".into()),
            ("TICKETWORD", format!("/tktview/{}", self.ticket)),
            ("FORUMWORD", format!("/forumpost/{}", self.thread)),
            ("WIKIWORD", "/wiki?name=session/marked".into()),
        ]
    }

    /// Each tool that reads, with the arguments that it is tried with.
    fn calls(&self, surface: Surface) -> Vec<(&'static str, &'static str, &str)> {
        let mut calls = vec![("search", "text", "zebra")];
        calls.extend(["records", "templates"].map(|what| ("list", "what", what)));
        for row in ocx2::table::TABLE.offered(surface) {
            let (name, fields) = (row.spec.name, row.input_on(surface)["properties"].take());
            if row.spec.effect != ocx2::tools::common::row::Effect::Reads || name == "wait" {
                continue;
            }
            calls.push((name, "", ""));
            if fields["record"].is_object() {
                calls.extend([&self.ticket, &self.thread].map(|it| (name, "record", it.as_str())));
            }
        }
        calls
    }

    fn shown_on_the_web(&self, caller: &Visitor) -> String {
        let address = |page: String| format!("{}/ext/ocx2/{page}", caller.url);
        let as_json = self.calls(Surface::Web).into_iter().map(|(tool, name, value)| match name {
            "" => format!("{tool}?json"),
            _ => format!("{tool}?json&{name}={value}"),
        });
        let threads = [&self.ticket, &self.thread].map(|it| format!("thread?record={it}"));
        let pages = ["activity", "launch", "search?text=zebra", "feed?json"].map(String::from);
        let all = as_json.chain(threads).chain(pages).map(address);
        run(caller.curl("/ext/ocx2/").args(all), b"").exits(0).out
    }

    fn shown_over_mcp(&self, login: &str) -> String {
        let mut mcp = Mcp::start(&self.world, &["--user", login]);
        let answers = self.calls(Surface::Mcp).into_iter().map(|(tool, name, value)| {
            mcp.call(tool, if name.is_empty() { json!({}) } else { json!({name: value}) })
        });
        answers.map(|answer| answer.to_string()).collect()
    }

    fn hold_to_the_table(&self, url: &str, also_mcp: bool) {
        let world = &self.world;
        for rights @ (nobody, anonymous, own) in RIGHTS {
            world.fossil(&["user", "capabilities", "nobody", nobody]);
            world.fossil(&["user", "capabilities", "anonymous", anonymous]);
            let caller = match own {
                Some(letters) => Visitor::signed_in(world, url, "ann", letters),
                None => Visitor::anonymous(world, url),
            };
            let mut routes = vec![("the web", self.shown_on_the_web(&caller))];
            routes.extend(
                also_mcp.then(|| ("MCP", self.shown_over_mcp(own.map_or("nobody", |_| "ann")))),
            );
            for (word, page) in self.words() {
                let by_fossil = caller.fetch(&page, &[]).1.contains(word);
                for (route, shown) in &routes {
                    assert_eq!(
                        shown.contains(word),
                        by_fossil,
                        "{word} on {route} with {rights:?}"
                    );
                }
            }
            let is_developer = own.is_some_and(|letters| letters.contains('i'));
            let refs = caller.fetch("/ext/git/hub.git/info/refs?service=git-upload-pack", &[]).1;
            assert_eq!(refs.contains("refs/heads/"), is_developer, "git with {rights:?}");
            assert_eq!(routes[0].1.contains("data-feed="), is_developer, "live with {rights:?}");
            assert_eq!(routes[0].1.contains("project_code"), is_developer, "feed with {rights:?}");
        }
    }

    /// The server's environment names the admin, as a person's shell often does.
    fn hold_under_a_server_of_ones_own(mut self) {
        self.world.env.extend([("FOSSIL_USER", "boss".into()), ("REMOTE_USER", "boss".into())]);
        let server = self.world.serve_with_stock_fossil();
        let visitor = Visitor::anonymous(&self.world, &server.url);
        for (tool, more) in [("post", json!({"text": "Go on"})), ("restart", json!({}))] {
            let mut arguments = more;
            arguments["record"] = self.ticket.clone().into();
            let message = visitor.call(tool, arguments)["error"]["message"].to_string();
            assert!(message.contains("`nobody`"), "{tool}: {message}");
        }
        self.hold_to_the_table(&server.url, false);
    }
}

#[test]
fn every_route_shows_what_the_oldest_fossil_shows() {
    let hub = Marked::new(World::empty());
    hub.hold_to_the_table(&hub.world.up(), true);
}

#[test]
fn every_route_shows_what_the_newest_fossil_shows() {
    let hub = Marked::new(World::empty().on_newest_fossil());
    hub.hold_to_the_table(&hub.world.up(), false);
}

#[test]
fn a_server_of_ones_own_shows_the_same_and_lends_a_visitor_no_name() {
    Marked::new(World::empty()).hold_under_a_server_of_ones_own();
    Marked::new(World::empty().on_newest_fossil()).hold_under_a_server_of_ones_own();
}

#[test]
fn mcp_stops_answering_for_a_login_that_is_disabled() {
    let world = World::new();
    let asked = json!({"record": world.ticket("Plan")});
    world.login("ann", "r");
    let mut mcp = Mcp::start(&world, &["--user", "ann"]);
    assert_eq!(mcp.call("thread", asked.clone())["title"], "Plan");
    world.login("ann", "");
    assert_eq!(mcp.call("thread", asked)["error"]["code"], "refused");
}
