//! A load or a store: an address, and the pieces that move.

use super::{GDS_APERTURE, LDS_APERTURE, PRIVATE_APERTURE, Source};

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

#[derive(Clone, Debug)]
pub enum Address {
    /// A 64-bit base, an unsigned 32-bit offset and a constant.
    Wide { base: Source, offset: Source },
    /// A 32-bit sum, which old CPUs hold against `m0`.
    Narrow { terms: [Source; 2], limit: Option<Source> },
    Buffer {
        descriptor: Source,
        /// Only an `ADDR64` form has one, and it has no bounds.
        base: Option<Source>,
        index: Option<Source>,
        /// Counts against the bounds, as the constant does.
        offset: Source,
        unchecked_offset: Source,
        swizzled: bool,
    },
    /// A place that only the same inputs are known to name: a texel, say.
    Hashed { key: u64, inputs: Vec<Source> },
}

/// Up to four bytes, and the register that they go to or come from.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub offset: u64,
    pub bytes: u32,
    pub signed: bool,
    pub data: Source,
    /// How far the bounds must reach past the address for this part to move.
    pub needs: u64,
    /// Names the conversion of a typed component; zero for none.
    pub conversion: u32,
}

impl Part {
    /// Addresses in LDS, GDS and scratch wrap at 32 bits.
    pub fn address(&self, start: u64) -> u64 {
        match start & !0xffff_ffff {
            aperture @ (LDS_APERTURE | GDS_APERTURE | PRIVATE_APERTURE) => {
                aperture | (start + self.offset) & 0xffff_ffff
            }
            _ => start.wrapping_add(self.offset),
        }
    }

    /// The number of the dword that holds an address, or of one after it.
    pub fn dword(address: u64, after: u64) -> u64 {
        address.wrapping_add(4 * after) >> 2
    }
}

/// What a load's memory operand says of other waves' stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    None,
    SinceEntry,
    Always,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub store: bool,
    pub vector: bool,
    pub region: Region,
    pub address: Address,
    pub constant: i64,
    pub parts: Vec<Part>,
    pub cache_policy: u32,
    /// Volatile or atomic: the access itself is seen, in order.
    pub ordered: bool,
    pub stability: Stability,
    /// The alignment without which the hardware accesses other bytes.
    pub needs_alignment: u64,
    pub promised_alignment: u64,
}

impl Access {
    /// Whether any offset field is in use.
    pub fn has_offset(&self) -> bool {
        self.constant != 0 || self.parts.iter().zip(0..).any(|(part, at)| part.offset != 4 * at)
    }
}
