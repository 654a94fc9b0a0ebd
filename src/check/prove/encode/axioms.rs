//! What the builtins and relations promise of the unknowns that stand for their answers.

use rustc_hash::FxHashMap;

use super::Encoder;
use super::execute::fits;
use super::values::{join, poison};
use crate::check::prove::symbols::{InstId, Slot, Thing, Unknown, Value, ValueId};
use crate::isa::meaning::{Bits, Mode};
use crate::isa::{Field, Flag, PhysReg};

const FLUSHING: [&str; 3] =
    ["preserve-sign,preserve-sign", "preserve-sign", "positive-zero,positive-zero"];
const KEEPING: [&str; 2] = ["ieee,ieee", "ieee"];

impl<'t> Encoder<'_, 't> {
    pub(super) fn add_axioms(&self) {
        for &(inst, _) in &self.case.path.insts {
            self.opcode(inst).into_iter().for_each(|opcode| self.assume_encodable(inst, opcode));
        }
        for (&term, question) in self.asked.iter().filter(|it| it.1.bits == 1) {
            self.promise(self.terms.get(term), question);
        }
        self.answer_alike();
        self.link_modes();
        self.wish_for_one_block();
    }

    /// A builtin gives one answer for all names of one value.
    fn answer_alike(&self) {
        let mut first = FxHashMap::default();
        for (&term, question) in &self.asked {
            if let [Thing::Value(value)] = question.arguments[..] {
                let key = (question.name, question.bits, self.classes.leader(value));
                let other = *first.entry(key).or_insert(term);
                self.assume(self.terms.get(term).equals(self.terms.get(other)));
            }
        }
    }

    /// `holds` says that the question has an answer.
    fn promise(&self, holds: Bits<'t>, Unknown { name, arguments, .. }: &Unknown<'t>) {
        let symbols = self.symbols;
        let answer = symbols.gives(name, arguments);
        match (*name, &arguments[..]) {
            ("same value", &[Thing::Value(a), Thing::Value(b)])
                if self.classes.leader(a) != self.classes.leader(b) =>
            {
                let [a, b] = [a, b].map(|it| self.data(it));
                let same = self.terms.all(
                    a.iter().zip(&b).map(|(a, b)| a.poison | b.poison | a.bits.equals(b.bits)),
                );
                self.assume(holds.implies(same & u64::from(a.len() == b.len())));
                self.wish(!holds);
            }
            ("immediate", &[Thing::RegisterOf(inst, slot)]) => {
                let value = symbols.operand(inst, slot);
                let data = self.data(value);
                let field = self
                    .opcode(inst)
                    .and_then(|it| self.target.field(it, symbols.index(it, slot)?));
                let is_number =
                    join(&data).equals(answer.extract(0, join(&data).bits())) & !poison(&data);
                let is_in_range = field
                    .or((data.len() == 1).then_some(Field::pattern(32)))
                    .map(|it| fits(answer, it));
                self.assume(holds.implies(is_number & is_in_range.unwrap_or(is_number)));
                self.wish(holds.implies(answer.equals(join(&data).resize(64, true))));
                let is_constant = symbols.holds("constant", &[Thing::Value(value)]);
                self.wish(
                    holds.implies(is_constant)
                        | u64::from(!self.asked.contains_key(&is_constant.term)),
                );
            }
            ("constant", &[Thing::Value(value)]) => {
                self.of_number(value, holds, |bits| answer.equals(bits.resize(64, true)));
                let is_uniform = symbols.holds("is_uniform", arguments);
                if self.asked.contains_key(&is_uniform.term) {
                    self.wish(holds.implies(is_uniform));
                }
            }
            (
                "known_zeros" | "known_ones" | "lower_bound" | "upper_bound",
                &[Thing::Value(value)],
            ) => {
                self.trust("the e-graph's known bits and ranges are right");
                self.of_number(value, holds, |narrow| {
                    let (bits, all) =
                        (narrow.zero_extend(64), narrow.with(u64::MAX).zero_extend(64));
                    self.assume(holds.implies(!answer.greater(all, false)));
                    let claim = match *name {
                        "known_zeros" => (bits & answer).equals(0),
                        "known_ones" => (bits & answer).equals(answer),
                        "lower_bound" => !bits.less(answer, false) & !answer.sign(),
                        _ => !bits.greater(answer, false) & !answer.sign(),
                    };
                    if name.ends_with("_bound") {
                        self.extremes.borrow_mut().push(answer.equals(bits).term);
                    }
                    claim
                });
            }
            ("uniform" | "is_uniform", _) => {
                self.trust("a value that is called uniform is the same in all lanes")
            }
            ("alignment", &[Thing::Inst(inst)]) => {
                self.assume(answer.within(1, 1 << 32) & (answer & (answer - 1)).equals(0));
                let effects = self.effects.borrow();
                // Only LDS goes wrong without it.
                if let Some(start) = effects
                    .iter()
                    .find(|it| it.old == Some(inst) && it.opcode.info().has(Flag::Ds))
                    .and_then(|it| it.start)
                {
                    self.trust("an access has the `alignment` that its memory operand states");
                    self.assume(holds.implies(
                        (start.bits.extract(0, 32) & (answer - 1).extract(0, 32)).equals(0),
                    ));
                }
            }
            (
                "ordered" | "rivals" | "apart" | "next_instruction" | "next_effect",
                &[Thing::Inst(a), Thing::Inst(b), ..],
            ) => {
                self.trust(
                    "`ordered`, `rivals` and their like name instructions of one block, in order",
                );
                let is_above = symbols.position(a).less(symbols.position(b), false);
                self.assume(holds.implies(is_above & symbols.block(a).equals(symbols.block(b))));
                if *name == "rivals" {
                    let [a, b] = [a, b].map(|it| symbols.flag("memory_flag", it, "volatile"));
                    self.assume(holds.implies(!a & !b));
                }
            }
            ("last_write", &[reader, Thing::Register(reg)]) => {
                let writer = symbols.gives_inst(name, arguments);
                let (end, block) =
                    (symbols.place("position", reader), symbols.place("block_of", reader));
                self.assume(holds.implies(
                    symbols.position(writer).less(end, false) & symbols.block(writer).equals(block),
                ));
                self.wish(!holds | u64::from(self.opcode(writer).is_some()));
                // From just after that write down to the reader, the register holds one value.
                let is_between = |it: InstId| {
                    let is_after =
                        !holds | symbols.position(writer).less(symbols.position(it), false);
                    is_after
                        & !end.less(symbols.position(it), false)
                        & symbols.block(it).equals(block)
                };
                // New code reads exec where a root stands, even if the root itself does not.
                let reads = |it: &InstId| {
                    self.reads(*it, reg)
                        || reg == PhysReg::exec() && self.case.path.roots.contains(it)
                };
                let readers =
                    Vec::from_iter(self.case.path.insts.iter().map(|it| it.0).filter(reads));
                for (at, &a) in readers.iter().enumerate() {
                    for &b in &readers[..at] {
                        // In a case that cannot happen, a guard may give one of them another width.
                        let [x, y] = [a, b].map(|it| join(&self.implicit(it, reg)).zero_extend(64));
                        let same = x.equals(y);
                        self.assume((is_between(a) & is_between(b)).implies(same));
                    }
                }
            }
            _ => {}
        }
    }

    /// A claim about a value of one or two dwords, which is all that such a builtin answers for.
    fn of_number(&self, value: ValueId, holds: Bits<'t>, claim: impl Fn(Bits<'t>) -> Bits<'t>) {
        let data = self.data(value);
        self.assume(
            holds.implies((poison(&data) | claim(join(&data))) & u64::from(data.len() <= 2)),
        );
    }

    /// Ties the mode register to the attributes from which llc sets it.
    fn link_modes(&self) {
        let attribute = |name: &'t str| {
            let key = [Thing::Word(self.symbols.symbol(name).term)];
            let exists = self.symbols.holds("attribute", &key);
            (exists, self.symbols.gives("attribute", &key), self.asked.contains_key(&exists.term))
        };
        let is_among = |value: Bits<'t>, texts: &[&'t str]| {
            self.terms.any(texts.iter().map(|it| value.equals(self.symbols.symbol(it))))
        };
        let [single, all, ieee] =
            ["denormal-fp-math-f32", "denormal-fp-math", "amdgpu-ieee"].map(attribute);
        let flushes = |(exists, value, _): (Bits<'t>, Bits<'t>, bool), otherwise: Bits<'t>| {
            self.assume(exists.implies(is_among(value, &FLUSHING) | is_among(value, &KEEPING)));
            exists.select(is_among(value, &FLUSHING), otherwise)
        };
        if single.2 || all.2 {
            let others =
                if all.2 { flushes(all, self.terms.truth(false)) } else { self.terms.truth(false) };
            self.assume(self.mode(Mode::Flush32).equals(flushes(single, others)));
            self.assume(self.mode(Mode::FlushOthers).equals(others) | u64::from(!all.2));
        }
        if self.has_floats.get() {
            self.wish(self.mode(Mode::Ieee));
        }
        if ieee.2 {
            self.assume(self.mode(Mode::Ieee).equals(!(ieee.0 & is_among(ieee.1, &["false"]))));
        }
    }

    /// A counterexample is one block, in which each value is made before it is read.
    fn wish_for_one_block(&self) {
        let (symbols, insts) = (self.symbols, &self.case.path.insts);
        for pair in insts.windows(2) {
            let [a, b] = [pair[0].0, pair[1].0].map(|it| symbols.block(it));
            if self.asked.contains_key(&a.node().args[0])
                && self.asked.contains_key(&b.node().args[0])
            {
                self.wish(a.equals(b));
            }
        }
        let place = |value| {
            if let Value::Operand(inst, slot) = symbols.origin(value) {
                Some((inst, slot))
            } else {
                None
            }
        };
        let is_placed = |inst| self.asked.contains_key(&symbols.position(inst).node().args[0]);
        for &(maker, _) in insts
            .iter()
            .filter(|it| is_placed(it.0) && self.opcode(it.0).is_some_and(|it| it.info().defs > 0))
        {
            for (reader, slot) in self
                .classes
                .members(symbols.operand(maker, Slot::At(0)))
                .into_iter()
                .filter_map(place)
            {
                if slot != Slot::At(0) && is_placed(reader) {
                    self.wish(symbols.position(maker).less(symbols.position(reader), false));
                }
            }
        }
    }
}
