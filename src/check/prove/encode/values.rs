//! Which values are one, and the bits that each holds.

use indexmap::{IndexMap, IndexSet};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxBuildHasher;

use super::{Data, Dword, Encoder};
use crate::check::prove::cases::Case;
use crate::check::prove::guard::{Domain, Guards};
use crate::check::prove::symbols::{InstId, Slot, Thing, Unknown, Value, ValueId};
use crate::isa::meaning::{Bits, Op, Role, Term};
use crate::isa::{Bank, Flag, Opcode, PhysReg};

/// Stands for the `scc` or `vcc` that an instruction writes without naming it.
pub const FLAG: Slot = Slot::At(u32::MAX);

/// The values that a case mentions, by the classes that it says they are in.
pub struct Classes {
    values: IndexSet<ValueId, FxBuildHasher>,
    leaders: Vec<usize>,
}

impl Classes {
    pub fn new(
        guards: &Guards<'_>,
        case: &Case<'_>,
        asked: &IndexMap<Term, Unknown<'_>, FxBuildHasher>,
    ) -> Classes {
        let (symbols, path) = (&guards.symbols, &case.path);
        let info = |inst| {
            if let Domain::One(opcode) = path.domain(inst) { Some(opcode.info()) } else { None }
        };
        let (mut values, mut pairs) = (IndexSet::default(), Vec::new());
        case.claim.each_value(&mut |value| _ = values.insert(value));
        for (term, question) in asked {
            values.extend(
                question
                    .arguments
                    .iter()
                    .filter_map(|it| if let Thing::Value(it) = it { Some(*it) } else { None }),
            );
            match (question.name, &question.arguments[..]) {
                _ if question.bits > 1 || !path.conditions.contains(term) => {}
                ("same value", &[Thing::Value(a), Thing::Value(b)]) => pairs.push([a, b]),
                ("last_write", arguments @ &[Thing::Inst(reader), Thing::Register(reg)]) => {
                    let writer = symbols.gives_inst("last_write", arguments);
                    if info(writer).is_some_and(|it| it.implicit_defs == [reg]) {
                        pairs.push([
                            symbols.operand(reader, Slot::Implicit(reg)),
                            symbols.operand(writer, FLAG),
                        ]);
                    }
                }
                _ => {}
            }
        }
        let only_results =
            path.definitions.iter().filter(|it| info(it.0).is_some_and(|info| info.defs == 1));
        pairs
            .extend(only_results.map(|&(inst, value)| [value, symbols.operand(inst, Slot::At(0))]));
        // The engine brings no two roots together across a write of what both read.
        for reg in [PhysReg::exec(), PhysReg::m0()] {
            let readers = path
                .roots
                .iter()
                .filter(|&&it| info(it).is_some_and(|it| it.implicit_uses.contains(&reg)));
            let reads = Vec::from_iter(readers.map(|&it| symbols.operand(it, Slot::Implicit(reg))));
            pairs.extend(reads.windows(2).map(|it| [it[0], it[1]]));
        }
        values.extend(pairs.iter().flatten().copied());
        let mut sets = UnionFind::<usize>::new(values.len());
        for pair in pairs {
            let [a, b] = pair.map(|it| values.insert_full(it).0);
            sets.union(a, b);
        }
        Classes { values, leaders: sets.into_labeling() }
    }

    pub fn contains(&self, value: ValueId) -> bool {
        self.values.contains(&value)
    }

    pub fn leader(&self, value: ValueId) -> ValueId {
        self.values.get_index_of(&value).map_or(value, |at| self.values[self.leaders[at]])
    }

    pub fn members(&self, value: ValueId) -> Vec<ValueId> {
        let Some(own) = self.values.get_index_of(&value) else { return vec![value] };
        self.values
            .iter()
            .zip(&self.leaders)
            .filter(|it| *it.1 == self.leaders[own])
            .map(|it| *it.0)
            .collect()
    }
}

pub fn split<'t>(bits: Bits<'t>, poison: Bits<'t>) -> Data<'t> {
    let bits = bits.zero_extend(bits.bits().next_multiple_of(32));
    (0..bits.bits() / 32).map(|at| Dword { bits: bits.extract(32 * at, 32), poison }).collect()
}

/// The low two dwords as one term.
pub fn join<'t>(data: &[Dword<'t>]) -> Bits<'t> {
    data.get(1).map_or(data[0].bits, |high| high.bits.concat(data[0].bits))
}

pub fn poison<'t>(data: &[Dword<'t>]) -> Bits<'t> {
    data[0].bits.terms.any(data.iter().map(|it| it.poison))
}

impl<'t> Encoder<'_, 't> {
    pub(super) fn wave_dwords(&self) -> u32 {
        self.target.wave_size() / 32
    }

    pub(super) fn lane(&self) -> Bits<'t> {
        self.symbols.unknown("lane", &[], self.target.wave_size().ilog2())
    }

    pub(super) fn clean(&self, bits: Bits<'t>) -> Data<'t> {
        split(bits, self.terms.truth(false))
    }

    /// A number, sign-extended or cut to so many dwords.
    pub(super) fn number(&self, number: Bits<'t>, dwords: u32) -> Data<'t> {
        let mut data = self.clean(number.resize(64, true));
        data.resize(dwords as usize, Dword { bits: number.sign().resize(32, true), ..data[0] });
        data
    }

    /// Dwords about which nothing is known.
    pub(super) fn unknown(&self, name: &'t str, of: Thing, dwords: u32) -> Data<'t> {
        let piece = |at: u32| {
            self.symbols.unknown(
                name,
                &[of, self.symbols.word(at.into())],
                32 * (dwords - at).min(2),
            )
        };
        (0..dwords).step_by(2).flat_map(|at| self.clean(piece(at))).collect()
    }

    pub(super) fn operand_dwords(&self, opcode: Opcode, index: usize) -> Option<u32> {
        match self.target.operand_class(opcode, index) {
            Some(class) if class.bits() == 1 => Some(self.wave_dwords()),
            Some(class) => Some(class.dwords()),
            None if opcode.info().operands.get(index)?.name == "src0" => {
                self.operand_dwords(opcode, 0)
            }
            None => None,
        }
    }

    fn own_dwords(&self, value: ValueId, seen: &mut Vec<ValueId>) -> Option<u32> {
        match self.symbols.origin(value) {
            Value::Zero => Some(1),
            Value::Piece { dwords, .. } => Some(dwords),
            Value::Base(sum) => self.class_dwords(sum, seen),
            Value::Operand(_, Slot::Implicit(reg)) => Some(self.register_dwords(reg)),
            Value::Operand(inst, FLAG) => {
                Some(self.register_dwords(*self.opcode(inst)?.info().implicit_defs.first()?))
            }
            Value::Operand(inst, slot) => {
                let opcode = self.opcode(inst)?;
                let index = self.symbols.index(opcode, slot)?;
                match self.case.path.shapes.iter().find(|it| it.0 == inst) {
                    Some((_, parts)) if index == 0 => Some(parts.iter().sum()),
                    Some((_, parts)) => parts.get(index / 2).copied(),
                    None => self.operand_dwords(opcode, index),
                }
            }
            Value::Unknown(_) => None,
        }
    }

    pub(super) fn register_dwords(&self, reg: PhysReg) -> u32 {
        if reg.overlaps(PhysReg::exec()) || reg.overlaps(PhysReg::vcc()) {
            self.wave_dwords()
        } else {
            reg.dwords()
        }
    }

    /// The width of a value, from any member of its class, or from its base.
    fn class_dwords(&self, value: ValueId, seen: &mut Vec<ValueId>) -> Option<u32> {
        if seen.contains(&self.classes.leader(value)) {
            return None;
        }
        seen.push(self.classes.leader(value));
        let members = self.classes.members(value);
        (members.iter().find_map(|&it| self.own_dwords(it, seen)))
            .or_else(|| members.iter().find_map(|&it| self.class_dwords(self.base(it)?, seen)))
    }

    pub(super) fn dwords(&self, value: ValueId) -> u32 {
        self.class_dwords(value, &mut Vec::new()).unwrap_or(1)
    }

    pub(super) fn displacement(&self, value: ValueId) -> Bits<'t> {
        self.symbols.gives("displacement", &[Thing::Value(value)])
    }

    /// The base of a value, if the rule asks for it or for the displacement.
    pub(super) fn base(&self, value: ValueId) -> Option<ValueId> {
        let base = self.symbols.value(Value::Base(value));
        (self.classes.values.contains(&base)
            || self.asked.contains_key(&self.displacement(value).term))
        .then_some(base)
    }

    pub fn data(&self, value: ValueId) -> Data<'t> {
        let leader = self.classes.leader(value);
        let known = self.data.borrow().get(&leader).cloned();
        if let Some(Some(data)) = known {
            return data;
        }
        let (dwords, members) = (self.dwords(value), self.classes.members(value));
        let free = self.unknown("bits of", Thing::Value(leader), dwords);
        if known.is_some() {
            // It is defined in terms of itself, so its definitions become equations.
            self.data.borrow_mut().insert(leader, Some(free.clone()));
            return free;
        }
        self.data.borrow_mut().insert(leader, None);
        let mut definitions =
            Vec::from_iter(members.iter().filter_map(|&it| self.definition(it, dwords)));
        definitions
            .extend(members.iter().filter_map(|&it| self.base_plus_displacement(it, dwords)));
        definitions.extend(self.data.borrow().get(&leader).cloned().flatten());
        // Values of two widths are never one.
        let fits = members
            .iter()
            .all(|&it| self.own_dwords(it, &mut Vec::new()).is_none_or(|it| it == dwords));
        let fits = fits && definitions.iter().all(|it| it.len() == free.len());
        self.assume(self.terms.truth(fits));
        let mut data = definitions
            .into_iter()
            .filter(|_| fits)
            .reduce(|a, b| self.meet(&a, &b))
            .unwrap_or(free);
        if dwords > 1 {
            self.data.borrow_mut().insert(leader, Some(data.clone()));
            for (dword, at) in data.iter_mut().zip(0..) {
                dword.poison = dword.poison | self.poison_of_part(&members, at);
            }
        }
        self.data.borrow_mut().insert(leader, Some(data.clone()));
        data
    }

    /// A dword of a tuple that an instruction makes is that result, and undefined wherever it is.
    fn poison_of_part(&self, tuples: &[ValueId], at: u32) -> Bits<'t> {
        let piece = |&of: &ValueId| self.symbols.value(Value::Piece { of, at, dwords: 1 });
        let parts = tuples.iter().flat_map(|it| self.classes.members(piece(it)));
        let results =
            parts.filter(|&it| matches!(self.symbols.origin(it), Value::Operand(_, Slot::At(0))));
        let poison_of = |result| {
            let made = self.definition(result, 1)?;
            // Asking for it equates its two definitions.
            self.data(result);
            Some(poison(&made))
        };
        self.terms.any(results.filter_map(poison_of))
    }

    /// Two definitions of one value agree wherever both are defined.
    fn meet(&self, first: &[Dword<'t>], second: &[Dword<'t>]) -> Data<'t> {
        for (a, b) in first.chunks(2).zip(second.chunks(2)) {
            self.assume(poison(a) | poison(b) | join(a).equals(join(b)));
        }
        let both = |(a, b): (&Dword<'t>, &Dword<'t>)| match b.poison.is_false() {
            true => *a,
            false => Dword { bits: a.poison.select(b.bits, a.bits), poison: a.poison & b.poison },
        };
        first.iter().zip(second).map(both).collect()
    }

    fn definition(&self, value: ValueId, dwords: u32) -> Option<Data<'t>> {
        match self.symbols.origin(value) {
            Value::Zero => Some(self.number(self.symbols.int(0), 1)),
            Value::Piece { of, at, dwords } => Some(
                self.data(of).get(at as usize..(at + dwords) as usize).unwrap_or_default().to_vec(),
            ),
            Value::Operand(inst, FLAG) => self.outputs(inst)?.flag.clone(),
            Value::Operand(inst, slot) => {
                let opcode = self.opcode(inst)?;
                match self.symbols.index(opcode, slot)? {
                    index if index < opcode.info().defs => {
                        self.outputs(inst)?.results.get(index).cloned()
                    }
                    index => (opcode.info().operands.get(index)?.is_field())
                        .then(|| self.number(self.symbols.immediate(inst, slot), dwords)),
                }
            }
            Value::Base(_) | Value::Unknown(_) => None,
        }
    }

    fn base_plus_displacement(&self, value: ValueId, dwords: u32) -> Option<Data<'t>> {
        let (base, amount) = (self.data(self.base(value)?), self.displacement(value));
        self.trust(
            "`base` and `displacement` are right, and a 32-bit sum that they report does not wrap",
        );
        self.wish(amount.within(0, 1 << 24));
        if dwords > 2 || base.len() != dwords as usize {
            self.assume(amount.equals(0));
            return Some(base);
        }
        let sum = join(&base).zero_extend(64) + amount;
        if dwords == 1 {
            self.assume(sum.within(0, u32::MAX.into()));
        }
        Some(split(sum.extract(0, 32 * dwords), poison(&base)))
    }

    /// This lane's bit of a mask.
    pub(super) fn lane_bit(&self, mask: Bits<'t>) -> Bits<'t> {
        if let Some(&bit) = self.lane_bits.borrow().get(&mask.term) {
            return bit;
        }
        let node = mask.node();
        let [a, b, c] = node.args.map(|it| self.terms.get(it));
        let bit = match node.op {
            Op::Not => !self.lane_bit(a),
            Op::And | Op::Or | Op::Xor => self.lane_bit(a).binary(node.op, self.lane_bit(b)),
            Op::Ite => a.select(self.lane_bit(b), self.lane_bit(c)),
            _ if mask.value() == Some(0) || (!mask).value() == Some(0) => mask.bit(0),
            _ => (mask >> self.lane().zero_extend(node.bits)).bit(0),
        };
        self.lane_bits.borrow_mut().insert(mask.term, bit);
        bit
    }

    pub fn bit_of(&self, mask: &[Dword<'t>]) -> Bits<'t> {
        self.lane_bit(join(mask))
    }

    /// Whether a vector instruction makes the value as a lane mask.
    pub fn is_mask(&self, value: ValueId) -> bool {
        self.symbols.question(join(&self.data(value)).term).is_some_and(|it| it.name == "mask of")
    }

    /// The mask that has this bit in each lane.
    pub(super) fn mask(&self, bit: Bits<'t>, poison: Bits<'t>) -> Data<'t> {
        let wave = self.target.wave_size();
        let mask = match bit.value() {
            Some(_) => bit.resize(wave, true),
            None => self.symbols.unknown("mask of", &[Thing::Word(bit.term)], wave),
        };
        if !self.lane_bits.borrow().contains_key(&mask.term) {
            self.assume(self.lane_bit(mask).equals(bit));
            self.lane_bits.borrow_mut().insert(mask.term, bit);
        }
        split(mask, poison)
    }

    pub(super) fn implicit(&self, inst: InstId, reg: PhysReg) -> Data<'t> {
        self.data(self.symbols.operand(inst, Slot::Implicit(reg)))
    }

    /// Whether this lane is on at an instruction.
    pub(super) fn is_active(&self, inst: InstId) -> Bits<'t> {
        self.lane_bit(join(&self.implicit(inst, PhysReg::exec())))
    }

    pub fn is_active_throughout(&self) -> Bits<'t> {
        let insts = self.case.path.insts.iter().map(|it| it.0);
        let vector = insts.filter(|&it| self.reads(it, PhysReg::exec()));
        self.terms.all(vector.map(|it| self.is_active(it)))
    }

    pub(super) fn reads(&self, inst: InstId, reg: PhysReg) -> bool {
        self.opcode(inst).is_some_and(|it| it.info().implicit_uses.contains(&reg))
    }

    /// Whether an operand must be in scalar registers, or must not; `None` if it may be either.
    pub(super) fn needs_scalar(&self, opcode: Opcode, index: usize) -> Option<bool> {
        let bank = self.target.operand_class(opcode, index)?.bank();
        (bank != Bank::Other).then_some(bank == Bank::Sgpr)
    }

    /// Whether the rule knows a value to be the same in all lanes.
    pub(super) fn is_uniform(&self, value: ValueId) -> Bits<'t> {
        let moved = |member: ValueId| {
            let Value::Operand(inst, Slot::At(0)) = self.symbols.origin(member) else {
                return None;
            };
            let opcode = self.opcode(inst).filter(|&it| Role::of(it) == Role::Move)?;
            let source = opcode.info().operand_index("src0").unwrap_or(1);
            let is_plain = !opcode.info().has(Flag::Dpp);
            is_plain.then(|| self.symbols.operand(inst, self.symbols.slot(opcode, source)))
        };
        let sources = self.classes.members(value).into_iter().filter_map(moved);
        self.terms.any(sources.chain([value]).map(|it| self.is_called_uniform(it)))
    }

    fn is_called_uniform(&self, value: ValueId) -> Bits<'t> {
        let known = |value: ValueId| {
            let said = ["uniform", "is_uniform", "constant"]
                .map(|it| self.if_asked(self.symbols.holds(it, &[Thing::Value(value)])));
            let own = match self.symbols.origin(value) {
                Value::Zero | Value::Operand(_, Slot::Implicit(_)) => self.terms.truth(true),
                Value::Operand(inst, slot) => {
                    let fixed = self
                        .opcode(inst)
                        .and_then(|it| self.needs_scalar(it, self.symbols.index(it, slot)?));
                    let is_scalar = fixed
                        .map_or(self.if_asked(self.symbols.is_scalar(inst, slot)), |it| {
                            self.terms.truth(it)
                        });
                    is_scalar | self.if_asked(self.symbols.is_number(inst, slot))
                }
                _ => self.terms.truth(false),
            };
            own | self.terms.any(said)
        };
        self.terms.any(self.classes.members(value).into_iter().map(known))
    }
}
