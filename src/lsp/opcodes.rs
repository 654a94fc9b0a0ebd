//! What the editor shows of an opcode.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::meaning;
use crate::isa::{Flag, Opcode, PhysReg, Target};

static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let mut targets: Vec<Target> =
        Target::cpu_names().flat_map(|cpu| Target::new(cpu, "")).collect();
    targets.retain(|it| it.cpu().starts_with("gfx") && !it.cpu().contains("generic"));
    targets.sort_by_key(|it| (it.generation(), it.cpu().to_owned()));
    targets.dedup_by(|a, b| a.cpu() == b.cpu());
    targets
});

pub fn cpu_names() -> impl Iterator<Item = &'static str> {
    TARGETS.iter().map(Target::cpu)
}

/// For each generation that has the opcode, its last CPU that does. gfx1250 is a family apart, and
/// stands only for what it alone has.
pub fn representatives(opcode: Opcode) -> Vec<&'static Target> {
    let last = |generation: &'static [Target]| {
        let having = generation.iter().filter(|it| it.supports(opcode));
        having.max_by_key(|it| !it.has_feature("gfx1250-insts"))
    };
    TARGETS.chunk_by(|a, b| a.generation() == b.generation()).filter_map(last).collect()
}

/// The class of an operand on the last of the CPUs, or the numbers that it holds on each.
pub fn operand_kind(targets: &[&Target], opcode: Opcode, index: usize) -> String {
    if let Some(class) = targets.last().and_then(|it| it.operand_class(opcode, index)) {
        return class.name().to_owned();
    }
    let ranges = targets.iter().filter_map(|it| Some((it.field(opcode, index)?.range(), it.cpu())));
    let ranges = Vec::from_iter(ranges);
    let runs = Vec::from_iter(ranges.chunk_by(|a, b| a.0 == b.0));
    let show = |run: &&[(RangeInclusive<i64>, &str)]| {
        let numbers = format!("{} to {}", run[0].0.start(), run[0].0.end());
        let cpus = Vec::from_iter(run.iter().map(|it| it.1)).join(", ");
        if runs.len() == 1 { numbers } else { format!("{numbers} on {cpus}") }
    };
    if runs.is_empty() { "any".into() } else { Vec::from_iter(runs.iter().map(show)).join("; ") }
}

/// In Markdown. The meaning is that on the last of the CPUs.
pub fn describe(targets: &[&Target], opcode: Opcode) -> String {
    let info = opcode.info();
    let mut text = format!("**{}**\n\n", opcode.name());
    for (index, operand) in info.operands.iter().enumerate() {
        let name = match (operand.name, index.checked_sub(info.defs)) {
            (name, None) => format!("result {name}"),
            ("", Some(position)) => format!("operand {position}"),
            (name, _) => format!("`{name}`"),
        };
        text += &format!("- {}: {}\n", name.trim_end(), operand_kind(targets, opcode, index));
    }
    if let Some(target) = targets.last()
        && let Some(meaning) = meaning::assignments(target, opcode)
    {
        text += &format!("\nOn {}, without modifiers:\n\n```text\n{meaning}\n```\n", target.cpu());
    }
    let registers = |all: &[PhysReg]| all.iter().map(|it| format!("`${}`", it.name())).collect();
    let has = |name: &&&str| Flag::by_name(name).is_some_and(|flag| info.has(flag));
    let lists: [(&str, Vec<String>); 4] = [
        ("Also reads", registers(&info.implicit_uses)),
        ("Also writes", registers(&info.implicit_defs)),
        ("Is", Flag::NAMES.iter().filter(has).map(|it| format!("`{it}`")).collect()),
        ("CPUs:", cpus(opcode)),
    ];
    for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        text += &format!("\n{title} {}\n", items.join(", "));
    }
    text
}

/// The CPUs that have an opcode, with each whole generation as one.
fn cpus(opcode: Opcode) -> Vec<String> {
    let mut names = Vec::new();
    for generation in TARGETS.chunk_by(|a, b| a.generation() == b.generation()) {
        let having = generation.iter().filter(|it| it.supports(opcode));
        match having.clone().count() == generation.len() {
            true => names.push(format!("gfx{}", generation[0].generation())),
            false => names.extend(having.map(|it| it.cpu().to_owned())),
        }
    }
    names
}
