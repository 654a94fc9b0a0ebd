//! What `compile` says of its result.

use super::{count, printable};
use crate::assembly::Figures;
use crate::compile::Verdict;

/// Such as `4 waves, 128 VGPRs, 0 spills`.
pub fn allocation(figures: &Figures) -> String {
    let waves = (figures.occupancy > 0).then(|| count(figures.occupancy, "wave"));
    let rest = [count(figures.vgprs, "VGPR"), count(figures.spills, "spill")];
    waves.into_iter().chain(rest).collect::<Vec<_>>().join(", ")
}

/// Such as `, estimated time -3.2%`; nothing where either time is unknown.
pub fn time_change(new: Option<f64>, old: Option<f64>) -> String {
    let ratio = new.zip(old.filter(|&old| old > 0.0)).map(|(new, old)| new / old);
    ratio.map_or(String::new(), |it| format!(", estimated time {:+.1}%", (it - 1.0) * 100.0))
}

/// A line for each function.
pub fn verdicts(verdicts: &[Verdict]) -> String {
    let line = |Verdict { name, fallback, result, llc }: &Verdict| {
        let (ours, theirs) = (allocation(&result.figures), allocation(&llc.figures));
        match fallback {
            Some(why) => format!("{name}: kept llc's result ({theirs}), as {why}\n"),
            None => {
                format!("{name}: {ours}{} (llc: {theirs})\n", time_change(result.time, llc.time))
            }
        }
    };
    printable(&verdicts.iter().map(line).collect::<String>())
}
