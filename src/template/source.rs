//! Where templates come from. A template is a fragment of a run, with `x-template` to describe it
//! and `x-extends` to name the one that it adds to.

use std::collections::BTreeSet;
use std::path::Path;

use ocx2_protocol::fragment::merge;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::made::FIELD;
use super::written::{self, Written};
use crate::base::error::{Error, Result};
use crate::hub::Hub;

pub(crate) const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));
/// The wiki page `session/NAME` is the template `NAME`, in place of a built-in one.
const PAGES: &str = "session/";
const EXTENSIONS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Template {
    pub name: String,
    pub fragment: Value,
    /// The words before the run, when it was read from a saved message.
    #[serde(skip)]
    pub text: String,
    /// It came from no file or URL, so `Template::named` gives it again.
    #[serde(skip)]
    pub is_found_by_name: bool,
    /// `x-template`: `about`, `login`, `runner`, `builds`, `title_only` and `values`.
    card: Value,
}

impl Template {
    pub(crate) fn named(hub: &Hub, name: &str) -> Result<Self> {
        Self::by_name(hub, name)?.ok_or_else(|| unknown(name))
    }

    /// What every template starts from, as a run that sets the project up and only checks it.
    pub(super) fn bare_check(hub: &Hub) -> Result<Self> {
        let mut template = Self::named(hub, "base")?;
        template.card = serde_json::json!({"builds": true, "login": "ci"});
        merge(&mut template.fragment, &serde_json::json!({"process": {"command": ["true"]}}));
        Ok(template)
    }

    /// The template that a URL, a name, a file or a wiki page gives, tried in that order.
    /// Files and URLs are read only for a caller `on_host`.
    pub(crate) fn find(hub: &Hub, source: &str, on_host: bool) -> Result<Self> {
        let stem = Path::new(source.split(['?', '#']).next().unwrap_or(source)).file_stem();
        let stem = stem.unwrap_or_default().to_string_lossy();
        if source.contains("://") {
            if !on_host {
                let message = "a template's URL is taken only on the command line";
                return Err(Error::refused(message, "name a template or a wiki page"));
            }
            // The address may hold a password, which must not end up in the run.
            let name = stem.rsplit('@').next().unwrap_or_default();
            return Self::extended(hub, name, written::at_url(source)?, None);
        }
        if let Some(template) = Self::by_name(hub, source)? {
            return Ok(template);
        }
        if on_host && Path::new(source).exists() {
            return Self::extended(hub, &stem, written::in_file(source)?, None);
        }
        let page = written::on_page(hub, source)?.ok_or_else(|| {
            Error::bad_input(
                format!("there is no template, file or wiki page `{source}`"),
                "`ocx2 list templates` shows the templates",
            )
        })?;
        let own = source.strip_prefix(PAGES);
        Self::extended(hub, own.unwrap_or(source), page, own)
    }

    fn by_name(hub: &Hub, name: &str) -> Result<Option<Self>> {
        let own = lookup(hub, name, None)?;
        own.map(|own| Self::extended(hub, name, own, Some(name))).transpose()
    }

    fn extended(hub: &Hub, name: &str, own: Written, known_as: Option<&str>) -> Result<Self> {
        let (mut chain, mut child) = (vec![own.json], known_as.map(String::from));
        while let Some(parent) = chain.last().and_then(|last| last.get("x-extends")).cloned() {
            let wrong = |why: String| {
                Error::bad_input(format!("`x-extends` of `{name}`: {why}"), "correct the template")
            };
            let parent =
                parent.as_str().ok_or_else(|| wrong("needs one template's name".into()))?;
            let endless =
                || wrong(format!("it extends itself, or more than {EXTENSIONS} templates"));
            let extended = match lookup(hub, parent, child.as_deref())? {
                Some(_) if chain.len() > EXTENSIONS => return Err(endless()),
                None if child.as_deref() == Some(parent) => return Err(endless()),
                None => return Err(wrong(unknown(parent).message)),
                Some(extended) => extended,
            };
            chain.push(extended.json);
            child = Some(parent.into());
        }
        let mut fragment = Value::Null;
        chain.iter().rev().for_each(|link| merge(&mut fragment, link));
        let mut take =
            |field| fragment.as_object_mut().and_then(|fields| fields.shift_remove(field));
        let (card, _) = (take("x-template").unwrap_or_default(), take("x-extends"));
        // A saved run says how it was made and what it replaced, which is not true of a new one.
        take(FIELD);
        take("renews");
        let is_found_by_name = known_as.is_some();
        Ok(Self { name: name.into(), fragment, text: own.text, is_found_by_name, card })
    }

    /// Every template that can be launched. One that cannot be read says why as its `about`.
    pub(crate) fn all(hub: &Hub) -> Result<Vec<Self>> {
        let pages = hub.repo.wiki_names(PAGES)?;
        let paged = pages.iter().filter_map(|page| page.strip_prefix(PAGES));
        let names: BTreeSet<_> = BUILT_IN.iter().map(|it| it.0).chain(paged).collect();
        let listed = |name: &str| match Self::by_name(hub, name) {
            Ok(template) => {
                let is_built_in = BUILT_IN.iter().any(|it| it.0 == name);
                template.filter(|it| !(is_built_in && it.about().is_empty()))
            }
            Err(error) => Some(Self {
                name: name.into(),
                fragment: Value::Null,
                text: String::new(),
                is_found_by_name: true,
                card: serde_json::json!({"about": format!("Unusable: {}", error.message)}),
            }),
        };
        Ok(names.into_iter().filter_map(listed).collect())
    }

    pub(crate) fn about(&self) -> &str {
        self.card["about"].as_str().unwrap_or_default()
    }

    pub(crate) fn login(&self) -> Option<&str> {
        self.card["login"].as_str()
    }

    pub(crate) fn runner(&self) -> Option<&str> {
        self.card["runner"].as_str()
    }

    /// Whether its runs build the project, and so get the project's caches and set-up steps.
    pub(crate) fn builds(&self) -> bool {
        self.card["builds"] == true
    }

    /// Whether a launch's text only names the work, and must not reach the process as an input.
    pub(crate) fn is_title_only(&self) -> bool {
        self.card["title_only"] == true
    }

    /// The values that need not be given.
    pub(super) fn defaults(&self) -> impl Iterator<Item = (&str, Value)> {
        let values = self.card["values"].as_object().into_iter().flatten();
        values.map(|(name, value)| (&**name, value.clone()))
    }
}

fn unknown(name: &str) -> Error {
    Error::bad_input(format!("there is no template `{name}`"), "`ocx2 list templates` shows them")
}

/// Finds a template by name. A page that extends its own name adds to the built-in template that it
/// replaces.
fn lookup(hub: &Hub, name: &str, child: Option<&str>) -> Result<Option<Written>> {
    if child != Some(name)
        && let Some(page) = written::on_page(hub, &format!("{PAGES}{name}"))?
    {
        return Ok(Some(page));
    }
    let built_in = BUILT_IN.iter().find(|it| it.0 == name);
    built_in.map(|(_, text)| Written::read(name, text)).transpose()
}
