//! The live ranges of a function's vector registers, 32 bits at a time.
//!
//! The nth instruction reads at time 2n and writes at time 2n + 1.

use smallvec::SmallVec;
use wavelog_grammar::Diagnostic;

use crate::analysis::Facts;
use crate::cost::dual::{Half, Part};
use crate::cost::{DownwardTracker, Meter, loop_weight};
use crate::isa::LaneMask;
use crate::mir::{Function, Inst, Reg, RegOperand, VReg};

/// One part of a register is live from `start` until just before `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub part: u32,
    pub start: u32,
    pub end: u32,
}

/// A copy disappears if this register starts `offset` after `other`.
#[derive(Clone, Copy)]
pub struct Affinity {
    pub other: VReg,
    pub offset: i32,
    pub weight: u64,
}

/// Two instructions become one only if, among other things, this register does not start `offset`
/// after `other`, counting modulo `banks`.
#[derive(Clone, Copy)]
pub struct Aversion {
    pub other: VReg,
    pub offset: u32,
    pub banks: u32,
    pub weight: u64,
}

#[derive(Clone, Default)]
pub struct Range {
    pub aversions: Vec<Aversion>,
    pub segments: SmallVec<[Segment; 2]>,
    pub affinities: Vec<Affinity>,
    /// Segments that have not ended yet, while the ranges are being built.
    open: SmallVec<[Segment; 1]>,
}

pub struct Ranges {
    /// By virtual register.
    pub all: Vec<Range>,
    /// The arguments: a VGPR's number, the time of the copy that reads it, and the register and
    /// part that it is copied to.
    pub arguments: Vec<(u32, u32, VReg, u32)>,
}

impl Ranges {
    /// `function` is that of `facts` in another order. `None` if it names physical vector
    /// registers other than by copying its arguments.
    pub fn new(facts: &Facts<'_>, function: &Function) -> Result<Option<Ranges>, Diagnostic> {
        let (liveness, meter) = (facts.liveness()?, Meter::new(function));
        let mut ranges =
            Ranges { all: vec![Range::default(); function.vreg_count()], arguments: Vec::new() };
        let mut now = 0;
        for &block in function.layout() {
            let (live_in, live_out) = (liveness.live_in(block), liveness.live_out(block));
            let vectors = |lanes: &'_ [(Reg, LaneMask)]| -> Vec<(VReg, LaneMask)> {
                let lanes = lanes.iter().filter(|it| function.bank(it.0).is_vector());
                lanes.filter_map(|&(reg, lanes)| Some((reg.as_virtual()?, lanes))).collect()
            };
            vectors(live_in).into_iter().for_each(|(reg, lanes)| ranges.open(reg, lanes, now));
            let mut tracker =
                DownwardTracker::new(meter, function[block].insts(), live_in, live_out);
            let (weight, mut single) = (loop_weight(facts.cfg().loop_depth(block)), None);
            while let Some((inst, _)) = tracker.advance() {
                let operands =
                    || function.regs(inst).filter(|op| function.bank(op.reg).is_vector());
                let is_entry = function.layout().first() == Some(&block);
                for operand in operands() {
                    let Reg::Virtual(reg) = operand.reg else {
                        if is_entry && function[inst].is_copy() && !operand.is_def {
                            continue;
                        }
                        return Ok(None);
                    };
                    let lanes = function.lanes(operand);
                    if operand.is_def {
                        ranges.open(reg, lanes, now + u32::from(!operand.early_clobber));
                        ranges.extend(reg, lanes, now + 2);
                    } else if operand.reads() {
                        ranges.extend(reg, lanes, now + 1);
                    }
                }
                for reg in operands().filter_map(|op| op.reg.as_virtual()) {
                    ranges.close_all_but(reg, tracker.live().lanes(reg.into()));
                }
                ranges.note_copy(function, inst, now, weight);
                single = ranges.note_pair(function, inst, single, weight);
                now += 2;
            }
            for (reg, lanes) in vectors(live_out) {
                ranges.extend(reg, lanes, now);
                ranges.close_all_but(reg, LaneMask::NONE);
            }
        }
        ranges.all.iter_mut().for_each(Range::tidy);
        Ok(Some(ranges))
    }

    fn open(&mut self, reg: VReg, lanes: LaneMask, start: u32) {
        let range = &mut self.all[reg.index()];
        for part in lanes.parts() {
            if !range.open.iter().any(|open| open.part == part) {
                range.open.push(Segment { part, start, end: start });
            }
        }
    }

    fn extend(&mut self, reg: VReg, lanes: LaneMask, end: u32) {
        let open = self.all[reg.index()].open.iter_mut();
        open.filter(|open| lanes.overlaps(LaneMask::of_dwords(open.part, 1)))
            .for_each(|open| open.end = open.end.max(end));
    }

    fn close_all_but(&mut self, reg: VReg, live: LaneMask) {
        let Range { open, segments, .. } = &mut self.all[reg.index()];
        open.retain(|open| {
            let lives = live.overlaps(LaneMask::of_dwords(open.part, 1));
            // A range that goes on in the next block is one segment.
            let previous = segments
                .iter_mut()
                .rev()
                .take(32)
                .find(|it| it.part == open.part && it.end >= open.start);
            match previous {
                _ if lives => {}
                Some(previous) => previous.end = open.end,
                None => segments.push(*open),
            }
            lives
        });
    }

    /// Returns the instruction's half if the next one could be joined with it.
    fn note_pair(
        &mut self,
        function: &Function,
        inst: Inst,
        single: Option<Half>,
        weight: u64,
    ) -> Option<Half> {
        let half = Half::of(function, inst)?;
        let depends = |first: &Half| half.sources.contains(&Some(first.result));
        let Some(first) = single.filter(|first| first.suits(&half) && !depends(first)) else {
            return Some(half);
        };
        let mut keep_apart = |a: Part, b: Part, banks: u32| {
            for ((own, part), (other, other_part)) in [(a, b), (b, a)] {
                let offset = other_part.wrapping_sub(part) % banks;
                self.all[own.index()].aversions.push(Aversion { other, offset, banks, weight });
            }
        };
        keep_apart(first.result, half.result, 2);
        for (a, b) in first.rival_sources(&half) {
            keep_apart(a, b, 4);
        }
        None
    }

    fn note_copy(&mut self, function: &Function, inst: Inst, now: u32, weight: u64) {
        let mut operands = function[inst].regs().filter(|op| function.bank(op.reg).is_vector());
        let Some((to, from)) =
            operands.next().zip(operands.next()).filter(|_| function[inst].is_copy())
        else {
            return;
        };
        let first = |operand: &RegOperand| function.lanes(operand).parts().next().unwrap_or(0);
        match (to.reg, from.reg) {
            (Reg::Virtual(a), Reg::Virtual(b)) if a != b => {
                let offset = first(from) as i32 - first(to) as i32;
                let weight = weight * u64::from(function.lanes(to).dwords());
                self.all[a.index()].affinities.push(Affinity { other: b, offset, weight });
                self.all[b.index()].affinities.push(Affinity { other: a, offset: -offset, weight });
            }
            (Reg::Virtual(reg), Reg::Physical(argument)) => {
                let numbers = argument.units().filter_map(|(unit, _)| unit.number());
                self.arguments.extend(
                    numbers.zip(first(to)..).map(|(number, part)| (number, now, reg, part)),
                );
            }
            _ => {}
        }
    }
}

impl Range {
    fn tidy(&mut self) {
        self.segments.retain(|segment| segment.start < segment.end);
    }

    pub fn start(&self) -> u32 {
        self.segments.iter().map(|segment| segment.start).min().unwrap_or(0)
    }

    /// Registers times instructions.
    pub fn area(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.end - segment.start)).sum()
    }
}
