//! What the runs have shown of the distance between two accesses.
//!
//! The distances seen so far are summed up as the smallest arithmetic progression that holds them.
//! If no member of it lets the accesses share a byte, they are taken to be apart by design.

use crate::check::interpreter::program::{Access, Part};

/// A distance below this comes from arithmetic that did not wrap.
const SHORT: u32 = 1 << 24;

/// Numbers from `least` to `most` that differ by multiples of `stride`.
#[derive(Clone, Copy)]
struct Progression {
    least: i64,
    most: i64,
    stride: i64,
    /// How many runs have added to it, and the last of them.
    runs: u32,
    last_run: Option<u32>,
}

fn include(progression: &mut Option<Progression>, number: i64, run: u32) {
    let first = Progression { least: number, most: number, stride: 0, runs: 0, last_run: None };
    let known = progression.get_or_insert(first);
    known.runs += u32::from(known.last_run.replace(run) != Some(run));
    let mut step = (number - known.least).abs();
    while step != 0 {
        (known.stride, step) = (step, known.stride % step);
    }
    (known.least, known.most) = (known.least.min(number), known.most.max(number));
}

/// Distances count modulo 2^32, since sums that wrap do not bring accesses together.
#[derive(Clone, Copy, Default)]
pub struct Distances {
    all: Option<Progression>,
    short: Option<Progression>,
    some_are_long: bool,
}

impl Distances {
    pub fn include(&mut self, distance: u64, run: u32) {
        let distance = distance as i32;
        include(&mut self.all, distance.into(), run);
        if distance.unsigned_abs() < SHORT {
            include(&mut self.short, distance.into(), run);
        } else {
            self.some_are_long = true;
        }
    }

    pub fn vary(&self) -> bool {
        self.all.is_some_and(|all| all.stride != 0)
    }

    /// How many runs are behind a pattern in which the accesses share no byte, or 0 if there is
    /// none: they go to two fields of an array of structures, or to two buffers with bounded indices.
    pub fn evidence_apart(&self, first: &Access, second: &Access) -> u32 {
        let parts =
            first.parts.iter().flat_map(|one| second.parts.iter().map(move |other| (one, other)));
        let evidence = |(one, other): (&Part, &Part)| {
            let shift = other.offset as i64 - one.offset as i64;
            let (ahead, behind) = (i64::from(one.bytes), i64::from(other.bytes));
            let interleave = |it: Progression| {
                it.stride != 0
                    && (ahead..=it.stride - behind)
                        .contains(&(it.least + shift).rem_euclid(it.stride))
            };
            let stay_aside =
                |it: Progression| it.least + shift >= ahead || it.most + shift <= -behind;
            let patterns = [
                self.all.filter(|&it| interleave(it) || !self.some_are_long && stay_aside(it)),
                self.short.filter(|&it| interleave(it)),
            ];
            patterns.into_iter().flatten().map(|it| it.runs).max().unwrap_or(0)
        };
        parts.map(evidence).min().unwrap_or(u32::MAX)
    }
}
