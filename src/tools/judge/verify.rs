//! The tool `verify`, which checks signatures and chains of receipts.

use ocx2_protocol::short;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::{Error, Kind, Result};
use crate::hub::records::RecordKind;
use crate::hub::verify::{Checked, Standing, Survey, survey};
use crate::secrets::keys::public_key;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};

/// Entries shown one by one to a person. `--json` has them all.
const SHOWN: usize = 50;

/// Checks the receipts, and who asked and approved. It works offline, on any clone.
///
/// Exit 1 names each entry that was altered, dropped from its chain, reordered, replayed, or signed
/// by a key that the root never vouched for.
#[derive(Deserialize, JsonSchema)]
pub struct Verify {
    /// A hash prefix or a URL. Default: every record.
    pub record: Option<String>,
    /// The root key that `init` printed. Without it, the repository's own word is taken.
    pub key: Option<String>,
}

impl Tool for Verify {
    const SPEC: Spec = Spec::new("verify", HelpGroup::Judge, Need::Read, Effect::Reads)
        .everywhere()
        .words(&["record"])
        .slow();
    type Output = Survey;

    fn run(self, call: &Call) -> Result<Survey> {
        let (hub, pinned) = (call.hub()?, self.key.as_deref().map(public_key).transpose()?);
        let record = self.record.map(|name| call.record(&name)).transpose()?.map(|it| it.hash);
        let capabilities = call.capabilities()?;
        let may_read = |kind| match kind {
            Some(RecordKind::Ticket) => capabilities.has('r'),
            Some(RecordKind::Thread) => capabilities.has('2'),
            None => capabilities.has('o'),
        };
        let survey = survey(hub, record.as_deref(), pinned.as_deref(), may_read, &|line| {
            call.progress(line)
        })?;
        if survey.ok && pinned.is_some() && hub.keyring(pinned.as_deref())?.nodes.is_empty() {
            let message = "the key given with `--key` vouches for nothing in this repository";
            return Err(Error::failed(
                message,
                "check the key, and that this is the right repository",
            ));
        }
        Ok(survey)
    }

    fn show(survey: &Survey) -> Option<String> {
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
        Some(lines.join("\n"))
    }

    fn failure(survey: &Survey) -> Option<Kind> {
        (!survey.ok).then_some(Kind::Failed)
    }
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
