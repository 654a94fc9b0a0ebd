//! One function inside LLVM, as a back end of the search.
//!
//! Each draft that is handed out leaves a trial stopped at its point. To go on from a draft, that
//! trial is forked and told the draft's edits, so no work before that point is done twice.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wavelog_grammar::Diagnostic;

use super::edits::{Edits, is_as_intended};
use super::steps::{AFTER_SELECTION, BEFORE_SECOND_SCHEDULER, Step, place};
use super::trial::{Stop, Trial};
use crate::driver::assembly::Assembly;
use crate::driver::compile::{Backend, Draft, Finished, SUSPECTS, WAVES_PER_EU};
use crate::driver::llvm::{Complaint, Point};
use crate::isa::{RegClass, Target};
use crate::mir::{IrModule, Module, VReg};

pub(super) struct InPlace<'a> {
    /// The head of a MIR file, with the function's IR.
    head: String,
    ir: Arc<IrModule>,
    target: Target,
    dynamic_lds: u32,
    /// The assembler's symbols for the registers of the functions before this one.
    symbols: &'a str,
    /// Trials on LLVM's own path, in the order of their points.
    plain: Mutex<Vec<(Point, Trial)>>,
    checkpoints: Mutex<Vec<Arc<Checkpoint>>>,
    endings: Mutex<Vec<Ending>>,
}

/// A stopped trial, and the draft that it printed.
struct Checkpoint {
    trial: Mutex<Trial>,
    point: Point,
    module: Arc<Module>,
    /// Before the draft's repairs.
    classes: Vec<RegClass>,
    fingerprint: String,
    route: Route,
}

/// How a trial came from the function's first place.
#[derive(Clone, Default)]
struct Route {
    steps: Vec<Step>,
    edited: Vec<Edited>,
}

/// Edits, where they were applied, and what they were to give.
type Edited = (Arc<Checkpoint>, Arc<Edits>, Arc<Module>);

/// A trial that has printed the function's assembly.
struct Ending {
    trial: Trial,
    route: Route,
    stop: Stop,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> InPlace<'a> {
    /// `trial` is at the function's first place. Gives it back if the function names no known CPU.
    pub fn new(
        mut trial: Trial,
        symbols: &'a str,
        dynamic_lds: u32,
    ) -> Result<Result<InPlace<'a>, Trial>, Diagnostic> {
        let text = trial.print_ir()?;
        let ir = Arc::new(IrModule::read(&text));
        let target = ir.functions().first().filter(|it| !it.name.is_empty()).and_then(|it| {
            Target::new(it.attribute("target-cpu")?, it.attribute("target-features").unwrap_or(""))
                .ok()
        });
        let Some(target) = target else { return Ok(Err(trial)) };
        let lines = text.lines().flat_map(|line| ["  ", line, "\n"]);
        Ok(Ok(InPlace {
            head: ["--- |\n"].into_iter().chain(lines).chain(["...\n"]).collect(),
            ir,
            target,
            dynamic_lds,
            symbols,
            plain: Mutex::new(vec![(Point::Selected, trial)]),
            checkpoints: Mutex::default(),
            endings: Mutex::default(),
        }))
    }

    pub fn ir(&self) -> Arc<IrModule> {
        self.ir.clone()
    }

    /// The trial that made a result, the steps that it took, and what it printed.
    pub fn conclude(self, id: usize) -> (Trial, Vec<Step>, Stop) {
        let Ending { trial, route, stop } = lock(&self.endings).swap_remove(id);
        (trial, route.steps, stop)
    }

    /// A new trial at `point` of LLVM's own path.
    fn fork_plain(&self, point: Point) -> Result<Trial, Diagnostic> {
        let mut plain = lock(&self.plain);
        let nearest = plain.partition_point(|it| it.0 <= point).max(1) - 1;
        let mut trial = plain[nearest].1.fork()?;
        if plain[nearest].0 < point {
            trial.go(&[], place(point))?;
            plain.insert(nearest + 1, (point, trial.fork()?));
        }
        Ok(trial)
    }

    fn read(&self, text: &str) -> Result<Module, Diagnostic> {
        Draft::parse(&[&self.head, text].concat(), self.dynamic_lds)
    }

    fn checkpoint(
        &self,
        mut trial: Trial,
        point: Point,
        route: Route,
    ) -> Result<Draft, Diagnostic> {
        let (fingerprint, text) = trial.print()?;
        trial.expect_edits()?;
        let module = self.read(&text)?;
        let function = &module.functions[0];
        let classes =
            (0..function.vreg_count()).map(|it| function[VReg::new(it)].class()).collect();
        let draft = Draft::in_place(module, point);
        let (trial, module) = (Mutex::new(trial), draft.origin.clone());
        let checkpoint = Checkpoint { trial, point, module, classes, fingerprint, route };
        lock(&self.checkpoints).push(Arc::new(checkpoint));
        Ok(draft)
    }

    /// Forks the trial that a draft came from, and takes it to `to` with the draft's edits.
    fn go_on(
        &self,
        draft: &Draft,
        mut more: Vec<Step>,
        to: Point,
    ) -> Result<(Trial, Route, Stop), Diagnostic> {
        let is_origin = |it: &&Arc<Checkpoint>| Arc::ptr_eq(&it.module, &draft.origin);
        let from = lock(&self.checkpoints).iter().find(is_origin).cloned();
        let from = from.ok_or_else(|| Diagnostic::error("this draft is of another compilation"))?;
        let (before, after) = (&from.module.functions[0], &draft.module.functions[0]);
        let edits = Edits::between(before, &from.classes, after)?.map(Arc::new);

        let mut route = from.route.clone();
        route.edited.extend(edits.clone().map(|it| (from.clone(), it, draft.module.clone())));
        let mut steps = vec![Step {
            place: place(from.point),
            fingerprint: Some(from.fingerprint.clone()),
            edits,
            attribute: None,
            skip: draft.point > from.point,
        }];
        if let Some((_, waves)) = draft.waves.first() {
            let own = before.attribute(WAVES_PER_EU).map(str::to_owned);
            steps.push(Step::setting(place(from.point), WAVES_PER_EU, Some(waves.clone())));
            steps.push(Step::setting(place(Point::Final), WAVES_PER_EU, own));
        }
        steps.append(&mut more);
        // A reopened compilation has steps whose places are still to come.
        let planned: Vec<Step> =
            route.steps.iter().filter(|it| it.fingerprint.is_none()).cloned().collect();
        route.steps.extend(steps.iter().cloned());
        steps.extend(planned);
        // The fork is at the very place that the fingerprint was taken at.
        let mut trial = lock(&from.trial).fork()?;
        let stop = trial.go(&steps, place(to))?;
        Ok((trial, route, stop))
    }

    fn end(&self, trial: Trial, route: Route, stop: Stop) -> Finished {
        let mut text = String::from_utf8_lossy(&stop.assembly).into_owned();
        text.extend(stop.usage.iter().map(|(key, count)| format!("; {key}: {count}\n")));
        // Only a function that calls needs the figures of others.
        if text.contains("max(") {
            text.insert_str(0, self.symbols);
        }
        let assembly = Assembly::read_part(text, &self.target).launched(&self.ir, self.dynamic_lds);
        let mut endings = lock(&self.endings);
        endings.push(Ending { trial, route, stop });
        Finished { assembly, id: endings.len() - 1 }
    }

    fn finish_plainly(&self, steps: Vec<Step>) -> Result<Finished, Diagnostic> {
        let mut trial =
            self.fork_plain(if steps.is_empty() { Point::Unmerged } else { Point::Selected })?;
        let stop = trial.go(&steps, place(Point::Assembly))?;
        Ok(self.end(trial, Route { steps, edited: Vec::new() }, stop))
    }

    /// Applies edits once more, to see that they give valid code, and the code that was verified.
    fn inspect(&self, (from, edits, intended): &Edited) -> Result<Option<Complaint>, Diagnostic> {
        let mut trial = lock(&from.trial).fork()?;
        trial.edit(edits)?;
        let mut printed = self.read(&trial.print()?.1)?;
        printed.repair_for_llc();
        if !is_as_intended(&printed.functions[0], &intended.functions[0]) {
            return Err(Diagnostic::error("the plug-in's edits gave other code than was meant"));
        }
        trial.verify("wavelog's edits")
    }
}

impl Backend for InPlace<'_> {
    fn first_point(&self) -> Point {
        Point::Selected
    }

    fn draft(&self, point: Point) -> Result<Draft, Diagnostic> {
        let point = point.max(Point::Selected);
        self.checkpoint(self.fork_plain(point)?, point, Route::default())
    }

    fn resume(&self, draft: &Draft, to: Point) -> Result<Draft, Diagnostic> {
        let (trial, route, _) = self.go_on(draft, Vec::new(), to)?;
        self.checkpoint(trial, to, route)
    }

    /// The warnings that count are those of the trial that wins.
    fn reference(&self) -> Result<(Finished, Vec<Diagnostic>), Diagnostic> {
        Ok((self.finish_plainly(Vec::new())?, Vec::new()))
    }

    fn finish(&self, draft: &Draft, reschedules: bool) -> Result<Finished, Diagnostic> {
        let more = if reschedules { vec![] } else { vec![Step::skipping(BEFORE_SECOND_SCHEDULER)] };
        let (trial, route, stop) = self.go_on(draft, more, Point::Assembly)?;
        Ok(self.end(trial, route, stop))
    }

    fn selected_code(&self) -> Result<Module, Diagnostic> {
        let mut trial = self.fork_plain(Point::Selected)?;
        trial.go(&[], AFTER_SELECTION)?;
        self.read(&trial.print()?.1)
    }

    fn final_code(&self, id: usize) -> Result<Module, Diagnostic> {
        let (_, text) = lock(&self.endings)[id].trial.print()?;
        self.read(&text)
    }

    fn reopen(&self, id: usize, point: Point) -> Result<Draft, Diagnostic> {
        let route = lock(&self.endings)[id].route.clone();
        if route.steps.iter().any(|step| step.place == place(point)) {
            return Err(Diagnostic::error("a pass has already edited the code there"));
        }
        let mut trial = self.fork_plain(Point::Selected)?;
        trial.go(&route.steps, place(point))?;
        self.checkpoint(trial, point, route)
    }

    fn without(&self, suspect: usize, _reference: &Assembly) -> Option<Finished> {
        self.finish_plainly(vec![Step::skipping(SUSPECTS[suspect].0)]).ok()
    }

    fn complaint(&self, id: usize) -> Result<Option<Complaint>, Diagnostic> {
        let ending = &mut lock(&self.endings)[id];
        for edited in &ending.route.edited {
            if let Some(complaint) = self.inspect(edited)? {
                return Ok(Some(complaint));
            }
        }
        ending.trial.verify("the last pass")
    }

    fn corrected(&self, _reference: &Assembly) -> Option<Finished> {
        let finished = self.finish_plainly(vec![Step::skipping(place(Point::Waited))]).ok()?;
        self.complaint(finished.id).ok()?.is_none().then_some(finished)
    }
}
