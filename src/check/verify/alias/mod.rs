//! What the first function says can never overlap.
//!
//! These are assumptions about the state, not permissions: a state that breaks one is undefined.
//! They are read here from the memory operands and the embedded IR, apart from any rule.

mod broken;
mod metadata;
mod pointers;

use rustc_hash::FxHashMap;

use self::metadata::Metadata;
use self::pointers::{Location, Pointers};
use crate::check::interpreter::program::{Access, Program, Region, Stability};
use crate::mir::MemOperand;

/// How two accesses relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Overlap {
    Possible,
    /// They are apart as long as the IR values that they name stay the same.
    NotInOneVisit,
    Never,
}

pub struct Aliases<'a> {
    program: &'a Program<'a>,
    pointers: Option<Pointers<'a>>,
    metadata: Metadata<'a>,
    known: FxHashMap<(usize, usize), Overlap>,
}

impl<'a> Aliases<'a> {
    pub fn new(program: &'a Program<'a>) -> Aliases<'a> {
        let metadata = Metadata::new(program.function.ir_module());
        Aliases { program, pointers: None, metadata, known: FxHashMap::default() }
    }

    /// For two memory operations, one a store, that run in this order.
    pub fn keeps_apart(&mut self, [first, second]: [usize; 2], in_one_visit: bool) -> bool {
        let known = self.known.get(&(first, second)).copied();
        let overlap = known.unwrap_or_else(|| {
            let overlap = self.work_out(first, second).unwrap_or(Overlap::Possible);
            self.known.insert((first, second), overlap);
            overlap
        });
        overlap == Overlap::Never || overlap == Overlap::NotInOneVisit && in_one_visit
    }

    fn work_out(&mut self, first: usize, second: usize) -> Option<Overlap> {
        let program = self.program;
        let (earlier, later) = (program.access(first)?, program.access(second)?);
        if regions_are_apart(earlier, later)
            || earlier.stability == Stability::Always
            || later.stability != Stability::None
        {
            return Some(Overlap::Never);
        }
        let (ones, others) =
            (&program.instruction(first)?.memory, &program.instruction(second)?.memory);
        let pairs = ones.iter().flat_map(|one| others.iter().map(move |other| (one, other)));
        pairs.map(|(one, other)| self.of_operands(one, other)).min()
    }

    fn of_operands(&mut self, one: &'a MemOperand, other: &'a MemOperand) -> Overlap {
        if spaces_are_apart(one.address_space, other.address_space)
            || self.metadata.separates(one, other)
        {
            return Overlap::Never;
        }
        let pointers = self.pointers.get_or_insert_with(|| Pointers::new(self.program.function));
        let (here, there) = (pointers.locate(one), pointers.locate(other));
        if pointers.are_apart(one, other) {
            return Overlap::Never;
        }
        let ends_before = |one: &Location, size: Option<u64>, other: &Location| {
            size.is_some_and(|size| {
                i128::from(one.offset) + i128::from(size) <= other.offset.into()
            })
        };
        match (here, there) {
            (Some(here), Some(there))
                if here.base == there.base
                    && (ends_before(&here, one.bytes, &there)
                        || ends_before(&there, other.bytes, &here)) =>
            {
                Overlap::NotInOneVisit
            }
            _ => Overlap::Possible,
        }
    }
}

fn regions_are_apart(one: &Access, other: &Access) -> bool {
    match (one.region, other.region) {
        (Region::Export | Region::Gds, _) | (_, Region::Export | Region::Gds) => {
            one.region != other.region || one.region == Region::Export
        }
        (Region::Flat, _) | (_, Region::Flat) => false,
        (one, other) => one != other,
    }
}

/// GDS (2), LDS (3) and scratch (5) are memories of their own, and flat (0) reaches the last two.
fn spaces_are_apart(one: u32, other: u32) -> bool {
    let memory = |space| if matches!(space, 2 | 3 | 5) { space } else { 1 };
    // An operand that names no space reads as flat, so flat is apart from nothing.
    one != 0 && other != 0 && memory(one) != memory(other)
}
