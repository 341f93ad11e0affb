//! The limits that must be measured: each by a cgroup where one can be had, and else by sampling.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::cgroup::{Cgroups, Counter, Resource};
use crate::disk::Disk;
use crate::sample::{TICKS_PER_SECOND, Tree};
use crate::{Access, Sandbox};

const INTERVAL: Duration = Duration::from_millis(100);
/// Without a cgroup a refused fork leaves no trace, so the hard stop lies a little past the limit, where a sample
/// can see that it was passed.
const SPARE_TASKS: u64 = 8;

pub(crate) struct Meter {
    gauges: Vec<Gauge>,
    disk: Option<Disk>,
    next_look: Instant,
    _cgroups: Cgroups,
}

struct Gauge {
    name: &'static str,
    resource: Resource,
    limit: u64,
    counter: Option<Counter>,
}

impl Gauge {
    fn is_over(&self, tree: &mut Tree) -> bool {
        match (&self.counter, self.resource) {
            (Some(counter), _) => counter.is_over(),
            (None, Resource::Cpu) => tree.cpu_ticks() > self.limit.saturating_mul(TICKS_PER_SECOND),
            (None, Resource::Memory) => tree.memory_is_over(self.limit),
            (None, Resource::Processes) => tree.tasks() > self.limit,
        }
    }
}

impl Meter {
    /// Also returns the files through which the command joins its cgroups.
    pub fn new(sandbox: &Sandbox) -> (Self, Vec<File>) {
        let limits = sandbox.limits;
        let mut cgroups = Cgroups::new();
        let gauges = [
            ("memory_bytes", Resource::Memory, limits.memory_bytes),
            ("processes", Resource::Processes, limits.processes),
            ("cpu_seconds", Resource::Cpu, limits.cpu_seconds),
        ]
        .into_iter()
        .filter_map(|(name, resource, limit)| {
            limit.map(|limit| Gauge {
                name,
                resource,
                limit,
                counter: cgroups.hold(resource, limit),
            })
        })
        .collect();
        let writable = sandbox.mounts.iter().filter(|mount| mount.access == Access::ReadWrite);
        let disk = limits
            .disk_bytes
            .map(|limit| Disk::new(writable.map(|mount| mount.host.clone()), limit));
        let doors = std::mem::take(&mut cgroups.doors);
        (Self { gauges, disk, next_look: Instant::now() + INTERVAL, _cgroups: cgroups }, doors)
    }

    /// The RLIMIT_NPROC that stands in for a cgroup. The kernel counts it for each user namespace, init included.
    pub fn most_tasks(&self) -> Option<u64> {
        let gauge = self
            .gauges
            .iter()
            .find(|gauge| gauge.resource == Resource::Processes && gauge.counter.is_none());
        gauge.map(|gauge| gauge.limit.saturating_add(1 + SPARE_TASKS))
    }

    /// Measures if it is time to. Returns the time to the next look, or the limit that has been passed.
    pub fn look(&mut self, tree: &mut Tree) -> Result<Option<Duration>, &'static str> {
        if self.gauges.is_empty() && self.disk.is_none() {
            return Ok(None);
        }
        let began = Instant::now();
        if began >= self.next_look {
            if let Some(name) = self.passed(tree, Disk::seems_over) {
                return Err(name);
            }
            // Measuring a large tree must leave time to pump its output.
            self.next_look = Instant::now() + INTERVAL.max(began.elapsed());
        }
        Ok(Some(self.next_look.saturating_duration_since(Instant::now())))
    }

    /// Measures in full, once the command has ended.
    pub fn look_last(&mut self, tree: &mut Tree) -> Option<&'static str> {
        self.passed(tree, Disk::is_over)
    }

    fn passed(
        &mut self,
        tree: &mut Tree,
        disk_is_over: fn(&mut Disk, &Tree) -> bool,
    ) -> Option<&'static str> {
        let gauge = self.gauges.iter().find(|gauge| gauge.is_over(tree)).map(|gauge| gauge.name);
        gauge.or_else(|| disk_is_over(self.disk.as_mut()?, tree).then_some("disk_bytes"))
    }

    /// How a measured limit is held, for people.
    pub fn mechanism(&self, name: &str) -> Option<String> {
        let gauge = self.gauges.iter().find(|gauge| gauge.name == name)?;
        let sampling = format!(
            "sampling /proc every {} ms, as no cgroup can be made for it",
            INTERVAL.as_millis()
        );
        Some(match (&gauge.counter, gauge.resource) {
            (Some(counter), _) => format!("cgroup v{}", counter.version),
            (None, Resource::Processes) => format!("RLIMIT_NPROC and {sampling}"),
            (None, _) => sampling,
        })
    }
}
