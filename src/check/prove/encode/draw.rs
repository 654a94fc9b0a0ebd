//! Writes a case out as a machine function, given a value for each unknown.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::Encoder;
use super::values::{FLAG, join};
use crate::check::prove::symbols::{InstId, Slot, Thing, Value, ValueId};
use crate::isa::meaning::{Bits, Mode, Role, Transfer, signed};
use crate::isa::{Bank, Flag, Opcode, PhysReg, RegClass};
use crate::mir::{FLAGS, Module};

/// How a function gets the values that no instruction of the rule makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inputs {
    /// From moves of the given numbers.
    Constants,
    /// As arguments, unless the rule asks for a constant.
    Arguments,
}

/// How a function gets a lane that is off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exec {
    /// From its caller, so exec is the same throughout.
    Given,
    /// It clears exec around the instructions that are to skip the lane.
    Written,
}

#[derive(Clone)]
struct Register {
    name: String,
    is_scalar: bool,
    class: Option<RegClass>,
}

struct Page<'p, 'e, 't> {
    encoder: &'p Encoder<'e, 't>,
    eval: &'p dyn Fn(Bits<'t>) -> u64,
    inputs: Inputs,
    exec: Exec,
    /// The instructions that are still to be written, in the order of their positions.
    pending: Vec<(InstId, Opcode)>,
    registers: FxHashMap<ValueId, Register>,
    names: Vec<String>,
    live_ins: Vec<String>,
    /// The first free SGPR and VGPR.
    free: [u32; 2],
    head: String,
    code: String,
    /// What the function's end reads.
    results: Vec<String>,
    is_on: bool,
    last_m0: Option<ValueId>,
    last_access: Option<InstId>,
}

impl<'t> Encoder<'_, 't> {
    /// A MIR file; `None` if the case cannot be written down.
    pub fn draw(
        &self,
        eval: &dyn Fn(Bits<'t>) -> u64,
        inputs: Inputs,
        exec: Exec,
    ) -> Option<String> {
        let (path, symbols) = (&self.case.path, self.symbols);
        let mut pending = Vec::new();
        for &(inst, domain) in &path.insts {
            let like_root = path.roots.iter().filter_map(|&it| self.opcode(it));
            let choices = self.guards.domains.opcodes(domain);
            let mut choices =
                like_root.filter(|it| choices.contains(it)).chain(choices.iter().copied());
            // An instruction about which nothing was asked need not be there.
            if self.guards.domains.opcodes(domain).len() < 4096 {
                pending.push((inst, choices.find(|&it| self.target.supports(it))?));
            }
        }
        pending.reverse();
        pending.sort_by_key(|it| eval(symbols.position(it.0)));
        let mut page = Page {
            encoder: self,
            eval,
            inputs,
            exec,
            pending,
            registers: FxHashMap::default(),
            names: Vec::new(),
            live_ins: Vec::new(),
            free: [4, 0],
            head: String::new(),
            code: String::new(),
            results: Vec::new(),
            is_on: true,
            last_m0: None,
            last_access: None,
        };
        while !page.pending.is_empty() {
            page.instruction(0)?;
        }
        page.set_exec(true);
        Some(page.finish())
    }
}

impl<'t> Page<'_, '_, 't> {
    fn holds(&self, truth: Bits<'t>) -> bool {
        (self.eval)(self.encoder.if_asked(truth)) == 1
    }

    fn answer(&self, name: &'t str, arguments: &[Thing]) -> Option<u64> {
        let symbols = self.encoder.symbols;
        self.holds(symbols.holds(name, arguments))
            .then(|| (self.eval)(symbols.gives(name, arguments)))
    }

    /// A new register, with the rule's name for the value if it has one.
    fn name(&mut self, value: Option<ValueId>) -> String {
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

    fn class(&self, is_scalar: bool, dwords: u32) -> Option<RegClass> {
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
    fn define(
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
    fn register(&mut self, value: ValueId, wants_scalar: bool) -> Option<Register> {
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
                    (self.register(of, wants_scalar)?, crate::isa::SubReg::of_dwords(at, dwords)?);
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

    fn set_exec(&mut self, is_on: bool) {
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
            let limit = if self.inputs == Inputs::Constants { number } else { -1 };
            self.code += &format!("  $m0 = S_MOV_B32 {limit}\n");
        }
        Some(())
    }

    fn instruction(&mut self, at: usize) -> Option<()> {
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
            && self.inputs == Inputs::Constants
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

    /// The embedded IR, if the function needs attributes or module flags.
    fn module(&self) -> String {
        let (encoder, symbols) = (self.encoder, self.encoder.symbols);
        let mut attributes = std::collections::BTreeMap::new();
        let is_set = |mode| encoder.has_floats.get() && (self.eval)(encoder.mode(mode)) == 1;
        let denormals = |mode| {
            if is_set(mode) { "preserve-sign,preserve-sign" } else { "ieee,ieee" }.to_owned()
        };
        if is_set(Mode::FlushOthers) {
            attributes.insert("denormal-fp-math", denormals(Mode::FlushOthers));
        }
        if is_set(Mode::Flush32) != is_set(Mode::FlushOthers) {
            attributes.insert("denormal-fp-math-f32", denormals(Mode::Flush32));
        }
        if encoder.has_floats.get() && !is_set(Mode::Ieee) {
            attributes.insert("amdgpu-ieee", "false".to_owned());
        }
        let is_doubled = encoder.target.wave_size() == 64 && encoder.target.generation() >= 10;
        let (mut features, mut flags) =
            (Vec::from_iter(is_doubled.then(|| "+wavefrontsize64".to_owned())), Vec::new());
        let strict = [Thing::Word(symbols.symbol("amdgpu.tbuffer.oob.mode").term)];
        for question in
            encoder.asked.values().filter(|it| it.bits == 1 && it.arguments[..] != strict)
        {
            let [Thing::Word(key)] = question.arguments[..] else { continue };
            let key = encoder.terms.get(key).value().and_then(|it| symbols.text(it));
            match (question.name, key, self.answer(question.name, &question.arguments)) {
                ("attribute", Some(key), Some(value)) => {
                    _ = attributes.insert(key, symbols.text(value).unwrap_or("other").to_owned())
                }
                ("has_feature", Some(key), Some(_)) => features.push(format!("+{key}")),
                ("module_flag", Some(key), Some(value)) => flags.push((key, value as i32)),
                _ => {}
            }
        }
        if (self.eval)(symbols.holds("module_flag", &strict)) == 1 {
            flags.push((
                "amdgpu.tbuffer.oob.mode",
                (self.eval)(symbols.gives("module_flag", &strict)) as i32,
            ));
        }
        attributes.extend((!features.is_empty()).then(|| ("target-features", features.join(","))));
        if attributes.is_empty() && flags.is_empty() {
            return String::new();
        }
        attributes.insert("target-cpu", encoder.target.cpu().to_owned());
        let attributes: String =
            attributes.iter().map(|(key, value)| format!("\"{key}\"=\"{value}\" ")).collect();
        let mut text = format!(
            "--- |\n  define void @f() #0 {{ ret void }}\n  attributes #0 = {{ {attributes}}}\n"
        );
        if !flags.is_empty() {
            let names = Vec::from_iter((0..flags.len()).map(|at| format!("!{at}")));
            text += &format!("  !llvm.module.flags = !{{{}}}\n", names.join(", "));
            text.extend(names.iter().zip(flags).map(|(name, (key, value))| {
                format!("  {name} = !{{i32 7, !\"{key}\", i32 {value}}}\n")
            }));
        }
        text + "...\n"
    }

    fn finish(self) -> String {
        let live_ins = if self.live_ins.is_empty() {
            String::new()
        } else {
            format!("  liveins: {}\n", self.live_ins.join(", "))
        };
        let reads: String = self.results.iter().map(|it| format!(", implicit {it}")).collect();
        self.module()
            + &Module::wrap_body(&format!(
                "bb.0:\n{live_ins}{}{}  S_ENDPGM 0{reads}\n",
                self.head, self.code
            ))
    }
}
