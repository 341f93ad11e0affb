//! The tool `status`, which shows the state of the hub and its nodes.

use jiff::{SignedDuration, Timestamp};
use ocx2_protocol::node::Profile;

use super::units::Units;
use crate::hub::activity::Used;
use crate::hub::holds::Hold;
use crate::hub::link::Role;
use crate::hub::shown::{Part, Rows};
use crate::node::Node;
use crate::setup::install::is_hooked;
use crate::tools::common::prelude::*;
use crate::tools::common::views::{PAGE, UnitView};

/// How long a joined node may be silent and still count as up. It asks at least every 25 s.
const SILENT: SignedDuration = SignedDuration::from_secs(60);

/// Shows a hub with all its nodes and units. With no hub named, every hub of this node.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Status {}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Overview {
    pub node: String,
    /// Where `up` serves the hub, or where this node joined it.
    pub url: Option<String>,
    /// Whether the dispatcher is running.
    pub up: Option<bool>,
    /// Whether the after-receive hook is installed.
    pub hook: Option<bool>,
    pub check: Option<String>,
    /// What is held, and why. The hub's own hold comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// This node's hubs, when none is named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hubs: Vec<HubView>,
    pub nodes: Vec<NodeView>,
    /// The 200 of each hub that were active last.
    pub units: Vec<PlacedUnit>,
    /// If there are more: the `offset` at which `units` lists the rest.
    pub next: Option<u32>,
    pub usage: Vec<Used>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct HubView {
    /// What `-R` takes for it.
    pub hub: String,
    pub url: Option<String>,
    pub up: Option<bool>,
    /// Why it cannot be shown.
    pub error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NodeView {
    pub name: String,
    /// `hub` for the hub's own, or `joined`.
    pub role: &'static str,
    /// Whether it is following the hub; null where that cannot be seen from here.
    pub up: Option<bool>,
    /// When the hub last heard from it.
    pub seen: Option<String>,
    /// The logins in its care.
    pub logins: Vec<String>,
    /// The public half of its key, its release, what its policy allows and the fields that it can enforce.
    pub profile: Profile,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct PlacedUnit {
    #[serde(flatten)]
    pub unit: UnitView,
    /// The node that takes it: in a pool, the last to claim it, or else all of them.
    pub node: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
}

impl Tool for Status {
    const SPEC: Spec = Spec::new("status", HelpGroup::See, Need::Nothing, Effect::Reads)
        .everywhere()
        .everyday()
        .on_first_page();
    type Output = Overview;

    fn run(self, call: &Call) -> Result<Overview> {
        if call.surface == Surface::Terminal && call.repository.is_none() {
            let node = Node::open()?;
            if call.named_repository(&node).is_err() && !node.repositories().is_empty() {
                return Ok(of_every_hub(call, &node));
            }
        }
        of_one_hub(call)
    }
}

fn of_one_hub(call: &Call) -> Result<Overview> {
    call.require_need(Need::Read)?;
    let (hub, shown, listed) = (call.hub()?, &call.shown(None)?, Units::default().run(call)?);
    let mut nodes = nodes(hub)?;
    // A node's policy names the host's paths and secrets, so only those who may post a run see it.
    if !call.capabilities()?.has('i') {
        nodes.iter_mut().for_each(|node| node.profile.ceiling.clear());
    }
    // What is known of a joined node comes from its wiki page.
    if call.require("ji", "read the wiki").is_err() {
        nodes.retain(|node| node.role == "hub");
    }
    let place = |view: UnitView| {
        let unit = hub.require_unit(&view.record, &view.login)?;
        let named = unit.run().map(|run| run.node.0.clone()).filter(|names| !names.is_empty());
        let node = match (named, unit.claim) {
            (Some(pool), Some(claim)) if pool.len() > 1 => vec![claim.node],
            (Some(named), _) => named,
            (None, _) => {
                nodes.iter().filter(|it| it.role == "hub").map(|it| it.name.clone()).collect()
            }
        };
        Ok(PlacedUnit { unit: view, node, hub: None })
    };
    Ok(Overview {
        node: hub.node.name().into(),
        url: hub.address(),
        up: Some(hub.dispatcher().is_there()),
        hook: (hub.link.role() == Role::Hub).then(|| is_hooked(hub)).transpose()?,
        check: hub.settings()?.check,
        holds: Rows { part: Part::Holds, shown, limit: PAGE.into(), offset: 0 }.holds(hub)?,
        hubs: Vec::new(),
        units: listed.units.into_iter().map(place).collect::<Result<_>>()?,
        next: listed.next,
        nodes,
        usage: hub.usage(shown)?,
    })
}

fn nodes(hub: &Hub) -> Result<Vec<NodeView>> {
    let is_up = hub.dispatcher().is_there();
    let (hubs_own, seen) = match (hub.link.joined(), hub.link.role()) {
        (Some(joined), _) => {
            joined.last_answer().map(|heard| (Some(heard.facts.node), heard.seen))?
        }
        (None, Role::Hub) => (Some(hub.profile(Vec::new())?), hub.seen()),
        (None, _) => Default::default(),
    };
    let now = Timestamp::from_second(hub.now()).unwrap_or_default();
    let view = |role, profile: Profile| {
        let seen = seen.get(&profile.name);
        let is_heard = seen.is_some_and(|seen| now.duration_since(*seen) < SILENT);
        NodeView {
            name: profile.name.clone(),
            role,
            up: match hub.knows_senders() {
                true if profile.name == hub.node.name() => Some(is_up),
                true if role == "joined" => Some(is_heard),
                _ => None,
            },
            seen: seen.map(|seen| format!("{seen:.0}")),
            logins: profile.logins.clone(),
            profile,
            hub: None,
        }
    };
    let joined = hub.roster()?.into_iter().map(|profile| view("joined", profile));
    Ok(hubs_own.map(|profile| view("hub", profile)).into_iter().chain(joined).collect())
}

fn of_every_hub(call: &Call, node: &Node) -> Overview {
    let mut all = Overview { node: node.name().into(), ..Overview::default() };
    for repository in node.repositories().iter().map(|path| path.display().to_string()) {
        let call = Call::new(call.table, call.surface, Some(repository.clone()), call.user.clone());
        let joined_by = call.hub().ok().and_then(|hub| hub.link.joined());
        let hub = joined_by.map_or(repository, |joined| joined.membership.url.clone());
        let (one, error) = match of_one_hub(&call) {
            Ok(one) => (one, None),
            Err(error) => (Overview::default(), Some(error.explained())),
        };
        let named = || Some(hub.clone());
        all.nodes.extend(one.nodes.into_iter().map(|it| NodeView { hub: named(), ..it }));
        all.units.extend(one.units.into_iter().map(|it| PlacedUnit { hub: named(), ..it }));
        all.holds.extend(one.holds);
        all.usage.extend(one.usage);
        all.hubs.push(HubView { hub, url: one.url, up: one.up, error });
    }
    all
}
