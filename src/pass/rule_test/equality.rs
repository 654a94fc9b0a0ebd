//! Tests an equality: a function that returns one side must be the same as one that returns the other.

use std::fmt::Write;

use wavelog_grammar::rules::{Equality, Type};
use wavelog_grammar::{Diagnostic, SourceId};

use super::proof::replay;
use super::{Instance, TestFailure, TestResult, bodies, inline};
use crate::analysis::values::Term;
use crate::analysis::words::value_word;
use crate::analysis::{Facts, each_claim};
use crate::check::Verdict;
use crate::check::prove::{Rule, sample};
use crate::datalog::RuleSet;
use crate::isa::Bank;
use crate::mir::{Function, Module};

/// How many of an equality's matches in one function are tried.
const MOST_CLAIMS: usize = 4;

pub(super) fn check(rules: &RuleSet, equality: &Equality) -> TestResult {
    let (rule, mut instances) = (Rule::Equality(equality), 0);
    let samples = sample(&rules.program, rule);
    let found = samples.counterexamples.iter().find_map(|it| replay(rules, rule, it));
    let mut failure = found.map(|it| it.failure);
    let written = rules.program.tests.iter().map(|test| inline::instance(rules, test));
    for instance in samples.examples.iter().map(Instance::from).chain(written) {
        let (tried, failed) = compare(rules, equality, &instance, false);
        (instances, failure) = (instances + tried, failure.or(failed));
    }
    let unexercised = || TestFailure::unexercised(&equality.name, equality.span, None);
    let failure = failure.or_else(|| (instances == 0).then(unexercised));
    TestResult {
        kind: "equality",
        name: equality.name.clone(),
        instances: Some(instances),
        failure,
    }
}

/// For how many matches in a function `verify` decided, and the first on which the sides differ.
/// `is_drawn` says that a side is not undefined there merely because its lanes were off.
pub(super) fn compare(
    rules: &RuleSet,
    equality: &Equality,
    instance: &Instance,
    is_drawn: bool,
) -> (usize, Option<TestFailure>) {
    let mut tried = 0;
    for [left, right] in pairs(rules, equality, instance, is_drawn) {
        let Ok(before) = left.read(SourceId::MIR) else { continue };
        match left.verify(&before, right.text.clone()) {
            Ok(Verdict::Same(_)) => tried += 1,
            Ok(Verdict::Different(report)) => {
                let error = Diagnostic::error(format!("the sides of `{}` differ", equality.name))
                    .label(equality.span, "this equality")
                    .note(format!("this returns the left side:\n{}", bodies(&before).trim_end()));
                let reports = vec![error, Diagnostic { help: None, ..report }];
                return (
                    tried + 1,
                    Some(TestFailure {
                        reports,
                        before: left.text,
                        after: right.text,
                        input: Some(instance.clone()),
                    }),
                );
            }
            _ => {}
        }
    }
    (tried, None)
}

/// For each match in a function of one block, that function returning either side.
fn pairs(
    rules: &RuleSet,
    equality: &Equality,
    instance: &Instance,
    is_drawn: bool,
) -> Vec<[Instance; 2]> {
    let Ok(module) = instance.read(SourceId::MIR) else { return Vec::new() };
    let [function] = &module.functions[..] else { return Vec::new() };
    if function.layout().len() != 1 || !function.is_ssa() || !is_drawn && changes_exec(function) {
        return Vec::new();
    }
    // With the equality at work, two values that it calls equal would have one name.
    let rules = rules.without_equality(equality.span);
    let facts = Facts::new(function, &rules);
    let mut claims = Vec::new();
    if each_claim(facts.database(), equality, &mut |(sides, _)| claims.push(sides)).is_err() {
        return Vec::new();
    }
    let code = bodies(&module);
    let code = code.lines().take(function.insts().count()).collect::<Vec<_>>().join("\n");
    // The embedded IR has the wave size and the denormal mode.
    let embedded = instance
        .text
        .split_inclusive("\n...\n")
        .next()
        .filter(|it| it.starts_with("--- |") && function.name() == "f")
        .unwrap_or_default();
    let both = |sides: &[Term; 2]| {
        let mut page = Page { facts: &facts, code: code.clone(), registers: 0 };
        let width = sides.iter().find_map(|side| page.width(side))?;
        let [left, right] = sides.each_ref().map(|side| page.dwords(side, width));
        let sides = [left?, right?];
        (sides[0].len() == sides[1].len()).then(|| {
            sides.map(|dwords| {
                let body =
                    format!("{}\n  S_ENDPGM 0, implicit {}", page.code, dwords.join(", implicit "));
                let cpu = Some(function.target().cpu().to_owned());
                let text = Module::wrap_body(&body).replace("Liveness: true", "Liveness: false");
                Instance { cpu, text: embedded.to_owned() + &text }
            })
        })
    };
    claims.iter().take(MOST_CLAIMS).filter_map(both).collect()
}

/// A vector value holds only in the lanes that were on where it was made.
fn changes_exec(function: &Function) -> bool {
    function.insts().flat_map(|inst| function.regs(inst)).any(|it| it.is_def && it.reg.is_exec())
}

/// Code that computes terms into VGPRs, a dword at a time.
struct Page<'p> {
    facts: &'p Facts<'p>,
    code: String,
    registers: usize,
}

impl Page<'_> {
    /// In dwords. A number has none of its own.
    fn width(&self, term: &Term) -> Option<usize> {
        match term {
            Term::Value(value) => Some(self.facts.host().values().bits(*value) as usize / 32),
            Term::Constant(_) => None,
            Term::Piece(_, _, dwords) => Some(*dwords),
            Term::Plus(base, _) => self.width(base),
            Term::Pair(halves) => Some(halves.iter().map(|it| self.width(it).unwrap_or(1)).sum()),
        }
    }

    fn define(&mut self, dwords: usize, text: &str) -> Option<String> {
        let class = self.facts.function().target().class_for(Bank::Vgpr, dwords as u32)?;
        self.registers += 1;
        let name = format!("%side{}", self.registers);
        _ = write!(self.code, "\n  {name}:{} = {text}", class.name());
        Some(name)
    }

    fn split(register: String, dwords: usize) -> Vec<String> {
        match dwords {
            1 => vec![register],
            _ => (0..dwords).map(|at| format!("{register}.sub{at}")).collect(),
        }
    }

    /// `None` for a term that this cannot write down.
    fn dwords(&mut self, term: &Term, width: usize) -> Option<Vec<String>> {
        let width = Some(self.width(term).unwrap_or(width)).filter(|it| (1..=32).contains(it))?;
        match term {
            Term::Value(value) => {
                let name = self.facts.database().show(Type::Value, value_word(*value));
                match name.parse() {
                    Ok(number) => self.dwords(&Term::Constant(number), width),
                    Err(_) if name.starts_with('%') => {
                        Some(Page::split(self.define(width, &format!("COPY {name}"))?, width))
                    }
                    Err(_) => None,
                }
            }
            Term::Constant(number) => (0..width)
                .map(|at| (number >> (32 * at).min(63)) as i32)
                .map(|dword| self.define(1, &format!("V_MOV_B32_e32 {dword}, implicit $exec")))
                .collect(),
            Term::Piece(whole, at, _) => {
                Some(self.dwords(whole, 2)?.get(*at..at.checked_add(width)?)?.to_vec())
            }
            Term::Pair(halves) => {
                Some([self.dwords(&halves[0], 1)?, self.dwords(&halves[1], 1)?].concat())
            }
            Term::Plus(base, amount) => {
                let text = match &self.dwords(base, width)?[..] {
                    [only] => format!("V_ADD_U32_e32 {}, {only}, implicit $exec", *amount as i32),
                    [low, high] => {
                        let pair =
                            format!("REG_SEQUENCE {low}, %subreg.sub0, {high}, %subreg.sub1");
                        let pair = self.define(2, &pair)?;
                        format!(
                            "V_ADD_U64_PSEUDO {pair}, {amount}, implicit-def $vcc, implicit $exec"
                        )
                    }
                    _ => return None,
                };
                Some(Page::split(self.define(width, &text)?, width))
            }
        }
    }
}
