//! Arranges the standard relations into crepe programs.
//!
//! Each recursive component is a program. Relations that are not recursive share a program with
//! the others of their width, and a guard picks the one that is wanted: every crepe relation is a
//! type of its own, whose hash set would otherwise be compiled once for each.

use std::collections::BTreeMap;

use wavelog_grammar::rules::*;

use crate::clauses;

pub fn generate(program: &Program) -> String {
    let mut modules: BTreeMap<String, Vec<&Component>> = BTreeMap::new();
    let mut list = String::new();
    for component in &program.components {
        let first = &program[component.relations[0]];
        let rules: usize = component.relations.iter().map(|it| program[*it].rules.len()).sum();
        let module = match component.recursive {
            _ if rules == 0 => continue,
            true => format!("recursive_{}", component.relations[0].0),
            false => format!("width_{}", first.columns.len()),
        };
        let relations = &component.relations;
        list += &format!(
            "    Compiled {{ relations: &{relations:?}, rules: {rules}, run: {module}::run }},\n"
        );
        modules.entry(module).or_default().push(component);
    }
    let mut text = String::from(
        "use rustc_hash::FxBuildHasher;\n\
         use wavelog_grammar::rules::{Comparison, Fold, Operator, RelationId, Unary, Word};\n\
         use crate::{Compiled, Context, Pending};\n\n",
    );
    text += &format!("pub static COMPILED: &[Compiled] = &[\n{list}];\n");
    for (name, components) in modules {
        text += &format!("\nmod {name} {{\nuse super::*;\n{}}}\n", module(program, &components));
    }
    text
}

/// Crepe's relations are named by their place in the component: the rules' names could collide
/// with each other, with crepe's own, or with Rust's.
fn module(program: &Program, components: &[&Component]) -> String {
    let mut text = String::from("crepe::crepe! {\n@input struct Start<'a>(&'a Context<'a>);\n");
    let mut outputs = String::new();
    for (member, relation) in components[0].relations.iter().enumerate() {
        let width = program[*relation].columns.len();
        let each = |cell: fn(usize) -> String| (0..width).map(cell).collect::<Vec<_>>().join(", ");
        text += &format!("@output struct R{member}({});\n", each(|_| "Word".into()));
        text += &format!(
            "R{member}({}) <- Start(cx), for n in 0..cx.written[{member}].rows, \
             let row = &cx.written[{member}].cells[n * {width}..];\n",
            each(|at| format!("row[{at}]")),
        );
        outputs += &format!(
            "let mut cells: Vec<Word> = Vec::with_capacity(sets.{member}.len() * {width});\n\
             for row in &sets.{member} {{ cells.extend_from_slice(&[{}]); }}\n\
             found.push(Pending {{ cells, rows: sets.{member}.len() }});\n",
            each(|at| format!("row.{at}")),
        );
    }
    for component in components {
        for id in component.relations.iter().flat_map(|relation| &program[*relation].rules) {
            let rule = &program[*id];
            text += &format!("// {}\n{}\n", rule.name, clauses::rule(program, component, rule));
        }
    }
    text + &format!(
        "}}\npub fn run(cx: &Context) -> Vec<Pending> {{\n\
         let mut crepe = Crepe::new();\ncrepe.extend([Start(cx)]);\n\
         let sets = crepe.run_with_hasher::<FxBuildHasher>();\n\
         let mut found = Vec::new();\n{outputs}found\n}}\n"
    )
}
