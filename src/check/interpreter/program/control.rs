//! Blocks, PHIs, branches and the structured control-flow pseudos.
//!
//! A PHI gets a second register. Each predecessor copies its input there under its own exec, so
//! every lane keeps the value from the path that it took, and the PHI's block copies it back.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, Walker};

use super::decode::{Decoder, Unsupported, role};
use super::place::SCC;
use super::{Action, BlockCode, Place, Source};
use crate::isa::Flag;
use crate::isa::meaning::{Role, Tested};
use crate::mir::{Block, Function, Inst, Instruction, Operand};

#[derive(Clone, Copy)]
struct PhiCopy {
    phi: Inst,
    to: Place,
    from: Source,
}

/// The copies at a block's start, and those at its end for its successors' PHIs.
#[derive(Clone, Default)]
struct PhiCopies {
    entry: Vec<PhiCopy>,
    exit: Vec<PhiCopy>,
}

impl Decoder<'_> {
    pub fn blocks(&mut self) -> Result<Vec<BlockCode>, Unsupported> {
        let function = self.function;
        let successors: Vec<Vec<usize>> = (function.layout().iter())
            .map(|&block| function.successors(block).map(|it| self.positions[it.index()]).collect())
            .collect();
        let (reachable, heads_loop) = shape(&successors);
        let copies = self.phi_copies();
        let mut blocks = Vec::new();
        for (position, (&block, successors)) in function.layout().iter().zip(successors).enumerate()
        {
            let start = self.ops.len();
            let mut insts = Vec::new();
            for &inst in function[block].insts() {
                insts.push(inst);
                insts.extend(&function[inst].bundled);
            }
            let any = |wanted| insts.iter().any(|&inst| role(&function[inst]) == wanted);
            self.in_waterfall = successors.contains(&position)
                && any(Role::ReadFirstLane)
                && any(Role::AndSaveExec);
            self.block(&insts, &copies[position], heads_loop[position])?;
            let next = Some(position + 1).filter(|next| successors.contains(next));
            self.current = None;
            if next.is_none() {
                self.end_without_return();
            }
            let (ops, reachable) = (start..self.ops.len(), reachable[position]);
            blocks.push(BlockCode { block, ops, successors, next, reachable });
        }
        Ok(blocks)
    }

    fn phi_copies(&mut self) -> Vec<PhiCopies> {
        let function = self.function;
        let mut copies = vec![PhiCopies::default(); function.layout().len()];
        for (position, &block) in function.layout().iter().enumerate() {
            for &phi in function[block].insts().iter().filter(|&&inst| function[inst].is_phi()) {
                let Some(to) = self.place_at(&function[phi], 0) else { continue };
                let waiting = Place { half: to.half, ..self.slots.fresh(to.vector, to.dwords) };
                copies[position].entry.push(PhiCopy { phi, to, from: waiting.into() });
                for (&input, predecessor) in function[phi].phi_inputs() {
                    let copy = PhiCopy { phi, to: waiting, from: self.source(&input.into()) };
                    copies[self.positions[predecessor.index()]].exit.push(copy);
                }
            }
        }
        copies
    }

    fn block(
        &mut self,
        insts: &[Inst],
        copies: &PhiCopies,
        heads_loop: bool,
    ) -> Result<(), Unsupported> {
        let function = self.function;
        for &PhiCopy { phi, to, from } in &copies.entry {
            self.current = Some(phi);
            // Lanes that have left a loop keep the values of their last iteration. Elsewhere,
            // the lanes that are about to be turned on again need theirs.
            self.emit(Action::Move { to, from, all_lanes: !heads_loop });
        }
        let joined = self.join_for_else(insts);
        let body = insts.iter().take_while(|&&inst| !function[inst].has(Flag::Terminator)).count();
        for (at, &inst) in insts.iter().enumerate() {
            if at == body {
                self.copy_for_phis(&copies.exit, true);
            }
            let data = &function[inst];
            self.current = Some(inst);
            let target = data.operands.iter().find_map(Operand::as_block);
            if data.is_phi() || self.masks(data, joined).is_some() && target.is_none() {
                continue;
            }
            match target {
                Some(target) => {
                    // A terminator may define a scalar input.
                    self.copy_for_phis(&copies.exit, false);
                    self.current = Some(inst);
                    self.branch(data, self.positions[target.index()]).ok_or(Unsupported(inst))?;
                }
                None if data.has(Flag::IndirectBranch) && !data.has(Flag::Return) => {
                    // A far jump says where it goes only in its block's list of successors.
                    let mut successors =
                        data.block().into_iter().flat_map(|it| function.successors(it));
                    let (Some(to), None, true) =
                        (successors.next(), successors.next(), self.semantics.is_lowering)
                    else {
                        return Err(Unsupported(inst));
                    };
                    let target = self.positions[to.index()];
                    self.emit(Action::Branch {
                        test: Source::ZERO,
                        if_zero: true,
                        target,
                        site: None,
                    });
                }
                None => self.instruction(data),
            }
        }
        if body == insts.len() {
            self.copy_for_phis(&copies.exit, true);
        }
        self.copy_for_phis(&copies.exit, false);
        Ok(())
    }

    fn copy_for_phis(&mut self, copies: &[PhiCopy], vector: bool) {
        for copy in copies.iter().filter(|copy| copy.to.vector == vector) {
            self.current = Some(copy.phi);
            self.emit_move(copy.to, copy.from);
        }
    }

    /// A block that ends in `SI_ELSE` runs with the lanes of both sides. Returns where the
    /// lanes of the first side are saved.
    fn join_for_else(&mut self, insts: &[Inst]) -> Option<Place> {
        let function = self.function;
        let &inst = insts.iter().rfind(|&&inst| function[inst].name() == "SI_ELSE")?;
        if self.semantics.layout_order {
            return None;
        }
        self.current = Some(inst);
        let (exec, saved) = (self.slots.exec(), self.slots.fresh_mask());
        let waiting = self.source_at(&function[inst], 1)?;
        self.emit_move(saved, exec);
        self.emit_mask("OR", exec, exec, waiting);
        Some(saved)
    }

    /// What a control-flow pseudo does to exec and to its result.
    fn masks(&mut self, inst: &Instruction, joined: Option<Place>) -> Option<()> {
        let exec = self.slots.exec();
        let spare = self.temporary(false, exec.dwords, 0);
        let in_layout_order = self.semantics.layout_order;
        match inst.name() {
            "SI_IF" | "SI_ELSE" if in_layout_order => {
                let (saved, stay) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                self.emit_move(spare, stay);
                self.emit_mask("ANDN2", saved, exec, spare);
            }
            "SI_LOOP" if in_layout_order => {
                let done = self.source_at(inst, 0)?;
                self.emit_move(spare, done);
            }
            "SI_END_CF" if in_layout_order => {}
            "SI_IF" => {
                let (saved, condition) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                self.emit_mask("AND", spare, exec, condition);
                self.emit_mask("XOR", saved, exec, spare);
                self.emit_move(exec, spare);
            }
            "SI_ELSE" => {
                let saved = self.place_at(inst, 0)?;
                self.emit_mask("AND", saved, exec, joined?);
                self.emit_mask("XOR", exec, exec, saved);
            }
            "SI_IF_BREAK" => {
                let (done, condition) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                let earlier = self.source_at(inst, 2)?;
                self.emit_mask("AND", spare, exec, condition);
                self.emit_mask("OR", done, spare, earlier);
            }
            name @ ("SI_LOOP" | "SI_END_CF") => {
                let lanes = self.source_at(inst, 0)?;
                self.emit_mask(if name == "SI_LOOP" { "ANDN2" } else { "OR" }, exec, exec, lanes);
            }
            _ => return None,
        }
        self.clobber(inst);
        Some(())
    }

    fn branch(&mut self, inst: &Instruction, target: usize) -> Option<()> {
        let (exec, vcc, scc) = (self.slots.exec(), self.slots.vcc(), Place::scalar(SCC, 1));
        let Role::Branch { on, if_zero } = role(inst) else { return None };
        if self.semantics.layout_order && matches!(inst.name(), "SI_IF" | "SI_ELSE" | "SI_LOOP") {
            let stay = self.temporary(false, exec.dwords, 0).into();
            self.emit(Action::Split { stay, target });
            return Some(());
        }
        let test = match on {
            Tested::Zero => Source::ZERO,
            Tested::Undefined => Source::Undefined,
            Tested::Exec => exec.into(),
            Tested::Scc => scc.into(),
            Tested::Vcc => vcc.into(),
        };
        // A trap that is always taken would hide the rest of the function.
        let is_steered =
            |&place: &Place| place != exec || halts(self.function, self.function.layout()[target]);
        let site = test.place().filter(is_steered).map(|_| self.next_site());
        self.emit(Action::Branch { test, if_zero, target, site });
        Some(())
    }
}

/// Whether the wave stops for good in a block or in its only successor, as after a trap on gfx11.
pub(super) fn halts(function: &Function, block: Block) -> bool {
    let only_successor = |block| {
        let mut successors = function.successors(block);
        successors.next().filter(|_| successors.next().is_none())
    };
    only_successor(block).is_some_and(|last| {
        only_successor(last) == Some(last)
            && function[last].insts().iter().any(|&it| role(&function[it]) == Role::Halt)
    })
}

/// For each block, whether the entry reaches it, and whether an edge leads back to it.
fn shape(successors: &[Vec<usize>]) -> (Vec<bool>, Vec<bool>) {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = successors.iter().map(|_| graph.add_node(())).collect();
    for (from, targets) in successors.iter().enumerate() {
        graph.extend_with_edges(targets.iter().map(|&to| (nodes[from], nodes[to])));
    }
    let mut finished = vec![false; nodes.len()];
    let mut heads_loop = vec![false; nodes.len()];
    for node in nodes.first().into_iter().flat_map(|&it| DfsPostOrder::new(&graph, it).iter(&graph))
    {
        for &to in &successors[node.index()] {
            heads_loop[to] |= !finished[to];
        }
        finished[node.index()] = true;
    }
    (finished, heads_loop)
}

/// Whether an `SI_IF` skips to a block that does vector work and never turns lanes back on. That
/// is an else side with no flow block, which has a meaning only when blocks run in layout order.
pub fn has_bare_else(function: &Function) -> bool {
    let branches =
        function.insts().map(|inst| &function[inst]).filter(|inst| inst.name() == "SI_IF");
    branches.filter_map(|inst| inst.operands.iter().find_map(Operand::as_block)).any(|target| {
        let mut insts = function[target].insts().iter().map(|&inst| &function[inst]);
        let names_exec = |inst: &Instruction, as_def: bool| {
            inst.regs().any(|it| it.is_def == as_def && it.reg.is_exec())
        };
        let restores = |inst: &Instruction| {
            matches!(inst.name(), "SI_END_CF" | "SI_ELSE")
                || inst.name() != "SI_IF" && names_exec(inst, true)
        };
        !insts.clone().any(restores) && insts.any(|inst| names_exec(inst, false))
    })
}
