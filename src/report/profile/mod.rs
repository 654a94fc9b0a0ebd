//! Register pressure along a function, what causes it, and what it costs in waves.
//!
//! A *point* is a place between instructions: each block has one before every instruction that is
//! not a debug instruction, and one after the last. Points are numbered in file order.

mod headroom;
mod holders;

use std::ops::Range;

use crate::analysis::Liveness;
use crate::cost::{DownwardTracker, Meter, Pressure};
use crate::mir::{Block, Cfg, Function, Inst};
pub use headroom::{Headroom, Resource};
pub use holders::{Holder, Holders, Role};

#[derive(Clone, Copy)]
pub struct Point {
    pub block: Block,
    /// `None` at the end of a block.
    pub next: Option<Inst>,
    pub pressure: Pressure,
}

pub struct Profile<'a> {
    pub function: &'a Function,
    pub cfg: &'a Cfg,
    pub liveness: &'a Liveness,
    pub meter: Meter<'a>,
    pub points: Vec<Point>,
    /// The points of each block, by [`Block::index`].
    spans: Vec<Range<usize>>,
}

impl<'a> Profile<'a> {
    pub fn new(function: &'a Function, cfg: &'a Cfg, liveness: &'a Liveness) -> Profile<'a> {
        let (meter, spans) = (Meter::new(function), vec![0..0; function.block_count()]);
        let mut profile = Profile { function, cfg, liveness, meter, points: Vec::new(), spans };
        for &block in function.layout() {
            let (mut tracker, start) = (profile.tracker(block), profile.points.len());
            loop {
                let pressure = tracker.live().pressure();
                let next = tracker.advance().map(|(inst, _)| inst);
                profile.points.push(Point { block, next, pressure });
                if next.is_none() {
                    break;
                }
            }
            profile.spans[block.index()] = start..profile.points.len();
        }
        profile
    }

    fn tracker(&self, block: Block) -> DownwardTracker<'a> {
        let (live_in, live_out) = (self.liveness.live_in(block), self.liveness.live_out(block));
        DownwardTracker::new(self.meter, self.function[block].insts(), live_in, live_out)
    }

    pub fn points_of(&self, block: Block) -> Range<usize> {
        self.spans[block.index()].clone()
    }

    /// The most that each register file holds, wherever that is.
    pub fn peak(&self) -> Pressure {
        self.points.iter().fold(Pressure::default(), |peak, point| peak.max(point.pressure))
    }

    /// The scalar registers in use at a point, or the vector ones as they count for occupancy.
    pub fn registers(&self, point: usize, scalar: bool) -> u32 {
        let Pressure { sgpr, vgpr, agpr } = self.points[point].pressure;
        match self.function.target().unified_vgprs() {
            _ if scalar => sgpr,
            true => vgpr + agpr,
            false => vgpr.max(agpr),
        }
    }

    /// The point with the most registers: of equals, the first in the deepest loop.
    pub fn highest(&self, scalar: bool) -> Option<usize> {
        let depth = |point: usize| self.cfg.loop_depth(self.points[point].block);
        (0..self.points.len())
            .rev()
            .max_by_key(|&point| (self.registers(point, scalar), depth(point)))
    }

    /// The instruction that a point is named after: the one above it, if its block has one.
    pub fn instruction_at(&self, point: usize) -> Option<Inst> {
        let above = point.checked_sub(1).and_then(|above| self.points[above].next);
        above.or(self.points[point].next)
    }
}
