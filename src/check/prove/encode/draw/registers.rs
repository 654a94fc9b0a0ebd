//! Code that makes the values which the instructions of a case read.

use std::fmt::Write;

use super::{Inputs, Page, Register};
use crate::check::prove::encode::values::FLAG;
use crate::check::prove::symbols::{InstId, Slot, Thing, Value, ValueId};
use crate::isa::{Bank, Opcode, PhysReg, RegClass, SubReg};

impl Page<'_, '_, '_> {
    /// A new register, with the rule's name for the value if it has one.
    pub(super) fn name(&mut self, value: Option<ValueId>) -> String {
        let frame = &self.encoder.case.frame;
        let members = value.map(|it| self.encoder.classes.members(it)).unwrap_or_default();
        let is_it =
            |thing: &Option<Thing>| matches!(thing, Some(Thing::Value(it)) if members.contains(it));
        let own = frame
            .variables
            .iter()
            .zip(&frame.things)
            .filter(|it| is_it(it.1))
            .map(|it| it.0.name.to_string());
        let mut choices = own.chain((0..).map(|number| format!("%{number}")));
        let name =
            choices.find(|it| !it.is_empty() && !self.names.contains(it)).unwrap_or_default();
        self.names.push(name.clone());
        name
    }

    pub(super) fn class(&self, is_scalar: bool, dwords: u32) -> Option<RegClass> {
        let name = match dwords {
            1 if is_scalar => "sreg_32_xm0_xexec",
            2 if is_scalar => "sreg_64_xexec_xnull",
            _ => {
                return self
                    .encoder
                    .target
                    .class_for(if is_scalar { Bank::Sgpr } else { Bank::Vgpr }, dwords);
            }
        };
        RegClass::by_name(name)
    }

    /// `is_input` puts it at the top, where all lanes are on.
    pub(super) fn define(
        &mut self,
        value: Option<ValueId>,
        is_scalar: bool,
        dwords: u32,
        text: &str,
        is_input: bool,
    ) -> Option<Register> {
        let (name, class) = (self.name(value), self.class(is_scalar, dwords)?);
        let lines = if is_input { &mut self.head } else { &mut self.code };
        writeln!(lines, "  {name}:{} = {text}", class.name()).ok()?;
        Some(Register { name, is_scalar, class: Some(class) })
    }

    fn constant(
        &mut self,
        value: Option<ValueId>,
        is_scalar: bool,
        dwords: &[u64],
    ) -> Option<Register> {
        let text = match (dwords, is_scalar) {
            (&[only], true) => format!("S_MOV_B32 {}", only as i32),
            (&[only], false) => format!("V_MOV_B32_e32 {}, implicit $exec", only as i32),
            (&[low, high], true) => format!("S_MOV_B64_IMM_PSEUDO {}", (high << 32 | low) as i64),
            (&[low, high], false) => {
                format!("V_MOV_B64_PSEUDO {}, implicit $exec", (high << 32 | low) as i64)
            }
            _ => {
                let part = |(at, dword)| {
                    Some(format!(
                        "{}, %subreg.sub{at}",
                        self.constant(None, is_scalar, dword)?.name
                    ))
                };
                format!(
                    "REG_SEQUENCE {}",
                    dwords.chunks(1).enumerate().map(part).collect::<Option<Vec<_>>>()?.join(", ")
                )
            }
        };
        self.define(value, is_scalar, dwords.len() as u32, &text, true)
    }

    fn argument(
        &mut self,
        value: Option<ValueId>,
        is_scalar: bool,
        dwords: u32,
    ) -> Option<Register> {
        let free = &mut self.free[usize::from(!is_scalar)];
        let first = free.next_multiple_of(dwords.next_power_of_two().min(4));
        *free = first + dwords;
        let reg = format!(
            "${}",
            PhysReg::tuple(if is_scalar { Bank::Sgpr } else { Bank::Vgpr }, first, dwords)?.name()
        );
        self.live_ins.push(reg.clone());
        self.define(value, is_scalar, dwords, &format!("COPY {reg}"), true)
    }

    /// The register that holds a value, after writing whatever makes it.
    pub(super) fn register(&mut self, value: ValueId, wants_scalar: bool) -> Option<Register> {
        let (encoder, leader) = (self.encoder, self.encoder.classes.leader(value));
        let members = encoder.classes.members(value);
        let makes = |&(inst, opcode): &(InstId, Opcode)| {
            let mut slots = (0..opcode.info().defs as u32).map(Slot::At).chain([FLAG]);
            slots.any(|it| members.contains(&encoder.symbols.operand(inst, it)))
        };
        if let Some(at) =
            self.pending.iter().position(makes).filter(|_| !self.registers.contains_key(&leader))
        {
            self.instruction(at)?;
        }
        if !self.registers.contains_key(&leader) {
            let register = self.input(value, &members, wants_scalar)?;
            self.registers.insert(leader, register);
        }
        self.registers.get(&leader).cloned()
    }

    fn input(
        &mut self,
        value: ValueId,
        members: &[ValueId],
        wants_scalar: bool,
    ) -> Option<Register> {
        let (encoder, data) = (self.encoder, self.encoder.data(value));
        let is_constant = members.iter().any(|&it| {
            encoder.symbols.origin(it) == Value::Zero
                || self.answer("constant", &[Thing::Value(it)]).is_some()
        });
        let is_scalar = wants_scalar || (self.eval)(encoder.is_uniform(value)) == 1;
        let dwords = data.len() as u32;
        // A placeholder ends a cycle of bases or pieces.
        self.registers.insert(
            encoder.classes.leader(value),
            Register { name: "%cycle".into(), is_scalar, class: None },
        );
        for &member in members.iter().filter(|_| !is_constant) {
            if let Value::Operand(_, Slot::Implicit(reg)) = encoder.symbols.origin(member)
                && reg == PhysReg::exec()
            {
                let copy = if dwords == 1 { "COPY $exec_lo" } else { "COPY $exec" };
                return self.define(Some(value), true, dwords, copy, false);
            }
            if let Value::Piece { of, at, dwords } = encoder.symbols.origin(member) {
                let (whole, sub) =
                    (self.register(of, wants_scalar)?, SubReg::of_dwords(at, dwords)?);
                return self.define(
                    Some(value),
                    whole.is_scalar,
                    dwords,
                    &format!("COPY {}.{}", whole.name, sub.name()),
                    false,
                );
            }
            let Some(base) = encoder.base(member).filter(|&it| !members.contains(&it)) else {
                continue;
            };
            let (base, amount) =
                (self.register(base, is_scalar)?, (self.eval)(encoder.displacement(member)) as i64);
            if amount == 0 {
                return Some(base);
            }
            let (from, is_old) = (&base.name, encoder.target.generation() < 9);
            let text = match (dwords, base.is_scalar) {
                (1, true) => format!("nuw S_ADD_U32 {from}, {amount}, implicit-def dead $scc"),
                (1, _) if is_old => format!(
                    "nuw V_ADD_CO_U32_e32 {amount}, {from}, implicit-def dead $vcc, implicit $exec"
                ),
                (1, _) => format!("nuw V_ADD_U32_e32 {amount}, {from}, implicit $exec"),
                (_, true) => format!("S_ADD_U64_PSEUDO {from}, {amount}, implicit-def dead $scc"),
                _ => format!(
                    "V_ADD_U64_PSEUDO {from}, {amount}, implicit-def dead $vcc, implicit $exec"
                ),
            };
            let is_input = self.head.contains(&format!(" {from}:"));
            return self.define(Some(value), base.is_scalar, dwords, &text, is_input);
        }
        if is_constant || self.inputs == Inputs::Constants {
            return self.constant(
                Some(value),
                is_scalar,
                &Vec::from_iter(data.iter().map(|it| (self.eval)(it.bits))),
            );
        }
        self.argument(Some(value), is_scalar, dwords)
    }
}
