//! What the editor shows of an opcode.

use std::sync::LazyLock;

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

/// A rule may leave out the encoding, and then has the operands of the long one.
pub fn find(name: &str) -> Option<Opcode> {
    ["", "_e64", "_e32"]
        .into_iter()
        .find_map(|encoding| Opcode::by_name(&format!("{name}{encoding}")))
}

/// The class of an operand, or the numbers that it holds, on the latest CPU that has the opcode.
pub fn operand_kind(opcode: Opcode, index: usize) -> String {
    let latest = TARGETS.iter().rfind(|it| it.supports(opcode) && !it.has_feature("gfx1250-insts"));
    let Some(target) = latest.or(TARGETS.last()) else { return String::new() };
    match (target.operand_class(opcode, index), target.field(opcode, index)) {
        (Some(class), _) => class.name().to_owned(),
        (None, Some(field)) => {
            format!("{} to {} on {}", field.range().start(), field.range().end(), target.cpu())
        }
        (None, None) => "any".to_owned(),
    }
}

/// In Markdown.
pub fn describe(opcode: Opcode) -> String {
    let info = opcode.info();
    let mut text = format!("**{}**\n\n", opcode.name());
    for (index, operand) in info.operands.iter().enumerate() {
        let name = match (operand.name, index.checked_sub(info.defs)) {
            (name, None) => format!("result {name}"),
            ("", Some(position)) => format!("operand {position}"),
            (name, _) => format!("`{name}`"),
        };
        text += &format!("- {}: {}\n", name.trim_end(), operand_kind(opcode, index));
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
