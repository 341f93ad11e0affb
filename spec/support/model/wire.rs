//! One reply as the event stream of each API.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::Asked;

const IN: u64 = 100;
const OUT: u64 = 10;

pub enum Api {
    Messages,
    Responses,
    Chat,
    Content,
}

pub enum Output {
    Text(String),
    Call {
        namespace: Option<String>,
        name: String,
        args: String,
    },
    /// JavaScript, for a client that offers its tools only through `exec`.
    Script(String),
}

pub fn stream(asked: &Asked, output: Output) -> String {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let id = format!("{}x{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
    let model = &asked.body["model"];
    let named =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    match asked.api().unwrap() {
        Api::Messages => messages(&id, model, output).iter().map(named).collect(),
        Api::Responses => responses(&id, model, output).iter().map(named).collect(),
        Api::Content if asked.path.ends_with(":generateContent") => content(output).to_string(),
        Api::Content => format!("data: {}\r\n\r\n", content(output)),
        Api::Chat => {
            let chunks = chat(&id, model, output).map(|chunk| format!("data: {chunk}\n\n"));
            chunks.concat() + "data: [DONE]\n\n"
        }
    }
}

/// Half of the input is cached, and some of the output is thought.
fn content(output: Output) -> Value {
    let part = match output {
        Output::Call { name, args, .. } => {
            let args: Value = serde_json::from_str(&args).unwrap();
            json!({"functionCall": {"name": name, "args": args}})
        }
        Output::Text(text) | Output::Script(text) => json!({"text": text}),
    };
    json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": IN, "cachedContentTokenCount": IN / 2,
            "candidatesTokenCount": OUT - 4, "thoughtsTokenCount": 4, "totalTokenCount": IN + OUT},
    })
}

fn messages(id: &str, model: &Value, output: Output) -> [Value; 6] {
    let (stop, opening, delta) = match output {
        Output::Call { name, args, .. } => (
            "tool_use",
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": args}),
        ),
        Output::Text(text) | Output::Script(text) => (
            "end_turn",
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
        ),
    };
    [
        json!({"type": "message_start", "message": {
            "type": "message", "id": format!("msg_{id}"), "model": model, "role": "assistant",
            "content": [], "usage": {"input_tokens": IN, "output_tokens": 0},
        }}),
        json!({"type": "content_block_start", "index": 0, "content_block": opening}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop},
            "usage": {"output_tokens": OUT}}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(id: &str, model: &Value, output: Output) -> Vec<Value> {
    let (item_id, call_id) = (format!("item_{id}"), format!("call_{id}"));
    let (mut item, growing, delta) = match output {
        Output::Text(text) => (
            json!({"type": "message", "role": "assistant",
                "content": [{"type": "output_text", "text": text, "annotations": []}]}),
            "output_text",
            text,
        ),
        Output::Call { namespace, name, args } => (
            json!({"type": "function_call", "call_id": call_id, "namespace": namespace,
                "name": name, "arguments": args}),
            "function_call_arguments",
            args,
        ),
        Output::Script(code) => (
            json!({"type": "custom_tool_call", "call_id": call_id, "name": "exec", "input": code}),
            "custom_tool_call_input",
            code,
        ),
    };
    item["id"] = json!(item_id);
    item["status"] = json!("completed");
    let mut opening = item.clone();
    for (field, empty) in [("content", json!([])), ("arguments", json!("")), ("input", json!(""))] {
        if let Some(value) = opening.get_mut(field) {
            *value = empty;
        }
    }
    let id = format!("resp_{id}");
    vec![
        json!({"type": "response.created",
            "response": {"id": id, "model": model, "created_at": 1}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": opening}),
        json!({"type": format!("response.{growing}.delta"), "item_id": item_id,
            "output_index": 0, "content_index": 0, "delta": delta}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {
            "id": id, "model": model, "output": [item],
            "usage": {"input_tokens": IN, "output_tokens": OUT, "total_tokens": IN + OUT},
        }}),
    ]
}

fn chat(id: &str, model: &Value, output: Output) -> [Value; 3] {
    let (stop, delta) = match output {
        Output::Call { name, args, .. } => (
            "tool_calls",
            json!({"role": "assistant", "tool_calls": [{
                "index": 0, "type": "function", "id": format!("call_{id}"),
                "function": {"name": name, "arguments": args},
            }]}),
        ),
        Output::Text(text) | Output::Script(text) => {
            ("stop", json!({"role": "assistant", "content": text}))
        }
    };
    let chunk = |choices: Value, usage: Value| {
        json!({"object": "chat.completion.chunk", "id": id, "model": model,
            "choices": choices, "usage": usage})
    };
    let usage = json!({"prompt_tokens": IN, "completion_tokens": OUT, "total_tokens": IN + OUT});
    [
        chunk(json!([{"index": 0, "delta": delta}]), Value::Null),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": stop}]), Value::Null),
        chunk(json!([]), usage),
    ]
}
