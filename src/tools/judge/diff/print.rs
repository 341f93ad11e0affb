//! A change as a terminal shows it. Characters that would act on the terminal are spelled out.

use std::io;

use ocx2_protocol::text::visible;
use ocx2_protocol::{VERDICT_TAG, short, text};

use super::{Shown, View};
use crate::change::listing::{ChangedFile, Kind};
use crate::review::tries;
use crate::terminal::style::{bold, faint, is_styled, styled};

const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;
/// A file with more changed lines is folded, unless it is asked for by its path.
const FOLDED_ABOVE: usize = 1_000;

/// What is compared, what is known about it, and the list of files.
pub(super) fn heading(shown: &Shown) -> String {
    let Shown { about, added, removed, .. } = shown;
    let name = short(about.checkin.as_deref().unwrap_or_default());
    let what = match shown.view {
        View::Landing if about.landed => format!("What {name} changed in `{}`", about.into),
        View::Landing => format!("What landing {name} would change in `{}`", about.into),
        View::SinceVerdict => {
            let judged = short(about.last_judged.as_deref().unwrap_or_default());
            format!("What has changed in {name} since your verdict on {judged}")
        }
        View::Turn => format!("What {name} alone changed"),
        View::Uncommitted => "What the last turn left uncommitted".into(),
    };
    let by = faint(&visible(&format!("{what}, by `{}`.", about.author)));
    let mut lines = vec![bold(&visible(&about.title)), by];
    lines.extend(Some(visible(&text::summary(&about.answer))).filter(|it| !it.is_empty()));
    lines.extend(about.check.iter().map(|it| format!("The check {}.", it.ending())));
    lines.extend(about.evidence.sentences.iter().map(|it| visible(it)));
    for it in about.verdicts.iter().filter(|it| it.stands || !it.note.comments.is_empty()) {
        let words = if it.name == VERDICT_TAG { ["fail", "pass"] } else { ["red", "green"] };
        let (word, said) = (words[usize::from(it.passed)], text::summary(&it.note.text));
        let line = format!("`{}` on {}: {word}. {said}", it.sender, short(&it.checkin));
        lines.push(visible(line.trim_end()));
        for comment in &it.note.comments {
            let state = if comment.changed { "changed since" } else { "unchanged" };
            let (path, said) = (&comment.path, text::summary(&comment.text));
            lines.push(visible(&format!("  {path}:{} ({state}): {said}", comment.first)));
        }
    }
    let later = about.replaced_by.iter().map(|it| format!("has been replaced by {}", short(it)));
    let conflicts = shown.conflicts.iter().map(|path| format!("conflicts in `{path}`"));
    for notice in later.chain(conflicts).chain(about.notices.iter().cloned()) {
        lines.push(styled(YELLOW, &visible(&format!("! It {notice}."))));
    }
    lines.extend(tries::listed(&about.tries).lines().map(visible));
    lines.push(String::new());
    for file in &shown.files {
        let plus = styled(GREEN, &format!("{:>6}", format!("+{}", file.added)));
        let minus = styled(RED, &format!("{:>6}", format!("-{}", file.removed)));
        lines.push(format!("{plus} {minus}  {}", title(file)));
    }
    let files = text::counted(shown.files.len(), "file");
    lines.push(format!("{files}, +{added} -{removed}\n"));
    lines.join("\n")
}

fn title(file: &ChangedFile) -> String {
    let kind = match file.kind {
        Kind::Added => "added",
        Kind::Deleted => "deleted",
        Kind::Renamed => "renamed",
        Kind::Edited => "edited",
    };
    let from = file.from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default();
    let marks = [file.mode, file.binary.then_some("binary"), file.generated.then_some("generated")];
    let marks = String::from_iter(marks.iter().flatten().flat_map(|mark| [" (", *mark, ")"]));
    visible(&format!("{kind:<7}  {from}{}{marks}", file.path))
}

pub(super) fn file(file: &ChangedFile, is_named: bool) -> String {
    let mut text = format!("\n{}\n", bold(&title(file)));
    let count = file.added + file.removed;
    if !is_named && count > 0 && (file.generated || count > FOLDED_ABOVE) {
        return text
            + &faint(&format!("{count} changed lines are folded. Name its path to see them."))
            + "\n";
    }
    let has_colour = is_styled(&io::stdout());
    for line in file.hunks.split_terminator('\n') {
        let colour = match line.as_bytes().first().filter(|_| has_colour) {
            Some(b'+') => Some(GREEN),
            Some(b'-') => Some(RED),
            Some(b'@') => Some(CYAN),
            _ => None,
        };
        let line = visible(line);
        text += &colour.map(|colour| styled(colour, &line)).unwrap_or(line);
        text.push('\n');
    }
    text
}
