//! `init --from FOLDER` leaves out secrets, and what a repository around the folder ignores.

use crate::support::{World, text};

fn checked_in(world: &World) -> Vec<String> {
    world.fossil(&["ls", "-r", "trunk"]).lines().map(Into::into).collect()
}

#[test]
fn what_looks_like_a_secret_is_left_out_and_named() {
    let world = World::empty();
    let key = format!("-----{} EC PRIVATE KEY-----\r\nMHcCAQEE\r\n", "BEGIN");
    world.write("project/deploy/host.pem", key);
    for name in [".env", "api/.env.local", ".env.example", "api/main.py"] {
        world.write(&format!("project/{name}"), "A=1\n");
    }
    let said = world.plain(&["init", "--from", "project"]).exits(0).out;
    for name in [".env", "api/.env.local", "deploy/host.pem"] {
        assert!(said.contains(&format!("Left out {name}: it looks like")), "{said}");
    }
    assert_eq!(checked_in(&world), [".env.example", "api/main.py"]);
    assert_eq!(world.ok(&["init", "--from", "project"])["left_out"].as_array().unwrap().len(), 3);
}

#[test]
fn git_says_what_is_ignored_in_a_subfolder() {
    let world = World::empty();
    for name in ["a", "above.json", "excluded", "lib/global.txt", "lib/b", "out/c"] {
        world.write(&format!("whole/part/{name}"), name);
    }
    world.program("git").args(["init", "-q", "whole"]).status().unwrap();
    world.write("whole/.gitignore", "above.json\n/part/out/\n");
    world.write("whole/.git/info/exclude", "excluded\n");
    world.write("home/.config/git/ignore", "global.*\n");
    let made = world.ok(&["init", "--from", "whole/part"]);
    let named = made["left_out"].as_array().unwrap().iter().map(|it| text(&it["path"]));
    assert_eq!(Vec::from_iter(named), ["above.json", "excluded", "lib/global.txt", "out"]);
    assert_eq!(checked_in(&world), ["a", "lib/b"]);
}

#[test]
fn fossil_says_what_is_ignored_in_a_subfolder() {
    for world in [World::empty(), World::empty().on_newest_fossil()] {
        world.fossil_in("", &["init", "own.fossil"]).exits(0);
        world.fossil_in("", &["open", "own.fossil", "--workdir", "whole"]).exits(0);
        for name in ["a b", ".hidden", "local.json", "out/c", "lib/added"] {
            world.write(&format!("whole/part/{name}"), name);
        }
        world.fossil_in("whole", &["add", "part/lib/added"]).exits(0);
        world.fossil_in("whole", &["settings", "ignore-glob", "*/local.json,part/out/*"]).exits(0);
        world.ok(&["init", "--from", "whole/part"]);
        assert_eq!(checked_in(&world), [".hidden", "a b", "lib/added"]);
    }
}
