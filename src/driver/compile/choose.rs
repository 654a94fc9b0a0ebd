//! The last gate: which finished candidate, if any, takes the place of llc's own result.

use std::collections::BTreeMap;

use serde::Serialize;
use wavelog_grammar::Diagnostic;

use super::fallback::Fallback;
use super::{Candidate, Job};
use crate::driver::assembly::{Assembly, Figures, Measure};

/// How much estimated time a candidate may give up for fewer spills or more waves.
pub(super) const TIME_TOLERANCE: f64 = 1.02;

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
}

/// Functions that must all come from one compilation.
type Group<'a> = Vec<&'a str>;

fn figures(assembly: &Assembly, name: &str) -> Figures {
    assembly.find(name).map(|function| function.figures).unwrap_or_default()
}

/// Spills, then waves given up: the part of a result's rank that is known without llvm-mca.
fn allocation(assembly: &Assembly, group: &Group) -> (u32, i64) {
    let all = group.iter().map(|name| figures(assembly, name));
    all.fold((0, 0), |(spills, waves), it| (spills + it.spills, waves - i64::from(it.occupancy)))
}

/// The product of the functions' times, as a logarithm.
fn time(job: &Job, assembly: &Assembly, group: &Group) -> f64 {
    group.iter().map(|name| job.time(assembly, name).map_or(f64::INFINITY, f64::ln_1p)).sum()
}

/// Why a candidate is no improvement on llc.
fn shortfall(job: &Job, candidate: &Candidate, group: &Group) -> Option<String> {
    let (ours, theirs) = (&candidate.assembly, &job.reference);
    let whose = |name: &str| if group.len() > 1 { format!(" in {name}") } else { String::new() };
    let worse_allocation = |name: &&str| {
        let (new, old) = (figures(ours, name), figures(theirs, name));
        let why = match ours.launch_difference(name, theirs) {
            Some(difference) => format!("has {difference}"),
            // What a wider fence costs in cache traffic does not show in the estimate.
            None if candidate.draft.widened.iter().any(|it| it == name) => {
                "has wider fences, since llc cannot read `mmra` in MIR".to_owned()
            }
            None if new.occupancy < old.occupancy => format!("has occupancy {}", new.occupancy),
            None if new.spills > old.spills => format!("spills {}", new.spills),
            None => return None,
        };
        Some(why + &whose(name))
    };
    let slower = |tolerance: f64| {
        group.iter().find_map(|name| match job.time(ours, name).zip(job.time(theirs, name)) {
            Some((new, old)) if new <= old * tolerance => None,
            Some((new, old)) => {
                let percent = ((new / old - 1.0) * 1000.0).ceil() / 10.0;
                Some(format!("is an estimated {percent}% slower{}", whose(name)))
            }
            None => Some("could not be timed".to_owned()),
        })
    };
    let rank = |assembly| {
        let vgprs: u32 = group.iter().map(|name| figures(assembly, name).vgprs).sum();
        (allocation(assembly, group), time(job, assembly, group), vgprs)
    };
    let pointless =
        || slower(1.0).unwrap_or_else(|| "needs more VGPRs and gains nothing".to_owned());
    let why = group.iter().find_map(worse_allocation).or_else(|| slower(TIME_TOLERANCE));
    let why = why.or_else(|| (rank(ours) > rank(theirs)).then(pointless));
    why.map(|why| format!("wavelog's {why}"))
}

/// The candidates by rank of allocation, the best first.
fn tiers(candidates: &[Candidate], group: &Group) -> impl Iterator<Item = Vec<usize>> {
    let mut tiers: BTreeMap<(u32, i64), Vec<usize>> = BTreeMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        tiers.entry(allocation(&candidate.assembly, group)).or_default().push(index);
    }
    tiers.into_values()
}

/// The best candidate for a group, or why there is none. One that may be wrong is never taken,
/// and one that is no better than llc's only if `forced`.
fn winner(
    job: &Job,
    candidates: &[Candidate],
    group: &Group,
    forced: bool,
) -> Result<usize, String> {
    let mut reason = None;
    let mut passes = |why: Option<String>| {
        tracing::debug!(?group, rejected = why, "judged a candidate");
        let is_fine = why.is_none();
        reason = reason.take().or(why);
        is_fine
    };
    for mut tier in tiers(candidates, group) {
        tier.retain(|&index| {
            let candidate = &candidates[index];
            let difference =
                |name: &&str| candidate.assembly.launch_difference(name, &job.reference);
            passes(match forced {
                true => group.iter().find_map(difference).map(|it| format!("wavelog's has {it}")),
                false => shortfall(job, candidate, group),
            })
        });
        // Timing and verifying are dear, so they wait until a candidate could win.
        let time = |&index: &usize| time(job, &candidates[index].assembly, group);
        tier.sort_by(|a, b| time(a).total_cmp(&time(b)));
        for index in tier {
            if let Some(notice) = candidates[index].draft.verify_failure() {
                job.note(notice.clone());
            } else if passes(candidates[index].complaint().map(|it| format!("wavelog's {it}"))) {
                return Ok(index);
            }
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
    let measure = |assembly, name| Measure {
        figures: figures(assembly, name),
        time: job.time(assembly, name),
    };
    let mut verdicts: Vec<_> = chosen()
        .map(|(name, winner)| Selection {
            name: name.to_owned(),
            fallback: winner.clone().err(),
            result: measure(source(winner), name),
            llc: measure(&job.reference, name),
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
