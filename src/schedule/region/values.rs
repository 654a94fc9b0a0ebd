//! The values of a region: what each instruction keeps in registers, whatever the order.
//!
//! A value is one write of some 32-bit parts of a register, all with the same readers. The
//! dependences keep a write between the same readers, so values do not change with the order.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lists;
use crate::cost::{LiveSet, Pressure};
use crate::isa::{Bank, LaneMask};
use crate::mir::{Function, Inst, Reg, VReg};

/// A longer tuple is kept in pieces of this size, since smaller tuples fit into those.
const LARGEST_KEPT: i32 = 4;

/// Registers held, or a change in them. AGPRs count as vector registers: in a unified file that
/// is exact, and in a separate one it errs on the safe side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub vector: i32,
    pub scalar: i32,
}

impl Load {
    pub fn of(bank: Bank, dwords: u32) -> Load {
        match bank {
            Bank::Sgpr => Load { vector: 0, scalar: dwords as i32 },
            Bank::Other => Load::default(),
            _ => Load { vector: dwords as i32, scalar: 0 },
        }
    }

    pub fn max(self, other: Load) -> Load {
        Load { vector: self.vector.max(other.vector), scalar: self.scalar.max(other.scalar) }
    }

    /// How far each count is above its limit.
    pub fn over(self, limit: Load) -> Load {
        (self - limit).max(Load::default())
    }

    pub fn pressure(self) -> Pressure {
        Pressure { sgpr: self.scalar.max(0) as u32, vgpr: self.vector.max(0) as u32, agpr: 0 }
    }
}

impl From<Pressure> for Load {
    fn from(pressure: Pressure) -> Load {
        Load { vector: (pressure.vgpr + pressure.agpr) as i32, scalar: pressure.sgpr as i32 }
    }
}

impl Add for Load {
    type Output = Load;
    fn add(self, other: Load) -> Load {
        Load { vector: self.vector + other.vector, scalar: self.scalar + other.scalar }
    }
}

impl Sub for Load {
    type Output = Load;
    fn sub(self, other: Load) -> Load {
        Load { vector: self.vector - other.vector, scalar: self.scalar - other.scalar }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Load) {
        *self = *self + other;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Load) {
        *self = *self - other;
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub reg: VReg,
    /// Whole 32-bit parts.
    pub lanes: LaneMask,
    /// How many writes of these parts the region has had, this one included.
    pub version: u32,
    pub size: Load,
    /// `None` for a value that comes into the region.
    pub producer: Option<u32>,
    pub readers: SmallVec<[u32; 4]>,
    pub live_out: bool,
    /// The count that frees the value on reaching zero: its readers, and one if it is live out.
    pub consumers: u32,
}

/// The registers that one instruction's results take.
#[derive(Clone, Copy, Default)]
pub struct Results {
    /// Those that stay live.
    pub kept: Load,
    /// Those that nothing reads.
    pub dead: Load,
    /// Those that may not share a register with an input.
    pub early: Load,
}

#[derive(Clone)]
pub struct Values {
    pub all: Vec<Value>,
    /// For each instruction, the values that it reads.
    pub read_by: Lists,
    pub results: Vec<Results>,
    /// Everything live at the start, with the values that only pass through.
    pub entry: Load,
}

impl Values {
    fn new(all: Vec<Value>, results: Vec<Results>, entry: Load) -> Values {
        let reads = (0..)
            .zip(&all)
            .flat_map(|(at, value)| value.readers.iter().map(move |&node| (node, at)));
        Values { read_by: Lists::new(results.len(), reads), all, results, entry }
    }

    /// Joins the values that one write makes and that die in the region.
    pub(super) fn keeping_tuples(&self) -> Values {
        let mut all: Vec<Value> = Vec::new();
        for value in &self.all {
            let key = |it: &Value| (it.reg, it.producer, it.live_out);
            match all
                .last_mut()
                .filter(|last| key(last) == key(value) && last.size.vector < LARGEST_KEPT)
            {
                Some(last) if value.size.vector > 0 => {
                    last.lanes |= value.lanes;
                    last.size += value.size;
                    last.readers.extend_from_slice(&value.readers);
                    last.readers.sort_unstable();
                    last.readers.dedup();
                    last.consumers = last.readers.len() as u32 + u32::from(last.live_out);
                }
                _ => all.push(value.clone()),
            }
        }
        Values::new(all, self.results.clone(), self.entry)
    }
}

/// The values of a region whose live-out set is not known yet.
pub struct OpenValues {
    /// One for each 32-bit part.
    parts: Vec<Value>,
    current: FxHashMap<(VReg, u32), usize>,
    versions: FxHashMap<(VReg, u32), u32>,
    results: Vec<Results>,
    entry: Load,
}

impl OpenValues {
    pub fn new(function: &Function, insts: &[Inst], live_in: &LiveSet) -> OpenValues {
        let mut open = OpenValues {
            parts: Vec::new(),
            current: FxHashMap::default(),
            versions: FxHashMap::default(),
            results: vec![Results::default(); insts.len()],
            entry: live_in.pressure().into(),
        };
        let operands = |inst| function.regs(inst).filter_map(|op| Some((op.reg.as_virtual()?, op)));
        for (reg, _) in insts.iter().flat_map(|&inst| operands(inst)) {
            for dword in live_in.lanes(reg.into()).parts() {
                if !open.current.contains_key(&(reg, dword)) {
                    open.start(function, reg, dword, None);
                }
            }
        }
        for (node, &inst) in (0..).zip(insts) {
            for (reg, operand) in operands(inst).filter(|(_, op)| op.reads()) {
                function.lanes(operand).parts().for_each(|dword| open.read(node, reg, dword));
            }
            for (reg, operand) in operands(inst).filter(|(_, op)| op.is_def) {
                let lanes = function.lanes(operand);
                let whole = function[reg].class().lanes();
                if operand.undef {
                    for dword in (whole & !lanes).parts() {
                        let own = |&at: &usize| open.parts[at].producer == Some(node);
                        if !open.current.get(&(reg, dword)).is_some_and(own) {
                            open.current.remove(&(reg, dword));
                        }
                    }
                }
                for dword in lanes.parts() {
                    // Writing one half carries the other half along.
                    if !operand.undef && !lanes.contains(whole & LaneMask::of_dwords(dword, 1)) {
                        open.read(node, reg, dword);
                    }
                    open.start(function, reg, dword, Some(node));
                }
                if operand.early_clobber {
                    let size = Load::of(function.bank(operand.reg), lanes.dwords());
                    open.results[node as usize].early += size;
                }
            }
        }
        open
    }

    fn start(&mut self, function: &Function, reg: VReg, dword: u32, producer: Option<u32>) {
        self.current.insert((reg, dword), self.parts.len());
        let version = self.versions.entry((reg, dword)).or_default();
        *version += u32::from(producer.is_some());
        self.parts.push(Value {
            version: *version,
            reg,
            lanes: LaneMask::of_dwords(dword, 1),
            size: Load::of(function[reg].class().bank(), 1),
            producer,
            readers: SmallVec::new(),
            live_out: false,
            consumers: 0,
        });
    }

    fn read(&mut self, node: u32, reg: VReg, dword: u32) {
        let Some(&at) = self.current.get(&(reg, dword)) else { return };
        let part = &mut self.parts[at];
        if part.readers.last() != Some(&node) && part.producer != Some(node) {
            part.readers.push(node);
        }
    }

    pub fn close(mut self, live_out: &LiveSet) -> Values {
        for (&(reg, _), &at) in &self.current {
            self.parts[at].live_out =
                live_out.lanes(Reg::Virtual(reg)).overlaps(self.parts[at].lanes);
        }
        let mut all: Vec<Value> = Vec::new();
        for part in self.parts {
            let consumers = part.readers.len() as u32 + u32::from(part.live_out);
            if let Some(producer) = part.producer {
                let results = &mut self.results[producer as usize];
                *(if consumers > 0 { &mut results.kept } else { &mut results.dead }) += part.size;
            }
            let alike = |last: &Value| {
                (last.reg, last.producer, last.live_out) == (part.reg, part.producer, part.live_out)
                    && (last.version, &last.readers) == (part.version, &part.readers)
            };
            match all.last_mut() {
                _ if consumers == 0 => {}
                Some(last) if alike(last) => {
                    last.lanes |= part.lanes;
                    last.size += part.size;
                }
                _ => all.push(Value { consumers, ..part }),
            }
        }
        Values::new(all, self.results, self.entry)
    }
}
