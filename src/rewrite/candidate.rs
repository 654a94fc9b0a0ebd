//! One way to replace some instructions.

use std::rc::Rc;

use super::Link;
use crate::analysis::values::Id;
use crate::cost::Cost;
use crate::isa::RegClass;
use crate::mir::{Block, Function, Inst, Instruction, Operand, Reg, VReg};

/// An instruction that a candidate would add. Its new registers count on from the function's.
#[derive(Clone)]
pub(super) struct Draft {
    pub inst: Rc<Instruction>,
    /// Its number in the e-graph.
    pub proposal: Inst,
    /// 0 in the old block, and then the number of the new block that holds it.
    pub piece: usize,
}

/// Until they are blocks of the function, pieces are numbered down from the largest block.
pub(super) fn piece_operand(piece: usize) -> Operand {
    Operand::Block(Block(u32::MAX - piece as u32))
}

pub(super) fn piece_of(operand: &Operand) -> Option<usize> {
    operand
        .as_block()
        .filter(|block| block.0 > u32::MAX / 2)
        .map(|block| (u32::MAX - block.0) as usize)
}

/// The first and last instruction of each loop in some code.
pub(super) fn loops(code: &[Draft]) -> impl Iterator<Item = (usize, usize)> {
    code.iter().enumerate().filter(|(_, draft)| !draft.inst.is_phi()).filter_map(|(at, draft)| {
        let target =
            draft.inst.operands.iter().find_map(piece_of).filter(|&it| it <= draft.piece)?;
        Some((code.partition_point(|other| other.piece < target), at))
    })
}

#[derive(Clone)]
pub struct Candidate {
    /// An index into the program's rewrites.
    pub rewrite: usize,
    /// The instructions that go, in block order.
    pub roots: Vec<Inst>,
    /// What a rewrite without roots does in advance, and so makes needless further down.
    pub hoisted: Vec<Inst>,
    /// The first root, or the instruction above which a rewrite without roots inserts.
    pub anchor: Inst,
    pub verdict: Verdict,
    /// The cost model's time for what goes, with its share of what only that needed.
    pub time_before: f64,
    /// The time for what comes.
    pub time_after: f64,
    pub(super) block: Block,
    pub(super) code: Vec<Draft>,
    pub(super) temporaries: Vec<RegClass>,
    pub(super) new_blocks: usize,
    /// Each result of a root, and the new value that it equals.
    pub(super) equalities: Vec<(Id, Id)>,
    /// The code names physical registers that the roots do not, so nothing may move around it.
    pub(super) is_pinned: bool,
    /// One of its roots must go, whatever that costs.
    pub(super) is_required: bool,
    /// Its roots meet as high as they can, or else as low.
    pub(super) goes_high: bool,
    /// What its rule says that its last instruction costs.
    pub(super) stated_cost: Option<i64>,
    /// What extraction maximises.
    pub(super) gain: i64,
}

/// What became of a candidate in its round.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Extraction has not come to it.
    Open,
    Applied,
    /// The rule matched, but its code cannot be written here, for this reason.
    Unbuildable(String),
    /// The rule gave an instruction a number that its field does not hold.
    Unencodable(String),
    /// The code would be no cheaper.
    NoGain,
    /// This chain of dependences leads from one root, through other instructions, to another.
    Blocked(Vec<Link>),
    /// A cheaper set of candidates takes one of its roots.
    Outdone,
    /// It does not fit with what else was applied in this round. The next one looks again.
    Postponed,
    /// It is legal, but its registers would make the function this much worse.
    TooCostly {
        before: Cost,
        after: Cost,
    },
}

impl Candidate {
    /// The numbers of its instructions in the e-graph.
    pub fn proposals(&self) -> impl Iterator<Item = Inst> {
        self.code.iter().map(|draft| draft.proposal)
    }

    pub(super) fn instructions(&self) -> impl Iterator<Item = &Instruction> + Clone {
        self.code.iter().map(|draft| &*draft.inst)
    }

    /// The virtual registers of the function that the code reads.
    pub(super) fn inputs(&self, function: &Function) -> impl Iterator<Item = VReg> {
        let uses = self.instructions().flat_map(Instruction::regs).filter(|it| it.reads());
        uses.filter_map(|it| it.reg.as_virtual()).filter(|reg| reg.index() < function.vreg_count())
    }

    /// Adds the code to a clone of the function that had `known` registers, in no block yet.
    pub(super) fn instantiate(&self, function: &mut Function, known: usize) -> Vec<Inst> {
        let mut fresh: Vec<Option<VReg>> = vec![None; self.temporaries.len()];
        let add = |draft: &Instruction| {
            let mut inst = draft.clone();
            for operand in inst.regs_mut() {
                if let Some(at) =
                    operand.reg.as_virtual().and_then(|it| it.index().checked_sub(known))
                {
                    let reg =
                        fresh[at].get_or_insert_with(|| function.add_vreg(self.temporaries[at]));
                    operand.reg = Reg::Virtual(*reg);
                }
            }
            function.add_inst(inst)
        };
        self.instructions().map(add).collect()
    }
}
