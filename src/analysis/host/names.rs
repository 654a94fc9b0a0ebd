//! Words as users read and write them, and their places in the MIR file.

use wavelog_grammar::Span;
use wavelog_grammar::rules::{Type, Word};

use super::FunctionHost;
use super::words::*;
use crate::analysis::values::Id;
use crate::isa::{Opcode, PhysReg};
use crate::mir::{Inst, Reg, RegOperand, VReg};

pub(super) fn show(host: &FunctionHost<'_>, ty: Type, word: Word) -> String {
    let function = host.function();
    match ty {
        Type::Int => (word as i64).to_string(),
        Type::Lanes => format!("{word:#x}"),
        Type::Symbol => host.symbol_text(word),
        Type::Block => format!("bb.{}", function[block_of(word)].number),
        Type::Reg => function.reg_name(reg_of(word)),
        Type::Opcode => opcode_of(word).map_or("an unknown opcode", Opcode::name).to_owned(),
        Type::Inst => match host.placed(word).and_then(|inst| function.line_of(inst)) {
            Some(line) => format!("line {line}"),
            None => "a new instruction".to_owned(),
        },
        Type::Value => {
            match (host.values().constant(value_of(word)), mention(host, value_of(word))) {
                (Some(number), _) => number.to_string(),
                (None, Some((_, operand))) => {
                    let sub = operand.sub.map(|sub| format!(".{}", sub.name())).unwrap_or_default();
                    function.reg_name(operand.reg) + &sub
                }
                (None, None) => "a value that no register holds".to_owned(),
            }
        }
    }
}

pub(super) fn read(host: &FunctionHost<'_>, ty: Type, text: &str) -> Option<Word> {
    let function = host.function();
    match ty {
        Type::Int | Type::Lanes => text.parse::<i64>().ok().map(|number| number as Word),
        Type::Symbol => Some(host.symbol(text)),
        Type::Opcode => Opcode::by_name(text).map(opcode_word),
        Type::Reg => register(host, text).map(reg_word),
        Type::Block => {
            let number: u32 = text
                .trim_start_matches('%')
                .strip_prefix("bb.")?
                .split('.')
                .next()?
                .parse()
                .ok()?;
            let mut blocks = function.layout().iter().copied();
            blocks.find(|&block| function[block].number == number).map(block_word)
        }
        Type::Inst => {
            let line = Some(text.parse().ok()?);
            host.layout.code().find(|&inst| function.line_of(inst) == line).map(inst_word)
        }
        Type::Value => {
            if let Ok(number) = text.parse() {
                return Some(value_word(host.values_mut().number(number, 32)));
            }
            let (name, sub) =
                text.split_once('.').map_or((text, None), |(name, sub)| (name, Some(sub)));
            let wanted = (register(host, name)?, sub);
            let mut named =
                operands(host).filter(|(_, it, _)| (it.reg, it.sub.map(|it| it.name())) == wanted);
            named.next().map(|(_, _, value)| value_word(value))
        }
    }
}

pub(super) fn span(host: &FunctionHost<'_>, ty: Type, word: Word) -> Option<Span> {
    let function = host.function();
    let inst = match ty {
        Type::Block => return function[block_of(word)].span(),
        Type::Inst => host.placed(word)?,
        Type::Reg => host.layout.some_def(reg_of(word).as_virtual()?)?,
        Type::Value => mention(host, value_of(word))?.0,
        _ => return None,
    };
    function[inst].span()
}

fn register(host: &FunctionHost<'_>, name: &str) -> Option<Reg> {
    let function = host.function();
    match name.strip_prefix('$') {
        Some(name) => PhysReg::by_name(name).map(Reg::Physical),
        None => {
            let mut all = (0..function.vreg_count()).map(|index| Reg::Virtual(VReg::new(index)));
            all.find(|&reg| function.reg_name(reg) == name)
        }
    }
}

/// Every register operand that has a value, in file order.
fn operands<'h>(host: &'h FunctionHost<'_>) -> impl Iterator<Item = (Inst, RegOperand, Id)> + 'h {
    host.layout.code().flat_map(move |inst| {
        let operands = host.function()[inst].operands.iter().enumerate();
        operands.filter_map(move |(at, it)| {
            Some((inst, *it.as_reg()?, host.values().operand(inst, at)?))
        })
    })
}

/// The operand by which to call a value: a result if it is one, else its first use.
fn mention(host: &FunctionHost<'_>, value: Id) -> Option<(Inst, RegOperand)> {
    let values = host.values();
    let is_it = |inst, at| values.operand(inst, at).is_some_and(|own| values.same(own, value));
    let as_result = |inst: &Inst| {
        let mut results = host.function()[host.real(inst_word(*inst))?].results().enumerate();
        results.find(|&(at, _)| is_it(*inst, at)).map(|(_, result)| (*inst, *result))
    };
    let as_use = || {
        operands(host).find(|&(_, _, own)| values.same(own, value)).map(|(inst, it, _)| (inst, it))
    };
    values.producers(value).iter().find_map(as_result).or_else(as_use)
}
