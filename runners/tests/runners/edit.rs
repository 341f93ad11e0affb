use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ocx2_runners::edit::{How, apply, splice};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::desk::Desk;

const FILE: &str = "fn a() {\n    one();\n    0\n}\n\nfn b() {\n    two();\n    0\n}\n";
const GAP: &str = "// ... existing code ...";

#[test]
fn each_way_of_matching_changes_just_its_place() {
    let anchored = format!("{GAP}\nfn b() {{\n    six();\n    0\n}}\n");
    let inner = format!("fn a() {{\n    six();\n    one();\n{GAP}\n}}");
    let two =
        format!("fn a() {{\n    six();\n    one();\n{GAP}\n    two();\n    ten();\n    0\n{GAP}");
    for (old, new, how, wanted) in [
        (Some("one"), "six", How::Exact, FILE.replace("one", "six")),
        (Some("two();\n0\n"), "if x {\n  1\n}\n", How::Whitespace, {
            FILE.replace("two();\n    0", "if x {\n      1\n    }")
        }),
        (Some("\tone(); \n"), "", How::Whitespace, FILE.replace("    one();\n", "")),
        (None, &anchored, How::Anchored, FILE.replace("two", "six")),
        (Some(&*format!("fn b() {{\n{GAP}\n}}")), "fn c() {}", How::Anchored, {
            FILE.replace("b() {\n    two();\n    0\n}", "c() {}")
        }),
        (None, &two, How::Anchored, {
            FILE.replace("one", "six();\n    one").replace("two", "two();\n    ten")
        }),
        (Some(&FILE[..27]), &inner, How::Anchored, FILE.replace("one", "six();\n    one")),
        (None, &format!("use x;\nfn a() {{\n{GAP}"), How::Anchored, format!("use x;\n{FILE}")),
        (None, "new\n", How::Whole, "new\n".into()),
    ] {
        let spliced = splice(FILE, old, new).unwrap_or_else(|why| panic!("{new}: {why}"));
        assert_eq!((spliced.how, spliced.text), (how, wanted));
    }
}

#[test]
fn it_refuses_rather_than_guess() {
    for (old, new, why) in [
        (Some("    0\n"), "1", "line 3:     0\nline 8:     0"),
        (Some("\t0"), "1", "line 3:     0\nline 8:     0"),
        (Some("six();"), "1", "no line reads `six();`"),
        (Some("one"), "one", "changes nothing"),
        (Some("fn a() {\none();"), "x", "indented unlike"),
        (None, &format!("fn a() {{\n    1\n}}\n{GAP}"), "more than one place"),
        (None, &format!("fn a() {{\n    two();\n    0\n}}\n{GAP}"), "more than one place"),
        (None, &format!("{GAP}\nfn c() {{}}\n"), "cannot place `fn c() {}`"),
        (None, &format!("{GAP}\n    one();\n    1\n{GAP}"), "cannot place `1`"),
        (None, "fn a() {\n...\n}", "left out"),
        (Some("one();"), "f(/* ... existing code ... */);", "left out"),
    ] {
        let refusal = splice(FILE, old, new).unwrap_err();
        assert!(refusal.contains(why), "{new}: {refusal}");
    }
    assert!(splice("aaa", Some("aa"), "b").unwrap_err().contains("more than one"));
}

#[test]
fn no_spelling_of_a_marker_is_written_and_ordinary_comments_are() {
    for marker in [
        GAP,
        "# ... rest of the file unchanged ...",
        "/* ... */",
        "<!-- … existing code … -->",
        "{/* ... other props ... */}",
        "// Rest of the code remains the same",
        "-- existing code here",
        "# Other functions remain the same",
        "# rest unchanged",
        "# ... (b and c as before)",
        "// [...]",
    ] {
        assert!(splice("", None, &format!("a\n{marker}\n")).is_err(), "{marker}");
    }
    for line in ["// Keep the existing order.", "f(...other);", "    ...remaining,", "..."] {
        assert_eq!(splice("", None, line).unwrap().text, line);
    }
    let quoting = format!("{GAP}\na\n");
    let kept = splice(&quoting, Some(&quoting), &format!("{GAP}\nb\n")).unwrap();
    assert_eq!(kept.text, format!("{GAP}\nb\n"));
}

#[test]
fn a_file_keeps_its_mark_line_endings_and_mode() {
    let desk = Desk::new(&[("f", "\u{feff}é\r\nb\r\nc\nd\r\n")], "");
    let (root, file) = (desk.tree.path(), desk.tree.path().join("f"));
    fs::set_permissions(&file, Permissions::from_mode(0o751)).unwrap();
    assert_eq!(apply(root, "f", Some("é\nb\nc\nd"), "é\nx\ny\nc\nd").unwrap().line, 2);
    assert_eq!(desk.file("f"), "\u{feff}é\r\nx\r\ny\r\nc\nd\r\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    apply(root, "new/g", None, "g\n").unwrap();
    assert_eq!(desk.file("new/g"), "g\n");
    assert!(apply(root, "h", Some("a"), "b").unwrap_err().contains("no such file"));
}

#[test]
fn random_edits_never_panic_and_never_write_a_marker() {
    let mut random = StdRng::seed_from_u64(4);
    let mut text = |pieces: &[&str]| -> String {
        (0..random.random_range(0..7))
            .map(|_| pieces[random.random_range(0..pieces.len())])
            .collect()
    };
    let pieces = ["a\n", "b\r\n", " é\n", "\n", "\r", "c", "\u{feff}", "\t", "\n// ...\n"];
    let mut made = 0;
    for n in 0..20_000 {
        let (file, old, new) = (text(&pieces[..8]), text(&pieces), text(&pieces));
        if let Ok(spliced) = splice(&file, (n % 2 == 0).then_some(&old), &new) {
            assert!(!spliced.text.contains("..."), "{file:?} {old:?} {new:?}");
            made += 1;
        }
    }
    assert!(made > 1000);
}
