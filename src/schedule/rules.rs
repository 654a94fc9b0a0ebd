//! What the scheduler reads from the relations.

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::Diagnostic;

use super::region::{MemoryOrder, Regions};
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

/// Takes every value's count from the relation `consumers`.
pub fn count_consumers(facts: &Facts<'_>, regions: &mut Regions) -> Result<(), Diagnostic> {
    let rows = facts.rows("consumers")?.iter();
    let counts: FxHashMap<&[u64], u64> =
        rows.filter_map(|row| row.split_last()).map(|(&count, key)| (key, count)).collect();
    for region in &mut regions.all {
        let name = words::inst_word(region.insts[0]);
        for value in &mut region.values.all {
            let part = value.lanes.parts().next().unwrap_or(0);
            let key = [name, words::reg_word(value.reg.into()), part.into(), value.version.into()];
            value.consumers = counts.get(&key[..]).map_or(0, |&count| count as u32);
        }
    }
    Ok(())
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
