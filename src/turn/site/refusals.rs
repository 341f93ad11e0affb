//! What a report says of the turn's dealings with the outside: hosts refused, and bound calls made.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::Job;
use crate::node::admit::{hosts_of, reach};
use crate::protocol::REGISTRIES;
use crate::protocol::inert;
use crate::protocol::run::Run;
use crate::trust::calls;
use crate::trust::proxy::host_allowed;
use crate::turn::gate::Closed;
use crate::turn::{Turn, locked};

const NAMED_HOSTS: usize = 50;

/// The list that lacked a host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum List {
    Process,
    Check,
    Step(usize),
}

pub type Refused = BTreeMap<List, BTreeSet<String>>;

impl List {
    /// Only a set-up step that has a list of hosts reaches the mirrors, and has their credentials added.
    pub fn has_mirrors(self, run: &Run) -> bool {
        matches!(self, Self::Step(place) if !run.workspace.steps[place].network.hosts().is_empty())
    }

    pub fn of(run: &Run, job: &Job) -> Self {
        let mut steps = run.workspace.steps.iter();
        let is_line = |line: &String| job.command.last() == Some(line);
        match steps.position(|step| is_line(&step.command) || step.hosts.iter().any(is_line)) {
            _ if job.is_process => Self::Process,
            Some(place) => Self::Step(place),
            None if *job.network == run.closing.network => Self::Check,
            None => Self::Process,
        }
    }
}

impl Turn {
    pub fn account(&self, closed: &mut Closed) {
        let refused = locked(&self.site.refused);
        for (list, hosts) in refused.iter() {
            let hosts: Vec<_> = hosts.iter().take(NAMED_HOSTS).cloned().collect();
            let mut rules = hosts.iter().map(|host| reach(&self.site.node.policy, "network", host));
            let advice = match rules.find_map(Result::err) {
                Some(rule) => {
                    inert::markdown(&format!("So does the node's policy. {}", rule.explained()))
                }
                None if self.is_listed(*list, &hosts) => {
                    "On an agent's edited files, set-up reaches only the hosts that it needs on the main branch.".into()
                }
                None => {
                    format!("To allow that: {}", inert::code(&self.line_that_allows(*list, &hosts)))
                }
            };
            let named = inert::code(&hosts.join(", "));
            closed.notes.push(format!("The proxy refused {named}. {advice}"));
        }
        let all: BTreeSet<_> = refused.values().flatten().cloned().collect();
        closed.report.refused_hosts = all.into_iter().take(NAMED_HOSTS).collect();

        let log =
            closed.redactor.bytes(locked(&self.calls).as_deref().unwrap_or_default().as_bytes());
        closed.report.calls = calls::chain(&log);
        closed.attach(calls::LOG, log);
    }

    /// Whether the step's own network has these hosts, so that only an edit kept it from them.
    fn is_listed(&self, list: List, refused: &[String]) -> bool {
        let List::Step(place) = list else { return false };
        let listed =
            hosts_of(&self.site.node.policy, &self.site.run.workspace.steps[place].network);
        refused.iter().all(|host| host_allowed(&listed, host))
    }

    fn line_that_allows(&self, list: List, refused: &[String]) -> String {
        let run = &self.site.run;
        let with = |listed: &[String]| {
            json!(Vec::from_iter(
                listed.iter().chain(refused.iter().filter(|it| !listed.contains(it)))
            ))
        };
        let (field, network) = match list {
            List::Process => ("sandbox.network".into(), &run.sandbox.network),
            List::Check => ("closing.network".into(), &run.closing.network),
            List::Step(place) => {
                (format!("workspace.steps.{place}.network"), &run.workspace.steps[place].network)
            }
        };
        if network.hosts() == [REGISTRIES] {
            return format!(
                "ocx2 node --set 'registries={}'",
                with(&self.site.node.policy.registries)
            );
        }
        format!("--set '{field}={}'", with(network.hosts()))
    }
}
