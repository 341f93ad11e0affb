//! One request to the model, read the same way whichever API carried it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::wire::{Api, Output};

#[derive(Clone, Debug)]
pub struct Asked {
    /// Without the query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Asked {
    /// Whether `text` is anywhere in the request.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = json!(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    /// What the client's tools have returned since the newest prompt.
    pub fn tool_results_this_turn(&self) -> Vec<String> {
        let mut results = Vec::new();
        // A client may add notes of its own after a result; only a prompt follows an answer.
        let mut answered = false;
        for item in self.conversation() {
            let kind = item["type"].as_str().unwrap_or_default();
            let blocks = |kind| list(&item["content"]).iter().filter(move |b| b["type"] == kind);
            let parts =
                |kind: &'static str| list(&item["parts"]).iter().filter_map(move |it| it.get(kind));
            if item["role"] == "model" {
                answered = parts("functionCall").count() == 0;
            } else if item["role"] == "assistant" {
                answered = blocks("tool_use").count() + list(&item["tool_calls"]).len() == 0;
            } else if kind.ends_with("_call") {
                answered = false;
            } else if kind.ends_with("_call_output") {
                results.push(text(&item["output"]));
            } else if item["role"] == "tool" {
                results.push(text(&item["content"]));
            } else if item["role"] == "user" && answered {
                results.clear();
            }
            results.extend(parts("functionResponse").map(|it| it["response"].to_string()));
            results.extend(blocks("tool_result").map(|block| text(&block["content"])));
        }
        results
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<String> {
        self.offered().into_iter().map(|(_, name)| name.to_owned()).collect()
    }

    pub(super) fn api(&self) -> Option<Api> {
        match self.path.rsplit(['/', ':']).next()? {
            "streamGenerateContent" | "generateContent" => Some(Api::Content),
            "messages" => Some(Api::Messages),
            "responses" => Some(Api::Responses),
            "completions" => Some(Api::Chat),
            _ => None,
        }
    }

    pub(super) fn shell(&self, line: &str) -> Output {
        let is_shell =
            |name: &String| ["bash", "Bash", "run_shell_command"].contains(&name.as_str());
        match self.tools().into_iter().find(is_shell) {
            Some(name) => self.call(&name, &json!({"command": line, "description": "scripted"})),
            None => self.call("exec_command", &json!({"cmd": line})),
        }
    }

    pub(super) fn call(&self, ending: &str, args: &Value) -> Output {
        let offered = self.offered();
        let exact = offered.iter().find(|(_, name)| *name == ending);
        let found = exact.or_else(|| offered.iter().find(|(_, name)| name.ends_with(ending)));
        if let Some(&(namespace, name)) = found {
            let (namespace, name) = (namespace.map(str::to_owned), name.to_owned());
            return Output::Call { namespace, name, args: args.to_string() };
        }
        if offered.iter().any(|(_, name)| *name == "exec") {
            let tool = format!("Object.keys(tools).find(name => name.endsWith({}))", json!(ending));
            return Output::Script(format!("text(await tools[{tool}]({args}))"));
        }
        Output::Text(format!("No tool ending in {ending} is among {:?}.", self.tools()))
    }

    fn conversation(&self) -> &[Value] {
        list(self.body.get("messages").or(self.body.get("contents")).unwrap_or(&self.body["input"]))
    }

    /// Each tool's namespace and name.
    fn offered(&self) -> Vec<(Option<&str>, &str)> {
        let holders = [&self.body].into_iter().chain(self.conversation());
        let mut offered = Vec::new();
        for tool in holders.flat_map(|holder| list(&holder["tools"])) {
            let name = tool.get("function").unwrap_or(tool)["name"].as_str();
            match tool["tools"].as_array().or(tool["functionDeclarations"].as_array()) {
                Some(inner) => {
                    offered.extend(inner.iter().filter_map(|t| Some((name, t["name"].as_str()?))));
                }
                None => offered.extend(name.map(|name| (None, name))),
            }
        }
        offered
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(content: &Value) -> String {
    let parts = || list(content).iter().filter_map(|part| part["text"].as_str()).collect();
    content.as_str().map_or_else(parts, str::to_owned)
}
