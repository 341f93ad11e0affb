//! From a request to a tool's call: what is read, what is checked, and what form the answer takes.

use serde_json::{Value, json};

use crate::token::FORM_SECONDS;
use crate::{Arguments, Problem, Request, Response, Tools, pairs};

const BODY_BYTES: u64 = 16 << 20;
/// Names in a query or a form that are no tool's arguments.
const OWN_FIELDS: [&str; 4] = ["csrf", "json", "format", "back"];

pub fn answer(request: &Request, tools: &dyn Tools) -> Response {
    match as_json(request, tools) {
        Ok(answer) => Response::json(200, &answer),
        Err(problem) => Response::json(problem.status, &json!({"error": problem})),
    }
}

fn as_json(request: &Request, tools: &dyn Tools) -> Result<Value, Problem> {
    let too_long = || Problem::new(413, "a request may hold 16 MiB", "send less");
    let body = request.read_body(BODY_BYTES).ok().flatten().ok_or_else(too_long)?;
    let tool = request.path.trim_end_matches(".json");
    if tool == "token" {
        return Ok(json!({"csrf": tools.mint()?.make(&["form", &request.user], FORM_SECONDS)}));
    }
    let mut fields = request.query.clone();
    let mut object = None;
    if request.content_type.contains("json") && !body.is_empty() {
        let broken = |error| Problem::new(400, &format!("the body: {error}"), "send a JSON object");
        let mut given: serde_json::Map<_, _> = serde_json::from_slice(&body).map_err(broken)?;
        if let Some(Value::String(token)) = given.shift_remove("csrf") {
            fields.push(("csrf".into(), token));
        }
        object = Some(given);
    } else {
        fields.extend(pairs(&body));
    }
    if tools.offer(tool)?.writes {
        if request.method != "POST" {
            return Err(Problem::new(405, &format!("`{tool}` writes"), "send it by POST"));
        }
        let token = fields.iter().find(|(name, _)| name == "csrf").map_or("", |it| &it.1);
        if !tools.mint()?.accepts(&["form", &request.user], token) {
            let hint = "take one from /ext/ocx2/token?json, and send it as `csrf`";
            return Err(Problem::new(403, "the request has no valid token", hint));
        }
    }
    fields.retain(|(name, _)| !OWN_FIELDS.contains(&name.as_str()));
    tools.call(tool, object.map_or(Arguments::Text(fields), |it| Arguments::Json(it.into())))
}
