//! Tells when two cases come to the same terms, without building them.
//!
//! Most CPUs agree on an opcode, and many accesses have several encodings that do the same.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::claim::{Claim, StepKind};
use super::guard::{Domain, Guards, Path, Stop};
use crate::isa::meaning::{Formula, Input, Settings};
use crate::isa::{Flag, Opcode, Target};

/// Splits the CPUs until they agree on the `opcodes`. The number is the same for cases that are alike.
pub fn likeness(
    guards: &Guards<'_>,
    path: &Path,
    claim: &Claim,
    opcodes: &[Opcode],
) -> Result<u64, Stop> {
    let (sets_policy, mut variants) = (claim.sets("cpol"), FxHashMap::default());
    for &opcode in opcodes {
        let (question, known) = ([opcode.to_bits(), sets_policy.into()], RefCell::default());
        let ask = |it: &Target| variant(it, opcode, sets_policy, &mut known.borrow_mut());
        variants.insert(opcode, guards.ask_cpu(path, ("meaning", question), &ask)?);
    }
    let mut hasher = DefaultHasher::new();
    for &(inst, domain) in &path.insts {
        let variant = if let Domain::One(opcode) = domain { variants.get(&opcode) } else { None };
        (inst, variant.ok_or(domain)).hash(&mut hasher);
    }
    (&path.conditions, &path.shapes, &path.definitions, &path.roots).hash(&mut hasher);
    match claim {
        Claim::Equal(sides) => sides.hash(&mut hasher),
        Claim::Code(steps) => steps.iter().for_each(|step| match &step.kind {
            StepKind::Instruction { opcode, targets, given, inherited, extent } => {
                (variants.get(opcode), targets, given, inherited, extent).hash(&mut hasher);
            }
            other => other.hash(&mut hasher),
        }),
    }
    Ok(hasher.finish())
}

fn digest(it: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    it.hash(&mut hasher);
    hasher.finish()
}

/// A number that is the same wherever an opcode means the same, and has the same operands. The
/// field of the cache policy counts only if the rule sets it.
fn variant(
    target: &Target,
    opcode: Opcode,
    sets_policy: bool,
    accesses: &mut FxHashMap<u64, Option<u64>>,
) -> i64 {
    let info = opcode.info();
    let is_mask = |index| target.operand_class(opcode, index).is_some_and(|it| it.bits() == 1);
    let sees_wave = info.has(Flag::Valu)
        && ((0..info.operands.len()).any(is_mask)
            || info.implicit_defs.len() + info.implicit_uses.len() > 1)
        || info.has(Flag::Salu);
    let operand = |(index, operand): (usize, &crate::isa::OperandInfo)| {
        let counts = sets_policy || operand.name != "cpol";
        let dwords = target.operand_class(opcode, index).map(|it| it.dwords());
        (operand.name, dwords, counts.then(|| target.field(opcode, index)))
    };
    let operands = digest(Vec::from_iter(info.operands.iter().enumerate().map(operand)));
    let series = (target.generation(), target.has_feature("gfx1250-insts"));
    let access = *accesses.entry(digest((series, operands))).or_insert_with(|| {
        let settings = Settings { open: [Input::StrictBounds][..].into(), ..Settings::default() };
        let it = Formula::of_access(target, opcode, &settings)?;
        Some(digest((it.nodes, it.inputs, it.meaning, &info.implicit_uses, &info.implicit_defs)))
    });
    let wave = sees_wave.then(|| target.wave_size());
    digest((operands, wave, access.ok_or((opcode, series)))).cast_signed()
}
