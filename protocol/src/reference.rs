//! The JSON Schema and the reference page, both read from the types that the parser fills.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::VERSION;
use super::handoff::Handoff;
use super::memory::{Event, Note};
use super::node::{NodePage, ReleaseNote, SignedTag, Statement};
use super::report::Report;
use super::run::Run;
use super::signal::Signal;
use super::upstream::{IssueMark, Offered};

const INTRODUCTION: &str = include_str!("reference.md");

/// The schema of every message.
pub fn schema() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let kinds = [
        generator.subschema_for::<Run>(),
        generator.subschema_for::<Report>(),
        generator.subschema_for::<Signal>(),
        generator.subschema_for::<Statement>(),
        generator.subschema_for::<Handoff>(),
        generator.subschema_for::<Note>(),
        generator.subschema_for::<Event>(),
        generator.subschema_for::<IssueMark>(),
        generator.subschema_for::<Offered>(),
        generator.subschema_for::<SignedTag>(),
        generator.subschema_for::<NodePage>(),
        generator.subschema_for::<ReleaseNote>(),
    ];
    let mut types = Value::from(generator.take_definitions(true));
    types.as_object_mut().into_iter().flatten().for_each(|(_, it)| admit_ignored(it));
    for (name, kind) in [("Run", "run"), ("Report", "report")] {
        for (field, only) in [("ocx", json!(kind)), ("v", json!(VERSION))] {
            let field = &mut types[name]["properties"][field];
            *field = json!({"description": field["description"], "const": only});
        }
    }
    // The schema of a struct leaves out the field that names its kind.
    for kind in other_kinds(&json!(kinds)) {
        types[kind]["properties"]["ocx"] = json!({"const": kind});
        let required = list(&types[kind]["required"]).cloned().chain([json!("ocx")]).collect();
        types[kind]["required"] = required;
    }
    types["Run"]["required"] = json!(["ocx", "v", "login", "process"]);
    types["Process"]["required"] = json!(["command"]);
    types["Report"]["required"] = json!(["ocx"]);
    // An outcome from a later release reads as `failed`.
    let outcome = &mut types["Report"]["properties"]["outcome"];
    let known = json!({"$ref": outcome["$ref"]});
    *outcome = json!({"description": outcome["description"], "anyOf": [known, {"type": "string"}]});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": format!("OCX protocol v{VERSION}"),
        "description": "A message: the JSON object that ends a ticket comment or a forum post.",
        "oneOf": kinds,
        "$defs": types,
    })
}

/// The kinds that are each a struct. The schema of one is named after its kind, in lower case.
fn other_kinds(kinds: &Value) -> impl Iterator<Item = &str> {
    list(kinds).filter_map(target).filter(|name| name.starts_with(char::is_lowercase))
}

/// Lets a layer's schema accept `x-` fields and `null`, as the parser does although it refuses
/// other unknown fields.
fn admit_ignored(layer: &mut Value) {
    if layer["additionalProperties"] != false {
        return;
    }
    layer["patternProperties"] = json!({"^x-": true});
    for (_, field) in layer["properties"].as_object_mut().into_iter().flatten() {
        // A whole layer's default only repeats those of its fields.
        if field.get("$ref").is_some() && field["default"].is_object() {
            field.as_object_mut().map(|field| field.shift_remove("default"));
        }
        if let Some(only) = field.get("type").filter(|it| it.is_string()).cloned() {
            field["type"] = json!([only, "null"]);
        } else if let Some(target) = field.as_object_mut().and_then(|it| it.shift_remove("$ref")) {
            field["anyOf"] = json!([{"$ref": target}, {"type": "null"}]);
        }
    }
}

/// The reference page, in Markdown. `values` are the names that a node fills, with their meanings.
pub fn page(values: &[(&str, &str)]) -> String {
    let schema = schema();
    let mut page = Page { types: &schema["$defs"], text: INTRODUCTION.into(), shown: Vec::new() };
    page.text += "\n## Values\n\n| value | stands for |\n| --- | --- |\n";
    page.text.extend(values.iter().map(|(name, about)| format!("| `$${name}$$` | {about} |\n")));
    page.section("##", "Run");
    page.section("##", "Report");
    for (heading, name) in [("Signals", "Signal"), ("Keys", "Statement")] {
        page.text += &format!("\n## {heading}\n\n{}\n", about(&page.types[name]));
        alternatives(&page.types[name]).for_each(|message| page.kind(message));
    }
    page.text +=
        "\n## Other kinds\n\nocx2 writes these for its own tools to read. None asks for work.\n";
    other_kinds(&schema["oneOf"]).for_each(|kind| page.kind(&schema["$defs"][kind]));
    page.text
}

struct Page<'a> {
    types: &'a Value,
    text: String,
    shown: Vec<&'a str>,
}

impl<'a> Page<'a> {
    fn kind(&mut self, message: &'a Value) {
        let kind = message["properties"]["ocx"]["const"].as_str().unwrap_or_default();
        self.text += &format!("\n### `{kind}`\n\n{}\n", about(message));
        let fields = target(message).map_or(message, |name| &self.types[name]);
        if fields["properties"].as_object().is_some_and(|all| all.keys().any(|it| it != "ocx")) {
            self.table(fields, &["ocx", "v"]);
        }
    }

    fn section(&mut self, level: &str, name: &'a str) {
        if self.shown.contains(&name) {
            return;
        }
        self.shown.push(name);
        let own = &self.types[name];
        self.text += format!("\n{level} {name}\n\n{}", about(own)).trim_end();
        self.text += "\n";
        if own.get("properties").is_some() {
            return self.table(own, &[]);
        }
        self.text += "\n| value | meaning |\n| --- | --- |\n";
        for choice in alternatives(own) {
            self.text +=
                &format!("| {} | {} |\n", self.shape(choice, &mut Vec::new()), about(choice));
        }
    }

    /// An object's fields, and after them each type that they name.
    fn table(&mut self, object: &'a Value, but: &[&str]) {
        let mut named = Vec::new();
        self.text += "\n| field | type | meaning |\n| --- | --- | --- |\n";
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            if !but.contains(&&**name) {
                let shape = self.shape(field, &mut named);
                self.text += &format!("| `{name}` | {shape} | {} |\n", about(field));
            }
        }
        named.into_iter().for_each(|name| self.section("###", name));
    }

    /// A type in words. Those that need a section of their own are linked, and added to `named`.
    fn shape(&self, field: &'a Value, named: &mut Vec<&'a str>) -> String {
        if let Some(name) = target(field) {
            let own = &self.types[name];
            if own.get("properties").is_none() && own.get("oneOf").is_none() {
                return self.shape(own, named);
            }
            named.push(name);
            return format!("[{name}](#{})", name.to_lowercase());
        }
        let only = field.get("const").into_iter();
        let mut shapes: Vec<_> =
            only.chain(list(&field["enum"])).map(|it| format!("`{it}`")).collect();
        shapes.extend(alternatives(field).map(|choice| self.shape(choice, named)));
        if !shapes.is_empty() {
            return shapes.join(" or ");
        }
        match field["type"].as_str().or(field["type"][0].as_str()).unwrap_or("any") {
            "array" => format!("list of {}", self.shape(&field["items"], named)),
            "object" => format!("map of {}", self.shape(&field["additionalProperties"], named)),
            "string" => "text".into(),
            other => other.into(),
        }
    }
}

fn list(items: &Value) -> impl Iterator<Item = &Value> {
    items.as_array().into_iter().flatten()
}

fn alternatives(field: &Value) -> impl Iterator<Item = &Value> {
    list(&field["oneOf"]).chain(list(&field["anyOf"])).filter(|choice| choice["type"] != "null")
}

fn target(field: &Value) -> Option<&str> {
    field["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn about(field: &Value) -> String {
    field["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}
