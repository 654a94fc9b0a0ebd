//! Makes operands fit their instruction: classes, literals, and the scalar bus of the vector unit.

use super::{Emitter, Part, Source, Stop, refuse, whole};
use crate::isa::{Bank, Field, Flag, Opcode, PhysReg, Property, Target, is_inline};
use crate::mir::{Operand, Reg};

impl Emitter<'_> {
    pub(super) fn operand(
        &mut self,
        opcode: Opcode,
        index: usize,
        source: Source,
    ) -> Result<Part, Stop> {
        let is_stated = matches!(source, Source::Number(_));
        let part = self.place_operand(opcode, index, source)?;
        let Some(number) = part.operand.as_imm() else { return Ok(part) };
        let target = self.function.target();
        let Some(field) = target.field(opcode, index) else { return Ok(part) };
        if field.holds(number) || self.is_root_spelling(opcode, index, field, number) {
            return Ok(part);
        }
        // A source of 16 bits may well read half of a register that holds more.
        if let (false, Some(class)) = (is_stated, target.operand_class(opcode, index)) {
            return self.in_register(whole(part), Some(class));
        }
        let (name, range) = (opcode.info().operands[index].name, field.range());
        Err(Stop::Overflow(format!(
            "{number} does not fit `{name}` of {}, which holds {} to {} on {}",
            opcode.name(),
            range.start(),
            range.end(),
            target.cpu()
        )))
    }

    /// Whether a root has this number in a field that reads it alike. llc prints some numbers
    /// with the other sign.
    fn is_root_spelling(&self, opcode: Opcode, index: usize, field: Field, number: i64) -> bool {
        let name = opcode.info().operands[index].name;
        self.roots.iter().any(|(_, root)| {
            let own = root
                .opcode
                .and_then(|it| self.function.target().field(it, it.info().operand_index(name)?));
            let reads_alike = |own: Field| {
                own == field
                    || own.wrap(number) == field.wrap(number) && field.holds(own.wrap(number))
            };
            root.immediate(name) == Some(number) && own.is_some_and(reads_alike)
        })
    }

    fn place_operand(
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
                    && !opcode.is(Property::Copy)
                    && info.is_none_or(|it| it.tied_to.is_none())
                    && info.is_none_or(|it| it.accepts_immediate || wanted.is_none()) =>
            {
                // Only the ALUs take a literal where a register may stand, and only of 32 bits.
                let number = part.operand.as_imm().filter(|_| wanted.is_some());
                let is_alu = opcode.info().has(Flag::Salu) || opcode.info().has(Flag::Valu);
                let is_wide = wanted.is_some_and(|class| class.bits() > 32)
                    && !opcode.is(Property::AnyConstant);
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
        if !info.has(Flag::Valu) && !info.has(Flag::Salu) {
            return Ok(());
        }
        let field = |at: usize| info.operands.get(info.defs + at);
        let class = |at: usize| target.operand_class(opcode, info.defs + at);
        let is_long = info.has(Flag::Vop3) || info.has(Flag::Vop3p);
        let has_fixed_literal = info.operands.iter().any(|it| it.is_literal);
        let has_no_space = info.has(Flag::Sdwa)
            || info.has(Flag::Dpp)
            || is_long && !target.has_feature("vop3-literal");
        let mut takes_literal = !(has_fixed_literal || has_no_space);
        let mut room = target.bus_width(opcode).saturating_sub(has_fixed_literal.into());
        let mut sources: Vec<usize> = (0..uses.len()).filter(|&at| class(at).is_some()).collect();
        // What can only be a scalar gets the bus first.
        let is_scalar_only = |at: usize| class(at).is_some_and(|class| class.bank() == Bank::Sgpr);
        sources.sort_by_key(|&at| !is_scalar_only(at));
        let mut carried: Vec<Operand> = Vec::new();
        for at in sources {
            let (Some(field), operand) = (field(at), &uses[at].operand) else { continue };
            let fits_field = |number: i64| {
                (-16..=64).contains(&number) || field.has_inline_floats && is_inline(number)
            };
            let is_literal =
                operand.as_reg().is_none() && !operand.as_imm().is_some_and(fits_field);
            let is_scalar = operand
                .as_reg()
                .is_some_and(|it| self.bank(it.reg) == Bank::Sgpr && !is_off_bus(opcode, it.reg));
            let (bars_scalars, bars_numbers) = bars(target, opcode, field.name);
            let is_barred = is_scalar && bars_scalars || operand.as_reg().is_none() && bars_numbers;
            let is_shared = carried.contains(operand) && (is_scalar || field.accepts_literal);
            if !is_barred && (is_shared || !is_literal && !is_scalar) {
                continue;
            }
            let must_move = is_barred || is_literal && !(takes_literal && field.accepts_literal);
            // An indexed pseudo becomes several instructions, each with a bus of its own.
            if room == 0 && is_scalar_only(at) && !opcode.is(Property::Indexed) {
                return refuse(format!("{} cannot read so many scalars", opcode.name()));
            }
            if must_move || room == 0 && !is_scalar_only(at) {
                let has_room = room > 0 && !bars_scalars;
                let bank = if has_room || is_scalar_only(at) { Bank::Sgpr } else { Bank::Vgpr };
                let dwords = class(at).map_or(1, |class| class.dwords());
                let register = self.fresh(class(at), bank, dwords)?;
                uses[at] = self.write(register, whole(uses[at].clone()))?;
            }
            let operand = &uses[at].operand;
            takes_literal &= operand.as_reg().is_some();
            if operand.as_reg().is_none_or(|it| self.bank(it.reg) == Bank::Sgpr) {
                room = room.saturating_sub(1);
                carried.push(operand.clone());
            }
        }
        Ok(())
    }
}

/// The null register is not read at all, and `v_writelane` has its own way to m0.
fn is_off_bus(opcode: Opcode, reg: Reg) -> bool {
    reg.as_physical().is_some_and(|reg| {
        reg.name().starts_with("sgpr_null")
            || reg == PhysReg::m0() && opcode.name() == "V_WRITELANE_B32"
    })
}

/// Whether this CPU takes no scalar register, and no number, in an operand whose class has them.
fn bars(target: &Target, opcode: Opcode, operand: &str) -> (bool, bool) {
    let has = |flag| opcode.info().has(flag);
    if has(Flag::Sdwa) {
        (!target.has_feature("sdwa-scalar"), true)
    } else if has(Flag::Dpp) {
        let is_barred = operand == "src1" && !target.has_feature("dpp-src1-sgpr");
        (is_barred, is_barred)
    } else if opcode.is(Property::WritesAgpr) {
        (!target.unified_vgprs(), false)
    } else {
        let is_sum = has(Flag::Mfma) && operand == "src2";
        (false, is_sum && target.has_feature("mfma-inline-literal-bug"))
    }
}
