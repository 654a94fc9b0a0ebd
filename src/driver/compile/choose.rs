//! The last gate: which finished candidate, if any, takes the place of llc's own result.

use serde::Serialize;
use wavelog_grammar::Diagnostic;

use super::fallback::Fallback;
use super::{Candidate, Job};
use crate::driver::assembly::{Assembly, Figures, Measure};

pub struct Choice {
    pub assembly: Assembly,
    pub verdicts: Vec<Selection>,
    pub trail: Vec<[String; 3]>,
}

#[derive(Debug, Serialize)]
pub struct Selection {
    pub name: String,
    /// Why llc's own result was kept, if it was.
    pub fallback: Option<String>,
    pub result: Measure,
    pub llc: Measure,
    /// Every schedule that was finished, in order.
    pub candidates: Vec<Tried>,
}

#[derive(Debug, Serialize)]
pub struct Tried {
    /// The time that the scheduler expected.
    estimate: f64,
    #[serde(flatten)]
    measure: Measure,
}

/// Functions that must all come from one compilation.
type Group<'a> = Vec<&'a str>;

fn figures(assembly: &Assembly, name: &str) -> Figures {
    assembly.find(name).map(|function| function.figures).unwrap_or_default()
}

/// Lower is better: the product of the functions' times as a logarithm, then spills, then VGPRs.
fn rank(job: &Job, assembly: &Assembly, group: &Group) -> (f64, u32, u32) {
    group.iter().fold((0.0, 0, 0), |(time, spills, vgprs), name| {
        let cost = job.cost(assembly, name);
        (
            time + cost.time.mean().ln_1p(),
            spills + cost.spills,
            vgprs + figures(assembly, name).vgprs,
        )
    })
}

/// Why a candidate may not replace llc's result.
fn shortfall(job: &Job, candidate: &Candidate, group: &Group) -> Option<String> {
    let (ours, theirs) = (&candidate.assembly, &job.reference);
    let of_function = |name: &&str| {
        let (new, old) = (job.cost(ours, name), job.cost(theirs, name));
        let why = match ours.launch_difference(name, theirs) {
            Some(difference) => format!("has {difference}"),
            // What a wider fence costs in cache traffic does not show in the simulation.
            None if candidate.draft.widened.iter().any(|it| it == name) => {
                "has wider fences, since llc cannot read `mmra` in MIR".to_owned()
            }
            None if new.may_replace(&old) => return None,
            None if new.spills > old.spills => format!("spills {}", new.spills),
            None => {
                let percent = ((new.time.worst_ratio(old.time) - 1.0) * 1000.0).ceil() / 10.0;
                format!("is up to {percent}% slower in the simulator")
            }
        };
        Some(if group.len() > 1 { format!("{why} in {name}") } else { why })
    };
    let is_pointless = || rank(job, ours, group) > rank(job, theirs, group);
    let why = group.iter().find_map(of_function);
    let why =
        why.or_else(|| is_pointless().then(|| "needs more VGPRs and gains nothing".to_owned()));
    why.map(|why| format!("wavelog's {why}"))
}

/// The best candidate for a group, or why there is none. One that may be wrong is never taken,
/// and one that is no better than llc's only if `forced`.
fn winner(
    job: &Job,
    candidates: &[Candidate],
    group: &Group,
    forced: bool,
) -> Result<usize, String> {
    let ranks: Vec<_> = candidates.iter().map(|it| rank(job, &it.assembly, group)).collect();
    let mut ranked: Vec<usize> = (0..candidates.len()).collect();
    ranked.sort_by(|&a, &b| ranks[a].partial_cmp(&ranks[b]).unwrap_or(std::cmp::Ordering::Equal));
    let mut reason = None;
    let mut passes = |why: Option<String>| {
        tracing::debug!(?group, rejected = why, "judged a candidate");
        let is_fine = why.is_none();
        reason = reason.take().or(why);
        is_fine
    };
    for index in ranked {
        let candidate = &candidates[index];
        let difference = |name: &&str| candidate.assembly.launch_difference(name, &job.reference);
        let shortfall = match forced {
            true => group.iter().find_map(difference).map(|it| format!("wavelog's has {it}")),
            false => shortfall(job, candidate, group),
        };
        // Verifying is dear, so it waits until a candidate would win.
        if !passes(shortfall) {
            continue;
        } else if let Some(notice) = candidate.draft.verify_failure() {
            job.note(notice.clone());
        } else if passes(candidate.complaint().map(|it| format!("wavelog's {it}"))) {
            return Ok(index);
        }
    }
    Err(reason.unwrap_or_else(|| "wavelog's was dropped".to_owned()))
}

/// The functions that are tied together come first, then each kernel that stands alone.
fn groups<'a>(reference: &'a Assembly, candidates: &[Candidate]) -> Vec<Group<'a>> {
    let run = reference.running_functions();
    let all = || candidates.iter().map(|it| &it.assembly).chain([reference]);
    let (alone, tied): (Group, Group) =
        run.map(|it| it.name.as_str()).partition(|name| all().all(|it| it.stands_alone(name)));
    let groups = std::iter::once(tied).chain(alone.into_iter().map(|name| vec![name]));
    groups.filter(|group| !group.is_empty()).collect()
}

pub(super) fn best(job: &Job, candidates: &[Candidate]) -> Result<Choice, Diagnostic> {
    let groups = groups(&job.reference, candidates);
    let mut winners: Vec<_> = groups.iter().map(|it| winner(job, candidates, it, false)).collect();
    let force = |winners: &mut Vec<Result<usize, String>>| {
        for (group, found) in groups.iter().zip(winners).filter(|it| it.1.is_err()) {
            *found = winner(job, candidates, group, true);
        }
    };
    if !job.settings.fallback {
        force(&mut winners);
    }
    let needs_llc = |winners: &[Result<_, _>]| winners.iter().any(Result::is_err);
    let fallback = if needs_llc(&winners) { job.fallback()? } else { Fallback::Reference };
    if let Fallback::Faulty(complaint) = &fallback {
        force(&mut winners);
        if needs_llc(&winners) {
            job.input.refuse_wrong_code(complaint)?;
        }
    }
    let llcs = if let Fallback::Corrected(it) = &fallback { it } else { &job.reference };
    let source = |winner: &Result<usize, String>| {
        winner.as_ref().map_or(llcs, |&it| &candidates[it].assembly)
    };
    let chosen = || {
        groups
            .iter()
            .zip(&winners)
            .flat_map(|(group, winner)| group.iter().map(move |&name| (name, winner)))
    };

    let base = winners.first().map_or(&job.reference, source);
    let others = chosen().map(|(name, winner)| (name, source(winner)));
    let others: Vec<_> = others.filter(|(_, donor)| !std::ptr::eq(*donor, base)).collect();
    let measure =
        |assembly, name| Measure::new(figures(assembly, name), job.cost(assembly, name).time);
    let tried = |name| {
        let all =
            candidates.iter().filter_map(|it| Some((it, it.estimates.get(name)?.time.mean())));
        all.map(|(it, estimate)| Tried { estimate, measure: measure(&it.assembly, name) }).collect()
    };
    let mut verdicts: Vec<_> = chosen()
        .map(|(name, winner)| Selection {
            name: name.to_owned(),
            fallback: winner.clone().err(),
            result: measure(source(winner), name),
            llc: measure(&job.reference, name),
            candidates: tried(name),
        })
        .collect();
    verdicts.sort_by_cached_key(|verdict| {
        job.reference.functions.iter().position(|it| it.name == verdict.name)
    });
    let won =
        chosen().filter_map(|(name, winner)| Some((name, &candidates[*winner.as_ref().ok()?])));
    Ok(Choice { assembly: base.with_kernels(&others)?, verdicts, trail: trail(won) })
}

/// Each pass's input and output, with every function as the candidate that won it has it.
fn trail<'a>(won: impl Iterator<Item = (&'a str, &'a Candidate)>) -> Vec<[String; 3]> {
    let mut trail: Vec<[String; 3]> = Vec::new();
    for (name, candidate) in won {
        for run in &candidate.draft.runs {
            let Some([_, before, after]) = trail.iter_mut().find(|it| it[0] == run.pass) else {
                trail.push([run.pass.clone(), run.before.to_string(), run.after.to_string()]);
                continue;
            };
            for (kept, donor) in [(before, &run.before), (after, &run.after)] {
                if let Some((old, new)) = document(kept, name).zip(document(donor, name)) {
                    kept.replace_range(old, &donor[new]);
                }
            }
        }
    }
    trail
}

/// Where a function stands in MIR that llc printed.
fn document(mir: &str, name: &str) -> Option<std::ops::Range<usize>> {
    let start = mir.find(&format!("\n{:<17}{name}\n", "name:"))?;
    Some(start..start + mir[start..].find("\n...\n")?)
}
