//! Turns the `emit` block of one match into instructions that llc accepts.
//!
//! Every result goes to a new register first, and the roots' own results are written last, so the
//! code never overwrites what it has yet to read.

mod allocate;
mod blocks;
mod finish;
mod hoist;
mod holders;
mod instruction;
mod legalize;
mod phis;
mod registers;

use std::collections::BTreeMap;

pub(super) use holders::Holders;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{self, Expr, Piece, Place, Statement, StatementKind, Word};

use super::candidate::Draft;
use super::{Candidate, Verdict};
use crate::analysis::values::Id;
use crate::analysis::{Facts, words};
use crate::datalog::Bindings;
use crate::isa::{PhysReg, RegClass};
use crate::mir::{Block, Function, Inst, Instruction, Operand, Reg, RegOperand};

/// One solution of a rewrite's clauses.
pub(super) struct Match {
    pub rewrite: usize,
    pub bindings: Bindings,
    pub roots: Vec<Word>,
}

enum Stop {
    Error(Diagnostic),
    /// The code cannot be written here, for this reason.
    Refused(String),
    /// A number does not fit its field.
    Overflow(String),
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Stop {
        Stop::Error(error)
    }
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Refused(reason.into()))
}

/// An operand, with its value in the e-graph.
#[derive(Clone)]
struct Part {
    operand: Operand,
    value: Id,
}

/// A value in one or more operands, by the dword at which each starts.
type Parts = BTreeMap<u32, Part>;

/// What an argument of the rule's text evaluates to.
enum Source {
    Number(i64),
    Parts(Parts),
    /// Any register that holds this will do.
    Value(Id),
}

/// What an `emit` can assign.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Variable {
    /// A new value, by the rule's number for it.
    Own(usize),
    /// By the root's place among the roots, and the result's number.
    Result(usize, usize),
}

struct Emitter<'e> {
    facts: &'e Facts<'e>,
    function: &'e Function,
    holders: &'e Holders,
    /// In block order.
    roots: Vec<(Inst, &'e Instruction)>,
    /// The instruction of the function in whose place the code goes.
    anchor: Inst,
    block: Block,
    code: Vec<Draft>,
    temporaries: Vec<RegClass>,
    variables: BTreeMap<Variable, Parts>,
    blocks: blocks::Blocks,
    branch_targets: &'e [usize],
    /// Physical registers that the rule writes by name.
    targets: Vec<PhysReg>,
}

/// `None` for a match whose roots lie in different blocks.
pub(super) fn emit(
    facts: &Facts<'_>,
    holders: &Holders,
    found: Match,
) -> Result<Option<Candidate>, Diagnostic> {
    let Match { rewrite: index, mut bindings, roots } = found;
    let (function, layout) = (facts.function(), facts.layout());
    let rewrite = &facts.rules().program.rewrites[index];
    let mut real: Vec<Inst> = roots.iter().filter_map(|&root| facts.host().real(root)).collect();
    real.sort_unstable_by_key(|&root| layout.position(root));
    let before = rewrite.emit.before.as_ref().map(|it| facts.database().eval(it, &mut bindings));
    let before = before.transpose()?.flatten().and_then(|word| facts.host().real(word));
    let before = before.map(|inst| hoist::place_before(function, inst));
    let is_hoisted = before.is_some_and(|inst| real.first().is_some_and(|&root| root != inst));
    if rewrite.emit.before.is_some() && before.is_none() {
        return Ok(None);
    }
    let anchor = before.or(real.first().copied());
    let Some((anchor, block)) = anchor.and_then(|it| Some((it, function[it].block()?))) else {
        return Ok(None);
    };
    if !is_hoisted && real.iter().any(|&root| function[root].block() != Some(block))
        || real.len() < roots.len()
    {
        return Ok(None);
    }
    let mut emitter = Emitter {
        facts,
        function,
        holders,
        roots: real.iter().map(|&root| (root, &function[root])).collect(),
        anchor,
        block,
        code: Vec::new(),
        temporaries: Vec::new(),
        variables: BTreeMap::new(),
        blocks: blocks::Blocks::default(),
        branch_targets: &rewrite.emit.branch_targets,
        targets: Vec::new(),
    };
    let stated = rewrite.emit.cost.as_ref().map(|it| facts.database().eval(it, &mut bindings));
    let mut candidate = Candidate {
        rewrite: index,
        is_required: false,
        // A load goes up, to start early. A store goes down, to where its data is.
        goes_high: real.iter().any(|&root| function[root].results().next().is_some()),
        stated_cost: stated.transpose()?.flatten().map(Word::cast_signed),
        roots: real,
        hoisted: Vec::new(),
        anchor,
        verdict: Verdict::Open,
        time_before: 0.0,
        time_after: 0.0,
        block,
        code: Vec::new(),
        temporaries: Vec::new(),
        equalities: Vec::new(),
        new_blocks: 0,
        is_pinned: false,
        gain: 0,
    };
    let built = emitter.check_place(&candidate);
    let built = built.and_then(|()| emitter.run(&rewrite.emit.statements, &mut bindings));
    let mut built = built.and_then(|()| emitter.finish(&mut candidate));
    if is_hoisted {
        built = built.and_then(|()| emitter.check_hoist(&candidate));
        candidate.hoisted = std::mem::take(&mut candidate.roots);
    }
    match built {
        Ok(()) => {}
        Err(Stop::Refused(reason)) => candidate.verdict = Verdict::Unbuildable(reason),
        Err(Stop::Overflow(reason)) => candidate.verdict = Verdict::Unencodable(reason),
        Err(Stop::Error(error)) => return Err(error),
    }
    Ok(Some(candidate))
}

impl Emitter<'_> {
    /// Fails if the rules keep a root, or if no code can stand above the anchor.
    fn check_place(&self, candidate: &Candidate) -> Result<(), Stop> {
        let database = self.facts.database();
        let kept = self.facts.rows("must_keep")?;
        for &root in &candidate.roots {
            let key = [words::inst_word(root), 0, 0];
            if let Some(row) = kept.find(1, &key).next().map(|number| kept.row(number)) {
                let [inst, other] = [row[0], row[1]].map(|it| database.show(rules::Type::Inst, it));
                return refuse(format!("{inst} {} {other}", self.facts.host().symbol_text(row[2])));
            }
        }
        if self.function[self.anchor].is_phi() && !candidate.roots.contains(&self.anchor) {
            return refuse("no code can stand above a PHI");
        }
        Ok(())
    }

    fn run(&mut self, statements: &[Statement], bindings: &mut Bindings) -> Result<(), Stop> {
        for statement in statements {
            match &statement.kind {
                StatementKind::Instruction { targets, opcode, arguments } => {
                    self.instruction(targets, opcode, arguments, bindings)?;
                }
                StatementKind::Copy { target, source } => {
                    let is_register =
                        matches!(source, rules::Operand::Read { place: Place::Register(_), .. });
                    let source = self.source(source, bindings)?;
                    let class = self.stated_class(target, bindings)?;
                    let mut parts = self.parts(source, class)?;
                    // The register may change, and the value must not.
                    if is_register && !matches!(target.place, Place::Register(_)) {
                        let copy =
                            self.fresh(class, self.natural_bank(&parts), self.width(&parts))?;
                        parts = self.write(copy, parts).map(whole)?;
                    } else if class.is_some() {
                        parts = self.in_register(parts, class).map(whole)?;
                    }
                    self.assign(target, parts, bindings)?;
                }
                StatementKind::For { body, binds, statements } => {
                    let mut solutions = self.facts.database().solutions(body, bindings)?;
                    let key = |it: &Bindings| -> Vec<_> {
                        binds.iter().map(|&var| it.get(var).map(Word::cast_signed)).collect()
                    };
                    solutions.sort_by_cached_key(key);
                    solutions.dedup_by(|a, b| key(a) == key(b));
                    for solution in &mut solutions {
                        self.run(statements, solution)?;
                    }
                }
                StatementKind::Block(label) => self.start_block(*label)?,
            }
        }
        Ok(())
    }

    fn word(&self, expr: &Expr, bindings: &mut Bindings) -> Result<Word, Stop> {
        let word = self.facts.database().eval(expr, bindings)?;
        word.map_or_else(|| refuse("an expression of its `emit` is undefined"), Ok)
    }

    /// The first dword of a piece, and how many it has.
    fn range(&self, piece: &Piece, bindings: &mut Bindings) -> Result<(u32, u32), Stop> {
        match (self.word(&piece.at, bindings)?, self.word(&piece.dwords, bindings)?) {
            (at @ 0..32, dwords @ 1..=32) => Ok((at as u32, dwords as u32)),
            (at, dwords) => {
                refuse(format!("no register has a piece [{}, {}]", at as i64, dwords as i64))
            }
        }
    }

    fn stated_class(
        &self,
        target: &rules::Target,
        bindings: &mut Bindings,
    ) -> Result<Option<RegClass>, Stop> {
        let Some(class) = &target.class else { return Ok(None) };
        let name = self.facts.host().symbol_text(self.word(class, bindings)?);
        RegClass::by_name(&name).map_or_else(
            || refuse(format!("there is no register class `{name}`")),
            |it| Ok(Some(it)),
        )
    }

    /// The variable that a place names, if any.
    fn variable(&self, place: &Place, bindings: &mut Bindings) -> Result<Option<Variable>, Stop> {
        let mut results = self.roots.iter().enumerate().flat_map(|(at, &(id, root))| {
            (0..root.results().count()).map(move |index| (id, (at, index)))
        });
        let found = match place {
            Place::Temporary(index) => return Ok(Some(Variable::Own(*index))),
            Place::Result { inst, index } => {
                let wanted = (
                    words::inst_of(self.word(inst, bindings)?),
                    self.word(index, bindings)? as usize,
                );
                results.find(|&(id, (_, index))| (id, index) == wanted)
            }
            Place::Value(value) => {
                let wanted = Some(words::value_of(self.word(value, bindings)?));
                results.find(|&(id, (_, index))| {
                    self.facts.host().values().operand(id, index) == wanted
                })
            }
            _ => None,
        };
        Ok(found.map(|(_, (root, index))| Variable::Result(root, index)))
    }

    fn source(
        &mut self,
        operand: &rules::Operand,
        bindings: &mut Bindings,
    ) -> Result<Source, Stop> {
        let (place, piece, undef) = match operand {
            rules::Operand::Read { place, piece, undef } => (place, piece, *undef),
            rules::Operand::Immediate(expr) => {
                return Ok(Source::Number(self.word(expr, bindings)? as i64));
            }
            rules::Operand::Block(expr) => {
                let block = words::block_of(self.word(expr, bindings)?);
                return Ok(self.opaque(Operand::Block(block), 32));
            }
            rules::Operand::Text(expr) => {
                let text = self.facts.host().symbol_text(self.word(expr, bindings)?);
                return Ok(self.opaque(Operand::Other(text.into()), 32));
            }
            rules::Operand::Label(label) => {
                let operand = self.branch_to(*label);
                return Ok(self.opaque(operand, 32));
            }
        };
        let assigned = self.variable(place, bindings)?.and_then(|it| self.variables.get(&it));
        let mut source = match (place, assigned) {
            (_, Some(parts)) => Source::Parts(parts.clone()),
            (Place::Value(value), _) => Source::Value(words::value_of(self.word(value, bindings)?)),
            (Place::Register(reg), _) => {
                let operand = RegOperand::read(words::reg_of(self.word(reg, bindings)?));
                self.opaque(operand.into(), self.function.bits(&operand))
            }
            _ => return refuse("its `emit` reads a value before it assigns it"),
        };
        if let Some(piece) = piece {
            let (at, dwords) = self.range(piece, bindings)?;
            let parts = self.parts(source, None)?;
            source = Source::Parts(self.slice(&parts, at, dwords)?);
        }
        if undef {
            let mut parts = self.parts(source, None)?;
            parts
                .values_mut()
                .filter_map(|it| it.operand.as_reg_mut())
                .for_each(|it| it.undef = true);
            source = Source::Parts(parts);
        }
        Ok(source)
    }

    /// An operand about whose value the e-graph is told nothing.
    fn opaque(&self, operand: Operand, bits: u32) -> Source {
        Source::Parts(whole(Part { operand, value: self.facts.host().values_mut().opaque(bits) }))
    }

    fn assign(
        &mut self,
        target: &rules::Target,
        parts: Parts,
        bindings: &mut Bindings,
    ) -> Result<(), Stop> {
        let range = target.piece.as_ref().map(|piece| self.range(piece, bindings)).transpose()?;
        if range.is_some_and(|(_, dwords)| dwords != self.width(&parts)) {
            return refuse("its `emit` assigns a piece from a value of another width");
        }
        let variable = match (&target.place, self.variable(&target.place, bindings)?) {
            (_, Some(variable)) => variable,
            (Place::Discard, _) => return Ok(()),
            (Place::Register(reg), _) => {
                let reg = self.physical_target(reg, bindings)?;
                return self.write(RegOperand::write(reg), parts).map(drop);
            }
            _ => return refuse("its `emit` assigns a value that is no result of a root"),
        };
        let old = self.variables.remove(&variable).unwrap_or_default();
        let new = match range {
            Some((at, dwords)) => self.overlay(old, at, dwords, parts)?,
            None => parts,
        };
        self.variables.insert(variable, new);
        Ok(())
    }

    fn physical_target(&mut self, reg: &Expr, bindings: &mut Bindings) -> Result<PhysReg, Stop> {
        let Reg::Physical(reg) = words::reg_of(self.word(reg, bindings)?) else {
            return refuse("its `emit` writes a virtual register that is no result of a root");
        };
        self.targets.push(reg);
        Ok(reg)
    }
}

fn whole(part: Part) -> Parts {
    Parts::from([(0, part)])
}
