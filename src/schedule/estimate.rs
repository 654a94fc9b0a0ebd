//! The fast estimate over a whole function: the loads in flight from region to region.
//!
//! Regions are taken in file order, and those of an innermost loop twice, so that a load at the end
//! of an iteration meets its reader in the next.

use rustc_hash::FxHashMap;

use super::region::{Region, Regions};
use crate::cost::pipeline::{Clock, Op, PAIRING, Pipeline};
use crate::cost::{LOOP_WEIGHT, Latency, Rates, Unit, Work};
use crate::mir::{Function, VReg};

/// Each visit to a region, with the share of the region's runs that it stands for.
fn visits(regions: &[Region]) -> Vec<(usize, f64)> {
    let first_iteration = 1.0 / LOOP_WEIGHT as f64;
    let (mut visits, mut start) = (Vec::new(), 0);
    for run in regions.chunk_by(|a, b| a.part == b.part) {
        let shares: &[f64] =
            if run[0].part == 0 { &[1.0] } else { &[first_iteration, 1.0 - first_iteration] };
        for &share in shares {
            visits.extend((start..start + run.len()).map(|index| (index, share)));
        }
        start += run.len();
    }
    visits
}

/// Runs the function, and shows each visit with the times at which its inputs arrive.
fn walk(
    regions: &[Region],
    orders: &[Vec<u32>],
    pipeline: Pipeline,
    mut see: impl FnMut((usize, f64), Vec<Op>, Clock),
) {
    let (mut now, mut arrivals) = (0, FxHashMap::<VReg, u64>::default());
    for (index, share) in visits(regions) {
        let (values, mut ops) = (&regions[index].values.all, regions[index].ops.clone());
        ops.iter_mut().for_each(|op| op.release = 0);
        for value in values.iter().filter(|value| value.producer.is_none()) {
            let arrival = arrivals.get(&value.reg).map_or(0, |at| at.saturating_sub(now)) as u32;
            for &reader in &value.readers {
                ops[reader as usize].release = ops[reader as usize].release.max(arrival);
            }
        }
        let (clock, ready) = pipeline.run(&ops, &orders[index]);
        for value in values.iter().filter(|value| value.live_out) {
            if let Some(node) = value.producer.filter(|&node| ops[node as usize].is_load()) {
                arrivals.insert(value.reg, now + u64::from(ready[node as usize]));
            }
        }
        now += u64::from(clock.now);
        see((index, share), ops, clock);
    }
}

/// Tells each region what it finds in flight and how soon its own loads are read, if the others keep
/// the order of the input.
pub fn connect(regions: &mut [Region], rates: &Rates) {
    let orders: Vec<_> = regions.iter().map(Region::input_order).collect();
    let mut connected = vec![Vec::new(); regions.len()];
    let pipeline = Pipeline::alone(rates, Latency::Between);
    walk(regions, &orders, pipeline, |(index, _), ops, _| connected[index] = ops);

    // Places count instructions back from the end of the function.
    let (mut end, mut next_read) = (0, FxHashMap::<VReg, u32>::default());
    for (index, _) in visits(regions).into_iter().rev() {
        let (region, ops) = (&regions[index], &mut connected[index]);
        for value in region.values.all.iter().filter(|value| value.live_out) {
            if let Some(node) = value.producer.filter(|&node| ops[node as usize].is_load()) {
                ops[node as usize].slack =
                    next_read.get(&value.reg).map(|at| (end - at) * rates.turn());
            }
        }
        end += region.len() as u32 + 1;
        for value in region.values.all.iter().filter(|value| value.producer.is_none()) {
            if let Some(&first) = value.readers.first() {
                let place = next_read.entry(value.reg).or_default();
                *place = (end - 1 - first).max(*place);
            }
        }
    }
    regions.iter_mut().zip(connected).for_each(|(region, ops)| region.ops = ops);
}

/// What the function asks of a SIMD with its regions in these orders, loop by loop.
pub fn work(regions: &Regions, orders: &[Vec<u32>], rates: &Rates) -> Vec<Work> {
    let mut parts = regions.fixed_work.clone();
    for region in &regions.all {
        let own: Work = region.ops.iter().map(|op| op.work(rates)).sum();
        parts[region.part] += Work { alone: Default::default(), ..own * region.weight as f64 };
    }
    for latency in [Latency::Hit, Latency::Miss] {
        let pipeline = Pipeline::alone(rates, latency);
        walk(&regions.all, orders, pipeline, |(index, share), _, clock| {
            let region = &regions.all[index];
            let (work, often) = (&mut parts[region.part], share * region.weight as f64);
            if latency == Latency::Hit {
                work.alone.hit += often * f64::from(clock.now);
                work.busy[Unit::Vector as usize] -= often * PAIRING * f64::from(clock.pairs);
            } else {
                work.alone.miss += often * f64::from(clock.now);
            }
        });
    }
    parts
}

/// A time that no order gets below: that of each loop's busiest unit, if every copy vanishes and
/// every pair is made.
pub fn least_time(function: &Function, regions: &Regions, rates: &Rates) -> f64 {
    let mut parts = regions.fixed_work.clone();
    for region in &regions.all {
        let all = region.ops.iter().zip(&region.insts);
        let ops = all.filter(|it| !function[*it.1].is_copy()).map(|it| it.0);
        let halves = ops.clone().filter_map(|op| op.half);
        let pairs = halves.clone().filter(|it| !it.only_second).count().min(halves.count() / 2);
        let mut work: Work = ops.map(|op| op.work(rates)).sum();
        work.busy[Unit::Vector as usize] -= pairs as f64;
        parts[region.part] += work * region.weight as f64;
    }
    parts.iter().map(|work| work.busy.into_iter().fold(0.0, f64::max)).sum()
}
