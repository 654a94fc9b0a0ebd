//! Everything else: uninterpreted functions, and side effects.

use super::control::halts;
use super::decode::Decoder;
use super::{Action, EXEC, Place, Source};
use crate::check::interpreter::hash;
use crate::isa::meaning::{Operation, Role};
use crate::isa::{Flag, Property};
use crate::mir::{Instruction, Operand};

/// Whose inputs a result depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Scalar,
    Lane,
    Wave,
}

/// Results that are a hash of the inputs.
pub struct Opaque {
    pub key: u64,
    pub reach: Reach,
    pub inputs: Vec<Source>,
    /// Whether the first two inputs may trade places.
    pub commutes: bool,
    /// Whether the result is likely to become an index, and so should look like an input.
    pub integer: bool,
    pub outputs: Vec<Place>,
}

/// Something that the outside world sees.
pub struct Effect {
    pub operation: Opaque,
    /// Other waves, or a callee, see the stores so far and may change memory.
    pub synchronises: bool,
    /// Scratch memory is seen too.
    pub shows_private: bool,
    /// The lanes that are on are seen, even if there are none.
    pub shows_exec: bool,
    pub ends: bool,
}

/// Bits of an `INLINEASM`'s second operand: side effects, may load, may store.
const ASSEMBLY_WITH_EFFECTS: i64 = 1 | 8 | 16;

impl Decoder<'_> {
    pub fn opaque(&mut self, role: Role, inst: &Instruction) {
        let operation = self.operation(inst);
        let ends = inst.has(Flag::Return)
            || role == Role::Halt && inst.block().is_some_and(|it| halts(self.function, it));
        let calls = inst.has(Flag::Call) || inst.opcode.is_none();
        let assembly = inst
            .operands
            .get(1)
            .and_then(Operand::as_imm)
            .filter(|_| inst.is(Property::InlineAssembly));
        let has_effects =
            [Flag::SideEffects, Flag::MayLoad, Flag::MayStore].iter().any(|&it| inst.has(it))
                || assembly.is_some_and(|bits| bits & ASSEMBLY_WITH_EFFECTS != 0);
        if ends || calls || has_effects {
            self.emit(Action::Effect(Box::new(Effect {
                operation,
                synchronises: role != Role::Blind,
                shows_private: (ends || calls || assembly.is_some()) && !self.semantics.is_lowering,
                shows_exec: (ends || calls) && role != Role::EndProgram,
                ends,
            })));
        } else if !operation.outputs.is_empty() {
            self.emit(Action::Opaque(Box::new(operation)));
        }
    }

    pub fn emit_barrier(&mut self, key: u64, ends: bool) {
        let (inputs, outputs) = (Vec::new(), Vec::new());
        let operation =
            Opaque { key, reach: Reach::Scalar, inputs, commutes: false, integer: false, outputs };
        let shows_private = ends && !self.semantics.is_lowering;
        let effect =
            Effect { operation, synchronises: true, shows_private, shows_exec: false, ends };
        self.emit(Action::Effect(Box::new(effect)));
    }

    pub fn end_without_return(&mut self) {
        self.emit_barrier(0, true);
    }

    /// A constant that LLVM folds into an operand must hash as the registers that held it did.
    fn push_dwords(&self, inst: &Instruction, at: usize, source: Source, inputs: &mut Vec<Source>) {
        let class = inst.opcode.and_then(|it| self.function.target().operand_class(it, at));
        let dwords = class.map_or(1, |it| it.dwords());
        let is_splat =
            (inst.has(Flag::Mfma) || inst.has(Flag::Wmma)) && !inst.is(Property::Float64);
        inputs.extend((0..source.place().map_or(dwords, |it| it.dwords)).map(|at| match source {
            Source::Constant(_) => source.dword(if is_splat { 0 } else { at % 2 }),
            _ => source.dword(at),
        }));
    }

    /// Any instruction as a function of its operands. Encodings of one opcode agree.
    pub fn operation(&mut self, inst: &Instruction) -> Opaque {
        let described = inst.opcode.map_or(&[][..], |opcode| &opcode.info().operands);
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let (mut settings, mut modifiers) = (0u64, Vec::new());
        let mut reads_exec = false;
        for (at, operand) in inst.operands.iter().enumerate() {
            let role = described.get(at).map_or("", |it| it.name);
            match operand {
                Operand::Reg(reg) if reg.is_def => {
                    outputs.extend(self.slots.place(self.function, reg))
                }
                Operand::Imm(value) if role.ends_with("_modifiers") => {
                    modifiers.resize(inputs.len(), 0);
                    modifiers.push(*value);
                }
                Operand::Imm(0) if is_setting(role) => {}
                Operand::Imm(value) if is_setting(role) => {
                    settings = settings.wrapping_add(hash::of((role, value)));
                }
                // An `INLINEASM` describes its operands with numbers that allocation changes.
                Operand::Imm(_)
                    if inst.is(Property::InlineAssembly) && is_before_register(inst, at) => {}
                _ => {
                    let source = self.source(operand);
                    let is_exec = source.place().is_some_and(|it| !it.vector && it.slot == EXEC);
                    if is_exec && operand.as_reg().is_some_and(|reg| reg.implicit) {
                        reads_exec = true;
                    } else if self.semantics.is_lowering {
                        self.push_dwords(inst, at, source, &mut inputs);
                    } else {
                        inputs.push(source);
                    }
                }
            }
        }
        modifiers.resize(inputs.len(), 0);
        let known = inst.opcode.map(Operation::of);
        let (name, reversed) = known.map_or((inst.name(), false), |it| (it.name, it.is_reversed));
        if reversed && inputs.len() >= 2 && !inst.has(Flag::Dpp) {
            inputs.swap(0, 1);
            modifiers.swap(0, 1);
        }
        let shuffles =
            [Flag::Dpp, Flag::Mfma, Flag::Wmma, Flag::Convergent].iter().any(|&it| inst.has(it));
        let per_lane = reads_exec && !known.is_some_and(|it| it.is_scalar)
            || inputs.iter().any(|input| input.is_vector())
            || outputs.iter().any(|output| output.vector);
        let reach = match (per_lane, shuffles) {
            (false, _) => Reach::Scalar,
            (true, false) => Reach::Lane,
            (true, true) => Reach::Wave,
        };
        let is_wide = inst.is(Property::Float64) && self.semantics.is_lowering;
        let commutes = known.is_some_and(|it| it.commutes)
            && !is_wide
            && reach != Reach::Wave
            && !inst.has(Flag::Sdwa)
            && matches!((&modifiers[..], &inputs[..]), ([a, b, ..], [x, y, ..]) if a == b && x.dwords() == y.dwords());
        let integer = known.is_some_and(|it| it.makes_integer);
        let key = hash::of((name, settings, modifiers, reversed && inst.has(Flag::Dpp)));
        Opaque { key, reach, inputs, commutes, integer, outputs }
    }
}

fn is_before_register(inst: &Instruction, at: usize) -> bool {
    at > 1 && inst.operands.get(at + 1).is_some_and(|next| next.as_reg().is_some())
}

/// Whether an immediate with this name is an option, which is off when it is zero or absent.
fn is_setting(role: &str) -> bool {
    !matches!(role, "" | "imm" | "src0" | "src1" | "src2" | "src3" | "old")
}
