//! What the runs have shown of the distance between two accesses.

use crate::verify::program::Access;

/// A distance below this comes from arithmetic that did not wrap.
const SHORT: u32 = 1 << 24;

/// Numbers from `least` to `most` that differ by multiples of `stride`.
#[derive(Clone, Copy)]
struct Progression {
    least: i64,
    most: i64,
    stride: i64,
}

fn include(progression: &mut Option<Progression>, number: i64) {
    let known = progression.get_or_insert(Progression { least: number, most: number, stride: 0 });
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
    pub fn include(&mut self, distance: u64) {
        let distance = distance as i32;
        include(&mut self.all, distance.into());
        if distance.unsigned_abs() < SHORT {
            include(&mut self.short, distance.into());
        } else {
            self.some_are_long = true;
        }
    }

    pub fn vary(&self) -> bool {
        self.all.is_some_and(|all| all.stride != 0)
    }

    /// Whether the distances have a pattern in which the accesses share no byte: they go to two
    /// fields of an array of structures, or to two buffers with bounded indices.
    pub fn separate(&self, first: &Access, second: &Access) -> bool {
        let mut parts =
            first.parts.iter().flat_map(|one| second.parts.iter().map(move |other| (one, other)));
        parts.all(|(one, other)| {
            let shift = other.offset as i64 - one.offset as i64;
            let (ahead, behind) = (i64::from(one.bytes), i64::from(other.bytes));
            let interleave = |it: Progression| {
                it.stride != 0
                    && (ahead..=it.stride - behind)
                        .contains(&(it.least + shift).rem_euclid(it.stride))
            };
            let stay_aside =
                |it: Progression| it.least + shift >= ahead || it.most + shift <= -behind;
            self.all.is_some_and(interleave)
                || self.short.is_some_and(interleave)
                || !self.some_are_long && self.all.is_some_and(stay_aside)
        })
    }
}
