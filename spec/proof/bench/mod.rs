//! The engine's benchmarks.

mod backlog;
mod figures;
mod load;
mod scale;
mod turns;
mod waking;

use crate::support::World;

/// Waits on the hub's file, so that no polling stands in a measured time.
fn await_turns(world: &World, count: usize) {
    let watcher = ocx2_hook::Watcher::new(&world.hub()).unwrap();
    let reports =
        "SELECT CAST(count(*) AS TEXT) FROM ticketchng WHERE icomment LIKE '%\"ocx\": \"report\"%'";
    while world.sql(reports)[0].parse::<usize>().unwrap() < count {
        assert!(
            watcher.wait(Some(std::time::Duration::from_secs(120))).unwrap(),
            "report {count} never came"
        );
    }
}
