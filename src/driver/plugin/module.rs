//! A module inside LLVM, one function after another.
//!
//! LLVM compiles callees first, and the trial that won a function goes on to the next. So each
//! caller is judged against the callees that it will have. But a callee that is faster itself may
//! still cost a caller registers, so a module with calls is also held against plain LLVM's as a
//! whole, and searched again with more functions left alone until no function has lost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use wavelog_grammar::Diagnostic;

use super::channel::Channel;
use super::in_place::InPlace;
use super::steps::{Plan, place};
use super::trial::Trial;
use crate::driver::assembly::{Assembly, Measure};
use crate::driver::compile::{Compilation, Failure, Selection, Settings, search};
use crate::driver::llvm::Point;
use crate::mir::IrModule;

/// The most registers of any function, which LLVM states only at the module's end.
const MODULE_SYMBOLS: &str = "\t.set amdgpu.max_num_vgpr, 0\n\t.set amdgpu.max_num_agpr, 0\n\
    \t.set amdgpu.max_num_sgpr, 0\n\t.set amdgpu.max_num_named_barrier, 0\n";

pub(super) struct Session<'a> {
    pub host: &'a Channel,
    pub settings: &'a Settings<'a>,
    pub dynamic_lds: u32,
    pub time_limit: Duration,
}

/// One walk over the module. Its code is assembly.
#[derive(Default)]
pub(super) struct Walk {
    pub compilation: Compilation,
    /// One for each function, in the order of compilation.
    pub plans: Vec<Plan>,
    /// For each verdict, the index of its plan and the function's IR.
    judged: Vec<(usize, Arc<IrModule>)>,
    /// LLVM's own, which the host gives again if it compiles.
    pub warnings: Vec<String>,
    has_calls: bool,
}

impl Walk {
    /// Gives each plan the remark that `say` makes of its verdict.
    pub fn remark(&mut self, say: impl Fn(&Selection) -> String) {
        for (verdict, (index, _)) in self.compilation.verdicts.iter().zip(&self.judged) {
            self.plans[*index].remark = Some(say(verdict));
        }
    }
}

impl Session<'_> {
    pub fn run(&self) -> Result<Walk, Failure> {
        let mut left_alone = BTreeSet::new();
        let mut walk = self.walk(&left_alone)?;
        if !walk.has_calls {
            return Ok(walk);
        }
        let is_plain = walk.plans.iter().all(|plan| plan.steps.is_empty());
        let plain = if is_plain { walk.compilation.code.clone() } else { self.compile_plainly()? };
        let plain = self.read(&plain, &walk)?;
        loop {
            let ours = self.read(&walk.compilation.code, &walk)?;
            let (mut has_lost, mut changed_callees, mut losers) = (false, Vec::new(), Vec::new());
            for (verdict, &(index, _)) in walk.compilation.verdicts.iter_mut().zip(&walk.judged) {
                let Some((new, old)) = ours.find(&verdict.name).zip(plain.find(&verdict.name))
                else {
                    continue;
                };
                let cost = ours.cost_beside(new, &plain);
                (verdict.result, verdict.llc) =
                    (Measure::new(new.figures, cost.time), plain.measure(old));
                let is_loser =
                    !cost.may_replace(&plain.cost(old)) || ours.starves_callees(new, &plain);
                has_lost |= is_loser;
                if verdict.fallback.is_none() && !new.is_entry {
                    changed_callees.push(index);
                } else if verdict.fallback.is_none() && is_loser {
                    losers.push(index);
                }
            }
            let suspects = if changed_callees.is_empty() { losers } else { changed_callees };
            let known = left_alone.len();
            left_alone.extend(suspects);
            if !has_lost || !self.settings.fallback || left_alone.len() == known {
                return Ok(walk);
            }
            walk = self.walk(&left_alone)?;
        }
    }

    fn read(&self, code: &[u8], walk: &Walk) -> Result<Assembly, Diagnostic> {
        let assembly = Assembly::read(String::from_utf8_lossy(code).into_owned())?;
        Ok(walk.judged.iter().fold(assembly, |it, (_, ir)| it.launched(ir, self.dynamic_lds)))
    }

    fn compile_plainly(&self) -> Result<Vec<u8>, Diagnostic> {
        let (mut trial, mut code) = (Trial::start(self.host, self.time_limit)?, Vec::new());
        loop {
            let stop = trial.go(&[], place(Point::Assembly))?;
            code.extend(stop.assembly);
            if stop.place.is_none() {
                return Ok(code);
            }
        }
    }

    /// Searches every function that can run, except those at the positions in `left_alone`.
    fn walk(&self, left_alone: &BTreeSet<usize>) -> Result<Walk, Failure> {
        let mut trial = Trial::start(self.host, self.time_limit)?;
        let (mut walk, mut symbols) = (Walk::default(), MODULE_SYMBOLS.to_owned());
        loop {
            let stop = trial.go(&[], place(Point::Selected))?;
            walk.warnings.extend(stop.warnings);
            walk.compilation.code.extend(stop.assembly);
            if stop.place.is_none() {
                return Ok(walk);
            }
            let index = walk.plans.len();
            let function = match stop.can_run {
                true => InPlace::new(trial, &symbols, self.dynamic_lds)?,
                false => Err(trial),
            };
            let (steps, end);
            (trial, steps, end) = match function {
                Ok(function) => {
                    let excuse = match left_alone.contains(&index) {
                        true => Some("a function of its module lost by wavelog's"),
                        false => stop.optnone.then_some("it is `optnone`"),
                    };
                    let passes = excuse.map_or(self.settings.passes, |_| Some(&[]));
                    let mut choice = search(&function, &Settings { passes, ..*self.settings })?;
                    for verdict in &mut choice.verdicts {
                        verdict.fallback = excuse.map(str::to_owned).or(verdict.fallback.take());
                        walk.judged.push((index, function.ir()));
                    }
                    let ours = &choice.finished.assembly;
                    walk.has_calls |=
                        ours.functions.iter().any(|it| !it.is_entry || ours.calls(it));
                    let id = choice.finished.id;
                    walk.compilation.append(choice);
                    function.conclude(id)
                }
                Err(mut trial) => {
                    let end = trial.go(&[], place(Point::Assembly))?;
                    (trial, Vec::new(), end)
                }
            };
            let text = String::from_utf8_lossy(&end.assembly);
            symbols.extend(text.split_inclusive('\n').filter(|line| line.starts_with("\t.set ")));
            walk.compilation.code.extend(&end.assembly);
            walk.warnings.extend(end.warnings);
            walk.plans.push(Plan { steps, remark: None });
        }
    }
}
