//! The ways in which two functions can disagree.

use crate::isa::PhysReg;
use crate::mir::{Inst, Reg, VReg};

/// One thing on which the functions disagree. Pairs are of the first and the second function.
#[derive(Clone, Debug)]
pub struct Difference {
    pub ops: [Option<usize>; 2],
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A side that does not write the dword names its nearest store.
    Memory {
        address: u64,
        lane: u8,
        values: [u32; 2],
        written: [bool; 2],
    },
    Policy {
        address: u64,
        lane: u8,
    },
    Operand {
        input: u16,
        lane: Option<u8>,
        values: [u32; 2],
    },
    Exec([u64; 2]),
    Effect,
    Endless,
    Misaligned,
    /// An access of the first function, and a later one that now comes before it.
    Reordered {
        later: usize,
    },
    /// A wait leaves this access of the second function in flight, and did not in the first.
    WeakerWait {
        in_flight: usize,
    },
    /// In the second function an access may be in flight when its register is used, or at a barrier.
    InFlight {
        user: Inst,
        access: Inst,
        reg: Option<Reg>,
    },
    NotLiveIn {
        block: usize,
        reg: PhysReg,
    },
    ReadEarly(VReg),
    /// An immediate of the second function does not fit its field.
    Overflow {
        name: &'static str,
        written: i64,
        read: i64,
    },
}
