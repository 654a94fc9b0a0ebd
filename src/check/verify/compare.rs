//! Compares what two runs showed.
//!
//! A value that the first function leaves undefined matches anything. So that this cannot hide a
//! wrong store for good, the comparator remembers where it has only ever had to look away.

use std::collections::BTreeMap;

use super::difference::{Difference, Kind};
use crate::check::interpreter::machine::{GARBAGE, InitialMemory, Stored, Stores};
use crate::check::interpreter::program::Program;
use crate::check::interpreter::trace::{Event, Trace};
use crate::isa::meaning::{float_value, some_nan};

pub enum Agreement {
    Exact,
    /// They differ only in values that the first function leaves undefined.
    WhereDefined,
    /// They part after the first function's run has lost its meaning.
    Moot,
    None(Difference),
}

/// Dwords this far apart are not taken for the same object.
const NEARBY: u64 = 64;

pub struct Comparator {
    /// For each operation of the first function, the operands that have had a defined value.
    defined: Vec<u64>,
    /// Those that have differed in a value computed from an undefined one.
    overlooked: BTreeMap<usize, u64>,
    excused: bool,
    /// The first run's `open_signs` and `open_denormals`.
    open: [u64; 2],
}

/// Whether `before` has a NaN that arithmetic made, of any width, where `after` has any NaN.
fn are_nans_alike(before: u32, after: u32) -> bool {
    let alike = |before: u32, after: u32, bits: u32| {
        let (own, other) =
            (u64::from(before) << (bits.max(32) - 32), u64::from(after) << (bits.max(32) - 32));
        let made = some_nan(bits) >> (bits.max(32) - 32) << (bits.max(32) - 32);
        before == after
            || own & !(1 << (bits - 1)) == made
                && float_value(other | u64::from(bits == 64), bits).is_nan()
    };
    let halves = alike(before & 0xffff, after & 0xffff, 16) && alike(before >> 16, after >> 16, 16);
    halves || alike(before, after, 32) || alike(before, after, 64) || before == some_nan(64) as u32
}

fn bit(input: u16) -> u64 {
    1 << (input % 64)
}

impl Comparator {
    pub fn new(program: &Program) -> Comparator {
        Comparator {
            defined: vec![0; program.ops.len()],
            overlooked: BTreeMap::new(),
            excused: false,
            open: [0; 2],
        }
    }

    /// An operation at which the functions have differed, and which no run has defined.
    pub fn blind_spot(&self) -> Option<usize> {
        let mut spots =
            self.overlooked.iter().filter(|&(&op, inputs)| inputs & !self.defined[op] != 0);
        spots.next().map(|(&op, _)| op)
    }

    pub fn compare(&mut self, before: &Trace, after: &Trace, initial: &InitialMemory) -> Agreement {
        (self.excused, self.open) = (false, [before.open_signs, before.open_denormals]);
        before.defined_stores.iter().for_each(|&op| self.defined[op] |= 1);
        for (ours, theirs) in before.events.iter().zip(&after.events) {
            if let Some(difference) = self.events([ours, theirs], initial) {
                return self.rule(difference, ours.is_undefined);
            }
        }
        let shared = before.events.len().min(after.events.len());
        let ops = [before, after].map(|trace| trace.events.get(shared).map(|event| event.op));
        let aligned = !before.broke_alignment && before.misaligned.is_none();
        let difference = match after.misaligned.filter(|_| aligned && before.finished) {
            _ if before.finished && !after.finished => Difference { ops, kind: Kind::Endless },
            _ if before.finished && ops != [None; 2] => Difference { ops, kind: Kind::Effect },
            Some(touch) => Difference { ops: [None, Some(touch.op)], kind: Kind::Misaligned },
            None => return if self.excused { Agreement::WhereDefined } else { Agreement::Exact },
        };
        self.rule(difference, before.is_undefined)
    }

    fn rule(&mut self, difference: Difference, is_undefined: bool) -> Agreement {
        if !is_undefined {
            return Agreement::None(difference);
        }
        difference.ops[0].into_iter().for_each(|op| *self.overlooked.entry(op).or_default() |= 1);
        Agreement::Moot
    }

    /// Returns whether two values of an operand differ in bits that are defined.
    fn differ(
        &mut self,
        (op, input, lane): (usize, u16, Option<u8>),
        [ours, theirs]: [u32; 2],
        undefined: u32,
        is_undefined: bool,
    ) -> bool {
        if undefined == 0 && !is_undefined {
            self.defined[op] |= bit(input);
        } else if (ours ^ theirs) & undefined != 0 {
            self.excused = true;
            let is_garbage = |byte: u32| {
                (ours >> byte) as u8 == GARBAGE as u8
                    || (ours >> byte) as u8 == (GARBAGE >> 8) as u8
            };
            if ![0, 8, 16, 24].into_iter().filter(|byte| undefined >> byte & 1 != 0).all(is_garbage)
            {
                *self.overlooked.entry(op).or_default() |= bit(input);
            }
        }
        if (ours ^ theirs) & !undefined == 0 {
            return false;
        }
        let [signs, denormals] =
            self.open.map(|set| lane.map_or(set != 0, |lane| set >> lane & 1 != 0));
        let is_zero = [1 << 31, 1 << 15].contains(&(ours | theirs));
        let is_tiny = (ours | theirs) & 0x7f80_0000 == 0 && (signs || (ours ^ theirs) >> 31 == 0);
        !(are_nans_alike(ours, theirs) || signs && is_zero || denormals && is_tiny)
    }

    fn events(&mut self, events: [&Event; 2], initial: &InitialMemory) -> Option<Difference> {
        let [ours, theirs] = events;
        let differ = |kind| Some(Difference { ops: [Some(ours.op), Some(theirs.op)], kind });
        if ours.key != theirs.key {
            return differ(Kind::Effect);
        }
        for (first, second) in ours.stores.iter().zip(&theirs.stores) {
            if let Some(mut difference) = self.stores([first, second], ours, initial) {
                if let Kind::Memory { address, lane, .. } = difference.kind {
                    for ((op, stores), event) in
                        difference.ops.iter_mut().zip([first, second]).zip(events)
                    {
                        *op = op.or_else(|| nearest(stores, address >> 2, lane)).or(Some(event.op));
                    }
                }
                return Some(difference);
            }
        }
        if let Some((first, second)) =
            ours.exec.zip(theirs.exec).filter(|(first, second)| first != second)
        {
            return differ(Kind::Exec([first, second]));
        }
        for (first, second) in ours.values.iter().zip(&theirs.values) {
            let (values, undefined) =
                ([first.value, second.value], if first.undefined { u32::MAX } else { 0 });
            if self.differ((ours.op, first.input, first.lane), values, undefined, ours.is_undefined)
            {
                return differ(Kind::Operand { input: first.input, lane: first.lane, values });
            }
        }
        self.defined[ours.op] |= u64::from(ours.values.is_empty() && !ours.is_undefined);
        if ours.values.len() == theirs.values.len() { None } else { differ(Kind::Effect) }
    }

    /// The difference that was stored first.
    fn stores(
        &mut self,
        [ours, theirs]: [&Stores; 2],
        event: &Event,
        initial: &InitialMemory,
    ) -> Option<Difference> {
        let mut earliest: Option<((bool, u64, u8, u64), Difference)> = None;
        let mut check = |(dword, lane): (u64, u8), sides: [Option<&Stored>; 2]| {
            let Some(known) = sides[0].or(sides[1]) else { return };
            let values = sides.map(|side| match side.copied().unwrap_or_default() {
                Stored { value, written: u32::MAX, .. } => value,
                Stored { value, written, .. } => {
                    value & written
                        | initial.read(dword, lane, event.epoch, known.policy) & !written
                }
            });
            let differs = sides[0].map_or(values[0] != values[1], |stored| {
                self.differ(
                    (stored.op as usize, 0, Some(lane)),
                    values,
                    stored.undefined,
                    event.is_undefined,
                )
            });
            let address = dword << 2;
            let kind = if differs {
                Kind::Memory { address, lane, values, written: sides.map(|side| side.is_some()) }
            } else if known.undefined == 0
                && sides[1].is_some_and(|it| {
                    (it.policies ^ known.policies) & it.written & known.written != 0
                })
            {
                Kind::Policy { address, lane }
            } else {
                return;
            };
            let order = (sides[0].is_none(), known.step, lane, dword);
            if earliest.as_ref().is_none_or(|(first, _)| order < *first) {
                let ops = sides.map(|side| side.map(|stored| stored.op as usize));
                earliest = Some((order, Difference { ops, kind }));
            }
        };
        let mut shared = 0;
        for (&key, stored) in ours {
            let other = theirs.get(&key);
            shared += usize::from(other.is_some());
            check(key, [Some(stored), other]);
        }
        if shared < theirs.len() {
            let extra = theirs.iter().filter(|(key, _)| !ours.contains_key(key));
            extra.for_each(|(&key, stored)| check(key, [None, Some(stored)]));
        }
        earliest.map(|(_, difference)| difference)
    }
}

/// The store that comes closest to a dword, in the same lane if it can.
fn nearest(stores: &Stores, dword: u64, lane: u8) -> Option<usize> {
    let distance = |&(other, other_lane): &(u64, u8)| {
        (
            other.abs_diff(dword) > NEARBY,
            other_lane != lane,
            other.abs_diff(dword),
            other_lane,
            other,
        )
    };
    stores.iter().min_by_key(|(key, _)| distance(key)).map(|(_, stored)| stored.op as usize)
}
