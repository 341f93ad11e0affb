//! Benchmarks: ignored tests, in modules named `bench`, that `scripts/bench` runs one at a time.
//!
//! Each prints its figures and adds them to the file that `OCX2_BENCH` names. None fails on a time.

use std::io::Write;
use std::time::Instant;

use serde_json::json;

/// One side's samples, in order of size.
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub fn p95(&self) -> f64 {
        self.0[(self.0.len() * 95).div_ceil(100) - 1]
    }
}

pub fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

/// Samples each side in turn, after one round that warms them. A side gives its own figure.
pub fn interleave<const SIDES: usize>(
    rounds: usize,
    mut sides: [&mut dyn FnMut() -> f64; SIDES],
) -> [Samples; SIDES] {
    let mut samples = [const { Vec::new() }; SIDES];
    for round in 0..=rounds {
        for (side, samples) in sides.iter_mut().zip(&mut samples) {
            samples.extend(Some(side()).filter(|_| round > 0));
        }
    }
    samples.map(Samples::of)
}

/// Records one row. `most` is the target for the ratio of the medians, if there is one.
pub fn record(
    measure: &str,
    ours: &Samples,
    against: &str,
    theirs: &Samples,
    unit: &str,
    most: Option<f64>,
) {
    let side = |samples: &Samples| json!({"median": samples.median(), "p95": samples.p95()});
    let row = json!({
        "measure": measure, "against": against, "unit": unit, "most": most, "rounds": ours.0.len(),
        "ratio": ours.median() / theirs.median(), "ours": side(ours), "theirs": side(theirs),
    });
    println!("{row}");
    if let Some(path) = std::env::var_os("OCX2_BENCH") {
        writeln!(std::fs::File::options().append(true).create(true).open(path).unwrap(), "{row}")
            .unwrap();
    }
}
