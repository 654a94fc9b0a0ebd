//! Turns the steps back into a function. An instruction that no step changed keeps its text.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Context;
use super::code::{Code, Form, Piece, RegId, Source, Step};
use crate::isa::{Bank, Basics, Flag, Opcode, RegClass, SubReg};
use crate::mir::{Function, Inst, Instruction, Operand, Reg, RegOperand, VReg};
use crate::rewrite::tidy::Tidy;

/// The one flag that promises nothing about a result.
const QUIET: &str = "nofpexcept";

struct Writer<'w> {
    code: &'w Code<'w>,
    context: &'w Context<'w>,
    old: &'w Function,
    function: Function,
    new_registers: FxHashMap<RegId, VReg>,
    tidy: Tidy,
}

pub(super) fn write<'w>(
    code: &'w Code<'w>,
    context: &'w Context<'w>,
    kept: &FxHashSet<Inst>,
) -> Option<Function> {
    let old = code.function();
    let (new_registers, tidy) = Default::default();
    let mut writer = Writer { code, context, old, function: old.clone(), new_registers, tidy };
    let mut steps: Vec<&Step> =
        code.steps.iter().zip(&code.is_live).filter(|it| *it.1).map(|it| it.0).collect();
    steps.sort_by_key(|step| step.place);
    let mut by_index = vec![Vec::new(); code.line.insts.len()];
    for step in steps {
        by_index[step.place.index as usize].extend(writer.instructions(step)?);
    }
    for &block in old.layout() {
        let mut insts = Vec::with_capacity(old[block].insts().len());
        for &inst in old[block].insts() {
            if old[inst].is_debug() {
                insts.push(inst);
                continue;
            }
            let own = &by_index[code.line.index(inst) as usize];
            if !own.contains(&inst) {
                writer.tidy.removed(old, inst);
            }
            insts.extend(own);
        }
        insts.extend(&by_index[code.line.bottom(block).index as usize]);
        if insts != old[block].insts() {
            writer.function.set_insts(block, insts);
        }
    }
    writer.drop_promises();
    let Writer { mut function, tidy, .. } = writer;
    tidy.finish(&mut function, kept);
    Some(function)
}

impl Writer<'_> {
    fn register(&mut self, reg: RegId) -> Option<VReg> {
        if reg < self.old.vreg_count() {
            return Some(VReg::new(reg));
        }
        let class = self.code.registers[reg].class?;
        Some(*self.new_registers.entry(reg).or_insert_with(|| self.function.add_vreg(class)))
    }

    fn read(&mut self, piece: Piece) -> Option<RegOperand> {
        let sub = SubReg::of_dwords(piece.first.into(), piece.dwords.into());
        let sub = sub.filter(|_| piece != self.code.whole(piece.reg));
        Some(RegOperand::read(self.register(piece.reg)?).with_sub(sub))
    }

    fn operand(&mut self, source: Source) -> Option<Operand> {
        match source {
            Source::Number(number) => Some(Operand::Imm(number)),
            Source::Piece(piece) => self.read(piece).map(Operand::Reg),
            Source::Undefined => None,
        }
    }

    fn instructions(&mut self, step: &Step) -> Option<Vec<Inst>> {
        if step.form == Form::Input {
            return self.input(step).map(|inst| vec![inst]);
        }
        let basics = Basics::get();
        let result =
            step.results.first().and_then(|&reg| self.register(reg)).map(RegOperand::write);
        let mut operands: Vec<Operand> =
            step.sources.iter().filter_map(|&it| self.operand(it)).collect();
        let with_result =
            |operands: Vec<Operand>| result.map(Operand::Reg).into_iter().chain(operands).collect();
        let mut code = match step.form {
            Form::Operation(opcode) => match opcode.halves() {
                Some(halves) => self.wide_sum(halves, result?, &operands)?,
                None => vec![self.operation(
                    self.context.signature(opcode)?.encoding,
                    result?,
                    operands,
                )?],
            },
            Form::Access(opcode) => {
                let (origin, own) = (&self.old[step.origin], self.old[step.origin].opcode?.info());
                let results = origin.operands[..own.defs].iter().cloned();
                let implicit = origin.operands[own.operands.len()..].iter().cloned();
                let mut inst =
                    Instruction::new(opcode, results.chain(operands).chain(implicit).collect());
                (inst.flags, inst.memory) = (origin.flags.clone(), origin.memory.clone());
                inst.attachments.clone_from(&origin.attachments);
                vec![inst]
            }
            Form::Copy => vec![Instruction::new(basics.copy, with_result(operands))],
            Form::Tuple => {
                if let Some(missing) = step.sources.iter().position(|&it| it == Source::Undefined) {
                    operands.insert(
                        missing,
                        RegOperand { undef: true, ..*operands[0].as_reg()? }.into(),
                    );
                }
                vec![tuple(result?, operands)?]
            }
            Form::Phi(blocks) => {
                let inputs = operands
                    .into_iter()
                    .zip(blocks)
                    .flat_map(|(it, from)| [it, Operand::Block(from)]);
                vec![Instruction::new(basics.phi, with_result(inputs.collect()))]
            }
            Form::Input | Form::Proposed => return None,
        };
        let origin = &self.old[step.origin];
        let is_quiet = origin.has_flag(QUIET) || !origin.has(Flag::MayRaiseFpException);
        for inst in &mut code {
            inst.origins.clone_from(&origin.origins);
            if inst.attachments.is_empty() && !inst.is_phi() {
                let location =
                    origin.attachments.iter().find(|it| it.starts_with("debug-location"));
                inst.attachments.extend(location.cloned());
            }
            if is_quiet && inst.has(Flag::MayRaiseFpException) {
                inst.flags.push(QUIET);
            }
        }
        let added: Vec<Inst> = code.into_iter().map(|inst| self.function.add_inst(inst)).collect();
        added.iter().for_each(|&inst| self.tidy.placed(&self.function, inst));
        Some(added)
    }

    /// An instruction of the input, which may have moved, read other registers, or be a second copy.
    fn input(&mut self, step: &Step) -> Option<Inst> {
        let origin = &self.old[step.origin];
        let (mut results, mut pieces) = (step.results.iter(), step.pieces());
        let mut renamed = Vec::new();
        for (at, operand) in
            origin.regs().enumerate().filter(|(_, it)| it.reg.as_virtual().is_some())
        {
            let reg = match operand.is_def {
                true => *results.next()?,
                false if operand.reads() => pieces.next()?.reg,
                false => continue,
            };
            let reg = Reg::Virtual(self.register(reg)?);
            renamed.extend((reg != operand.reg).then_some((at, reg, operand.is_def)));
        }
        let is_clone = renamed.iter().any(|it| it.2);
        let inst = if is_clone { self.function.add_inst(origin.clone()) } else { step.origin };
        for &(at, reg, _) in &renamed {
            let operand = self.function.edit(inst).regs_mut().nth(at)?;
            (operand.reg, operand.shows_class) = (reg, operand.is_def);
        }
        if !renamed.is_empty() || !step.place.is_own() {
            self.tidy.placed(&self.function, inst);
        }
        Some(inst)
    }

    fn temporary(&mut self, class: Option<RegClass>) -> Option<RegOperand> {
        let usual = self.context.target.class_for(class?.bank(), class?.dwords())?;
        Some(RegOperand::write(self.function.add_vreg(usual.common_subclass(class?)?)))
    }

    /// Its other results, and scc, are dead.
    fn operation(
        &mut self,
        opcode: Opcode,
        result: RegOperand,
        uses: Vec<Operand>,
    ) -> Option<Instruction> {
        let (info, target) = (opcode.info(), self.context.target);
        let mut operands =
            vec![RegOperand { early_clobber: info.operands[0].early_clobber, ..result }.into()];
        for index in 1..info.defs {
            operands.push(
                RegOperand { dead: true, ..self.temporary(target.operand_class(opcode, index))? }
                    .into(),
            );
        }
        operands.extend(uses);
        let mut inst = Instruction::with_implicit_operands(opcode, operands);
        inst.regs_mut().filter(|it| it.implicit && it.is_def).for_each(|it| it.dead = true);
        Some(inst)
    }

    /// `uses` are the two low dwords, and then the two high ones.
    fn wide_sum(
        &mut self,
        [low, high]: [Opcode; 2],
        result: RegOperand,
        uses: &[Operand],
    ) -> Option<Vec<Instruction>> {
        let target = self.context.target;
        let halves = [
            self.temporary(target.operand_class(low, 0))?,
            self.temporary(target.operand_class(high, 0))?,
        ];
        let (mut lower, mut upper) = (uses[..2].to_vec(), uses[2..].to_vec());
        let mut first = if low.unit() == Bank::Sgpr {
            lower.insert(0, halves[0].into());
            Instruction::with_implicit_operands(low, lower)
        } else {
            let carry =
                self.temporary(target.operand_class(high, high.info().operand_index("src2")?))?;
            upper.extend([RegOperand::read(carry.reg).into(), Operand::Imm(0)]);
            let operands =
                [halves[0].into(), carry.into()].into_iter().chain(lower).chain([Operand::Imm(0)]);
            Instruction::with_implicit_operands(low, operands.collect())
        };
        first.flags.clear();
        let second = self.operation(high, halves[1], upper)?;
        Some(vec![
            first,
            second,
            tuple(result, halves.map(|it| RegOperand::read(it.reg).into()).into())?,
        ])
    }

    /// A flag such as `nuw` makes a result poison in runs where the old reader did not need it. So
    /// it goes from all that a new reader now depends on.
    fn drop_promises(&mut self) {
        let (mut pending, mut seen) = (self.code.adopted.clone(), FxHashSet::default());
        while let Some(reg) = pending.pop() {
            let reg = std::iter::successors(Some(reg), |&it| self.code.registers[it].successor)
                .last()
                .unwrap_or(reg);
            let Some(def) = self.code.def(reg).filter(|def| def.is_pure && seen.insert(reg)) else {
                continue;
            };
            pending.extend(def.pieces().map(|piece| piece.reg));
            if def.form == Form::Input && self.old[def.origin].flags.iter().any(|&it| it != QUIET) {
                self.function.edit(def.origin).flags.retain(|&it| it == QUIET);
            }
        }
    }
}

fn tuple(result: RegOperand, dwords: Vec<Operand>) -> Option<Instruction> {
    let mut operands = vec![result.into()];
    for (dword, at) in dwords.into_iter().zip(0..) {
        operands.extend([dword, Operand::SubRegIndex(SubReg::of_dwords(at, 1)?)]);
    }
    Some(Instruction::new(Basics::get().tuple, operands))
}
