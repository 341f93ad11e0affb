//! The pages. Each shows what tools answered its caller, so none can show more than they would.

mod activity;
mod admin;
mod form;
mod front;
mod launch;
mod page;
mod parts;
mod plain;
mod record;
mod search;
mod text;

use maud::{Markup, html};
use serde_json::Value;

use self::form::call;
pub use self::page::Page;
use self::page::problem;
use self::parts::words;
use crate::asked::Asked;
use crate::problem::Problem;
use crate::response::Response;

pub(crate) fn answer(page: &Page, asked: &Asked) -> Result<Response, Problem> {
    let (title, body) = match (asked.tool, asked.field("record")) {
        ("", None) => ("Agents", front::all(page)?),
        ("" | "standing" | "thread", Some(record)) => {
            ("Conversation", record::show(page, record, asked.field("offset"))?)
        }
        ("queue", _) => ("Queue", front::queue(page, &call(page, asked)?, asked)),
        ("activity", _) => ("Activity", activity::show(page, &call(page, asked)?, asked)),
        ("sessions" | "releases", _) => ("Node", admin::show(page, asked)?),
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
        Err(failure) => return show(failure.status, problem(page, &failure), html! {}),
    };
    if answer["ocx"] == "run" {
        return show(200, html! {}, launch::preview(&answer));
    }
    let next = match (asked.field("back"), answer["record"].as_str()) {
        _ if !offer.writes => None,
        (Some("front"), _) => Some(page.link("", &[])),
        (Some(record), _) | (None, Some(record)) => Some(page.record(record)),
        (None, None) => None,
    };
    match next {
        Some(next) => Ok(Response::redirect(&next)),
        None => show(200, html! {}, plain::answer(page, &answer)),
    }
}
