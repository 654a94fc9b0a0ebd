//! What a run leaves behind.

use rustc_hash::FxHashSet;

use super::machine::Stores;
use super::state::Cell;
use super::{hash, lanes};

/// One dword that an event shows.
#[derive(Clone, Copy, Debug)]
pub struct Observed {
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
    pub values: Vec<Observed>,
    /// The stores that become visible here.
    pub stores: Vec<Stores>,
    /// How often memory had been open to others before.
    pub epoch: u64,
    /// Whether the run had lost its meaning by now.
    pub is_undefined: bool,
}

/// One execution of a memory operation.
#[derive(Clone, Copy, Debug)]
pub struct MemoryEvent {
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

/// A sample of what one execution of an operation computed.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub digest: u32,
    pub step: u32,
}

#[derive(Default)]
pub struct Trace {
    pub samples: Vec<Sample>,
    /// The operations that stored a defined value, even if it was overwritten.
    pub defined_stores: Vec<usize>,
    pub events: Vec<Event>,
    pub touches: Vec<MemoryEvent>,
    pub addresses: Vec<u64>,
    /// Each wait and each access that waits count, with the number of touches before it.
    pub counted: Vec<(usize, usize)>,
    pub visits: Vec<Visit>,
    /// The physical registers whose first values were read.
    pub registers: Vec<Cell>,
    pub steps: u64,
    pub finished: bool,
    /// Control flow, or where a store went, depended on an undefined value.
    pub is_undefined: bool,

    /// The lanes in which `nsz` left the sign of a zero open, and those in which a select with
    /// fast-math flags gave a denormal that counts as zero.
    pub open_signs: u64,
    pub open_denormals: u64,
    /// The lowest element of the first indexed access that had none in range.
    pub missed_element: Option<i32>,
    /// The first access that lacked the alignment it needs.
    pub misaligned: Option<MemoryEvent>,
    /// An address was less aligned than its memory operand says.
    pub broke_alignment: bool,
}

impl Trace {
    /// Samples the first and the last of the active lanes.
    pub fn sample<T: Copy + Into<u64>>(&mut self, kind: u32, values: &[T], active: u64) {
        if let (Some(&low), Some(&high)) = (values.get(lanes::lowest(active)), values.last()) {
            let digest = hash::mix(
                low.into().wrapping_mul(3) ^ high.into().rotate_left(32),
                active ^ u64::from(kind),
            );
            self.samples.push(Sample { digest: digest as u32, step: self.steps as u32 });
        }
    }

    /// The step at which this run first computed something that the other never did.
    pub fn first_novelty(&self, other: &Trace) -> Option<u64> {
        let sum = |trace: &Trace| trace.samples.iter().map(|it| u64::from(it.digest)).sum::<u64>();
        if sum(self) == sum(other) {
            return None;
        }
        let known: FxHashSet<u32> = other.samples.iter().map(|sample| sample.digest).collect();
        self.samples.iter().find(|sample| !known.contains(&sample.digest)).map(|it| it.step.into())
    }

    pub fn address(&self, touch: &MemoryEvent, lane: usize) -> u64 {
        self.addresses[touch.first + lane.min(touch.count - 1)]
    }
}
