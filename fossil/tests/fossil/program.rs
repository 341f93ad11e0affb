//! Setting a repository up, as stock Fossil then sees it.

use ocx2_fossil::*;

use crate::hub::*;

#[test]
fn logins_are_made_once_and_never_overwritten() {
    on_both(|hub| {
        assert!(program::version().unwrap().starts_with("2."));
        let path = &hub.path;
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| program::create_login(path, "new", "v", "first").unwrap());
            }
        });
        program::create_login(path, "new", "s", "second").unwrap();
        assert_eq!(hub.fossil(&["user", "capabilities", "new"]).trim(), "v");
        let code = hub.repository.project_code().unwrap();
        assert_eq!(hub.sender("new").secret, sync_secret(&code, "new", "first"));
        program::create_login(path, "former", "", "").unwrap();
        let retired = hub.repository.logins().unwrap().into_iter().filter(|login| login.retired);
        assert_eq!(retired.map(|login| login.name).collect::<Vec<_>>(), ["former"]);
        assert_eq!(hub.repository.sync_secret("anonymous"), Ok(None));
        assert_eq!(hub.repository.default_user().unwrap(), "admin");
        for outcome in [
            program::create_login(path, "nobody", "s", "x"),
            program::create_login(path, "-x", "i", "x"),
            program::set_capabilities(path, "absent", "i"),
            program::create_repository(path, "admin", "Again").map(drop),
        ] {
            assert_eq!(outcome.unwrap_err().kind, ErrorKind::BadInput);
        }
    });
}

#[test]
fn a_stock_repositorys_first_login_can_push() {
    on_both(|hub| {
        hub.stock(&["init", "../stock.fossil"]);
        let stock = Repository::open(&hub.file("stock.fossil")).unwrap();
        let secret = stock.sync_secret("admin").unwrap().unwrap();
        let admin =
            Sender { login: "admin".into(), secret, project_code: stock.project_code().unwrap() };
        let entry = comment_bytes("hello", 0);
        push(&Endpoint::File(stock.path().into()), &admin, std::slice::from_ref(&entry)).unwrap();
        assert!(stock.arrival(&hash(&entry)).unwrap().is_some());
    });
}

#[test]
fn hooks_run_and_keep_those_of_others() {
    on_both(|hub| {
        hub.fossil(&["hook", "add", "--type", "after-receive", "--command", "cat >/dev/null"]);
        let ours = format!("cat >/dev/null; touch '{}' # ours", hub.file("ran").display());
        for _ in 0..2 {
            program::install_hook(&hub.path, &ours).unwrap();
        }
        assert_eq!(program::hooks(&hub.path).unwrap(), ["cat >/dev/null", &ours]);
        assert!(hub.fossil(&["hook", "list"]).contains(&ours));
        hub.send(comment("hello", 0));
        eventually(|| hub.file("ran").exists());
        program::remove_hook(&hub.path, "# ours").unwrap();
        assert_eq!(program::hooks(&hub.path).unwrap(), ["cat >/dev/null"]);
    });
}

#[test]
fn a_missing_program_says_how_to_install_it() {
    let empty = tempfile::tempdir().unwrap();
    if !again_with(&[("PATH", empty.path().to_str().unwrap())]) {
        let error = program::create_repository(&empty.path().join("a"), "admin", "A").unwrap_err();
        assert!(error.kind == ErrorKind::Unavailable && error.hint.contains("install fossil"));
        assert_eq!(empty.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn the_users_home_is_left_alone() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().to_str().unwrap();
    if again_with(&[("HOME", path), ("XDG_CONFIG_HOME", path), ("GATEWAY_INTERFACE", "CGI/1.1")]) {
        assert_eq!(home.path().read_dir().unwrap().count(), 0);
    } else {
        Hub::new().send(comment("hello", 0));
    }
}
