//! Finds a wait that guarantees less in the second function than in the first.
//!
//! A wait for a count of N completes all accesses on its counter but the last N. Merging, removing
//! or reordering accesses changes which those are, and no value in a run shows it. So the two runs
//! are compared wait by wait: what the first has completed, the second must not have in flight.
//! Accesses are named by their addresses, a dword at a time, so a merged one matches its parts.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::difference::{Difference, Kind};
use crate::check::interpreter::program::{Action, Counter, Program, Traffic};
use crate::check::interpreter::trace::Trace;
use crate::check::interpreter::{hash, lanes};

/// No counter holds more.
const LARGEST_COUNT: usize = 63;

struct Issued {
    op: usize,
    pieces: Vec<u64>,
}

/// A wait, and how many accesses came before it.
struct Reached {
    op: usize,
    count: Option<usize>,
    issued: usize,
}

/// The accesses on one counter in one run, and how far they have completed.
#[derive(Default)]
struct Queue {
    accesses: Vec<Issued>,
    completed: usize,
    /// How often each piece has completed.
    completions: FxHashMap<u64, usize>,
}

impl Queue {
    fn complete(&mut self, count: usize) {
        for access in self.accesses.get(self.completed..count).unwrap_or_default() {
            access.pieces.iter().for_each(|&it| *self.completions.entry(it).or_default() += 1);
        }
        self.completed = self.completed.max(count);
    }

    /// Takes back the completions after the first `count`.
    fn reopen(&mut self, count: usize) {
        for access in &self.accesses[count..self.completed] {
            access.pieces.iter().for_each(|&it| *self.completions.entry(it).or_default() -= 1);
        }
        debug_assert!(count <= self.completed);
        self.completed = count;
    }

    fn times_completed(&self, piece: u64) -> usize {
        self.completions.get(&piece).copied().unwrap_or(0)
    }
}

/// With `only`, other kinds of traffic are taken to have overtaken it.
fn replay(
    program: &Program,
    trace: &Trace,
    (counter, only): (Counter, Option<Traffic>),
) -> (Queue, Vec<Reached>) {
    let generation = program.function.target().generation();
    let (mut queue, mut waits) = (Queue::default(), Vec::new());
    for &(op, first_touch) in &trace.counted {
        match program.ops[op].action {
            Action::Wait(wait) if wait.counter == counter => {
                waits.push(Reached { op, count: wait.count, issued: queue.accesses.len() });
            }
            Action::Issue { traffic, key }
                if traffic.counts_on(counter, generation)
                    && only.is_none_or(|it| it == traffic) =>
            {
                let touch = trace.touches.get(first_touch);
                let own = touch.filter(|it| program.ops[it.op].inst == program.ops[op].inst);
                let pieces = match own.and_then(|it| Some((it, program.access(it.op)?))) {
                    Some((touch, access)) => {
                        let start = trace.address(touch, lanes::lowest(touch.lanes));
                        let parts = access.parts.iter();
                        parts.map(|it| hash::mix(access.store.into(), it.address(start))).collect()
                    }
                    None => vec![key],
                };
                queue.accesses.push(Issued { op, pieces });
            }
            _ => {}
        }
    }
    (queue, waits)
}

fn weakened_in(
    programs: &[Program; 2],
    traces: [&Trace; 2],
    queue: (Counter, Option<Traffic>),
) -> Option<Difference> {
    let [(mut before, our_waits), (mut after, their_waits)] =
        [0, 1].map(|side| replay(&programs[side], traces[side], queue));
    for (ours, theirs) in our_waits.iter().zip(&their_waits) {
        let settled = [before.completed, after.completed];
        // A count that is not known may be any.
        let counts = ours.count.map_or(1..=LARGEST_COUNT, |count| count..=count);
        for count in counts.rev() {
            before.complete(ours.issued.saturating_sub(count));
            after.complete(theirs.issued.saturating_sub(theirs.count.unwrap_or(count)));
            let flights = [
                &before.accesses[before.completed..ours.issued],
                &after.accesses[after.completed..theirs.issued],
            ];
            let is_owed = |&piece: &u64| {
                let [was, is] = flights
                    .map(|flight| flight.iter().filter(|it| it.pieces.contains(&piece)).count());
                after.times_completed(piece) < before.times_completed(piece) && is > was
            };
            if let Some(late) = flights[1].iter().find(|it| it.pieces.iter().any(is_owed)) {
                let kind = Kind::WeakerWait { in_flight: late.op };
                return Some(Difference { ops: [Some(ours.op), Some(theirs.op)], kind });
            }
        }
        if ours.count.is_none() {
            before.reopen(settled[0]);
            after.reopen(settled[1]);
        }
    }
    None
}

pub fn weakened(programs: &[Program; 2], traces: [&Trace; 2]) -> Option<Difference> {
    let (mut counters, mut kinds) = (BTreeSet::new(), BTreeSet::from([None]));
    for &(op, _) in &traces[0].counted {
        match programs[0].ops[op].action {
            Action::Wait(wait) => counters.insert(wait.counter),
            Action::Issue { traffic, .. } => kinds.insert(Some(traffic)),
            _ => false,
        };
    }
    let mut queues = counters.iter().flat_map(|&it| kinds.iter().map(move |&only| (it, only)));
    queues.find_map(|queue| weakened_in(programs, traces, queue))
}
