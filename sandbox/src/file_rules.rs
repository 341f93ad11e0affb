//! Landlock: a second limit on file access, in case the mounts fail.
//!
//! It also stops what a read-only mount does not: writing to a named pipe in it and, on newer
//! kernels, connecting to a socket in it or to one of the host's abstract sockets.

use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreatedAttr, Scope,
};

use crate::error::{Error, Result};

/// The oldest version that will do. Under version 1 no file may move between folders, which every
/// build needs.
const OLDEST: ABI = ABI::V2;
const NEWEST: ABI = ABI::V9;

/// What may be done at and below a path.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) enum Grant {
    Read,
    /// Also connect to sockets.
    Connect,
    /// Also write to and control the files that are there.
    Use,
    /// Anything but making devices.
    Write,
}

impl Grant {
    fn rights(self) -> BitFlags<AccessFs> {
        match self {
            Self::Read => AccessFs::from_read(OLDEST),
            Self::Connect => Self::Read.rights() | AccessFs::ResolveUnix,
            Self::Use => {
                Self::Connect.rights()
                    | AccessFs::WriteFile
                    | AccessFs::Truncate
                    | AccessFs::IoctlDev
            }
            Self::Write => AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
        }
    }
}

pub(crate) fn apply(grants: &[(PathBuf, Grant)]) -> Result<()> {
    restrict(grants).map_err(|cause| {
        let hint = "Use Linux 5.19 or newer, with `landlock` in the kernel's `lsm=` list.";
        Error::new(format!("cannot apply Landlock: {cause}"), hint)
    })
}

fn restrict(grants: &[(PathBuf, Grant)]) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    for (path, grant) in grants {
        let mut rights = grant.rights();
        if !path.is_dir() {
            rights &= AccessFs::from_file(NEWEST);
        }
        rules = rules.add_rule(PathBeneath::new(PathFd::new(path)?, rights))?;
    }
    rules.restrict_self()?;
    Ok(())
}

/// The kernel's Landlock version, or 0.
pub(crate) fn version() -> i64 {
    const ASK_VERSION: u32 = 1;
    let no_rules = std::ptr::null::<u8>();
    // SAFETY: with this flag the call reads nothing, and its pointer must be null.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, no_rules, 0usize, ASK_VERSION) }
        .max(0)
}
