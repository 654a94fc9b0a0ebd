//! Reads a function as steps.

use rustc_hash::FxHashMap;

use super::{Code, Form, Piece, Register, Source, Step};
use crate::analysis::Facts;
use crate::isa::Flag;
use crate::mir::{Inst, Instruction, Reg, RegOperand};
use crate::rewrite::extract::order::{Line, Place, is_scc, is_vcc};
use crate::rewrite::extract::pressure::Profile;
use crate::rewrite::extract::prices::Prices;

impl<'c> Code<'c> {
    pub fn new(facts: &'c Facts<'c>) -> Code<'c> {
        let (function, line) = (facts.function(), Line::new(facts));
        let register = |index| Register {
            class: Some(function[crate::mir::VReg::new(index)].class()),
            ..Register::default()
        };
        let mut code = Code {
            prices: Prices::new(facts),
            steps: Vec::with_capacity(line.insts.len()),
            is_live: Vec::new(),
            registers: (0..function.vreg_count()).map(register).collect(),
            occupants: vec![None; line.insts.len()],
            new_holders: FxHashMap::default(),
            adopted: Vec::new(),
            profile: Profile::new(0, std::iter::empty()),
            time: 0.0,
            holding: 0.0,
            log: Vec::new(),
            stale: Vec::new(),
            suspects: Vec::new(),
            line,
        };
        code.read_function();
        code.stale.clear();
        for reg in 0..code.registers.len() {
            (code.registers[reg].range, code.registers[reg].is_stale) = (code.range(reg), false);
        }
        let intervals = (0..code.registers.len())
            .filter_map(|reg| Some((code.file(reg)?, &code.registers[reg].range)));
        let intervals = intervals.flat_map(|(file, range)| range.iter().map(move |&it| (file, it)));
        code.profile = Profile::new(2 * code.line.insts.len(), intervals);
        code.prices.set_peak(code.profile.peak());
        for step in &mut code.steps {
            let operand = |it: &RegOperand| (function.bank(it.reg), function.bits(it).div_ceil(32));
            step.price = code.prices.of_instruction(&function[step.origin], operand);
        }
        code.suspects.clear();
        code.log.clear();
        code
    }

    fn read_function(&mut self) {
        let (function, layout) = (self.line.facts.function(), self.line.facts.layout());
        let mut scc = None;
        for index in 0..self.line.insts.len() {
            let Some(origin) = self.line.insts[index] else {
                scc = None;
                continue;
            };
            let place = Place::own(index as u32);
            let mut step = self.step_of(function.regs(origin), origin, place);
            step.is_pure = self.is_pure(&function[origin]);
            for operand in function.regs(origin).filter(|it| it.is_def) {
                let Some(reg) = operand.reg.as_virtual() else { continue };
                let register = &mut self.registers[reg.index()];
                register.is_early_clobber = operand.early_clobber;
                if layout.only_def(reg).is_none() {
                    register.rewritten.get_or_insert((place, 0)).1 = place.slot();
                }
            }
            if function.regs(origin).any(|it| is_scc(it) && it.reads()) {
                step.sources
                    .extend(scc.map(|reg| Source::Piece(Piece { reg, first: 0, dwords: 1 })));
            }
            if function.regs(origin).any(|it| is_scc(it) && it.is_def) {
                scc = Some(self.add_register(None));
                step.results.extend(scc);
            }
            self.add(step);
        }
    }

    /// A step with the virtual registers among these operands.
    pub fn step_of<'o>(
        &self,
        operands: impl Iterator<Item = &'o RegOperand>,
        origin: Inst,
        place: Place,
    ) -> Step {
        let (results, sources) = Default::default();
        let mut step =
            Step { form: Form::Input, origin, place, results, sources, price: 0.0, is_pure: false };
        for operand in operands {
            let Some(reg) = operand.reg.as_virtual().map(|it| it.index()) else { continue };
            match operand.sub {
                _ if operand.is_def => step.results.push(reg),
                _ if !operand.reads() => {}
                Some(sub) => {
                    let (first, dwords) = (sub.offset_bits() / 32, sub.bits().div_ceil(32));
                    step.sources.push(Source::Piece(Piece {
                        reg,
                        first: first as u8,
                        dwords: dwords as u8,
                    }));
                }
                None => step.sources.push(Source::Piece(self.whole(reg))),
            }
        }
        step
    }

    fn is_pure(&self, inst: &Instruction) -> bool {
        let is_followed = |it: &RegOperand| {
            matches!(it.reg, Reg::Virtual(_))
                || is_scc(it) && (it.dead || !self.line.scc_crosses_blocks)
                || it.dead && is_vcc(it)
        };
        let mut defs = inst.regs().filter(|it| it.is_def).peekable();
        inst.is_pure()
            && !inst.has(Flag::Convergent)
            && defs.peek().is_some()
            && defs.all(is_followed)
    }
}
