//! A tool as MCP lists it. A model pays for the list in every prompt, so each schema keeps only
//! what a caller needs; `help TOOL` has the whole of it.

use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

use crate::tools::common::row::{Effect, Row, Surface};

pub(super) fn tool(row: &Row, surface: Surface) -> Tool {
    let hints = match row.spec.effect {
        Effect::Reads => ToolAnnotations::new().read_only(true),
        effect => ToolAnnotations::new().destructive(effect == Effect::Destroys),
    };
    let mut input = argument(&row.input_on(surface));
    input.shift_remove("description");
    Tool::new(row.spec.name, row.about(), input)
        .with_raw_output_schema(Arc::new(outline(&(row.output)())))
        .with_annotations(hints)
}

/// An argument's type, its choices and the first paragraph of its help. Null is the same as left
/// out.
fn argument(schema: &Value) -> Map<String, Value> {
    let is_null = |it: &&Value| it.is_null() || *it == "null" || it["type"] == "null";
    let others = |list: &Value| -> Vec<Value> {
        list.as_array().into_iter().flatten().filter(|it| !is_null(it)).cloned().collect()
    };
    let mut short = Map::new();
    for (key, value) in schema.as_object().into_iter().flatten() {
        let kept = match (key.as_str(), &others(value)[..]) {
            ("type", [only]) => only.clone(),
            ("type" | "required", _) => value.clone(),
            ("enum", choices) => choices.into(),
            ("items", _) => argument(value).into(),
            ("description", _) => {
                let help = value.as_str().and_then(|help| help.split("\n\n").next());
                help.unwrap_or_default().replace('\n', " ").into()
            }
            ("properties", _) => {
                let fields = value.as_object().into_iter().flatten();
                fields.map(|(name, field)| (name.clone(), Value::from(argument(field)))).collect()
            }
            ("anyOf" | "oneOf", [only]) => {
                for (key, value) in argument(only) {
                    short.entry(key).or_insert(value);
                }
                continue;
            }
            ("anyOf" | "oneOf", several) => {
                short.extend(choices(several));
                continue;
            }
            _ => continue,
        };
        short.insert(key.clone(), kept);
    }
    short
}

/// Variants that each have their own help become one plain list of words.
fn choices(variants: &[Value]) -> Map<String, Value> {
    let words = |variant: &Value| {
        variant["enum"].as_array().cloned().or_else(|| Some(vec![variant.get("const")?.clone()]))
    };
    match variants.iter().map(words).collect::<Option<Vec<_>>>() {
        Some(words) => Map::from_iter([
            ("type".into(), "string".into()),
            ("enum".into(), words.concat().into()),
        ]),
        None => Map::from_iter([("anyOf".into(), variants.iter().map(argument).collect())]),
    }
}

/// The names of an answer's own fields, with the type of each that has just one.
fn outline(schema: &Value) -> Map<String, Value> {
    let variants = ["anyOf", "oneOf"].into_iter().flat_map(|key| schema[key].as_array()).flatten();
    let mut fields = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let kind = field["type"].as_str().map_or(json!({}), |kind| json!({"type": kind}));
        fields.insert(name.clone(), kind);
    }
    // Two variants may give one name different types.
    for variant in variants.map(outline) {
        for name in variant["properties"].as_object().into_iter().flat_map(Map::keys) {
            fields.insert(name.clone(), json!({}));
        }
    }
    Map::from_iter([("type".into(), "object".into()), ("properties".into(), fields.into())])
}
