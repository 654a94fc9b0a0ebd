//! Makes operands fit their instruction: classes, literals, and the scalar bus of the vector unit.

use super::{Emitter, Part, Source, Stop, refuse, whole};
use crate::mir::{Operand, Reg};
use crate::target::{Bank, Flag, Opcode, PhysReg};

/// Whether a number is encoded in the operand's own field: -16 to 64, or ±0.5, 1, 2 or 4 as a float.
pub(super) fn is_inline(number: i64) -> bool {
    let magnitude = i32::try_from(number).map(|bits| f32::from_bits(bits as u32).abs());
    (-16..=64).contains(&number) || magnitude.is_ok_and(|it| [0.5, 1.0, 2.0, 4.0].contains(&it))
}

impl Emitter<'_> {
    pub(super) fn operand(
        &mut self,
        opcode: Opcode,
        index: usize,
        source: Source,
    ) -> Result<Part, Stop> {
        let wanted = self.function.target().operand_class(opcode, index);
        let info = opcode.info().operands.get(index);
        let parts = self.parts(source, wanted)?;
        let only = parts.get(&0).filter(|_| parts.len() == 1).cloned();
        match (only, info) {
            (Some(part), Some(info))
                if !info.accepts_register && part.operand.as_reg().is_some() =>
            {
                match self.facts.host().values().constant(part.value) {
                    Some(number) => Ok(Part { operand: Operand::Imm(number), ..part }),
                    None => {
                        refuse(format!("`{}` of {} must be a number", info.name, opcode.name()))
                    }
                }
            }
            (Some(part), _)
                if part.operand.as_reg().is_none()
                    && opcode.name() != "COPY"
                    && info.is_none_or(|it| it.accepts_immediate || wanted.is_none()) =>
            {
                // Only the ALUs take a literal where a register may stand, and only of 32 bits.
                let number = part.operand.as_imm().filter(|_| wanted.is_some());
                let is_alu = opcode.info().has(Flag::Salu) || opcode.info().has(Flag::Valu);
                let is_wide = wanted.is_some_and(|class| class.bits() > 32)
                    && !opcode.name().ends_with("PSEUDO");
                match number {
                    Some(number) if !(-16..=64).contains(&number) && (!is_alu || is_wide) => {
                        self.in_register(parts, wanted)
                    }
                    _ => Ok(part),
                }
            }
            _ => self.in_register(parts, wanted),
        }
    }

    /// Moves operands into registers until the instruction has at most one literal, and reads no
    /// more scalars than the bus carries.
    pub(super) fn share_scalar_bus(
        &mut self,
        opcode: Opcode,
        uses: &mut [Part],
    ) -> Result<(), Stop> {
        let (info, target) = (opcode.info(), self.function.target());
        let is_vector = info.has(Flag::Valu);
        if !is_vector && !info.has(Flag::Salu) {
            return Ok(());
        }
        let is_wide_shift = ["V_LSHLREV_B64", "V_LSHRREV_B64", "V_ASHRREV_I64"]
            .iter()
            .any(|it| opcode.name().starts_with(it));
        let mut room = match is_vector {
            true if target.generation() < 10 || is_wide_shift => 1usize,
            true => 2,
            false => usize::MAX,
        };
        let is_long = [Flag::Vop3, Flag::Vop3p].into_iter().any(|flag| info.has(flag));
        let takes_literal =
            !(info.has(Flag::Sdwa) || info.has(Flag::Dpp) || is_long && target.generation() < 10);
        let on_bus = |reg: &&PhysReg| reg.overlaps(PhysReg::vcc()) || **reg == PhysReg::m0();
        room = room.saturating_sub(info.implicit_uses.iter().filter(on_bus).count());
        let class = |at: usize| target.operand_class(opcode, info.defs + at);
        let mut sources: Vec<usize> = (0..uses.len()).filter(|&at| class(at).is_some()).collect();
        // What can only be a scalar gets the bus first.
        sources.sort_by_key(|&at| class(at).is_none_or(|class| class.bank() != Bank::Sgpr));
        let mut carried: Vec<Operand> = Vec::new();
        for at in sources {
            let operand = &uses[at].operand;
            let is_literal = operand.as_reg().is_none() && !operand.as_imm().is_some_and(is_inline);
            let is_null =
                |reg: Reg| reg.as_physical().is_some_and(|it| it.name().starts_with("sgpr_null"));
            let is_scalar = operand
                .as_reg()
                .is_some_and(|it| self.bank(it.reg) == Bank::Sgpr && !is_null(it.reg));
            if !is_literal && !is_scalar || carried.contains(operand) {
                continue;
            }
            let has_literal = carried.iter().any(|other| other.as_reg().is_none());
            let must_move = is_literal && (!takes_literal || has_literal);
            let is_scalar_only = class(at).is_some_and(|class| class.bank() == Bank::Sgpr);
            if must_move || room == 0 && !is_scalar_only {
                let bank = if room > 0 || is_scalar_only { Bank::Sgpr } else { Bank::Vgpr };
                let dwords = class(at).map_or(1, |class| class.dwords());
                let register = self.fresh(class(at), bank, dwords)?;
                uses[at] = self.write(register, whole(uses[at].clone()))?;
            }
            if uses[at].operand.as_reg().is_none_or(|it| self.bank(it.reg) == Bank::Sgpr) {
                room = room.saturating_sub(1);
                carried.push(uses[at].operand.clone());
            }
        }
        Ok(())
    }
}
