//! The tool `verify`, which checks signatures and chains of receipts.

use std::collections::BTreeMap;

use crate::hub::records::RecordKind;
use crate::hub::verify::{Checked, Standing, Survey, survey};
use crate::review::rerun::{self, Finding, Rerun};
use crate::secrets::keys::public_key;
use crate::tools::common::prelude::*;

/// Entries shown one by one to a person. `--json` has them all.
const SHOWN: usize = 50;
const OUTPUT_LINES: usize = 8;

/// Checks the receipts, and who asked and approved. It works offline, on any clone.
///
/// It exits with 1 and names each entry that was altered, dropped from its chain, reordered,
/// replayed, or signed by a key that the root never vouched for, and with `--rerun` each landing that is not reproduced.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Verify {
    /// A hash prefix or a URL. Default: every record.
    pub record: Option<String>,
    /// The root key that `init` printed. Without it, the key that the repository names is trusted.
    pub key: Option<String>,
    /// Also run each landing's check again on its exact tree, in a sandbox.
    #[serde(default)]
    pub rerun: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Verified {
    #[serde(flatten)]
    pub survey: Survey,
    /// With `--rerun`: one for each check that a signed landing has on record, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    reruns: Option<Vec<Rerun>>,
}

impl Tool for Verify {
    const SPEC: Spec = Spec::new("verify", HelpGroup::Judge, Need::Read, Effect::Reads)
        .everywhere()
        .words(&["record"])
        .terminal_only(&["rerun"])
        .slow();
    type Output = Verified;

    fn run(self, call: &Call) -> Result<Verified> {
        let (hub, pinned) = (call.hub()?, self.key.as_deref().map(public_key).transpose()?);
        let record = self.record.map(|name| call.record(&name)).transpose()?.map(|it| it.hash);
        let capabilities = call.capabilities()?;
        let may_read = |kind| match kind {
            Some(RecordKind::Ticket) => capabilities.has('r'),
            Some(RecordKind::Thread) => capabilities.has('2'),
            None => capabilities.has('o'),
        };
        let progress = &|line: &str| call.progress(line);
        let mut survey = survey(hub, record.as_deref(), pinned.as_deref(), may_read, progress)?;
        if survey.ok && pinned.is_some() && hub.keyring(pinned.as_deref())?.nodes.is_empty() {
            let message = "the key given with `--key` vouches for nothing in this repository";
            let hint = "check the key, and that this is the right repository";
            return Err(Error::failed(message, hint));
        }
        if !self.rerun {
            return Ok(Verified { survey, reruns: None });
        }
        call.require_need(Need::Trusted)?;
        let reruns = rerun::all(hub, &survey, progress)?;
        survey.ok &= reruns.iter().all(|it| it.finding != Finding::NotReproduced);
        Ok(Verified { survey, reruns: Some(reruns) })
    }

    fn show(Verified { survey, reruns }: &Verified) -> Option<String> {
        let recent = &survey.entries[survey.entries.len().saturating_sub(SHOWN)..];
        let mut lines: Vec<_> = recent.iter().map(line).collect();
        lines.extend(survey.problems.iter().map(|it| format!("BAD {}: {}.", it.entry, it.why)));
        let count = |standing| survey.entries.iter().filter(|it| it.standing == standing).count();
        lines.push(format!(
            "{} signed, {} unsigned, {} bad.",
            count(Standing::Signed),
            count(Standing::Hub) + count(Standing::Unverified),
            survey.problems.len()
        ));
        lines.push(match (&survey.root, survey.pinned) {
            (None, _) => "The repository has no root key; `ocx2 init` makes one.".into(),
            (Some(root), true) => format!("Root key: {root}, from `--key`."),
            (Some(root), false) => format!("Root key: {root}, not pinned with `--key`."),
        });
        if !survey.on_hub {
            lines.push(
                "Only the hub can show a dropped last receipt or revocation, and who sent an \
                 unsigned entry."
                    .into(),
            );
        }
        lines.extend(reruns.as_deref().map(show_reruns));
        Some(lines.join("\n"))
    }

    fn failure(Verified { survey, .. }: &Verified) -> Option<Kind> {
        (!survey.ok).then_some(Kind::Failed)
    }
}

/// Each check that was not simply reproduced, the tools on both sides, and the counts.
fn show_reruns(reruns: &[Rerun]) -> String {
    let tools = |tools: &BTreeMap<String, String>| {
        let all = Vec::from_iter(tools.iter().map(|(name, version)| format!("{name}: {version}")));
        if all.is_empty() { "not known".into() } else { all.join("; ") }
    };
    let sides = |it: &Rerun| {
        let (then, here) = (tools(&it.tools_then), tools(&it.tools_here));
        format!("  Tools then: {then}\n  Tools here: {here}\n")
    };
    let (mut text, mut reproduced) = (String::new(), BTreeMap::<String, usize>::new());
    for it in reruns {
        let Some(why) = &it.why else {
            *reproduced.entry(sides(it)).or_default() += 1;
            continue;
        };
        let records = Vec::from_iter(it.records.iter().map(|record| short(record))).join(", ");
        text +=
            &format!("\n{} for {records}: {}. {why}.\n", short(&it.checkin), it.finding.words());
        let output = Vec::from_iter(it.output.lines());
        let end = &output[output.len().saturating_sub(OUTPUT_LINES)..];
        text.extend(end.iter().map(|line| format!("  | {line}\n")));
        text += &sides(it);
    }
    text.extend(
        reproduced.iter().map(|(sides, count)| format!("\n{count} reproduced with:\n{sides}")),
    );
    let all = [Finding::Reproduced, Finding::NotReproduced, Finding::Flaky, Finding::CannotRun];
    let counts = all.map(|finding| {
        format!("{} {}", reruns.iter().filter(|it| it.finding == finding).count(), finding.words())
    });
    format!("{text}\nLandings' checks: {}.", counts.join(", "))
}

fn line(Checked { entry, on, kind, by, standing, node, .. }: &Checked) -> String {
    let standing = match standing {
        Standing::Signed => format!("signed on {}", node.as_deref().unwrap_or_default()),
        Standing::Hub => "unsigned; the hub vouches for the sender".into(),
        Standing::Unverified => "unverified".into(),
        Standing::Bad => "BAD".into(),
    };
    format!("{}  {kind:<8} on {} by {by}: {standing}", short(entry), short(on))
}
