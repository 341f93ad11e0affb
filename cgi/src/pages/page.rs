//! What every page shares: its caller, its addresses, its token and its frame.

use std::cell::OnceCell;

use maud::{Markup, PreEscaped, html};
use serde_json::Value;

use super::text;
use crate::asked::form_token;
use crate::problem::Problem;
use crate::request::{Request, encoded};
use crate::response::Response;
use crate::tools::{Arguments, PAGES, Tools};

const STYLE: &str = include_str!("../../assets/pages.css");
const SCRIPT: &str = include_str!("../../assets/pages.js");
/// Each tab's label, its page, and the tool that a caller must be allowed.
const TABS: [(&str, &str, &str); 6] = [
    ("Inbox", "", "queue"),
    ("Launch", "launch", "launch"),
    ("Activity", "activity", "activity"),
    ("Search", "search", "search"),
    ("Node", "sessions", "sessions"),
    ("Tools", "help", "help"),
];

pub struct Page<'a> {
    pub request: &'a Request,
    pub tools: &'a dyn Tools,
    /// The time now, in Unix seconds.
    pub now: i64,
    token: OnceCell<String>,
}

impl<'a> Page<'a> {
    pub fn new(request: &'a Request, tools: &'a dyn Tools) -> Self {
        Self { request, tools, now: jiff::Timestamp::now().as_second(), token: OnceCell::new() }
    }

    pub fn read(&self, tool: &str, fields: &[(&str, &str)]) -> Result<Value, Problem> {
        let fields = fields.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        self.tools.call(tool, Arguments { fields: fields.collect(), ..Arguments::default() })
    }

    pub fn may(&self, tool: &str) -> bool {
        self.tools.offer(tool).is_ok_and(|offer| offer.is_allowed)
    }

    /// The address of one of Fossil's own pages. A blank name or value is left out of its query.
    pub fn fossil(&self, page: &str, query: &[(&str, &str)]) -> String {
        let query = encoded(query.iter().filter(|it| !it.0.is_empty() && !it.1.is_empty()));
        format!("{}{page}{}{query}", self.request.root, if query.is_empty() { "" } else { "?" })
    }

    pub fn link(&self, tool: &str, query: &[(&str, &str)]) -> String {
        self.fossil(&format!("{PAGES}/{tool}"), query)
    }

    pub fn record(&self, record: &str) -> String {
        self.link("thread", &[("record", record)])
    }

    /// A record's page, scrolled to its newest entry.
    pub fn newest(&self, record: &str) -> String {
        self.record(record) + "#newest"
    }

    /// A record's page that holds one entry, scrolled to it.
    pub fn entry(&self, record: &str, entry: &str) -> String {
        self.link("thread", &[("record", record), ("entry", entry)]) + "#entry-" + entry
    }

    /// A form that calls a tool which writes. It counts once, however often it is sent.
    pub fn form(&self, tool: &str, hidden: &[(&str, &str)], inside: Markup) -> Markup {
        let token = || form_token(self.request, self.tools).unwrap_or_default();
        // If the person must sign in first, only the form's address is kept. So the address names
        // the form's subject too.
        let mut subject = hidden.to_vec();
        subject.retain(|(name, _)| ["record", "checkin"].contains(name));
        let encoding = inside.0.contains(r#"<input type="file""#).then_some("multipart/form-data");
        html! {
            form method="post" action=(self.link(tool, &subject)) enctype=[encoding] {
                input type="hidden" name="csrf" value=(self.token.get_or_init(token));
                // Fossil draws a new nonce for each page.
                input type="hidden" name="once" value=(ocx2_fossil::hash(self.request.nonce.as_bytes()));
                @for (name, value) in hidden { input type="hidden" name=(name) value=(value); }
                (inside)
            }
        }
    }

    /// A form of one button, for those who may press it.
    pub fn button(&self, label: &str, tool: &str, hidden: &[(&str, &str)]) -> Markup {
        html! { @if self.may(tool) { (self.form(tool, hidden, html! { button { (label) } })) } }
    }

    pub fn failure(&self, problem: &Problem) -> Response {
        self.respond(problem.status, "Agents", explained(self, problem, &self.request.query))
    }

    /// The hold on the whole hub, which every page shows.
    fn hub_hold(&self) -> Markup {
        let holds = self.read("queue", &[("part", "holds"), ("limit", "1")]).unwrap_or_default();
        let hold = &holds["items"][0];
        let why = hold["why"].as_str().unwrap_or_default();
        html! {
            @if hold["kind"] == "hub-hold" {
                div #ocx-hold .ocx-problem role="status" {
                    p { strong { (text::line(why.rsplit_once(" Next: ").map_or(why, |it| it.0))) } }
                    (self.button("Resume", "resume", &[("back", "front")]))
                }
            }
        }
    }

    /// Builds the response. Fossil puts its skin round a document that begins as this one does.
    pub fn respond(&self, status: u16, title: &str, body: Markup) -> Response {
        let here = |page: &str| (self.request.path == page).then_some("page");
        let body = html! {
            nav.ocx-tabs {
                @for (label, page, _) in TABS.iter().filter(|(.., tool)| self.may(tool)) {
                    a href=(self.link(page, &[])) aria-current=[here(page)] { (label) }
                }
            }
            (self.hub_hold())
            p #ocx-stale role="status" hidden {}
            (body)
        };
        // Fossil fills in `$ROOT` and its like, wherever they stand.
        let body = PreEscaped(body.into_string().replace('$', "&#36;"));
        let whole = html! {
            div.fossil-doc data-title=(title) {
                style { (PreEscaped(STYLE)) }
                div.ocx.ocx-after-action[self.request.parameter("sent").is_some()] { (body) }
                script nonce=(self.request.nonce) { (PreEscaped(SCRIPT)) }
            }
        };
        Response::new(status, "text/html", whole.into_string())
    }
}

/// The longest address that a sign-in carries, with what was typed in it.
const ADDRESS_BYTES: usize = 2_000;

/// A problem with its next step. Signing in leads back to this page with `fields` filled in.
pub fn explained(page: &Page, problem: &Problem, fields: &[(String, String)]) -> Markup {
    let request = page.request;
    // Fossil puts the hub's top and a slash before this address.
    let address = |fields: &[(String, String)]| {
        format!("{}/{}?{}", &PAGES[1..], request.path, encoded(fields))
    };
    let whole = Some(address(fields)).filter(|it| it.len() <= ADDRESS_BYTES);
    let here = whole.unwrap_or_else(|| address(&request.query));
    html! {
        div.ocx-problem role="alert" {
            p.ocx-why { strong { (text::line(&problem.message)) } }
            p { "Next: " (text::line(&problem.hint)) }
            @if problem.status == 403 && request.user == "nobody" {
                p { a href=(page.fossil("/login", &[("g", here.trim_end_matches('?'))])) { "Sign in" } }
            }
        }
    }
}
