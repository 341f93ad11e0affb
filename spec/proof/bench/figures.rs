//! The recorded rows as a table and a plot, beside the file that holds them.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::text;

/// The plot's axis, in powers of ten of the ratio.
const POWERS: (i32, i32) = (-4, 2);
const LEFT: f64 = 560.0;
const PER_POWER: f64 = 56.0;

fn number(value: f64) -> String {
    let decimals =
        if value == 0.0 { 0 } else { (1.0 - value.log10().floor()).clamp(0.0, 5.0) as usize };
    format!("{value:.decimals$}")
}

fn across(ratio: f64) -> f64 {
    LEFT + (ratio.log10().clamp(POWERS.0.into(), POWERS.1.into()) - f64::from(POWERS.0)) * PER_POWER
}

#[test]
#[ignore = "scripts/bench runs it last"]
fn draw() {
    let path = PathBuf::from(std::env::var_os("OCX2_BENCH").unwrap());
    let rows: Vec<Value> = fs::read_to_string(&path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(!rows.is_empty(), "no benchmark has run");
    let mut table = "| measure | median (95th) | against | median (95th) | ratio | target |\n|---|---|---|---|---|---|\n".to_owned();
    let (mut marks, height) = (String::new(), 50 + 20 * rows.len());
    for power in POWERS.0..=POWERS.1 {
        let (ratio, x) = (10_f64.powi(power), across(10_f64.powi(power)));
        marks += &format!(
            "<path d='M{x} 24V{height}' stroke='#ddd'/><text x='{x}' y='16' text-anchor='middle'>{ratio}×</text>\n"
        );
    }
    for (place, row) in rows.iter().enumerate() {
        let side = |name: &str| {
            let figure = |which: &str| number(row[name][which].as_f64().unwrap());
            format!("{} ({}) {}", figure("median"), figure("p95"), text(&row["unit"]))
        };
        let (measure, against, ratio, most) = (
            text(&row["measure"]),
            text(&row["against"]),
            row["ratio"].as_f64().unwrap(),
            row["most"].as_f64(),
        );
        let is_miss = most.is_some_and(|most| ratio > most);
        let target = most
            .map(|most| format!("{most}×{}", if is_miss { ", **missed**" } else { "" }))
            .unwrap_or_default();
        table += &format!(
            "| {measure} | {} | {against} | {} | {}× | {target} |\n",
            side("ours"),
            side("theirs"),
            number(ratio)
        );
        let label =
            format!("{:.95}", format!("{measure} ÷ {against}").replace(['`', '<', '&'], ""));
        let (y, colour) = (40 + 20 * place, if is_miss { "#c0392b" } else { "#1f7a4d" });
        marks += &format!(
            "<text x='8' y='{}'>{label}</text><circle cx='{:.0}' cy='{y}' r='4' fill='{colour}'/>\n",
            y + 4,
            across(ratio)
        );
        marks.extend(
            most.map(|most| {
                format!("<path d='M{:.0} {}v14' stroke='#000'/>\n", across(most), y - 7)
            }),
        );
    }
    let open = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 920 {height}' font-family='sans-serif' font-size='11'>"
    );
    fs::write(
        path.with_extension("svg"),
        format!("{open}\n<rect width='100%' height='100%' fill='#fff'/>\n{marks}</svg>\n"),
    )
    .unwrap();
    fs::write(path.with_extension("md"), table).unwrap();
}
