//! Git repositories for the tests, and stock git and Fossil as their witnesses.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::support::{Ran, World, run};

/// The user's own repository. Every test's path has a space in it.
pub const PROJECT: &str = "my project";

const SETTINGS: &str = "[user]\nname = Zoë Müller\nemail = zoe@example.org\n\
    [init]\ndefaultBranch = main\n[advice]\ndetachedHead = false\n[pull]\nrebase = false\n";

/// A history with all that git can hold and Fossil finds hard.
const RICH: &str = r#"
ssh-keygen -q -t ed25519 -N '' -f ../signing-key
git config gpg.format ssh; git config user.signingkey "$PWD/../signing-key"
mkdir -p src 'größe/a b'; seq 100 > src/old.txt; echo 日本 > 'größe/a b/名前.txt'
printf '#!/bin/sh\n' > run.sh; chmod +x run.sh; ln -s src/old.txt link; : > empty
printf 'a\r\n\0\377' > binary; echo dash > ./-n; echo nl > "$(printf 'new\nline')"
echo x > src.txt; echo x > src-a; echo target/ > .gitignore
git add -A; GIT_AUTHOR_DATE='2001-02-03T04:05:06+0530' GIT_COMMITTER_DATE='2001-02-03T04:05:06-0800' \
  git commit -qS -m 'Signed <b>start</b> [x]' -m 'A body.' --author 'Иван Петров <ivan@example.org>'
git tag -s v1 -m 'Signed tag'; git tag light; git tag -a nested -m 'A tag of a tag' v1 2>/dev/null
git branch resting
git checkout -qb féature; git mv src/old.txt src/new.txt; git commit -qm Rename
git checkout -qb third main; echo 3 > third; git add -A; git commit -qm Third
git checkout -q main; chmod -x run.sh
git add -A; GIT_COMMITTER_DATE='2099-01-01T00:00:00Z' git commit -qm 'From the future'
git merge -q --no-ff -m Octopus féature third >/dev/null; git branch -qD third
rm empty; mkdir empty; echo in > empty/now; git add -A; git commit -q --allow-empty-message -m ''
git -c i18n.commitEncoding=ISO-8859-1 commit -q --allow-empty -m "$(printf 'caf\351')"
echo b > 'back\slash'; echo l > "$(printf 'latin\351')"; echo f > _FOSSIL_
cards='D 2020-01-01T00:00:00
J title Forged
K 1111111111111111111111111111111111111111
U boss
'
printf '%sZ %s\n' "$cards" "$(printf %s "$cards" | md5sum | cut -c1-32)" > ticket.txt
echo '*.psd filter=lfs diff=lfs' > .gitattributes; mkdir -p vendor/lib
git add -A; git update-index --add --cacheinfo 160000,1234567890123456789012345678901234567890,vendor/lib
git commit -qm 'What Fossil cannot hold'
git checkout -q --detach; echo t > tagged; git add tagged; git commit -qm 'Only tagged'; git tag v2
git checkout -q main
old_style=$( (printf '100664 page\0'; git rev-parse main:src.txt | perl -ne 'chomp; print pack "H*", $_') |
  git hash-object -t tree -w --literally --stdin)
git branch pages "$(git commit-tree -m 'Another root' "$old_style")"
git checkout -q féature; echo more >> src/new.txt; git commit -qam 'Unmerged'; git checkout -q main
"#;

pub fn refs_of(world: &World, folder: &str) -> BTreeMap<String, String> {
    let listed = world.git(
        folder,
        &["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"],
    );
    listed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, id)| (name.into(), id.into()))
        .collect()
}

impl World {
    /// No hub yet, and a git repository with one commit.
    pub fn with_git() -> Self {
        let world = Self::empty();
        world.write("home/.gitconfig", SETTINGS);
        world.git("", &["init", "-q", PROJECT]);
        world.git_commit(PROJECT, "answer.txt", "41\n");
        world
    }

    pub fn with_rich_git() -> Self {
        let world = Self::with_git();
        world.sh_in(PROJECT, RICH);
        world
    }

    /// Adds commits to a project of 300 files, as fast as git can.
    pub fn lengthen(&self, commits: usize) {
        let mut stream = String::new();
        for number in 0..commits {
            let stamp = 1_600_000_000 + number;
            write!(stream, "commit refs/heads/main\ncommitter A <a@example.org> {stamp} +0100\n")
                .unwrap();
            write!(stream, "data <<END\nChange {number}\nEND\n").unwrap();
            stream += if number == 0 { "from refs/heads/main^0\n" } else { "" };
            for file in if number == 0 { 0..300 } else { number % 300..number % 300 + 1 } {
                write!(
                    stream,
                    "M 644 inline d{}/f{file}\ndata <<END\n{number} {file}\nEND\n",
                    file % 9
                )
                .unwrap();
            }
            if number % 7 == 6 {
                writeln!(stream, "D d{}/f{}", (number + 5) % 300 % 9, (number + 5) % 300).unwrap();
            }
        }
        let mut git = self.program("git");
        run(git.args(["-C", PROJECT, "fast-import", "--quiet"]), stream.as_bytes()).exits(0);
        self.git(PROJECT, &["reset", "-q", "--hard"]);
    }

    pub fn imported(self) -> Self {
        self.ok(&["init", "--from", PROJECT, "--check", "true"]);
        self
    }

    pub fn try_git(&self, folder: &str, arguments: &[&str]) -> Ran {
        let mut git = self.program("git");
        run(git.env("GIT_TERMINAL_PROMPT", "0").current_dir(self.path(folder)).args(arguments), b"")
    }

    #[track_caller]
    pub fn git(&self, folder: &str, arguments: &[&str]) -> String {
        self.try_git(folder, arguments).exits(0).out.trim_end().into()
    }

    #[track_caller]
    pub fn sh_in(&self, folder: &str, script: &str) -> String {
        run(self.program("sh").current_dir(self.path(folder)).args(["-ec", script]), b"")
            .exits(0)
            .out
    }

    #[track_caller]
    pub fn git_commit(&self, folder: &str, name: &str, content: &str) -> String {
        self.write(&format!("{folder}/{name}"), content);
        self.git(folder, &["add", "--", name]);
        self.git(folder, &["commit", "-qm", &format!("Write {name} in git")]);
        self.git(folder, &["rev-parse", "HEAD"])
    }

    /// Commits a file on trunk's tip with stock Fossil.
    #[track_caller]
    pub fn fossil_commit(&self, name: &str, content: &str, more: &[&str]) {
        if !self.path("checkout").exists() {
            self.fossil(&["settings", "allow-symlinks", "on"]);
            self.fossil_in("", &["open", "hub.fossil", "--workdir", "checkout"]).exits(0);
        }
        self.fossil_in("checkout", &["update", "trunk"]).exits(0);
        self.write(&format!("checkout/{name}"), content);
        self.fossil_in("checkout", &["add", name]).exits(0);
        let comment = format!("Write {name} in Fossil");
        let commit = ["commit", "--hash", "--no-warnings", "--no-prompt", "-m", &comment];
        self.fossil_in("checkout", &[&commit, more].concat()).exits(0);
    }

    /// Exports to a new folder, with nothing to go on but the hub's file.
    #[track_caller]
    pub fn export_afresh(&self, folder: &str) -> BTreeMap<String, String> {
        self.sh_in("", "rm -rf node/hubs/*/git");
        self.ok(&["export", folder]);
        self.git(folder, &["fsck", "--no-dangling"]);
        refs_of(self, folder)
    }

    /// How many open leaves Fossil finds on a branch.
    pub fn leaves_on(&self, branch: &str) -> usize {
        let tagged = |tag| {
            format!(
                "SELECT rid FROM tagxref JOIN tag USING(tagid) WHERE tagtype > 0 AND tagname = '{tag}'"
            )
        };
        let (on, closed) = (tagged("branch"), tagged("closed"));
        self.sql(&format!("SELECT '' FROM leaf WHERE rid IN ({on} AND value = '{branch}') AND rid NOT IN ({closed})")).len()
    }
}
