//! The state that both functions start from: registers and memory as functions of a seed.

use std::rc::Rc;

use super::hash;
use super::work_items::WorkItemId;

/// Names one dword of input: of a physical register, or of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Scalar(u32),
    Vector(u32),
    /// The address, divided by four.
    Memory(u64),
}

/// What inputs look like. Large values tell wrong code from right; small ones make pointers
/// meet, indices fit, and `nsw` hold.
#[derive(Clone, Debug)]
pub enum Values {
    Any,
    Within {
        low: u32,
        count: u32,
    },
    /// Half of the registers and addresses hold any value, and the others one in the range.
    Mixed {
        low: u32,
        count: u32,
    },
    Among(Rc<[u32]>),
}

#[derive(Clone, Debug)]
pub struct State {
    pub seed: u64,
    pub values: Values,
    /// What could be the low half of a pointer is a multiple of this power of two.
    pub alignment: u32,
    /// Whether vector registers start with one value in all lanes.
    pub uniform: bool,
    pub exec: u64,
    pub work_items: Rc<[WorkItemId]>,
    /// Amounts added to single inputs, to bring two addresses together.
    pub shifts: Vec<(Cell, u32)>,
}

impl State {
    /// Turns random bits into a value. `place` is the same for the lanes of one register.
    pub fn shape(&self, bits: u32, place: u32) -> u32 {
        let below = |count: u32| ((u64::from(bits) * u64::from(count)) >> 32) as u32;
        match self.values {
            Values::Any => bits,
            Values::Mixed { .. } if hash::stir(self.seed as u32, place) >> 31 == 0 => bits,
            Values::Within { low, count } | Values::Mixed { low, count } => {
                low.wrapping_add(below(count))
            }
            Values::Among(ref values) => values[below(values.len() as u32) as usize],
        }
    }

    /// `version` tells apart the values that one cell has: by lane, or over time.
    pub fn input(&self, cell: Cell, version: u64) -> u32 {
        let (number, place) = match cell {
            Cell::Scalar(slot) => (u64::from(slot) | 1 << 62, slot),
            Cell::Vector(slot) => (u64::from(slot) | 1 << 63, !slot),
            Cell::Memory(dword) => (dword, (dword >> 30) as u32 ^ dword as u32),
        };
        let bits =
            hash::mix(self.seed.wrapping_add(version.wrapping_mul(0x9e37_79b9_7f4a_7c15)), number);
        let value = self.shape(bits as u32, place);
        let value = if number & 1 == 0 { value & !(self.alignment - 1) } else { value };
        let shifts = self.shifts.iter().filter(|shift| shift.0 == cell);
        let value = shifts.fold(value, |value, shift| value.wrapping_add(shift.1));
        let Cell::Vector(vgpr) = cell else { return value };
        self.work_items.iter().filter(|id| id.vgpr == vgpr).fold(value, |value, id| id.fit(value))
    }
}
