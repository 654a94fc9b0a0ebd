//! A load or a store: an address, and the pieces that move.

use super::{Evaluation, Source};
use crate::isa::meaning::{self, GDS_WINDOW, LDS_WINDOW, SCRATCH_WINDOW, Term};

/// The memory that an opcode can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Global,
    Lds,
    Gds,
    Private,
    Flat,
    Export,
}

#[derive(Clone)]
pub enum Address {
    Computed(Evaluation<meaning::Access>),
    /// A place that only the same inputs are known to name, such as a texel, and an offset from it.
    Hashed {
        key: u64,
        inputs: Vec<Source>,
        offset: i64,
    },
}

/// Up to four bytes, and the register that they go to or come from.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub offset: u64,
    pub bytes: u32,
    pub signed: bool,
    pub data: Source,
    /// Of the address's formula; `None` if it has no bounds.
    pub in_bounds: Option<Term>,
    /// Names the conversion of a typed component; zero for none.
    pub conversion: u32,
}

impl Part {
    /// Addresses in LDS, GDS and scratch wrap at 32 bits.
    pub fn address(&self, start: u64) -> u64 {
        advance(start, self.offset)
    }

    /// The number of the dword that holds an address, or of one after it.
    pub fn dword(address: u64, after: u64) -> u64 {
        advance(address, 4 * after) >> 2
    }
}

/// Within a window, an address wraps at 32 bits.
fn advance(address: u64, bytes: u64) -> u64 {
    match address >> 32 {
        window @ (LDS_WINDOW | GDS_WINDOW | SCRATCH_WINDOW) => {
            window << 32 | (address + bytes) & 0xffff_ffff
        }
        _ => address.wrapping_add(bytes),
    }
}

/// What a load's memory operand says of other waves' stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    None,
    SinceEntry,
    Always,
}

#[derive(Clone)]
pub struct Access {
    pub store: bool,
    pub vector: bool,
    pub region: Region,
    pub address: Address,
    pub parts: Vec<Part>,
    pub cache_policy: u32,
    /// Volatile or atomic: the access itself is seen, in order.
    pub ordered: bool,
    pub stability: Stability,
    /// The alignment without which the hardware accesses other bytes.
    pub needs_alignment: u64,
    pub promised_alignment: u64,
}
