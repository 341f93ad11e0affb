//! Making, setting up and serving a repository.
//!
//! The program is the `fossil` on `PATH`, run in an empty environment with a home of its own.

mod administer;
mod checkout;
mod run;
mod shun;

use std::path::Path;
use std::process::Command;

use crate::{Error, Result};

pub(crate) use administer::check_login_name;
pub use administer::{
    change_setting, create_login, hooks, install_hook, remove_hook, set_capabilities, set_password,
    set_setting, use_wal,
};
pub use checkout::unignored_files;
pub(crate) use run::{QUICK, Run};
pub use shun::shun;

/// The release, such as `2.21`.
pub fn version() -> Result<String> {
    let said = Run::new(&["version"])?.succeed(&[], QUICK)?;
    let mut words = said.split_whitespace().skip_while(|&word| word != "version");
    words.nth(1).map(str::to_owned).ok_or_else(|| Error::diagnose(&said))
}

/// Makes a repository, whole or not at all, and returns the password of its setup login.
pub fn create_repository(path: &Path, admin: &str, project_name: &str) -> Result<String> {
    administer::check_login_name(admin)?;
    let password = crate::hashes::random_hex()?;
    make_file(path, |draft| {
        Run::new(&["init", "--admin-user", admin])?.arg(draft).succeed(&[], QUICK)?;
        set_password(draft, admin, &password)?;
        set_setting(draft, "project-name", Some(project_name))?;
        set_setting(draft, "default-user", Some(admin))
    })?;
    Ok(password)
}

/// A command that answers one request on its standard input and output, and runs the extensions in
/// `extroot`.
pub fn http_command(path: &Path, extroot: &Path) -> Command {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut command = run::command(&run::find().unwrap_or_else(|_| "fossil".into()));
    // As root Fossil would otherwise enter a jail from which no extension can be reached.
    command.args(["http", "--nocgi", "--nojail", "--ipaddr", "127.0.0.1"]);
    command.arg("--extroot").arg(absolute(extroot)).arg(absolute(path));
    command
}

/// Lets `build` make a repository beside `path`, then moves it there, never over another file.
pub(crate) fn make_file(path: &Path, build: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let taken = || {
        Error::bad_input(format!("{} already exists", path.display()), "choose another file name")
    };
    if path.symlink_metadata().is_ok() {
        return Err(taken());
    }
    let failed = |error| Error::from(error).at(path);
    let target = std::path::absolute(path).map_err(failed)?;
    let Some(folder) = target.parent().filter(|folder| folder.is_dir()) else {
        let message = format!("the folder for {} does not exist", path.display());
        return Err(Error::bad_input(message, "make the folder first"));
    };
    let scratch = tempfile::Builder::new().prefix(".ocx2-").tempdir_in(folder).map_err(failed)?;
    let draft = scratch.path().join("draft.fossil");
    build(&draft)?;
    // The file holds every login's sync secret.
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
    std::fs::set_permissions(&draft, private).map_err(failed)?;
    let moved =
        tempfile::TempPath::try_from_path(draft).map_err(failed)?.persist_noclobber(&target);
    moved.map_err(|failure| match failure.error.kind() {
        std::io::ErrorKind::AlreadyExists => taken(),
        _ => failed(failure.error),
    })
}
