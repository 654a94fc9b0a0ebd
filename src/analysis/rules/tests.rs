use wavelog_grammar::rules::RelationId;

use super::*;
use crate::analysis::Facts;
use crate::check::{Form, generate};
use crate::datalog::Database;
use crate::isa::Target;
use crate::mir::{Module, ReadOptions};

fn load(text: &str) -> RuleSet {
    from_texts(vec![("t.rules".into(), text.into())], &[]).unwrap()
}

#[test]
fn each_standard_file_says_which_it_is() {
    for (name, text) in wavelog_rules::FILES {
        let file = rules::parse(SourceId::FIRST_RULES, text);
        assert_eq!(file.standard_name().map(|it| it.0), name.strip_suffix(".rules"));
    }
}

#[test]
fn inputs_and_builtins_are_public_and_what_is_public_to_call_is_documented() {
    let program = &RuleSet::standard().program;
    let is_public = |span| program.public.contains(span);
    for builtin in &program.builtins {
        assert!(is_public(&builtin.span) && !builtin.doc.is_empty(), "{}", builtin.name);
    }
    for it in &program.relations {
        assert!(is_public(&it.span) || it.kind != rules::RelationKind::Input, "{}", it.name);
        assert!(!is_public(&it.span) || !it.doc.is_empty(), "{}", it.name);
    }
}

#[test]
fn an_input_adds_to_the_budget_of_every_relation_that_waits_for_it() {
    // `long` needs more than the base budget, and reaches the input only through `some_code`.
    let rules = load(
        "relation some_code(x: Int); rule reads_input: some_code(1) :- instruction(_, _);
         relation long(x: Int); rule counts: long(x) :- some_code(_), x in 0..1600000, x >= 0;",
    );
    let module =
        Module::of_body("gfx900", &format!("bb.0:{}", "\n  S_NOP 0".repeat(2000))).unwrap();
    assert_eq!(Facts::new(&module.functions[0], &rules).rows("long").unwrap().len(), 1_600_000);
}

fn is_compiled(rules: &RuleSet, relation: &str) -> bool {
    rules.compiled(rules.program[rules.program.relation(relation).unwrap()].component).is_some()
}

#[test]
fn crepe_runs_what_no_user_has_changed() {
    let standard = RuleSet::standard();
    for relation in standard.program.relations.iter().filter(|it| !it.rules.is_empty()) {
        assert!(is_compiled(standard, &relation.name), "{}", relation.name);
    }
    let added = load("rule all_live: live_in(b, $m0, 1) :- basic_block(b);");
    assert!(!is_compiled(&added, "live_in") && is_compiled(&added, "needed_in"));
    let disabled = from_texts(Vec::new(), &["needed_by_phi".into()]).unwrap();
    assert!(is_compiled(&disabled, "live_in") && !is_compiled(&disabled, "needed_in"));
}

#[test]
fn the_evaluator_agrees_with_crepe_on_every_standard_relation() {
    let checked = standard_with_tests(&[]).unwrap();
    let interpreted = RuleSet::interpret(checked.program, checked.sources);
    let mut texts = vec![("gfx900", include_str!("../../../tests/fixtures/loop.mir").to_string())];
    for (seed, cpu) in (0..12).zip(["gfx700", "gfx900", "gfx942", "gfx1100"].into_iter().cycle()) {
        let form = if seed % 3 == 2 { Form::Lowered } else { Form::Ssa };
        texts.push((cpu, generate(seed, &Target::new(cpu, "").unwrap(), form)));
    }
    let mut modules = Vec::new();
    for (cpu, text) in &texts {
        let options = ReadOptions { cpu: Some(cpu.to_string()), ..ReadOptions::default() };
        modules.push(Module::read(text, &options).unwrap());
    }
    for test in &interpreted.program.tests {
        let cpu = test.cpu.as_ref().map_or("gfx900", |cpu| &cpu.0);
        modules.extend(Module::of_body(cpu, interpreted.text(test.mir)));
    }
    let mut rows = 0;
    for function in modules.iter().flat_map(|module| &module.functions) {
        // One host serves both, so that values and symbols have the same words.
        let facts = Facts::new(function, RuleSet::standard());
        let evaluator = Database::new(&interpreted, facts.host.clone());
        for (id, relation) in interpreted.program.relations.iter().enumerate() {
            let [compiled, evaluated] = [facts.database(), &evaluator]
                .map(|it| it.rows(RelationId(id as u32)).unwrap().iter().collect::<Vec<_>>());
            assert_eq!(compiled, evaluated, "{} in\n{}", relation.name, function.source());
            rows += compiled.len();
        }
    }
    assert!(rows > 10_000);
}
