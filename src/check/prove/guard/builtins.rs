//! What the builtins give for unknown instructions. One that is not named here gives an unknown,
//! and `encode::axioms` says what is known of that.

use wavelog_grammar::rules::{Builtin, Returns, Type};

use super::expression::Answer;
use super::{Domain, Guards, Path, Split, Stop, targets};
use crate::check::prove::symbols::{InstId, Slot, Thing, Value, ValueId};
use crate::isa::meaning::{Bits, Role};
use crate::isa::{Bank, Flag, Opcode, Property, SubReg};

/// The widths that are tried for the result of a `COPY`, and for the parts of a `REG_SEQUENCE`.
const COPIES: &[&[u32]] = &[&[1], &[2], &[3], &[4], &[8]];
const SEQUENCES: &[&[u32]] =
    &[&[1, 1], &[2, 1], &[1, 2], &[2, 2], &[1, 1, 1], &[1, 1, 1, 1], &[4, 2, 2]];

/// Features that a function chooses, whatever its CPU.
const CHOSEN: [&str; 4] = ["cumode", "xnack", "sramecc", "unaligned-access-mode"];

/// Builtins that have an answer for any arguments.
const TOTAL: [&str; 6] =
    ["displacement", "loop_depth", "use_count", "operand_count", "writer", "bank"];

fn shapes(opcode: Opcode) -> Option<&'static [&'static [u32]]> {
    match opcode {
        _ if opcode.is(Property::Copy) => Some(COPIES),
        _ if opcode.info().has(Flag::Variadic) && Role::of(opcode) == Role::RegSequence => {
            Some(SEQUENCES)
        }
        _ => None,
    }
}

impl<'t> Guards<'t> {
    fn holds_if(&self, truth: bool) -> Answer<'t> {
        self.always(Thing::Any).filter(|_| truth)
    }

    fn int(&self, number: impl Into<i64>) -> Answer<'t> {
        self.always(self.symbols.word(number.into()))
    }

    pub fn call(
        &self,
        builtin: &'t Builtin,
        things: &[Thing],
        path: &Path,
    ) -> Result<Answer<'t>, Stop> {
        match self.known_call(&builtin.name, things, path) {
            Err(Stop::Open) => {}
            answer => return answer,
        }
        let (name, symbols) = (builtin.name.as_str(), &self.symbols);
        let mut things = smallvec::SmallVec::<[Thing; 3]>::from(things);
        for thing in
            things.iter_mut().filter(|it| matches!(it, Thing::Either(..)) && name != "last_write")
        {
            *thing = Thing::Inst(self.inst(path, *thing)?);
        }
        let thing = match builtin.returns {
            Returns::One(ty) => self.unknown_thing(ty, name, &things),
            _ => Thing::Any,
        };
        Ok(if TOTAL.contains(&name) {
            self.always(thing)
        } else {
            Some((thing, symbols.holds(name, &things)))
        })
    }

    pub(super) fn unknown_thing(&self, ty: Type, name: &'t str, arguments: &[Thing]) -> Thing {
        match ty {
            Type::Inst => Thing::Inst(self.symbols.gives_inst(name, arguments)),
            Type::Opcode => Thing::OpcodeOf(self.symbols.gives_inst(name, arguments)),
            Type::Value => Thing::Value(self.symbols.gives_value(name, arguments)),
            _ => Thing::Word(self.symbols.gives(name, arguments).term),
        }
    }

    /// Fails with [`Stop::Open`] for a question that only the function can answer.
    fn known_call(&self, name: &'t str, things: &[Thing], path: &Path) -> Result<Answer<'t>, Stop> {
        let symbols = &self.symbols;
        let key = |thing| self.number(path, thing).map(i64::cast_unsigned);
        Ok(match (name, things) {
            ("cpu", _) => self.always(Thing::Cpu),
            ("generation", _) => self.always(Thing::Generation),
            ("wave_size", _) => self.int(self.wave_size(path)?),
            ("has_feature", &[feature]) => {
                let text = self.text(path, feature)?;
                let question = ("has_feature", [key(feature)?, 0]);
                let ask = |it: &crate::isa::Target| it.has_feature(text).into();
                if CHOSEN.contains(&text) || self.domains.cpus(question, &ask).len() == 1 {
                    return Err(Stop::Open);
                }
                self.holds_if(self.ask_cpu(path, question, &ask)? == 1)
            }
            ("available", &[opcode]) => {
                let opcode = self.opcode(path, opcode)?;
                let question = ("available", [opcode.to_bits(), 0]);
                self.holds_if(self.ask_cpu(path, question, &|it| it.supports(opcode).into())? == 1)
            }
            ("opcode_named", &[stem, suffix]) => {
                let name = [self.text(path, stem)?, self.text(path, suffix)?].concat();
                Opcode::by_name(&name).and_then(|it| self.always(Thing::Opcode(it)))
            }
            ("spelled_with", &[opcode, words]) => {
                let (question, words) =
                    (("spelled_with", [key(words)?, 0]), self.text(path, words)?);
                self.holds_if(
                    self.test_opcode(path, opcode, question, &|it| it.is_spelled_with(words))?,
                )
            }
            ("respelled", &[opcode, old, new]) => {
                let question = ("respelled", [key(old)?, key(new)?]);
                let (old, new) = (self.text(path, old)?, self.text(path, new)?);
                let respelled = |it: Opcode| it.respelled(old, new).map(Thing::Opcode);
                self.ask_opcode(path, opcode, question, &respelled)?.and_then(|it| self.always(it))
            }
            ("opcode_of", &[inst]) => self.always(Thing::OpcodeOf(self.inst(path, inst)?)),
            ("is", &[inst, property]) => {
                let Some(flag) = Flag::by_name(self.text(path, property)?) else { return Ok(None) };
                self.holds_if(
                    self.test_opcode(path, inst, ("is", [flag as u64, 0]), &|it| {
                        it.info().has(flag)
                    })?,
                )
            }
            ("position" | "block_of", &[inst]) => {
                self.always(Thing::Word(symbols.place(name, inst).term))
            }
            ("has_operand" | "operand" | "immediate" | "operand_register", &[inst, operand]) => {
                let inst = self.inst(path, inst)?;
                let Some(slot) = self.slot_named(path, inst, operand)? else { return Ok(None) };
                self.read(path, name, inst, slot)?
            }
            ("result" | "result_register" | "operand_at" | "register_at", &[inst, index]) => {
                let (inst, index) = (self.inst(path, inst)?, key(index)? as usize);
                let is_result = name.starts_with("result");
                let ask = |it: Opcode| {
                    let exists = if is_result {
                        index < it.info().defs
                    } else {
                        index < it.info().operands.len()
                    };
                    exists.then(|| Thing::RegisterOf(InstId(0), symbols.slot(it, index)))
                };
                let question = ("slot at", [index as u64, is_result.into()]);
                match self.ask_opcode(path, Thing::Inst(inst), question, &ask)? {
                    Some(Thing::RegisterOf(_, slot)) => self.read(path, name, inst, slot)?,
                    _ if is_result => None,
                    _ => match self.shape(path, inst)? {
                        Some(parts) if index < 2 * parts.len() && index % 2 == 1 => {
                            self.read(path, name, inst, Slot::At(index as u32))?
                        }
                        Some(_) => None,
                        None => return Err(Stop::Open),
                    },
                }
            }
            ("operand_count", &[inst]) => {
                match self.shape(path, self.inst(path, inst)?)?.ok_or(Stop::Open)? {
                    [_] => self.int(2),
                    parts => self.int(1 + 2 * parts.len() as u32),
                }
            }
            ("subregister_at", &[inst, index]) => {
                let (parts, index) =
                    (self.shape(path, self.inst(path, inst)?)?.ok_or(Stop::Open)?, key(index)?);
                let is_subregister =
                    index % 2 == 0 && (1..=parts.len() as u64).contains(&(index / 2));
                if is_subregister {
                    self.int(parts[..index as usize / 2 - 1].iter().sum::<u32>())
                } else {
                    None
                }
            }
            ("subregister_number", &[dword]) => {
                let sub = u32::try_from(key(dword)?).ok().and_then(|it| SubReg::of_dwords(it, 1));
                sub.and_then(|it| self.int(it.index()))
            }
            ("bank", &[Thing::Register(reg)]) => self.always(self.bank(reg.bank())),
            ("bank", &[Thing::RegisterOf(inst, slot)]) => {
                let class = |it: Opcode| targets()[0].operand_class(it, symbols.index(it, slot)?);
                let ask = |it| {
                    class(it)
                        .map(|it| it.bank())
                        .filter(|&it| it != Bank::Other)
                        .map(|it| self.bank(it))
                };
                let fixed = self.ask_opcode(path, Thing::Inst(inst), ("bank", slot.key()), &ask)?;
                let [scalar, vector] = ["sgpr", "vgpr"].map(|it| symbols.symbol(it));
                self.always(fixed.unwrap_or(Thing::Word(
                    symbols.is_scalar(inst, slot).select(scalar, vector).term,
                )))
            }
            ("zero", _) => self.always(Thing::Value(symbols.value(Value::Zero))),
            (_, &[Thing::Value(value), ref rest @ ..]) => match (name, symbols.origin(value), rest)
            {
                ("dwords", ..) => self.int(self.dwords(path, value)?),
                ("constant", Value::Zero, _)
                | ("displacement", Value::Zero | Value::Base(_), _) => self.int(0),
                ("base", Value::Zero | Value::Base(_), _) => self.always(Thing::Value(value)),
                ("base", ..) => self.always(Thing::Value(symbols.value(Value::Base(value)))),
                ("piece", _, &[at, dwords]) => {
                    let (at, dwords) = (key(at)?.min(64) as u32, key(dwords)?.min(64) as u32);
                    let piece = Thing::Value(symbols.value(Value::Piece { of: value, at, dwords }));
                    self.always(piece).filter(|_| dwords > 0)
                }
                _ => return Err(Stop::Open),
            },
            _ => return Err(Stop::Open),
        })
    }

    fn wave_size(&self, path: &Path) -> Result<i64, Stop> {
        self.ask_cpu(path, ("wave_size", [0; 2]), &|it| it.wave_size().into())
    }

    fn bank(&self, bank: Bank) -> Thing {
        let name = match bank {
            Bank::Sgpr => "sgpr",
            Bank::Vgpr | Bank::Av => "vgpr",
            Bank::Agpr => "agpr",
            Bank::Other => "other",
        };
        Thing::Word(self.symbols.symbol(name).term)
    }

    /// The widths of the sources of a `COPY` or a `REG_SEQUENCE`.
    pub fn shape(&self, path: &Path, inst: InstId) -> Result<Option<&'static [u32]>, Stop> {
        if let Some(known) = path.shapes.iter().find(|it| it.0 == inst) {
            return Ok(Some(known.1));
        }
        if !self.test_opcode(path, Thing::Inst(inst), ("has shape", [0; 2]), &|it| {
            shapes(it).is_some()
        })? {
            return Ok(None);
        }
        let choices = shapes(self.opcode(path, Thing::Inst(inst))?).unwrap_or_default();
        Err(Stop::Split(Split::Shape(inst, choices)))
    }

    fn slot_named(&self, path: &Path, inst: InstId, name: Thing) -> Result<Option<Slot>, Stop> {
        let (question, name) =
            (("slot", [self.number(path, name)? as u64, 0]), self.text(path, name)?);
        let ask = |opcode: Opcode| {
            let info = opcode.info();
            let numbered = || Some(info.defs + usize::from(name.parse::<u8>().ok()?));
            let exists = |index: &usize| *index < info.operands.len() || info.has(Flag::Variadic);
            let explicit = info.operand_index(name).or_else(|| numbered().filter(exists));
            let implicit = || {
                info.implicit_uses.iter().find(|it| it.name() == name).map(|&it| Slot::Implicit(it))
            };
            let slot = explicit.map(|index| self.symbols.slot(opcode, index)).or_else(implicit)?;
            Some(Thing::RegisterOf(InstId(0), slot))
        };
        Ok(match self.ask_opcode(path, Thing::Inst(inst), question, &ask)? {
            Some(Thing::RegisterOf(_, slot)) => Some(slot),
            _ => None,
        })
    }

    /// Whether an operand is written as a number.
    fn is_number(&self, path: &Path, inst: InstId, slot: Slot) -> Result<Bits<'t>, Stop> {
        let ask = |opcode: Opcode| {
            let operand =
                self.symbols.index(opcode, slot).and_then(|it| opcode.info().operands.get(it));
            let is_fixed = operand.is_none_or(|it| it.is_field() || !it.accepts_immediate);
            is_fixed.then(|| {
                Thing::Word(self.terms.truth(operand.is_some_and(|it| it.is_field())).term)
            })
        };
        Ok(match self.ask_opcode(path, Thing::Inst(inst), ("is number", slot.key()), &ask)? {
            Some(Thing::Word(known)) => self.terms.get(known),
            _ => self.symbols.is_number(inst, slot),
        })
    }

    /// What a builtin of this name makes of an operand.
    fn read(&self, path: &Path, name: &str, inst: InstId, slot: Slot) -> Result<Answer<'t>, Stop> {
        Ok(match name {
            "has_operand" => self.holds_if(true),
            "immediate" => Some((
                Thing::Word(self.symbols.immediate(inst, slot).term),
                self.is_number(path, inst, slot)?,
            )),
            "operand" | "result" | "operand_at" => {
                self.always(Thing::Value(self.symbols.operand(inst, slot)))
            }
            _ => match slot {
                Slot::Implicit(reg) => self.always(Thing::Register(reg)),
                _ => Some((Thing::RegisterOf(inst, slot), !self.is_number(path, inst, slot)?)),
            },
        })
    }

    fn dwords(&self, path: &Path, value: ValueId) -> Result<u32, Stop> {
        let (inst, slot) = match self.symbols.origin(value) {
            Value::Zero => return Ok(1),
            Value::Piece { dwords, .. } => return Ok(dwords),
            Value::Base(value) => return self.dwords(path, value),
            Value::Operand(inst, slot) => (inst, slot),
            Value::Unknown(_) => return Err(Stop::Open),
        };
        if let (Some(parts), Slot::At(index)) = (self.shape(path, inst)?, slot) {
            return Ok(if index == 0 {
                parts.iter().sum()
            } else {
                *parts.get(index as usize / 2).ok_or(Stop::Open)?
            });
        }
        let ask = |it: Opcode| {
            let class = targets()[0].operand_class(it, self.symbols.index(it, slot)?);
            // The width of a lane mask depends on the CPU.
            class.filter(|it| it.bits() >= 32).map(|it| self.symbols.word(it.dwords().into()))
        };
        let dwords = self.ask_opcode(path, Thing::Inst(inst), ("dwords", slot.key()), &ask)?;
        Ok(self.number(path, dwords.ok_or(Stop::Open)?)? as u32)
    }

    /// Whether the e-graph knows two values to be equal. If not, their bits may still be.
    pub(super) fn same_value(
        &self,
        path: &Path,
        first: ValueId,
        second: ValueId,
    ) -> Result<Bits<'t>, Stop> {
        let field = |value| match self.symbols.origin(value) {
            Value::Operand(inst, slot) if matches!(path.domain(inst), Domain::One(_)) => Ok(self
                .is_number(path, inst, slot)?
                .is_true()
                .then(|| self.symbols.immediate(inst, slot))),
            _ => Ok(None),
        };
        Ok(match (field(first)?, field(second)?) {
            (Some(a), Some(b)) => a.equals(b),
            _ => self
                .symbols
                .holds("same value", &[first.min(second), first.max(second)].map(Thing::Value)),
        })
    }

    /// The answers of a builtin that has many, each with its condition.
    pub(super) fn many(
        &self,
        name: &str,
        things: &[Thing],
        path: &Path,
    ) -> Result<Vec<(Thing, Bits<'t>)>, Stop> {
        let ("differing_operand", &[first, second]) = (name, things) else {
            return Err(Stop::Open);
        };
        let (one, other) = (self.opcode(path, first)?, self.opcode(path, second)?);
        let insts = [self.inst(path, first)?, self.inst(path, second)?];
        let mut answers = Vec::new();
        for (index, operand) in one.info().operands.iter().enumerate().skip(one.info().defs) {
            if other.info().operand_index(operand.name).is_some() {
                let [a, b] =
                    insts.map(|inst| self.symbols.operand(inst, self.symbols.slot(one, index)));
                let is_same =
                    if a == b { self.terms.truth(true) } else { self.same_value(path, a, b)? };
                answers.push((Thing::Word(self.symbols.symbol(operand.name).term), !is_same));
            }
        }
        Ok(answers)
    }
}

impl Slot {
    fn key(self) -> [u64; 2] {
        match self {
            Slot::At(index) => [0, index.into()],
            Slot::Named(symbol) => [1, symbol.into()],
            Slot::Implicit(reg) => [2, reg.index().into()],
        }
    }
}
