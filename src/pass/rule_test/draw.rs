//! Writes a sketch out as a function whose inputs are arguments and whose results are all read.

use std::fmt::Write;

use wavelog_grammar::rules::Constant;

use super::sketch::{Sketch, SketchedInst, Thing};
use crate::isa::{Bank, Flag, Opcode, PhysReg, Property, RegClass, Target};
use crate::mir::Module;

/// One of each generation, and both wave sizes.
pub fn targets() -> Vec<Target> {
    let cpus = ["gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx90a", "gfx803", "gfx700"];
    cpus.iter().filter_map(|cpu| Target::new(cpu, "").ok()).collect()
}

/// The CPU and the text of the file; `None` if no CPU has these instructions.
pub fn draw(mut sketch: Sketch, targets: &[Target]) -> Option<(String, String)> {
    for at in 0..sketch.insts.len() {
        sketch.insts[at].opcode =
            sketch.insts[at].opcode.or_else(|| choose_opcode(&mut sketch, at));
    }
    let mut insts = std::mem::take(&mut sketch.insts);
    insts.retain(|inst| inst.opcode.is_some());
    let has_all =
        |target: &&Target| insts.iter().flat_map(|it| it.opcode).all(|it| target.supports(it));
    let target = sketch.random.choice(targets.iter().filter(has_all).collect::<Vec<_>>())?;
    if sketch.random.bool() {
        sketch.random.shuffle(&mut insts);
    }
    let mut page = Page {
        sketch,
        target,
        live_ins: Vec::new(),
        free: [4, 0],
        inputs: String::new(),
        code: String::new(),
        defined: Vec::new(),
        results: Vec::new(),
        invented: Vec::new(),
    };
    while !insts.is_empty() {
        let defines = |inst: &SketchedInst, value| {
            inst.results.iter().any(|it| page.sketch.find(it.1) == value)
        };
        let is_ready = |inst: &SketchedInst| {
            inst.operands.iter().all(|(_, operand)| match operand {
                Thing::Value(value) => {
                    !insts.iter().any(|it| defines(it, page.sketch.find(*value)))
                }
                _ => true,
            })
        };
        let next = insts.remove(insts.iter().position(is_ready)?);
        page.instruction(&next)?;
    }
    let Page { live_ins, inputs, code, results, .. } = page;
    let live_ins = if live_ins.is_empty() {
        String::new()
    } else {
        format!("  liveins: {}\n", live_ins.join(", "))
    };
    let reads: String = results.iter().map(|it| format!(", implicit %{it}")).collect();
    let body = format!("bb.0:\n{live_ins}{inputs}{code}  S_ENDPGM 0{reads}\n");
    Some((target.cpu().to_string(), Module::wrap_body(&body)))
}

/// An opcode that some rule names, and that has what the sketch asks of this instruction.
fn choose_opcode(sketch: &mut Sketch, at: usize) -> Option<Opcode> {
    let inst = &sketch.insts[at];
    let named = sketch.program.constants.iter().filter_map(|constant| match constant {
        Constant::Opcode(name) => Opcode::by_name(name),
        Constant::Register(_) => None,
    });
    let fits = |opcode: &Opcode| {
        let has = |name: &str| {
            opcode.info().operand_index(name).is_some() || PhysReg::by_name(name).is_some()
        };
        inst.properties.iter().all(|flag| opcode.info().has(*flag))
            && inst.operands.iter().all(|(name, _)| has(name))
            && inst.results.iter().all(|(index, _)| *index < opcode.info().defs)
    };
    let asks = !(inst.properties.is_empty() && inst.operands.is_empty() && inst.results.is_empty());
    let candidates: Vec<Opcode> = if asks { named.filter(fits).collect() } else { Vec::new() };
    sketch.random.choice(candidates)
}

struct Page<'s> {
    sketch: Sketch<'s>,
    target: &'s Target,
    live_ins: Vec<String>,
    /// The first free SGPR and VGPR.
    free: [u32; 2],
    inputs: String,
    code: String,
    /// The values that have a register, which is numbered as they are, and its class.
    defined: Vec<(usize, RegClass)>,
    /// Those that instructions define and none reads.
    results: Vec<usize>,
    /// The values made up for operands that the sketch leaves open, by name and class.
    invented: Vec<((&'static str, RegClass), usize)>,
}

impl Page<'_> {
    /// A class that can be allocated, and that the operand takes.
    fn class(&self, opcode: Opcode, index: usize) -> Option<RegClass> {
        let Some(class) = self.target.operand_class(opcode, index) else {
            return self.target.class_for(Bank::Vgpr, 1);
        };
        if class.bits() == 1 {
            let name =
                if self.target.wave_size() == 32 { "sreg_32_xm0_xexec" } else { "sreg_64_xexec" };
            return RegClass::by_name(name);
        }
        let plain =
            [Bank::Vgpr, Bank::Sgpr].map(|bank| self.target.class_for(bank, class.dwords()));
        plain.into_iter().flatten().find_map(|plain| plain.common_subclass(class)).or(Some(class))
    }

    fn input(&mut self, value: usize, class: RegClass) -> Option<()> {
        let (bank, free) = match class.bank() {
            Bank::Sgpr => (Bank::Sgpr, &mut self.free[0]),
            _ => (Bank::Vgpr, &mut self.free[1]),
        };
        let source = match (self.sketch.values[value].constant, class.dwords(), bank) {
            (Some(number), 1, Bank::Sgpr) => format!("S_MOV_B32 {number}"),
            (Some(number), 1, _) => format!("V_MOV_B32_e32 {number}, implicit $exec"),
            (Some(number), 2, Bank::Sgpr) => format!("S_MOV_B64_IMM_PSEUDO {number}"),
            (_, dwords, _) => {
                let first = free.next_multiple_of(dwords.next_power_of_two().min(4));
                *free = first + dwords;
                self.live_ins.push(format!("${}", PhysReg::tuple(bank, first, dwords)?.name()));
                format!("COPY {}", self.live_ins.last()?)
            }
        };
        self.defined.push((value, class));
        writeln!(self.inputs, "  %{value}:{} = {source}", class.name()).ok()
    }

    /// Operands of one name mostly share a value: guards often ask for a common address.
    fn invent(&mut self, operand: (&'static str, RegClass)) -> usize {
        let shared = self.invented.iter().find(|it| it.0 == operand).map(|it| it.1);
        shared.filter(|_| self.sketch.random.u8(..4) != 0).unwrap_or_else(|| {
            let value = self.sketch.new_value();
            self.invented.push((operand, value));
            value
        })
    }

    fn operand(&mut self, opcode: Opcode, index: usize, given: Option<Thing>) -> Option<String> {
        // The operands of `COPY` and its like are described as neither register nor number.
        let info = opcode
            .info()
            .operands
            .get(index)
            .filter(|it| it.accepts_register || it.accepts_immediate);
        let value = match given {
            Some(Thing::Number(number)) => return Some(number.to_string()),
            Some(Thing::Value(value)) => self.sketch.find(value),
            _ if info.is_some_and(|it| it.name == "dmask") => return Some("1".into()),
            _ if info.is_some_and(|it| !it.accepts_register) => return Some("0".into()),
            _ => self.invent((info.map_or("", |it| it.name), self.class(opcode, index)?)),
        };
        if self.defined.iter().all(|it| it.0 != value) {
            let takes_number = info.is_some_and(|it| it.accepts_immediate);
            match self.sketch.values[value].constant {
                Some(number) if takes_number && self.sketch.random.bool() => {
                    return Some(number.to_string());
                }
                _ if info.is_some_and(|it| !it.accepts_register) => return Some("0".into()),
                _ => self.input(value, self.class(opcode, index)?)?,
            }
        }
        self.results.retain(|result| *result != value);
        Some(format!("%{value}"))
    }

    fn instruction(&mut self, inst: &SketchedInst) -> Option<()> {
        let (opcode, info) = (inst.opcode?, inst.opcode?.info());
        let mut operands = Vec::new();
        for index in info.defs..info.operands.len() {
            let position = (index - info.defs).to_string();
            let given = inst
                .operands
                .iter()
                .find(|it| it.0 == info.operands[index].name || it.0 == position);
            operands.push(self.operand(opcode, index, given.map(|it| it.1))?);
        }
        operands
            .extend(info.implicit_defs.iter().map(|reg| format!("implicit-def ${}", reg.name())));
        operands.extend(info.implicit_uses.iter().map(|reg| format!("implicit ${}", reg.name())));
        if info.implicit_uses.iter().any(|reg| reg.name() == "m0") && !self.inputs.contains("$m0") {
            self.inputs += "  $m0 = S_MOV_B32 -1\n";
        }
        let mut results = Vec::new();
        for index in 0..info.defs {
            let sketched =
                inst.results.iter().find(|it| it.0 == index).map(|it| self.sketch.find(it.1));
            let unused = sketched.filter(|value| self.defined.iter().all(|it| it.0 != *value));
            let (value, class) =
                (unused.unwrap_or_else(|| self.sketch.new_value()), self.class(opcode, index)?);
            self.defined.push((value, class));
            self.results.push(value);
            results.push(format!("%{value}:{}", class.name()));
        }
        let results = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
        let flags: String = inst.flags.iter().map(|flag| format!("{flag} ")).collect();
        let (name, memory) = (opcode.name(), self.memory_operand(opcode));
        writeln!(self.code, "  {results}{flags}{name} {}{memory}", operands.join(", ")).ok()
    }

    fn memory_operand(&self, opcode: Opcode) -> String {
        let info = opcode.info();
        let access = match (info.has(Flag::MayLoad), info.has(Flag::MayStore)) {
            (true, false) => "load",
            (false, true) => "store",
            _ => return String::new(),
        };
        let data = ["vdst", "sdst", "vdata", "data0", "sdata"]
            .into_iter()
            .find_map(|it| info.operand_index(it));
        let bits = match data.and_then(|index| self.target.operand_class(opcode, index)) {
            _ if opcode.is(Property::Narrow8) => 8,
            _ if opcode.is(Property::Narrow16) => 16,
            class => class.map_or(32, RegClass::bits),
        };
        let spaces = [
            (Flag::Ds, 3),
            (Flag::FlatGlobal, 1),
            (Flag::FlatScratch, 5),
            (Flag::Flat, 0),
            (Flag::Smem, 4),
        ];
        let space = spaces.iter().find(|it| info.has(it.0)).map_or(8, |it| it.1);
        format!(" :: ({access} (s{bits}), addrspace {space})")
    }
}
