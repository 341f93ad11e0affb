//! Checks every signature and every chain of receipts, from the root key and the artifacts alone.

mod found;
mod receipts;

use std::collections::{HashMap, HashSet};

use ocx2_protocol::short;
use schemars::JsonSchema;
use serde::Serialize;

use self::found::Found;
use super::Hub;
use super::keyring::Keyring;
use super::records::RecordKind;
use crate::base::error::Result;
use crate::secrets::keys::check_signature;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Standing {
    /// Signed by a key that the root vouches for.
    Signed,
    /// Not signed, but the hub received it from the login that it names.
    Hub,
    /// Not signed, so nothing here shows who wrote it.
    Unverified,
    /// See `problems`.
    Bad,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Checked {
    /// The artifact's hash.
    pub entry: String,
    /// Its record, or for a tag its check-in.
    pub on: String,
    /// `report`, `run`, `verdict`, `landing` or another kind of message.
    pub kind: String,
    pub by: String,
    pub standing: Standing,
    /// The node that signed it.
    pub node: Option<String>,
    /// That node's key.
    pub key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Problem {
    /// The artifact's hash.
    pub entry: String,
    pub why: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Survey {
    pub ok: bool,
    /// The root key in force.
    pub root: Option<String>,
    /// Whether it follows from `--key`.
    pub pinned: bool,
    /// Whether the hub's own log of senders was at hand.
    pub on_hub: bool,
    pub entries: Vec<Checked>,
    pub problems: Vec<Problem>,
}

const PROGRESS_EVERY: usize = 1000;
const ALTERED: &str = "was altered: its bytes do not have its hash";

/// Why an artifact does not count.
type Fault = Option<String>;

/// Checks one record with the tags on its check-ins, or all of those kinds that `may_read` allows.
/// To `may_read`, a tag is `None`.
pub(crate) fn survey(
    hub: &Hub,
    record: Option<&str>,
    pinned: Option<&str>,
    may_read: impl Fn(Option<RecordKind>) -> bool,
    progress: &dyn Fn(&str),
) -> Result<Survey> {
    hub.repo.reading_history(|| check_all(hub, record, pinned, may_read, progress))
}

fn check_all(
    hub: &Hub,
    record: Option<&str>,
    pinned: Option<&str>,
    may_read: impl Fn(Option<RecordKind>) -> bool,
    progress: &dyn Fn(&str),
) -> Result<Survey> {
    let (ring, mut findings) = (hub.keyring(pinned)?, found::all(hub, record)?);
    if let Some(record) = record {
        let own = findings.messages.iter().filter(|it| it.on == record);
        let named = own.flat_map(|it| ["checkin", "landed"].map(|field| &it.message[field]));
        let checkins: HashSet<String> =
            named.filter_map(|it| it.as_str()).map(Into::into).collect();
        findings.messages.retain(|it| it.on == record || checkins.contains(&it.on));
    }
    findings.messages.retain(|it| may_read(it.record_kind));

    let mut problems = Vec::from_iter(ring.rivals.iter().map(|(key, artifact)| Problem {
        entry: artifact.clone(),
        why: format!("{key} also claims to be the root; name the true one with `--key`"),
    }));
    let altered = |entry| Problem { entry, why: format!("it {ALTERED}") };
    problems.extend(findings.damaged.into_iter().map(altered));
    let (mut entries, mut first_with) = (Vec::new(), HashMap::new());
    let mut chains = receipts::Chains::of(hub, &findings.messages);
    for (done, found) in findings.messages.iter().enumerate() {
        if done > 0 && done.is_multiple_of(PROGRESS_EVERY) {
            progress(&format!("Checked {done} of {} entries", findings.messages.len()));
        }
        let is_signed = found.is_report() || !found.receipt().is_null();
        let mut fault = is_signed.then(|| signature(&ring, found).err()).flatten();
        if is_signed && fault.is_none() {
            let first = *first_with.entry(found.receipt()["signature"].as_str()).or_insert(found);
            let is_copy = first.hash != found.hash;
            fault = is_copy.then(|| format!("it is a replay of entry {}", short(&first.hash)));
        }
        if found.is_report() && fault.is_none() {
            fault = chains.check(found)?;
        }
        let standing = match &fault {
            Some(_) => Standing::Bad,
            None if is_signed => Standing::Signed,
            None if is_from_its_user(hub, found)? => Standing::Hub,
            None => Standing::Unverified,
        };
        let key = found.receipt()["key"].as_str();
        entries.push(Checked {
            entry: found.hash.clone(),
            on: found.on.clone(),
            kind: found.kind.clone(),
            by: found.user.clone(),
            standing,
            node: key.and_then(|key| ring.nodes.get(key).cloned()),
            key: key.map(Into::into),
        });
        problems.extend(fault.map(|why| Problem { entry: found.hash.clone(), why }));
    }
    let signed: HashSet<_> =
        entries.iter().filter(|it| it.standing == Standing::Signed).map(|it| &it.entry).collect();
    for (edit, original) in findings.edits.iter().filter(|(_, original)| signed.contains(original))
    {
        let why = format!("it was altered: Fossil shows the edit {} in its place", short(edit));
        problems.push(Problem { entry: original.clone(), why });
    }
    Ok(Survey {
        ok: problems.is_empty(),
        root: ring.root,
        pinned: pinned.is_some(),
        on_hub: hub.knows_senders(),
        entries,
        problems,
    })
}

/// Whether a vouched key signed this very message, for this record or check-in and this login.
fn signature(ring: &Keyring, found: &Found) -> Result<(), String> {
    let key = check_signature(&found.message, found.field(), &found.text)
        .map_err(|why| format!("it was altered or forged: {why}"))?;
    ring.signer(&key, &found.hash)?;
    let (on, by) = match found.is_report() {
        true => (&found.message["record"], &found.message["login"]),
        false => (&found.receipt()["on"], &found.receipt()["by"]),
    };
    if *on != found.on {
        let on = short(on.as_str().unwrap_or_default());
        return Err(format!(
            "it is a replay: it was signed for {on}, not for {}",
            short(&found.on)
        ));
    }
    if *by != found.user {
        return Err(format!(
            "it is a replay: it was signed as from {by}, not from `{}`",
            found.user
        ));
    }
    Ok(())
}

/// What is wrong with an artifact's bytes, in words that follow its name in a sentence.
fn damage(hub: &Hub, hash: &str) -> Result<Option<&'static str>> {
    if !hub.repo.has(hash)? {
        return Ok(Some("is not in the repository"));
    }
    // Older repositories also hold SHA-1 names, which ocx2 never makes.
    let is_whole = |bytes: Vec<u8>| hash.len() == 40 || ocx2_fossil::hash(&bytes) == hash;
    let is_whole = hub.repo.content(hash).is_ok_and(is_whole);
    Ok((!is_whole).then_some(ALTERED))
}

fn is_from_its_user(hub: &Hub, found: &Found) -> Result<bool> {
    let sender = || hub.arrival(&found.hash).map(|arrival| arrival?.sender);
    Ok(hub.knows_senders() && sender()?.as_ref() == Some(&found.user))
}
