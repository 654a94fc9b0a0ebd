//! The edges that come from registers, precise to the lane.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Cause, Edge};
use crate::isa::{Flag, LaneMask, PhysReg};
use crate::mir::{Access, Effect, Function, Inst, Reg, RegOperand};

/// With more readers than this, an unread write is ordered like any other, to stay linear.
const MOST_READERS: usize = 8;

/// Lanes of one register that have had the same history so far.
#[derive(Clone, Default)]
struct Segment {
    lanes: LaneMask,
    writer: Option<u32>,
    readers: SmallVec<[u32; 4]>,
    /// Later writes that nothing reads. They need no order among themselves.
    clobbers: SmallVec<[u32; 2]>,
}

pub(super) struct Registers<'a> {
    function: &'a Function,
    segments: FxHashMap<Reg, SmallVec<[Segment; 1]>>,
    /// The instructions whose write of `$scc` nothing reads.
    unread_scc: FxHashSet<Inst>,
}

impl<'a> Registers<'a> {
    pub fn new(function: &'a Function, insts: &[Inst]) -> Registers<'a> {
        let mut unread_scc = FxHashSet::default();
        // Unknown until an instruction says: what follows the sequence may read it.
        let mut wanted = None;
        for &inst in insts.iter().rev() {
            let scc = || function.regs(inst).filter(|op| op.reg == PhysReg::scc().into());
            if let Some(def) = scc().find(|op| op.is_def) {
                if !wanted.unwrap_or(!def.dead) {
                    unread_scc.insert(inst);
                }
                wanted = Some(false);
            }
            if scc().any(RegOperand::reads) || function[inst].opcode.is_none() {
                wanted = Some(true);
            }
        }
        Registers { function, segments: FxHashMap::default(), unread_scc }
    }

    pub fn visit(&mut self, node: u32, inst: Inst, edges: &mut Vec<Edge>) {
        let function = self.function;
        // An undefined read is ordered too, or a def could move above it and come to life.
        let effects = function.effects(inst);
        for effect in
            effects.iter().filter(|it| matches!(it.access, Access::Read | Access::Mention))
        {
            self.read(node, effect.reg, effect.lanes, edges);
        }
        if self.hides_exec(inst) {
            for (unit, lanes) in PhysReg::exec().units() {
                self.read(node, unit.into(), lanes, edges);
            }
        }
        for Effect { access, reg, lanes, operand } in effects {
            if access == Access::Write && !function[inst].restores(operand) {
                let unread = reg == PhysReg::scc().into() && self.unread_scc.contains(&inst);
                self.write(node, reg, lanes, unread, edges);
            }
        }
    }

    /// Generic instructions such as `COPY` write only a vector register's active lanes, but do
    /// not list `$exec`.
    fn hides_exec(&self, inst: Inst) -> bool {
        let data = &self.function[inst];
        let vector = |op: &RegOperand| self.function.bank(op.reg).is_vector();
        !data.has(Flag::Valu) && !data.has(Flag::Meta) && !data.is_phi() && data.regs().any(vector)
    }

    /// The segments that make up exactly these lanes, split as needed.
    fn covering(&mut self, reg: Reg, lanes: LaneMask) -> impl Iterator<Item = &mut Segment> {
        let segments = self.segments.entry(reg).or_default();
        let mut unseen = lanes;
        for index in 0..segments.len() {
            let whole = segments[index].lanes;
            unseen &= !whole;
            if whole.overlaps(lanes) && !lanes.contains(whole) {
                segments[index].lanes = whole & lanes;
                segments.push(Segment { lanes: whole & !lanes, ..segments[index].clone() });
            }
        }
        if !unseen.is_empty() {
            segments.push(Segment { lanes: unseen, ..Segment::default() });
        }
        segments.iter_mut().filter(move |segment| segment.lanes.overlaps(lanes))
    }

    /// Follows the last write of the other half of each 32-bit part that `lanes` holds half of.
    fn join_halves(&mut self, to: u32, reg: Reg, lanes: LaneMask, edges: &mut Vec<Edge>) {
        let whole = lanes.parts().fold(lanes, |all, part| all | LaneMask::of_dwords(part, 1));
        if whole != lanes && reg.as_virtual().is_some() {
            let writers = self.covering(reg, whole & !lanes).filter_map(|segment| segment.writer);
            edges.extend(writers.map(|from| Edge { from, to, cause: Cause::Halves(reg) }));
        }
    }

    fn read(&mut self, to: u32, reg: Reg, lanes: LaneMask, edges: &mut Vec<Edge>) {
        self.join_halves(to, reg, lanes, edges);
        for segment in self.covering(reg, lanes) {
            edges.extend(segment.writer.map(|from| Edge { from, to, cause: Cause::Flow(reg) }));
            if segment.readers.last() != Some(&to) {
                segment.readers.push(to);
            }
        }
    }

    fn write(&mut self, to: u32, reg: Reg, lanes: LaneMask, unread: bool, edges: &mut Vec<Edge>) {
        self.join_halves(to, reg, lanes, edges);
        for segment in self.covering(reg, lanes) {
            let anti = |&from: &u32| Edge { from, to, cause: Cause::Anti(reg) };
            let output = |from| Edge { from, to, cause: Cause::Output(reg) };
            edges.extend(segment.readers.iter().map(anti));
            edges.extend(segment.writer.map(output));
            if unread && segment.readers.len() <= MOST_READERS {
                segment.clobbers.push(to);
            } else {
                edges.extend(segment.clobbers.drain(..).map(output));
                segment.readers.clear();
                segment.writer = Some(to);
            }
        }
    }
}
