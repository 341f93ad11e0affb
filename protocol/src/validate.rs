//! What a run must satisfy beyond its types. Each error names its field.

use std::path::{Component, Path};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
pub use ocx2_fossil::is_hash;

use super::run::{Network, Process, Run, Sandbox};
use super::{INPUTS_PER_TURN, NODE_LOGIN, REGISTRIES, VERDICT_TAG, VERSION, schedule};

/// Logins that Fossil or the node already give a meaning.
const RESERVED_LOGINS: [&str; 5] = ["anonymous", "nobody", "reader", "developer", NODE_LOGIN];
/// Tags that change what Fossil does with a check-in, or that only a verdict may set.
const RESERVED_TAGS: [&str; 11] = [
    "bgcolor",
    "branch",
    "closed",
    "cluster",
    "comment",
    "date",
    "hidden",
    "parent",
    "private",
    "user",
    VERDICT_TAG,
];

type Checked = Result<(), String>;

fn ensure(holds: bool, field: &str, rule: impl std::fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(format!("`{field}`: {rule}")) }
}

/// A name that is safe as a folder's name, in a card and in a URL.
pub fn is_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte);
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    starts_well && name.len() <= 64 && name.bytes().all(allowed)
}

/// Whether a path is relative and stays inside the folder where it starts.
pub fn stays_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    !path.is_empty() && !path.contains('\0') && parts.all(|it| matches!(it, Component::Normal(_)))
}

pub fn login(name: &str) -> Checked {
    ensure(is_name(name), "login", "needs 1 to 64 letters, digits or `._-@`")?;
    ensure(!RESERVED_LOGINS.contains(&name), "login", format_args!("`{name}` is reserved"))
}

/// Matches paths: each pattern names a file, a folder with all that is in it, or a glob.
pub fn paths(patterns: &[String]) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        for glob in [pattern.to_owned(), format!("{pattern}/**")] {
            set.add(GlobBuilder::new(&glob).build().map_err(|error| error.to_string())?);
        }
    }
    set.build().map_err(|error| error.to_string())
}

pub fn run(run: &Run) -> Checked {
    ensure(run.v == VERSION, "v", format_args!("this release reads version {VERSION}"))?;
    login(&run.login)?;
    ensure(run.node.0.iter().all(|name| is_name(name)), "node", "not a node's name")?;
    ensure(run.after.0.iter().all(|hash| is_hash(hash)), "after", "needs records' full hashes")?;
    runner("", &run.sandbox, &run.process)?;
    if let Some(next) = &run.escalate {
        runner("escalate.", &next.sandbox, &next.process)?;
    }
    for (name, target) in &run.handoff {
        ensure(login(name).is_ok() && *name != run.login, "handoff", "needs other logins")?;
        runner(&format!("handoff.{name}."), &target.sandbox, &target.process)?;
    }
    workspace(run)?;
    subscriptions(run)?;
    closing(run)
}

fn runner(prefix: &str, sandbox: &Sandbox, process: &Process) -> Checked {
    let field = |name: &str| format!("{prefix}{name}");
    ensure(!process.command.is_empty(), &field("process.command"), "names no program")?;
    let is_variable = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);
    ensure(process.env.keys().all(is_variable), &field("process.env"), "not a variable's name")?;
    let in_range = process.inputs.is_none_or(|most| (1..=INPUTS_PER_TURN).contains(&most));
    ensure(in_range, &field("process.inputs"), format_args!("must be 1 to {INPUTS_PER_TURN}"))?;
    network(&field("sandbox.network"), &sandbox.network)?;
    ensure(sandbox.homes.iter().all(|it| in_home(it)), &field("sandbox.homes"), "needs `~/path`")?;
    let is_in_tree = sandbox.covered.iter().all(|it| stays_inside(it));
    ensure(is_in_tree, &field("sandbox.covered"), "needs paths in the tree")?;
    for (name, service) in &sandbox.services {
        let field = field(&format!("sandbox.services.{name}"));
        let has_one_source = service.upstream.is_some() != service.model.is_some();
        ensure(is_name(name) && has_one_source, &field, "needs one of `upstream` and `model`")?;
        let is_url = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        ensure(service.upstream.iter().all(is_url), &field, "`upstream` is not an HTTP URL")?;
    }
    Ok(())
}

fn in_home(path: &str) -> bool {
    path.strip_prefix("~/").is_some_and(stays_inside)
}

fn network(field: &str, network: &Network) -> Checked {
    network.hosts().iter().filter(|host| *host != REGISTRIES).try_for_each(|host| {
        let port = host.rsplit_once(':').filter(|(name, _)| !name.is_empty());
        let has_port = port.is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        ensure(has_port, field, format_args!("`{host}` is not `host:port`"))
    })
}

fn globs(field: &str, patterns: &[String]) -> Checked {
    paths(patterns).map(drop).map_err(|why| format!("`{field}`: {why}"))
}

fn workspace(run: &Run) -> Checked {
    let workspace = &run.workspace;
    let is_branch = |name: &String| {
        !name.is_empty() && !name.contains(|it: char| it.is_whitespace() || it.is_control())
    };
    ensure(workspace.branch.iter().all(is_branch), "workspace.branch", "not a branch's name")?;
    let is_cache = |path: &String| in_home(path) || stays_inside(path) && path != "~";
    let rule = "needs paths beneath the tree, or `~/path`";
    ensure(workspace.caches.iter().all(is_cache), "workspace.caches", rule)?;
    let is_file = |(path, hash): (&String, &String)| in_home(path) && is_hash(hash);
    ensure(workspace.files.iter().all(is_file), "workspace.files", "needs `~/path` and a hash")?;
    let is_node_file = |(path, source): (&String, &String)| {
        ocx2_fossil::check_file_name(path).is_ok()
            && source.starts_with('/')
            && !source.contains("$$")
    };
    let rule = "needs a path beneath the tree, and a full path on the node";
    ensure(workspace.node_files.iter().all(is_node_file), "workspace.node_files", rule)?;
    let is_in_home = workspace.configuration.keys().all(|path| in_home(path));
    ensure(is_in_home, "workspace.configuration", "needs `~/path` and a text")?;
    let is_full = workspace.certificates.iter().all(|path| path.starts_with('/'));
    ensure(is_full, "workspace.certificates", "needs full paths on the node")?;
    for step in &workspace.steps {
        ensure(!step.command.trim().is_empty(), "workspace.steps", "a step has no `command`")?;
        network("workspace.steps.network", &step.network)?;
        globs("workspace.steps.files", &step.files)?;
        globs("workspace.steps.data", &step.data)?;
    }
    Ok(())
}

fn subscriptions(run: &Run) -> Checked {
    for it in &run.subscriptions {
        let named = [it.record.is_some(), it.branch.is_some(), it.schedule.is_some(), it.attention];
        let rule = "each needs one of `record`, `branch`, `schedule` and `attention`";
        ensure(named.iter().filter(|named| **named).count() == 1, "subscriptions", rule)?;
        let is_record = |record: &String| record == "self" || is_hash(record);
        let rule = "needs `self` or a record's full hash";
        ensure(it.record.iter().all(is_record), "subscriptions.record", rule)?;
        globs("subscriptions.attachments", &it.attachments)?;
        let is_glob = |branch: &String| Glob::new(branch).is_ok();
        ensure(it.branch.iter().all(is_glob), "subscriptions.branch", "not a name or a glob")?;
        let is_schedule = |text: &String| schedule::next(text, 0).is_some();
        let rule = "needs a period such as `15m`, or five cron fields";
        ensure(it.schedule.iter().all(is_schedule), "subscriptions.schedule", rule)?;
    }
    Ok(())
}

fn closing(run: &Run) -> Checked {
    let closing = &run.closing;
    let is_line = |check: &String| !check.trim().is_empty();
    ensure(closing.check.iter().all(is_line), "closing.check", "is empty, so it cannot fail")?;
    network("closing.network", &closing.network)?;
    globs("closing.protect", &closing.protect)?;
    globs("closing.only", &closing.only)?;
    globs("closing.attach", &closing.attach)?;
    let has_branch = run.workspace.branch.is_some();
    ensure(has_branch || !closing.commit, "closing.commit", "needs `workspace.branch`")?;
    ensure(!(has_branch && closing.verdict), "closing.verdict", "excludes `workspace.branch`")?;
    let Some(tag) = &closing.tag else { return Ok(()) };
    let is_free = !RESERVED_TAGS.contains(&&**tag) && !tag.starts_with("sym-");
    let is_word = is_name(tag) && !tag.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure(is_free && is_word, "closing.tag", format_args!("`{tag}` cannot be used"))?;
    let rule = "needs `closing.check`, and no `workspace.branch`";
    ensure(closing.check.is_some() && !has_branch, "closing.tag", rule)
}
