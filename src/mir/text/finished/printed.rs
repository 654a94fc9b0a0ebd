//! What `llvm-mc -g -show-inst` prints:
//!
//! ```text
//! .loc 1 9 0
//! v_and_b32_e32 v1, 0x3ff, v0  ; <MCInst #36072 V_AND_B32_e32_gfx12
//!                              ;  <MCOperand Reg:VGPR1>
//!                              ;  <MCOperand Imm:1023>
//!                              ;  <MCOperand Reg:VGPR0>>
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::rules::parse_number;

use super::source::{Settings, setting};
use crate::isa::{Flag, Opcode, PhysReg, Target};
use crate::mir::{Instruction, Operand, Reg, RegOperand};

/// What a function is called whose code stands under no label.
const NAMELESS: &str = "code";

pub(super) struct Printed<'a> {
    /// None is empty.
    pub bodies: Vec<Body<'a>>,
    /// With the defaults filled in.
    pub descriptors: FxHashMap<&'a str, Settings<'a>>,
}

#[derive(Default)]
pub(super) struct Body<'a> {
    pub name: &'a str,
    /// Each with its line in the source, from 0.
    pub insts: Vec<(usize, Instruction)>,
    /// Its labels and instructions.
    statements: Vec<&'a str>,
    /// The words of its operands that are expressions.
    mentioned: FxHashSet<&'a str>,
}

impl Body<'_> {
    /// Labels that nothing mentions are left out, as they would split blocks.
    pub fn listing(&self) -> String {
        let is_needed =
            |it: &&&str| it.strip_suffix(':').is_none_or(|label| self.mentioned.contains(label));
        self.statements.iter().filter(is_needed).flat_map(|it| [it, "\n"]).collect()
    }
}

/// The symbols that are functions by their type, their descriptor or their being global.
fn function_names<'a>(text: &'a str) -> FxHashSet<&'a str> {
    let named = |line: &'a str| {
        let line = line.strip_prefix("\t.")?;
        let typed = || line.strip_prefix("type\t")?.strip_suffix(",@function");
        let name =
            typed().or(line.strip_prefix("amdhsa_kernel ")).or(line.strip_prefix("globl\t"))?;
        Some(name.trim_matches('"'))
    };
    text.lines().filter_map(named).collect()
}

impl<'a> Printed<'a> {
    pub fn read(text: &'a str, target: &Target) -> Printed<'a> {
        let functions = function_names(text);
        let mut printed = Printed { bodies: Vec::new(), descriptors: FxHashMap::default() };
        let mut decoder =
            Decoder { target, opcodes: FxHashMap::default(), registers: FxHashMap::default() };
        let mut body = Body { name: NAMELESS, ..Body::default() };
        let (mut number, mut kernel, mut has_ended) = (0, "", false);
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            if let Some(operands) = line.strip_prefix("\t.loc\t") {
                number =
                    operands.split(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or(number);
            } else if let Some((code, comment)) = line.split_once("; <MCInst #") {
                let encoding = comment.split(' ').nth(1).unwrap_or("").trim_end_matches('>');
                let mut operands = Vec::new();
                while let Some(line) =
                    lines.next_if(|it| it.trim_start().starts_with(";  <MCOperand "))
                {
                    let operand = line.split_once("<MCOperand ").map_or("", |it| it.1);
                    operands.push(operand.trim_end_matches('>'));
                }
                // What follows a function's end, or `s_code_end`, pads the section.
                if !has_ended && !encoding.starts_with("S_CODE_END") {
                    let expressions = operands.iter().filter_map(|it| it.strip_prefix("Expr:"));
                    body.mentioned.extend(expressions.flat_map(|it| it.split(['(', ')', '-'])));
                    body.statements.push(code.trim());
                    body.insts.push((number.max(1) - 1, decoder.instruction(encoding, &operands)));
                }
            } else if let Some(label) = line.strip_suffix(':').filter(|_| !line.starts_with('\t')) {
                let name = label.trim_matches('"');
                let is_first =
                    body.insts.is_empty() && body.name == NAMELESS && !name.starts_with('.');
                if functions.contains(name) || is_first {
                    printed
                        .bodies
                        .push(std::mem::replace(&mut body, Body { name, ..Body::default() }));
                    has_ended = false;
                }
                body.statements.push(line);
            } else if let Some(operands) = line.strip_prefix("\t.size\t") {
                has_ended |=
                    operands.split(", ").next().map(|it| it.trim_matches('"')) == Some(body.name);
            } else if let Some(name) = line.strip_prefix("\t.amdhsa_kernel ") {
                kernel = name.trim_matches('"');
            } else if line.starts_with("\t\t.amdhsa_") {
                // Whether a kernel that calls gets a register may be left to the linker.
                let key = line.split_whitespace().next().unwrap_or_default();
                let asked = key.starts_with(".amdhsa_system_sgpr_").then_some((key, 1));
                printed
                    .descriptors
                    .entry(kernel)
                    .or_default()
                    .extend(setting(line.trim()).or(asked));
            }
        }
        printed.bodies.push(body);
        printed.bodies.retain(|body| !body.insts.is_empty());
        printed
    }
}

struct Decoder<'a, 't> {
    target: &'t Target,
    opcodes: FxHashMap<&'a str, Option<Opcode>>,
    registers: FxHashMap<&'a str, Reg>,
}

/// `TTMP8_TTMP9_gfx9plus` is `$ttmp8_ttmp9`.
fn register(name: &str) -> Reg {
    let words = name.split('_').take_while(|word| !word.starts_with(char::is_lowercase));
    PhysReg::by_name(&words.collect::<Vec<_>>().join("_").to_lowercase())
        .map_or(Reg::None, Reg::from)
}

impl<'a> Decoder<'a, '_> {
    fn operand(&mut self, text: &'a str) -> Operand {
        let (kind, value) = text.split_once(':').unwrap_or(("", text));
        let literal = || value.strip_prefix("lit")?.split_once('(')?.1.strip_suffix(')');
        match kind {
            "Reg" => {
                RegOperand::read(*self.registers.entry(value).or_insert_with(|| register(value)))
                    .into()
            }
            _ => match value.parse().ok().or_else(|| parse_number(literal()?)) {
                Some(number) => Operand::Imm(number),
                None => Operand::Other(value.into()),
            },
        }
    }

    fn instruction(&mut self, encoding: &'a str, operands: &[&'a str]) -> Instruction {
        let mut operands: Vec<Operand> = operands.iter().map(|it| self.operand(it)).collect();
        let target = self.target;
        let opcode =
            *self.opcodes.entry(encoding).or_insert_with(|| target.opcode_of_encoding(encoding));
        let Some(opcode) = opcode else {
            return Instruction {
                unknown_name: Some(encoding.into()),
                ..Instruction::blank(None, operands)
            };
        };
        // An encoding may end in a field that MIR lacks, and the assembler may leave a tied one 0.
        let info = opcode.info();
        operands.resize(info.operands.len(), Operand::Imm(0));
        for (index, described) in info.operands.iter().enumerate() {
            if let Some(def) = described.tied_to {
                operands[index] = operands[def].clone();
            }
        }
        operands[..info.defs]
            .iter_mut()
            .filter_map(Operand::as_reg_mut)
            .for_each(|it| it.is_def = true);
        let mut inst = Instruction::with_implicit_operands(opcode, operands);
        inst.narrow_vcc(target);
        restate_halves(&mut inst, opcode);
        inst
    }
}

/// The assembler names a high half both by its register and by a bit of `op_sel`, and MIR by the
/// register alone. Where a WMMA has no `op_sel_hi`, MIR has that bit set all the same.
fn restate_halves(inst: &mut Instruction, opcode: Opcode) {
    const OP_SEL: i64 = 4;
    const OP_SEL_HI: i64 = 8;
    let is_high = |inst: &Instruction, name| {
        let reg = inst.operand(name).and_then(Operand::as_reg).and_then(|it| it.reg.as_physical());
        reg.is_some_and(|it| it.name().ends_with("_hi16"))
    };
    let is_implied = inst.has(Flag::Wmma) && inst.operand("op_sel_hi").is_none();
    let sources =
        [("src0", "src0_modifiers"), ("src1", "src1_modifiers"), ("src2", "src2_modifiers")];
    for (source, modifiers) in sources {
        let Some(at) = opcode.info().operand_index(modifiers) else { continue };
        let Operand::Imm(mut bits) = inst.operands[at] else { continue };
        if is_high(inst, source) {
            bits &= !OP_SEL;
        }
        // The first source's bit stands for the result.
        if source == "src0" && is_high(inst, "vdst") && !inst.has(Flag::Vop3p) {
            bits &= !OP_SEL_HI;
        }
        inst.operands[at] = Operand::Imm(if is_implied { bits | OP_SEL_HI } else { bits });
    }
}
