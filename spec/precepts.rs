//! The house rules of `docs/KEEP.md` that a test can hold.

use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each text file of the project, by its path from the top.
pub fn files() -> Vec<(String, String)> {
    let mut walk = ignore::WalkBuilder::new(ROOT);
    let walk = walk
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let read = |path: &Path| {
        Some((path.strip_prefix(ROOT).ok()?.to_str()?.to_owned(), fs::read_to_string(path).ok()?))
    };
    let files: Vec<_> = walk.flatten().filter_map(|entry| read(entry.path())).collect();
    assert!(files.iter().any(|(path, _)| path == "src/main.rs"));
    files
}

#[track_caller]
fn no_file(breaks_it: impl Fn(&str, &str) -> bool) {
    let found: Vec<_> =
        files().into_iter().filter(|(path, text)| breaks_it(path, text)).map(|it| it.0).collect();
    assert_eq!(found, [""; 0]);
}

fn is_product_source(path: &str) -> bool {
    let is_test =
        path.starts_with("spec/") || path.contains("/tests/") || path.ends_with("/tests.rs");
    path.ends_with(".rs") && !is_test
}

#[test]
fn no_source_file_is_longer_than_400_lines() {
    let is_source = |path: &str| {
        path.starts_with("scripts/")
            || [".rs", ".py", ".js", ".mjs", ".css", ".sh"].iter().any(|it| path.ends_with(it))
    };
    no_file(|path, text| is_source(path) && text.lines().count() > 400);
}

#[test]
fn no_vendor_is_named_in_the_source() {
    let vendors = ["claude", "anthropic", "codex", "openai", "opencode", "gemini", "ollama"];
    no_file(|path, text| {
        is_product_source(path) && vendors.iter().any(|name| text.to_lowercase().contains(name))
    });
}

#[test]
fn only_the_sandbox_has_unsafe_code() {
    no_file(|path, text| {
        is_product_source(path) && !path.starts_with("sandbox/") && text.contains("unsafe_code")
    });
    no_file(|path, text| {
        path.ends_with("/Cargo.toml")
            && !["sandbox/", ".fuzz/", "spec/"].iter().any(|it| path.starts_with(it))
            && !text.contains("[lints]\nworkspace = true")
    });
}

#[test]
fn the_small_crates_stand_on_fossil_at_most_and_the_extension_on_the_protocol() {
    no_file(|path, text| {
        let built_with = text.split("[dev-dependencies]").next().unwrap();
        let uses = built_with.lines().filter(|line| line.starts_with("ocx2")).collect::<Vec<_>>();
        match path {
            "fossil/Cargo.toml" | "sandbox/Cargo.toml" | "runners/Cargo.toml" => !uses.is_empty(),
            "hook/Cargo.toml" => uses.iter().any(|line| !line.starts_with("ocx2-fossil")),
            "cgi/Cargo.toml" => uses
                .iter()
                .any(|line| !line.starts_with("ocx2-fossil") && !line.starts_with("ocx2-protocol")),
            _ => false,
        }
    });
}

/// The test files that no chain of `mod` lines reaches from a file that Cargo builds by itself.
fn unreached_tests(files: &[(String, String)]) -> Vec<&str> {
    let is_test = |path: &str| path.ends_with(".rs") && !is_product_source(path);
    let is_root = |path: &str| {
        let in_tests = path.split_once("/tests/").filter(|(package, _)| !package.contains("src"));
        let is_target = |name: &str| !name.trim_end_matches("/main.rs").contains('/');
        path == "spec/main.rs" || in_tests.is_some_and(|(_, name)| is_target(name))
    };
    let sources = files.iter().filter(|(path, _)| path.ends_with(".rs"));
    let (mut next, mut rest): (Vec<_>, Vec<_>) =
        sources.partition(|(path, _)| !is_test(path) || is_root(path));
    while let Some((path, text)) = next.pop() {
        let stem = path.trim_end_matches(".rs");
        let folder = stem.trim_end_matches("/mod").trim_end_matches("/main");
        let lines = text.lines().map(|line| match line.split_once(' ') {
            Some((visibility, rest)) if visibility.starts_with("pub") => rest,
            _ => line,
        });
        for name in lines.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')) {
            let places = [format!("{folder}/{name}.rs"), format!("{folder}/{name}/mod.rs")];
            next.extend(rest.extract_if(.., |(path, _)| places.contains(path)));
        }
    }
    rest.into_iter().map(|(path, _)| path.as_str()).collect()
}

#[test]
fn every_test_file_is_run() {
    let mut files = files();
    assert_eq!(unreached_tests(&files), [""; 0]);
    // Another folder declares each of these names.
    let strays = ["spec/models/bench_of.rs", "spec/git/trees.rs", "fossil/tests/fossil/edit.rs"];
    files.extend(strays.map(|path| (path.into(), "mod bench_of;".into())));
    assert_eq!(unreached_tests(&files), strays);
}

#[test]
fn the_knowledge_map_names_real_paths_and_every_page() {
    let map: Value = serde_json::from_str(include_str!("../docs/knowledge-map.json")).unwrap();
    let topics = map["topics"].as_array().unwrap().iter();
    let named: Vec<_> = topics
        .flat_map(|topic| ["docs", "code", "tests"].map(|kind| &topic[kind]))
        .filter_map(Value::as_array)
        .flatten()
        .collect();
    for path in &named {
        assert!(Path::new(ROOT).join(path.as_str().unwrap()).exists(), "{path}");
    }
    let is_page =
        |path: &str| path.ends_with(".md") && (path.starts_with("docs/") || !path.contains('/'));
    no_file(|path, _| is_page(path) && !named.contains(&&Value::from(path)));
}

#[test]
fn every_link_in_a_page_leads_somewhere() {
    no_file(|path, text| {
        path.ends_with(".md")
            && !path.contains("src/")
            && Parser::new(text).any(|event| match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    !Path::new(ROOT)
                        .join(path)
                        .with_file_name(".")
                        .join(dest_url.split('#').next().unwrap())
                        .exists()
                }
                _ => false,
            })
    });
}
