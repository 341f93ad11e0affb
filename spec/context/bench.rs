use rusqlite::Connection;

use super::comment_all;
use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, run};

const ENTRIES: usize = 100_000;
const VOCABULARY: f64 = 20_000.0;

/// Thirty words, whose frequencies fall with their number as those of a language do.
fn sentence(number: usize) -> String {
    let word = |place| {
        let mixed = ((number * 30 + place + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let chance = ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64
            / f64::from(1 << 24);
        format!("w{}", VOCABULARY.powf(chance) as u32)
    };
    (0..30).map(word).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "a benchmark"]
fn a_query_on_100_000_entries() {
    let world = World::new();
    let ticket = |number: usize| ocx2_fossil::hash(&(number / 5).to_le_bytes())[..40].to_owned();
    for start in (0..ENTRIES).step_by(5_000) {
        comment_all(
            &world,
            (start..start + 5_000).map(|number| (ticket(number), sentence(number))),
        );
    }
    let bare = Connection::open(world.path("bare.sqlite")).unwrap();
    bare.execute_batch(
        "CREATE VIRTUAL TABLE t USING fts5(body, tokenize = 'porter unicode61'); BEGIN",
    )
    .unwrap();
    for number in 0..ENTRIES {
        bare.execute("INSERT INTO t VALUES(?)", [sentence(number)]).unwrap();
    }
    bare.execute_batch("COMMIT").unwrap();
    world.ok(&["status"]);
    println!("first build: {:.0} ms", milliseconds(|| world.ok(&["search", "w1"])));

    for (shape, words, bare_words) in [
        ("a rare word", "w5000", "w5000"),
        ("a common word", "w30", "w30"),
        ("two words", "w30 w200", "w30 w200"),
        ("two words that never meet", "w5000 w7000", "w5000 w7000"),
        ("those two, where the bare query also takes either", "w5000 w7000", "w5000 OR w7000"),
    ] {
        let query = format!(
            "SELECT rowid, snippet(t, 0, '', '', '', 30) FROM t WHERE t MATCH '{bare_words}' ORDER BY rank LIMIT 10"
        );
        let [ours, theirs] = interleave(
            30,
            [&mut || milliseconds(|| world.run(&["search", words]).exits(0)), &mut || {
                milliseconds(|| {
                    run(world.program("sqlite3").args(["bare.sqlite", &query]), b"").exits(0)
                })
            }],
        );
        let measure = format!("`search` of 100,000 entries for {shape}");
        record(&measure, &ours, "a bare FTS5 query in a new `sqlite3`", &theirs, "ms", Some(2.0));
    }
}
