//! LLVM's lane masks.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

/// Parts of a register: two bits for each 32-bit register, one for each half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneMask(pub u64);

impl LaneMask {
    pub const NONE: LaneMask = LaneMask(0);

    /// The lanes of `count` 32-bit registers, starting at `first`.
    pub fn of_dwords(first: u32, count: u32) -> LaneMask {
        let run = if count >= 32 { u64::MAX } else { (1 << (2 * count)) - 1 };
        LaneMask(run.checked_shl(first.saturating_mul(2)).unwrap_or(0))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, other: LaneMask) -> bool {
        self & other == other
    }

    pub fn overlaps(self, other: LaneMask) -> bool {
        self.0 & other.0 != 0
    }

    /// The numbers of the 32-bit registers that these lanes touch.
    pub fn parts(self) -> impl Iterator<Item = u32> {
        let mut rest = (self.0 | self.0 >> 1) & 0x5555_5555_5555_5555;
        std::iter::from_fn(move || {
            let part = (rest != 0).then(|| rest.trailing_zeros() / 2)?;
            rest &= rest - 1;
            Some(part)
        })
    }

    /// How many 32-bit registers these lanes touch.
    pub fn dwords(self) -> u32 {
        ((self.0 | self.0 >> 1) & 0x5555_5555_5555_5555).count_ones()
    }
}

impl BitAnd for LaneMask {
    type Output = LaneMask;
    fn bitand(self, other: LaneMask) -> LaneMask {
        LaneMask(self.0 & other.0)
    }
}

impl BitOr for LaneMask {
    type Output = LaneMask;
    fn bitor(self, other: LaneMask) -> LaneMask {
        LaneMask(self.0 | other.0)
    }
}

impl Not for LaneMask {
    type Output = LaneMask;
    fn not(self) -> LaneMask {
        LaneMask(!self.0)
    }
}

impl BitAndAssign for LaneMask {
    fn bitand_assign(&mut self, other: LaneMask) {
        self.0 &= other.0;
    }
}

impl BitOrAssign for LaneMask {
    fn bitor_assign(&mut self, other: LaneMask) {
        self.0 |= other.0;
    }
}

impl fmt::LowerHex for LaneMask {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
