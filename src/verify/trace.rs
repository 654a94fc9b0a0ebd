//! What a run leaves behind.

use super::machine::Stores;
use super::state::Cell;

/// One dword that an event shows.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub value: u32,
    pub undefined: bool,
    pub input: u16,
    pub lane: Option<u8>,
}

/// A side effect, a volatile or atomic access, or the end.
pub struct Event {
    pub op: usize,
    pub key: u64,
    pub exec: Option<u64>,
    pub values: Vec<Shown>,
    /// The stores that become visible here.
    pub stores: Vec<Stores>,
    /// How often memory had been open to others before.
    pub epoch: u64,
    /// Whether the run had lost its meaning by now.
    pub derailed: bool,
}

/// One execution of a memory operation.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub op: usize,
    /// Which execution of a block it belongs to.
    pub visit: usize,
    pub epoch: u64,
    /// All of them for a scalar access.
    pub lanes: u64,
    /// The lanes whose address is undefined.
    pub undefined: u64,
    /// Where its addresses start in [`Trace::addresses`], and how many there are.
    pub first: usize,
    pub count: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub block: usize,
    pub step: u64,
    /// Whether no vector operation in it found every lane off.
    pub complete: bool,
}

#[derive(Default)]
pub struct Trace {
    pub events: Vec<Event>,
    pub touches: Vec<Touch>,
    pub addresses: Vec<u64>,
    pub visits: Vec<Visit>,
    /// The physical registers whose first values were read.
    pub registers: Vec<Cell>,
    pub steps: u64,
    pub finished: bool,
    /// Control flow, or where a store went, depended on an undefined value.
    pub derailed: bool,

    /// The lowest element of the first indexed access that had none in range.
    pub missed_element: Option<i32>,
    /// The first access that lacked the alignment it needs.
    pub misaligned: Option<Touch>,
    /// An address was less aligned than its memory operand says.
    pub broke_alignment: bool,
}

impl Trace {
    pub fn address(&self, touch: &Touch, lane: usize) -> u64 {
        self.addresses[touch.first + lane.min(touch.count - 1)]
    }
}
