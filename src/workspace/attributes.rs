//! What a tree's `.gitattributes` files say of a path. They are only read: no filter or driver that
//! they name is ever run.

use std::path::Path;

use gix_attributes::glob::pattern::Case;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, State};
use ocx2_fossil::{File, Files, Mode};

use crate::base::error::Result;
use crate::base::files;

/// The longest line that is read. Git passes over a longer one too.
const LINE_BYTES: usize = 2047;

pub(crate) struct Attributes {
    search: Search,
    names: MetadataCollection,
}

/// The state of an attribute that is written as `NAME=text`.
pub(super) fn value(text: &str) -> State {
    State::Value(text.into())
}

impl Attributes {
    /// `content` gives the bytes of one of the files.
    pub(crate) fn of(
        files: &Files,
        content: impl Fn(&str, &File) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let mut names = MetadataCollection::default();
        let mut search = Search::new_globals(None::<&Path>, &mut Vec::new(), &mut names)?;
        let is_list = |(path, file): &(&String, &File)| {
            path.rsplit('/').next() == Some(".gitattributes") && file.mode != Mode::Link
        };
        // The list that is added last decides first, so a folder's comes after those above it.
        let mut lists = Vec::from_iter(files.iter().filter(is_list));
        lists.sort_by_key(|(path, _)| path.len());
        for (path, file) in lists {
            let text = files::decode(&content(path, file)?);
            let lines = text.split_inclusive('\n').filter(|it| it.trim_ascii().len() <= LINE_BYTES);
            let (text, top, may_define_macros) =
                (String::from_iter(lines), Some("".as_ref()), !path.contains('/'));
            search.add_patterns_buffer(
                text.as_bytes(),
                path.into(),
                top,
                &mut names,
                may_define_macros,
            )?;
        }
        Ok(Self { search, names })
    }

    /// Whether it has only git's built-in list, which names no path.
    pub(crate) fn is_empty(&self) -> bool {
        self.search.num_pattern_lists() == 1
    }

    /// The states of these attributes for a file.
    pub(crate) fn get<const N: usize>(&self, path: &str, names: [&str; N]) -> [State; N] {
        let mut found = Outcome::default();
        found.initialize_with_selection(&self.names, names);
        self.search.pattern_matching_relative_path(
            path.into(),
            Case::Sensitive,
            Some(false),
            &mut found,
        );
        let mut states = found.iter_selected().map(|it| it.assignment.state.to_owned());
        names.map(|_| states.next().unwrap_or(State::Unspecified))
    }
}
