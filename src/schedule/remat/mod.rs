//! Rematerialisation: lowering pressure where reordering cannot, by recomputing values where they
//! are read.
//!
//! Each round aims a few registers under the peak, puts a price on the registers held above that,
//! and takes the offers that pay, best first. A round that gains nothing doubles the price, so cheap
//! values go first, and one run gives the whole curve of peak against added instructions.
//!
//! A definition that is recomputed for all of its readers is removed, so sinking is the case in
//! which nothing is added. What may be recomputed where is decided by `rules/schedule.rules`.

mod def_use;
mod linear;
mod price;
mod split;

use tracing::trace;

use super::region::Regions;
use super::rules::Legality;
use crate::analysis::Facts;
use crate::cost::RegCount;
use crate::mir::{Function, VReg};
use def_use::DefUse;
use linear::Linear;
use price::{HoldingCosts, Pricer, Sharers};

/// The first price, in instructions; it doubles whenever nothing is worth doing.
const LOWEST_PRICE: f32 = 0.25;
/// The peak is pressed down by this many registers at a time.
const STRIDE: i32 = 6;
/// Each round looks at the whole function, and each value at the whole line.
const MOST_ROUNDS: usize = 96;
const MOST_VALUES: usize = 1024;

/// A peak of vector registers, and the instructions that were added to reach it, by weight.
#[derive(Clone, Copy, Debug)]
pub struct TradeOff {
    pub peak: i32,
    pub added: i64,
}

pub struct Rematerialized {
    pub function: Function,
    /// For each instruction, its place in an order that has the predicted peak.
    pub places: Vec<u32>,
    /// Peaks fall along this list.
    pub trade_offs: Vec<TradeOff>,
}

fn peak(chains: &DefUse<'_>) -> i32 {
    chains.line.pressures.iter().map(|pressure| pressure.vector).max().unwrap_or(0)
}

/// Recomputes values, the cheapest first, until `orders` would stay within `limit` or `budget`
/// weighted instructions have been added.
pub fn rematerialize(
    facts: &Facts<'_>,
    legality: &Legality,
    (regions, orders): (&Regions, &[Vec<u32>]),
    limit: RegCount,
    budget: i64,
) -> Rematerialized {
    let mut chains = DefUse::new(facts.function(), Linear::new(facts, regions, orders), legality);
    let mut trade_offs = vec![TradeOff { peak: peak(&chains), added: 0 }];
    let (mut price, mut recomputed) = (LOWEST_PRICE, 0);
    for _ in 0..MOST_ROUNDS {
        let before = peak(&chains);
        if before <= limit.vector || chains.added > budget || price > budget.max(1) as f32 {
            break;
        }
        let stride = STRIDE.max(before / 16);
        let goal = RegCount { vector: (before - stride).max(limit.vector), ..limit };
        let mut costs = HoldingCosts::new(&chains.line.pressures, goal, price);
        let (wanted, sharers) = survey(&chains, &costs);
        let taken = recomputed;
        for reg in wanted {
            let pricer = Pricer { chains: &chains, costs: &costs, sharers: Some(&sharers) };
            let Some(offer) = pricer.offer(reg) else { continue };
            chains.recompute(reg, &offer.sites);
            chains.settle();
            trace!(?reg, price, gain = offer.gain, sites = offer.sites.len(), "rematerialised");
            recomputed += 1;
            let now = TradeOff { peak: peak(&chains), added: chains.added };
            if trade_offs.last().is_some_and(|last| now.peak < last.peak) {
                trade_offs.push(now);
            }
            if now.peak <= goal.vector || now.added > budget || recomputed >= MOST_VALUES {
                break;
            }
            costs = HoldingCosts::new(&chains.line.pressures, goal, price);
        }
        if recomputed >= MOST_VALUES {
            break;
        }
        if recomputed == taken || peak(&chains) >= before {
            price *= 2.0;
        }
    }
    let (function, slots) = chains.finish();
    Rematerialized {
        function,
        places: slots.into_iter().map(|slot| slot.place).collect(),
        trade_offs,
    }
}

/// The registers that may be worth recomputing, best first, and how many share each input.
fn survey(chains: &DefUse<'_>, costs: &HoldingCosts) -> (Vec<VReg>, Sharers) {
    let is_candidate =
        |reg: &VReg| chains.uses[reg.index()].writers.iter().any(|it| chains.is_recomputable(it.0));
    let hopeful = Pricer { chains, costs, sharers: None };
    let mut sharers = Sharers::default();
    let mut regs = Vec::new();
    for reg in (0..chains.uses.len()).map(VReg::new).filter(is_candidate) {
        let Some(offer) = hopeful.offer(reg) else { continue };
        let parts =
            offer.held.iter().flat_map(|held| held.lanes.parts().map(|dword| (held.reg, dword)));
        let mut parts: Vec<(VReg, u32)> = parts.collect();
        parts.sort_unstable();
        parts.dedup();
        parts.into_iter().for_each(|part| *sharers.entry(part).or_default() += 1);
        regs.push(reg);
    }
    let sober = Pricer { chains, costs, sharers: Some(&sharers) };
    let mut offers: Vec<(f32, VReg)> =
        regs.into_iter().filter_map(|reg| Some((sober.offer(reg)?.gain, reg))).collect();
    offers.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    (offers.into_iter().map(|(_, reg)| reg).collect(), sharers)
}
