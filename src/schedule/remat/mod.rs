//! Lowering pressure where reordering cannot: by recomputing values where they are read.
//!
//! A definition that is recomputed for all of its readers is removed, so sinking is the case in
//! which nothing is added. What may be recomputed where is decided by `rules/schedule.rules`.

mod lanes;
mod line;
mod price;
mod web;

use super::region::{Load, Regions};
use super::rules::Legality;
use crate::analysis::Facts;
use crate::mir::{Function, VReg};
use line::Line;
use price::{Pricer, Rents, Sharers};
use web::Web;

/// The first rent, in instructions; it doubles whenever nothing is worth doing.
const LOWEST_RENT: f32 = 0.25;
/// The peak is pressed down by this many registers at a time.
const STRIDE: i32 = 6;
/// Each round looks at the whole function, and each step at the whole line.
const MOST_ROUNDS: usize = 96;
const MOST_STEPS: usize = 1024;

/// A peak of vector registers, and the instructions that were added to reach it, by weight.
#[derive(Clone, Copy, Debug)]
pub struct Milestone {
    pub peak: i32,
    pub added: i64,
}

pub struct Relief {
    pub function: Function,
    /// For each instruction, its place in an order that has the predicted peak.
    pub places: Vec<u32>,
    /// Peaks fall along this list.
    pub milestones: Vec<Milestone>,
}

fn peak(web: &Web<'_>) -> i32 {
    web.line.loads.iter().map(|load| load.vector).max().unwrap_or(0)
}

/// Recomputes values, the cheapest first, until `orders` would stay within `limit` or `budget`
/// weighted instructions have been added.
pub fn relieve(
    facts: &Facts<'_>,
    legality: &Legality,
    (regions, orders): (&Regions, &[Vec<u32>]),
    limit: Load,
    budget: i64,
) -> Relief {
    let mut web = Web::new(facts.function(), Line::new(facts, regions, orders), legality);
    let mut milestones = vec![Milestone { peak: peak(&web), added: 0 }];
    let (mut rent, mut steps) = (LOWEST_RENT, 0);
    for _ in 0..MOST_ROUNDS {
        let before = peak(&web);
        if before <= limit.vector || web.added > budget || rent > budget.max(1) as f32 {
            break;
        }
        let stride = STRIDE.max(before / 16);
        let goal = Load { vector: (before - stride).max(limit.vector), ..limit };
        let mut rents = Rents::new(&web.line.loads, goal, rent);
        let (wanted, sharers) = survey(&web, &rents);
        let taken = steps;
        for reg in wanted {
            let pricer = Pricer { web: &web, rents: &rents, sharers: Some(&sharers) };
            let Some(offer) = pricer.offer(reg) else { continue };
            web.recompute(reg, &offer.sites);
            web.settle();
            steps += 1;
            let now = Milestone { peak: peak(&web), added: web.added };
            if milestones.last().is_some_and(|last| now.peak < last.peak) {
                milestones.push(now);
            }
            if now.peak <= goal.vector || now.added > budget || steps >= MOST_STEPS {
                break;
            }
            rents = Rents::new(&web.line.loads, goal, rent);
        }
        if steps >= MOST_STEPS {
            break;
        }
        if steps == taken || peak(&web) >= before {
            rent *= 2.0;
        }
    }
    let (function, spots) = web.finish();
    Relief { function, places: spots.into_iter().map(|spot| spot.place).collect(), milestones }
}

/// The registers that may be worth recomputing, best first, and how many share each input.
fn survey(web: &Web<'_>, rents: &Rents) -> (Vec<VReg>, Sharers) {
    let is_candidate =
        |reg: &VReg| web.uses[reg.index()].writers.iter().any(|it| web.is_recomputable(it.0));
    let hopeful = Pricer { web, rents, sharers: None };
    let mut sharers = Sharers::default();
    let mut regs = Vec::new();
    for reg in (0..web.uses.len()).map(VReg::new).filter(is_candidate) {
        let Some(offer) = hopeful.offer(reg) else { continue };
        let parts =
            offer.held.iter().flat_map(|held| held.lanes.parts().map(|dword| (held.reg, dword)));
        let mut parts: Vec<(VReg, u32)> = parts.collect();
        parts.sort_unstable();
        parts.dedup();
        parts.into_iter().for_each(|part| *sharers.entry(part).or_default() += 1);
        regs.push(reg);
    }
    let sober = Pricer { web, rents, sharers: Some(&sharers) };
    let mut offers: Vec<(f32, VReg)> =
        regs.into_iter().filter_map(|reg| Some((sober.offer(reg)?.gain, reg))).collect();
    offers.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    (offers.into_iter().map(|(_, reg)| reg).collect(), sharers)
}
