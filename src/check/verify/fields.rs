//! Finds an immediate that does not fit its field. llc would drop the bits that do not fit.

use rustc_hash::FxHashSet;

use super::difference::{Difference, Kind};
use crate::check::interpreter::program::Program;
use crate::isa::Flag;
use crate::mir::{Function, Instruction};

/// Such a number in the second function. One is let be if the first function has it too, and the
/// hardware reads it alike there.
pub fn overflow([before, after]: &[Program; 2]) -> Option<Difference> {
    let mut misfits = numbers(after).filter(|it| !it.fits).peekable();
    misfits.peek()?;
    let known: FxHashSet<_> = numbers(before).map(|it| (it.name, it.written, it.read)).collect();
    let Number { op, name, written, read, .. } =
        misfits.find(|it| !known.contains(&(it.name, it.written, it.read)))?;
    Some(Difference { ops: [None, Some(op)], kind: Kind::Overflow { name, written, read } })
}

struct Number {
    op: usize,
    name: &'static str,
    written: i64,
    /// What the hardware makes of it.
    read: i64,
    fits: bool,
}

fn numbers<'a>(program: &'a Program) -> impl Iterator<Item = Number> + 'a {
    let insts = (0..program.ops.len()).filter_map(|op| Some((op, program.instruction(op)?)));
    insts.flat_map(move |(op, inst)| numbers_of(program.function, inst, op))
}

/// Whether a function has such a number itself.
pub fn has_misfit(function: &Function) -> bool {
    function.insts().any(|inst| numbers_of(function, &function[inst], 0).any(|it| !it.fits))
}

fn numbers_of<'a>(
    function: &'a Function,
    inst: &'a Instruction,
    op: usize,
) -> impl Iterator<Item = Number> + 'a {
    inst.operands.iter().enumerate().filter_map(move |(index, operand)| {
        let (opcode, written) = (inst.opcode?, operand.as_imm()?);
        let field = function.target().field(opcode, index)?;
        let name = opcode.info().operands[index].name;
        // llc prints a large LDS offset as negative, and a merged negative one as unsigned.
        let meant = match name {
            "offset" if inst.has(Flag::Ds) => {
                i16::try_from(written).map_or(written, |it| (it as u16).into())
            }
            "offset" => u32::try_from(written).map_or(written, |it| (it as i32).into()),
            _ => written,
        };
        Some(Number {
            op,
            name,
            written,
            read: field.wrap(written),
            fits: field.holds(written) || field.holds(meant),
        })
    })
}
