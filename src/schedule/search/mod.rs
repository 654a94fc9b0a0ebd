//! Local search on the order of one region.
//!
//! A move rearranges a window of the order, and is judged from that window and little more.
//! Budgets count the nodes looked at, and the random numbers are seeded, so a result depends on
//! nothing but the region and the goal.

mod curve;
mod moves;
mod timeline;

use fastrand::Rng;

use super::order::Goal;
use super::order::min_reg::excess;
use super::region::Region;
use crate::cost::RegCount;
use crate::cost::pipeline::TURN;
use curve::PressureCurve;
use moves::Mover;
use timeline::Timeline;

/// A register held for this many instructions weighs as much as a score's unit: enough to keep
/// registers free for later moves, too little to cost time.
const THRIFT: i64 = 32;
/// Registers this close to the peak are pressed down with it.
const PEAK_BAND: i32 = 6;

/// Whether to take a move that changes the cost by `change`.
fn accepts(rng: &mut Rng, change: i64, temperature: f32) -> bool {
    // Uniform thresholds need no transcendental function, and so agree on every platform.
    change <= 0 || (change as f32) < temperature * rng.f32() * rng.f32() * 4.0
}

/// Lowers the peak of vector registers until it is within `limit` or the steps run out.
pub fn reduce_pressure(region: &Region, order: Vec<u32>, limit: RegCount, steps: u64) -> Vec<u32> {
    let mut best = (excess(region, &order, limit), order.clone());
    let mut curve = PressureCurve::new(region, &order);
    let mut mover = Mover::new(region, order);
    let mut rng = Rng::with_seed(region.len() as u64);
    while best.0.0 > 0 && mover.steps < steps {
        let peak = curve.during.iter().map(|held| held.vector).max().unwrap_or(0);
        let floor = peak - PEAK_BAND;
        let price = |held: RegCount| {
            let over = i64::from((held.vector - floor).max(0));
            2 * over * over + i64::from(2 * held.vector + (held.scalar - limit.scalar).max(0))
        };
        let temperature = 8.0 * (1.0 - mover.steps as f32 / steps as f32);
        for at in 0..region.len() {
            let is_hot = curve.during[at].vector > floor;
            mover.steps += 1;
            for _ in 0..if is_hot { 2 } else { u32::from(rng.u8(..8) == 0) } {
                if mover.steps < steps && mover.propose_for_pressure(&mut rng, at) {
                    let change = curve.try_window(mover.start, &mover.window, price);
                    if accepts(&mut rng, change, temperature) {
                        curve.commit(mover.start, &mover.window);
                        mover.commit();
                    }
                }
            }
        }
        let now = excess(region, &mover.order, limit);
        if now < best.0 {
            best = (now, mover.order.clone());
        }
    }
    best.1
}

/// Lowers an order's [`Goal::score`].
pub fn reduce_time(region: &Region, order: Vec<u32>, goal: &Goal, steps: u64) -> Vec<u32> {
    let mut best = (goal.score(region, &order), order.clone());
    let ideal = region.ops.iter().map(|op| goal.pipeline.least_score(op)).sum();
    let mut curve = PressureCurve::new(region, &order);
    let mut timeline = Timeline::new(region, goal.pipeline);
    let mut mover = Mover::new(region, order);
    let mut rng = Rng::with_seed(region.len() as u64);
    let price = |held: RegCount| goal.price(held) * THRIFT + i64::from(held.vector);
    while best.0 > ideal && mover.steps + timeline.steps < steps {
        for at in 0..region.len() {
            let spent = mover.steps + timeline.steps;
            if spent >= steps {
                break;
            }
            let temperature = (TURN * THRIFT) as f32 * 0.7 * (1.0 - spent as f32 / steps as f32);
            let stall = timeline.stall(&mover.order, at);
            let op = &region.ops[mover.order[at] as usize];
            let is_crowded = goal.price(curve.during[at]) > 0;
            let tries = match stall / TURN {
                0 => u32::from(op.is_load() || is_crowded || rng.u8(..8) == 0),
                cycles => 2 + 2 * cycles.ilog2(),
            };
            mover.steps += 1;
            for _ in 0..tries {
                let proposed = if is_crowded && rng.bool() {
                    mover.propose_for_pressure(&mut rng, at)
                } else {
                    mover.propose_for_time(&mut rng, at, stall > 8 * TURN || op.involves_memory)
                };
                if !proposed {
                    continue;
                }
                let registers = curve.try_window(mover.start, &mover.window, price);
                if registers
                    > goal.price(goal.limit + RegCount { vector: 1, scalar: 0 }) * THRIFT / 2
                {
                    continue;
                }
                let time = timeline.try_window(&mover.order, mover.start, &mover.window);
                if accepts(&mut rng, registers + time * THRIFT, temperature) {
                    curve.commit(mover.start, &mover.window);
                    mover.commit();
                    timeline.commit(&mover.order);
                }
            }
        }
        debug_assert!(region.allows(&mover.order));
        let now = goal.score(region, &mover.order);
        mover.steps += region.len() as u64;
        if now <= best.0 {
            best = (now, mover.order.clone());
        }
    }
    best.1
}
