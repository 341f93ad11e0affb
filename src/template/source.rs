//! Where templates come from. A template is a fragment of a run, with `x-template` to describe it
//! and `x-extends` to name the one that it adds to.

use serde_json::Value;

use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::protocol::fragment::merge;

pub const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));
const EXTENSIONS: usize = 8;

#[derive(Clone, Debug)]
pub struct Template {
    pub name: String,
    pub fragment: Value,
    /// `x-template`: `about`, `login`, `runner`, `builds` and `values`.
    card: Value,
}

impl Template {
    pub fn named(hub: &Hub, name: &str) -> Result<Self> {
        Self::extended(hub, name, written(hub, name)?)
    }

    fn extended(hub: &Hub, name: &str, own: Value) -> Result<Self> {
        let mut chain = vec![own];
        while let Some(parent) = chain.last().and_then(|last| last["x-extends"].as_str()) {
            if chain.len() > EXTENSIONS {
                let message = format!(
                    "`x-extends`: the template `{name}` extends more than {EXTENSIONS} others"
                );
                return Err(Error::bad_input(message, "look for a template that extends itself"));
            }
            chain.push(written(hub, parent)?);
        }
        let mut fragment = Value::Null;
        chain.iter().rev().for_each(|link| merge(&mut fragment, link));
        let mut take =
            |field| fragment.as_object_mut().and_then(|fields| fields.shift_remove(field));
        let (card, _) = (take("x-template").unwrap_or_default(), take("x-extends"));
        Ok(Self { name: name.into(), fragment, card })
    }

    pub fn all(hub: &Hub) -> Result<Vec<Self>> {
        let templates: Vec<_> =
            BUILT_IN.iter().map(|(name, _)| Self::named(hub, name)).collect::<Result<_>>()?;
        Ok(templates.into_iter().filter(|template| !template.about().is_empty()).collect())
    }

    pub fn about(&self) -> &str {
        self.card["about"].as_str().unwrap_or_default()
    }

    pub fn login(&self) -> Option<&str> {
        self.card["login"].as_str()
    }

    pub fn runner(&self) -> Option<&str> {
        self.card["runner"].as_str()
    }

    /// Whether its runs build the project, and so get the project's caches and set-up steps.
    pub fn builds(&self) -> bool {
        self.card["builds"] == true
    }

    /// The values that need not be given.
    pub fn defaults(&self) -> impl Iterator<Item = (&str, Value)> {
        self.card["values"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (&**name, value.clone()))
    }
}

fn written(_hub: &Hub, name: &str) -> Result<Value> {
    let unknown = || {
        Error::bad_input(
            format!("there is no template `{name}`"),
            "`ocx2 list templates` shows them",
        )
    };
    files::parse_json(BUILT_IN.iter().find(|it| it.0 == name).ok_or_else(unknown)?.1).at(name)
}
