use ocx2_runners::{browse, edit};

use crate::desk::Desk;

#[test]
fn answers_come_in_pages_and_leave_out_what_is_ignored() {
    let long: String = (1..=450).map(|n| format!("f({n})\r\n")).collect();
    let files =
        [(".gitignore", "*.o\n"), ("a/x.o", "f(7)"), (".git/c", ""), ("a/b", &long), ("z", "f(\0")];
    let desk = Desk::new(&files, "");
    let root = desk.tree.path();
    assert_eq!(browse::list(root, None, None).unwrap().text, ".gitignore\na/b\nz\n");
    assert_eq!(browse::list(root, Some("./a"), None).unwrap().text, "a/b\n");
    assert_eq!(browse::read(root, "a/b", None, None).unwrap().next, Some(201));
    let last = browse::read(root, "a/b", Some(449), Some(usize::MAX)).unwrap();
    assert_eq!((last.text.as_str(), last.next), ("f(449)\nf(450)\n", None));
    assert!(browse::read(root, "a/b", Some(451), None).unwrap_err().contains("only 450"));
    assert!(browse::read(root, "z", None, None).unwrap_err().contains("not UTF-8"));
    assert_eq!(browse::grep(root, r"\(7\)$", None, None).unwrap().text, "a/b:7: f(7)\n");
    assert_eq!(browse::grep(root, "f(77)", None, None).unwrap().text, "a/b:77: f(77)\n");
    let plain = browse::grep(root, "f(", None, Some(51)).unwrap();
    assert!(plain.text.starts_with("a/b:51:") && plain.next == Some(101));
}

#[test]
fn a_byte_order_mark_is_not_part_of_the_first_line() {
    let desk = Desk::new(&[("f", "\u{feff}first\n")], "");
    let root = desk.tree.path();
    assert_eq!(browse::read(root, "f", None, None).unwrap().text, "first\n");
    assert_eq!(browse::grep(root, "^f", None, None).unwrap().text, "f:1: first\n");
}

#[test]
fn nothing_outside_the_root_is_read_or_written() {
    let desk = Desk::new(&[("decoy", "kept"), ("tree/a", "")], "");
    let root = desk.tree.path().join("tree");
    std::os::unix::fs::symlink("..", root.join("up")).unwrap();
    let absolute = desk.tree.path().join("decoy");
    for path in ["../decoy", "up/decoy", "new/../../decoy", absolute.to_str().unwrap()] {
        assert!(browse::read(&root, path, None, None).unwrap_err().contains("outside"));
        assert!(edit::apply(&root, path, None, "x").unwrap_err().contains("outside"));
    }
    assert_eq!(browse::grep(&root, "kept", None, None).unwrap().text, "");
    assert_eq!(desk.file("decoy"), "kept");
}
