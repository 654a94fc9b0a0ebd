//! Compares what two runs showed.

use super::machine::{Background, Stored, Stores};
use super::trace::{Event, Trace};
use crate::target::PhysReg;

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
    NotLiveIn {
        block: usize,
        reg: PhysReg,
    },
}

pub enum Agreement {
    Exact,
    /// They differ only in values that the first function leaves undefined.
    WhereDefined,
    /// They part after the first function's run has lost its meaning.
    Moot,
    None(Difference),
}

pub fn compare(before: &Trace, after: &Trace, background: &Background) -> Agreement {
    let mut excused = false;
    for (ours, theirs) in before.events.iter().zip(&after.events) {
        if let Some(difference) = compare_events(ours, theirs, background, &mut excused) {
            return if ours.derailed { Agreement::Moot } else { Agreement::None(difference) };
        }
    }
    let shared = before.events.len().min(after.events.len());
    let ops = [before, after].map(|trace| trace.events.get(shared).map(|event| event.op));
    let aligned = !before.broke_alignment && before.misaligned.is_none();
    let difference = match after.misaligned.filter(|_| aligned && before.finished) {
        _ if before.finished && !after.finished => Difference { ops, kind: Kind::Endless },
        _ if before.finished && ops != [None; 2] => Difference { ops, kind: Kind::Effect },
        Some(touch) => Difference { ops: [None, Some(touch.op)], kind: Kind::Misaligned },
        None => return if excused { Agreement::WhereDefined } else { Agreement::Exact },
    };
    if before.derailed { Agreement::Moot } else { Agreement::None(difference) }
}

fn compare_events(
    ours: &Event,
    theirs: &Event,
    background: &Background,
    excused: &mut bool,
) -> Option<Difference> {
    let differ = |kind| Some(Difference { ops: [Some(ours.op), Some(theirs.op)], kind });
    if ours.key != theirs.key {
        return differ(Kind::Effect);
    }
    for (first, second) in ours.stores.iter().zip(&theirs.stores) {
        let difference = compare_stores(first, second, ours.epoch, background, excused);
        if let Some(mut difference) = difference {
            if let Kind::Memory { address, lane, .. } = difference.kind {
                for (op, (stores, event)) in
                    difference.ops.iter_mut().zip([(first, ours), (second, theirs)])
                {
                    let distance = |&(dword, other): &(u64, u8)| {
                        (
                            dword.abs_diff(address >> 2) > 64,
                            other != lane,
                            dword.abs_diff(address >> 2),
                            other,
                            dword,
                        )
                    };
                    let nearest = || {
                        stores
                            .iter()
                            .min_by_key(|(key, _)| distance(key))
                            .map_or(event.op, |it| it.1.op as usize)
                    };
                    *op = Some(op.unwrap_or_else(nearest));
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
        if first.value != second.value && !first.undefined {
            return differ(Kind::Operand {
                input: first.input,
                lane: first.lane,
                values: [first.value, second.value],
            });
        }
        *excused |= first.value != second.value;
    }
    if ours.values.len() == theirs.values.len() { None } else { differ(Kind::Effect) }
}

/// The difference that was stored first.
fn compare_stores(
    ours: &Stores,
    theirs: &Stores,
    epoch: u64,
    background: &Background,
    excused: &mut bool,
) -> Option<Difference> {
    let mut shared = 0;
    let mut earliest: Option<((bool, u64, u8, u64), Difference)> = None;
    let mut check = |(dword, lane): (u64, u8), sides: [Option<&Stored>; 2]| {
        let Some(known) = sides[0].or(sides[1]) else { return };
        let values = sides.map(|side| match side.copied().unwrap_or_default() {
            Stored { value, written: u32::MAX, .. } => value,
            Stored { value, written, .. } => {
                value & written | background.read(dword, lane, epoch, known.policy) & !written
            }
        });
        let (address, undefined) = (dword << 2, sides[0].map_or(0, |stored| stored.undefined));
        *excused |= values[0] != values[1];
        let kind = if (values[0] ^ values[1]) & !undefined != 0 {
            Kind::Memory { address, lane, values, written: sides.map(|side| side.is_some()) }
        } else if undefined == 0 && sides[1].is_some_and(|stored| stored.policy != known.policy) {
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
