//! Wiki pages that configure this node, which count only if a trusted login wrote them.

use ocx2_fossil::Artifact;
use ocx2_protocol::fold::Rank;

use super::Hub;
use crate::base::error::{Error, Result};

/// The hash and text of the version of a page that the hub received last, which is trusted no more
/// than its sender. An emptied page is no page.
pub(crate) fn trusted_page(hub: &Hub, name: &str) -> Result<Option<(String, String)>> {
    let Some(last) = hub.wiki_versions(name)?.pop() else { return Ok(None) };
    let Some(Artifact::Wiki(page)) = hub.repo.artifact(&last.hash)? else { return Ok(None) };
    if !hub.knows_senders() {
        return Err(Error::refused(
            format!("a clone cannot tell who wrote the wiki page `{name}`"),
            "name the hub with `-R`; a template can also be given as a file",
        ));
    }
    let writer = last.sender.as_deref().unwrap_or("nobody");
    // Emptying a page counts as writing it: it may have held a restriction.
    if page.user != writer || hub.ranks()?.of(writer, &last) != Rank::Trusted {
        return Err(Error::refused(
            format!(
                "the wiki page `{name}` was last written by `{writer}`, whose runs this node does not take, or did not then"
            ),
            "have an admin read the page and save it again, or empty it",
        ));
    }
    Ok((!page.text.trim().is_empty()).then_some((last.hash, page.text)))
}
