//! Finds an operand that holds a value where the new code will stand.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::{Emitter, Part, Parts, Source, Stop, refuse, whole};
use crate::analysis::Facts;
use crate::analysis::values::Id;
use crate::isa::{Bank, Flag, PhysReg, Property, RegClass};
use crate::mir::{Instruction, Operand, RegOperand};

/// A constant may be in thousands of registers; only the first few are looked at.
const MAX_HOLDERS: usize = 16;

/// The registers with one def that hold each class of the e-graph, found when first needed.
#[derive(Default)]
pub struct Holders(OnceCell<Index>);

struct Index {
    by_class: FxHashMap<Id, Vec<RegOperand>>,
    /// Exec is written by hand somewhere, so dominance does not show which lanes a def filled.
    has_free_exec: bool,
}

impl Index {
    fn new(facts: &Facts<'_>) -> Index {
        let (function, values) = (facts.function(), facts.host().values());
        let mut index = Index { by_class: FxHashMap::default(), has_free_exec: false };
        for inst in facts.layout().code() {
            for (at, operand) in function[inst].operands.iter().enumerate() {
                let Some(operand) = operand.as_reg() else { continue };
                index.has_free_exec |= operand.reg.is_exec()
                    && operand.is_def
                    && !function[inst].is(Property::Structured);
                let is_fixed =
                    operand.reg.as_virtual().and_then(|reg| facts.layout().only_def(reg)).is_some();
                let is_new = if operand.is_def {
                    !operand.dead
                } else {
                    operand.sub.is_some() && !operand.undef
                };
                if let Some(value) = values.operand(inst, at).filter(|_| is_fixed && is_new) {
                    let holder = RegOperand::read(operand.reg).with_sub(operand.sub);
                    let list = index.by_class.entry(values.class(value)).or_default();
                    if list.len() < MAX_HOLDERS && !list.contains(&holder) {
                        list.push(holder);
                    }
                }
            }
        }
        index
    }
}

/// An operand of another instruction, without the flags that were true only there.
pub(super) fn reused(operand: &Operand) -> Operand {
    match operand {
        Operand::Reg(old) => {
            let undef = old.undef && !old.is_def;
            RegOperand {
                undef,
                renamable: old.renamable,
                ..RegOperand::read(old.reg).with_sub(old.sub)
            }
            .into()
        }
        other => other.clone(),
    }
}

impl Emitter<'_> {
    /// `wanted` is the class that would need no copy.
    pub(super) fn parts(
        &mut self,
        source: Source,
        wanted: Option<RegClass>,
    ) -> Result<Parts, Stop> {
        let value = match source {
            Source::Parts(parts) => return Ok(parts),
            Source::Value(value) => value,
            Source::Number(number) => {
                let bits = wanted.map_or(32, |class| class.bits().clamp(32, 64));
                let value = self.facts.host().values_mut().number(number, bits);
                return Ok(whole(Part { operand: Operand::Imm(number), value }));
            }
        };
        if let Some(operand) = self.holder(value, wanted) {
            return Ok(whole(Part { operand, value }));
        }
        let dwords = self.facts.host().values().dwords(value);
        let part = |(at, &value)| Some((at, Part { operand: self.holder(value, None)?, value }));
        let parts: Option<Parts> = (0..).zip(&dwords).map(part).collect();
        parts.map_or_else(|| refuse("no register holds one of its operands at this point"), Ok)
    }

    fn holder(&self, value: Id, wanted: Option<RegClass>) -> Option<Operand> {
        let values = self.facts.host().values();
        let holding = |id, inst: &Instruction| -> Vec<Operand> {
            let operands = inst.operands.iter().enumerate().filter(|&(at, operand)| {
                let is_plain = |reg: &RegOperand| {
                    !(reg.is_def || reg.implicit && reg.reg.as_virtual().is_some())
                };
                operand.as_reg().is_none_or(is_plain)
                    && values.operand(id, at).is_some_and(|own| values.same(own, value))
            });
            operands.map(|(_, operand)| reused(operand)).collect()
        };
        let mut near = Vec::new();
        for (at, &(id, root)) in self.roots.iter().enumerate() {
            let is_valid =
                |operand: &Operand| operand.as_reg().is_none_or(|reg| !self.is_stale(reg, at));
            near.extend(holding(id, root).into_iter().filter(is_valid));
        }
        // A root may read undefined lanes, but must not lend them to another operand.
        let has_gaps = |it: &Operand| it.as_reg().is_some_and(|reg| self.may_lack_lanes(reg));
        if near.iter().any(has_gaps) {
            let index = self.holders.0.get_or_init(|| Index::new(self.facts));
            let all = index.by_class.get(&values.class(value)).map_or(&[][..], |it| it);
            let has_better = values.constant(value).is_some()
                || all.iter().any(|it| self.is_available(it, index));
            if index.has_free_exec && all.len() > 1 {
                if !has_better {
                    let regs = near.iter_mut().filter_map(Operand::as_reg_mut);
                    regs.for_each(|it| *it = self.original(*it));
                }
                if has_better || near.iter().any(|it| *it != near[0]) {
                    near.retain(|it| !has_gaps(it));
                }
            }
        }
        let fits = |operand: &Operand| operand.as_reg().is_none_or(|reg| self.fits(reg, wanted));
        if let Some(operand) = near.iter().find(|operand| fits(operand)) {
            return Some(operand.clone());
        }
        let index = self.holders.0.get_or_init(|| Index::new(self.facts));
        let far = index.by_class.get(&values.class(value)).into_iter().flatten();
        let far = far
            .filter(|holder| self.is_available(holder, index))
            .map(|&holder| Operand::Reg(holder));
        let constant = values.constant(value).map(Operand::Imm);
        let inline = constant.clone().filter(|it| it.as_imm().is_some_and(crate::isa::is_inline));
        let all: Vec<Operand> = inline.into_iter().chain(near).chain(far).collect();
        let best = all.iter().find(|operand| fits(operand)).or(all.first()).cloned();
        best.or(constant).or_else(|| values.symbolic(value).cloned())
    }

    /// The vector register that this one is a copy of, which has all of its lanes and perhaps more.
    fn original(&self, holder: RegOperand) -> RegOperand {
        let def = |it: &RegOperand| self.facts.layout().only_def(it.reg.as_virtual()?);
        let source = |copy: &RegOperand| {
            let inst = &self.function[def(copy)?];
            let source = inst.operands.get(1)?.as_reg()?;
            let is_whole = inst.is_copy() && (copy.sub.is_none() || source.sub.is_none());
            let is_vector = self.function.bank(source.reg) != Bank::Sgpr;
            (is_whole && is_vector && def(source).is_some())
                .then(|| RegOperand::read(source.reg).with_sub(source.sub.or(copy.sub)))
        };
        // Copies in unreachable code may form a cycle.
        std::iter::successors(Some(holder), source).take(MAX_HOLDERS).last().unwrap_or(holder)
    }

    /// Whether a vector register was written under another exec than the roots have.
    fn may_lack_lanes(&self, holder: &RegOperand) -> bool {
        let layout = self.facts.layout();
        let exec_at = |inst| layout.last_write(inst, PhysReg::exec());
        let def = holder.reg.as_virtual().and_then(|reg| layout.only_def(reg));
        self.function.bank(holder.reg) != Bank::Sgpr
            && def.is_some_and(|def| {
                self.function[def].block() != Some(self.block)
                    || exec_at(def) != exec_at(self.anchor)
            })
    }

    pub(super) fn has_free_exec(&self) -> bool {
        self.holders.0.get_or_init(|| Index::new(self.facts)).has_free_exec
    }

    /// Whether one of the first so many roots writes the register, which the new code then lacks.
    pub(super) fn is_stale(&self, operand: &RegOperand, roots: usize) -> bool {
        let writers = &self.roots[..roots];
        let mut defs = writers.iter().flat_map(|(_, root)| root.regs()).filter(|it| it.is_def);
        defs.any(|def| super::registers::overlap(def.reg, operand.reg))
    }

    /// A def lower in the same block counts: the dependence graph then moves it up.
    fn is_available(&self, holder: &RegOperand, index: &Index) -> bool {
        let (layout, cfg) = (self.facts.layout(), self.facts.cfg());
        let Some(def) = holder.reg.as_virtual().and_then(|reg| layout.only_def(reg)) else {
            return false;
        };
        let Some(home) = self.function[def].block() else { return false };
        let exec_at = |inst| layout.last_write(inst, PhysReg::exec());
        let has_lanes = match self.function.bank(holder.reg) {
            // Lanes that left a loop early saw an older value of a scalar than it ends with.
            Bank::Sgpr => !cfg.leaves_loop(home, self.block),
            _ => !index.has_free_exec || home == self.block && exec_at(def) == exec_at(self.anchor),
        };
        let is_below_end = home == self.block && self.function[def].has(Flag::Terminator);
        has_lanes
            && !is_below_end
            && cfg.dominates(home, self.block)
            && !self.is_stale(holder, self.roots.len())
    }
}
