//! For admins: the node's sessions and releases.

use maud::{Markup, html};

use super::page::Page;
use super::parts::{badge, each, next_page, restart, words};
use super::plain;
use crate::asked::Asked;
use crate::problem::Problem;

pub fn show(page: &Page, asked: &Asked) -> Result<Markup, Problem> {
    let node = page.read("sessions", &[("offset", asked.field("offset").unwrap_or("0"))])?;
    let releases = page.read("releases", &[])?;
    Ok(html! {
        section {
            h2 { "Sessions" }
            div.ocx-list {
                @for session in each(&node["sessions"]) {
                    @let named = ["record", "login"].map(|name| (name, words(&session[name])));
                    div.ocx-row {
                        div {
                            @match session["record"].as_str() {
                                Some(record) => a.ocx-title href=(page.record(record)) {
                                    (words(&session["title"]))
                                },
                                None => strong { (words(&session["title"])) },
                            }
                            div.ocx-facts {
                                (badge(words(&session["state"])))
                                @if let Some(login) = session["login"].as_str() { span { (login) } }
                                @if let Some(release) = session["release"].as_str() {
                                    span { "pid " (session["pid"]) }
                                    span { "release " (release) }
                                }
                            }
                            @if session["log"] != "" {
                                details { summary { "Log" } pre { (words(&session["log"])) } }
                            }
                        }
                        @if session["record"].is_string() {
                            div.ocx-actions.ocx-quiet { (restart(page, &named, words(&session["state"]))) }
                        }
                    }
                }
            }
            (next_page(page, &node))
        }
        section {
            h2 { "Releases" }
            @if each(&releases["releases"]).next().is_none() {
                p.ocx-empty { "None is staged: the node runs its installed build." }
            } @else {
                (plain::table(page, "releases", &releases["releases"]))
            }
        }
    })
}
