//! What a process spent, by the proxy's count and by the process's own.

use ocx2_protocol::run::Run;
use ocx2_runners::Usage;
use serde_json::{Map, Value};

use crate::base::files;
use crate::hub::unit_folder::UnitFolder;
use crate::node::policy::Price;
use crate::proxy::Traffic;

/// The usage of a process that has ended. The proxy sees each answer of the service `model` exactly
/// once, those for subagents included, so what that service stated is final. The program's own
/// count is used if it bypassed the proxy or the service left some answer's usage out. Only the
/// program knows the cost.
pub(crate) fn whole(run: &Run, traffic: &Traffic, own: &Usage) -> Usage {
    let (stated, guessed) = ((traffic.input_tokens, traffic.output_tokens), traffic.guessed_tokens);
    let is_final =
        run.sandbox.services.contains_key("model") && stated != (0, 0) && guessed == (0, 0);
    let mut usage = own.clone();
    for (name, stated, guessed) in
        [("input_tokens", stated.0, guessed.0), ("output_tokens", stated.1, guessed.1)]
    {
        if is_final || own.get(name).is_none_or(|own| *own <= stated as f64) {
            usage.insert(name.into(), stated.saturating_add(guessed) as f64);
        }
    }
    usage.retain(|_, used| *used > 0.0);
    usage
}

/// What the proxy has counted of a process that is still running.
pub(super) fn so_far(traffic: &Traffic) -> Usage {
    let input = traffic.input_tokens.saturating_add(traffic.guessed_tokens.0);
    let output = traffic.output_tokens.saturating_add(traffic.guessed_tokens.1);
    [("input_tokens".into(), input as f64), ("output_tokens".into(), output as f64)].into()
}

/// Gives tokens a cost, if the program stated none and the node's policy has their price.
pub(crate) fn priced(mut usage: Usage, price: Option<Price>) -> Usage {
    let used = |name| usage.get(name).copied().unwrap_or(0.0);
    let (input, output) = (used("input_tokens"), used("output_tokens"));
    if let Some(price) = price.filter(|_| input + output > 0.0) {
        let cost = (input * price.input + output * price.output) / 1e6;
        usage.entry("cost_usd".into()).or_insert(cost);
    }
    usage
}

/// Keeps a turn's usage where recovery finds it, in case the session is killed before it reports.
pub(crate) fn note(unit_folder: &UnitFolder, usage: &Usage) {
    if !usage.is_empty()
        && let Err(error) = files::write_cached(&unit_folder.usage_note(), usage)
    {
        tracing::warn!("{}", error.explained());
    }
}

/// The usage that the last turn noted, as a report holds it.
pub(crate) fn noted(unit_folder: &UnitFolder) -> Map<String, Value> {
    reported(&files::read_cached(&unit_folder.usage_note()).unwrap_or_default())
}

/// Usage as a report holds it: whole numbers of tokens, and a cost to the millionth.
pub(crate) fn reported(usage: &Usage) -> Map<String, Value> {
    let number = |used: f64| {
        if used.fract() == 0.0 {
            Value::from(used as u64)
        } else {
            Value::from((used * 1e6).round() / 1e6)
        }
    };
    usage.iter().map(|(name, used)| (name.clone(), number(*used))).collect()
}
