//! Looking at the tree and changing it. These run inside the sandbox, so a link leads nowhere
//! that the agent could not already go.

use std::path::Path;

use ocx2_protocol::values::TREE;
use ocx2_runners::browse::{self, Page};
use ocx2_runners::edit::{self, Spliced};

use super::granted;
use crate::tools::common::prelude::*;

const fn spec(name: &'static str, effect: Effect, words: &'static [&'static str]) -> Spec {
    Spec::new(name, HelpGroup::Inside, Need::Nothing, effect)
        .on(&[Surface::Inside])
        .everyday()
        .for_small_models()
        .for_helpers()
        .words(words)
}

fn in_tree<T>(spec: Spec, work: impl FnOnce(&Path) -> Result<T, String>) -> Result<T> {
    granted::require(spec.name)?;
    work(Path::new(TREE)).map_err(|why| Error::bad_input(why, "correct the call"))
}

fn show_page(page: &Page) -> Option<String> {
    let more = page.next.map(|next| format!("(there is more: --from {next})"));
    Some(page.text.clone() + &more.unwrap_or_default())
}

/// Lists the project's files.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListFiles {
    /// A folder. Default: all.
    pub path: Option<String>,
    /// Where a long list goes on.
    pub from: Option<usize>,
}

impl Tool for ListFiles {
    const SPEC: Spec = spec("files", Effect::Reads, &["path"]);
    type Output = Page;

    fn run(self, _: &Call) -> Result<Page> {
        in_tree(Self::SPEC, |root| browse::list(root, self.path.as_deref(), self.from))
    }

    fn show(page: &Page) -> Option<String> {
        show_page(page)
    }
}

/// Finds lines in the project's files.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Grep {
    /// A regular expression, or plain text.
    pub pattern: String,
    /// A file or folder. Default: all.
    pub path: Option<String>,
    /// Where a long list goes on.
    pub from: Option<usize>,
}

impl Tool for Grep {
    const SPEC: Spec = spec("grep", Effect::Reads, &["pattern", "path"]);
    type Output = Page;

    fn run(self, _: &Call) -> Result<Page> {
        let Self { pattern, path, from } = self;
        in_tree(Self::SPEC, |root| browse::grep(root, &pattern, path.as_deref(), from))
    }

    fn show(page: &Page) -> Option<String> {
        show_page(page)
    }
}

/// Reads a text file.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Read {
    /// From the top of the project.
    pub path: String,
    /// The first line. Default: 1.
    pub from: Option<usize>,
    /// How many lines. Default: 200.
    pub lines: Option<usize>,
}

impl Tool for Read {
    const SPEC: Spec = spec("read", Effect::Reads, &["path"]);
    type Output = Page;

    fn run(self, _: &Call) -> Result<Page> {
        in_tree(Self::SPEC, |root| browse::read(root, &self.path, self.from, self.lines))
    }

    fn show(page: &Page) -> Option<String> {
        show_page(page)
    }
}

/// Replaces `old` with `new` in a file, or writes a whole file.
///
/// `old` must fit one place, exactly or but for whitespace. Without `old`, `new` may leave out
/// unchanged parts with a comment such as `// ... existing code ...`, between unchanged lines.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Edit {
    /// From the top of the project.
    pub path: String,
    /// The text to replace, copied from the file.
    pub old: Option<String>,
    /// The text to put in its place.
    pub new: String,
}

impl Tool for Edit {
    const SPEC: Spec = spec("edit", Effect::Writes, &["path"]);
    type Output = Spliced;

    fn run(self, _: &Call) -> Result<Spliced> {
        in_tree(Self::SPEC, |root| edit::apply(root, &self.path, self.old.as_deref(), &self.new))
    }
}
