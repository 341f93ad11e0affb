//! Git's tags as Fossil's.

use std::collections::HashSet;

use ocx2_fossil::TagKind;

use super::Omissions;
use super::source::Source;
use super::writer::{Writer, tag};
use crate::base::error::Result;
use crate::git::commit::headers;
use crate::git::held::ANNOTATION_TAG;
use crate::git::objects::{self, Kind, Object, Store};
use crate::git::outward::refs::{self, Refs, TAGS};
use crate::hub::Hub;

pub(crate) struct GitTag {
    pub name: String,
    pub commit: String,
    /// The tag objects that lead to the commit; none for a lightweight tag.
    chain: Vec<Object>,
}

#[derive(Default)]
pub(crate) struct Tags {
    /// The tags that the hub lacks, or has on another check-in.
    pub fresh: Vec<GitTag>,
    pub left_out: Omissions,
}

impl Tags {
    pub(crate) fn read(
        source: &Source,
        store: &mut Store,
        held: &Refs,
        trunk: &str,
    ) -> Result<Self> {
        let mut tags = Self::default();
        for (name, id) in &source.tags {
            let full_name = format!("{TAGS}{name}");
            if held.get(&full_name) == Some(id) {
                continue;
            }
            let (mut commit, mut chain) = (id.clone(), Vec::new());
            let mut object = store.object(id)?;
            while object.kind == Kind::Tag {
                let text = String::from_utf8_lossy(&object.bytes).into_owned();
                commit = headers(&text, "object").next().unwrap_or_default().into();
                chain.push(std::mem::replace(&mut object, store.object(&commit)?));
            }
            if object.kind != Kind::Commit {
                tags.left_out.insert(full_name, "the tag names no commit".into());
            } else if name == trunk {
                tags.left_out.insert(full_name, "the hub's main branch has that name".into());
            } else {
                tags.fresh.push(GitTag { name: name.clone(), commit, chain });
            }
        }
        Ok(tags)
    }

    /// Writes the tags, and gives how many changed.
    pub(crate) fn write(&self, hub: &Hub, writer: &mut Writer) -> Result<usize> {
        let placed = refs::tags(&hub.repo, "sym-")?;
        let annotated: HashSet<_> = refs::tags(&hub.repo, ANNOTATION_TAG)?.into_iter().collect();
        let mut changed = 0;
        for GitTag { name, commit, chain } in &self.fresh {
            let missing = || objects::damaged(commit);
            let checkin = writer.pairs.checkin(commit).ok_or_else(missing)?.to_owned();
            let (symbol, mut cards) = (format!("sym-{name}"), Vec::new());
            let places: Vec<_> = placed.iter().filter(|it| it.0 == *name).map(|it| &it.1).collect();
            for old in places.iter().filter(|old| ***old != checkin) {
                cards.push(tag(TagKind::Cancel, &symbol, Some(old), None));
            }
            if !places.contains(&&checkin) {
                cards.push(tag(TagKind::Add, &symbol, Some(&checkin), None));
            }
            let annotation = format!("{ANNOTATION_TAG}{name}");
            if !chain.is_empty() {
                let kept = writer.content(name, objects::bundle(chain))?;
                if !annotated.contains(&(name.clone(), checkin.clone(), kept.clone())) {
                    cards.push(tag(TagKind::Add, &annotation, Some(&checkin), Some(&kept)));
                }
            } else if annotated.iter().any(|it| it.0 == *name && it.1 == checkin) {
                cards.push(tag(TagKind::Cancel, &annotation, Some(&checkin), None));
            }
            changed += usize::from(!cards.is_empty());
            writer.control(cards)?;
        }
        Ok(changed)
    }
}
