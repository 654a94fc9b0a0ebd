//! Rewrites of PHIs. A PHI reads each input at the end of another block, so what was right to read
//! in the root need not be right in its place.

use super::{Emitter, Stop, refuse};
use crate::mir::{Block, RegOperand};
use crate::rewrite::Candidate;

impl Emitter<'_> {
    /// Fails unless every operand is defined on all paths to where it is read.
    pub(super) fn check_phis(&self, candidate: &Candidate) -> Result<(), Stop> {
        let (function, layout, cfg) = (self.function, self.facts.layout(), self.facts.cfg());
        let phis = self.roots.iter().filter(|(_, root)| root.is_phi()).count();
        if phis == 0 {
            return Ok(());
        }
        if phis < self.roots.len()
            || candidate.new_blocks > 0
            || !self.facts.structure().is_structured
        {
            return refuse(
                "a PHI is rewritten only with other PHIs, by straight code, in a structured function",
            );
        }
        let def = |operand: &RegOperand| layout.only_def(operand.reg.as_virtual()?);
        // A new value, or a root's result, is defined at the top of this block.
        let home = |operand: &RegOperand| def(operand).and_then(|def| function[def].block());
        let reaches = |operand: &RegOperand, from: Block| {
            cfg.dominates(home(operand).unwrap_or(self.block), from)
        };
        for inst in self.code.iter().map(|draft| &draft.inst) {
            if inst.is_phi() {
                let mut blocks: Vec<Block> = inst.phi_inputs().map(|it| it.1).collect();
                let mut expected = cfg.predecessors(self.block).to_vec();
                [&mut blocks, &mut expected].into_iter().for_each(|list| list.sort_unstable());
                if blocks != expected
                    || !inst.phi_inputs().all(|(input, from)| reaches(input, from))
                {
                    return refuse(
                        "a PHI needs one input from each block before it, defined by then",
                    );
                }
                continue;
            }
            let is_ready = |operand: &RegOperand| match def(operand) {
                Some(def) if function[def].block() == Some(self.block) => function[def].is_phi(),
                _ => reaches(operand, self.block),
            };
            if !inst.regs().filter(|it| it.reads()).all(is_ready) {
                return refuse("an operand is not defined on every path to the PHI");
            }
        }
        Ok(())
    }
}
