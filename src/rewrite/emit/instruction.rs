//! One instruction of an `emit` block: its operands by name, and its memory operands.

use wavelog_grammar::rules::{self, Argument, Expr, Place};

use super::holders::reused;
use super::{Emitter, Part, Source, Stop, Variable, refuse, whole};
use crate::analysis::words;
use crate::datalog::Bindings;
use crate::isa::{Bank, Flag, Opcode};
use crate::mir::{Inst, Instruction, MemOperand, Operand, Pointer, RegOperand};

/// The arguments of one instruction, sorted by what they are for.
#[derive(Default)]
struct Arguments {
    /// By the operand's number; the opcode's results have no entry.
    given: Vec<Option<Source>>,
    inherited: Vec<Inst>,
    implicit: Vec<RegOperand>,
    /// The size of the one memory operand, which starts where the inherited instruction's does.
    bytes: Option<u64>,
    /// Or so many bytes later.
    skip: i64,
}

impl Emitter<'_> {
    pub(super) fn instruction(
        &mut self,
        targets: &[rules::Target],
        opcode: &Expr,
        arguments: &[Argument],
        bindings: &mut Bindings,
    ) -> Result<(), Stop> {
        let target = self.function.target();
        let Some(opcode) = words::opcode_of(self.word(opcode, bindings)?) else {
            return refuse("an opcode is unknown");
        };
        let (info, name) = (opcode.info(), opcode.name());
        if !target.supports(opcode) {
            return refuse(format!("{} has no {name}", target.cpu()));
        }
        if targets.len() > info.defs {
            return refuse(format!("{name} has only {} results", info.defs));
        }
        let mut arguments = self.sort_arguments(opcode, arguments, bindings)?;
        // `OPCODE(..root)` with nothing to its left keeps the root's results.
        let heir = self
            .roots
            .iter()
            .position(|(id, _)| targets.is_empty() && arguments.inherited.first() == Some(id));
        let mut uses = Vec::new();
        for (index, given) in
            std::mem::take(&mut arguments.given).into_iter().enumerate().skip(info.defs)
        {
            let source = given
                .map_or_else(|| self.default_source(opcode, index, &arguments.inherited), Ok)?;
            uses.push(self.operand(opcode, index, source)?);
        }
        self.share_scalar_bus(opcode, &mut uses)?;
        let mut operands = Vec::new();
        for index in 0..info.defs {
            let result = self.result(opcode, index, targets.get(index), &uses, bindings)?;
            operands.push(RegOperand { dead: result.dead && heir.is_none(), ..result }.into());
        }
        let reads =
            (0..info.defs).map(|_| None).chain(uses.iter().map(|part| Some(part.value))).collect();
        operands.extend(uses.into_iter().map(|part| part.operand));
        let mut inst = Instruction::with_implicit_operands(opcode, operands);
        inst.operands.extend(arguments.implicit.iter().map(|&it| Operand::Reg(it)));
        if inst.has(Flag::MayRaiseFpException)
            && self.roots.iter().all(|(_, root)| root.has_flag("nofpexcept"))
        {
            inst.flags.push("nofpexcept");
        }
        if inst.has(Flag::MayLoad) || inst.has(Flag::MayStore) {
            inst.memory = self.memory_operands(&inst, &arguments);
        }
        // In code that branches, only variables need values.
        let is_named = |target: &rules::Target| !matches!(target.place, Place::Register(_));
        if !self.branch_targets.is_empty() && heir.is_none() && !targets.iter().any(is_named) {
            self.code.push(self.draft(inst, reads, &[]));
            return Ok(());
        }
        let results = self.push(inst, reads);
        if let Some(root) = heir {
            let result = |(index, part): (usize, &Part)| {
                (Variable::Result(root, index), whole(part.clone()))
            };
            self.variables.extend(results.iter().enumerate().map(result));
        }
        for (target, part) in targets.iter().zip(results) {
            if is_named(target) {
                self.assign(target, whole(part), bindings)?;
            }
        }
        Ok(())
    }

    fn sort_arguments(
        &mut self,
        opcode: Opcode,
        list: &[Argument],
        bindings: &mut Bindings,
    ) -> Result<Arguments, Stop> {
        let info = opcode.info();
        let mut sorted = Arguments::default();
        sorted.given.resize_with(info.operands.len(), || None);
        let mut next = info.defs;
        for argument in list {
            match argument {
                Argument::Inherit(inst) => {
                    sorted.inherited.push(words::inst_of(self.word(inst, bindings)?))
                }
                Argument::Named(name, operand) => {
                    match (info.operand_index(name), self.source(operand, bindings)?) {
                        (Some(index), source) => sorted.given[index] = Some(source),
                        (None, Source::Number(bytes @ 1..=4096)) if name == "bytes" => {
                            sorted.bytes = Some(bytes as u64)
                        }
                        (None, Source::Number(skip @ 0..4096)) if name == "skip" => {
                            sorted.skip = skip
                        }
                        _ => return refuse(format!("{} has no operand `{name}`", opcode.name())),
                    }
                }
                Argument::Positional(operand) => {
                    if next == sorted.given.len() && info.has(Flag::Variadic) {
                        sorted.given.push(None);
                    }
                    let source = self.source(operand, bindings)?;
                    let Some(slot) = sorted.given.get_mut(next) else {
                        return refuse(format!("{} has too many operands", opcode.name()));
                    };
                    (*slot, next) = (Some(source), next + 1);
                }
                Argument::Implicit(operand) | Argument::ImplicitDef(operand) => {
                    let source = self.source(operand, bindings)?;
                    let parts = self.parts(source, None)?;
                    let is_def = matches!(argument, Argument::ImplicitDef(_));
                    let reg = self.in_register(parts, None)?.operand.as_reg().copied();
                    self.targets.extend(reg.filter(|_| is_def).and_then(|it| it.reg.as_physical()));
                    sorted
                        .implicit
                        .extend(reg.map(|reg| RegOperand { is_def, ..reg.as_implicit() }));
                }
            }
        }
        Ok(sorted)
    }

    /// An operand that the rule leaves out comes from `..inst`, or is 0 if it is a plain field.
    fn default_source(
        &self,
        opcode: Opcode,
        index: usize,
        inherited: &[Inst],
    ) -> Result<Source, Stop> {
        let (host, wanted) = (self.facts.host(), &opcode.info().operands[index]);
        for &donor in inherited {
            let found = host.with(words::inst_word(donor), |inst| {
                let same_place = (inst.opcode == Some(opcode)).then_some(index);
                let at = same_place.or_else(|| inst.opcode?.info().operand_index(wanted.name))?;
                Some(Part {
                    operand: reused(inst.operands.get(at)?),
                    value: host.values().operand(donor, at)?,
                })
            });
            let root = self.roots.iter().position(|&(id, _)| id == donor);
            let is_valid = |reg| root.is_some_and(|root| !self.is_stale(reg, root));
            match found {
                Some(part) if part.operand.as_reg().is_none_or(is_valid) => {
                    return Ok(Source::Parts(whole(part)));
                }
                Some(part) => return Ok(Source::Value(part.value)),
                None => {}
            }
        }
        match self.function.target().operand_class(opcode, index) {
            None if wanted.accepts_immediate => Ok(Source::Number(0)),
            _ => refuse(format!("its `emit` gives {} no operand `{}`", opcode.name(), wanted.name)),
        }
    }

    fn result(
        &mut self,
        opcode: Opcode,
        index: usize,
        target: Option<&rules::Target>,
        uses: &[Part],
        bindings: &mut Bindings,
    ) -> Result<RegOperand, Stop> {
        let allowed = self.function.target().operand_class(opcode, index);
        let stated = target.map(|it| self.stated_class(it, bindings)).transpose()?.flatten();
        let mut result = match (target.map(|it| &it.place), stated) {
            (Some(Place::Register(reg)), _) => {
                RegOperand::write(self.physical_target(reg, bindings)?)
            }
            (_, Some(class)) => self.fresh_of(class),
            _ => {
                // A load may fill VGPRs or AGPRs, and a copy anything: follow what was there.
                let old = self.roots.iter().find_map(|(_, root)| root.results().next());
                let source = uses.first().and_then(|part| part.operand.as_reg());
                let model = if allowed.is_some() { old } else { source.or(old) };
                let bank = model.map_or(Bank::Vgpr, |it| self.bank(it.reg));
                let bits = allowed.map(|class| class.bits()).or(model.map(|it| self.bits(it)));
                self.fresh(allowed, bank, bits.unwrap_or(32).div_ceil(32))?
            }
        };
        if !self.fits(&result, allowed) {
            return refuse(format!("{} cannot write a register of that class", opcode.name()));
        }
        result.early_clobber = opcode.info().operands[index].early_clobber;
        result.dead = target.is_none_or(|it| matches!(it.place, Place::Discard));
        Ok(result)
    }

    /// Those of the roots that do the same kind of access, or one that is true of them all.
    fn memory_operands(&self, inst: &Instruction, arguments: &Arguments) -> Vec<MemOperand> {
        let is_alike = |it: &&MemOperand| {
            it.load && inst.has(Flag::MayLoad) || it.store && inst.has(Flag::MayStore)
        };
        let all = || self.roots.iter().flat_map(|(_, root)| &root.memory).filter(is_alike);
        let donor = self.roots.iter().find(|(id, _)| arguments.inherited.first() == Some(id));
        let first = donor.and_then(|(_, root)| root.memory.first());
        let (Some(bytes), Some(first)) = (arguments.bytes, first) else {
            return all().cloned().collect();
        };
        let mut merged = first.clone();
        merged.resize(bytes);
        merged.offset += arguments.skip;
        for other in all() {
            merged.volatile |= other.volatile;
            merged.invariant &= other.invariant;
            merged.dereferenceable &= other.dereferenceable;
            merged.non_temporal &= other.non_temporal;
            merged.target_flags.retain(|flag| other.target_flags.contains(flag));
            merged.metadata.retain(|node| other.metadata.contains(node) && &*node.0 != "!range");
            let object = |it: &MemOperand| self.facts.host().object_behind(&it.pointer);
            let is_elsewhere = other.address_space != merged.address_space;
            // An IR pointer would put its own address space back, and would claim that all of the
            // access lies in its object. Neighbours in LDS may be two objects.
            if is_elsewhere || object(other) != object(first) {
                (merged.base_alignment, merged.offset) = (merged.alignment(), 0);
                merged.pointer = Pointer::Unknown;
            }
            if is_elsewhere {
                merged.address_space = 0;
            }
        }
        // llc makes a store wait for a scalar load only if both name the same pointer.
        let mut operands = vec![merged];
        for part in all().filter(|it| self.facts.host().is_overwritten(&it.pointer)) {
            if operands.iter().all(|it| it.pointer != part.pointer) {
                operands.push(part.clone());
            }
        }
        operands
    }
}
