//! Plugins and components are wiki pages that hold one JSON object. A page counts only while the
//! hub received its newest version from a login that the node works for.

use ocx2_protocol::{MESSAGE_BYTES, VERSION, message};
use serde::de::DeserializeOwned;

use super::Broken;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::template::trusted_page;

pub(crate) trait Paged: DeserializeOwned + serde::Serialize {
    /// The word for it, which is also the middle of its pages' names: `ocx2/WORD/NAME`.
    const WORD: &str;

    /// Says what is wrong with it, beyond its types.
    fn check(&self, name: &str) -> Result<(), String>;
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub(crate) struct Page<T> {
    pub name: String,
    /// The artifact of this version.
    pub hash: String,
    #[serde(flatten)]
    pub value: T,
}

fn page_name<T: Paged>(name: &str) -> String {
    format!("ocx2/{}/{name}", T::WORD)
}

/// A name that is safe in a path, in a tool's name and in a shell line.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |it: u8| it.is_ascii_alphanumeric() || b"-_".contains(&it);
    match (1..=64).contains(&name.len()) && name.bytes().all(is_allowed) && !name.starts_with('-') {
        true => Ok(()),
        false => Err(format!("`{name:.80}` is not 1 to 64 letters, digits, `-` or `_`")),
    }
}

/// Reads bare JSON, or the JSON in a page's fence.
pub(crate) fn parse<T: Paged>(name: &str, text: &str) -> Result<T> {
    let wrong = |why| Error::bad_input(why, "correct it, then try again");
    if text.len() > MESSAGE_BYTES {
        return Err(wrong("it is larger than 1 MiB".into()));
    }
    let fenced = text.split_once("```").filter(|(before, _)| !before.contains('{'));
    let block = fenced.and_then(|(_, rest)| Some(rest.split_once('\n')?.1.rsplit_once("```")?.0));
    let mut json: serde_json::Map<_, _> = files::parse_json(block.unwrap_or(text))?;
    if json.remove("v").is_some_and(|version| version != VERSION) {
        return Err(wrong(format!("`v`: this release reads version {VERSION}")));
    }
    let value: T = serde_path_to_error::deserialize(serde_json::Value::from(json))
        .map_err(|error| wrong(error.to_string()))?;
    check_name(name).and_then(|()| value.check(name)).map_err(wrong)?;
    Ok(value)
}

/// `None` if there is no such page, or it was emptied.
pub(crate) fn read<T: Paged>(hub: &Hub, name: &str) -> Result<Option<Page<T>>> {
    let Some((hash, text)) = trusted_page(hub, &page_name::<T>(name))? else { return Ok(None) };
    Ok(Some(Page { name: name.into(), hash, value: parse(name, &text)? }))
}

/// Every page of a kind that can be used, by name. The others are added to `broken`.
pub(crate) fn all<T: Paged>(hub: &Hub, broken: &mut Vec<Broken>) -> Result<Vec<Page<T>>> {
    let (prefix, mut pages) = (page_name::<T>(""), Vec::new());
    for name in hub.repo.wiki_names(&prefix)?.iter().filter_map(|it| it.strip_prefix(&prefix)) {
        match read(hub, name) {
            Ok(page) => pages.extend(page),
            Err(error) => broken.push(Broken::new(T::WORD, name, error.message)),
        }
    }
    Ok(pages)
}

/// Saves a new version; `None` empties the page.
pub(crate) fn write<T: Paged>(hub: &Hub, user: &str, name: &str, value: Option<&T>) -> Result<()> {
    let text = value.map(|value| message::entry("", value)).unwrap_or_default();
    let mut push = Push::from(user);
    hub.add_page(&mut push, &page_name::<T>(name), text)?;
    hub.send(&push)
}
