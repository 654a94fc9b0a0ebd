//! Where an operation may float: which lanes run at each point, without following exec.
//!
//! In a structured function exec changes only by llc's nested pseudos for branches and loops. The
//! lanes that run an instruction then also ran every instruction that dominates it, so a vector
//! result may be reused wherever its def dominates. There are two exceptions:
//! - Code above an `SI_END_CF`, or in a block that ends in `SI_ELSE`, stands where lanes rejoin.
//! - Lanes leave a divergent loop at different turns, so after it a vector register holds each
//!   lane's last value, and a scalar register the wave's.

use rustc_hash::FxHashSet;

use crate::isa::{Basics, Flag, PhysReg};
use crate::mir::{Block, Inst, Instruction, Layout};

#[derive(Default)]
pub struct Structure {
    pub is_structured: bool,
    /// Whether floats round the same way throughout.
    pub keeps_mode: bool,
    /// The headers of the loops that lanes may leave at different turns.
    divergent_loops: FxHashSet<Block>,
    has_divergence: bool,
    rejoining: FxHashSet<Inst>,
}

fn writes(inst: &Instruction, reg: PhysReg) -> bool {
    inst.regs().any(|it| it.is_def && it.reg.as_physical().is_some_and(|own| own.overlaps(reg)))
}

impl Structure {
    pub fn new(layout: &Layout<'_>) -> Structure {
        let function = layout.function;
        if !layout.is_ssa() || layout.is_allocated() || layout.has_helper_lanes() {
            return Structure::default();
        }
        let (cfg, basics) = (layout.cfg(), Basics::get());
        let mut found = Structure { is_structured: true, keeps_mode: true, ..Structure::default() };
        let mut is_above = vec![false; function.block_count()];
        for &block in cfg.reverse_postorder() {
            is_above[block.index()] = true;
            let insts = function[block].insts();
            let (mut rejoined, mut diverges) = (0, false);
            for (at, inst) in insts.iter().map(|&inst| &function[inst]).enumerate() {
                let is_nested = inst.opcode.is_some_and(|it| basics.nesting.contains(&it))
                    || inst.regs().any(|it| inst.restores(it));
                found.is_structured &= inst.opcode.is_some()
                    && inst.bundled.is_empty()
                    && (is_nested || !writes(inst, PhysReg::exec()));
                found.keeps_mode &= !writes(inst, PhysReg::mode());
                diverges |= inst.has(Flag::Branch) && inst.regs().any(|it| it.reg.is_exec())
                    || inst.has(Flag::Terminator) && writes(inst, PhysReg::exec());
                if [Some(basics.end_of_branch), Some(basics.else_side)].contains(&inst.opcode) {
                    rejoined = at + 1;
                }
            }
            found.rejoining.extend(insts[..rejoined].iter().filter(|&&it| !function[it].is_phi()));
            found.has_divergence |= diverges;
            for next in function.successors(block) {
                // A cycle with two ways in is no natural loop, so its exits are not known.
                found.is_structured &= !is_above[next.index()] || cfg.dominates(next, block);
                if diverges {
                    found.divergent_loops.extend(left_loops(layout, block, next));
                }
            }
        }
        found
    }

    /// Whether any branch may send lanes different ways.
    pub fn has_divergence(&self) -> bool {
        self.has_divergence
    }

    /// Whether lanes that are off at this instruction are on at those that it dominates.
    pub fn is_rejoining(&self, inst: Inst) -> bool {
        self.rejoining.contains(&inst)
    }

    /// The header of the outermost divergent loop that holds `from` and not `to`.
    pub fn divergent_exit(&self, layout: &Layout<'_>, from: Block, to: Block) -> Option<Block> {
        if self.divergent_loops.is_empty() || from == to {
            return None;
        }
        left_loops(layout, from, to).filter(|it| self.divergent_loops.contains(it)).last()
    }
}

/// The headers of the loops that hold `from` and not `to`, innermost first.
fn left_loops(layout: &Layout<'_>, from: Block, to: Block) -> impl Iterator<Item = Block> {
    let cfg = layout.cfg();
    let headers = move |block| cfg.loops_around(block).map(|it| it.header);
    headers(from).take_while(move |&header| headers(to).all(|it| it != header))
}
