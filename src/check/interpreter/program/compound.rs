//! Decodes a dual-issue pair, a packed instruction or a DPP one as the plain ones that it is made of.

use super::decode::Decoder;
use super::{Action, Place, Source};
use crate::isa::{Bank, Opcode, PhysReg};
use crate::mir::{Instruction, Operand, RegOperand};

/// Bits of a packed source's modifiers, for the low result and for the high one.
const NEGATES: [i64; 2] = [1, 2];
const TAKES_HIGH_HALF: [i64; 2] = [4, 8];

/// Each active lane fetches another's value, as DPP does.
pub struct Permute {
    pub to: Place,
    pub from: Source,
    pub control: u32,
    /// The lanes that the masks of rows and banks let write.
    pub allowed: u64,
    /// Whether a lane with nothing to fetch gets zero, rather than being turned off.
    pub fills_with_zero: bool,
    /// Gets the lanes that write.
    pub enabled: Place,
}

impl Decoder<'_> {
    pub fn compound(&mut self, inst: &Instruction) -> Option<()> {
        let opcode = inst.opcode?;
        if let Some(halves) = opcode.dual_halves() {
            return self.dual(inst, halves);
        }
        // Only LLVM's own passes turn these into each other.
        let opcode = Some(opcode).filter(|_| self.semantics.is_lowering)?;
        match opcode.unpacked() {
            Some(plain) => self.packed(inst, plain),
            None => self.dpp(inst, opcode.without_dpp()?),
        }
    }

    /// Decodes `opcode` with a result, and with the operands that `operand` gives by name, or 0.
    fn part(
        &mut self,
        whole: &Instruction,
        opcode: Opcode,
        to: Place,
        operand: impl Fn(&mut Self, &str) -> Option<Source>,
    ) {
        let (mut operands, mut stand_ins) = (Vec::new(), Vec::new());
        for (described, number) in opcode.info().operands.iter().zip(0..) {
            let source = if number == 0 { Some(to.into()) } else { operand(self, described.name) };
            let reg = PhysReg::tuple(Bank::Agpr, number, 1).expect("opcodes have few operands");
            operands.push(match source.unwrap_or(Source::ZERO) {
                Source::Constant(value) => Operand::Imm(value as i64),
                source => {
                    stand_ins.push((reg.into(), source));
                    let is_def = (number as usize) < opcode.info().defs;
                    RegOperand { is_def, ..RegOperand::read(reg) }.into()
                }
            });
        }
        let mut inst = Instruction::with_implicit_operands(opcode, operands);
        inst.flags.clone_from(&whole.flags);
        self.slots.stand_ins = stand_ins;
        self.instruction(&inst);
        self.slots.stand_ins.clear();
    }

    /// Both halves read before either writes.
    fn dual(&mut self, inst: &Instruction, [x, y]: [Opcode; 2]) -> Option<()> {
        let (first, second) = (self.place_at(inst, 0)?, self.place_at(inst, 1)?);
        let held = self.temporary(true, first.dwords, 2);
        for (opcode, to, side) in [(x, held, 'X'), (y, second, 'Y')] {
            self.part(inst, opcode, to, |this, name| {
                let spellings =
                    [format!("{name}{side}"), format!("v{name}{side}"), name.to_owned()];
                spellings.iter().find_map(|name| this.named(inst, name))
            });
        }
        self.emit_move(first, held);
        Some(())
    }

    fn packed(&mut self, inst: &Instruction, plain: Opcode) -> Option<()> {
        let (to, held) = (self.place_at(inst, 0)?, self.temporary(true, 2, 2));
        let is_move = plain.info().operand_index("src1").is_none();
        for half in 0..2 {
            self.part(inst, plain, held.slice(half as u32, 1)?, |this, name| {
                // A move takes each half from a source of its own.
                let (name, half) = if is_move { (["src0", "src1"][half], 0) } else { (name, half) };
                let stem = name.trim_end_matches("_modifiers");
                let Some(bits) = inst.immediate(&format!("{stem}_modifiers")) else {
                    return this.named(inst, name);
                };
                if stem != name {
                    return Some(Source::Constant(u64::from(bits & NEGATES[half] != 0)));
                }
                // A constant is 32 bits wide, whatever sign it is printed with.
                let source = match this.named(inst, name)? {
                    Source::Constant(value) => Source::Constant(u64::from(value as u32)),
                    source => source,
                };
                Some(source.dword(u32::from(bits & TAKES_HIGH_HALF[half] != 0)))
            });
        }
        self.emit_move(to, held);
        Some(())
    }

    fn dpp(&mut self, inst: &Instruction, plain: Opcode) -> Option<()> {
        let (to, from) =
            (self.place_at(inst, 0).filter(|it| it.vector)?, self.named(inst, "src0")?);
        let old = self.named(inst, "old").or_else(|| self.named(inst, "src2"))?;
        let [control, rows, banks, bound] =
            ["dpp_ctrl", "row_mask", "bank_mask", "bound_ctrl"].map(|it| inst.immediate(it));
        let (rows, banks) = (rows?, banks?);
        let is_allowed = |lane: &u32| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 == 1;
        let exec = self.slots.exec();
        let [enabled, saved] = [3, 4].map(|it| self.temporary(false, exec.dwords, it));
        let (fetched, held) =
            (self.temporary(true, from.dwords(), 3), self.temporary(true, to.dwords, 2));
        self.emit(Action::Permute(Box::new(Permute {
            to: fetched,
            from,
            control: control? as u32,
            allowed: (0..64).filter(is_allowed).map(|lane| 1 << lane).sum(),
            fills_with_zero: bound? != 0,
            enabled,
        })));
        self.emit_move(held, old);
        self.emit_move(saved, exec);
        self.emit_move(exec, enabled);
        self.part(inst, plain, held, |this, name| match name {
            "src0" => Some(fetched.into()),
            _ => this.named(inst, name),
        });
        self.emit_move(exec, saved);
        self.emit_move(to, held);
        Some(())
    }
}
