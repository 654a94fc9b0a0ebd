//! How long an order takes: one wave on an in-order pipeline, with LLVM's latencies.
//!
//! Besides stalls, this predicts the instructions that llc adds later, `s_waitcnt` and
//! `s_delay_alu`, since at ten waves one more instruction costs as much as ten idle cycles. Where
//! llvm-mca is more pessimistic than the hardware it follows llvm-mca, which has the last word.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::region::Region;
use crate::cost::{Work, issue_time};
use crate::mir::{Function, Inst, VReg};
use crate::target::{Bank, Flag, Opcode, Target};

/// Scores are in this fraction of a cycle.
pub const CYCLE: i64 = 4;
/// Added instructions are counted in this fraction, as two delays often share one.
const WHOLE: u32 = CYCLE as u32;
const DELAY: u32 = 2;
/// Where results retire in order, the loads' own latency is charged at the next instruction.
/// This share of it is charged at the reader too, so that hiding it still pays.
const RESIDUAL_SHARE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// The three wait counters come first, to index [`Clock`]'s arrays.
    Memory,
    Lds,
    ScalarMemory,
    Vector,
    Matrix,
    Scalar,
    Fence,
}

const MEMORY: usize = Unit::Memory as usize;
const LDS: usize = Unit::Lds as usize;
const SCALAR_MEMORY: usize = Unit::ScalarMemory as usize;

/// One instruction, as the pipeline sees it.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub unit: Unit,
    /// Cycles until its result can be read.
    pub latency: u32,
    /// Cycles until it retires.
    retires: u32,
    /// How many instructions it becomes.
    pub slots: u32,
    /// Cycles for which it holds its unit.
    busy: u32,
    /// When the last input that is loaded in an earlier region arrives.
    pub release: u32,
    /// For a load that a later region reads first, the instructions between the end and there.
    pub slack: Option<u32>,
    is_flat: bool,
    has_result: bool,
    /// Whether it is a memory access or a fence, or reads a load's result.
    pub involves_memory: bool,
}

fn retires_in_order(target: &Target) -> bool {
    target.generation() >= 12
}

impl Op {
    pub fn new(function: &Function, inst: Inst) -> Op {
        static MOVE: LazyLock<Option<Opcode>> = LazyLock::new(|| Opcode::by_name("V_MOV_B32_e32"));
        let (target, data) = (function.target(), &function[inst]);
        let result = data.regs().find(|op| op.is_def);
        let copies_vector =
            data.is_copy() && result.is_some_and(|op| function.bank(op.reg) != Bank::Sgpr);
        let opcode = if copies_vector { *MOVE } else { data.opcode };
        let has = |flag| opcode.is_some_and(|opcode| opcode.info().has(flag));
        let unit = if has(Flag::Ds) {
            Unit::Lds
        } else if has(Flag::Smem) {
            Unit::ScalarMemory
        } else if [Flag::Flat, Flag::Mubuf, Flag::Mtbuf, Flag::Image].into_iter().any(has) {
            Unit::Memory
        } else if data.name() == "ATOMIC_FENCE" {
            Unit::Fence
        } else if has(Flag::Mfma) && has(Flag::Convergent) {
            Unit::Matrix
        } else if has(Flag::Valu) {
            Unit::Vector
        } else {
            Unit::Scalar
        };
        let slots = match result {
            Some(op) if copies_vector => function.bits(op).div_ceil(32),
            _ => function.bundle(inst).map(|member| issue_time(target, member)).sum(),
        };
        let retires = opcode.filter(|_| slots > 0).map_or(0, |opcode| target.latency(opcode));
        let is_memory = (unit as usize) <= SCALAR_MEMORY;
        let residual = is_memory && retires_in_order(target);
        Op {
            unit,
            latency: if residual { retires.div_ceil(RESIDUAL_SHARE) } else { retires },
            retires,
            slots,
            busy: opcode.map_or(1, |opcode| target.issue_cycles(opcode)),
            release: 0,
            slack: None,
            is_flat: has(Flag::Flat),
            has_result: result.is_some(),
            involves_memory: is_memory || unit == Unit::Fence,
        }
    }

    pub fn is_load(&self) -> bool {
        self.has_result && (self.unit as usize) <= SCALAR_MEMORY
    }
}

/// The pipeline between two instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub now: u32,
    /// Instructions that llc will add, in [`WHOLE`]s.
    added: u32,
    /// Stalls that do not let anything else finish.
    lost: u32,
    /// For each counter, when its latest access is done, and the latest one waited for.
    done: [u32; 3],
    waited: [u32; 3],
    flat_done: u32,
    matrix_free: u32,
    /// When every result of an ALU is there.
    pub alu_done: u32,
    /// When the region would have to end for later regions to find their loads done.
    wanted_end: u32,
    last_retires: u32,
    last_load: Option<Unit>,
}

impl Clock {
    /// When every memory access so far is done.
    pub fn memory_done(&self) -> u32 {
        self.done[MEMORY].max(self.done[LDS]).max(self.done[SCALAR_MEMORY]).max(self.flat_done)
    }

    /// Whether everything that was issued by `earlier` has been waited for.
    pub fn covers(&self, earlier: &Clock) -> bool {
        (0..3).all(|counter| self.waited[counter] >= earlier.done[counter])
    }
}

/// A CPU at some occupancy.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    waves: u32,
    /// LDS and scalar loads have a counter each.
    split_counters: bool,
    /// llvm-mca makes a wait for all of LDS wait for global accesses too.
    flat_counts_as_lds: bool,
    has_delays: bool,
    retires_in_order: bool,
}

impl Machine {
    pub fn new(target: &Target, waves: u32) -> Machine {
        Machine {
            waves,
            split_counters: target.generation() >= 12,
            flat_counts_as_lds: target.generation() <= 10,
            has_delays: target.generation() >= 11,
            retires_in_order: retires_in_order(target),
        }
    }

    /// The cost so far. An instruction costs a cycle for each wave; the region's own are the
    /// same in every order, and count one cycle each.
    #[inline]
    pub fn score(&self, clock: &Clock) -> i64 {
        i64::from(clock.now + clock.lost) * CYCLE + i64::from(clock.added) * i64::from(self.waves)
    }

    /// The cost of a whole region, with the stalls that it leaves to later ones.
    pub fn final_score(&self, clock: &Clock) -> i64 {
        self.score(clock) + i64::from(clock.wanted_end.saturating_sub(clock.now)) * CYCLE
    }

    /// Issues a node, and returns when its result is ready. `ready` has that for its inputs.
    #[inline]
    pub fn issue(&self, region: &Region, node: u32, ready: &[u32], clock: &mut Clock) -> u32 {
        let op = &region.ops[node as usize];
        let mut start = clock.now.max(op.release);
        let mut operands = 0;
        if op.involves_memory {
            let mut needs = [0; 4];
            for &input in &region.inputs[node] {
                let need = &mut needs[(region.ops[input as usize].unit as usize).min(3)];
                *need = (*need).max(ready[input as usize]);
            }
            if op.unit == Unit::Fence {
                needs[LDS] = clock.done[LDS];
            }
            start = start.max(self.wait(&needs, clock));
            operands = needs[3];
        } else {
            for &input in &region.inputs[node] {
                operands = operands.max(ready[input as usize]);
            }
        }
        if operands > start {
            start = operands;
            clock.added += if self.has_delays && op.unit == Unit::Vector { DELAY } else { 0 };
        }
        if op.unit == Unit::Matrix {
            start = start.max(clock.matrix_free);
            clock.matrix_free = start + op.busy;
        }
        if self.retires_in_order && op.slots > 0 {
            clock.lost += clock.last_retires.saturating_sub(op.retires + 1 + start - clock.now);
            clock.last_retires = op.retires;
        }
        clock.now = start + op.slots;
        let done = (start + op.slots).saturating_sub(1) + op.latency;
        if (op.unit as usize) <= SCALAR_MEMORY {
            self.access(op, done, clock);
        } else {
            clock.last_load = None;
            clock.alu_done = clock.alu_done.max(if op.has_result { done } else { 0 });
        }
        done
    }

    fn access(&self, op: &Op, done: u32, clock: &mut Clock) {
        if op.has_result || op.unit == Unit::Lds {
            clock.done[op.unit as usize] = done;
        }
        if op.is_flat {
            clock.flat_done = done;
        }
        if let Some(slack) = op.slack {
            clock.wanted_end = clock.wanted_end.max(done.saturating_sub(slack));
        }
        // Neighbouring loads share cache lines, so starting another cluster has a small price.
        let load = op.has_result.then_some(op.unit);
        clock.lost += u32::from(load.is_some() && clock.last_load != load);
        clock.last_load = load;
    }

    /// Waits on the counters for accesses that are done at these times; returns when that ends.
    fn wait(&self, needs: &[u32; 4], clock: &mut Clock) -> u32 {
        let pending = [0, 1, 2].map(|counter| needs[counter] > clock.waited[counter]);
        if pending == [false; 3] {
            return 0;
        }
        let mut until = 0;
        let mut cover = |clock: &mut Clock, counter: usize, time: u32| {
            clock.waited[counter] = clock.waited[counter].max(time);
            until = until.max(time);
        };
        cover(clock, MEMORY, needs[MEMORY]);
        cover(clock, LDS, needs[LDS]);
        let shared = !self.split_counters && (pending[LDS] || pending[SCALAR_MEMORY]);
        // Scalar loads return in any order, so only an empty counter says that one is done.
        if pending[SCALAR_MEMORY]
            || shared && clock.done[SCALAR_MEMORY] > clock.waited[SCALAR_MEMORY]
        {
            cover(clock, SCALAR_MEMORY, clock.done[SCALAR_MEMORY]);
            if shared {
                cover(clock, LDS, clock.done[LDS]);
            }
        }
        if shared && self.flat_counts_as_lds && clock.waited[LDS] >= clock.done[LDS] {
            until = until.max(clock.flat_done);
        }
        clock.added += WHOLE;
        if self.retires_in_order {
            clock.lost += clock
                .last_retires
                .saturating_sub(1)
                .saturating_sub(until.saturating_sub(clock.now));
            clock.last_retires = 0;
        }
        until
    }

    /// Runs a whole order; returns the clock at its end, and when each node's result is ready.
    pub fn run(&self, region: &Region, order: &[u32]) -> (Clock, Vec<u32>) {
        let (mut clock, mut ready) = (Clock::default(), vec![0; region.len()]);
        for &node in order {
            ready[node as usize] = self.issue(region, node, &ready, &mut clock);
        }
        (clock, ready)
    }

    /// What an order asks of a wave, weighted by how often the region runs.
    pub fn work(&self, region: &Region, order: &[u32]) -> Work {
        let (clock, _) = self.run(region, order);
        let slots: u32 = region.ops.iter().map(|op| op.slots).sum();
        let length = u64::from(slots + clock.added / WHOLE);
        let stalls = u64::from(clock.now + clock.lost - slots);
        Work { issued: region.weight * length, stalls: region.weight * stalls, length }
    }
}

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
