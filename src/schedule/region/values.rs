//! The values of a region: what each instruction keeps in registers, whatever the order.
//!
//! A value is one write of some 32-bit parts of a register, all with the same readers. The
//! dependences keep a write between the same readers, so values do not change with the order.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Lists;
use crate::analysis::versions::Version;
use crate::cost::{LiveSet, RegCount};
use crate::isa::LaneMask;
use crate::mir::{Function, Inst, VReg};

/// A longer tuple is kept in pieces of this size, since smaller tuples fit into those.
const LARGEST_KEPT: i32 = 4;

#[derive(Clone, Debug)]
pub struct Value {
    pub reg: VReg,
    /// Whole 32-bit parts.
    pub lanes: LaneMask,
    /// How many writes of these parts the region has had, this one included.
    pub version: u32,
    pub size: RegCount,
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
    pub kept: RegCount,
    /// Those that nothing reads.
    pub dead: RegCount,
    /// Those that may not share a register with an input.
    pub early: RegCount,
}

#[derive(Clone)]
pub struct Values {
    pub all: Vec<Value>,
    /// For each instruction, the values that it reads.
    pub read_by: Lists,
    pub results: Vec<Results>,
    /// Everything live at the start, with the values that only pass through.
    pub entry: RegCount,
}

impl Values {
    /// `versions` are those of the region `insts`, each with its count from the relation `consumers`.
    pub(super) fn of_region<'a>(
        function: &Function,
        insts: &[Inst],
        versions: impl Iterator<Item = (&'a Version, u32)>,
        live_in: &LiveSet,
    ) -> Values {
        let nodes: FxHashMap<Inst, u32> = insts.iter().copied().zip(0..).collect();
        let value = |version: &Version, consumers: u32| Value {
            reg: version.reg,
            lanes: LaneMask::of_dwords(version.part, 1),
            version: version.number,
            size: RegCount::of(function[version.reg].class().bank(), 1),
            producer: version.producer.map(|inst| nodes[&inst]),
            readers: version.readers.iter().map(|inst| nodes[inst]).collect(),
            live_out: consumers as usize > version.readers.len(),
            consumers,
        };
        let (written, incoming): (Vec<_>, Vec<_>) =
            versions.partition(|(version, _)| version.producer.is_some());
        let incoming: FxHashMap<_, _> =
            incoming.into_iter().map(|it| ((it.0.reg, it.0.part), it)).collect();

        let (mut parts, mut named) = (Vec::new(), FxHashSet::default());
        let mut results = vec![Results::default(); insts.len()];
        for (results, &inst) in results.iter_mut().zip(insts) {
            for operand in function.regs(inst) {
                let Some(reg) = operand.reg.as_virtual() else { continue };
                if operand.early_clobber {
                    let dwords = function.lanes(operand).dwords();
                    results.early += RegCount::of(function.bank(operand.reg), dwords);
                }
                if named.insert(reg) {
                    let live = live_in.lanes(reg.into()).parts();
                    parts.extend(live.map(|part| match incoming.get(&(reg, part)) {
                        Some(&(version, consumers)) => value(version, consumers),
                        None => value(&Version::incoming(reg, part), 1),
                    }));
                }
            }
        }
        parts.extend(written.into_iter().map(|(version, consumers)| value(version, consumers)));

        let mut all: Vec<Value> = Vec::new();
        for part in parts {
            if let Some(producer) = part.producer {
                let Results { kept, dead, .. } = &mut results[producer as usize];
                *(if part.consumers > 0 { kept } else { dead }) += part.size;
            }
            let alike = |last: &Value| {
                (last.reg, last.producer, last.consumers)
                    == (part.reg, part.producer, part.consumers)
                    && (last.version, &last.readers) == (part.version, &part.readers)
            };
            match all.last_mut() {
                _ if part.consumers == 0 => {}
                Some(last) if alike(last) => {
                    last.lanes |= part.lanes;
                    last.size += part.size;
                }
                _ => all.push(part),
            }
        }
        Values::new(all, results, live_in.pressure().into())
    }

    fn new(all: Vec<Value>, results: Vec<Results>, entry: RegCount) -> Values {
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
