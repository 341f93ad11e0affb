//! A damaged page in any of the node's caches changes no answer.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::passed_work;
use crate::nodes::hosts::Served;
use crate::support::World;

/// The SQLite files in a folder whose names hold `part`.
fn caches(folder: &Path, part: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|found| found.unwrap().path());
    let is_cache = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.ends_with(".sqlite") && name.contains(part)
    };
    paths.filter(is_cache).collect()
}

/// Fills the first page of a table, and of each of its indexes, with zeros.
fn damage(path: &Path, table: &str) {
    let cache = rusqlite::Connection::open(path).unwrap();
    ocx2_fossil::empty_log(&cache).unwrap();
    let pages = "SELECT rootpage FROM sqlite_schema WHERE tbl_name = ?1 AND rootpage > 0";
    let pages = ocx2::base::sql::rows(&cache, pages, [table], |row| row.get::<_, u32>(0)).unwrap();
    assert!(!pages.is_empty(), "{path:?} has no table {table}");
    // A write makes every other process drop the pages that it has in memory.
    cache.execute_batch("PRAGMA application_id = 1; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    drop(cache);
    let file = std::fs::File::options().write(true).open(path).unwrap();
    for page in pages {
        file.write_all_at(&[0; 4096], u64::from(page - 1) * 4096).unwrap();
    }
}

fn fold_index(world: &World) -> PathBuf {
    let mut indexes = caches(&world.path("node/index"), "");
    indexes.retain(|path| !path.to_string_lossy().contains("-search-"));
    indexes.pop().unwrap()
}

#[test]
fn a_damaged_table_of_the_index_is_folded_again() {
    let (world, record, _) = passed_work();
    world.ok(&["down"]);
    let answers = || -> [Value; 3] {
        let found = world.ok(&["search", "Add"])["hits"][0]["title"].take();
        [world.ok(&["standing", &record]), world.ok(&["queue"])["items"].take(), found]
    };
    let before = answers();
    for table in ["cursor", "sender", "record", "entry", "checkin", "mark", "offer", "unit"] {
        damage(&fold_index(&world), table);
        assert_eq!(answers(), before, "{table}");
    }
    for spoiling in ["UPDATE unit SET state = '{'", "DROP TABLE unit"] {
        rusqlite::Connection::open(fold_index(&world)).unwrap().execute_batch(spoiling).unwrap();
        assert_eq!(answers(), before, "{spoiling}");
    }
    damage(&caches(&world.path("node/index"), "-search-")[0], "passage");
    assert_eq!(answers(), before);
}

#[test]
fn a_running_node_rides_out_damage_to_its_index_and_its_ledger() {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.host("far"));
    let record = served.launch("far", "echo Hi", &[]);
    let folder = host.world.place(&record, "bot").ancestors().nth(2).unwrap().to_owned();
    for (number, table) in ["unit", "arrival", "heard"].into_iter().enumerate() {
        hub.await_reports(&record, number + 1);
        host.ok(&["wait", &record]);
        let ledger = caches(&folder, "ledger").pop().unwrap();
        damage(&if table == "unit" { fold_index(&host.world) } else { ledger }, table);
        let entry = hub.post(&record, table);
        assert_eq!(hub.await_reports(&record, number + 2)[number + 1]["answers"][0], entry);
    }
    host.ok(&["wait", &record]);
    assert_eq!(hub.reports(&record).len(), 4);
}
