//! What a region finds in flight when it starts, and what it leaves when it ends.

use rustc_hash::FxHashMap;

use super::Machine;
use crate::mir::{Function, Inst, VReg};
use crate::schedule::region::Region;

/// The loads that are in flight between regions, when the function runs in file order.
pub struct Context<'a> {
    function: &'a Function,
    now: u64,
    arrivals: FxHashMap<VReg, u64>,
    /// Each instruction's place in the file, and that of the first reader of its result.
    places: Vec<(u32, Option<u32>)>,
}

impl<'a> Context<'a> {
    pub fn new(function: &'a Function) -> Context<'a> {
        let insts: Vec<Inst> =
            function.insts().filter(|&inst| !function[inst].is_debug()).collect();
        let mut places = vec![(0, None); function.inst_count()];
        let mut next_read = vec![None; function.vreg_count()];
        for (place, &inst) in insts.iter().enumerate().rev() {
            let result = function[inst].results().find_map(|op| op.reg.as_virtual());
            places[inst.index()] = (place as u32, result.and_then(|reg| next_read[reg.index()]));
            for reg in reads(function, inst) {
                next_read[reg.index()] = Some(place as u32);
            }
        }
        Context { function, now: 0, arrivals: FxHashMap::default(), places }
    }

    fn arrival(&self, inst: Inst) -> u64 {
        let arrivals = reads(self.function, inst).filter_map(|reg| self.arrivals.get(&reg));
        arrivals.fold(self.now, |latest, &arrival| latest.max(arrival))
    }

    /// Moves over an instruction between regions.
    pub fn pass(&mut self, inst: Inst) {
        self.now = self.arrival(inst) + 1;
    }

    /// Tells the next region what it finds and what it leaves, and moves over it.
    pub fn enter(&mut self, region: &mut Region) {
        let end = region.insts.last().map_or(0, |inst| self.places[inst.index()].0 + 1);
        for node in region.nodes() {
            let inst = region.insts[node as usize];
            let reads_load =
                region.inputs[node].iter().any(|&input| region.ops[input as usize].is_load());
            let op = &mut region.ops[node as usize];
            op.involves_memory |= reads_load;
            op.release = (self.arrival(inst) - self.now) as u32;
            let first_read = self.places[inst.index()].1.filter(|_| op.is_load());
            op.slack = first_read.and_then(|place| place.checked_sub(end));
        }
        let (clock, ready) =
            Machine::new(self.function.target(), 1).run(region, &region.input_order());
        for value in region.values.all.iter().filter(|value| value.live_out) {
            if let Some(node) = value.producer.filter(|&node| region.ops[node as usize].is_load()) {
                self.arrivals.insert(value.reg, self.now + u64::from(ready[node as usize]));
            }
        }
        self.now += u64::from(clock.now);
    }
}

fn reads(function: &Function, inst: Inst) -> impl Iterator<Item = VReg> {
    function.regs(inst).filter(|op| op.reads()).filter_map(|op| op.reg.as_virtual())
}
