//! The waits that a function states, in instructions and in inline assembly.

use wavelog_grammar::rules::Word;

use super::FunctionHost;
use super::words::inst_word;
use crate::isa::{Property, Target, Wait};
use crate::mir::Instruction;

/// What `waits_for` gives for a count that is not known. No counter goes higher.
const UNKNOWN_COUNT: u32 = 63;

/// Parts of the mnemonics that wait, or that a counter counts.
const COUNTED_MNEMONICS: [&str; 8] =
    ["s_wait", "_load", "_store", "_atomic", "ds_", "image_", "exp ", "export "];

/// The rows of `waits_for`.
pub(super) fn wait_rows(host: &FunctionHost<'_>, cells: &mut Vec<Word>) {
    let function = host.function();
    for inst in host.layout.code() {
        for (counter, count) in function.bundle(inst).flat_map(|it| waits(function.target(), it)) {
            let count = count.unwrap_or(UNKNOWN_COUNT);
            cells.extend([inst_word(inst), host.symbol(counter), count.into()]);
        }
    }
}

/// Whether inline assembly waits or accesses memory, whatever its flags say.
pub(super) fn is_counted_assembly(inst: &Instruction) -> bool {
    inst.assembly().is_some_and(|text| COUNTED_MNEMONICS.iter().any(|word| text.contains(word)))
}

fn waits(target: &Target, inst: &Instruction) -> Vec<Wait> {
    if let Some(text) = inst.assembly() {
        return target.waits_in_assembly(&text);
    }
    if !inst.is(Property::Wait) {
        return Vec::new();
    }
    inst.waits(target)
}
