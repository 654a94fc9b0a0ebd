//! The instructions of a case, with their operands and the physical registers that they read.

use std::fmt::Write;

use super::{Exec, Inputs, Page, Register};
use crate::check::prove::encode::values::{FLAG, join};
use crate::check::prove::symbols::{InstId, Slot, Thing, Value, ValueId};
use crate::isa::meaning::{Role, Transfer, signed};
use crate::isa::{Flag, Opcode, PhysReg};
use crate::mir::FLAGS;

impl Page<'_, '_, '_> {
    fn operand(&mut self, inst: InstId, opcode: Opcode, index: usize) -> Option<String> {
        let (encoder, symbols) = (self.encoder, self.encoder.symbols);
        let (slot, described) = (symbols.slot(opcode, index), opcode.info().operands.get(index));
        let value = symbols.operand(inst, slot);
        if described.is_some_and(|it| it.is_field()) || self.holds(symbols.is_number(inst, slot)) {
            return Some(((self.eval)(symbols.immediate(inst, slot)) as i64).to_string());
        }
        let says_scalar = symbols.is_scalar(inst, slot);
        let said = encoder.asked.contains_key(&says_scalar.term).then(|| self.holds(says_scalar));
        let wanted = encoder.needs_scalar(opcode, index).or(said);
        let register = self.register(value, wanted == Some(true))?;
        let class = encoder.target.operand_class(opcode, index).filter(|it| it.bits() == 16);
        let half = if class.is_some() && register.class.is_some_and(|it| it.bits() > 16) {
            ".lo16"
        } else {
            ""
        };
        self.results.retain(|it| *it != register.name || self.encoder.case.path.roots.len() > 1);
        let is_scalar = wanted.unwrap_or(register.is_scalar);
        if is_scalar == register.is_scalar {
            return Some(register.name + half);
        }
        let copy = self.define(
            None,
            is_scalar,
            encoder.dwords(value),
            &format!("COPY {}", register.name),
            false,
        )?;
        Some(copy.name + half)
    }

    pub(super) fn set_exec(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.is_on, is_on) == is_on {
            return;
        }
        let (wave, exec, class) = match self.encoder.target.wave_size() {
            32 => (32, "$exec_lo", "sreg_32"),
            _ => (64, "$exec", "sreg_64"),
        };
        if !self.head.contains("%lanes:") {
            self.head += &format!("  %lanes:{class} = COPY {exec}\n");
        }
        self.code += &format!("  {exec} = S_MOV_B{wave} {}\n", if is_on { "%lanes" } else { "0" });
    }

    /// Gives `scc`, `vcc` or `m0` the value that an instruction reads there.
    fn set_register(&mut self, inst: InstId, reg: PhysReg) -> Option<()> {
        let (encoder, value) =
            (self.encoder, self.encoder.symbols.operand(inst, Slot::Implicit(reg)));
        let is_flag = |it: &ValueId| matches!(encoder.symbols.origin(*it), Value::Operand(_, FLAG));
        let (leader, data) = (encoder.classes.leader(value), encoder.data(value));
        let number = signed((self.eval)(join(&data)), join(&data).bits());
        if encoder.classes.members(value).iter().any(is_flag) {
            self.register(value, true)?;
        } else if reg == PhysReg::scc() {
            self.code += &format!("  S_CMP_EQ_U32 {}, 1, implicit-def $scc\n", number & 1);
        } else if reg == PhysReg::vcc() {
            let name = if data.len() == 1 { "$vcc_lo" } else { "$vcc" };
            let mask = self.register(value, true)?.name;
            self.code += &format!("  {name} = COPY {mask}\n");
        } else if reg == PhysReg::m0() && self.last_m0.replace(leader) != Some(leader) {
            let limit = if self.inputs != Inputs::Arguments { number } else { -1 };
            self.code += &format!("  $m0 = S_MOV_B32 {limit}\n");
        }
        Some(())
    }

    pub(super) fn instruction(&mut self, at: usize) -> Option<()> {
        let (encoder, symbols) = (self.encoder, self.encoder.symbols);
        let (inst, opcode) = self.pending.remove(at);
        let (info, is_root) = (opcode.info(), encoder.case.path.roots.contains(&inst));
        let mut operands = Vec::new();
        match encoder.case.path.shapes.iter().find(|it| it.0 == inst) {
            Some((_, parts)) if Role::of(opcode) == Role::RegSequence => {
                for (number, &dwords) in parts.iter().enumerate() {
                    let sub = crate::isa::SubReg::of_dwords(parts[..number].iter().sum(), dwords)?;
                    operands.extend([
                        self.operand(inst, opcode, 2 * number + 1)?,
                        format!("%subreg.{}", sub.name()),
                    ]);
                }
            }
            _ => {
                for index in info.defs..info.operands.len() {
                    operands.push(self.operand(inst, opcode, index)?);
                }
            }
        }
        info.implicit_uses.iter().try_for_each(|&reg| self.set_register(inst, reg))?;
        if self.exec == Exec::Written && info.implicit_uses.contains(&PhysReg::exec()) {
            self.set_exec((self.eval)(encoder.is_active(inst)) == 1);
        }
        let memory = self.memory_operand(inst, opcode);
        let spell = |reg: &PhysReg| {
            if *reg == PhysReg::vcc() && encoder.wave_dwords() == 1 { "vcc_lo" } else { reg.name() }
        };
        operands
            .extend(info.implicit_defs.iter().map(|reg| format!("implicit-def ${}", spell(reg))));
        operands.extend(info.implicit_uses.iter().map(|reg| format!("implicit ${}", spell(reg))));
        let mut results = Vec::new();
        for index in 0..info.defs {
            let (slot, value) =
                (Slot::At(index as u32), symbols.operand(inst, Slot::At(index as u32)));
            let is_scalar = encoder
                .needs_scalar(opcode, index)
                .unwrap_or_else(|| (self.eval)(symbols.is_scalar(inst, slot)) == 1);
            let half = encoder.target.operand_class(opcode, index).filter(|it| it.bits() == 16);
            let dwords =
                encoder.operand_dwords(opcode, index).unwrap_or_else(|| encoder.dwords(value));
            let (name, class) = (self.name(Some(value)), half.or(self.class(is_scalar, dwords))?);
            results.push(format!("{name}:{}", class.name()));
            if !is_root || encoder.is_kept(value) {
                self.results.extend(self.read_parts(inst, &name, dwords, index));
            }
            self.registers.entry(encoder.classes.leader(value)).or_insert(Register {
                name,
                is_scalar,
                class: Some(class),
            });
        }
        let results = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
        let has_flag = |word: &&'static str| self.holds(symbols.flag("has_flag", inst, word));
        let flags: String =
            FLAGS.into_iter().filter(has_flag).flat_map(|word| [word, " "]).collect();
        writeln!(self.code, "  {results}{flags}{} {}{memory}", opcode.name(), operands.join(", "))
            .ok()?;
        let flag = symbols.operand(inst, FLAG);
        self.registers.insert(
            encoder.classes.leader(flag),
            Register { name: String::new(), is_scalar: true, class: None },
        );
        if let Some(reg) = info.implicit_defs.first().filter(|_| is_root && encoder.is_kept(flag)) {
            let read = if *reg == PhysReg::scc() {
                "S_CSELECT_B32 1, 0, implicit $scc".to_owned()
            } else {
                format!("COPY ${}", spell(reg))
            };
            let copy = self.define(None, true, encoder.register_dwords(*reg), &read, false)?;
            self.results.push(copy.name);
        }
        Some(())
    }

    /// A result, or those of its dwords that the rule takes to be read.
    fn read_parts(&self, inst: InstId, name: &str, dwords: u32, index: usize) -> Vec<String> {
        let symbols = self.encoder.symbols;
        let is_read = |at: &u32| {
            let truth = symbols.holds("is_read", &[Thing::Inst(inst), symbols.word((*at).into())]);
            index > 0 || !self.encoder.asked.contains_key(&truth.term) || self.holds(truth)
        };
        match Vec::from_iter((0..dwords).filter(is_read)) {
            all if all.len() == dwords as usize => vec![name.to_owned()],
            some => some.iter().map(|at| format!("{name}.sub{at}")).collect(),
        }
    }

    fn memory_operand(&mut self, inst: InstId, opcode: Opcode) -> String {
        let (encoder, info) = (self.encoder, opcode.info());
        let verb = match (info.has(Flag::MayLoad), info.has(Flag::MayStore)) {
            (true, false) => "load",
            (false, true) => "store",
            (true, true) => "load store monotonic",
            _ => return String::new(),
        };
        let effect = encoder.effects.borrow().iter().find(|it| it.old == Some(inst)).cloned();
        let is_root = |it| encoder.case.path.roots.contains(&it);
        // Other waves may store anywhere at a fence, which is how a rule that needs `ordered` goes wrong.
        if effect.is_some()
            && let Some(last) = self.last_access.replace(inst)
            && is_root(last) != is_root(inst)
            && self.inputs != Inputs::Arguments
            && !encoder.asks_for_order()
        {
            self.code += "  ATOMIC_FENCE 7, 1\n";
        }
        let parts = effect.iter().flat_map(|it| &it.access.parts);
        let bytes = Some(parts.map(|it| (self.eval)(encoder.terms.get(it.bytes))).sum::<u64>())
            .filter(|&it| it > 0);
        let is_atomic = effect.as_ref().is_some_and(|it| it.access.transfer == Transfer::Atomic);
        let spaces = [
            (Flag::Ds, 3),
            (Flag::FlatGlobal, 1),
            (Flag::FlatScratch, 5),
            (Flag::Flat, 0),
            (Flag::Smem, 4),
        ];
        let usual = spaces.iter().find(|it| info.has(it.0)).map_or(8, |it| it.1);
        let space = self
            .answer("address_space", &[Thing::Inst(inst)])
            .filter(|it| (1..10).contains(it))
            .unwrap_or(usual);
        let natural = effect
            .map_or(1, |it| it.access.alignment)
            .max(bytes.unwrap_or(4).min(4).next_power_of_two());
        let alignment = self.answer("alignment", &[Thing::Inst(inst)]).unwrap_or(natural);
        let says = |word: &&'static str| match *word {
            "volatile" => (self.eval)(encoder.symbols.flag("memory_flag", inst, word)) == 1,
            _ => !is_atomic && self.holds(encoder.symbols.flag("memory_flag", inst, word)),
        };
        let words: String = ["volatile", "dereferenceable", "invariant"]
            .into_iter()
            .filter(says)
            .flat_map(|it| [it, " "])
            .collect();
        format!(
            " :: ({words}{verb} (s{}), align {alignment}, addrspace {space})",
            8 * bytes.unwrap_or(4)
        )
    }
}
