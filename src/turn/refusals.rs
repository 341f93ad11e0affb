//! Tells a person which hosts the proxy refused during a turn.

use std::collections::BTreeSet;

use ocx2_protocol::{REGISTRIES, escape};
use serde_json::json;

use super::Turn;
use super::gate::DraftReport;
use crate::base::threads::locked;
use crate::confine::admit::hosts_of;
use crate::confine::sandbox::refusals::List;
use crate::node::policy::reach;
use crate::proxy::host_allowed;
use crate::secrets::calls;

const NAMED_HOSTS: usize = 50;

impl Turn {
    /// Adds the refused hosts, and the log of bound calls, to a report.
    pub(crate) fn account(&self, draft: &mut DraftReport) {
        let refused = locked(&self.sandbox.refused);
        for (list, hosts) in refused.iter() {
            let hosts: Vec<_> = hosts.iter().take(NAMED_HOSTS).cloned().collect();
            let mut rules =
                hosts.iter().map(|host| reach(&self.sandbox.node.policy, "network", host));
            let advice = match rules.find_map(Result::err) {
                Some(rule) => {
                    escape::markdown(&format!("The node's policy forbids that too. {}", rule.explained()))
                }
                None if self.is_listed(*list, &hosts) => {
                    "On an agent's edited files, set-up reaches only the hosts that it needs on the main branch.".into()
                }
                None => {
                    format!("To allow that: {}", escape::code(&self.line_that_allows(*list, &hosts)))
                }
            };
            let named = escape::code(&hosts.join(", "));
            draft.notes.push(format!("The proxy refused {named}. {advice}"));
        }
        let all: BTreeSet<_> = refused.values().flatten().cloned().collect();
        draft.report.refused_hosts = all.into_iter().take(NAMED_HOSTS).collect();

        let log =
            draft.redactor.bytes(locked(&self.calls).as_deref().unwrap_or_default().as_bytes());
        draft.report.calls = calls::chain(&log);
        draft.attach(calls::LOG, log);
    }

    /// Whether the step's own network has these hosts, so that only an edit kept it from them.
    fn is_listed(&self, list: List, refused: &[String]) -> bool {
        let List::Step(index) = list else { return false };
        let listed =
            hosts_of(&self.sandbox.node.policy, &self.sandbox.run.workspace.steps[index].network);
        refused.iter().all(|host| host_allowed(&listed, host))
    }

    fn line_that_allows(&self, list: List, refused: &[String]) -> String {
        let run = &self.sandbox.run;
        let with = |listed: &[String]| {
            let new = refused.iter().filter(|it| !listed.contains(it));
            json!(Vec::from_iter(listed.iter().chain(new)))
        };
        let (field, network) = match list {
            List::Process => (self.runner_prefix() + "sandbox.network", &run.sandbox.network),
            List::Check => ("closing.network".into(), &run.closing.network),
            List::Step(index) => {
                (format!("workspace.steps.{index}.network"), &run.workspace.steps[index].network)
            }
        };
        if network.hosts() == [REGISTRIES] {
            let registries = with(&self.sandbox.node.policy.registries);
            return format!("ocx2 node --set 'registries={registries}'");
        }
        format!("--set '{field}={}'", with(network.hosts()))
    }
}
