//! Turns a request into a tool's call: what is read, what is checked, and what form the answer
//! takes.

use serde_json::{Value, json};

use crate::asked::{Asked, form_token};
use crate::pages::{self, Page};
use crate::problem::Problem;
use crate::request::Request;
use crate::response::Response;
use crate::tools::{Arguments, Tools};

pub const BODY_BYTES: u64 = 16 << 20;

/// `body` is `None` if it was longer than `BODY_BYTES`.
pub fn answer(request: &Request, body: Option<&[u8]>, tools: &dyn Tools) -> Response {
    let asked = Asked::read(request, body);
    if request.wants_json() {
        return match asked.and_then(|asked| as_json(request, asked, tools)) {
            Ok(answer) => Response::json(200, &answer),
            Err(problem) => Response::json(problem.status, &json!({"error": problem})),
        };
    }
    let page = Page::new(request, tools);
    asked.and_then(|asked| pages::answer(&page, &asked)).unwrap_or_else(|it| page.failure(&it))
}

fn as_json(request: &Request, asked: Asked, tools: &dyn Tools) -> Result<Value, Problem> {
    let tool = match asked.tool {
        "token" => return Ok(json!({"csrf": form_token(request, tools)?})),
        "" => "queue",
        tool => tool,
    };
    if tools.offer(tool)?.writes {
        asked.check_write(request, tools)?;
    }
    let fields = asked.arguments().cloned().collect();
    tools.call(tool, Arguments { fields, files: asked.files, object: asked.object, once: None })
}
