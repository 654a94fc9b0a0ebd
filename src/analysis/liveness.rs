//! The rows of `live_in` and `live_out`, gathered by block.

use wavelog_grammar::rules::Word;

use super::host::words::reg_of;
use crate::isa::LaneMask;
use crate::mir::{Block, Reg};

/// Each list is sorted and names a register once. Physical registers come as 32-bit units.
#[derive(Clone, Default)]
pub struct Liveness {
    live_in: Vec<Vec<(Reg, LaneMask)>>,
    live_out: Vec<Vec<(Reg, LaneMask)>>,
}

impl Liveness {
    pub(super) fn new<'r>(
        blocks: usize,
        live_in: impl Iterator<Item = &'r [Word]>,
        live_out: impl Iterator<Item = &'r [Word]>,
    ) -> Liveness {
        Liveness { live_in: gather(blocks, live_in), live_out: gather(blocks, live_out) }
    }

    pub fn live_in(&self, block: Block) -> &[(Reg, LaneMask)] {
        &self.live_in[block.index()]
    }

    pub fn live_out(&self, block: Block) -> &[(Reg, LaneMask)] {
        &self.live_out[block.index()]
    }
}

/// The rows are sorted, so the groups of one register adjoin.
fn gather<'r>(blocks: usize, rows: impl Iterator<Item = &'r [Word]>) -> Vec<Vec<(Reg, LaneMask)>> {
    let mut lists: Vec<Vec<(Reg, LaneMask)>> = vec![Vec::new(); blocks];
    for row in rows {
        let (list, reg, lanes) = (&mut lists[row[0] as usize], reg_of(row[1]), LaneMask(row[2]));
        match list.last_mut() {
            Some((last, all)) if *last == reg => *all |= lanes,
            _ => list.push((reg, lanes)),
        }
    }
    lists.iter_mut().for_each(|list| list.sort_unstable());
    lists
}
