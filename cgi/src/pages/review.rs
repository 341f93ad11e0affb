//! The review page: one change, all that is known of it, and the form of a verdict.

use maud::{Markup, PreEscaped, html};
use ocx2_protocol::text::counted;
use serde_json::Value;

use super::code::{self, Hunks};
use super::evidence::{self, sentence};
use super::form::call;
use super::page::Page;
use super::parts::{badge, check, each, number, short, words};
use super::text;
use crate::asked::Asked;
use crate::problem::Problem;

const STYLE: &str = include_str!("../../assets/review.css");
const SCRIPT: &str = include_str!("../../assets/review.js");
/// A file with more changed lines is folded.
const FOLDED_ABOVE: u64 = 400;
/// Colouring is slow. A page with more lines has its script fetch each file's as it comes into view.
const COLOURED_IN_A_PAGE: usize = 400;
const COLOURED_IN_A_FILE: usize = 1_500;
/// Each view's flag of the tool `diff`, its name in the answer, and its label.
const VIEWS: [(&str, &str, &str); 4] = [
    ("", "landing", "Whole change"),
    ("since_verdict", "since-verdict", "Since my verdict"),
    ("turn", "turn", "This turn"),
    ("uncommitted", "uncommitted", "Uncommitted"),
];

struct Review<'a> {
    page: &'a Page<'a>,
    shown: &'a Value,
    /// The check-in, or else the record.
    name: &'a str,
    /// The flag of the view that is shown.
    flag: &'static str,
    is_filtered: bool,
}

pub fn show(page: &Page, asked: &Asked) -> Result<Markup, Problem> {
    let shown = &call(page, asked)?;
    let name = shown["checkin"].as_str().unwrap_or(words(&shown["record"]));
    let flag = VIEWS.iter().find(|view| shown["view"] == view.1).map_or("", |view| view.0);
    let review = Review { page, shown, name, flag, is_filtered: asked.field("path").is_some() };
    let files = each(&shown["files"]);
    let lines: usize = files.clone().map(|file| words(&file["hunks"]).lines().count()).sum();
    let is_alone = review.is_filtered && files.clone().count() == 1;
    let has_colours = lines <= if is_alone { COLOURED_IN_A_FILE } else { COLOURED_IN_A_PAGE };
    let left_out: u64 = files.clone().filter_map(|file| file["left_out"].as_u64()).sum();
    Ok(html! {
        style { (PreEscaped(STYLE)) }
        div #ocx-review data-address=(review.link(name, flag, asked.field("path").unwrap_or_default())) {
            (review.head())
            (review.warnings())
            (evidence::of_change(&shown["evidence"]))
            (evidence::side_by_side(page, &shown["tries"], name))
            (review.agents_answer())
            @for verdict in each(&shown["verdicts"]) { (review.verdict(verdict)) }
            (review.views())
            (review.list())
            @if left_out > 0 {
                p.ocx-warning.warn {
                    "This page leaves out " (number(&left_out.into())) " lines. Each file says where. "
                    code { "ocx2 diff " (short(name)) } " has them all."
                }
            }
            @for (place, file) in files.enumerate() { (review.file(place, file, has_colours, is_alone)) }
            (review.form())
        }
        script nonce=(page.request.nonce) { (PreEscaped(SCRIPT)) }
    })
}

fn counts(about: &Value) -> Markup {
    html! {
        span.ocx-counts {
            span.good { "+" (number(&about["added"])) } " " span.bad { "−" (number(&about["removed"])) }
        }
    }
}

/// A file's name, and how it has changed.
fn title(file: &Value) -> Markup {
    html! {
        span.ocx-path {
            @if let Some(from) = file["from"].as_str() { bdi { (code::text(from)) } " → " }
            bdi { (code::text(words(&file["path"]))) }
            @if file["kind"] != "edited" { " " (badge(words(&file["kind"]))) }
            @if let Some(mode) = file["mode"].as_str() { " " (badge(mode)) }
            @for mark in ["binary", "generated"] { @if file[mark] == true { " " (badge(mark)) } }
        }
        (counts(file))
    }
}

impl Review<'_> {
    fn link(&self, name: &str, flag: &str, path: &str) -> String {
        self.page.link("diff", &[("checkin", name), (flag, "true"), ("path", path)])
    }

    fn head(&self) -> Markup {
        let shown = self.shown;
        html! {
            h2.ocx-record { bdi { (code::text(words(&shown["title"]))) } }
            div.ocx-facts {
                @if shown["landed"] == true { (badge("landed")) }
                @if self.flag == "uncommitted" {
                    (badge(words(&shown["outcome"])))
                    span { "left uncommitted by " (words(&shown["author"])) }
                } @else {
                    span { "by " (words(&shown["author"])) ", for " (words(&shown["into"])) }
                    a href=(self.page.fossil("/info", &[("name", self.name)])) { (short(self.name)) }
                }
                @if let Some(record) = shown["record"].as_str() {
                    a href=(self.page.record(record)) { "Conversation" }
                }
            }
        }
    }

    fn warnings(&self) -> Markup {
        let shown = self.shown;
        html! {
            @if let Some(later) = shown["replaced_by"].as_str() {
                p.ocx-warning.busy {
                    "This check-in has been replaced by "
                    a href=(self.link(later, "", "")) { (short(later)) }
                    ". A verdict given here is kept, but that one needs its own."
                }
            }
            @if shown["conflicts"][0].is_string() {
                p.ocx-warning.bad {
                    "It conflicts with " (words(&shown["into"])) " in"
                    @for path in each(&shown["conflicts"]) { " " code { (code::text(words(path))) } }
                    ". Landing would send it back to its agent, to merge."
                }
            }
            @if shown["notices"][0].is_string() {
                div.ocx-warning.warn {
                    strong { "A green check says nothing about this" }
                    ul { @for notice in each(&shown["notices"]) { li { "It " (sentence(words(notice))) "." } } }
                }
            }
        }
    }

    fn agents_answer(&self) -> Markup {
        let (answer, checked) = (words(&self.shown["answer"]), &self.shown["check"]);
        html! {
            @if !answer.is_empty() || checked.is_object() {
                div.ocx-entry.calm { (text::folded(answer)) (check(checked)) }
            }
        }
    }

    fn verdict(&self, verdict: &Value) -> Markup {
        let (name, judged) = (words(&verdict["name"]), words(&verdict["checkin"]));
        let choice = if name == "audited" { ["fail", "pass"] } else { ["red", "green"] };
        let word = choice[usize::from(verdict["passed"] == true)];
        let tone = if verdict["stands"] == true { super::parts::tone(word) } else { "calm" };
        html! {
            div class={"ocx-entry " (tone)} {
                div.ocx-facts {
                    strong { (words(&verdict["sender"])) }
                    @if name != "audited" { span { (name) } }
                    (badge(word))
                    @if judged != self.name {
                        span { "on the earlier " a href=(self.link(judged, "", "")) { (short(judged)) } }
                    } @else if verdict["stands"] != true {
                        span { "no longer stands" }
                    }
                }
                @if verdict["text"] != "" { (text::markdown(words(&verdict["text"]))) }
                @for comment in each(&verdict["comments"]) {
                    details.ocx-quote {
                        summary {
                            code { bdi { (code::text(words(&comment["path"]))) } ":" (comment["first"])
                                @if comment["first"] != comment["last"] { "-" (comment["last"]) } }
                            " " (self.state_of(verdict, comment)) " "
                            span.ocx-said { (words(&comment["text"])) }
                        }
                        pre { (code::text(words(&comment["code"]))) }
                    }
                }
            }
        }
    }

    /// Whether the lines of a comment on an earlier check-in have changed since.
    fn state_of(&self, verdict: &Value, comment: &Value) -> Markup {
        html! {
            @if comment["changed"] == true {
                span.ocx-badge.good { "lines changed" }
            } @else if verdict["checkin"] != self.name {
                span.ocx-badge.warn { "lines unchanged" }
            }
        }
    }

    fn views(&self) -> Markup {
        let shown = self.shown;
        let has_turns = shown["turns"][1].is_object();
        let is_offered = |flag: &str| match flag {
            _ if flag == self.flag => true,
            "" => shown["checkin"].is_string(),
            "since_verdict" => shown["last_judged"].as_str().is_some_and(|it| it != self.name),
            "turn" => has_turns,
            _ => shown["has_uncommitted"] == true,
        };
        html! {
            nav.ocx-views aria-label="What to compare" {
                @for (flag, _, label) in VIEWS.iter().filter(|view| is_offered(view.0)) {
                    a href=(self.link(self.name, flag, "")) aria-current=[(*flag == self.flag).then_some("page")] { (label) }
                }
            }
            @if has_turns {
                details {
                    summary { (each(&shown["turns"]).count()) " turns" }
                    ol {
                        @for turn in each(&shown["turns"]).rev() {
                            li {
                                a href=(self.link(words(&turn["checkin"]), "turn", "")) { (short(words(&turn["checkin"]))) }
                                " " (text::line(words(&turn["summary"])))
                            }
                        }
                    }
                }
            }
        }
    }

    fn list(&self) -> Markup {
        let files = each(&self.shown["files"]);
        let count = files.clone().count();
        html! {
            @if self.is_filtered {
                p { "Only a part of the change is shown. " a href=(self.link(self.name, self.flag, "")) { "Show all files" } }
            }
            @if count == 0 {
                p.ocx-empty { "No file differs." }
            } @else {
                details.ocx-changed open[count <= 30] {
                    summary { strong { (counted(count, "file")) } " " (counts(self.shown)) }
                    @for (place, file) in files.enumerate() { a href={"#file-" (place)} { (title(file)) } }
                }
            }
        }
    }

    fn file(&self, place: usize, file: &Value, has_colours: bool, is_alone: bool) -> Markup {
        let (path, text) = (words(&file["path"]), words(&file["hunks"]));
        let mut comments = Vec::new();
        for verdict in each(&self.shown["verdicts"]) {
            let here = each(&verdict["comments"]).filter(|comment| comment["now"][0] == path);
            comments.extend(here.map(|comment| (verdict, comment)));
        }
        let below = |line: i64| {
            let mut here = comments.iter().filter(|(_, it)| it["now"][1] == line).peekable();
            here.peek()?;
            Some(html! {
                @for &(verdict, comment) in here {
                    div.ocx-comment {
                        strong { (words(&verdict["sender"])) } " " (self.state_of(verdict, comment))
                        div.ocx-said { (words(&comment["text"])) }
                    }
                }
            })
        };
        let count = |name: &str| file[name].as_u64().unwrap_or(0);
        let is_long = count("added") + count("removed") > FOLDED_ABOVE;
        let is_folded = !is_alone && (is_long || file["generated"] == true || text.is_empty());
        let shifts = each(&file["shifts"]).filter_map(|it| it[0].as_i64().zip(it[1].as_i64()));
        let language = path.rsplit_once('.').map(|(_, ending)| ending);
        let hunks =
            Hunks { text, shifts: shifts.collect(), language: language.filter(|_| has_colours) };
        let alone = self.link(self.name, self.flag, path);
        let has_colours_later =
            !has_colours && language.is_some() && text.lines().count() <= COLOURED_IN_A_FILE;
        html! {
            details.ocx-file id={"file-" (place)} data-path=(path) open[!is_folded] {
                summary { (title(file)) }
                div.ocx-code data-colours=[has_colours_later.then_some(&alone)] { (hunks.rows(below)) }
                @if count("left_out") > 0 {
                    p.ocx-rest {
                        (number(&file["left_out"])) " lines are left out. "
                        @if is_alone { code { "ocx2 diff " (short(self.name)) } " has them all." }
                        @else { a href=(alone) { "Open this file alone" } }
                    }
                } @else if text.is_empty() {
                    p.ocx-rest { @if file["binary"] == true { "A binary file has no lines to show." } @else { "No line differs." } }
                }
            }
        }
    }

    fn form(&self) -> Markup {
        let (page, shown) = (self.page, self.shown);
        let user = page.request.user.as_str();
        let is_open = self.flag != "uncommitted" && shown["landed"] != true;
        if !is_open || shown["author"] == user || !page.may("audit") {
            return html! {};
        }
        let has_passed = each(&shown["verdicts"]).any(|it| {
            it["sender"] == user
                && it["name"] == "audited"
                && it["stands"] == true
                && it["passed"] == true
        });
        let can_land = shown["lands_with_a_pass"] == true;
        let land = match (shown["conflicts"][0].is_string(), has_passed) {
            (true, _) => "Pass and send back to merge",
            (false, true) => "Land",
            (false, false) => "Pass and land",
        };
        let inside = html! {
            label.ocx-field {
                strong { "Your verdict" }
                textarea name="note" rows="3" maxlength="4000" placeholder="A note on the whole change. Fail needs a note or a comment." {}
            }
            details #ocx-comments open {
                summary { "Comments on lines" }
                label.ocx-field {
                    textarea name="comment" rows="4" autocapitalize="off" aria-label="Comments on lines" {}
                    small { "One a line, as " code { "PATH:LINE: text" } " or " code { "PATH:FIRST-LAST: text" } "." }
                }
            }
            div.ocx-actions {
                @if can_land {
                    button name="verdict" value="pass" formaction=(page.link("audit", &[("land", "true")])) { (land) }
                }
                @if has_passed {
                    button.ocx-quiet name="verdict" value="withdraw" { "Take back my pass" }
                } @else {
                    button.ocx-quiet[can_land] name="verdict" value="pass" { "Pass" }
                }
                button.ocx-quiet.ocx-fail name="verdict" value="fail" { "Fail" }
            }
        };
        html! {
            div.ocx-jump hidden { span {} a href="#ocx-verdict" { "Give your verdict" } }
            div #ocx-verdict { (page.form("audit", &[("checkin", self.name)], inside)) }
        }
    }
}
