//! The hub's settings are one row, which several commands may change at once.

use crate::support::World;

#[test]
fn settings_changed_at_once_are_all_kept() {
    let world = World::new();
    std::thread::scope(|scope| {
        for number in 0..12 {
            let (world, change) = (&world, format!("run.process.env.V{number}=set"));
            scope.spawn(move || world.ok(&["settings", &change]));
        }
    });
    let kept = world.ok(&["settings"])["run"]["process"]["env"].take();
    assert_eq!(kept.as_object().unwrap().len(), 12, "{kept}");
}
