//! Runs the new code of a rewrite, and says what must be equal.

use indexmap::IndexMap;
use wavelog_grammar::Span;

use super::execute::{Instruction, Operand, fits};
use super::values::{FLAG, join};
use super::{Data, Dword, Encoder, Obligation, Subject};
use crate::check::prove::claim::{Location, Place, Source, Step, StepKind};
use crate::check::prove::guard::Halt;
use crate::check::prove::symbols::{InstId, Slot, Thing, Value, ValueId};
use crate::isa::meaning::{Bits, Term};
use crate::isa::{Flag, Opcode, PhysReg};

/// The most dwords that a register has.
const WIDEST: usize = 32;

/// The state of the new code.
struct Run<'r, 'e, 't> {
    encoder: &'r Encoder<'e, 't>,
    /// What each place has been given, and by which statement.
    places: IndexMap<Place, (Data<'t>, Span)>,
    /// The physical registers that a statement names as its target.
    named: Vec<PhysReg>,
    obligations: Vec<Obligation<'t>>,
}

impl<'t> Encoder<'_, 't> {
    pub(super) fn rewrite(&self, steps: &[Step], span: Span) -> Result<Vec<Obligation<'t>>, Halt> {
        let mut run = Run {
            encoder: self,
            places: IndexMap::new(),
            named: Vec::new(),
            obligations: Vec::new(),
        };
        if let Some(Step { kind: StepKind::Unsupported(why), span }) = steps.first() {
            return Err(Halt::Unsupported(*span, (*why).into()));
        }
        self.run_stores();
        for &root in &self.case.path.roots {
            let opcode = self.opcode(root).ok_or(Halt::Done)?;
            self.outputs(root).ok_or_else(|| lacks_meaning(span, opcode))?;
        }
        steps.iter().try_for_each(|step| run.step(step))?;
        for &root in &self.case.path.roots {
            run.compare_results(root, steps);
        }
        run.obligations.extend(self.memory_obligations(span));
        Ok(run.obligations)
    }

    /// Some dwords of a value. The engine takes no piece that the value lacks.
    pub(super) fn piece(
        &self,
        data: &[Dword<'t>],
        (at, dwords): (Term, u32),
        happens: Bits<'t>,
    ) -> Data<'t> {
        let (at, last) = (self.terms.get(at), data.len() as i64 - i64::from(dwords));
        self.assume(happens.implies(at.within(0, last)));
        let dword = |offset: usize| {
            (0..=last).fold(data[0], |other, start| {
                choose(at.equals(start as u64), data[start as usize + offset], other)
            })
        };
        (0..dwords as usize).map(dword).collect()
    }
}

fn choose<'t>(condition: Bits<'t>, then: Dword<'t>, otherwise: Dword<'t>) -> Dword<'t> {
    Dword {
        bits: condition.select(then.bits, otherwise.bits),
        poison: condition.select(then.poison, otherwise.poison),
    }
}

fn lacks_meaning(span: Span, opcode: Opcode) -> Halt {
    Halt::Unsupported(span, format!("the prover has no meaning for {}", opcode.name()))
}

impl<'t> Run<'_, '_, 't> {
    /// A value that is the result of a root goes by that name, and a half of `vcc` by the whole.
    fn canonical(&self, place: Place) -> Place {
        let encoder = self.encoder;
        let is_result = |value: &ValueId| match encoder.symbols.origin(*value) {
            Value::Operand(inst, Slot::At(index)) => {
                encoder.case.path.roots.contains(&inst)
                    && encoder.opcode(inst).is_some_and(|it| (index as usize) < it.info().defs)
            }
            _ => false,
        };
        match place {
            Place::Value(value) if !is_result(&value) => Place::Value(
                encoder.classes.members(value).into_iter().find(is_result).unwrap_or(value),
            ),
            Place::Register(reg) if reg == PhysReg::vcc_lo() => Place::Register(PhysReg::vcc()),
            Place::Register(reg) if reg.overlaps(PhysReg::exec()) => {
                Place::Register(PhysReg::exec())
            }
            _ => place,
        }
    }

    /// What a physical register holds: what the new code put there, or what the roots read.
    fn register(&self, reg: PhysReg) -> Data<'t> {
        let (encoder, roots) = (self.encoder, &self.encoder.case.path.roots);
        let reads = |root: &&InstId| encoder.reads(**root, reg);
        match (self.places.get(&Place::Register(reg)), roots.iter().find(reads).or(roots.first())) {
            (Some((data, _)), _) => data.clone(),
            _ if reg.is_constant() && reg.name().starts_with("sgpr_null") => {
                encoder.number(encoder.symbols.int(0), reg.dwords())
            }
            (None, Some(&root)) => encoder.implicit(root, reg),
            (None, None) => {
                encoder.unknown("bits of", Thing::Register(reg), encoder.register_dwords(reg))
            }
        }
    }

    fn read(&self, (place, piece): Location, happens: Bits<'t>) -> Data<'t> {
        let (encoder, place) = (self.encoder, self.canonical(place));
        let data = match (self.places.get(&place), place) {
            (Some((data, _)), _) => data.clone(),
            (None, Place::Register(reg)) => self.register(reg),
            (None, Place::Value(value)) => {
                self.assume_available(value);
                encoder.data(value)
            }
            (None, _) => {
                encoder.assume(!happens);
                encoder.number(encoder.symbols.int(0), 1)
            }
        };
        piece.map_or(data.clone(), |piece| encoder.piece(&data, piece, happens))
    }

    /// The engine reads a vector register only if it was written in all the lanes that are on.
    fn assume_available(&self, value: ValueId) {
        let encoder = self.encoder;
        for member in encoder.classes.members(value) {
            if let Value::Operand(inst, Slot::At(0)) = encoder.symbols.origin(member)
                && let Some(opcode) = encoder
                    .opcode(inst)
                    .filter(|it| it.info().implicit_uses.contains(&PhysReg::exec()))
                && opcode.info().defs > 0
                && encoder.needs_scalar(opcode, 0) == Some(false)
            {
                encoder.assume(
                    encoder
                        .lane_bit(join(&self.register(PhysReg::exec())))
                        .implies(encoder.is_active(inst)),
                );
            }
        }
    }

    fn source(&self, source: Source, dwords: u32, happens: Bits<'t>) -> Data<'t> {
        match source {
            Source::Number(number) => self.encoder.number(self.encoder.terms.get(number), dwords),
            Source::Read(location) => self.read(location, happens),
            Source::Undefined(location) => self
                .read(location, happens)
                .into_iter()
                .map(|it| Dword { poison: happens, ..it })
                .collect(),
        }
    }

    fn assign(
        &mut self,
        (place, piece): Location,
        new: Data<'t>,
        happens: Bits<'t>,
        span: Span,
    ) -> Result<(), Halt> {
        let (encoder, place) = (self.encoder, self.canonical(place));
        match place {
            Place::Register(reg) if reg == PhysReg::exec() => {
                return Err(Halt::Unsupported(span, "it writes exec".into()));
            }
            Place::Register(reg) => self.named.push(reg),
            _ => {}
        }
        let mut data = new.clone();
        if let Some((at, dwords)) = piece {
            let (at, unset) =
                (encoder.terms.get(at), Dword { poison: encoder.terms.truth(true), ..new[0] });
            let end = match (at.value(), place) {
                (Some(at), _) => at.min(WIDEST as u64) as usize + new.len(),
                (None, Place::Value(value)) => encoder.dwords(value) as usize,
                (None, _) => WIDEST,
            };
            encoder.assume(happens.implies(
                at.within(0, end as i64 - new.len() as i64)
                    & u64::from(dwords as usize == new.len()),
            ));
            data = self.places.get(&place).map(|it| it.0.clone()).unwrap_or_default();
            data.resize(data.len().max(end), unset);
            for start in 0..(end + 1).saturating_sub(new.len()) {
                for (old, &new) in data[start..].iter_mut().zip(&new) {
                    *old = choose(happens & at.equals(start as u64), new, *old);
                }
            }
        }
        self.places.insert(place, (data, span));
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), Halt> {
        let (encoder, span) = (self.encoder, step.span);
        match &step.kind {
            StepKind::Unsupported(why) => Err(Halt::Unsupported(span, (*why).into())),
            &StepKind::Copy { target, source, condition } => {
                let dwords = match target {
                    (_, Some((_, dwords))) => dwords,
                    (Place::Value(value), _) => encoder.dwords(value),
                    (Place::Register(reg), _) => encoder.register_dwords(reg),
                    _ => 1,
                };
                let happens = encoder.terms.get(condition);
                if let (Source::Number(number), 1) = (source, dwords) {
                    encoder.assume(
                        happens.implies(fits(
                            encoder.terms.get(number),
                            crate::isa::Field::pattern(32),
                        )),
                    );
                }
                self.assign(target, self.source(source, dwords, happens), happens, span)
            }
            StepKind::Instruction { opcode, targets, given, inherited, extent } => {
                self.instruction(*opcode, targets, given, inherited, span)?;
                let donor = inherited.first().copied();
                self.obligations.extend(encoder.extent_obligation(*opcode, *extent, donor, span));
                Ok(())
            }
        }
    }

    fn operand(
        &mut self,
        opcode: Opcode,
        index: usize,
        given: Option<Source>,
        inherited: &[InstId],
        span: Span,
    ) -> Operand<'t> {
        let (encoder, yes) = (self.encoder, self.encoder.terms.truth(true));
        let described = opcode.info().operands.get(index);
        let (name, is_field) = described.map_or(("", false), |it| (it.name, it.is_field()));
        let (dwords, field) =
            (encoder.operand_dwords(opcode, index), encoder.target.field(opcode, index));
        let namesake = |inst: InstId| {
            let own = encoder.opcode(inst)?;
            let at = if own == opcode { index } else { own.info().operand_index(name)? };
            Some((encoder.old_operand(inst, own, at), encoder.target.field(own, at)))
        };
        let operand = match given {
            _ if index < opcode.info().defs => return Operand::Number(encoder.symbols.int(0)),
            Some(Source::Number(number)) => Operand::Number(encoder.terms.get(number)),
            Some(source) => Operand::Data(self.source(source, 1, yes)),
            None => {
                inherited.iter().find_map(|&it| namesake(it)).map(|it| it.0).unwrap_or_else(|| {
                    encoder.assume(encoder.terms.truth(is_field));
                    Operand::Number(encoder.symbols.int(0))
                })
            }
        };
        let number = match operand {
            Operand::Number(number) => number,
            Operand::Data(data) if is_field => join(&data).resize(64, true),
            Operand::Data(mut data) => {
                // The engine puts no value into a register of another width.
                encoder
                    .assume(encoder.terms.truth(dwords.is_none_or(|it| it as usize == data.len())));
                data.resize(dwords.map_or(data.len(), |it| it as usize), data[0]);
                return Operand::Data(data);
            }
        };
        if !is_field {
            // A constant that is too large for a source only keeps the rule from firing.
            field.into_iter().for_each(|field| encoder.assume(fits(number, field)));
            return Operand::Data(encoder.number(number, dwords.unwrap_or(1)));
        }
        if let Some(field) = field {
            let is_kept = |&root: &InstId| match namesake(root)? {
                (Operand::Number(old), own) if own == Some(field) => Some(old.equals(number)),
                _ => None,
            };
            let holds = fits(number, field)
                | encoder.terms.any(encoder.case.path.roots.iter().filter_map(is_kept));
            self.obligations.push(Obligation {
                holds,
                sufficient: None,
                subject: Subject::Field { opcode, name, number, field },
                span,
            });
        }
        Operand::Number(number)
    }

    fn instruction(
        &mut self,
        opcode: Opcode,
        targets: &[Location],
        given: &[Option<Source>],
        inherited: &[InstId],
        span: Span,
    ) -> Result<(), Halt> {
        let (encoder, yes, info) = (self.encoder, self.encoder.terms.truth(true), opcode.info());
        let operands = given
            .iter()
            .enumerate()
            .map(|(index, &it)| self.operand(opcode, index, it, inherited, span))
            .collect();
        let is_uniform = match given.get(1) {
            Some(Some(Source::Read((Place::Value(value), _)))) => encoder.is_uniform(*value),
            other => encoder.terms.truth(matches!(other, Some(Some(Source::Number(_))))),
        };
        let inst = Instruction {
            opcode,
            operands,
            old: None,
            register: &|reg| self.register(reg),
            is_uniform,
        };
        let outputs = encoder.execute(&inst).ok_or_else(|| lacks_meaning(span, opcode))?;
        if let Some(meaning) = outputs.meaning {
            let holds = encoder.terms.get(meaning.is_legal);
            self.obligations.push(Obligation {
                holds,
                sufficient: None,
                subject: Subject::Modifiers(opcode),
                span,
            });
        }
        for &reg in &info.implicit_defs {
            let unknown = || {
                encoder.unknown("clobbered", Thing::Opcode(opcode), encoder.register_dwords(reg))
            };
            let named =
                outputs.results.first().filter(|_| info.has(Flag::Compare) || info.has(Flag::Vopc));
            let data = outputs.flag.as_ref().or(named).cloned().unwrap_or_else(unknown);
            self.places.insert(Place::Register(reg), (data, span));
        }
        // `OPCODE(..root)` with nothing to its left keeps the root's results.
        let heir = inherited
            .first()
            .filter(|it| targets.is_empty() && encoder.case.path.roots.contains(it));
        for (index, data) in outputs.results.into_iter().enumerate() {
            let kept = heir.map(|&root| {
                (Place::Value(encoder.symbols.operand(root, Slot::At(index as u32))), None)
            });
            if let Some(target) = targets.get(index).copied().or(kept) {
                self.assign(target, data, yes, span)?;
            }
        }
        Ok(())
    }

    /// A result that the new code leaves out must be dead, or the engine refuses the match.
    fn compare_results(&mut self, root: InstId, steps: &[Step]) {
        let encoder = self.encoder;
        let (Some(opcode), Some(outputs)) = (encoder.opcode(root), encoder.outputs(root)) else {
            return;
        };
        for (index, old) in outputs.results.iter().enumerate() {
            let value = encoder.symbols.operand(root, Slot::At(index as u32));
            let Some((mut new, span)) = self.places.get(&Place::Value(value)).cloned() else {
                continue;
            };
            encoder.assume(encoder.terms.truth(new.len() == old.len()));
            new.resize(old.len(), new[0]);
            encoder.kept.borrow_mut().push(value);
            let mut old = old.clone();
            for (dword, at) in old.iter_mut().zip(0..).filter(|_| index == 0) {
                let is_read = encoder
                    .symbols
                    .holds("is_read", &[Thing::Inst(root), encoder.symbols.word(at)]);
                dword.poison =
                    dword.poison | !is_read & u64::from(encoder.asked.contains_key(&is_read.term));
            }
            let meaning = outputs
                .meaning
                .filter(|it| index == 0 && (it.value.is_some() || opcode.info().has(Flag::Valu)));
            self.obligations.push(encoder.refines(
                encoder.name_of(value),
                [old, new],
                meaning,
                span,
            ));
        }
        // The engine lets a live `scc` or `vcc` be, if the new code names it or has the same opcode.
        if let (Some(&reg), Some(_)) = (opcode.info().implicit_defs.first(), &outputs.flag)
            && (self.named.contains(&reg) || steps.iter().any(|it| it.opcode() == Some(opcode)))
            && let Some((new, span)) = self.places.get(&Place::Register(reg)).cloned()
        {
            let flag = encoder.symbols.operand(root, FLAG);
            encoder.kept.borrow_mut().push(flag);
            let old = encoder.data(flag);
            self.obligations.push(encoder.refines(
                format!("${}", reg.name()),
                [old, new],
                None,
                span,
            ));
        }
    }
}
