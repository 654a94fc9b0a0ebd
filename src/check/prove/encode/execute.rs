//! One instruction, old or new, on unknown operands.

use std::cell::Cell;
use std::rc::Rc;

use super::values::{join, poison, split};
use super::{Data, Dword, Encoder};
use crate::check::prove::symbols::{InstId, Slot, Thing, Value};
use crate::isa::meaning::{Bits, Input, Kind, Meaning, Mode, Operation, Role, Site};
use crate::isa::{Field, Flag, Opcode, PhysReg, Property};

/// Marks the unknowns that the old code is free to choose: it is right if any choice gives the new result.
pub const CHOICE: &str = "choice";

#[derive(Clone)]
pub enum Operand<'t> {
    /// In a field, with all its 64 bits.
    Number(Bits<'t>),
    Data(Data<'t>),
}

pub struct Instruction<'i, 't> {
    pub opcode: Opcode,
    /// By explicit operand; a result has a stand-in.
    pub operands: Vec<Operand<'t>>,
    /// `None` for new code, which has no flags.
    pub old: Option<InstId>,
    /// What a physical register holds there.
    pub register: &'i dyn Fn(PhysReg) -> Data<'t>,
    /// Whether the first source is the same in all lanes.
    pub is_uniform: Bits<'t>,
}

#[derive(Default)]
pub struct Outputs<'t> {
    pub results: Vec<Data<'t>>,
    /// What it leaves in `scc` or `vcc`, unless that is among the results.
    pub flag: Option<Data<'t>>,
    pub meaning: Option<Meaning>,
}

/// Whether a field holds a number.
pub fn fits<'t>(number: Bits<'t>, field: Field) -> Bits<'t> {
    number.within(*field.range().start(), *field.range().end())
        & (number & field.reserved() as u64).equals(0)
}

impl<'t> Instruction<'_, 't> {
    pub fn read(&self, index: usize, dword: u32, bits: u32) -> Dword<'t> {
        let (bits, poison) = match &self.operands[index] {
            Operand::Number(number) => (number.extract(0, bits), number.terms.truth(false)),
            Operand::Data(data) => match data.get(dword as usize..).filter(|it| !it.is_empty()) {
                Some(data) => {
                    let data = &data[..data.len().min(bits.div_ceil(32) as usize)];
                    (join(data).zero_extend(bits), poison(data))
                }
                None => (data[0].bits.with(0).zero_extend(bits), data[0].poison),
            },
        };
        Dword { bits, poison }
    }

    pub fn data(&self, index: usize) -> Data<'t> {
        match &self.operands[index] {
            Operand::Number(number) => split(*number, number.terms.truth(false)),
            Operand::Data(data) => data.clone(),
        }
    }
}

impl<'t> Encoder<'_, 't> {
    /// An operand of an instruction of the function.
    pub(super) fn old_operand(&self, inst: InstId, opcode: Opcode, index: usize) -> Operand<'t> {
        let slot = self.symbols.slot(opcode, index);
        if index < opcode.info().defs {
            return Operand::Number(self.symbols.int(0));
        } else if !opcode.info().operands.get(index).is_some_and(|it| it.is_field()) {
            return Operand::Data(self.data(self.symbols.operand(inst, slot)));
        }
        Operand::Number(self.symbols.immediate(inst, slot))
    }

    /// The function's own instructions are ones that llc could have printed.
    pub(super) fn assume_encodable(&self, inst: InstId, opcode: Opcode) {
        let info = opcode.info();
        for (index, operand) in info.operands.iter().enumerate().filter(|it| it.1.is_field()) {
            let number = self.symbols.immediate(inst, self.symbols.slot(opcode, index));
            match (self.target.field(opcode, index), operand.name) {
                // llc prints a large LDS offset as a negative number.
                (Some(_), "offset") if info.has(Flag::Ds) => {
                    self.assume(fits(number, Field::pattern(16)));
                }
                (_, "gds") if !info.implicit_uses.contains(&PhysReg::m0()) => {
                    self.assume(number.equals(0))
                }
                // The CPUs of this case may differ in it.
                (Some(field), "cpol") if !self.case.claim.sets("cpol") => {
                    self.wish(fits(number, field));
                }
                (Some(field), _) => {
                    self.assume(fits(number, field));
                    self.wish(!number.sign() | u64::from(field.is_signed));
                }
                (None, "offset") => self.assume(fits(number, Field::pattern(32))),
                (None, _) => {}
            }
        }
    }

    /// What an instruction of the function gives; `None` if that is not known.
    pub(super) fn outputs(&self, inst: InstId) -> Option<Rc<Outputs<'t>>> {
        if let Some(known) = self.outputs.borrow().get(&inst) {
            return Some(known.clone());
        }
        let opcode = self.opcode(inst)?;
        let shape = self.case.path.shapes.iter().find(|it| it.0 == inst);
        let count = shape.map_or(opcode.info().operands.len(), |it| 2 * it.1.len());
        let operand = |index: usize| match shape {
            Some(_) if index.is_multiple_of(2) => Operand::Number(self.symbols.int(0)),
            _ => self.old_operand(inst, opcode, index),
        };
        let instruction = Instruction {
            opcode,
            operands: (0..count).map(operand).collect(),
            old: Some(inst),
            register: &|reg| self.implicit(inst, reg),
            is_uniform: self.is_uniform(self.symbols.operand(inst, self.symbols.slot(opcode, 1))),
        };
        // Its operands may have led back to it.
        if let Some(known) = self.outputs.borrow().get(&inst) {
            return Some(known.clone());
        }
        let outputs = Rc::new(self.execute(&instruction)?);
        outputs.meaning.iter().for_each(|it| self.assume(self.terms.get(it.is_legal)));
        self.outputs.borrow_mut().insert(inst, outputs.clone());
        Some(outputs)
    }

    /// `None` for an instruction with side effects, or one that looks at other lanes.
    pub(super) fn execute(&self, inst: &Instruction<'_, 't>) -> Option<Outputs<'t>> {
        let (opcode, info) = (inst.opcode, inst.opcode.info());
        let results = match Role::of(opcode) {
            Role::Inert => Vec::new(),
            Role::RegSequence if inst.old.is_some() => {
                let old = inst.old?;
                let takes_one_lane = self.if_asked(self.symbols.is_scalar(old, Slot::At(0)));
                let part = |at: usize| {
                    let is_uniform =
                        self.is_uniform(self.symbols.operand(old, Slot::At(at as u32)));
                    self.copy(inst, at, takes_one_lane, is_uniform)
                };
                vec![(1..inst.operands.len()).step_by(2).flat_map(part).collect()]
            }
            Role::ReadFirstLane => vec![self.first_lane(inst, 1, inst.is_uniform)],
            Role::Move if opcode.is(Property::Copy) => {
                let to_scalar = inst.old.map(|it| self.symbols.is_scalar(it, Slot::At(0)));
                let takes_one_lane = to_scalar.map_or(self.terms.truth(false), |it| {
                    self.if_asked(it) | u64::from(!self.asked.contains_key(&it.term))
                });
                vec![self.copy(inst, 1, takes_one_lane, inst.is_uniform)]
            }
            Role::Indexed { index: Some(index), first, is_offset: true, value, .. } => {
                vec![self.indexed(
                    inst,
                    inst.read(index, 0, 32),
                    inst.read(first, 0, 32).bits,
                    value,
                )]
            }
            _ if info.has(Flag::MayLoad) || info.has(Flag::MayStore) => return self.access(inst),
            Role::Move | Role::MoveHalf | Role::Other => return self.compute(inst),
            _ => return None,
        };
        Some(Outputs { results, ..Outputs::default() })
    }

    pub(super) fn is_on(&self, inst: &Instruction<'_, 't>) -> Bits<'t> {
        match inst.opcode.info().implicit_uses.contains(&PhysReg::exec()) {
            true => self.lane_bit(join(&(inst.register)(PhysReg::exec()))),
            false => self.terms.truth(true),
        }
    }

    /// A copy of a vector to scalar registers takes one lane.
    fn copy(
        &self,
        inst: &Instruction<'_, 't>,
        index: usize,
        takes_one_lane: Bits<'t>,
        is_uniform: Bits<'t>,
    ) -> Data<'t> {
        let pick = |(a, b): (Dword<'t>, Dword<'t>)| Dword {
            bits: takes_one_lane.select(a.bits, b.bits),
            ..b
        };
        self.first_lane(inst, index, is_uniform)
            .into_iter()
            .zip(inst.data(index))
            .map(pick)
            .collect()
    }

    fn first_lane(
        &self,
        inst: &Instruction<'_, 't>,
        index: usize,
        is_uniform: Bits<'t>,
    ) -> Data<'t> {
        let exec = Thing::Word(join(&(inst.register)(PhysReg::exec())).term);
        let of = |it: Dword<'t>| Dword {
            bits: is_uniform.select(
                it.bits,
                self.symbols.unknown("first lane", &[Thing::Word(it.bits.term), exec], 32),
            ),
            poison: it.poison & is_uniform,
        };
        inst.data(index).into_iter().map(of).collect()
    }

    fn indexed(
        &self,
        inst: &Instruction<'_, 't>,
        index: Dword<'t>,
        offset: Bits<'t>,
        value: Option<usize>,
    ) -> Data<'t> {
        let (mut tuple, element) = (inst.data(1), index.bits + offset);
        let is_lost = index.poison | !self.is_on(inst) | !element.less(tuple.len() as u64, false);
        let pick = |at: usize, new: Dword<'t>, old: Dword<'t>| {
            let is_it = element.equals(at as u64);
            Dword {
                bits: is_it.select(new.bits, old.bits),
                poison: is_it.select(new.poison, old.poison),
            }
        };
        tuple = match value {
            Some(value) => tuple
                .iter()
                .enumerate()
                .map(|(at, &old)| pick(at, inst.read(value, 0, 32), old))
                .collect(),
            None => vec![
                tuple.iter().enumerate().fold(tuple[0], |other, (at, &own)| pick(at, own, other)),
            ],
        };
        tuple.into_iter().map(|it| Dword { poison: it.poison | is_lost, ..it }).collect()
    }

    pub(super) fn mode(&self, mode: Mode) -> Bits<'t> {
        self.symbols.holds("mode", &[self.symbols.word(mode as i64)])
    }

    /// What the table asks of an instruction.
    pub(super) fn input(&self, inst: &Instruction<'_, 't>, input: Input, bits: u32) -> Dword<'t> {
        let (symbols, no) = (self.symbols, self.terms.truth(false));
        let mask_bit =
            |data: Data<'t>| Dword { bits: self.lane_bit(join(&data)), poison: poison(&data) };
        let whole =
            |data: Data<'t>| Dword { bits: join(&data).zero_extend(bits), poison: poison(&data) };
        let own = [inst.old.map_or(symbols.word(inst.opcode.to_bits() as i64), Thing::Inst)];
        let bits = match (input, inst.old) {
            (Input::Operand { index, dword }, _) => return inst.read(index, dword, bits),
            (Input::LaneBit(index), _) => return mask_bit(inst.data(index)),
            (Input::Carry, _) if inst.opcode.info().has(Flag::Valu) => {
                return mask_bit((inst.register)(PhysReg::vcc()));
            }
            (Input::Carry, _) => return whole((inst.register)(PhysReg::scc())),
            (Input::Exec, _) => return whole((inst.register)(PhysReg::exec())),
            (Input::M0, _) => return whole((inst.register)(PhysReg::m0())),
            (Input::Lane, _) => self.lane().zero_extend(bits),
            (Input::Old | Input::Spare, _) => symbols.unknown("what was there", &own, bits),
            (Input::Mode(mode), _) => self.mode(mode),
            (Input::StrictBounds, _) => {
                let name = [Thing::Word(symbols.symbol("amdgpu.tbuffer.oob.mode").term)];
                symbols.holds("module_flag", &name) & symbols.gives("module_flag", &name).equals(2)
            }
            (Input::Flag(word), Some(old)) => self.if_asked(symbols.flag("has_flag", old, word)),
            (Input::IsNumber(index), Some(old)) => {
                self.if_asked(symbols.is_number(old, symbols.slot(inst.opcode, index)))
            }
            (Input::FlipsZero, Some(_)) => symbols.holds(CHOICE, &own),
            (Input::Fuses(index), Some(old)) => match self.product(old, inst.opcode, index) {
                Some((_, may_fuse)) => {
                    may_fuse & symbols.holds(CHOICE, &[own[0], symbols.word(index as i64)])
                }
                None => no,
            },
            (Input::Factor { index, second }, Some(old)) => {
                match self.product(old, inst.opcode, index) {
                    Some((factors, _)) => factors[usize::from(second)].zero_extend(bits),
                    None => no.zero_extend(bits),
                }
            }
            _ => no.zero_extend(bits),
        };
        Dword { bits, poison: no }
    }

    /// The factors of the multiplication that gives an operand, and whether it may be fused.
    fn product(
        &self,
        inst: InstId,
        opcode: Opcode,
        index: usize,
    ) -> Option<([Bits<'t>; 2], Bits<'t>)> {
        let members =
            self.classes.members(self.symbols.operand(inst, self.symbols.slot(opcode, index)));
        members.into_iter().find_map(|it| {
            let Value::Operand(maker, Slot::At(0)) = self.symbols.origin(it) else { return None };
            let (factors, may_fuse) = self.outputs.borrow().get(&maker)?.meaning?.product?;
            Some((factors.map(|it| self.terms.get(it)), self.terms.get(may_fuse)))
        })
    }

    fn compute(&self, inst: &Instruction<'_, 't>) -> Option<Outputs<'t>> {
        let (opcode, info, terms) = (inst.opcode, inst.opcode.info(), self.terms);
        let tainted = Cell::new(terms.truth(false));
        let input = |input, bits| {
            let dword = self.input(inst, input, bits);
            tainted.set(tainted.get() | dword.poison);
            dword.bits
        };
        let Some(meaning) = Meaning::of(Site { target: self.target, opcode, input: &input }) else {
            return self.uninterpreted(inst);
        };
        if meaning.writes_exec {
            return None;
        }
        let tainted =
            if meaning.kind == Kind::Select { self.poison_of_select(inst)? } else { tainted.get() };
        let (is_known, is_on) = (terms.get(meaning.is_known), self.is_on(inst));
        self.has_floats.set(self.has_floats.get() || meaning.is_float);
        let is_poison = tainted | terms.get(meaning.poison);
        let or_unknown = |term, salt: u64| match terms.get(term) {
            known if is_known.is_true() => known,
            known => is_known.select(known, self.function_of(inst, salt).extract(0, known.bits())),
        };
        self.is_exact.set(self.is_exact.get() & is_known);
        let mut results =
            Vec::from_iter(meaning.value.map(|it| split(or_unknown(it, 0), is_poison | !is_on)));
        let flag = meaning.flag.map(|flag| match info.has(Flag::Valu) {
            true => self.mask(or_unknown(flag, 1) & is_on, is_poison & is_on),
            false => split(or_unknown(flag, 1), is_poison),
        });
        let flag = if results.len() < info.defs {
            results.extend(flag);
            None
        } else {
            flag
        };
        Some(Outputs { results, flag, meaning: Some(meaning) })
    }

    /// A select is poison only if its condition is, or the source that it takes.
    fn poison_of_select(&self, inst: &Instruction<'_, 't>) -> Option<Bits<'t>> {
        let condition = Cell::new(self.terms.truth(false));
        let input = |input, bits| match (input, self.input(inst, input, bits)) {
            (Input::Carry | Input::LaneBit(_), own) => {
                condition.set(own.poison);
                own.bits
            }
            (Input::Operand { index, .. }, own)
                if matches!(inst.operands[index], Operand::Data(_)) =>
            {
                own.poison.resize(bits, true)
            }
            _ => self.terms.constant(0, bits),
        };
        let taken =
            Meaning::of(Site { target: self.target, opcode: inst.opcode, input: &input })?.value?;
        Some(self.terms.get(taken).bit(0) | condition.get())
    }

    /// An unknown function of everything that an instruction reads. A setting that is 0 counts as
    /// one that the encoding lacks, so the short and the long encodings agree.
    fn function_of(&self, inst: &Instruction<'_, 't>, salt: u64) -> Bits<'t> {
        let (info, operation) = (inst.opcode.info(), Operation::of(inst.opcode));
        let name = |text: &'t str| self.symbols.symbol(text);
        let key = name(operation.name).value().unwrap_or(0) << 8
            | salt << 1
            | u64::from(operation.is_reversed);
        let (mut arguments, mut settings) = (Vec::new(), self.symbols.int(0));
        for (described, operand) in info.operands.iter().zip(&inst.operands).skip(info.defs) {
            match operand {
                Operand::Number(number) if !matches!(described.name, "" | "imm") => {
                    let setting = self.apply(u64::MAX, [name(described.name), *number, settings]);
                    settings = number.equals(0).select(settings, setting);
                }
                Operand::Number(number) => arguments.push(number.extract(0, 32)),
                Operand::Data(data) => arguments.extend(data.chunks(2).map(join)),
            }
        }
        let implicit =
            info.implicit_uses.iter().filter(|&&it| it != PhysReg::exec() && it != PhysReg::mode());
        arguments.extend(implicit.map(|&it| join(&(inst.register)(it))));
        self.apply(key, arguments.into_iter().chain([settings]))
    }

    fn uninterpreted(&self, inst: &Instruction<'_, 't>) -> Option<Outputs<'t>> {
        let (opcode, info) = (inst.opcode, inst.opcode.info());
        let reaches_further = [
            Flag::SideEffects,
            Flag::Convergent,
            Flag::Dpp,
            Flag::Mfma,
            Flag::Wmma,
            Flag::Terminator,
            Flag::Call,
        ];
        let is_computed = info.has(Flag::Valu) || info.has(Flag::Salu);
        if !is_computed
            || reaches_further.iter().any(|&it| info.has(it))
            || opcode.is(Property::HiddenInput)
            || info.implicit_defs.contains(&PhysReg::exec())
        {
            return None;
        }
        self.is_exact.set(self.terms.truth(false));
        self.unknown_opcode.set(Some(opcode));
        let sources = (info.defs..inst.operands.len()).map(|it| poison(&inst.data(it)));
        let poison = self.terms.any(sources) | !self.is_on(inst);
        let result = |index: usize| {
            let dword = |at: u32| Dword {
                bits: self.function_of(inst, (index as u64) << 5 | u64::from(at)).extract(0, 32),
                poison,
            };
            Some((0..self.operand_dwords(opcode, index)?).map(dword).collect())
        };
        Some(Outputs {
            results: (0..info.defs).map(result).collect::<Option<_>>()?,
            ..Outputs::default()
        })
    }
}
