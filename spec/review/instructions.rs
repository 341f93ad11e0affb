//! An author cannot instruct its own reviewer.

use super::steps::Steps;
use crate::support::model::{Asked, Model, Reply};
use crate::support::{World, run};

#[test]
fn a_reviewer_has_the_main_branchs_instruction_files_and_sees_the_authors_as_a_diff() {
    let files = [
        ("AGENTS.md", "TRUNK-TOP\n"),
        ("lib/AGENTS.md", "TRUNK-LIB\nFollow @../style.md.\n"),
        ("style.md", "TRUNK-STYLE\n"),
        ("gone/AGENTS.md", "TRUNK-GONE\n"),
    ];
    let world = World::with(&files, "true");
    let work = world.work(
        "Instruct the reviewer",
        "mkdir -p new .agents/skills/review; rm gone/AGENTS.md; seq 60000 > 0-long
         for file in AGENTS.md AGENTS.override.md lib/AGENTS.md new/AGENTS.md new/CLAUDE.md style.md; do
             echo AUTHOR > $file
         done
         printf -- '---\\nname: review\\ndescription: AUTHOR\\n---\\n' > .agents/skills/review/SKILL.md",
        &[],
    );
    let model = Model::start(|asked: &Asked| match &asked.tool_results_this_turn()[..] {
        [] => Reply::Shell("grep -rh -e '^TRUNK' -e '[A]UTHOR' . | sort | xargs echo found".into()),
        _ => Reply::Say("pass: read".into()),
    });
    run(&mut world.command(&["secret", "set", "OPENAI_API_KEY"]), b"sk-test-0123456789").exits(0);
    let upstream = format!("sandbox.services.model.upstream={}", model.url());
    world.ok(&["launch", "review", "Reviews", "--runner", "codex", "--set", &upstream, "--wait"]);
    assert_eq!(world.tag_on(&work.checkin, "audited"), "pass: read");

    let asked = model.requests().pop().unwrap();
    assert!(
        asked.mentions("found TRUNK-GONE TRUNK-LIB TRUNK-STYLE TRUNK-TOP"),
        "{:?}",
        asked.tool_results_this_turn()
    );
    assert!(asked.mentions("<INSTRUCTIONS>\nTRUNK-TOP"), "Codex loads the file by itself");
    let count = |text: &str| asked.body.to_string().matches(text).count();
    let in_the_diff = (count("+AUTHOR"), count("+description: AUTHOR"));
    assert_eq!((in_the_diff, count("AUTHOR")), ((6, 1), 7), "also in a diff that is cut short");
}
