//! Finds a wait that is too short, where a pass has added, changed or removed waits.
//!
//! Each run is replayed with its counters. The second function may not use a register before its
//! load has completed, unless the first is as careless and so still awaits its waits. Even then, a
//! wait that stands right before the use must suffice. Nor may a store be in flight at a
//! barrier where the first function had completed it, with a wait.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::difference::{Difference, Kind};
use crate::check::interpreter::program::{
    Action, Counter, Program, Traffic, counter_actions, role, upkeep,
};
use crate::check::interpreter::trace::Trace;
use crate::isa::meaning::{Role, Upkeep};
use crate::isa::{Flag, LaneMask};
use crate::mir::{Function, Inst, Instruction, Reg};

/// Each with the first generation that has it.
const COUNTERS: [(Counter, u32); 6] = [
    (Counter::Load, 6),
    (Counter::Ds, 6),
    (Counter::Store, 10),
    (Counter::Sample, 12),
    (Counter::Bvh, 12),
    (Counter::Km, 12),
];
/// A wave stops rather than have more in flight on one counter.
const CAPACITY: usize = 63;

struct Pending {
    inst: Inst,
    traffic: Traffic,
    results: SmallVec<[(Reg, LaneMask); 4]>,
    is_store: bool,
}

#[derive(Clone, Copy)]
struct EarlyUse {
    user: Inst,
    load: Inst,
    reg: Reg,
    /// Whether a wait on the load's counter stands right before it.
    follows_wait: bool,
}

#[derive(Default)]
struct Replay {
    queues: BTreeMap<Counter, Vec<Pending>>,
    /// The counters of the waits since the last other instruction.
    waited: Vec<Counter>,
    early: Vec<EarlyUse>,
    /// Each barrier, and a store that was in flight there.
    barriers: Vec<(Inst, Option<Inst>)>,
}

impl Replay {
    fn of(program: &Program, trace: &Trace) -> Replay {
        let (function, mut replay) = (program.function, Replay::default());
        for visit in &trace.visits {
            for &inst in function[program.blocks[visit.block].block].insts() {
                let members = std::iter::once(inst).chain(function[inst].bundled.iter().copied());
                members
                    .filter(|&it| role(&function[it]) != Role::Inert)
                    .for_each(|it| replay.step(function, it));
            }
        }
        replay
    }

    fn step(&mut self, function: &Function, id: Inst) {
        let mut inst = function[id].clone();
        inst.drop_liveness_operands();
        let actions = counter_actions(&inst, function.target());
        if upkeep(&inst) != Some(Upkeep::Wait) && !inst.has(Flag::Meta) {
            self.look_for_early_use(function, id, &inst, &actions);
            self.waited.clear();
        }
        if role(&inst) == Role::Barrier {
            let store = self.queues.values().flatten().find(|it| it.is_store);
            self.barriers.push((id, store.map(|it| it.inst)));
        } else if inst.has(Flag::Call) {
            self.queues.clear();
        }
        for action in actions {
            match action {
                Action::Wait(wait) => self.wait(wait.counter, wait.count.unwrap_or(0)),
                Action::Issue { traffic, .. } => self.issue(function, id, &inst, traffic),
                _ => {}
            }
        }
    }

    fn look_for_early_use(
        &mut self,
        function: &Function,
        id: Inst,
        inst: &Instruction,
        actions: &[Action],
    ) {
        let is_load = inst.has(Flag::MayLoad);
        let lands_later = |pending: &Pending| {
            let is_alike = |it: &Action| matches!(*it, Action::Issue { traffic, .. } if traffic == pending.traffic);
            pending.traffic != Traffic::Scalar && actions.iter().any(is_alike)
        };
        let result = inst.results().next().map(|it| it.reg);
        for operand in inst.regs().filter(|it| it.is_def || it.reads()) {
            // A load of one half names its result as a source too.
            let only_writes = operand.is_def
                || is_load && inst.operand("vdst_in").is_some() && Some(operand.reg) == result;
            for (reg, lanes) in function.units(operand) {
                for (counter, queue) in &self.queues {
                    let fills = |it: &&Pending| {
                        it.results.iter().any(|it| it.0 == reg && it.1.overlaps(lanes))
                    };
                    if let Some(load) =
                        queue.iter().filter(fills).find(|it| !(only_writes && lands_later(it)))
                    {
                        let follows_wait = self.waited.contains(counter);
                        self.early.push(EarlyUse { user: id, load: load.inst, reg, follows_wait });
                    }
                }
            }
        }
    }

    /// Scalar loads complete in any order, and all others in the order of their counter.
    fn wait(&mut self, counter: Counter, count: usize) {
        self.waited.push(counter);
        let queue = self.queues.entry(counter).or_default();
        let mut behind = queue.iter().filter(|it| it.traffic != Traffic::Scalar).count();
        queue.retain(|pending| {
            behind -= usize::from(pending.traffic != Traffic::Scalar);
            count > 0 && (pending.traffic == Traffic::Scalar || behind < count)
        });
    }

    fn issue(&mut self, function: &Function, id: Inst, inst: &Instruction, traffic: Traffic) {
        let generation = function.target().generation();
        // Before gfx9 all global accesses are flat, and rightly do not wait for LDS.
        let is_global = generation < 9 && matches!(traffic, Traffic::Flat { .. });
        let counts =
            |it: &Counter| traffic.counts_on(*it, generation) && !(is_global && *it == Counter::Ds);
        for counter in
            COUNTERS.into_iter().filter(|it| generation >= it.1).map(|it| it.0).filter(counts)
        {
            let queue = self.queues.entry(counter).or_default();
            queue.push(Pending {
                inst: id,
                traffic,
                results: inst.results().flat_map(|it| function.units(it)).collect(),
                is_store: counter == Counter::Store
                    || traffic == Traffic::Lds && inst.has(Flag::MayStore),
            });
            queue.drain(..queue.len().saturating_sub(CAPACITY));
        }
    }
}

pub fn too_short(programs: &[Program; 2], traces: [&Trace; 2]) -> Option<Difference> {
    let [before, after] = [0, 1].map(|side| Replay::of(&programs[side], traces[side]));
    let (ours, theirs) = (programs[0].function, programs[1].function);
    let had_waits = ours.insts().any(|it| upkeep(&ours[it]) == Some(Upkeep::Wait));
    let needs_all = match ours.is_allocated() && had_waits {
        true => before.early.is_empty(),
        false => theirs.is_finished(),
    };
    // A wait that was too short in the first function is not the second's doing.
    let excused: FxHashSet<_> =
        before.early.iter().filter(|it| it.follows_wait).map(|it| ours[it.user].opcode).collect();
    let is_fault =
        |it: &&EarlyUse| needs_all || it.follows_wait && !excused.contains(&theirs[it.user].opcode);
    if let Some(&EarlyUse { user, load, reg, .. }) = after.early.iter().find(is_fault) {
        return Some(Difference {
            ops: [None; 2],
            kind: Kind::InFlight { user, access: load, reg: Some(reg) },
        });
    }
    let mut barriers = before
        .barriers
        .iter()
        .zip(&after.barriers)
        .filter(|_| needs_all && had_waits && ours.is_allocated());
    let (user, access) = barriers
        .find_map(|(ours, theirs)| Some(theirs.0).zip(theirs.1).filter(|_| ours.1.is_none()))?;
    Some(Difference { ops: [None; 2], kind: Kind::InFlight { user, access, reg: None } })
}
