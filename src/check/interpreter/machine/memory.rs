//! One flat address space, in which LDS, GDS and scratch are windows.
//!
//! Between two barriers each lane sees its own stores only, as in LLVM's memory model, where
//! anything else is a race. At a barrier the stores are published for comparison, and other
//! waves may then have written anywhere.

use rustc_hash::FxHashMap;

use crate::check::interpreter::program::Stability;
use crate::check::interpreter::state::{Cell, State};
use crate::isa::meaning::SCRATCH_WINDOW;

/// What one lane has stored in one dword.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    pub value: u32,
    /// The bits that were written, and those of them that are undefined.
    pub written: u32,
    pub undefined: u32,
    /// A digest of the cache policy and the descriptor.
    pub policy: u32,
    /// The same in brief for each byte, since two stores may share a dword.
    pub policies: u32,
    pub op: u32,
    pub step: u64,
}

/// By the address divided by four, and the lane.
pub type Stores = FxHashMap<(u64, u8), Stored>;

/// What memory holds where this wave has not written.
pub struct InitialMemory<'a> {
    pub state: &'a State,
    /// Dwords that the first function knows to be unchanged, and up to which epoch.
    stable: FxHashMap<u64, u64>,
    /// Whether `stable` has grown, which may change what an earlier load should have read.
    pub revised: bool,
}

fn is_private(dword: u64) -> bool {
    dword >> 30 == SCRATCH_WINDOW
}

impl<'a> InitialMemory<'a> {
    pub fn new(state: &'a State) -> InitialMemory<'a> {
        InitialMemory { state, stable: FxHashMap::default(), revised: false }
    }

    pub fn read(&self, dword: u64, lane: u8, epoch: u64, policy: u32) -> u32 {
        let version = match epoch {
            _ if is_private(dword) => lane.into(),
            1.. if self.stable.get(&dword).is_none_or(|&until| until < epoch) => epoch,
            _ => 0,
        };
        self.state.input(Cell::Memory(dword), version ^ u64::from(policy) << 32)
    }

    pub fn keep(&mut self, dword: u64, stability: Stability, epoch: u64) {
        let until = match stability {
            Stability::Always => u64::MAX,
            Stability::SinceEntry if epoch > 0 => epoch,
            _ => return,
        };
        let known = self.stable.entry(dword).or_default();
        self.revised |= *known < until;
        *known = until.max(*known);
    }
}

#[derive(Default)]
pub struct Memory {
    shared: Stores,
    private: Stores,
    pub epoch: u64,
}

impl Memory {
    pub fn stored(&self, dword: u64, lane: u8) -> Option<&Stored> {
        if is_private(dword) { &self.private } else { &self.shared }.get(&(dword, lane))
    }

    /// The last store to a dword by any lane, or by the scalar unit.
    pub fn stored_by_any(&self, dword: u64, lanes: u8) -> Option<&Stored> {
        let lanes = if self.shared.is_empty() { 0 } else { lanes };
        (0..lanes).filter_map(|lane| self.stored(dword, lane)).max_by_key(|stored| stored.step)
    }

    pub fn store(&mut self, dword: u64, lane: u8, new: Stored) {
        let stores = if is_private(dword) { &mut self.private } else { &mut self.shared };
        let old = stores.entry((dword, lane)).or_default();
        *old = Stored {
            value: old.value & !new.written | new.value & new.written,
            written: old.written | new.written,
            policies: old.policies & !new.written | new.policies & new.written,
            undefined: old.undefined & !new.written | new.undefined & new.written,
            ..new
        };
    }

    pub fn publish(&mut self, private_too: bool) -> Vec<Stores> {
        self.epoch += 1;
        let private = if private_too { self.private.clone() } else { Stores::default() };
        vec![std::mem::take(&mut self.shared), private]
    }
}
