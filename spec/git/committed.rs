//! An agent's commit holds the files and bytes that `git add -A` would, and its check sees what
//! `git checkout` would write.

use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::json;

use crate::support::{World, run, text};

fn shell(world: &World, script: &str) -> String {
    let git = "git() { command git -c user.name=A -c user.email=a@example.invalid \"$@\"; }";
    let script = format!("{git}\n({script}) > said");
    run(world.program("sh").args(["-ec", &script]), b"").exits(0);
    std::fs::read_to_string(world.path("said")).unwrap()
}

/// A hub from the git repository `project`, whose one commit holds what `script` adds there.
fn imported(world: &World, script: &str, check: &str) {
    shell(world, &format!("git init -qb main project; cd project; {script}; git commit -qm start"));
    world.ok(&["init", "--from", "project", "--check", check]);
}

/// It makes none like `/a**`, which git 2.47 reads otherwise than its manual says.
fn pattern(random: &mut StdRng) -> String {
    let names = [
        "a",
        "b",
        "*",
        "**",
        "?",
        "*.js",
        "*.{js,map}",
        "{a,b}",
        "[ab]",
        "[!a]",
        "[a-c]*",
        "[a",
        "a*",
        "[[:upper:]]",
        "\\#c",
        "#c",
        "\\!",
        "a.js",
        "A",
        "d\\ ",
        "d ",
        "\\a",
        "é",
    ];
    let path = Vec::from_iter(
        (0..*[1, 1, 2, 3].choose(random).unwrap()).map(|_| *names.choose(random).unwrap()),
    );
    let start = ["", "", "", "/", "!", "!/"].choose(random).unwrap();
    let end = ["\n", "\n", "\r\n", "/\n", "  \n"].choose(random).unwrap();
    format!("{start}{}{end}", path.join("/"))
}

/// Each case is a folder of one project, so that one commit is held against one answer of git's.
#[test]
fn random_ignore_rules_leave_out_what_git_check_ignore_names() {
    let (world, mut random, mut paths) =
        (World::empty(), StdRng::seed_from_u64(21), BTreeSet::new());
    let names = ["a.js", "x.{js,map}", "{a,b}", "A", "#c", "!", "d ", "d", "é", "[a", "c"];
    for case in 0..150 {
        for folder in ["", "a/"] {
            let rules: String = (0..3).map(|_| pattern(&mut random)).collect();
            world.write(&format!("project/{case}/{folder}.gitignore"), rules);
        }
        for folder in ["", "", "a/", "a/", "b/", "a/b/", "b/a/", "a/b/a/"] {
            paths.insert(format!("{case}/{folder}{}", names.choose(&mut random).unwrap()));
        }
    }
    world.write("project/paths", Vec::from_iter(paths.iter().map(|it| format!("{it}\n"))).concat());
    imported(&world, "git add -f .", "true");
    let make = r#"tr '\n' '\0' < paths | xargs -0 dirname | xargs mkdir -p; tr '\n' '\0' < paths | xargs -0 touch"#;
    let asked = format!("cd project; {make}; tr '\\n' '\\0' < paths | git check-ignore -z --stdin");
    let ignored =
        BTreeSet::from_iter(shell(&world, &asked).split_terminator('\0').map(String::from));
    assert!((paths.len() / 10..paths.len() * 9 / 10).contains(&ignored.len()), "{}", ignored.len());

    let checkin = text(&world.turn(&world.ticket("Add"), make, &[])["checkin"]);
    let held = ocx2_fossil::Repository::open(&world.hub()).unwrap().files(&checkin).unwrap();
    let wrong =
        Vec::from_iter(paths.iter().filter(|it| held.contains_key(*it) == ignored.contains(*it)));
    let rules = |path: &&String| {
        shell(
            &world,
            &format!(
                "cd project/{}; tail .gitignore a/.gitignore",
                path.split('/').next().unwrap()
            ),
        )
    };
    assert!(wrong.is_empty(), "{wrong:?}\n{:?}", Vec::from_iter(wrong.iter().map(rules)));
}

#[test]
fn the_users_own_lists_count_and_what_they_leave_out_is_named() {
    let world = World::empty();
    world.write("home/.config/git/ignore", "*.swp\n*.tmp\n");
    let lists = "echo '!kept.tmp' > .gitignore; echo scratch/ >> .git/info/exclude; git add .";
    imported(&world, lists, "true");
    let record = world.ticket("Add");
    let report = world.turn(&record, "mkdir scratch; touch scratch/a a.swp kept.tmp", &[]);
    assert_eq!(report["files"], json!(["kept.tmp"]));
    assert!(text(&report["text"]).contains("are ignored: `a.swp`, `scratch/`."), "{report}");

    shell(&world, "echo '*.new' > home/list; git config --global core.excludesFile '~/list'");
    world.ok(&["import"]);
    assert_eq!(world.turn(&record, "touch a.new", &[])["files"], json!(["a.swp"]));
}

#[test]
fn bytes_are_stored_and_checked_out_as_git_does_it() {
    let world = World::empty();
    let rules = [
        "text",
        "-text",
        "text=auto",
        "eol=crlf",
        "eol=lf",
        "text eol=crlf",
        "text=auto eol=crlf",
        "binary eol=crlf",
        "crlf",
        "windows",
        "ident",
        "working-tree-encoding=ISO-8859-1",
        "!text",
    ];
    let contents = [
        "a\\nb",
        "a\\r\\nb\\r\\n",
        "a\\r\\nb\\n",
        "a\\rb\\r\\n",
        "\\0\\r\\n\\n",
        "$Id$ $Id: x $\\n",
    ];
    let (mut old, mut new) = (String::from("true"), String::from("true"));
    let mut top = String::from(
        "[attr]windows text eol=crlf\n\"w \\151de\" working-tree-encoding=UTF-16 windows\n",
    );
    for (folder, rule) in rules.iter().enumerate() {
        top += &format!("files/{folder}/** {rule}\n");
        old += &format!("; mkdir -p files/{folder}");
        for (name, content) in contents.iter().enumerate() {
            old += &format!(
                "; printf '{content}' | tee files/{folder}/kept{name} > files/{folder}/edited{name}"
            );
            new += &format!(
                "; printf '{content}' | tee files/{folder}/new{name} >> files/{folder}/edited{name}"
            );
        }
    }
    world.write("attributes", top);
    new += "; printf '\\377\\376a\\0\\r\\0\\n\\0' > 'files/w ide'";
    // The files are added before the rules, so some are stored as no rule would store them.
    let sums = "find files -type f -print0 | sort -z | xargs -0 cksum | cksum";
    imported(
        &world,
        &format!("{old}; git add .; cp ../attributes .gitattributes; git add .gitattributes"),
        sums,
    );
    let record = world.ticket("Edit");
    let fresh = shell(&world, &format!("git clone -q project fresh; cd fresh; {sums}"));
    let idle = world.turn(&record, sums, &[]);
    assert_eq!([&idle["outcome"], &idle["text"]], ["answered", fresh.trim()]);

    world.write("edit", &new);
    let by_git =
        "cd fresh; sh ../edit; git add files/*/new* files/*/edited* files/w*; git commit -qm edit";
    let fresh =
        shell(&world, &format!("{by_git}; cd ..; git clone -q fresh again; cd again; {sums}"));
    let report = world.turn(&record, &new, &[]);
    let held = ocx2_fossil::Repository::open(&world.hub()).unwrap();
    for (path, file) in held.files(&text(&report["checkin"])).unwrap() {
        world.write(&format!("stored/{path}"), held.content(&file.hash).unwrap());
    }
    let ours = "cd stored; git -C ../fresh ls-files | git hash-object --no-filters --stdin-paths";
    assert_eq!(
        shell(&world, ours),
        shell(&world, "git -C fresh ls-files --format='%(objectname)'")
    );
    assert_eq!(report["check"]["tail"], fresh.trim());
}

#[test]
fn a_file_on_an_lfs_path_is_a_pointer_or_is_refused_by_name() {
    let world = World::empty();
    world.write("project/raw.png", "raw");
    let world = world.init(&[(".gitattributes", "*.png filter=lfs -text\n")], "true");
    let record = world.ticket("Draw");
    let report = world.turn(&record, "test ! -e raw.png && echo raw > logo.png", &[]);
    assert!(text(&report["summary"]).contains("`logo.png` belongs in Git LFS"), "{report}");
    assert!(report["checkin"].is_null());
    let pointer =
        "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 3\\n' 0";
    let report = world.turn(&record, &format!("{pointer} > logo.png"), &[]);
    assert_eq!([&report["outcome"], &report["files"][0]], ["committed", "logo.png"]);
}
