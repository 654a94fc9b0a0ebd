//! Registers, occupancy, spills and estimated time, exactly as `benches/yardstick.py` has them.

use serde::Serialize;
use wavelog_grammar::Diagnostic;

use super::symbols::Symbols;
use super::{Assembly, Compiled, value};
use crate::cost::LOOP_WEIGHT;
use crate::driver::llvm::Toolchain;

const MEMORY_PREFIXES: &str =
    "ds_ global_ flat_ buffer_ tbuffer_ image_ scratch_ s_load s_buffer_load";

/// What llc reported for a function, and what its instructions add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Figures {
    /// With the AGPRs, as they count towards occupancy.
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    /// Zero for a function that is not an entry point.
    pub occupancy: u32,
    /// Spilled VGPRs.
    pub spills: u32,
    pub sgpr_spills: u32,
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub instructions: u32,
    pub memory: u32,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measure {
    #[serde(flatten)]
    pub figures: Figures,
    /// `None` if llvm-mca could not estimate it.
    pub time: Option<f64>,
}

/// The instruction on a line, without its comment.
pub(super) fn instruction(line: &str) -> Option<&str> {
    let code = line.split(';').next()?.strip_prefix('\t')?;
    let rest = code.trim_start_matches(|it: char| it.is_ascii_lowercase());
    (rest.starts_with('_') && rest.len() < code.len()).then(|| code.trim())
}

/// Each instruction that runs, with the loop depth of its block.
pub(super) fn instructions(body: &str) -> impl Iterator<Item = (&str, i32)> {
    let mut depth = 0;
    body.lines().filter_map(move |line| {
        let comment = line.split_once(';').map_or("", |it| it.1);
        if line.starts_with(".LBB") || line.starts_with("; %bb.") {
            depth = 0;
        }
        if comment.contains("in Loop:") || comment.contains(" Loop Header:") {
            depth = comment.rsplit_once("Depth=").and_then(|it| leading(it.1)).unwrap_or(depth);
        }
        let code = instruction(line).filter(|code| !code.starts_with("s_code_end"))?;
        Some((code, depth as i32))
    })
}

fn leading(text: &str) -> Option<u32> {
    text.trim_start().split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

impl Figures {
    /// Also says whether the counts of registers, and an entry point's occupancy, could be read.
    pub(super) fn read<'a>(
        body: &'a str,
        metadata: &'a str,
        symbols: &Symbols<'a>,
    ) -> (Figures, bool) {
        let summary = &body[body.rfind(" info:\n").unwrap_or(body.len())..];
        let listed = |key| symbols.evaluate(value(metadata, key)?);
        let noted = |key| symbols.evaluate(value(summary, key)?);
        let vgprs = listed(".vgpr_count:").or(noted("; TotalNumVgprs:")).or(noted("; NumVgprs:"));
        let sgprs = listed(".sgpr_count:").or(noted("; TotalNumSgprs:"));
        let occupancy = noted("; Occupancy:");
        let folded_spills = || {
            let stores = body.lines().filter(|line| line.ends_with("-byte Folded Spill"));
            stores.filter_map(|line| leading(line.rsplit_once(';')?.1)).sum::<u32>() / 4
        };
        let mut figures = Figures {
            vgprs: vgprs.unwrap_or(0),
            agprs: listed(".agpr_count:").or(noted("; NumAgprs:")).unwrap_or(0),
            sgprs: sgprs.unwrap_or(0),
            occupancy: occupancy.unwrap_or(0),
            spills: listed(".vgpr_spill_count:").unwrap_or_else(folded_spills),
            sgpr_spills: listed(".sgpr_spill_count:").unwrap_or(0),
            scratch_bytes: listed(".private_segment_fixed_size:")
                .or(noted("; ScratchSize:"))
                .unwrap_or(0),
            lds_bytes: noted("; LDSByteSize:").unwrap_or(0),
            ..Figures::default()
        };
        for (code, _) in instructions(body) {
            figures.instructions += 1;
            figures.memory += u32::from(MEMORY_PREFIXES.split(' ').any(|it| code.starts_with(it)));
        }
        let is_entry = body.contains("\n; Kernel info:");
        (figures, vgprs.is_some() && sgprs.is_some() && (occupancy.is_some() || !is_entry))
    }
}

/// The sum over instructions of 8^(loop depth) × (1 + stall cycles / occupancy), to one decimal.
pub(super) fn estimate(depths: &[i32], issued: &[u64], occupancy: u32) -> f64 {
    let before = std::iter::once(&0).chain(issued);
    let stalls = before.zip(issued).map(|(before, now)| now.saturating_sub(before + 1) as f64);
    let cost =
        |(depth, stall)| (LOOP_WEIGHT as f64).powi(depth) * (1.0 + stall / f64::from(occupancy));
    let time: f64 = depths.iter().copied().zip(stalls).map(cost).sum();
    // Printing rounds as the yardstick does: exactly, and a tie to even.
    format!("{time:.1}").parse().unwrap_or(time)
}

impl Assembly {
    /// A function's estimated time. The first call for each runs llvm-mca.
    pub fn time(&self, function: &Compiled, tools: &Toolchain) -> Result<f64, Diagnostic> {
        let simulate = || {
            let (code, depths): (Vec<_>, Vec<_>) = instructions(self.body(function)).unzip();
            if code.is_empty() {
                return Ok(0.0);
            }
            // A function that is called runs at its callers' occupancy, which is at least this.
            let entries = self.functions.iter().map(|it| it.figures.occupancy).filter(|&it| it > 0);
            let occupancy = function.figures.occupancy.max(entries.min().unwrap_or(1));
            Ok(estimate(&depths, &tools.issue_cycles(&self.encoding, &code)?, occupancy))
        };
        function.time.get_or_init(simulate).clone()
    }

    /// Whether an entry point has the same text here as in `other`, and so the same time.
    pub fn has_same_entry(&self, function: &Compiled, other: &Assembly) -> bool {
        other.find(&function.name).is_some_and(|theirs| {
            function.is_entry
                && theirs.figures == function.figures
                && other.body(theirs) == self.body(function)
        })
    }
}
