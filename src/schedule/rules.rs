//! What the scheduler reads from the relations.

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::Diagnostic;

use super::region::MemoryOrder;
use crate::analysis::versions::Version;
use crate::analysis::{Facts, words};
use crate::mir::Inst;

pub fn memory_order(facts: &Facts<'_>) -> Result<MemoryOrder, Diagnostic> {
    let mut order = MemoryOrder::default();
    for &block in facts.function().layout() {
        for &(earlier, later) in facts.memory_order(block)? {
            order.entry(later).or_default().push(earlier);
        }
    }
    Ok(order)
}

/// The relation `consumers`.
pub struct Consumers<'a>(FxHashMap<&'a [u64], u64>);

impl<'a> Consumers<'a> {
    pub fn new(facts: &'a Facts<'_>) -> Result<Consumers<'a>, Diagnostic> {
        let rows = facts.rows("consumers")?.iter().filter_map(|row| row.split_last());
        Ok(Consumers(rows.map(|(&count, key)| (key, count)).collect()))
    }

    pub fn count(&self, region: Inst, version: &Version) -> u32 {
        let (region, reg) = (words::inst_word(region), words::reg_word(version.reg.into()));
        let key = [region, reg, version.part.into(), version.number.into()];
        self.0.get(&key[..]).map_or(0, |&count| count as u32)
    }
}

/// What may be recomputed, and for whom.
#[derive(Default)]
pub struct Legality {
    defs: FxHashSet<Inst>,
    pairs: FxHashSet<(Inst, Inst)>,
}

impl Legality {
    pub fn new(facts: &Facts<'_>) -> Result<Legality, Diagnostic> {
        let pair = |row: &[u64]| (words::inst_of(row[0]), words::inst_of(row[1]));
        let pairs: FxHashSet<(Inst, Inst)> =
            facts.rows("recomputable_for")?.iter().map(pair).collect();
        Ok(Legality { defs: pairs.iter().map(|pair| pair.0).collect(), pairs })
    }

    pub fn is_recomputable(&self, inst: Inst) -> bool {
        self.defs.contains(&inst)
    }

    pub fn allows(&self, def: Inst, reader: Inst) -> bool {
        self.pairs.contains(&(def, reader))
    }
}
