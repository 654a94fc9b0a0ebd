//! Instructions decoded for the simulator, so that a run looks at no text.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::listing::registers;
use crate::cost::{Latency, Rates, Timing};
use crate::isa::{Counter, OperandRoles, Operation, Path, Target};
use crate::mir::{Line, Listing};
use wavelog_grammar::rules::parse_number;

/// A counter holds this many accesses, and a wave with as many in flight stops.
pub const MOST_IN_FLIGHT: u32 = 63;
/// The same for `lgkmcnt` before gfx10.
const MOST_IN_LDS: u32 = 15;

pub struct Program {
    pub insts: Vec<Decoded>,
    pub rates: Rates,
}

pub struct Decoded {
    /// Indexes the listing's lines.
    pub line: usize,
    pub operation: Operation,
    /// On a hit.
    pub timing: Timing,
    pub miss_latency: u32,
    /// The first and last of each run of registers. A load's are left out: a wait covers them.
    pub reads: SmallVec<[(u16, u16); 4]>,
    pub writes: SmallVec<[(u16, u16); 4]>,
    /// How many accesses each of these counters may hold when it issues.
    pub limits: SmallVec<[(Counter, u8); 4]>,
    /// The counters that it raises.
    pub counters: SmallVec<[Counter; 2]>,
}

impl Program {
    /// The instructions are the listing's `lines`, in that order.
    pub fn new(listing: &Listing, lines: &[usize], target: &Target) -> Program {
        let rates = Rates::new(target);
        let mut roles = FxHashMap::default();
        let insts =
            lines.iter().map(|&index| Decoded::new(index, listing, (target, &rates), &mut roles));
        Program { insts: insts.collect(), rates }
    }
}

impl Decoded {
    fn new<'a>(
        line: usize,
        listing: &Listing<'a>,
        (target, rates): (&Target, &Rates),
        roles: &mut FxHashMap<&'a str, OperandRoles>,
    ) -> Decoded {
        let Line { mnemonic, operands, operation, .. } = listing.lines[line];
        let mut inst = Decoded {
            line,
            operation,
            timing: rates.timing(operation, Latency::Hit),
            miss_latency: rates.timing(operation, Latency::Miss).latency,
            reads: SmallVec::new(),
            writes: SmallVec::new(),
            limits: SmallVec::new(),
            counters: SmallVec::new(),
        };
        match operation {
            Operation::Nop => {
                inst.timing.issue *= 1 + parse_number(operands).unwrap_or(0).clamp(0, 127) as u32
            }
            Operation::Wait => {
                for (name, most) in target.waits_in_assembly(&format!("{mnemonic} {operands}")) {
                    let most = most.unwrap_or(0).min(MOST_IN_FLIGHT) as u8;
                    inst.limits.extend(Counter::by_name(name).map(|counter| (counter, most)));
                }
            }
            Operation::Memory(access) => {
                inst.counters.push(access.counter(rates.generation));
                if access.path == Path::Flat {
                    inst.counters.push(Counter::Lds);
                }
                for &counter in &inst.counters {
                    let is_short = counter == Counter::Lds && rates.generation < 10;
                    let capacity = if is_short { MOST_IN_LDS } else { MOST_IN_FLIGHT };
                    inst.limits.push((counter, capacity as u8 - 1));
                }
                let inputs = operands.split(',').skip(usize::from(access.returns));
                inst.reads.extend(inputs.filter_map(run_of));
            }
            _ if inst.timing.unit.is_some() => {
                let second = operands.split_once(" :: ");
                let first = (mnemonic, second.map_or(operands, |(first, _)| first));
                let second = second.and_then(|(_, second)| second.split_once(' '));
                for (mnemonic, operands) in std::iter::once(first).chain(second) {
                    let roles = roles
                        .entry(mnemonic)
                        .or_insert_with(|| OperandRoles::of_mnemonic(mnemonic));
                    inst.add_operands(operands, *roles);
                }
            }
            _ => {}
        }
        inst
    }

    fn add_operands(&mut self, operands: &str, roles: OperandRoles) {
        for (index, operand) in operands.split(',').enumerate() {
            let Some(run) = run_of(operand) else { continue };
            if index < roles.results {
                self.writes.push(run);
            }
            if index >= roles.results || index == 0 && roles.accumulates {
                self.reads.push(run);
            }
        }
        // A matrix unit passes its accumulator on, so a chain of products runs without a gap.
        if matches!(self.operation, Operation::Matrix(_)) {
            self.reads.retain(|run| !self.writes.contains(run));
        }
    }
}

fn run_of(operand: &str) -> Option<(u16, u16)> {
    registers(operand).map(|range| (range.start as u16, range.end as u16 - 1))
}
