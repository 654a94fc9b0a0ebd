//! An opcode's meaning as a few assignments, from the terms that the interpreter and the prover read.

use std::collections::BTreeMap;

use crate::isa::meaning::{
    Access, Formula, Half, Input, LDS_WINDOW, Node, Op, Rounding, SCRATCH_WINDOW, Settings, Term,
    Transfer, ones,
};
use crate::isa::{Flag, Opcode, OperandInfo, Target};

/// For one lane, with no modifier in effect. `None` if wavelog has no meaning for the opcode.
pub fn assignments(target: &Target, opcode: Opcode) -> Option<String> {
    let info = opcode.info();
    let settings =
        Settings { numbers: info.operands.iter().map(neutral).collect(), ..Settings::default() };
    if let Some(formula) = Formula::of(target, opcode, &settings) {
        let meaning = formula.meaning;
        let mut printer =
            Printer::new(opcode, &formula, meaning.value.into_iter().chain(meaning.flag));
        let (mut result, mut flag) = (printer.operand(0), printer.input(Input::Carry));
        if info.defs > usize::from(meaning.value.is_some()) {
            flag = format!("{}[lane]", printer.operand(info.defs - 1));
        }
        if meaning.writes_exec && info.has(Flag::Salu) {
            printer.lines.push(format!("{result} = exec"));
            result = "exec".into();
        } else if meaning.writes_exec {
            let has_copy = info.defs > 0 || info.implicit_defs.len() > 1;
            flag = if has_copy { format!("exec[lane] = {flag}") } else { "exec[lane]".into() };
        }
        for (place, term) in [(result, meaning.value), (flag, meaning.flag)] {
            let line = term.map(|term| format!("{place} = {}", printer.whole(term)));
            printer.lines.extend(line);
        }
        return Some(printer.lines.join("\n"));
    }
    let formula = Formula::of_access(target, opcode, &settings)?;
    let Access { transfer, start, parts, is_known, .. } = &formula.meaning;
    if start.is_none() || parts.is_empty() || formula.constant(*is_known) != Some(1) {
        return None;
    }
    let mut printer =
        Printer::new(opcode, &formula, parts.iter().flat_map(|it| [it.address, it.in_bounds]));
    for part in parts {
        let bytes = formula.constant(part.bytes)?;
        let memory = format!("memory[{}; {bytes}]", printer.whole(part.address));
        let mut register = printer.operand(part.operand);
        if parts.iter().any(|it| it.operand == part.operand && it.dword > 0) {
            register += &format!("[{}]", part.dword);
        }
        register += match part.half {
            Half::Both => "",
            Half::Low => ".low",
            Half::High => ".high",
        };
        let line = match transfer {
            Transfer::Load if part.signed => format!("{register} = sext({memory})"),
            Transfer::Load => format!("{register} = {memory}"),
            Transfer::Store => format!("{memory} = {register}"),
            Transfer::Atomic => format!("atomically update {memory}"),
        };
        let is_bounded = formula.constant(part.in_bounds) != Some(1);
        let bound = if is_bounded {
            format!(" if {}", printer.whole(part.in_bounds))
        } else {
            String::new()
        };
        printer.lines.push(line + &bound);
    }
    Some(printer.lines.join("\n"))
}

/// The number with which a modifier does nothing. Other operands stay open.
fn neutral(operand: &OperandInfo) -> Option<i64> {
    match operand.name {
        "" | "imm" | "simm16" | "offset" | "offset0" | "offset1" | "src0" | "src1" | "src2" => None,
        "swz" => Some(0),
        _ if operand.accepts_register => None,
        // SDWA's selector for the whole register.
        "dst_sel" | "src0_sel" | "src1_sel" => Some(6),
        _ => Some(0),
    }
}

struct Printer<'f> {
    opcode: Opcode,
    nodes: &'f [Node],
    inputs: &'f [Input],
    /// A term with several uses is written once, under a name.
    uses: BTreeMap<Term, usize>,
    names: BTreeMap<Term, String>,
    lines: Vec<String>,
}

impl<'f> Printer<'f> {
    fn new<T>(opcode: Opcode, formula: &'f Formula<T>, roots: impl Iterator<Item = Term>) -> Self {
        let (nodes, roots) = (&formula.nodes[..], Vec::from_iter(roots));
        let steps = formula.steps(roots.iter().copied());
        let mut uses = BTreeMap::new();
        for &term in steps.iter().flat_map(|it| nodes[it.index()].arguments()).chain(&roots) {
            *uses.entry(term).or_default() += 1;
        }
        let (names, lines) = Default::default();
        Printer { opcode, nodes, inputs: &formula.inputs, uses, names, lines }
    }

    fn operand(&self, index: usize) -> String {
        let info = self.opcode.info();
        match (info.operands.get(index).map_or("", |it| it.name), index.checked_sub(info.defs)) {
            ("", None) => "result".into(),
            ("", Some(position)) => format!("operand{position}"),
            (name, _) => name.into(),
        }
    }

    fn input(&self, input: Input) -> String {
        match input {
            Input::Operand { index, dword } => {
                let is_other_dword = |it: &Input| matches!(*it, Input::Operand { index: at, dword: 1.. } if at == index);
                match self.inputs.iter().any(is_other_dword) {
                    true => format!("{}[{dword}]", self.operand(index)),
                    false => self.operand(index),
                }
            }
            Input::LaneBit(index) => format!("{}[lane]", self.operand(index)),
            Input::Carry if self.opcode.info().has(Flag::Salu) => "scc".into(),
            Input::Carry => "vcc[lane]".into(),
            Input::Spare => "unspecified".into(),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    fn whole(&mut self, term: Term) -> String {
        self.show(term).0
    }

    fn nested(&mut self, term: Term) -> String {
        let (text, has_operator) = self.show(term);
        if has_operator { format!("({text})") } else { text }
    }

    /// Also says whether the text needs parentheses beside an operator.
    fn show(&mut self, term: Term) -> (String, bool) {
        if let Some(name) = self.names.get(&term) {
            return (name.clone(), false);
        }
        let (text, has_operator) = self.operation(self.nodes[term.index()]);
        if self.uses[&term] == 1 || !text.contains(' ') {
            return (text, has_operator);
        }
        let name = format!("t{}", self.names.len());
        self.lines.push(format!("{name} = {text}"));
        self.names.insert(term, name.clone());
        (name, false)
    }

    fn operation(&mut self, node: Node) -> (String, bool) {
        let ([a, b, c], bits, from) = (node.args, node.bits, node.from);
        if let Some(operator) = operator(node.op) {
            return (format!("{} {operator} {}", self.nested(a), self.nested(b)), true);
        }
        let sign = |signed| if signed { "i" } else { "u" };
        let function = match (node.op, self.nodes[a.index()].op) {
            (Op::Const(value @ ..256), _) => return (value.to_string(), false),
            (Op::Const(value), _) if value == ones(bits) => return ("~0".into(), false),
            (Op::Const(value), _) => return (format!("{value:#x}"), false),
            (Op::Var(number), _) => return (self.input(self.inputs[number as usize]), false),
            (Op::Not, _) => return (format!("~{}", self.nested(a)), false),
            (Op::Extract(low), _) if bits == 1 => {
                return (format!("{}.bit{low}", self.nested(a)), false);
            }
            (Op::Extract(low), _) => {
                return (format!("{}.bits({low}..{})", self.nested(a), low + bits), false);
            }
            (Op::Ite, _) => {
                let [test, then, otherwise] = [a, b, c].map(|it| self.whole(it));
                return (format!("if {test} then {then} else {otherwise}"), true);
            }
            (Op::Concat, Op::Const(LDS_WINDOW)) => {
                return (format!("lds({})", self.whole(b)), false);
            }
            (Op::Concat, Op::Const(SCRATCH_WINDOW)) => {
                return (format!("scratch({})", self.whole(b)), false);
            }
            (Op::ZeroExtend, _) => format!("zext{bits}"),
            (Op::SignExtend, _) => format!("sext{bits}"),
            (Op::MulOverflows { signed }, _) => format!("mul_overflows_{}{from}", sign(signed)),
            (Op::FAdd, _) => format!("add_f{from}"),
            (Op::FMul, _) => format!("mul_f{from}"),
            (Op::Fma, _) => format!("fma_f{from}"),
            (Op::FLess, _) => format!("less_f{from}"),
            (Op::FEqual, _) => format!("equal_f{from}"),
            (Op::FRound(Rounding::NearestEven), _) => format!("round_even_f{from}"),
            (Op::FRound(Rounding::TowardZero), _) => format!("trunc_f{from}"),
            (Op::FRound(Rounding::Up), _) => format!("ceil_f{from}"),
            (Op::FRound(Rounding::Down), _) => format!("floor_f{from}"),
            (Op::FConvert, _) => format!("f{from}_to_f{bits}"),
            (Op::FromInt { signed }, _) => format!("{}{from}_to_f{bits}", sign(signed)),
            (Op::ToInt { signed }, _) => format!("f{from}_to_{}{bits}", sign(signed)),
            (Op::LeadingZeros, _) => "leading_zeros".into(),
            (Op::Apply(_), _) => "opaque".into(),
            (other, _) => format!("{other:?}").to_lowercase(),
        };
        let arguments = Vec::from_iter(node.arguments().iter().map(|it| self.whole(*it)));
        (format!("{function}({})", arguments.join(", ")), false)
    }
}

/// With an `s` where it heeds the sign.
fn operator(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Add => "+",
        Op::Sub => "-",
        Op::Mul => "*",
        Op::Div => "/s",
        Op::Shl => "<<",
        Op::Lshr => ">>",
        Op::Ashr => ">>s",
        Op::Eq => "==",
        Op::Ult => "<",
        Op::Slt => "<s",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    #[test]
    fn meanings_read_as_assignments() {
        let target = Target::new("gfx942", "").unwrap();
        let show = |name| {
            let text = assignments(&target, Opcode::by_name(name).unwrap());
            format!("{name}\n  {}\n", text.unwrap_or("none".into()).replace('\n', "\n  "))
        };
        let names = [
            "V_LSHL_ADD_U32_e64",
            "V_SUBREV_U32_e32",
            "V_ADD_CO_U32_e64",
            "V_CNDMASK_B32_e32",
            "V_CMP_LT_I32_e64",
            "V_FMA_F32_e64",
            "GLOBAL_LOAD_DWORDX2_SADDR",
            "DS_WRITE2_B32_gfx9",
            "BUFFER_LOAD_SBYTE_OFFEN",
            "S_BARRIER",
            "V_CMPX_EQ_U32_e32",
            "S_AND_SAVEEXEC_B64",
            "V_ADD_U32_sdwa",
        ];
        expect![[r#"
            V_LSHL_ADD_U32_e64
              vdst = src2 + (src0 << (src1 & 31))
            V_SUBREV_U32_e32
              vdst = src1 - src0
            V_ADD_CO_U32_e64
              t0 = src0 + src1
              vdst = t0
              sdst[lane] = t0 < src0
            V_CNDMASK_B32_e32
              vdst = if vcc[lane] then src1 else src0
            V_CMP_LT_I32_e64
              sdst[lane] = src0 <s src1
            V_FMA_F32_e64
              vdst = fma_f32(src0, src1, src2)
            GLOBAL_LOAD_DWORDX2_SADDR
              t0 = sext64(offset.bits(0..13)) + (saddr + zext64(vaddr))
              vdst[0] = memory[t0; 4]
              vdst[1] = memory[t0 + 4; 4]
            DS_WRITE2_B32_gfx9
              memory[lds(addr + (zext64(offset0.bits(0..8)) * 4).bits(0..32)); 4] = data0
              memory[lds(addr + (zext64(offset1.bits(0..8)) * 4).bits(0..32)); 4] = data1
            BUFFER_LOAD_SBYTE_OFFEN
              t0 = zext64(offset.bits(0..12)) + zext64(vaddr)
              vdata = sext(memory[t0 + (zext64(concat(srsrc[1].bits(0..16), srsrc[0])) + zext64(soffset)); 1]) if ~((zext64(srsrc[2]) - t0) <s 1)
            S_BARRIER
              none
            V_CMPX_EQ_U32_e32
              exec[lane] = vcc[lane] = src0 == src1
            S_AND_SAVEEXEC_B64
              sdst = exec
              t0 = src0 & exec
              exec = t0
              scc = ~(t0 == 0)
            V_ADD_U32_sdwa
              vdst = src0 + src1
        "#]].assert_eq(&names.map(show).concat());
    }

    #[test]
    fn every_opcode_can_be_shown() {
        let target = Target::new("gfx1100", "").unwrap();
        let opcodes = Opcode::all().filter(|it| target.supports(*it));
        let shown = Vec::from_iter(opcodes.filter_map(|it| assignments(&target, it)));
        assert!(shown.len() > 1000 && shown.iter().all(|it| !it.is_empty()));
    }
}
