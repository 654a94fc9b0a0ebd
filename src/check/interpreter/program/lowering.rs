//! What it takes for a function to mean the same before and after LLVM's later passes.
//!
//! - Waits, fences and cache controls come and go, so they are no events. A barrier makes stores
//!   visible only where the first function has a fence beside it.
//! - A spill slot is a register, until the spill becomes an access to scratch.
//! - A symbol has one address, however it is reached from the program counter.
//! - Calls and returns show the VGPRs that they pass, and nothing of the stack.

use std::borrow::Cow;

use super::decode::{Decoder, role};
use super::{Action, Effect, Opaque, Place, Reach, Source};
use crate::check::interpreter::hash;
use crate::isa::Flag;
use crate::isa::meaning::{Role, Upkeep};
use crate::mir::{Function, Inst, Instruction, Operand};

/// `s_sendmsg`'s way to give the VGPRs back early, from gfx11.
const DEALLOCATE: i64 = 3;
/// LLVM's number for the ordering `release`. The stronger ones follow it.
const RELEASE: i64 = 5;

pub fn upkeep(inst: &Instruction) -> Option<Upkeep> {
    Upkeep::of(inst.opcode?)
}

/// The fences above and below a barrier, each with no access between.
fn fences_beside(function: &Function, barrier: Inst) -> [Vec<&Instruction>; 2] {
    let insts = function[barrier].block().map_or(&[][..], |block| function[block].insts());
    let (above, below) = insts.split_at(insts.iter().position(|&it| it == barrier).unwrap_or(0));
    let near = |side: &mut dyn Iterator<Item = &Inst>| {
        let side = side
            .map(|&it| &function[it])
            .take_while(|it| !it.has(Flag::MayLoad) && !it.has(Flag::MayStore));
        side.filter(|it| upkeep(it) == Some(Upkeep::Fence)).collect()
    };
    [near(&mut above.iter().rev()), near(&mut below.iter())]
}

/// Whether a fence above the barrier has earlier stores into LDS complete for the work group.
pub fn releases_lds_first(function: &Function, barrier: Inst) -> bool {
    let ir = function.ir_module();
    // Other waves are beyond the scopes `singlethread` and `wavefront`, whose numbers vary.
    let has_narrow_scope = function.ir().is_none_or(|it| {
        ["singlethread", "wavefront"]
            .iter()
            .any(|scope| it.text.contains(&format!("fence syncscope(\"{scope}")))
            || it.text.contains("one-as\"")
    });
    let releases = |fence: &&Instruction| {
        let spaces = fence.attachments.iter().find_map(|it| it.strip_prefix("mmra"));
        let covers_lds = spaces
            .is_none_or(|node| ir.metadata(node.trim()).is_some_and(|it| it.contains("\"local\"")));
        covers_lds
            && fence.operands.first().and_then(Operand::as_imm).is_some_and(|it| it >= RELEASE)
    };
    !has_narrow_scope && fences_beside(function, barrier)[0].iter().any(releases)
}

pub fn fences(function: &Function) -> impl Iterator<Item = &Instruction> {
    function
        .insts()
        .flat_map(|inst| function.bundle(inst))
        .filter(|it| upkeep(it) == Some(Upkeep::Fence))
}

impl Decoder<'_> {
    /// The instruction without the operands and flags that only speak to the compiler.
    pub fn as_it_runs<'i>(&self, inst: &'i Instruction) -> Cow<'i, Instruction> {
        let declared = inst.opcode.map(|it| it.info());
        let count =
            declared.map(|it| it.operands.len() + it.implicit_defs.len() + it.implicit_uses.len());
        let is_plain = count == Some(inst.operands.len()) && !inst.regs().any(|it| it.undef);
        if !self.semantics.is_lowering || is_plain {
            return Cow::Borrowed(inst);
        }
        let mut inst = inst.clone();
        inst.drop_liveness_operands();
        for operand in inst.regs_mut().filter(|it| it.reg.as_physical().is_some()) {
            operand.undef &= !self.semantics.is_literal;
        }
        Cow::Owned(inst)
    }

    /// `None` for an instruction that lowering has no bearing on.
    pub fn lowered(&mut self, inst: &Instruction) -> Option<()> {
        let semantics = self.semantics;
        if semantics.ignores_waits && upkeep(inst) == Some(Upkeep::Wait) {
            return Some(());
        }
        let generation = self.function.target().generation();
        match role(inst) {
            _ if !semantics.is_lowering => return None,
            _ if upkeep(inst).is_some() || self.stands_in_for_preload(inst) => {}
            Role::Message if generation >= 11 && inst.immediate("simm16") == Some(DEALLOCATE) => {}
            Role::ImplicitDef
                if semantics.is_literal && inst.regs().all(|it| it.reg.as_physical().is_some()) => {
            }
            Role::Spill { all_lanes } => self.spill(inst, all_lanes)?,
            Role::Move if inst.name() == "WWM_COPY" => {
                let (to, from) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                self.emit(Action::Move { to, from, all_lanes: true });
            }
            Role::AddressOfSymbol => {
                let (to, from) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                self.emit_move(to, from);
            }
            // The add that follows makes up for the distance to its own literal.
            Role::ProgramCounter => {
                let distance = 4 * self.words_to_symbol()? as i64;
                let to = self.place_at(inst, 0)?;
                self.emit_move(to, Source::Constant(-distance as u64));
            }
            Role::Barrier => {
                let has_lost_fences = self.function.is_allocated_late() && !self.has_fences;
                let synchronises = has_lost_fences
                    || self.current.is_some_and(|it| {
                        fences_beside(self.function, it).iter().any(|it| !it.is_empty())
                    });
                let operation = self.operation(inst);
                self.emit_effect(operation, synchronises, false);
            }
            _ if inst.has(Flag::Call) || inst.has(Flag::Return) => self.transfer(inst),
            _ => return None,
        }
        Some(())
    }

    /// A kernel whose arguments are preloaded starts by loading them, for firmware that cannot.
    fn stands_in_for_preload(&self, inst: &Instruction) -> bool {
        let function = self.function;
        let entry = function.layout().first().copied();
        // In MIR that block is added after the others have got their last numbers.
        let is_added = function.setting("numKernargPreloadSGPRs") > Some(0)
            && entry.is_some_and(|it| function[it].number != 0);
        inst.has(Flag::Smem)
            && inst.block() == entry
            && (is_added || function.setting(".amdhsa_user_sgpr_kernarg_preload_length") > Some(0))
    }

    /// How many instructions on the next one stands that names a symbol. Those between are one word long.
    fn words_to_symbol(&self) -> Option<usize> {
        let (function, current) = (self.function, self.current?);
        let insts = function[function[current].block()?].insts().iter();
        let members =
            insts.flat_map(|&it| std::iter::once(it).chain(function[it].bundled.iter().copied()));
        let mut rest = members
            .skip_while(|&it| it != current)
            .filter(|&it| !function[it].has(Flag::Meta))
            .take(8);
        let names_symbol =
            |it: Inst| function[it].operands.iter().any(|it| matches!(it, Operand::Other(_)));
        Some(rest.position(names_symbol).unwrap_or(1))
    }

    fn spill(&mut self, inst: &Instruction, all_lanes: bool) -> Option<()> {
        let (data, Operand::Other(slot)) =
            (inst.operands.first()?.as_reg()?, inst.operands.get(1)?)
        else {
            return None;
        };
        let register = self.slots.place(self.function, data)?;
        let key = (slot.clone(), register.vector);
        let slots = &mut self.slots;
        let whole =
            *self.spill_slots.entry(key).or_insert_with(|| slots.fresh(register.vector, 32));
        let first = u32::try_from(inst.immediate("offset").unwrap_or(0) / 4).ok()?;
        let slot: Place = whole.slice(first, register.dwords)?;
        let (to, from) = if data.is_def { (register, slot) } else { (slot, register) };
        self.emit(Action::Move { to, from: from.into(), all_lanes });
        Some(())
    }

    fn transfer(&mut self, inst: &Instruction) {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let has_operands = !self.semantics.is_from_assembly;
        for operand in inst.regs().filter(|it| it.implicit && has_operands) {
            let Some(place) = self.slots.place(self.function, operand).filter(|it| it.vector)
            else {
                continue;
            };
            if operand.is_def {
                outputs.push(place);
            } else {
                inputs.push(self.source(&(*operand).into()));
            }
        }
        let (ends, reach) = (
            inst.has(Flag::Return),
            if inputs.is_empty() && outputs.is_empty() { Reach::Scalar } else { Reach::Lane },
        );
        let key = hash::of(("transfer", ends, inst.has(Flag::Call)));
        let operation = Opaque { key, reach, inputs, commutes: false, integer: true, outputs };
        self.emit_effect(operation, true, ends);
    }

    fn emit_effect(&mut self, operation: Opaque, synchronises: bool, ends: bool) {
        let effect =
            Effect { operation, synchronises, shows_private: false, shows_exec: false, ends };
        self.emit(Action::Effect(Box::new(effect)));
    }
}
