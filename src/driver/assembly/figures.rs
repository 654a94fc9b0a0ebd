//! Registers, spills, resident waves and simulated time of finished functions.

use serde::Serialize;

use super::symbols::Symbols;
use super::{Assembly, Compiled, value};
use crate::cost::simulator::{HotLoop, Simulator, Waves};
use crate::cost::{Cost, DEFAULT_WORK_GROUP, Launch, Time};
use crate::isa::{Operation, Target};
use crate::mir::IrModule;

/// What llc reported for a function, and what its instructions add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Figures {
    /// With the AGPRs, as they count towards occupancy.
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    /// The waves that can be resident on a SIMD. Zero for a function that is not an entry point.
    pub occupancy: u32,
    /// What llc prints as the occupancy, which can be more.
    pub llc_occupancy: u32,
    /// Spilled VGPRs.
    pub spills: u32,
    pub sgpr_spills: u32,
    pub scratch_bytes: u32,
    /// With those that the launch adds.
    pub lds_bytes: u32,
    pub instructions: u32,
    pub memory: u32,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measure {
    #[serde(flatten)]
    pub figures: Figures,
    /// Simulated clocks of a SIMD for each wave: the geometric mean of the next two.
    pub time: f64,
    pub time_hit: f64,
    pub time_miss: f64,
}

impl Measure {
    pub fn new(figures: Figures, time: Time) -> Measure {
        Measure { figures, time: time.mean(), time_hit: time.hit, time_miss: time.miss }
    }
}

/// The instruction on a line, without its comment.
pub(super) fn instruction(line: &str) -> Option<&str> {
    let code = line.split(';').next()?.strip_prefix('\t')?;
    let rest = code.trim_start_matches(|it: char| it.is_ascii_lowercase());
    (rest.starts_with('_') && rest.len() < code.len()).then(|| code.trim())
}

/// Each instruction that runs.
pub(super) fn instructions(body: &str) -> impl Iterator<Item = &str> {
    body.lines().filter_map(instruction).filter(|code| !code.starts_with("s_code_end"))
}

fn leading(text: &str) -> Option<u32> {
    text.trim_start().split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

impl Figures {
    pub(super) fn count<'a>(&mut self, instructions: impl Iterator<Item = &'a str>) {
        for code in instructions {
            self.instructions += 1;
            let operation = Operation::of_mnemonic(code.split(' ').next().unwrap_or(code), "");
            self.memory += u32::from(matches!(operation, Operation::Memory(_)));
        }
    }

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
            llc_occupancy: occupancy.unwrap_or(0),
            spills: listed(".vgpr_spill_count:")
                .or(noted("; VGPRSpill:"))
                .unwrap_or_else(folded_spills),
            sgpr_spills: listed(".sgpr_spill_count:").or(noted("; SGPRSpill:")).unwrap_or(0),
            scratch_bytes: listed(".private_segment_fixed_size:")
                .or(noted("; ScratchSize:"))
                .unwrap_or(0),
            lds_bytes: noted("; LDSByteSize:").unwrap_or(0),
            ..Figures::default()
        };
        figures.count(instructions(body));
        let is_entry = body.contains("\n; Kernel info:");
        (figures, vgprs.is_some() && sgprs.is_some() && (occupancy.is_some() || !is_entry))
    }
}

/// The CPU with the wave size and the mode of one kernel, where its descriptor gives them.
pub(super) fn own_target(body: &str, target_id: &str, default: &Target) -> Target {
    let wave64 =
        value(body, ".amdhsa_wavefront_size32").map_or(default.wave_size() == 64, |it| it == "0");
    let cu_mode = value(body, ".amdhsa_workgroup_processor_mode") == Some("0");
    let features = [(wave64, "+wavefrontsize64"), (cu_mode, "+cumode")];
    let features: Vec<&str> = features.iter().filter(|it| it.0).map(|it| it.1).collect();
    Target::new(target_id, &features.join(",")).unwrap_or_else(|_| default.clone())
}

/// What assembly says of a launch. It has the smallest size of a group only if there is one size.
pub(super) fn own_launch(body: &str, metadata: &str, figures: &Figures) -> Launch {
    let has_trap_handler = body.contains("\t.amdhsa_kernel ");
    let largest = value(metadata, ".max_flat_workgroup_size:")
        .and_then(leading)
        .unwrap_or(DEFAULT_WORK_GROUP.1);
    let smallest = if metadata.contains(".reqd_workgroup_size:") { largest } else { 1 };
    let work_group = (smallest, largest);
    Launch { work_group, static_lds: figures.lds_bytes, dynamic_lds: 0, has_trap_handler }
}

impl Compiled {
    pub(super) fn set_launch(&mut self, launch: Launch) {
        (self.launch, self.cost) = (launch, Default::default());
        if self.figures.llc_occupancy > 0 {
            let by_sgprs = launch.waves_for_sgprs(&self.target, self.figures.sgprs);
            let allowed = self.figures.llc_occupancy.min(by_sgprs);
            self.figures.occupancy = launch.resident_waves(&self.target, allowed);
            self.figures.lds_bytes = launch.lds_bytes();
        }
    }
}

impl Assembly {
    /// Of every instruction, and of both halves of a dual-issue pair.
    pub fn mnemonics(&self) -> impl Iterator<Item = &str> {
        let halves = instructions(&self.text).flat_map(|code| code.split("::"));
        halves.filter_map(|half| half.split_whitespace().next())
    }

    /// Adds what assembly does not say: the sizes of work groups, and the LDS of each launch.
    pub fn launched(mut self, ir: &IrModule, dynamic_lds: u32) -> Assembly {
        for function in &mut self.functions {
            let stated = ir.function(function.name.trim_matches('"'));
            let launch =
                stated.map_or(function.launch, |it| Launch::new(&function.target, Some(it)));
            let static_lds = function.launch.static_lds;
            function.set_launch(Launch { static_lds, dynamic_lds, ..launch });
        }
        self
    }

    /// A function that is called runs at its callers' occupancy, which is at least the lowest.
    fn resident_waves(&self, function: &Compiled) -> u32 {
        let entries = self.functions.iter().map(|it| it.figures.occupancy).filter(|&it| it > 0);
        match function.figures.occupancy {
            0 => entries.min().unwrap_or(1),
            own => own,
        }
    }

    /// The first call for each function runs the simulator.
    pub fn cost(&self, function: &Compiled) -> Cost {
        let Compiled { target, launch, figures, .. } = function;
        *function.cost.get_or_init(|| {
            let waves = self.resident_waves(function);
            Cost::simulated(self.body(function), target, launch, waves, figures.spills)
        })
    }

    /// What a function would cost at the waves that its namesake in `other` has, if it is called.
    pub fn cost_beside(&self, function: &Compiled, other: &Assembly) -> Cost {
        let Compiled { target, launch, figures, .. } = function;
        match other.find(&function.name).filter(|_| !function.is_entry) {
            Some(theirs) => {
                let waves = other.resident_waves(theirs);
                Cost::simulated(self.body(function), target, launch, waves, figures.spills)
            }
            None => self.cost(function),
        }
    }

    /// Whether a kernel runs its callees at fewer waves than in `other`, which its own time omits.
    pub fn starves_callees(&self, function: &Compiled, other: &Assembly) -> bool {
        let theirs = other.find(&function.name).map_or(0, |it| it.figures.occupancy);
        function.figures.occupancy < theirs && self.calls(function)
    }

    pub fn measure(&self, function: &Compiled) -> Measure {
        Measure::new(function.figures, self.cost(function).time)
    }

    /// What bounds a function's hottest loop, and what that takes at `others` counts of waves.
    pub fn hot_loop(&self, function: &Compiled, others: &[u32]) -> Option<HotLoop> {
        let waves = Waves::new(&function.target, &function.launch, self.resident_waves(function));
        Simulator::new(self.body(function), &function.target).hot_loop(waves, others)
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
