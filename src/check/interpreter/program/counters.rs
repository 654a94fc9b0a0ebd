//! Which wait counters an instruction counts on, and what a wait asks of them. Inline assembly is
//! read for both.

use super::Action;
use super::decode::Decoder;
use crate::check::interpreter::hash;
use crate::isa::{Flag, Target};
use crate::mir::{Function, Instruction};

/// By gfx12's names. Before that, `Load` is `vmcnt`, `Store` is `vscnt` and `Ds` is `lgkmcnt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    Load,
    Store,
    Sample,
    Bvh,
    Ds,
    Km,
    Export,
    Async,
    Tensor,
    Translation,
}

/// Accesses of one kind complete in order, and may overtake those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Traffic {
    Memory { returns: bool },
    Flat { returns: bool },
    Sample,
    Bvh,
    Lds,
    Gds,
    Scalar,
    Export,
    Async,
    Tensor,
}

impl Traffic {
    pub fn counts_on(self, counter: Counter, generation: u32) -> bool {
        use Traffic::*;
        match (counter, self) {
            (Counter::Load, Memory { returns } | Flat { returns }) => returns || generation < 10,
            (Counter::Load, Sample | Bvh) => generation < 12,
            (Counter::Store, Memory { returns } | Flat { returns }) => !returns,
            (Counter::Ds, Scalar) => generation < 12,
            (Counter::Export, Memory { returns }) => !returns && generation == 6,
            (Counter::Sample, Sample)
            | (Counter::Bvh, Bvh)
            | (Counter::Ds, Lds | Gds | Flat { .. })
            | (Counter::Km, Scalar)
            | (Counter::Export, Export | Gds)
            | (Counter::Async, Async)
            | (Counter::Tensor, Tensor)
            | (Counter::Translation, Memory { .. } | Flat { .. } | Scalar | Async) => true,
            _ => false,
        }
    }

    fn of_instruction(inst: &Instruction) -> Option<Traffic> {
        let info = inst.opcode?.info();
        let defines = |name| info.implicit_defs.iter().any(|reg| reg.name() == name);
        let returns = info.has(Flag::MayLoad) && !info.has(Flag::AtomicNoReturn);
        let has_sampler = ["ssamp", "samp"].iter().any(|name| inst.operand(name).is_some());
        let is_flat = !info.has(Flag::FlatGlobal) && !info.has(Flag::FlatScratch);
        Some(match () {
            () if defines("asynccnt") => Traffic::Async,
            () if defines("tensorcnt") => Traffic::Tensor,
            () if info.has(Flag::Export) || inst.operand("waitvdst").is_some() => Traffic::Export,
            () if info.has(Flag::Ds) && inst.immediate("gds").is_some_and(|it| it != 0) => {
                Traffic::Gds
            }
            () if info.has(Flag::Ds) => Traffic::Lds,
            () if info.has(Flag::Smem) => Traffic::Scalar,
            () if info.has(Flag::Image) && has_sampler => Traffic::Sample,
            () if info.has(Flag::Image) && inst.operand("dmask").is_none() => Traffic::Bvh,
            () if info.has(Flag::Flat) && is_flat => Traffic::Flat { returns },
            () if [Flag::Flat, Flag::Mubuf, Flag::Mtbuf, Flag::Image]
                .iter()
                .any(|&it| info.has(it)) =>
            {
                Traffic::Memory { returns }
            }
            () => return None,
        })
    }

    fn of_assembly(mnemonic: &str, operands: &str) -> Option<Traffic> {
        let has = |word| mnemonic.contains(word);
        let asks_for_result = ["glc", "sc0", "return"].iter().any(|it| operands.contains(it));
        let returns = !has("store") && (!has("atomic") || asks_for_result);
        Some(match mnemonic.split('_').next()? {
            _ if has("async") => Traffic::Async,
            "tensor" => Traffic::Tensor,
            "exp" | "export" | "lds" => Traffic::Export,
            "ds" if operands.contains("gds") => Traffic::Gds,
            "ds" => Traffic::Lds,
            "s" if has("load") || has("store") || has("atomic") => Traffic::Scalar,
            "image" if has("sample") || has("gather") => Traffic::Sample,
            "image" if has("bvh") => Traffic::Bvh,
            "flat" => Traffic::Flat { returns },
            "global" | "scratch" | "buffer" | "tbuffer" | "image" => Traffic::Memory { returns },
            _ => return None,
        })
    }
}

/// Waits until at most `count` accesses on the counter are in flight.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub counter: Counter,
    /// `None` where the text does not give a number.
    pub count: Option<usize>,
}

impl Wait {
    fn action((name, count): (&str, Option<u32>)) -> Option<Action> {
        let counter = match name {
            "vmcnt" | "loadcnt" => Counter::Load,
            "vscnt" | "storecnt" => Counter::Store,
            "lgkmcnt" | "dscnt" => Counter::Ds,
            "samplecnt" => Counter::Sample,
            "bvhcnt" => Counter::Bvh,
            "kmcnt" => Counter::Km,
            "expcnt" => Counter::Export,
            "asynccnt" => Counter::Async,
            "tensorcnt" => Counter::Tensor,
            "xcnt" => Counter::Translation,
            _ => return None,
        };
        Some(Action::Wait(Wait { counter, count: count.map(|it| it as usize) }))
    }
}

/// The waits and accesses of an instruction, in order.
pub fn counter_actions(inst: &Instruction, target: &Target) -> Vec<Action> {
    let mut actions = Vec::new();
    for line in inst.assembly().unwrap_or_default().lines() {
        actions.extend(target.waits_in_assembly(line).into_iter().filter_map(Wait::action));
        let code = line.split(';').next().and_then(|it| it.split("//").next()).unwrap_or_default();
        let mnemonic = code.split_whitespace().find(|word| !word.ends_with(':'));
        let traffic = mnemonic.and_then(|it| Traffic::of_assembly(it, code));
        actions.extend(traffic.map(|traffic| Action::Issue { traffic, key: hash::of(code) }));
    }
    if inst.has(Flag::Salu) && inst.has(Flag::SideEffects) {
        actions.extend(inst.waits(target).into_iter().filter_map(Wait::action));
    }
    let issue = |traffic| Action::Issue { traffic, key: hash::of(inst.opcode) };
    actions.extend(Traffic::of_instruction(inst).map(issue));
    actions
}

/// Whether some wait leaves accesses in flight, so that their number and order matter.
pub fn has_counted_wait(function: &Function) -> bool {
    let insts = function.insts().flat_map(|inst| function.bundle(inst));
    insts
        .flat_map(|inst| counter_actions(inst, function.target()))
        .any(|action| matches!(action, Action::Wait(wait) if wait.count != Some(0)))
}

impl Decoder<'_> {
    /// Comes before the instruction's other operations.
    pub fn count(&mut self, inst: &Instruction) {
        if self.semantics.counts_accesses {
            let actions = counter_actions(inst, self.function.target());
            actions.into_iter().for_each(|action| self.emit(action));
        }
    }
}
