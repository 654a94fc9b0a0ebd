//! Advice that was tried: each line reports what llc made of a changed kernel.
//!
//! One run of llc tries a change on every kernel of the module at once.

use std::collections::BTreeMap;

use wavelog_grammar::Diagnostic;

use crate::driver;
use crate::driver::assembly::{Assembly, Figures, Measure};
use crate::driver::compile::{Input, Settings};
use crate::driver::llvm::{Point, Product};
use crate::mir::{IrFunction, IrModule};
use crate::report::profile::Headroom;

/// Pointer arguments after this many are left as they are, since each costs a run of llc.
const MOST_POINTERS: usize = 16;
/// The largest work group that leaves a wave of 64 all of a SIMD's registers.
const SMALLER_GROUP: u32 = 256;

pub enum Advice {
    /// What `compile` reaches, with the simulated time of llc's result.
    Schedule { result: Measure, llc_time: f64 },
    /// `compile` keeps llc's result, for this reason.
    NoBetterSchedule(String),
    /// What llc does when the kernel is given an attribute.
    Attribute { key: &'static str, value: String, result: Measure, llc_time: f64 },
    /// With these arguments `restrict`, there are fewer memory instructions.
    Restrict { arguments: Vec<String>, figures: Figures, llc_memory: u32 },
    /// Making every pointer `restrict` merges nothing.
    NoUsefulRestrict,
}

/// Advice for each kernel, by name. `headrooms` say what stands in the way of each.
pub fn advise(
    input: &Input,
    settings: &Settings,
    reference: &Assembly,
    headrooms: &BTreeMap<&str, Headroom>,
) -> Result<BTreeMap<String, Vec<Advice>>, Diagnostic> {
    let mut advice: BTreeMap<String, Vec<Advice>> = BTreeMap::new();
    for verdict in driver::compile(input, settings, Product::Assembly)?.verdicts {
        let reached = Advice::Schedule { result: verdict.result, llc_time: verdict.llc.time };
        let found = verdict.fallback.map_or(reached, Advice::NoBetterSchedule);
        advice.entry(verdict.name).or_default().push(found);
    }
    // In MIR it is too late for attributes.
    if input.point == Point::Ir {
        let is_kernel = |it: &IrFunction| it.calling_convention() == Some("amdgpu_kernel");
        let kernels = input.ir.functions().into_iter().filter(is_kernel);
        let kernels = kernels.map(|it| Kernel { name: it.name, pointers: pointers(it) }).collect();
        let trials = Trials { input, reference, kernels };
        let waves = trials.attribute("amdgpu-waves-per-eu", |name| {
            Some(headrooms.get(name)?.waves_by_spilling()?.to_string())
        });
        let groups = trials.attribute("amdgpu-flat-work-group-size", |name| {
            headrooms.get(name)?.default_group_cap.map(|_| format!("1,{SMALLER_GROUP}"))
        });
        for (name, found) in waves.into_iter().chain(groups).chain(trials.restrict()) {
            advice.entry(name).or_default().push(found);
        }
    }
    Ok(advice)
}

struct Trials<'a> {
    input: &'a Input,
    reference: &'a Assembly,
    kernels: Vec<Kernel<'a>>,
}

struct Kernel<'a> {
    name: &'a str,
    pointers: Vec<Pointer<'a>>,
}

struct Pointer<'a> {
    name: String,
    /// Its type in the IR's text, after which its attributes go.
    spelled_type: &'a str,
}

/// The pointers to global memory that are not `noalias` yet.
fn pointers(kernel: IrFunction<'_>) -> Vec<Pointer<'_>> {
    let mut found = Vec::new();
    for ((name, text), position) in kernel.arguments().into_iter().zip(1..) {
        let mut types = ["ptr addrspace(1)", "ptr addrspace(4)", "ptr "].into_iter();
        let Some(rest) = types.find_map(|it| text.strip_prefix(it)) else { continue };
        if rest.starts_with("addrspace") || text.contains(" noalias") || text.contains(" byref") {
            continue;
        }
        let name = match name.bytes().all(|it| it.is_ascii_digit()) {
            true => format!("argument {position}"),
            false => name.trim_end_matches(".coerce").to_owned(),
        };
        found.push(Pointer { name, spelled_type: &text[..text.len() - rest.len()] });
    }
    found
}

impl Trials<'_> {
    /// `None` if llc refuses the changed IR.
    fn compile(&self, ir: &str) -> Option<Assembly> {
        let text = self.input.llc.run(ir.as_bytes(), Point::Ir, Point::Assembly).ok()?;
        Some(Assembly::read(text).ok()?.launched(&IrModule::read(ir), self.input.dynamic_lds))
    }

    /// Gives an attribute to each kernel for which `choose` has a value.
    fn attribute(
        &self,
        key: &'static str,
        choose: impl Fn(&str) -> Option<String>,
    ) -> Vec<(String, Advice)> {
        let asking: BTreeMap<&str, String> =
            self.kernels.iter().filter_map(|it| Some((it.name, choose(it.name)?))).collect();
        if asking.is_empty() {
            return Vec::new();
        }
        let ask = |kernel: &IrFunction| asking.get(kernel.name).cloned();
        let Some(tried) = self.compile(&self.input.ir.with_attribute(key, ask)) else {
            return Vec::new();
        };
        let found = |(name, value): (&str, String)| {
            let result = tried.measure(tried.find(name)?);
            let llc_time = self.reference.measure(self.reference.find(name)?).time;
            Some((name.to_owned(), Advice::Attribute { key, value, result, llc_time }))
        };
        asking.into_iter().filter_map(found).collect()
    }

    /// Starts with every pointer `restrict`, and drops each that turns out not to matter.
    fn restrict(&self) -> Vec<(String, Advice)> {
        let attempt = |chosen: &[Vec<usize>]| {
            let mut text = self.input.ir.text().to_owned();
            for (kernel, chosen) in self.kernels.iter().zip(chosen).rev() {
                for &index in chosen.iter().rev() {
                    let at = self.input.ir.place(kernel.pointers[index].spelled_type).end;
                    text.insert_str(at, " noalias ");
                }
            }
            let tried = self.compile(&text);
            let figures = |kernel: &Kernel| Some(tried.as_ref()?.find(kernel.name)?.figures);
            self.kernels.iter().map(figures).collect::<Vec<_>>()
        };
        let all = |kernel: &Kernel| (0..kernel.pointers.len().min(MOST_POINTERS)).collect();
        let mut chosen: Vec<Vec<usize>> = self.kernels.iter().map(all).collect();
        if chosen.iter().all(Vec::is_empty) {
            return Vec::new();
        }
        let before = |index: usize| {
            self.reference.find(self.kernels[index].name).map(|it| it.figures).unwrap_or_default()
        };
        let mut best = attempt(&chosen);
        for (index, best) in best.iter_mut().enumerate() {
            // Spill code counts as memory instructions, and a change in it is no merge.
            if best.is_none_or(|it| {
                it.memory >= before(index).memory || it.spills != before(index).spills
            }) {
                chosen[index].clear();
            }
        }
        for pointer in 0..MOST_POINTERS {
            let without = |all: &Vec<usize>| {
                all.iter().copied().filter(|&it| it != pointer || all.len() == 1).collect()
            };
            let fewer: Vec<Vec<usize>> = chosen.iter().map(without).collect();
            let results = if fewer == chosen { Vec::new() } else { attempt(&fewer) };
            for (index, result) in results.into_iter().enumerate() {
                if result.zip(best[index]).is_some_and(|(new, old)| new.memory <= old.memory) {
                    (chosen[index], best[index]) = (fewer[index].clone(), result);
                }
            }
        }
        let found = |(index, kernel): (usize, &Kernel)| {
            let arguments: Vec<_> =
                chosen[index].iter().map(|&it| kernel.pointers[it].name.clone()).collect();
            let figures = best[index].filter(|_| !kernel.pointers.is_empty())?;
            let advice = match arguments.is_empty() {
                true => Advice::NoUsefulRestrict,
                false => Advice::Restrict { arguments, figures, llc_memory: before(index).memory },
            };
            Some((kernel.name.to_owned(), advice))
        };
        self.kernels.iter().enumerate().filter_map(found).collect()
    }
}
