//! Puts a verdict into words.

use wavelog_grammar::Diagnostic;

use super::difference::{Difference, Kind};
use crate::check::interpreter::program::{Action, Program};
use crate::isa::meaning::{LDS_WINDOW, SCRATCH_WINDOW};
use crate::mir::{Function, Inst};

const SIDES: [&str; 2] = ["before", "after"];

/// Points at an instruction, and quotes it unless its file shows it as it is.
pub fn point(
    diagnostic: Diagnostic,
    function: &Function,
    inst: Inst,
    side: usize,
    what: &str,
) -> Diagnostic {
    let (text, label) = (function.inst_text(inst), format!("{}: {what}", SIDES[side]));
    match function[inst].span() {
        Some(span)
            if function.is_finished() || function.source().get(span.range()) == Some(&text) =>
        {
            diagnostic.label(span, label)
        }
        Some(span) => diagnostic.label(span, label).note(format!("{}: {text}", SIDES[side])),
        None => diagnostic.note(format!("{label}: {text}")),
    }
}

pub fn undecided(function: &Function, reason: &str) -> Diagnostic {
    Diagnostic::warning(format!("cannot verify `{}`: {reason}", function.name()))
}

fn place(address: u64) -> String {
    match address >> 32 {
        LDS_WINDOW => format!("LDS address {:#x}", address as u32),
        SCRATCH_WINDOW => format!("scratch address {:#x}", address as u32),
        _ => format!("address {address:#x}"),
    }
}

pub fn describe(programs: &[Program; 2], difference: &Difference) -> Diagnostic {
    let ops = difference.ops;
    let both = |text: &dyn Fn(usize) -> String| [text(0), text(1)];
    let (message, labels) = match difference.kind {
        Kind::Memory { address, lane, values, written } => {
            let left = both(&|side| {
                if written[side] { format!("{:#010x}", values[side]) } else { "nothing".to_owned() }
            });
            let is_store =
                |side: usize| ops[side].is_some_and(|op| programs[side].access(op).is_some());
            (
                format!(
                    "lane {lane} stores {} at {} before, and {} after",
                    left[0],
                    place(address),
                    left[1]
                ),
                both(&|side| match (written[side], is_store(side)) {
                    (true, _) => format!("stores {}", left[side]),
                    (false, true) => "the nearest store".to_owned(),
                    (false, false) => "nothing is stored up to here".to_owned(),
                }),
            )
        }
        Kind::Policy { address, lane } => (
            format!(
                "lane {lane} stores to {} with another cache policy or descriptor",
                place(address)
            ),
            both(&|_| "this store".to_owned()),
        ),
        Kind::Operand { input, lane, values } => {
            let name = ops[0].map_or_else(String::new, |op| input_name(&programs[0], op, input));
            let lane = lane.map_or_else(String::new, |lane| format!(" in lane {lane}"));
            (
                format!(
                    "{name} is {:#010x}{lane} before, and {:#010x} after",
                    values[0], values[1]
                ),
                both(&|side| format!("sees {:#010x}", values[side])),
            )
        }
        Kind::Exec(masks) => (
            format!("lane {} is on in only one of them", (masks[0] ^ masks[1]).trailing_zeros()),
            both(&|side| format!("exec is {:#x}", masks[side])),
        ),
        Kind::Effect => (
            "the side effects are not the same, in order".to_owned(),
            both(&|_| "this comes next".to_owned()),
        ),
        Kind::Endless => {
            ("only the first one ends".to_owned(), both(&|_| "this comes next".to_owned()))
        }
        Kind::Misaligned => (
            "an LDS access needs more alignment than its address has".to_owned(),
            both(&|_| "this access".to_owned()),
        ),
        Kind::Reordered { .. } => (
            "two accesses that may overlap have traded places".to_owned(),
            both(&|_| "this came first".to_owned()),
        ),
        Kind::WeakerWait { .. } => (
            "a counted wait no longer waits for an access".to_owned(),
            ["this waits for it".to_owned(), "this does not".to_owned()],
        ),
        Kind::InFlight { reg, .. } => (
            match reg.map(|reg| programs[1].function.reg_name(reg)) {
                Some(reg) => {
                    format!("{reg} is used while its load is in flight, as no wait is long enough")
                }
                None => "a store is still in flight at a barrier".to_owned(),
            },
            Default::default(),
        ),
        Kind::Overflow { name, written, read } => (
            format!("{written} does not fit the field `{name}`"),
            both(&|_| format!("the hardware reads {read}")),
        ),
        Kind::ReadEarly(reg) => (
            format!(
                "{} is read before anything writes it",
                programs[1].function.reg_name(reg.into())
            ),
            both(&|_| "reads it".to_owned()),
        ),
        Kind::NotLiveIn { block, reg } => {
            let number = programs[1].function[programs[1].blocks[block].block].number;
            (
                format!("bb.{number} needs ${}, which its live-in list leaves out", reg.name()),
                both(&|_| "reads it".to_owned()),
            )
        }
    };
    let function = programs[0].function;
    let mut diagnostic =
        Diagnostic::error(format!("`{}` changes its meaning: {message}", function.name()));
    let mut places = vec![(0, ops[0], labels[0].as_str()), (1, ops[1], labels[1].as_str())];
    match difference.kind {
        Kind::Reordered { later } => {
            places.push((0, Some(later), "this came second, and now comes first"))
        }
        Kind::WeakerWait { in_flight } => places.push((1, Some(in_flight), "still in flight")),
        Kind::InFlight { user, access, .. } => {
            diagnostic = point(diagnostic, programs[1].function, user, 1, "this comes too early");
            diagnostic = point(diagnostic, programs[1].function, access, 1, "still in flight");
        }
        Kind::NotLiveIn { block, .. } => {
            if let Some(span) = programs[1].function[programs[1].blocks[block].block].span() {
                diagnostic = diagnostic.label(span, "after: this block");
            }
        }
        _ => {}
    }
    for (side, op, label) in places {
        if let Some(inst) = op.and_then(|op| programs[side].ops[op].inst) {
            diagnostic = point(diagnostic, programs[side].function, inst, side, label);
        }
    }
    if diagnostic.labels.is_empty() {
        diagnostic.label(function.span(), "this function")
    } else {
        diagnostic
    }
}

fn input_name(program: &Program, op: usize, input: u16) -> String {
    match (&program.ops[op].action, program.instruction(op)) {
        (Action::Effect(effect), Some(inst)) => {
            let is_input = |reg: &&crate::mir::RegOperand| !reg.is_def && !reg.reg.is_exec();
            let before = effect
                .operation
                .inputs
                .iter()
                .take(input.into())
                .filter(|it| it.place().is_some())
                .count();
            let reg = inst.regs().filter(is_input).filter(|reg| !reg.undef).nth(before);
            let name =
                reg.filter(|_| effect.operation.inputs[usize::from(input)].place().is_some());
            name.map_or("an operand".to_owned(), |reg| program.function.reg_name(reg.reg))
        }
        _ if input == 0 => "a half of the address".to_owned(),
        _ => "the value stored".to_owned(),
    }
}
