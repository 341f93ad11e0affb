//! Erasing a memory for good, as Fossil does it: by shunning its artifacts and rebuilding.

use super::memory::{self, Memory, State};
use super::search;
use crate::base::error::Result;
use crate::hub::Hub;

/// Shuns a memory with every earlier and later version of it, and gives them without their text.
pub(crate) fn memory(hub: &Hub, named: &Memory) -> Result<Vec<Memory>> {
    hub.require_own_file()?;
    let (mut versions, mut rest) = (vec![named.clone()], memory::all(hub, None)?);
    rest.retain(|it| it.id != named.id);
    let follows = |new: &Memory, old: &Memory| new.corrects.as_ref() == Some(&old.id);
    while let Some(place) =
        rest.iter().position(|it| versions.iter().any(|own| follows(it, own) || follows(own, it)))
    {
        versions.push(rest.remove(place));
    }
    let hashes: Vec<_> = versions.iter().map(|it| it.id.clone()).collect();
    // The indexes are cleared even if the last step of shunning fails, since the memory can then no
    // longer be named for another try.
    let shunned = ocx2_fossil::program::shun(hub.repo.path(), &hashes, "a forgotten memory");
    hub.refresh()?;
    search::discard(hub)?;
    let erased = hub.erase_deleted();
    shunned?;
    erased?;
    let erased = |it| Memory { state: State::Forgotten, text: String::new(), ..it };
    Ok(versions.into_iter().map(erased).collect())
}
