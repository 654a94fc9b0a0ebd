//! Pressure as a signed pair, which a search can add and take away cheaply.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use super::Pressure;
use crate::isa::Bank;

/// Registers held, or a change in them. AGPRs count as vector registers: in a unified file that
/// is exact, and in a separate one it errs on the safe side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegCount {
    pub vector: i32,
    pub scalar: i32,
}

impl RegCount {
    pub fn of(bank: Bank, dwords: u32) -> RegCount {
        match bank {
            Bank::Sgpr => RegCount { vector: 0, scalar: dwords as i32 },
            Bank::Other => RegCount::default(),
            _ => RegCount { vector: dwords as i32, scalar: 0 },
        }
    }

    pub fn max(self, other: RegCount) -> RegCount {
        RegCount { vector: self.vector.max(other.vector), scalar: self.scalar.max(other.scalar) }
    }

    /// How far each count is above its limit.
    pub fn over(self, limit: RegCount) -> RegCount {
        (self - limit).max(RegCount::default())
    }

    pub fn pressure(self) -> Pressure {
        Pressure { sgpr: self.scalar.max(0) as u32, vgpr: self.vector.max(0) as u32, agpr: 0 }
    }
}

impl From<Pressure> for RegCount {
    fn from(pressure: Pressure) -> RegCount {
        RegCount { vector: (pressure.vgpr + pressure.agpr) as i32, scalar: pressure.sgpr as i32 }
    }
}

impl Add for RegCount {
    type Output = RegCount;
    fn add(self, other: RegCount) -> RegCount {
        RegCount { vector: self.vector + other.vector, scalar: self.scalar + other.scalar }
    }
}

impl Sub for RegCount {
    type Output = RegCount;
    fn sub(self, other: RegCount) -> RegCount {
        RegCount { vector: self.vector - other.vector, scalar: self.scalar - other.scalar }
    }
}

impl AddAssign for RegCount {
    fn add_assign(&mut self, other: RegCount) {
        *self = *self + other;
    }
}

impl SubAssign for RegCount {
    fn sub_assign(&mut self, other: RegCount) {
        *self = *self - other;
    }
}
