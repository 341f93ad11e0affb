//! Moving work to and from git.

mod export;
mod follow;
mod import;
mod switch;

use super::common::call::Call;
use super::common::row::Row;
use crate::base::error::Result;
use crate::git::remote::Remote;
use crate::hub::origin::Origin;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<import::Import>(),
    Row::of::<export::Export>(),
    Row::of::<export::Extension>(),
    Row::of::<follow::Follow>(),
    Row::of::<switch::Stage>(),
    Row::of::<switch::Accept>(),
    Row::of::<switch::Rollback>(),
    Row::of::<switch::Releases>(),
];

/// The git repository that is named. Otherwise the one that the hub follows, if `may_follow`, or
/// the one that it first imported.
fn remote(
    call: &Call,
    mut named: Option<String>,
    mut secret: Option<String>,
    may_follow: bool,
) -> Result<Option<Remote>> {
    let (hub, user) = (call.hub()?, call.user()?);
    if named.is_none() && may_follow {
        let settings = hub.settings()?;
        secret = secret.or(settings.follow_secret.filter(|_| settings.follow.is_some()));
        named = settings.follow;
    }
    let named = named.or(Origin::of(&hub.repo)?.from);
    named.map(|name| Remote::named(&name)?.with_secret(hub, &user, secret.as_deref())).transpose()
}
