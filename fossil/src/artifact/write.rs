//! Turns an artifact into cards, and refuses whatever Fossil would drop or alter.

use std::fmt::Display;

use jiff::Timestamp;

use super::{Artifact, Attachment, Checkin, ForumPost, Mode, Tag, TicketChange};
use crate::encoding::escape;
use crate::hashes::{is_hash, md5};
use crate::names::is_wiki_name;
use crate::{Error, Result, check_file_name};

pub(super) fn artifact(artifact: &Artifact) -> Result<Vec<u8>> {
    let mut cards = Cards::default();
    require(!artifact.user().is_empty(), "an artifact without a user")?;
    cards.add('D', &[&date(artifact.date())?]);
    cards.text('U', Some(artifact.user()))?;
    match artifact {
        Artifact::Checkin(checkin) => cards.checkin(checkin)?,
        Artifact::Ticket(change) => cards.ticket(change)?,
        Artifact::Forum(post) => cards.forum(post)?,
        Artifact::Attachment(attachment) => cards.attachment(attachment)?,
        Artifact::Control(control) => {
            require(!control.tags.is_empty(), "a control artifact without tags")?;
            let aimed = control.tags.iter().all(|tag| tag.target.is_some());
            require(aimed, "a control artifact that tags itself")?;
            cards.tags(&control.tags)?;
        }
        Artifact::Wiki(page) => {
            require(is_wiki_name(&page.name), format_args!("the page name {:?}", page.name))?;
            cards.text('L', Some(&page.name))?;
            cards.hash('P', page.parent.as_deref())?;
            cards.body(page.mimetype.as_deref(), &page.text)?;
        }
        Artifact::TechNote(note) => {
            cards.text('C', Some(&note.comment))?;
            cards.add('E', &[&date(note.at)?, hash(&note.id)?]);
            cards.body(note.mimetype.as_deref(), &note.text)?;
        }
    }
    let mut text = cards.0.concat();
    text += &format!("Z {}\n", md5(text.as_bytes()));
    Ok(text.into_bytes())
}

/// The lines written so far, grouped by their card's letter.
#[derive(Default)]
struct Cards([String; 26]);

impl Cards {
    fn add(&mut self, letter: char, words: &[&str]) {
        let lines = &mut self.0[letter as usize - 'A' as usize];
        lines.push(letter);
        lines.extend(words.iter().flat_map(|word| [" ", word]));
        lines.push('\n');
    }

    fn text(&mut self, letter: char, text: Option<&str>) -> Result<()> {
        if let Some(text) = text {
            self.add(letter, &[&word(text)?]);
        }
        Ok(())
    }

    fn hash(&mut self, letter: char, name: Option<&str>) -> Result<()> {
        self.text(letter, name.map(hash).transpose()?)
    }

    fn body(&mut self, mimetype: Option<&str>, text: &str) -> Result<()> {
        self.add('W', &[&format!("{}\n{}", text.len(), without_nul(text)?)]);
        self.text('N', mimetype)
    }

    fn checkin(&mut self, checkin: &Checkin) -> Result<()> {
        self.hash('B', checkin.baseline.as_deref())?;
        self.text('C', Some(&checkin.comment))?;
        let present = |name: &str| checkin.files.get(name).is_some_and(|f| !f.hash.is_empty());
        for (new, old) in &checkin.renames {
            require(present(new), format_args!("a rename to the missing file {new:?}"))?;
            check_file_name(old)?;
        }
        for (name, file) in &checkin.files {
            check_file_name(name)?;
            if file.hash.is_empty() && checkin.baseline.is_some() {
                self.add('F', &[&escape(name)]);
                continue;
            }
            let clash = name.match_indices('/').any(|(at, _)| present(&name[..at]));
            require(!clash, format_args!("{name:?} inside what is also a file"))?;
            let (escaped, old) = (escape(name), checkin.renames.get(name).map(|old| escape(old)));
            let mut words = vec![escaped.as_str(), hash(&file.hash)?];
            words.extend(match file.mode {
                Mode::Executable => Some("x"),
                Mode::Link => Some("l"),
                Mode::Plain => old.is_some().then_some("w"),
            });
            words.extend(old.as_deref());
            self.add('F', &words);
        }
        let parents = checkin.parents.iter().map(|parent| hash(parent));
        let parents = parents.collect::<Result<Vec<_>>>()?;
        let repeats = parents.iter().enumerate().any(|(at, parent)| parents[..at].contains(parent));
        require(!repeats, "a check-in that names one parent twice")?;
        if !parents.is_empty() {
            self.add('P', &parents);
        }
        self.tags(&checkin.tags)
    }

    fn ticket(&mut self, change: &TicketChange) -> Result<()> {
        require(change.ticket.len() == 40, "a ticket whose name is not 40 digits long")?;
        require(!change.fields.is_empty(), "a ticket change without fields")?;
        for (name, value) in &change.fields {
            // Fossil never unescapes the name of a field.
            let plain = !matches!(name.as_str(), "" | "+") && escape(name) == *name;
            require(plain, format_args!("the field name {name:?}"))?;
            match value.as_str() {
                "" => self.add('J', &[name]),
                _ => self.add('J', &[name, &word(value)?]),
            }
        }
        self.hash('K', Some(&change.ticket))
    }

    fn forum(&mut self, post: &ForumPost) -> Result<()> {
        let placed = post.title.is_some() != post.reply_to.is_some();
        require(placed, "a forum post unless it has either a title or a post that it answers")?;
        let follows = post.reply_to.is_some() || post.edit_of.is_some();
        let rooted = post.root.is_some() == follows;
        require(rooted, "a reply or edit without its thread's root, or a first post with one")?;
        self.hash('G', post.root.as_deref())?;
        self.text('H', post.title.as_deref())?;
        self.hash('I', post.reply_to.as_deref())?;
        self.hash('P', post.edit_of.as_deref())?;
        self.body(post.mimetype.as_deref(), &post.text)
    }

    fn attachment(&mut self, attachment: &Attachment) -> Result<()> {
        let Attachment { name, target, file, comment, .. } = attachment;
        check_file_name(name)?;
        require(!name.contains('/'), format_args!("the folder in the attachment name {name:?}"))?;
        require(is_wiki_name(target), format_args!("an attachment to {target:?}"))?;
        let (name, target) = (escape(name), escape(target));
        let mut words = vec![name.as_str(), &target];
        words.extend(file.as_deref().map(hash).transpose()?);
        self.add('A', &words);
        self.text('C', comment.as_deref())
    }

    fn tags(&mut self, tags: &[Tag]) -> Result<()> {
        let mut sorted = std::collections::BTreeMap::new();
        for Tag { kind, name, target, value } in tags {
            let hexadecimal = name.bytes().all(|c| c.is_ascii_hexdigit());
            require(!hexadecimal, format_args!("the tag name {name:?}, which reads as a hash"))?;
            let target = target.as_deref().map_or(Ok("*"), hash)?;
            let earlier = sorted.insert((format!("{}{name}", kind.sign()), target), value);
            require(earlier.is_none(), format_args!("the tag {name:?} twice on one target"))?;
        }
        for ((name, target), value) in sorted {
            match value {
                Some(value) => self.add('T', &[&word(&name)?, target, &word(value)?]),
                None => self.add('T', &[&word(&name)?, target]),
            }
        }
        Ok(())
    }
}

fn require(holds: bool, what: impl Display) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::bad_input(format!("Fossil cannot store {what}"), "change that, then try again"))
}

fn without_nul(text: &str) -> Result<&str> {
    require(!text.contains('\0'), "text with a NUL character").map(|()| text)
}

fn word(text: &str) -> Result<String> {
    without_nul(text).map(escape)
}

fn hash(name: &str) -> Result<&str> {
    require(is_hash(name), format_args!("{name:?} in place of a full hash")).map(|()| name)
}

fn date(date: Timestamp) -> Result<String> {
    let text = format!("{date:.3}");
    require(!text.starts_with('-'), format_args!("the date {date}"))?;
    Ok(text.trim_end_matches('Z').to_owned())
}
