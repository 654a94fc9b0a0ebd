//! Puts instructions into the e-graph.

use egg::Id;
use rustc_hash::FxHashMap;

use super::node::{Graph, Kind, Node};
use super::shortcuts::is_float;
use super::{Dwords, Mode, Shortcuts, Values};
use crate::analysis::Structure;
use crate::isa::{Flag, PhysReg, Property, Target};
use crate::mir::{
    Block, Function, Inst, Instruction, Layout, Operand, Reg, RegOperand, clobbers_registers,
};

impl Values {
    /// The graph of a function, not yet closed under congruence. With it comes, by instruction,
    /// whether the shortcuts have left nothing for an equality to say of it.
    pub fn new(
        layout: &Layout<'_>,
        structure: &Structure,
        mode: Mode,
        shortcuts: Option<Shortcuts>,
    ) -> (Values, Vec<bool>) {
        let function = layout.function;
        let mut graph = Graph::default();
        if mode.explains {
            graph = graph.with_explanations_enabled().without_explanation_length_optimization();
        }
        let count = function.inst_count();
        let (extents, floating) = (vec![0..0; count], vec![None; count]);
        let values =
            Values { graph, mode, first_proposal: count, extents, floating, ..Values::default() };
        let mut builder = Builder {
            layout,
            structure,
            function,
            shortcuts: shortcuts.filter(|_| structure.is_structured),
            is_settled: vec![false; count],
            exits: FxHashMap::default(),
            values,
            fixed: vec![None; function.vreg_count()],
            scalars: FxHashMap::default(),
            vectors: FxHashMap::default(),
        };
        let mut is_done = vec![false; function.block_count()];
        for &block in layout.cfg().reverse_postorder().iter().chain(function.layout()) {
            if !std::mem::replace(&mut is_done[block.index()], true) {
                builder.add_block(block);
            }
        }
        layout
            .code()
            .filter(|&inst| function[inst].is_phi())
            .for_each(|phi| builder.add_phi_inputs(phi));
        (builder.values, builder.is_settled)
    }

    /// Adds an instruction that a rewrite proposes, given the values that it reads and the widths
    /// of its results, each by operand. Returns its number.
    pub fn propose(&mut self, inst: &Instruction, reads: &[Option<Id>], widths: &[u32]) -> Inst {
        let id = Inst::new(self.extents.len());
        self.extents.push(0..0);
        self.add(id, inst, reads, widths, false);
        id
    }

    /// The values of an instruction's explicit results are added to `reads`, and all are recorded.
    fn add(
        &mut self,
        id: Inst,
        inst: &Instruction,
        reads: &[Option<Id>],
        widths: &[u32],
        shared: bool,
    ) {
        let start = self.operands.len();
        self.operands.extend(reads);
        self.extents[id.index()] = start as u32..self.operands.len() as u32;
        if widths.is_empty() {
            return;
        }
        let mut children: Dwords = reads.iter().flatten().copied().collect();
        let serial = if shared { 0 } else { self.serial() };
        if has_promise(inst) {
            children.push(self.number(1, 32));
        }
        let operation = match inst.opcode {
            Some(opcode) => {
                self.graph.add(Node { kind: Kind::Operation(opcode, serial), children })
            }
            None => self.unknown(),
        };
        if id.index() >= self.first_proposal {
            self.proposed.insert(id, operation);
        }
        let mut outputs = 0;
        for (index, &bits) in widths.iter().enumerate() {
            let mut output = || {
                outputs += 1;
                self.graph.add(Node::new(Kind::Output(outputs - 1), &[operation]))
            };
            let dwords: Dwords = match widths {
                [32] => smallvec::smallvec![operation],
                _ => (0..bits.div_ceil(32).max(1)).map(|_| output()).collect(),
            };
            let whole = self.tuple(&dwords);
            let value = if bits == 16 { self.half(whole, false) } else { whole };
            self.operands[start + index] = Some(value);
            self.results.push((id, value));
            if let Some(producers) = self.producers.get_mut() {
                producers.entry(self.graph.find(value)).or_default().push(id);
            }
        }
    }

    /// Records an instruction whose first result is known. Any others are ones that nothing reads.
    fn add_known(&mut self, id: Inst, first: Id, reads: &[Option<Id>], widths: &[u32]) {
        let start = self.operands.len();
        self.operands.extend(reads);
        self.extents[id.index()] = start as u32..self.operands.len() as u32;
        for (index, &bits) in widths.iter().enumerate() {
            let value = if index == 0 { first } else { self.opaque(bits) };
            self.operands[start + index] = Some(value);
            self.results.push((id, value));
        }
    }

    fn half(&mut self, dword: Id, high: bool) -> Id {
        self.graph.add(Node::new(Kind::Half { high }, &[dword]))
    }

    /// The value of an operand that is no register.
    pub fn literal(&mut self, target: &Target, inst: &Instruction, index: usize) -> Option<Id> {
        Some(match inst.operands.get(index)? {
            Operand::Reg(_) => return None,
            &Operand::Imm(value) => {
                let class = inst.opcode.and_then(|opcode| target.operand_class(opcode, index));
                // A pseudo's operand has no class to tell its width.
                let is_wide = class.map_or(
                    i32::try_from(value).is_err() || index == 1 && inst.is(Property::Bits64),
                    |class| class.bits() > 32,
                );
                self.number(value, if is_wide { 64 } else { 32 })
            }
            other => match self.symbolic.get(other) {
                Some(&value) => value,
                None => {
                    let value = self.unknown();
                    self.symbolic.insert(other.clone(), value);
                    value
                }
            },
        })
    }
}

/// One dword of a register.
type Slot = (Reg, u32);

struct Builder<'a> {
    layout: &'a Layout<'a>,
    structure: &'a Structure,
    function: &'a Function,
    values: Values,
    shortcuts: Option<Shortcuts>,
    is_settled: Vec<bool>,
    /// The value of each register that has one def, and that def's block.
    fixed: Vec<Option<(Id, Block)>>,
    /// What such a register holds after the divergent loop with this header.
    exits: FxHashMap<(Reg, Block), Id>,
    /// What the other registers hold at this point of the block.
    scalars: FxHashMap<Slot, Id>,
    /// Forgotten when exec changes, as a write leaves the inactive lanes as they were.
    vectors: FxHashMap<Slot, Id>,
}

impl Builder<'_> {
    fn add_block(&mut self, block: Block) {
        let function = self.function;
        self.scalars.clear();
        self.vectors.clear();
        let (mut reads, mut widths) = (Vec::new(), Vec::new());
        for &id in function[block].insts().iter().filter(|&&id| !function[id].is_debug()) {
            let inst = &function[id];
            reads.clear();
            for (index, operand) in inst.operands.iter().enumerate() {
                reads.push(match operand {
                    Operand::Reg(reg) if reg.is_def || inst.is_phi() => None,
                    Operand::Reg(reg) => Some(self.read(reg, block, false)),
                    _ => self.values.literal(function.target(), inst, index),
                });
            }
            widths.clear();
            widths.extend(inst.results().map(|result| function.bits(result)));
            self.add_instruction(id, &reads, &widths);
            let is_bundle = !inst.bundled.is_empty();
            for (index, operand) in
                function.regs(id).enumerate().filter(|(_, it)| it.is_def && !inst.restores(it))
            {
                let value =
                    self.values.operand(id, index).filter(|_| index < widths.len() && !is_bundle);
                self.write(operand, value, block);
            }
            if function.bundle(id).any(clobbers_registers) {
                self.scalars.clear();
                self.vectors.clear();
            }
        }
    }

    fn add_instruction(&mut self, id: Inst, reads: &[Option<Id>], widths: &[u32]) {
        let (inst, values) = (&self.function[id], &mut self.values);
        if let Some(value) =
            self.shortcuts.and_then(|it| it.result(values, self.function, id, reads))
        {
            self.is_settled[id.index()] = true;
            return values.add_known(id, value, reads, widths);
        }
        let is_bare = self.shortcuts.is_some() && is_float(inst);
        self.is_settled[id.index()] = is_bare;
        if !is_bare {
            reads.iter().flatten().for_each(|&value| values.add_dwords(value));
        }
        let node = values.floating_node(self.layout, self.structure, id, reads);
        let is_apart = has_promise(inst) && !values.mode.has_identities;
        let first = match (node.clone().filter(|_| !is_apart), inst.opcode) {
            (Some(node), _) if is_bare => Some(values.add_bare_node(node)),
            (Some(node), _) => Some(values.add_node(node)),
            (None, Some(opcode)) if is_bare && widths == [64] => {
                let serial = if is_function_of_operands(inst) { 0 } else { values.serial() };
                let children = reads.iter().flatten().copied().collect();
                Some(values.graph.add(Node { kind: Kind::WideOperation(opcode, serial), children }))
            }
            _ => None,
        };
        match first {
            Some(first) => values.add_known(id, first, reads, widths),
            None => values.add(id, inst, reads, widths, is_function_of_operands(inst)),
        }
        let Some(value) = values.operands.get(values.extents[id.index()].start as usize) else {
            return;
        };
        if let Some(value) = value.filter(|_| node.is_some() || inst.is_phi() && widths[0] >= 32) {
            values.floating[id.index()] = node.is_some().then_some(values.definitions.len() as u32);
            values.definitions.push((id, node, value));
        }
        if values.mode.has_identities && self.structure.is_structured {
            values.add_wide_sum(self.layout, self.structure, id);
        }
    }

    /// The value of a register with one def, as the block `reader` sees it.
    fn seen_from(&mut self, reg: Reg, (value, home): (Id, Block), reader: Block) -> Id {
        let Some(header) = self.structure.divergent_exit(self.layout, home, reader) else {
            return value;
        };
        let values = &mut self.values;
        *self.exits.entry((reg, header)).or_insert_with(|| {
            values.add_dwords(value);
            let is_half = values.bits(value) < 32;
            let inside =
                if is_half { smallvec::smallvec![values.unknown()] } else { values.dwords(value) };
            let exit = |dword| {
                let serial = values.serial();
                values.graph.add(Node::new(Kind::Exit(serial), &[dword]))
            };
            let dwords: Dwords = inside.into_iter().map(exit).collect();
            let whole = values.tuple(&dwords);
            let after = if is_half { values.half(whole, false) } else { whole };
            values.exits.extend(reg.as_virtual().map(|reg| (reg, after)));
            after
        })
    }

    /// An input may come from a block further down, so these wait until all results are known.
    fn add_phi_inputs(&mut self, phi: Inst) {
        let start = self.values.extents[phi.index()].start as usize;
        let Some(block) = self.function[phi].block() else { return };
        for (index, operand) in self.function[phi].operands.iter().enumerate() {
            if let Some(input) = operand.as_reg().filter(|it| !it.is_def) {
                let value = self.read(input, block, true);
                self.values.add_dwords(value);
                self.values.operands[start + index] = Some(value);
            }
        }
    }

    /// A PHI's input is read on the way into `block`.
    fn read(&mut self, operand: &RegOperand, block: Block, is_phi: bool) -> Id {
        let bits = self.function.bits(operand);
        let offset = operand.sub.map_or(0, |sub| sub.offset_bits());
        let (first, count) = (offset as usize / 32, bits.div_ceil(32).max(1) as usize);
        let reaches = |&(_, home): &(Id, Block)| is_phi || self.layout.cfg().dominates(home, block);
        let fixed =
            operand.reg.as_virtual().and_then(|reg| self.fixed[reg.index()]).filter(reaches);
        let known = match fixed.map(|def| self.seen_from(operand.reg, def, block)) {
            _ if operand.undef => None,
            Some(value) if operand.sub.is_none() => return value,
            Some(value) => self.values.piece(value, first, count),
            None if is_phi => None,
            None => {
                let dwords: Dwords =
                    self.function.dwords(operand).into_iter().map(|slot| self.held(slot)).collect();
                Some(self.values.tuple(&dwords))
            }
        };
        let whole = known.unwrap_or_else(|| self.values.opaque(bits));
        let is_high = |reg: PhysReg| reg.name().ends_with("hi16");
        let high = !offset.is_multiple_of(32)
            || bits == 16 && operand.reg.as_physical().is_some_and(is_high);
        if bits == 16 { self.values.half(whole, high) } else { whole }
    }

    fn held(&mut self, slot: Slot) -> Id {
        let map = if self.function.bank(slot.0).is_vector() {
            &mut self.vectors
        } else {
            &mut self.scalars
        };
        *map.entry(slot).or_insert_with(|| match slot.0 {
            Reg::Physical(reg) if reg.name().starts_with("sgpr_null") => self.values.number(0, 32),
            _ => self.values.unknown(),
        })
    }

    fn write(&mut self, operand: &RegOperand, value: Option<Id>, block: Block) {
        if let (Reg::Virtual(reg), Some(value)) = (operand.reg, value)
            && self.layout.only_def(reg).is_some()
        {
            self.fixed[reg.index()] = Some((value, block));
            return;
        }
        value.into_iter().for_each(|value| self.values.add_dwords(value));
        let is_whole = self.function.bits(operand) >= 32
            && !operand.reg.as_physical().is_some_and(PhysReg::is_constant);
        let dwords =
            value.filter(|_| is_whole).map(|value| self.values.dwords(value)).unwrap_or_default();
        let slots = self.function.dwords(operand);
        let map = if self.function.bank(operand.reg).is_vector() {
            &mut self.vectors
        } else {
            &mut self.scalars
        };
        for (index, slot) in slots.into_iter().enumerate() {
            match dwords.get(index) {
                Some(&dword) => map.insert(slot, dword),
                None => map.remove(&slot),
            };
        }
        if operand.reg.is_exec() {
            self.vectors.clear();
        }
    }
}

/// A sum that may wrap must not inherit the promise of one that does not.
fn has_promise(inst: &Instruction) -> bool {
    inst.has_flag("nuw") || inst.has_flag("disjoint")
}

/// Whether two such instructions with equal operands have equal results. Copies and the like do
/// not say in their operands what exec and the width are, so the equalities deal with them.
fn is_function_of_operands(inst: &Instruction) -> bool {
    (inst.has(Flag::Salu) || inst.has(Flag::Valu))
        && inst.is_pure()
        && !inst.has(Flag::Convergent)
        && !inst.is(Property::HiddenInput)
}
