//! The last gate: which finished candidate, if any, takes the place of llc's own result.

use serde::Serialize;

use super::fallback::Fallback;
use super::{Candidate, Failure, Finished, Job, Notice};
use crate::driver::assembly::{Assembly, Figures, Measure};

pub struct Choice {
    pub finished: Finished,
    pub verdicts: Vec<Selection>,
    /// The name, input and output of each pass behind the result.
    pub trail: Vec<[String; 3]>,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Serialize)]
pub struct Selection {
    pub name: String,
    /// Why llc's own result was kept, if it was.
    pub fallback: Option<String>,
    /// Whether waits that LLVM had left out were added, which may make the result the slower one.
    pub repaired: bool,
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

/// The functions that are judged. They all come from one compilation.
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
            // Its callers would pay for them.
            None if !theirs.find(name)?.is_entry
                && figures(ours, name).vgprs > figures(theirs, name).vgprs =>
            {
                "needs more VGPRs".to_owned()
            }
            None if ours.starves_callees(ours.find(name)?, theirs) => {
                "leaves its callees fewer waves".to_owned()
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

fn complaint(job: &Job, candidate: &Candidate) -> Option<String> {
    match job.backend.complaint(candidate.id) {
        Ok(complaint) => complaint.map(|it| format!("wavelog's {it}")),
        Err(error) => Some(format!("wavelog's could not be verified: {}", error.message)),
    }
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
        } else if passes(
            complaint(job, candidate).or_else(|| job.fault(candidate.id, &candidate.draft)),
        ) {
            return Ok(index);
        }
    }
    let other = if job.settings.runs_any() { "wavelog's was dropped" } else { "no pass ran" };
    Err(reason.unwrap_or_else(|| other.to_owned()))
}

pub(super) fn best(job: Job, mut candidates: Vec<Candidate>) -> Result<Choice, Failure> {
    let group: Group = job.reference.running_functions().map(|it| it.name.as_str()).collect();
    let or_forced =
        |found: Result<usize, String>| found.or_else(|_| winner(&job, &candidates, &group, true));
    let mut found = winner(&job, &candidates, &group, false);
    if !job.settings.fallback {
        found = or_forced(found);
    }
    let fallback = if found.is_err() { job.fallback()? } else { Fallback::Reference };
    if let Fallback::Faulty(fault) = &fallback {
        found = or_forced(found);
        if found.is_err() {
            job.refuse_wrong_code(fault)?;
        }
    }

    let (result, id) = match (&found, &fallback) {
        (Ok(index), _) => (&candidates[*index].assembly, candidates[*index].id),
        (_, Fallback::Corrected(corrected)) => (&corrected.assembly, corrected.id),
        _ => (&job.reference, job.reference_id),
    };
    let repaired = job.conclude(id, result);
    let result = repaired.as_ref().map_or(result, |it| &it.assembly);
    let measure =
        |assembly, name| Measure::new(figures(assembly, name), job.cost(assembly, name).time);
    let tried = |name| {
        let all =
            candidates.iter().filter_map(|it| Some((it, it.estimates.get(name)?.time.mean())));
        all.map(|(it, estimate)| Tried { estimate, measure: measure(&it.assembly, name) }).collect()
    };
    let verdicts = group.iter().map(|&name| Selection {
        name: name.to_owned(),
        fallback: found.clone().err(),
        repaired: repaired.is_some(),
        result: measure(result, name),
        llc: measure(&job.reference, name),
        candidates: tried(name),
    });
    let (verdicts, notices) = (verdicts.collect(), job.notices());
    let (finished, trail) = match (found, fallback) {
        (Ok(index), _) => {
            let Candidate { draft, assembly, id, .. } = candidates.swap_remove(index);
            let runs = draft.runs.iter();
            let trail = runs.map(|it| [&it.pass[..], &it.before, &it.after].map(str::to_owned));
            (Finished { assembly, id }, trail.collect())
        }
        (_, Fallback::Corrected(corrected)) => (corrected, Vec::new()),
        _ => (Finished { assembly: job.reference, id: job.reference_id }, Vec::new()),
    };
    Ok(Choice { finished: repaired.unwrap_or(finished), verdicts, trail, notices })
}
