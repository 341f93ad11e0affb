//! The checks that need no hub.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ocx2_runners::models::Build;

use super::{Check, lacks};
use crate::base::error::{AtPath, Result};
use crate::hub::root;
use crate::node::process_folder::ProcessFolder;
use crate::node::spawn::shell_word;
use crate::node::{Node, host};
use crate::releases::bounded;
use crate::releases::builds::{Builds, CURRENT};
use crate::secrets::keys::Key;

const OLDEST_FOSSIL: [u32; 2] = [2, 21];
const LEAST_BYTES: u64 = 64 << 20;
const AMPLE_BYTES: u64 = 2 << 30;

pub(crate) fn of_host() -> Vec<Check> {
    let mut checks = vec![Check::of("fossil", fossil())];
    let findings = ocx2_sandbox::probe();
    for finding in &findings {
        let tried = match finding.code {
            _ if finding.ok => Ok(finding.detail.clone()),
            "user-namespaces" => lacks(&finding.detail, format!("{} {}", finding.fix, apparmor())),
            _ => lacks(&finding.detail, &finding.fix),
        };
        checks.push(Check::of(finding.code, tried));
    }
    if let Some(memory) = findings.iter().find(|it| it.code == "limit-memory" && it.ok) {
        checks.push(Check::advice("cgroups", cgroups(&memory.detail)));
    }
    checks.extend(
        Build::installed().map(|build| Check::advice("model-server", model_server(&build))),
    );
    checks
}

fn model_server(build: &Build) -> Result<String> {
    let uses = format!("{} uses {}", build.program, build.features.join(", "));
    if !build.is_plain() {
        return Ok(uses);
    }
    lacks(
        format!("{uses}, but not this processor's AVX2, so local models are several times slower"),
        "run `scripts/setup model`, or put a build of llama.cpp for this processor first on PATH",
    )
}

fn fossil() -> Result<String> {
    let version = ocx2_fossil::program::version()?;
    let numbers: Vec<u32> = version.split('.').filter_map(|part| part.parse().ok()).collect();
    if numbers[..] < OLDEST_FOSSIL[..] {
        let fix = "put Fossil 2.21 or later first on PATH: Debian 12 and Ubuntu 24.04 have one";
        return lacks(format!("Fossil {version} is too old"), fix);
    }
    Ok(format!("Fossil {version} at {}", host::which("fossil").unwrap_or_default().display()))
}

/// The command that lets bubblewrap, and nothing else, make user namespaces under AppArmor.
fn apparmor() -> String {
    let bwrap = host::which("bwrap").and_then(|it| it.canonicalize().ok()).unwrap_or_default();
    let profile = format!(
        "abi <abi/4.0>, profile ocx2-bwrap \"{}\" flags=(unconfined) {{ userns, }}",
        bwrap.display()
    );
    format!(
        "One such profile: `echo {} | sudo tee /etc/apparmor.d/ocx2-bwrap && \
         sudo apparmor_parser -r /etc/apparmor.d/ocx2-bwrap`",
        shell_word(profile)
    )
}

fn cgroups(memory_limit: &str) -> Result<String> {
    if memory_limit.contains("held by cgroup") {
        return Ok("a cgroup can be made for each turn".into());
    }
    let processes = Node::open().map(|node| node.processes()).unwrap_or_default();
    if processes.iter().any(ProcessFolder::is_in_divided_cgroup) {
        return Ok(
            "the node's service makes a cgroup for each turn, though this shell cannot".into()
        );
    }
    lacks(
        "no cgroup can be made, so limits are held by sampling and a short spike may exceed them",
        "run the node from the unit of `ocx2 up --systemd`, or `ocx2 up --foreground` as the one process of a container with a writable cgroup",
    )
}

pub(crate) fn of_node(node: &Node) -> Vec<Check> {
    let key = Key::load(&node.folder.join("node.key")).map(|key| match key {
        Some(key) => format!("the node `{}` signs with {}", node.name(), key.public()),
        None => "none yet; the first report makes one".into(),
    });
    let secrets = node.vault().all().map(|all| format!("all {} secrets decrypt", all.len()));
    vec![
        Check::of("node", Ok(format!("the policy of `{}` is valid", node.name()))),
        Check::of("node-key", key),
        Check::of("vault", secrets),
        Check::of("privacy", privacy(node)),
        disk(&node.folder).about("node"),
        Check::of("release", release(node)),
    ]
}

/// The files that hold a key.
pub(super) fn key_files(node: &Node) -> Vec<PathBuf> {
    let roots = node.hub_folders().into_iter().map(|hub| hub.join(root::FILE));
    [node.folder.join("node.key"), node.vault().key_path()].into_iter().chain(roots).collect()
}

fn privacy(node: &Node) -> Result<String> {
    let is_shared =
        |path: &&_| Path::metadata(path).is_ok_and(|it| it.permissions().mode() & 0o77 != 0);
    let files = key_files(node);
    match files.iter().map(|it| it.as_path()).find(is_shared) {
        Some(path) => lacks(
            format!("{} is open to other users", path.display()),
            format!("run `chmod 600 {}`, or `ocx2 doctor --fix`", shell_word(path)),
        ),
        None => Ok("only this account can read the node's keys".into()),
    }
}

/// Checks that the disk takes writes, with a file that never has a name.
pub(crate) fn disk(folder: &Path) -> Check {
    let written = tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&[0; 4096]).and_then(|()| file.sync_all()));
    let free = match written.at(folder).and_then(|()| nix::sys::statvfs::statvfs(folder).at(folder))
    {
        Ok(disk) => disk.blocks_available() * disk.fragment_size(),
        Err(error) => return Check::of("disk", Err(error)),
    };
    let detail = format!("{} MiB free at {}", free >> 20, folder.display());
    let fix = "free some space; `ocx2 collect` removes the workspaces of closed records";
    match free {
        ..LEAST_BYTES => Check::of("disk", lacks(detail, fix)),
        LEAST_BYTES..AMPLE_BYTES => Check::advice("disk", lacks(detail, fix)),
        _ => Check::of("disk", Ok(detail)),
    }
}

fn release(node: &Node) -> Result<String> {
    let builds = Builds::of(node);
    let Some(current) = builds.get(CURRENT)? else {
        return Ok(format!("the node runs {}", node.program()?.display()));
    };
    builds.require_whole(&current)?;
    match bounded::version_of(&builds.program(CURRENT)) {
        Some(version) => Ok(format!(
            "the node runs the accepted release {} ({version}), whichever build is installed",
            current.id
        )),
        None => lacks(format!("release {} does not start", current.id), "run `ocx2 rollback`"),
    }
}
