//! What the simulation needs to know about each instruction.

use std::sync::LazyLock;

use super::SCALAR_MEMORY;
use crate::cost::issue_time;
use crate::isa::{Bank, Flag, Opcode, Target};
use crate::mir::{Function, Inst};
use crate::schedule::dual::Half;

/// Where results retire in order, the loads' own latency is charged at the next instruction.
/// This share of it is charged at the reader too, so that hiding it still pays.
const RESIDUAL_SHARE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// The three wait counters come first, to index the clock's arrays.
    Memory,
    Lds,
    ScalarMemory,
    Vector,
    Matrix,
    Scalar,
    Fence,
}

/// One instruction, as the pipeline sees it.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub unit: Unit,
    /// Cycles until its result can be read.
    pub latency: u32,
    /// Cycles until it retires.
    pub(super) retires: u32,
    /// How many instructions it becomes.
    pub slots: u32,
    /// Cycles for which it holds its unit.
    pub(super) busy: u32,
    /// When the last input that is loaded in an earlier region arrives.
    pub release: u32,
    /// For a load that a later region reads first, the instructions between the end and there.
    pub slack: Option<u32>,
    pub half: Option<Half>,
    pub(super) is_flat: bool,
    pub(super) has_result: bool,
    /// Whether it is a memory access or a fence, or reads a load's result.
    pub involves_memory: bool,
}

pub(super) fn retires_in_order(target: &Target) -> bool {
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
            half: Half::of(function, inst),
            is_flat: has(Flag::Flat),
            has_result: result.is_some(),
            involves_memory: is_memory || unit == Unit::Fence,
        }
    }

    pub fn is_load(&self) -> bool {
        self.has_result && (self.unit as usize) <= SCALAR_MEMORY
    }
}
