//! The targets' names, for the checker.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use wavelog_grammar::rules::Vocabulary;

use crate::isa::{Opcode, PhysReg, Target};

pub struct Targets;

pub fn operand_names(opcode: Opcode) -> impl Iterator<Item = &'static str> {
    opcode.info().operands.iter().map(|operand| operand.name).filter(|name| !name.is_empty())
}

pub(super) static ALL_OPERANDS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let mut shapes = rustc_hash::FxHashSet::default();
    let distinct = Opcode::all().filter(|opcode| shapes.insert(std::ptr::from_ref(opcode.info())));
    distinct.flat_map(operand_names).collect()
});

impl Vocabulary for Targets {
    fn has_opcode(&self, name: &str) -> bool {
        Opcode::by_name(name).is_some()
    }

    fn opcodes(&self) -> Vec<&str> {
        Opcode::all().map(Opcode::name).collect()
    }

    fn operands(&self, opcode: Option<&str>) -> Vec<&str> {
        match opcode.and_then(Opcode::by_name) {
            Some(opcode) => operand_names(opcode).collect(),
            None => ALL_OPERANDS.iter().copied().collect(),
        }
    }

    fn has_register(&self, name: &str) -> bool {
        PhysReg::by_name(name).is_some()
    }

    fn check_cpu(&self, name: &str) -> Result<(), String> {
        Target::new(name, "").map(drop)
    }
}
