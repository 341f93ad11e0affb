//! `$$name$$`: a value that is put into a string once. What a value holds is never read again.

use serde_json::Value;

/// Where a sandbox has the tree and HOME: the same for a turn and its check, so caches stay warm.
pub const TREE: &str = "/ocx2/tree";
pub const HOME: &str = "/ocx2/home";
pub const CERTIFICATES: &str = "/run/ocx2/certificates.pem";
pub const HISTORY: &str = "/run/ocx2/history";

/// Each value, with what it stands for. `NAME` is any name.
pub const NODE_VALUES: [(&str, &str); 17] = [
    ("home", "HOME, inside the sandbox"),
    ("tree", "the tree, inside the sandbox"),
    ("path", "the node's PATH, as far as the sandbox can follow it, with `ocx2` on it"),
    ("toolchains", "the toolchains in the account's home, for `read_only`"),
    ("toolchain.NAME", "the folder of one of them"),
    ("which.NAME", "a program on the node's PATH"),
    (
        "install.NAME",
        "the files that such a program needs, for `read_only`, with credential files covered",
    ),
    ("registries", "in a list of hosts: the package registries that the node's policy allows"),
    ("certificates", "a file with the system's certificates and `workspace.certificates`"),
    ("proxy", "the proxy's URL, when the network needs one"),
    ("no_proxy", "the hosts that are reached without it"),
    ("service.NAME", "a service's local URL"),
    ("service.NAME.key", "its dummy key"),
    ("secret.NAME", "a secret from the vault, which the process can then read"),
    ("conversation", "the saved conversation, for `resume`"),
    ("history", "a file of the unit's earlier output"),
    ("limits.tokens", "that limit, or nothing"),
];

/// Gives a name's value, `None` to leave it as written, or the reason that it cannot be had.
pub type Lookup<'a, E> = dyn FnMut(&str) -> Result<Option<Value>, E> + 'a;

/// The text before the first value, its name, and the text after it.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let in_name = |it: char| it.is_ascii_alphanumeric() || "_.-".contains(it);
    text.char_indices().filter(|(at, _)| text[*at..].starts_with("$$")).find_map(|(at, _)| {
        let rest = &text[at + 2..];
        let (name, after) = rest.split_at(rest.find(|it| !in_name(it))?);
        let after = after.strip_prefix("$$")?;
        name.starts_with(|it: char| it.is_ascii_lowercase()).then_some((&text[..at], name, after))
    })
}

/// The name of each value in a text.
pub fn names(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (_, name, after) = split(text)?;
        text = after;
        Some(name)
    })
}

pub fn fill_text<E>(mut text: &str, lookup: &mut Lookup<E>) -> Result<String, E> {
    let mut filled = String::new();
    while let Some((before, name, after)) = split(text) {
        filled += before;
        match lookup(name)? {
            Some(Value::String(value)) => filled += &value,
            Some(Value::Null) => {}
            Some(value) => filled += &value.to_string(),
            None => filled += &format!("$${name}$$"),
        }
        text = after;
    }
    Ok(filled + text)
}

/// Fills every string. A string that is one value and nothing else takes that value's own type,
/// and a list that arrives in a list is spliced in.
pub fn fill<E>(json: &mut Value, lookup: &mut Lookup<E>) -> Result<(), E> {
    match json {
        Value::String(text) => match split(text) {
            Some(("", name, "")) => {
                if let Some(value) = lookup(name)? {
                    *json = value;
                }
            }
            Some(_) => *text = fill_text(text, lookup)?,
            None => {}
        },
        Value::Array(items) => {
            for mut item in std::mem::take(items) {
                let was_text = item.is_string();
                fill(&mut item, lookup)?;
                match item {
                    Value::Array(spliced) if was_text => items.extend(spliced),
                    item => items.push(item),
                }
            }
        }
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|value| fill(value, lookup))?;
        }
        _ => {}
    }
    Ok(())
}

pub fn is_node_value(name: &str) -> bool {
    NODE_VALUES.iter().any(|(known, _)| {
        known.strip_suffix("NAME").map_or(*known == name, |prefix| name.starts_with(prefix))
    })
}
