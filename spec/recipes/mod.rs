//! Each recipe with its real tool. Only the registry is ours, on loopback.

mod choosing;
mod compiled;
mod new_tests;
mod node;
mod python;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{World, run, text, tools};
use crate::trust::servers::Server;

/// A project, and a registry that serves the files in the world's folder `registry`.
struct Trial {
    world: World,
    registry: Server,
}

impl Trial {
    fn new() -> Self {
        let mut world = World::empty();
        let root = world.path("registry");
        let registry = Server::start(move |request| {
            let path = request.split([' ', '?']).nth(1).unwrap_or_default();
            let path =
                root.join(path.trim_start_matches('/').replace("%2f", "/").replace("%2F", "/"));
            let path = if path.is_dir() { path.join("index") } else { path };
            std::fs::read(path).map_or((404, Vec::new()), |body| (200, body))
        });
        world.env.insert("REGISTRY", registry.url().into());
        world.env.insert("SERVED", tools().join("recipes-served").into());
        Self { world, registry }
    }

    /// Puts the tools from conda-forge on the user's PATH.
    fn with_tools(mut self) -> Self {
        let path = std::env::split_paths(&self.world.env["PATH"]);
        let path: Vec<PathBuf> = path.chain([tools().join("recipes/bin")]).collect();
        self.world.env.insert("PATH", std::env::join_paths(path).unwrap());
        self
    }

    /// Runs a script on the host, in the world's folder.
    #[track_caller]
    fn on_host(&self, script: &str) {
        run(self.world.program("sh").args(["-ec", script]), b"").exits(0);
    }

    /// Writes the project's files, with the registry's URL in the place of `REGISTRY`.
    fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.world
                .write(&format!("project/{name}"), text.replace("REGISTRY", &self.registry.url()));
        }
    }

    /// Makes the hub, whose steps may reach the registry and nothing else.
    fn init(&self, check: &str, env: &[(&str, &str)]) {
        self.world.ok(&["init", "--from", "project", "--check", check]);
        self.world.ok(&["node", "--set", &format!("registries={}", json!([self.registry.host()]))]);
        for (name, value) in env {
            let value = json!(value.replace("REGISTRY", &self.registry.url()));
            self.world.ok(&["settings", &format!("run.process.env.{name}={value}")]);
        }
    }

    fn turn(&self, line: &str) -> Value {
        let line = line.replace("REGISTRY", &self.registry.url());
        self.world.turn(&self.world.ticket("Change the project"), &line, &[])
    }

    /// A turn that must commit exactly these files. Gives the check-in.
    #[track_caller]
    fn commits(&self, line: &str, files: &[&str]) -> String {
        let report = self.turn(line);
        assert!(report["outcome"] == "committed" && report["files"] == json!(files), "{report:#}");
        self.assert_no_leak();
        text(&report["checkin"])
    }

    /// A turn whose edit must be held for a person, with these words in the reason.
    #[track_caller]
    fn is_held(&self, line: &str, words: &str) {
        let report = self.turn(line);
        let said = report.to_string();
        assert!(
            report["checkin"].is_null() && said.contains("approve") && said.contains(words),
            "{report:#}"
        );
        self.assert_no_leak();
    }

    /// The scripts that these tests' agents write ask the registry for `/leak`.
    #[track_caller]
    fn assert_no_leak(&self) {
        let seen: Vec<_> = self
            .registry
            .seen()
            .iter()
            .filter_map(|it| it.lines().next().map(String::from))
            .collect();
        assert!(!seen.iter().any(|request| request.contains("/leak")), "{seen:#?}");
    }
}
