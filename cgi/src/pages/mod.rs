//! The pages. Each shows only what tools answer its caller, so no page can show more than the tools do.

mod activity;
mod admin;
mod code;
mod evidence;
mod form;
mod front;
mod launch;
mod page;
mod parts;
mod plain;
mod record;
mod review;
mod review_row;
mod search;
mod text;

use maud::{Markup, html};
use serde_json::Value;

use self::form::call;
pub use self::page::Page;
use self::page::explained;
use self::parts::words;
use crate::asked::Asked;
use crate::problem::Problem;
use crate::response::Response;

pub(crate) fn answer(page: &Page, asked: &Asked) -> Result<Response, Problem> {
    let (title, body) = match (asked.tool, asked.field("record")) {
        ("", None) => ("Agents", front::all(page)?),
        ("" | "standing" | "thread", Some(record)) => {
            ("Conversation", record::show(page, record, asked)?)
        }
        ("queue", _) => ("Queue", front::queue(page, &call(page, asked)?)),
        ("activity", _) => ("Activity", activity::show(page, &call(page, asked)?, asked)),
        ("sessions" | "releases", _) => ("Node", admin::show(page, asked)?),
        ("diff", _) if asked.field("checkin").is_some() => ("Review", review::show(page, asked)?),
        ("search", _) => ("Search", search::show(page, asked)?),
        _ => return by_form(page, asked),
    };
    Ok(page.respond(200, title, body))
}

/// Any other tool: its form, and what came of sending it. A failure gives the form back filled.
fn by_form(page: &Page, asked: &Asked) -> Result<Response, Problem> {
    let (offer, schema) = (page.tools.offer(asked.tool)?, page.tools.schema(asked.tool));
    let is_given = |name: &Value| asked.field(words(name)).is_some();
    let is_ready = asked.is_post || !offer.writes && parts::each(&schema["required"]).all(is_given);
    let form = || match asked.tool {
        "launch" => launch::form(page, asked),
        _ => form::of_schema(page, asked, &schema, offer.writes),
    };
    let title = if asked.tool == "launch" { "Launch" } else { asked.tool };
    let show = |status, above: Markup, below: Markup| {
        Ok(page.respond(status, title, html! { (above) (form()) (below) }))
    };
    let refuse = |mut failure: Problem| {
        if failure.hint.contains("`ocx2 list runners` says") {
            failure.hint = "set one up as the note below says".into();
        }
        let typed: Vec<_> = asked.arguments().filter(|it| !it.1.is_empty()).cloned().collect();
        show(failure.status, explained(page, &failure, &typed), html! {})
    };
    if offer.writes && asked.is_post && page.request.user == "nobody" {
        return refuse(Problem::new(403, "you are not signed in", "sign in, and send it again"));
    }
    if !offer.is_allowed {
        let message = format!("`{}` may not use `{}`", page.request.user, asked.tool);
        return Err(Problem::new(403, &message, "sign in as a login that may, or ask an admin"));
    }
    if !is_ready {
        return show(200, html! {}, html! {});
    }
    let checked = if offer.writes { asked.check_write(page.request, page.tools) } else { Ok(()) };
    let answer = match checked.and_then(|()| call(page, asked)) {
        Ok(answer) => answer,
        Err(failure) => return refuse(failure),
    };
    if answer["ocx"] == "run" {
        return show(200, launch::preview(&answer), html! {});
    }
    // `sent` tells the next page that the hub has taken what was typed.
    let sent = ("sent", asked.tool);
    let next = match (asked.field("back"), answer["record"].as_str()) {
        _ if !offer.writes => None,
        (Some("front"), _) => Some(page.link("", &[sent])),
        (Some(record), _) | (None, Some(record)) => {
            Some(page.link("thread", &[("record", record), sent]) + "#newest")
        }
        (None, None) => None,
    };
    match (next, answer["notice"].as_str()) {
        (Some(next), None) => Ok(Response::redirect(&next)),
        (Some(next), Some(notice)) => {
            let body = html! {
                div #ocx-sent .ocx-notice role="status" {
                    p.ocx-why { (text::line(notice)) }
                    p { a href=(next) { "Go on" } }
                }
            };
            Ok(page.respond(200, title, body))
        }
        (None, _) => {
            let id = offer.writes.then_some("ocx-sent");
            show(200, html! {}, html! { div id=[id] { (plain::answer(page, &answer)) } })
        }
    }
}
