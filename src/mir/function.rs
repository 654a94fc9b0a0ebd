//! One machine function, and the edits that passes make to a clone of it.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use wavelog_grammar::Span;

use super::text::Text;
use super::{
    Block, BlockData, Inst, Instruction, IrFunction, IrModule, LiveIn, Reg, RegOperand, Successor,
    VReg,
};
use crate::isa::{Bank, Flag, LaneMask, PhysReg, Property, RegClass, Target};

#[derive(Clone, Debug)]
pub struct VRegData {
    pub(super) name: VRegName,
    pub(super) class: RegClass,
    /// The class's name in the `registers:` list.
    pub(super) declaration: Option<Span>,
    pub(super) hint: Option<PhysReg>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum VRegName {
    Number(u32),
    Word(Arc<str>),
}

impl VRegData {
    pub fn class(&self) -> RegClass {
        self.class
    }

    /// The register that [`Function::prefer`] has suggested.
    pub fn hint(&self) -> Option<PhysReg> {
        self.hint
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) cpu_is_named: bool,
    /// The bytes of LDS that its launch adds. No file says that, so it is set after reading.
    pub dynamic_lds: u32,
    pub(super) ir: Arc<IrModule>,
    /// The scalars of the header, and those of its `machineFunctionInfo`.
    pub(super) properties: Arc<BTreeMap<String, String>>,
    pub(super) info: Arc<BTreeMap<String, String>>,
    pub(super) text: Text,
    pub(super) layout: Vec<Block>,
    pub(super) blocks: Vec<BlockData>,
    pub(super) insts: Vec<Instruction>,
    pub(super) vregs: Vec<VRegData>,
    pub(super) next_vreg_number: u32,
    pub(super) next_block_number: u32,
}

impl Function {
    /// A function with no blocks yet.
    pub fn new(name: String, target: Target) -> Function {
        Function {
            name,
            target,
            cpu_is_named: true,
            dynamic_lds: 0,
            ir: Arc::default(),
            properties: Arc::default(),
            info: Arc::default(),
            text: Text::default(),
            layout: Vec::new(),
            blocks: Vec::new(),
            insts: Vec::new(),
            vregs: Vec::new(),
            next_vreg_number: 0,
            next_block_number: 0,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The function's name in the input.
    pub fn span(&self) -> Span {
        self.text.name
    }

    /// A stand-in unless [`Function::cpu_is_named`].
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether the file or the caller named a CPU.
    pub fn cpu_is_named(&self) -> bool {
        self.cpu_is_named
    }

    /// The text of the whole file, which spans index.
    pub fn source(&self) -> &str {
        &self.text.source
    }

    /// The embedded IR module; empty if the file has none.
    pub fn ir_module(&self) -> &IrModule {
        &self.ir
    }

    /// This function in the embedded IR module.
    pub fn ir(&self) -> Option<IrFunction<'_>> {
        self.ir.function(&self.name)
    }

    /// A string attribute of the IR function, such as `amdgpu-waves-per-eu`.
    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.ir()?.attribute(key)
    }

    /// A top-level scalar, such as `tracksRegLiveness`.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// A scalar of `machineFunctionInfo`, such as `occupancy`.
    pub fn info(&self, key: &str) -> Option<&str> {
        self.info.get(key).map(String::as_str)
    }

    /// The LDS that is allocated before launch.
    pub fn lds_bytes(&self) -> u32 {
        self.info("ldsSize").and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// The blocks in file order; the first is the entry.
    pub fn layout(&self) -> &[Block] {
        &self.layout
    }

    /// Every listed instruction in file order.
    pub fn insts(&self) -> impl Iterator<Item = Inst> {
        self.layout.iter().flat_map(|&block| self[block].insts.iter().copied())
    }

    /// One more than the largest [`Inst`], for sizing tables.
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn vreg_count(&self) -> usize {
        self.vregs.len()
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self[block].successors.iter().map(|successor| successor.block)
    }

    /// An instruction, then those bundled behind it.
    pub fn bundle(&self, inst: Inst) -> impl Iterator<Item = &Instruction> {
        let first = &self[inst];
        std::iter::once(first).chain(first.bundled.iter().map(|&member| &self[member]))
    }

    /// The register operands of an instruction and of those bundled behind it.
    pub fn regs(&self, inst: Inst) -> impl Iterator<Item = &RegOperand> {
        self.bundle(inst).flat_map(Instruction::regs)
    }

    /// The lanes of its register that an operand names.
    pub fn lanes(&self, operand: &RegOperand) -> LaneMask {
        match (operand.reg, operand.sub) {
            (Reg::None, _) => LaneMask::NONE,
            (_, Some(sub)) => sub.lanes(),
            (Reg::Virtual(reg), None) => self[reg].class.lanes(),
            (Reg::Physical(reg), None) => LaneMask::of_dwords(0, reg.dwords()),
        }
    }

    /// The width of the value that an operand names.
    pub fn bits(&self, operand: &RegOperand) -> u32 {
        match (operand.reg, operand.sub) {
            (Reg::None, _) => 0,
            (_, Some(sub)) => sub.bits(),
            (Reg::Virtual(reg), None) => self[reg].class.bits(),
            (Reg::Physical(reg), None) => reg.bits(),
        }
    }

    pub fn bank(&self, reg: Reg) -> Bank {
        match reg {
            Reg::Virtual(reg) => self[reg].class.bank(),
            Reg::Physical(reg) => reg.bank(),
            Reg::None => Bank::Other,
        }
    }

    /// Whether every virtual register has at most one def, of the whole register, and the header
    /// does not deny it.
    pub fn is_ssa(&self) -> bool {
        let mut defined = vec![false; self.vregs.len()];
        let mut defs = self.insts().flat_map(|inst| self.regs(inst)).filter(|op| op.is_def);
        self.property("isSSA") != Some("false")
            && defs.all(|def| match def.reg {
                Reg::Virtual(reg) => {
                    def.sub.is_none() && !std::mem::replace(&mut defined[reg.index()], true)
                }
                _ => true,
            })
    }

    /// Whether no instruction names a virtual register.
    pub fn is_allocated(&self) -> bool {
        !self.insts().flat_map(|inst| self.regs(inst)).any(|op| op.reg.as_virtual().is_some())
    }

    /// Whether the file says that registers are allocated. A function may also just have no others.
    pub fn is_allocated_late(&self) -> bool {
        self.property("noVRegs") == Some("true")
    }

    /// Whether part of the code may run in whole-quad or whole-wave mode. Until `si-wqm`, which
    /// follows the scheduler, no write of exec shows where.
    pub fn has_helper_lanes(&self) -> bool {
        let asks = |inst: &Instruction| inst.has(Flag::Wqm) || inst.is(Property::NeedsHelperLanes);
        self.attribute("amdgpu-ps-wqm-outputs").is_some()
            || self.insts().flat_map(|inst| self.bundle(inst)).any(asks)
    }
}

/// Edits.
impl Function {
    /// Adds to what [`Function::info`] answers, and not to the text.
    pub fn note(&mut self, key: &str, value: &str) {
        Arc::make_mut(&mut self.info).insert(key.to_owned(), value.to_owned());
    }

    pub fn add_vreg(&mut self, class: RegClass) -> VReg {
        let name = VRegName::Number(self.next_vreg_number);
        self.next_vreg_number += 1;
        self.vregs.push(VRegData { name, class, declaration: None, hint: None });
        VReg::new(self.vregs.len() - 1)
    }

    /// Changes registers' classes wherever the text spells them. It reads the whole function.
    pub fn set_classes(&mut self, classes: &BTreeMap<VReg, RegClass>) {
        for (&reg, &class) in classes {
            self.vregs[reg.index()].class = class;
            if let Some(declaration) = self[reg].declaration {
                self.text.replace(declaration, class.name().to_owned());
            }
        }
        let is_changed = |reg: Reg| reg.as_virtual().is_some_and(|reg| classes.contains_key(&reg));
        for data in &mut self.insts {
            let spells = data.regs().any(|op| op.shows_class && is_changed(op.reg));
            if let (true, Some(written)) = (spells, &mut data.written) {
                written.edited = true;
            }
        }
    }

    /// Gives an instruction, or a copy of one, a new ID. [`Function::set_insts`] places it.
    pub fn add_inst(&mut self, inst: Instruction) -> Inst {
        self.insts.push(Instruction { block: None, written: None, ..inst });
        Inst::new(self.insts.len() - 1)
    }

    /// Opens an instruction for change; it is then printed from the model, not from the input.
    pub fn edit(&mut self, inst: Inst) -> &mut Instruction {
        let data = &mut self.insts[inst.index()];
        if let Some(written) = &mut data.written {
            written.edited = true;
        }
        data
    }

    /// Replaces a block's list: this reorders, inserts, removes and moves between blocks.
    pub fn set_insts(&mut self, block: Block, insts: Vec<Inst>) {
        for inst in std::mem::take(&mut self.blocks[block.index()].insts) {
            if self[inst].block == Some(block) {
                self.place(inst, None);
            }
        }
        for &inst in &insts {
            self.place(inst, Some(block));
        }
        self.blocks[block.index()].insts = insts;
    }

    fn place(&mut self, inst: Inst, block: Option<Block>) {
        self.insts[inst.index()].block = block;
        for index in 0..self[inst].bundled.len() {
            let member = self[inst].bundled[index];
            self.insts[member.index()].block = block;
        }
    }

    /// Adds an empty block. The first is the entry, and [`Function::lay_out`] places the others.
    pub fn add_block(&mut self) -> Block {
        if self.blocks.is_empty() {
            self.layout.push(Block::new(0));
        }
        self.blocks.push(BlockData { number: self.next_block_number, ..BlockData::default() });
        self.next_block_number += 1;
        Block::new(self.blocks.len() - 1)
    }

    /// Puts new blocks right after old ones, all at once, as each insertion would move the rest.
    pub fn lay_out(&mut self, followers: &BTreeMap<Block, Vec<Block>>) {
        for block in std::mem::take(&mut self.layout) {
            self.layout.push(block);
            self.layout.extend(followers.get(&block).into_iter().flatten());
        }
    }

    pub fn set_successors(&mut self, block: Block, successors: Vec<Successor>) {
        self.edit_lists(block).successors = successors;
    }

    pub fn set_live_ins(&mut self, block: Block, live_ins: Vec<LiveIn>) {
        self.edit_lists(block).live_ins = live_ins;
    }

    fn edit_lists(&mut self, block: Block) -> &mut BlockData {
        let data = &mut self.blocks[block.index()];
        if let Some(written) = &mut data.written {
            written.lists_edited = true;
        }
        data
    }
}

impl Index<Inst> for Function {
    type Output = Instruction;

    fn index(&self, inst: Inst) -> &Instruction {
        &self.insts[inst.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }
}

impl Index<VReg> for Function {
    type Output = VRegData;

    fn index(&self, reg: VReg) -> &VRegData {
        &self.vregs[reg.index()]
    }
}
