//! What an import from git did, in words.

use ocx2_protocol::short;

use crate::git::inward::{Imported, LeftOut};

/// Of the things that were left out, how many a person is shown.
const SHOWN: usize = 20;

pub(crate) fn describe(imported: &Imported) -> String {
    let Imported { commits, tags, branches, .. } = imported;
    let unsettled = imported.unsettled();
    let mut text = match (commits, branches.len(), tags) {
        (0, 0, 0) if !unsettled.is_empty() => String::new(),
        (0, 0, 0) => "Git has nothing new.\n".into(),
        (_, branches, _) => {
            format!("Imported commits: {commits}, branches: {branches}, tags: {tags}.\n")
        }
    };
    for branch in &imported.merged {
        text += &format!("Merged {branch}, which had new commits on both sides.\n");
    }
    for record in &imported.closed {
        text += &format!("Closed {}: it was merged upstream.\n", short(record));
    }
    text += &describe_left_out(&imported.left_out);
    for error in unsettled {
        text += &format!("Not settled: {}.\nNext: {}.\n", error.message, error.hint);
    }
    text
}

pub(crate) fn describe_left_out(left_out: &[LeftOut]) -> String {
    let lines =
        left_out.iter().take(SHOWN).map(|it| format!("Left out {}: {}.\n", it.path, it.why));
    let more = left_out.len().checked_sub(SHOWN).filter(|more| *more > 0);
    lines.chain(more.map(|more| format!("And {more} more, which `--json` lists.\n"))).collect()
}
