//! Finds where a run broke an alias fact.

use rustc_hash::FxHashMap;

use super::Aliases;
use crate::check::interpreter::lanes;
use crate::check::interpreter::program::{Access, Part};
use crate::check::interpreter::trace::{MemoryEvent, Trace};

/// An operation that has touched a dword: in which lanes, which bytes, and when last.
#[derive(Clone, Copy)]
struct User {
    op: usize,
    lanes: u64,
    bytes: u8,
    visit: usize,
}

/// Each dword that a lane touches.
fn uses<'a>(
    trace: &'a Trace,
    touch: &'a MemoryEvent,
    access: &'a Access,
) -> impl Iterator<Item = (u64, User)> {
    let active = lanes::each(touch.lanes & lanes::first(touch.count));
    active.flat_map(move |lane| access.parts.iter().map(move |part| (lane, part))).flat_map(
        move |(lane, part)| {
            let address = part.address(trace.address(touch, lane));
            let span = ((1u8 << part.bytes) - 1) << (address & 3);
            let lanes = if access.vector { 1 << lane } else { u64::MAX };
            let dwords = [(0, span & 15), (1, span >> 4)].into_iter().filter(|it| it.1 != 0);
            dwords.map(move |(at, bytes)| {
                (Part::dword(address, at), User { op: touch.op, lanes, bytes, visit: touch.visit })
            })
        },
    )
}

impl Aliases<'_> {
    /// Marks the lanes in which accesses met that cannot: the load of such a pair, or both
    /// stores. Returns whether there were new ones.
    pub fn mark_broken(&mut self, trace: &Trace, marked: &mut FxHashMap<usize, u64>) -> bool {
        let program = self.program;
        let mut news = false;
        let mut mark = |op: usize, lanes: u64| {
            let lanes = if program.access(op).is_some_and(|it| it.vector) { lanes } else { 1 };
            let known = marked.entry(op).or_default();
            news |= lanes & !*known != 0;
            *known |= lanes;
        };
        // The loads of each dword, and its stores.
        let mut users: FxHashMap<u64, [Vec<User>; 2]> = FxHashMap::default();
        for touch in &trace.touches {
            let Some(access) = program.access(touch.op) else { continue };
            for (dword, new) in uses(trace, touch, access) {
                let [loads, stores] = users.entry(dword).or_default();
                let loads_before = loads.iter().filter(|_| access.store).map(|user| (user, false));
                for (old, stored) in stores.iter().map(|user| (user, true)).chain(loads_before) {
                    let lanes = old.lanes & new.lanes;
                    if lanes != 0
                        && old.bytes & new.bytes != 0
                        && self.keeps_apart([old.op, new.op], old.visit == new.visit)
                    {
                        let victims = [(old.op, access.store), (new.op, stored)];
                        victims.iter().filter(|it| it.1).for_each(|it| mark(it.0, lanes));
                    }
                }
                let list = if access.store { stores } else { loads };
                match list.iter_mut().rev().find(|old| old.op == new.op) {
                    Some(old) => {
                        *old = User {
                            lanes: old.lanes | new.lanes,
                            bytes: old.bytes | new.bytes,
                            ..new
                        }
                    }
                    None => list.push(new),
                }
            }
        }
        news
    }
}
