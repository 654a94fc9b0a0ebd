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
                let parts = dwords.chunks(1).map(|it| self.constant(None, is_scalar, it));
                let parts = parts.collect::<Option<Vec<_>>>()?;
                return self.tuple(value, &parts);
            }
        };
        self.define(value, is_scalar, dwords.len() as u32, &text, true)
    }

    fn is_at_top(&self, register: &Register) -> bool {
        self.head.contains(&format!(" {}:", register.name))
    }

    /// Each part is one dword.
    fn tuple(&mut self, value: Option<ValueId>, parts: &[Register]) -> Option<Register> {
        let operands =
            parts.iter().zip(0..).map(|(it, at)| format!("{}, %subreg.sub{at}", it.name));
        let text = format!("REG_SEQUENCE {}", Vec::from_iter(operands).join(", "));
        let is_scalar = parts.iter().all(|it| it.is_scalar);
        let is_input = parts.iter().all(|it| self.is_at_top(it));
        self.define(value, is_scalar, parts.len() as u32, &text, is_input)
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
            if let Value::Piece { of, at, dwords } = encoder.symbols.origin(member)
                && self.parts(of).is_none()
            {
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
            let from = &base.name;
            let text = match (dwords, base.is_scalar) {
                (1, _) => format!("nuw {}", self.operation("ADD_U32", &amount.to_string(), &base)),
                (_, true) => format!("S_ADD_U64_PSEUDO {from}, {amount}, implicit-def dead $scc"),
                _ => format!(
                    "V_ADD_U64_PSEUDO {from}, {amount}, implicit-def dead $vcc, implicit $exec"
                ),
            };
            return self.define(Some(value), base.is_scalar, dwords, &text, self.is_at_top(&base));
        }
        if let Some(parts) = self.parts(value).filter(|_| !is_constant) {
            let parts = parts.into_iter().map(|it| self.register(it, is_scalar));
            let parts = parts.collect::<Option<Vec<_>>>()?;
            return self.tuple(Some(value), &parts);
        }
        let numbers = Vec::from_iter(data.iter().map(|it| (self.eval)(it.bits)));
        if is_constant || self.inputs == Inputs::Constants {
            return self.constant(Some(value), is_scalar, &numbers);
        }
        self.variable(value, is_scalar, &numbers)
    }

    /// The dwords of a tuple that no instruction of the rule makes, if the rule asks about one.
    fn parts(&self, tuple: ValueId) -> Option<Vec<ValueId>> {
        let (encoder, symbols) = (self.encoder, self.encoder.symbols);
        let members = encoder.classes.members(tuple);
        let is_made = |&member: &ValueId| match symbols.origin(member) {
            Value::Operand(_, Slot::At(0)) => true,
            _ => {
                encoder.base(member).is_some_and(|it| !members.contains(&it))
                    || self.answer("constant", &[Thing::Value(member)]).is_some()
            }
        };
        let part = |at| {
            let piece = |&of: &ValueId| symbols.value(Value::Piece { of, at, dwords: 1 });
            let named = members.iter().map(piece).find(|&it| encoder.classes.contains(it));
            named.unwrap_or(piece(&encoder.classes.leader(tuple)))
        };
        let parts = Vec::from_iter((0..encoder.dwords(tuple)).map(part));
        let is_asked = parts.iter().any(|&it| encoder.classes.contains(it));
        (parts.len() > 1 && is_asked && !members.iter().any(is_made)).then_some(parts)
    }

    /// A value that is no constant, and of which the analyses know what the case says that they do.
    fn variable(&mut self, value: ValueId, is_scalar: bool, numbers: &[u64]) -> Option<Register> {
        let members = self.encoder.classes.members(value);
        let [zeros, ones, least, most] =
            ["known_zeros", "known_ones", "lower_bound", "upper_bound"]
                .map(|name| members.iter().find_map(|&it| self.answer(name, &[Thing::Value(it)])));
        let mut parts = Vec::new();
        for (&number, at) in numbers.iter().zip(0..) {
            let from_here = |it: Option<u64>| it.map(|it| it.unbounded_shr(32 * at));
            let bound = |it| from_here(it).and_then(|it| u32::try_from(it).ok());
            let (least, most) = (bound(least).unwrap_or(0), bound(most).unwrap_or(u32::MAX));
            let [zeros, ones] = [zeros, ones].map(|it| from_here(it).unwrap_or(0) as u32);
            let is_hidden = self.inputs == Inputs::Hidden;
            let steps = [
                ("XOR_B32", (number as u32).wrapping_sub(least), is_hidden),
                ("MIN_U32", most.saturating_sub(least), most < u32::MAX || least > 0),
                ("ADD_U32", least, least > 0),
                ("AND_B32", !zeros, zeros != 0),
                ("OR_B32", ones, ones != 0),
            ];
            parts.push(Vec::from_iter(steps.into_iter().filter(|it| it.2).map(|it| (it.0, it.1))));
        }
        if parts.iter().all(Vec::is_empty) {
            return self.argument(Some(value), is_scalar, numbers.len() as u32);
        }
        let mut registers = Vec::new();
        for steps in parts {
            let argument = self.argument(None, is_scalar, 1)?;
            let mut sources =
                Vec::from_iter(steps.iter().map(|it| (it.0, (it.1 as i32).to_string())));
            if self.inputs == Inputs::Hidden {
                sources.insert(1, ("XOR_B32", argument.name.clone()));
            }
            let mut register = argument;
            for (at, (operation, source)) in sources.iter().enumerate() {
                let name = Some(value).filter(|_| numbers.len() == 1 && at + 1 == sources.len());
                let text = self.operation(operation, source, &register);
                register = self.define(name, is_scalar, 1, &text, true)?;
            }
            registers.push(register);
        }
        if registers.len() == 1 { registers.pop() } else { self.tuple(Some(value), &registers) }
    }

    /// An instruction of 32 bits, on the unit that has the register.
    fn operation(&self, name: &str, source: &str, register: &Register) -> String {
        let operands = format!("{source}, {}", register.name);
        match name {
            _ if register.is_scalar => format!("S_{name} {operands}, implicit-def dead $scc"),
            "ADD_U32" if self.encoder.target.generation() < 9 => {
                format!("V_ADD_CO_U32_e32 {operands}, implicit-def dead $vcc, implicit $exec")
            }
            _ => format!("V_{name}_e32 {operands}, implicit $exec"),
        }
    }
}
