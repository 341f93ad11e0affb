//! The limits that must be measured. Each is measured by a cgroup if the host allows one, and
//! otherwise by sampling.

pub(crate) mod share;

use std::fs::File;
use std::time::{Duration, Instant};

use self::share::Memory;
use crate::cgroup::{Cgroups, Counter, Resource};
use crate::disk::Disk;
use crate::sample::{TICKS_PER_SECOND, Tree};
use crate::{Access, Ending, Sandbox};

const INTERVAL: Duration = Duration::from_millis(100);
/// A disk with little space is looked at more often, but no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(2);
/// When the host runs out of memory, a sandbox that holds more than this part of its limit is ended.
const PARTS_OF_THE_MEMORY: u64 = 16;
/// Without a cgroup a refused fork leaves no trace, so the hard stop lies a little past the limit,
/// where a sample can see that it was exceeded.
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
        // What the whole host uses is quick to read, and no sandbox can use more than that.
        let memory = (self.resource == Resource::Memory).then(Memory::now).flatten();
        if memory.is_some_and(|it| it.is_short())
            && tree.memory_is_over(self.limit / PARTS_OF_THE_MEMORY)
        {
            return true;
        }
        match (&self.counter, self.resource) {
            (Some(counter), _) => counter.is_over(),
            (None, Resource::Cpu) => tree.cpu_ticks() > self.limit.saturating_mul(TICKS_PER_SECOND),
            (None, Resource::Memory) => {
                memory.is_none_or(|host| host.used > self.limit / 2)
                    && tree.memory_is_over(self.limit)
            }
            (None, Resource::Processes) => {
                share::host_tasks().is_none_or(|all| all > self.limit) && tree.tasks() > self.limit
            }
        }
    }
}

fn interval(disk: Option<&Disk>) -> Duration {
    disk.map_or(INTERVAL, Disk::patience).clamp(SHORTEST_INTERVAL, INTERVAL)
}

impl Meter {
    /// Also returns the files through which the command joins its cgroups.
    pub fn new(sandbox: &Sandbox) -> (Self, Vec<File>) {
        let limits = sandbox.limits;
        let mut cgroups = Cgroups::new();
        let mut gauge = |name, resource, limit: Option<u64>| {
            let limit = limit?;
            Some(Gauge { name, resource, limit, counter: cgroups.enforce(resource, limit) })
        };
        let gauges = [
            gauge("memory_bytes", Resource::Memory, limits.memory_bytes),
            gauge("processes", Resource::Processes, limits.processes),
            gauge("cpu_seconds", Resource::Cpu, limits.cpu_seconds),
        ];
        let gauges = gauges.into_iter().flatten().collect();
        let writable = sandbox.mounts.iter().filter(|mount| mount.access == Access::ReadWrite);
        let roots = writable.map(|mount| mount.host.clone());
        let disk = limits.disk_bytes.map(|limit| Disk::new(roots, limit));
        let join_files = std::mem::take(&mut cgroups.join_files);
        let next_look = Instant::now() + interval(disk.as_ref());
        (Self { gauges, disk, next_look, _cgroups: cgroups }, join_files)
    }

    /// The RLIMIT_NPROC that stands in for a cgroup. The kernel counts it for each user namespace, init included.
    pub fn most_tasks(&self) -> Option<u64> {
        let gauge = self.gauges.iter().find(|gauge| gauge.resource == Resource::Processes)?;
        gauge.counter.is_none().then(|| gauge.limit.saturating_add(1 + SPARE_TASKS))
    }

    /// Measures if it is time to. Returns the time to the next look, or the limit that has been
    /// exceeded.
    pub fn look(&mut self, tree: &mut Tree) -> Result<Option<Duration>, Ending> {
        if self.gauges.is_empty() && self.disk.is_none() {
            return Ok(None);
        }
        let began = Instant::now();
        if began >= self.next_look {
            if let Some(over_limit) = self.over_limit(tree, false) {
                return Err(over_limit);
            }
            // Measuring a large tree must leave time to pump its output.
            self.next_look = Instant::now() + interval(self.disk.as_ref()).max(began.elapsed());
        }
        Ok(Some(self.next_look.saturating_duration_since(Instant::now())))
    }

    /// Measures at once, and in full if the command has ended.
    pub fn over_limit(&mut self, tree: &mut Tree, has_ended: bool) -> Option<Ending> {
        if let Some(gauge) = self.gauges.iter().find(|gauge| gauge.is_over(tree)) {
            return Some(Ending::OverLimit(gauge.name, gauge.limit));
        }
        let disk = self.disk.as_mut()?;
        disk.is_over(tree, has_ended).then_some(Ending::OverLimit("disk_bytes", disk.limit))
    }

    /// Says in words how a measured limit is enforced.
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
