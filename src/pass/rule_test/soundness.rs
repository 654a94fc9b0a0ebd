//! Applies one rewrite to many small functions, and asks `verify` about each result.

use fastrand::Rng;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use wavelog_grammar::{Diagnostic, SourceId};

use super::mutate::mutate;
use super::proof::replay;
use super::{Instance, TestFailure, TestResult, inline};
use crate::analysis::Facts;
use crate::check::prove::{Rule, sample};
use crate::check::{Form, Verdict, generate, has_misfit};
use crate::datalog::RuleSet;
use crate::isa::Target;
use crate::mir::Module;
use crate::pass::check_input;
use crate::rewrite::{self, Objective};

/// A random function is tried for each.
const CPUS: [&str; 2] = ["gfx900", "gfx942"];
const MUTANTS: u64 = 200;
/// In a longer function, a mutation seldom lands near the rewritten instructions, and a reader
/// does not find them.
const MOST_LINES: usize = 60;

#[derive(strum::IntoStaticStr)]
pub(super) enum Trial {
    NotApplied,
    /// It matched, but a number does not fit its field.
    Unencodable(String),
    Undecided(String),
    Agreed,
    Failed(TestFailure),
}

pub(super) fn check(rules: &RuleSet, index: usize) -> TestResult {
    let rewrite = &rules.program.rewrites[index];
    let (rule, mut seen) = (Rule::Rewrite(rewrite), FxHashSet::default());
    let samples = sample(&rules.program, rule);
    let found = samples.counterexamples.iter().find_map(|it| replay(rules, rule, it));
    let mut try_all = |mut instances: Vec<Instance>| -> Vec<(Instance, Trial)> {
        instances.retain(|instance| seen.insert(instance.clone()));
        let trial = |instance| (trial(rules, index, &instance), instance);
        instances.into_par_iter().map(trial).map(|(trial, instance)| (instance, trial)).collect()
    };
    let tests = rules.program.tests.iter().map(|test| inline::instance(rules, test));
    let mut trials = try_all(tests.collect());
    let written = trials.len();
    trials.extend(try_all(
        samples.examples.iter().map(Instance::from).chain(random_functions()).collect(),
    ));

    // Mutants come from functions on which the rewrite fires, half of them from the written ones.
    let firing = |trials: &[(Instance, Trial)]| -> Vec<Instance> {
        trials
            .iter()
            .filter(|it| !matches!(it.1, Trial::NotApplied))
            .map(|it| it.0.clone())
            .collect()
    };
    let mut pools = vec![firing(&trials[..written]), firing(&trials[written..])];
    pools[1].retain(is_short);
    pools.retain(|pool| !pool.is_empty());
    if pools.is_empty() {
        pools.push(trials[written..].iter().map(|it| it.0.clone()).filter(is_short).collect());
    }
    if found.is_none()
        && !trials.iter().any(|it| matches!(it.1, Trial::Failed(_)) && is_short(&it.0))
    {
        let mutants = (0..MUTANTS)
            .into_par_iter()
            .filter_map(|seed| mutant(&pools[seed as usize % pools.len()], seed));
        trials.extend(try_all(mutants.collect()));
    }

    let (mut agreed, mut failures, mut undecided) = (0, Vec::new(), None);
    for (instance, trial) in trials {
        match trial {
            Trial::NotApplied => {}
            Trial::Undecided(why) | Trial::Unencodable(why) => undecided = undecided.or(Some(why)),
            Trial::Agreed => agreed += 1,
            Trial::Failed(failure) => failures.push((instance, failure)),
        }
    }
    let instances = Some(agreed + failures.len());
    let smallest = failures.into_iter().min_by_key(|it| it.1.before.split_whitespace().count());
    let smallest =
        found.map(|it| it.failure).or_else(|| smallest.map(|it| shrink(rules, index, it)));
    let failure = smallest.or_else(|| {
        (agreed == 0).then(|| TestFailure::unexercised(&rewrite.name, rewrite.span, undecided))
    });
    TestResult { kind: "rewrite", name: rewrite.name.clone(), instances, failure }
}

fn is_short(instance: &Instance) -> bool {
    instance.text.lines().filter(|line| !line.is_empty()).count() <= MOST_LINES
}

fn random_functions() -> impl Iterator<Item = Instance> {
    CPUS.into_iter().zip(0..).filter_map(|(cpu, seed)| {
        let text = generate(seed, &Target::new(cpu, "").ok()?, Form::Ssa);
        Some(Instance { cpu: Some(cpu.to_owned()), text })
    })
}

/// Leaves out, from the last up, each instruction without which the rewrite still goes wrong.
fn shrink(
    rules: &RuleSet,
    index: usize,
    (mut instance, mut failure): (Instance, TestFailure),
) -> TestFailure {
    let text = instance.text.clone();
    let is_instruction = |line: &&str| line.contains(" = ") || line.contains("implicit");
    for line in text.lines().rev().take_while(|it| !it.contains("body:")).filter(is_instruction) {
        let mut smaller = instance.text.replacen(&format!("\n{line}\n"), "\n", 1);
        if let Some((result, _)) =
            line.trim_start().split_once(':').filter(|it| it.0.starts_with('%'))
        {
            for end in [",", "\n"] {
                smaller = smaller.replace(&format!(", implicit {result}{end}"), end);
            }
        }
        let smaller = Instance { cpu: instance.cpu.clone(), text: smaller };
        if !line.contains("S_ENDPGM")
            && let Trial::Failed(again) = trial(rules, index, &smaller)
            && again.reports[0].message == failure.reports[0].message
        {
            (instance, failure) = (smaller, again);
        }
    }
    failure
}

fn mutant(pool: &[Instance], seed: u64) -> Option<Instance> {
    let mut random = Rng::with_seed(seed);
    let parent = random.choice(pool)?;
    let mut module = parent.read(SourceId::MIR).ok()?;
    for _ in 0..random.u8(1..=3) {
        let at = random.choice(0..module.functions.len())?;
        mutate(&mut module.functions[at], &mut random);
    }
    Some(Instance { cpu: parent.cpu.clone(), text: module.print() })
}

pub(super) fn trial(rules: &RuleSet, index: usize, instance: &Instance) -> Trial {
    let rewrite = &rules.program.rewrites[index];
    let Ok(before) = instance.read(SourceId::MIR) else { return Trial::NotApplied };
    let failed = |what: &str, after: String, reports: Vec<Diagnostic>| {
        let cpu = before.functions.first().map_or("", |function| function.target().cpu());
        let mut error = Diagnostic::error(format!("`{}` {what}", rewrite.name))
            .label(rewrite.span, "this rewrite");
        let rewritten = Instance { cpu: instance.cpu.clone(), text: after.clone() };
        let listing = |title: &str, module: &Module| {
            format!("{title}:\n{}", super::bodies(module).trim_end())
        };
        if is_short(instance) {
            error.notes.push(listing(&format!("on {cpu}, before"), &before));
            error.notes.extend(rewritten.read(SourceId::OTHER_MIR).map(|it| listing("after", &it)));
        } else {
            error
                .notes
                .push(format!("on {cpu}, in a long function; --json prints it before and after"));
        }
        Trial::Failed(TestFailure {
            reports: [vec![error], reports].concat(),
            before: instance.text.clone(),
            after,
            input: Some(instance.clone()),
        })
    };
    let (mut after, mut fired) = (before.clone(), false);
    let (mut unbuildable, mut overflows) = (None, false);
    for function in &mut after.functions {
        let facts = Facts::new(function, rules);
        if check_input(&facts, &rules.program[rewrite.pass].name).is_err() {
            continue;
        }
        let rewritten =
            rewrite::rewrite(&facts, rewrite.pass, Objective::Only(index), None, &mut |round| {
                let reasons = round.candidates.iter().filter_map(|it| match &it.verdict {
                    rewrite::Verdict::Unbuildable(reason)
                    | rewrite::Verdict::Unencodable(reason) => Some(reason.clone()),
                    _ => None,
                });
                overflows |= round
                    .candidates
                    .iter()
                    .any(|it| matches!(it.verdict, rewrite::Verdict::Unencodable(_)));
                unbuildable = unbuildable.take().or(reasons.min());
            });
        drop(facts);
        match rewritten {
            Ok(Some(rewritten)) => (*function, fired) = (rewritten, true),
            Ok(None) => {}
            Err(error) => return failed("cannot be applied", String::new(), vec![error]),
        }
    }
    if !fired {
        let why = |reason| format!("it matched, but its code cannot be written: {reason}");
        return unbuildable.map(why).map_or(
            Trial::NotApplied,
            if overflows { Trial::Unencodable } else { Trial::Undecided },
        );
    }
    after.repair_for_llc();
    let after = after.print();
    match instance.verify(&before, after.clone()) {
        Ok(Verdict::Same(_)) => Trial::Agreed,
        Ok(Verdict::Undecided(why)) => {
            Trial::Undecided(format!("it fired, but wavelog {}", why.message))
        }
        // Rules take a number as it is written, and no compiler writes such a one.
        Ok(Verdict::Different(_)) if before.functions.iter().any(has_misfit) => Trial::NotApplied,
        Ok(Verdict::Different(report)) => failed(
            "changes what a function computes",
            after,
            vec![Diagnostic { help: None, ..report }],
        ),
        Err(errors) => failed("writes MIR that cannot be read", after, errors),
    }
}
