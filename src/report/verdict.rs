//! One-line accounts of finished kernels: what `compile` chose, and what advice would bring.

use super::{count, demangled, printable};
use crate::driver::assembly::Figures;
use crate::driver::compile::Selection;
use crate::report::advice::Advice;

/// Such as `4 waves, 128 VGPRs, 0 spills`.
fn allocation(figures: &Figures) -> String {
    let waves = (figures.occupancy > 0).then(|| count(figures.occupancy, "wave"));
    let rest = [count(figures.vgprs, "VGPR"), count(figures.spills, "spill")];
    waves.into_iter().chain(rest).collect::<Vec<_>>().join(", ")
}

/// Such as `, time -3.2%`.
fn time_change(new: f64, old: f64) -> String {
    if old > 0.0 { format!(", time {:+.1}%", (new / old - 1.0) * 100.0) } else { String::new() }
}

/// What a function got, beside llc's result.
pub fn verdict(Selection { name, fallback, result, llc, .. }: &Selection) -> String {
    let (name, theirs) = (demangled(name), allocation(&llc.figures));
    printable(&match fallback {
        Some(why) => format!("{name}: kept llc's result ({theirs}), as {why}"),
        None => {
            let (ours, change) = (allocation(&result.figures), time_change(result.time, llc.time));
            format!("{name}: {ours}{change} (llc: {theirs})")
        }
    })
}

pub fn verdicts(verdicts: &[Selection]) -> String {
    verdicts.iter().map(|it| verdict(it) + "\n").collect()
}

pub fn advice(advice: &Advice) -> String {
    match advice {
        Advice::Schedule { result, llc_time } => {
            let change = time_change(result.time, *llc_time);
            format!("wavelog compile: {}{change}", allocation(&result.figures))
        }
        Advice::NoBetterSchedule(why) => format!("wavelog compile: keeps llc's result, as {why}"),
        Advice::Attribute { key, value, result, llc_time } => {
            let change = time_change(result.time, *llc_time);
            format!("{key}={value}: {}{change}", allocation(&result.figures))
        }
        Advice::Restrict { arguments, figures, llc_memory } => format!(
            "restrict on {}: {} in place of {llc_memory}, {}",
            arguments.join(", "),
            count(figures.memory, "memory instruction"),
            allocation(figures)
        ),
        Advice::NoUsefulRestrict => "restrict on every pointer: frees no merge".to_owned(),
    }
}
