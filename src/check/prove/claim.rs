//! What a rule claims on one path: its `emit` with the loops unrolled, or the sides of its equality.

use wavelog_grammar::Span;
use wavelog_grammar::rules::{self, Argument, Expr, Statement, StatementKind};

use super::Rule;
use super::guard::{Frame, Guards, Path, Stop};
use super::symbols::{InstId, Slot, Thing, ValueId};
use crate::isa::meaning::{Bits, Term};
use crate::isa::{Flag, Opcode, PhysReg};

pub enum Claim {
    /// This code does what the roots do.
    Code(Vec<Step>),
    Equal([Side; 2]),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Discard,
    Temporary(usize),
    /// It may be the result of a root.
    Value(ValueId),
    Register(PhysReg),
}

/// A place, or `[at, dwords]` of it.
pub type Location = (Place, Option<(Term, u32)>);

#[derive(Clone, Copy, Hash)]
pub enum Source {
    Number(Term),
    Read(Location),
    Undefined(Location),
}

/// What `bytes` and `skip` say of a new memory operand.
#[derive(Clone, Copy, Default, Hash)]
pub struct Extent {
    pub bytes: Option<Term>,
    pub skip: Option<Term>,
}

pub struct Step {
    pub kind: StepKind,
    pub span: Span,
}

#[derive(Hash)]
pub enum StepKind {
    Instruction {
        opcode: Opcode,
        targets: Vec<Location>,
        /// By operand, results included.
        given: Vec<Option<Source>>,
        inherited: Vec<InstId>,
        extent: Extent,
    },
    Copy {
        target: Location,
        source: Source,
        condition: Term,
    },
    Unsupported(&'static str),
}

impl Step {
    pub fn opcode(&self) -> Option<Opcode> {
        if let StepKind::Instruction { opcode, .. } = self.kind { Some(opcode) } else { None }
    }
}

#[derive(Hash)]
pub enum Side {
    Value(ValueId),
    Constant(Term),
    Piece(Box<Side>, Term, u32),
    Plus(Box<Side>, Term),
    Pair(Box<[Side; 2]>),
}

impl Claim {
    /// With the condition under which its expressions are defined. `None` if the engine would refuse it.
    pub fn of<'t>(
        guards: &Guards<'t>,
        rule: Rule<'t>,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Option<(Claim, Bits<'t>)>, Stop> {
        let yes = guards.terms.truth(true);
        let mut reader = Reader { guards, path, steps: Vec::new(), condition: yes, defined: yes };
        let claim = match rule {
            Rule::Rewrite(rewrite) if rewrite.emit.before.is_some() && !path.roots.is_empty() => {
                let kind = StepKind::Unsupported("it moves its roots to another place");
                Claim::Code(vec![Step { kind, span: rewrite.emit.span }])
            }
            Rule::Rewrite(rewrite) if !rewrite.emit.labels.is_empty() => {
                let kind = StepKind::Unsupported("it emits a branch");
                Claim::Code(vec![Step { kind, span: rewrite.emit.span }])
            }
            Rule::Rewrite(rewrite) => {
                reader.statements(&rewrite.emit.statements, frame)?;
                Claim::Code(std::mem::take(&mut reader.steps))
            }
            Rule::Equality(it) => {
                Claim::Equal([reader.side(&it.sides[0], frame)?, reader.side(&it.sides[1], frame)?])
            }
        };
        Ok((!reader.defined.is_false()).then_some((claim, reader.defined)))
    }
}

struct Reader<'r, 't> {
    guards: &'r Guards<'t>,
    path: &'r Path,
    steps: Vec<Step>,
    /// Of the loops around the current statement.
    condition: Bits<'t>,
    defined: Bits<'t>,
}

impl<'t> Reader<'_, 't> {
    fn refuse(&mut self) {
        self.defined = self.defined & !self.condition;
    }

    fn eval(&mut self, expr: &'t Expr, frame: &mut Frame<'t>) -> Result<Option<Thing>, Stop> {
        let answer = self.guards.eval(expr, self.path, frame)?;
        let defined = answer.map_or(self.guards.terms.truth(false), |it| it.1);
        self.defined = self.defined & self.condition.implies(defined);
        Ok(answer.map(|it| it.0))
    }

    fn word(&mut self, expr: &'t Expr, frame: &mut Frame<'t>) -> Result<Term, Stop> {
        let thing = self.eval(expr, frame)?.unwrap_or(self.guards.symbols.word(0));
        Ok(self.guards.word(self.path, thing)?.term)
    }

    fn value(&mut self, expr: &'t Expr, frame: &mut Frame<'t>) -> Result<ValueId, Stop> {
        Ok(match self.eval(expr, frame)? {
            Some(Thing::Value(value)) => value,
            _ => self.guards.symbols.gives_value("undefined", &[]),
        })
    }

    fn piece(
        &mut self,
        piece: &'t rules::Piece,
        frame: &mut Frame<'t>,
    ) -> Result<(Term, u32), Stop> {
        let dwords = Thing::Word(self.word(&piece.dwords, frame)?);
        let dwords = self.guards.number(self.path, dwords)?;
        if !(1..=32).contains(&dwords) {
            self.refuse();
        }
        Ok((self.word(&piece.at, frame)?, dwords.clamp(1, 32) as u32))
    }

    fn side(&mut self, term: &'t rules::Term, frame: &mut Frame<'t>) -> Result<Side, Stop> {
        Ok(match term {
            rules::Term::Value(expr) => Side::Value(self.value(expr, frame)?),
            rules::Term::Constant(expr) => Side::Constant(self.word(expr, frame)?),
            rules::Term::Piece(whole, piece) => {
                let (at, dwords) = self.piece(piece, frame)?;
                Side::Piece(self.side(whole, frame)?.into(), at, dwords)
            }
            rules::Term::Offset(base, amount) => {
                Side::Plus(self.side(base, frame)?.into(), self.word(amount, frame)?)
            }
            rules::Term::Pair(halves) => {
                Side::Pair([self.side(&halves[0], frame)?, self.side(&halves[1], frame)?].into())
            }
        })
    }

    fn location(
        &mut self,
        place: &'t rules::Place,
        piece: &'t Option<rules::Piece>,
        frame: &mut Frame<'t>,
    ) -> Result<Location, Stop> {
        let symbols = &self.guards.symbols;
        let place = match place {
            rules::Place::Discard => Place::Discard,
            rules::Place::Temporary(number) => Place::Temporary(*number),
            rules::Place::Value(expr) => Place::Value(self.value(expr, frame)?),
            rules::Place::Result { inst, index } => {
                let index = Thing::Word(self.word(index, frame)?);
                let index = self.guards.number(self.path, index)?;
                match self.eval(inst, frame)? {
                    Some(inst) => {
                        let results = self.guards.opcode(self.path, inst)?.info().defs;
                        if !(0..results as i64).contains(&index) {
                            self.refuse();
                        }
                        let inst = self.guards.inst(self.path, inst)?;
                        Place::Value(symbols.operand(inst, Slot::At(index as u32)))
                    }
                    None => Place::Discard,
                }
            }
            rules::Place::Register(expr) => match self.eval(expr, frame)? {
                Some(Thing::Register(reg)) => Place::Register(reg),
                Some(Thing::RegisterOf(inst, slot)) => Place::Value(symbols.operand(inst, slot)),
                other => Place::Value(symbols.gives_value("register", other.as_slice())),
            },
        };
        Ok((place, piece.as_ref().map(|it| self.piece(it, frame)).transpose()?))
    }

    fn source(
        &mut self,
        operand: &'t rules::Operand,
        frame: &mut Frame<'t>,
    ) -> Result<Source, Stop> {
        Ok(match operand {
            rules::Operand::Immediate(expr) => Source::Number(self.word(expr, frame)?),
            rules::Operand::Read { place, piece, undef: false } => {
                Source::Read(self.location(place, piece, frame)?)
            }
            rules::Operand::Read { place, piece, .. } => {
                Source::Undefined(self.location(place, piece, frame)?)
            }
            _ => return Err(Stop::Open),
        })
    }

    fn statements(
        &mut self,
        statements: &'t [Statement],
        frame: &mut Frame<'t>,
    ) -> Result<(), Stop> {
        for statement in statements {
            let kind = match &statement.kind {
                StatementKind::Instruction { targets, opcode, arguments } => {
                    self.instruction(targets, opcode, arguments, frame)?
                }
                StatementKind::Copy { target, source } => Some(StepKind::Copy {
                    source: self.source(source, frame)?,
                    target: self.location(&target.place, &target.piece, frame)?,
                    condition: self.condition.term,
                }),
                StatementKind::For { body, binds, statements } => {
                    self.repeat(body, binds, statements, frame)?;
                    None
                }
                StatementKind::Block(_) => None,
            };
            self.steps.extend(kind.map(|kind| Step { kind, span: statement.span }));
        }
        Ok(())
    }

    /// Copies of pieces run under the condition of their solution. For other statements it is a case.
    fn repeat(
        &mut self,
        body: &'t [rules::Literal],
        binds: &[rules::Var],
        statements: &'t [Statement],
        frame: &mut Frame<'t>,
    ) -> Result<(), Stop> {
        let (guards, path, outer) = (self.guards, self.path, self.condition);
        let mut rounds: Vec<(Frame<'t>, Bits<'t>)> = Vec::new();
        guards.each(body, path, frame, outer, true, &mut |frame, holds| {
            let is_same = |it: &&mut (Frame, Bits)| {
                binds.iter().all(|var| it.0.things[var.index()] == frame.things[var.index()])
            };
            match rounds.iter_mut().find(is_same) {
                Some(known) => known.1 = known.1 | holds,
                None => rounds.push((frame.clone(), holds)),
            }
            Ok(())
        })?;
        let number = |thing| {
            if let Some(Thing::Word(term)) = thing { guards.terms.get(term).value() } else { None }
        };
        rounds.sort_by_cached_key(|it| {
            Vec::from_iter(
                binds
                    .iter()
                    .map_while(|var| number(it.0.things[var.index()]))
                    .map(u64::cast_signed),
            )
        });
        let copies_piece = |it: &Statement| matches!(&it.kind, StatementKind::Copy { target, .. } if target.piece.is_some());
        for (mut frame, holds) in rounds {
            self.condition = match path.knows(holds) {
                None if statements.iter().all(copies_piece) => holds,
                _ => guards.terms.truth(guards.settle(path, holds)?),
            };
            if !self.condition.is_false() {
                self.statements(statements, &mut frame)?;
            }
        }
        self.condition = outer;
        Ok(())
    }

    fn instruction(
        &mut self,
        targets: &'t [rules::Target],
        opcode: &'t Expr,
        arguments: &'t [Argument],
        frame: &mut Frame<'t>,
    ) -> Result<Option<StepKind>, Stop> {
        let Some(opcode) = self.eval(opcode, frame)? else { return Ok(None) };
        let opcode = self.guards.opcode(self.path, opcode)?;
        let info = opcode.info();
        let (mut given, mut inherited, mut next) =
            (vec![None; info.operands.len()], Vec::new(), info.defs);
        let mut extent = Extent::default();
        for argument in arguments {
            match argument {
                Argument::Inherit(inst) => {
                    if let Some(inst) = self.eval(inst, frame)? {
                        self.guards.opcode(self.path, inst)?;
                        inherited.push(self.guards.inst(self.path, inst)?);
                    }
                }
                Argument::Named(name, operand) => {
                    match (info.operand_index(name), self.source(operand, frame)?) {
                        (Some(index), source) => given[index] = Some(source),
                        (_, Source::Number(it)) if name == "bytes" => extent.bytes = Some(it),
                        (_, Source::Number(it)) if name == "skip" => extent.skip = Some(it),
                        _ => self.refuse(),
                    }
                }
                Argument::Positional(operand) => {
                    given.resize(given.len().max(next + 1), None);
                    given[next] = Some(self.source(operand, frame)?);
                    next += 1;
                }
                Argument::Implicit(_) => {}
                Argument::ImplicitDef(_) => {
                    return Ok(Some(StepKind::Unsupported("it adds an implicit def")));
                }
            }
        }
        if targets.len() > info.defs && !info.has(Flag::Variadic) {
            self.refuse();
        }
        let targets = targets.iter().map(|it| self.location(&it.place, &it.piece, frame));
        Ok(Some(StepKind::Instruction {
            opcode,
            targets: targets.collect::<Result<_, _>>()?,
            given,
            inherited,
            extent,
        }))
    }
}

impl Claim {
    fn each_source(&self, visit: &mut dyn FnMut(Source)) {
        match self {
            Claim::Equal(sides) => sides.iter().for_each(|side| side.each_source(visit)),
            Claim::Code(steps) => steps.iter().for_each(|step| match &step.kind {
                StepKind::Instruction { targets, given, .. } => {
                    targets
                        .iter()
                        .map(|&it| Source::Read(it))
                        .chain(given.iter().flatten().copied())
                        .for_each(&mut *visit);
                }
                &StepKind::Copy { target, source, condition } => {
                    [Source::Read(target), source, Source::Number(condition)]
                        .into_iter()
                        .for_each(&mut *visit);
                }
                StepKind::Unsupported(_) => {}
            }),
        }
    }

    /// Whether the new code gives an operand of this name.
    pub fn sets(&self, name: &str) -> bool {
        let Claim::Code(steps) = self else { return false };
        steps.iter().any(|step| match &step.kind {
            StepKind::Instruction { opcode, given, .. } => {
                opcode.info().operand_index(name).is_some_and(|it| given[it].is_some())
            }
            _ => false,
        })
    }

    pub fn each_term(&self, visit: &mut dyn FnMut(Term)) {
        self.each_source(&mut |source| match source {
            Source::Number(term) | Source::Read((_, Some((term, _)))) => visit(term),
            _ => {}
        });
    }

    pub fn each_value(&self, visit: &mut dyn FnMut(ValueId)) {
        self.each_source(&mut |source| {
            if let Source::Read((Place::Value(value), _)) = source {
                visit(value);
            }
        });
    }
}

impl Side {
    fn each_source(&self, visit: &mut dyn FnMut(Source)) {
        match self {
            Side::Value(value) => visit(Source::Read((Place::Value(*value), None))),
            Side::Constant(term) => visit(Source::Number(*term)),
            Side::Piece(inner, term, _) | Side::Plus(inner, term) => {
                inner.each_source(visit);
                visit(Source::Number(*term));
            }
            Side::Pair(halves) => halves.iter().for_each(|half| half.each_source(visit)),
        }
    }
}
