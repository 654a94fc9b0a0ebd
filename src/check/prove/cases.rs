//! Splits a rule into cases, in each of which the opcodes and the CPU are known.

use std::cell::RefCell;

use rustc_hash::FxHashSet;
use wavelog_grammar::rules::{
    Clause, ClauseKind, Literal, LiteralKind, Program, RelationId, Statement, StatementKind,
    flatten,
};

use super::Rule;
use super::claim::{Claim, Step};
use super::guard::{Domain, Flow, Frame, Guards, Halt, Path, Stop, targets};
use super::likeness::likeness;
use super::symbols::Thing;
use crate::isa::meaning::Term;
use crate::isa::{Flag, Opcode, Target};

/// How deep a recursion is followed, as long as the level above it has no more than so many paths.
pub const DEEPEST: u32 = 3;
const FEW_PATHS: usize = 48;
/// An instruction that is only read, and may have more opcodes than this, has no known meaning.
const FEW_OPCODES: usize = 256;

pub struct Case<'t> {
    pub path: Path,
    pub frame: Frame<'t>,
    pub claim: Claim,
    pub target: &'static Target,
    /// The same for cases that make the same claim under the same assumptions.
    pub likeness: (u64, Term),
    /// Whether the rule rules out something that `ordered` holds in order.
    pub asks_for_order: bool,
}

/// A way in which the first clause holds.
pub type Start<'t> = (Path, Frame<'t>);

pub struct Cases<'t> {
    pub guards: Guards<'t>,
    pub rule: Rule<'t>,
    asks_for_order: bool,
    /// What the cases leave out.
    pub bounds: RefCell<Bounds>,
}

#[derive(Default)]
pub struct Bounds {
    /// The recursive relation, and the first opcodes for which it was cut short, with the depth.
    pub recursion: Option<RelationId>,
    pub cut_short: Vec<(Option<Opcode>, u32)>,
    pub has_stand_ins: bool,
    pub has_few_members: bool,
    pub has_shapes: bool,
}

impl<'t> Cases<'t> {
    pub fn new(mut guards: Guards<'t>, rule: Rule<'t>) -> Cases<'t> {
        if let Rule::Rewrite(rewrite) = rule {
            let each = rewrite.clauses.iter().filter(|it| matches!(it.kind, ClauseKind::Each(_)));
            let mut bodies = Vec::from_iter(each.map(|it| &it.body[..]));
            loops(&rewrite.emit.statements, &mut bodies);
            bodies.retain(|body| guards.lists_derived_facts(body));
            for literal in bodies.into_iter().flat_map(flatten) {
                if let LiteralKind::Atom(atom) = &literal.kind {
                    guards.listed.insert(atom.relation);
                }
            }
        }
        let asks_for_order = asks_for_order(guards.program, rule);
        Cases { guards, rule, asks_for_order, bounds: Default::default() }
    }

    pub fn starts(&self) -> Result<Vec<Start<'t>>, Halt> {
        let (mut starts, mut kinds) = (Vec::new(), FxHashSet::default());
        let mut keep = |path: Path, frame| {
            // There are ten thousand image opcodes, and most differ only in how they filter.
            if let Some(Domain::One(opcode)) = path.roots.first().map(|&it| path.domain(it))
                && opcode.info().has(Flag::Image)
            {
                let names = Vec::from_iter(opcode.info().operands.iter().map(|it| it.name));
                let result = targets()[0].operand_class(opcode, 0).map(|it| it.dwords());
                if !kinds.insert((names, result, path.conditions.clone())) {
                    self.bounds.borrow_mut().has_stand_ins = true;
                    return Ok(());
                }
            }
            starts.push((path, frame));
            Ok(())
        };
        self.guards.most_recursions.set(DEEPEST);
        match self.rule {
            Rule::Equality(it) => {
                self.guards.solve(&it.body, Path::default(), Frame::new(&it.variables), &mut keep)
            }
            Rule::Rewrite(it) => {
                let first = &it.clauses[..it.clauses.len().min(1)];
                self.clauses(first, Path::default(), Frame::new(&it.variables), &mut keep)
            }
        }?;
        if let Some(relation) = self.guards.cut.take() {
            let mut bounds = self.bounds.borrow_mut();
            bounds.recursion = Some(relation);
            bounds.cut_short.push((None, DEEPEST));
        }
        Ok(starts)
    }

    /// Visits the cases that go on from a start, the shallow ones first.
    pub fn each(
        &self,
        (start, frame): &Start<'t>,
        deepest: u32,
        visit: &mut dyn FnMut(Case<'t>) -> Flow,
    ) -> Flow {
        let rest = match self.rule {
            Rule::Rewrite(rewrite) => rewrite.clauses.get(1..).unwrap_or_default(),
            Rule::Equality(_) => &[],
        };
        for depth in 0..=deepest {
            let (wanted, mut kinds) = (start.recursions + depth, FxHashSet::default());
            self.guards.most_recursions.set(wanted);
            self.clauses(rest, start.clone(), frame.clone(), &mut |path, frame| {
                if path.recursions < wanted {
                    return Ok(());
                }
                kinds.insert((path.insts.clone(), path.conditions.clone()));
                self.finish(path, frame, visit)
            })?;
            let Some(relation) = self.guards.cut.take() else { break };
            let mut bounds = self.bounds.borrow_mut();
            bounds.recursion = Some(relation);
            if kinds.len() > FEW_PATHS || depth == deepest && !kinds.is_empty() {
                let opcode = start
                    .roots
                    .first()
                    .and_then(|&it| self.guards.opcode(start, Thing::Inst(it)).ok());
                bounds.cut_short.push((opcode, depth));
            }
            if kinds.is_empty() || kinds.len() > FEW_PATHS {
                break;
            }
        }
        Ok(())
    }

    /// What the cases so far leave out, in words.
    pub fn limits(&self) -> Vec<String> {
        let (bounds, program, mut limits) = (self.bounds.borrow(), self.guards.program, Vec::new());
        let mut listed = Vec::from_iter(
            self.guards
                .listed
                .iter()
                .filter(|&&it| program[program[it].component].recursive)
                .map(|&it| &program[it].name),
        );
        listed.sort();
        limits.extend(listed.iter().map(|name| {
            format!("`{name}` has no rows for a match but those that it was derived from")
        }));
        if let Some(name) = bounds.recursion.map(|it| &program[it].name) {
            let opcodes = std::collections::BTreeSet::from_iter(
                bounds.cut_short.iter().filter_map(|it| it.0),
            );
            let which = match (opcodes.first(), opcodes.len()) {
                (None, _) => String::new(),
                (Some(only), 1) => format!(" for {}", only.name()),
                (Some(first), count) => {
                    format!(" for {} and {} other opcodes", first.name(), count - 1)
                }
            };
            limits.push(match bounds.cut_short.iter().map(|it| it.1 + 1).min() {
                Some(depth) => format!("derivations of `{name}` that are more than {depth} deep{which} are like the others"),
                None => format!("`{name}` has no derivations below a depth at which it has none"),
            });
        }
        if bounds.has_stand_ins {
            limits.push(
                "of image opcodes that have the same operands, one stands for all".to_owned(),
            );
        }
        if bounds.has_few_members {
            limits.push(
                "a `match each` with several solutions is like one with a single one".to_owned(),
            );
        }
        if bounds.has_shapes {
            limits.push(
                "a `COPY` or a `REG_SEQUENCE` of other widths is like those that were tried"
                    .to_owned(),
            );
        }
        limits
    }

    fn clauses(
        &self,
        clauses: &'t [Clause],
        path: Path,
        frame: Frame<'t>,
        next: &mut dyn FnMut(Path, Frame<'t>) -> Flow,
    ) -> Flow {
        let Some((clause, rest)) = clauses.split_first() else { return next(path, frame) };
        let guards = &self.guards;
        let mut go_on = |path, frame| self.clauses(rest, path, frame, next);
        let root = |frame: &Frame<'t>, path: &Path| match clause.kind {
            ClauseKind::Match(var) | ClauseKind::Each(var) => {
                guards.inst(path, frame.things[var.index()].ok_or(Stop::Open)?)
            }
            ClauseKind::Where => Err(Stop::Open),
        };
        let solve = |path, next: &mut dyn FnMut(Path, Frame<'t>) -> Flow| {
            guards.solve(&clause.body, path, frame.clone(), &mut |path, frame| {
                guards.in_each_case(path, &mut |path| root(&frame, path), &mut |mut path, root| {
                    if root.is_none_or(|it| guards.add_root(&mut path, it)) {
                        next(path, frame.clone())
                    } else {
                        Ok(())
                    }
                })
            })
        };
        if !matches!(clause.kind, ClauseKind::Each(_)) {
            return solve(path, &mut go_on);
        }
        let mut members = |path: &Path| {
            let (mut members, yes) = (Vec::new(), guards.terms.truth(true));
            guards.each(
                &clause.body,
                path,
                &mut frame.clone(),
                yes,
                true,
                &mut |frame, holds| {
                    let member = root(frame, path)?;
                    if !path.roots.contains(&member) && guards.settle(path, holds)? {
                        members.push(member);
                    }
                    Ok(())
                },
            )?;
            Ok(members)
        };
        guards.in_each_case(path, &mut members, &mut |mut path, members| {
            if let Some(members) = members {
                let all_fit = members.into_iter().all(|it| guards.add_root(&mut path, it));
                return if all_fit { go_on(path, frame.clone()) } else { Ok(()) };
            }
            self.bounds.borrow_mut().has_few_members = true;
            go_on(path.clone(), frame.clone())?;
            solve(path, &mut |path, _| go_on(path, frame.clone()))
        })
    }

    /// Works out what the rule claims on a path, and settles what that depends on.
    fn finish(
        &self,
        path: Path,
        mut frame: Frame<'t>,
        visit: &mut dyn FnMut(Case<'t>) -> Flow,
    ) -> Flow {
        let (guards, bound) = (&self.guards, frame.clone());
        let mut attempt = |path: &Path| {
            let mut opcodes = Vec::new();
            for &(inst, domain) in &path.insts {
                let choices = guards.domains.opcodes(domain);
                let is_pure =
                    |it: &Opcode| !it.info().has(Flag::MayLoad) && !it.info().has(Flag::MayStore);
                if path.roots.contains(&inst)
                    || choices.len() == 1
                    || choices.len() <= FEW_OPCODES && choices.iter().all(is_pure)
                {
                    opcodes.push(guards.opcode(path, Thing::Inst(inst))?);
                    guards.shape(path, inst)?;
                }
            }
            let Some((claim, defined)) = Claim::of(guards, self.rule, path, &mut frame)? else {
                return Ok(None);
            };
            if let Claim::Code(steps) = &claim {
                for opcode in steps.iter().filter_map(Step::opcode) {
                    if guards.ask_cpu(path, ("available", [opcode.to_bits(), 0]), &|it| {
                        it.supports(opcode).into()
                    })? == 0
                    {
                        return Ok(None);
                    }
                    opcodes.push(opcode);
                }
            }
            Ok(Some((likeness(guards, path, &claim, &opcodes)?, claim, defined)))
        };
        guards.in_each_case(path, &mut attempt, &mut |mut path, found| match found {
            Some(Some((likeness, claim, defined))) if path.assume(defined) => {
                self.bounds.borrow_mut().has_shapes |= !path.shapes.is_empty();
                let target = &targets()[path.cpus().trailing_zeros() as usize];
                visit(Case {
                    path,
                    frame: bound.clone(),
                    claim,
                    target,
                    likeness: (likeness, defined.term),
                    asks_for_order: self.asks_for_order,
                })
            }
            Some(_) => Ok(()),
            None => Err(Halt::Unsupported(
                self.rule.claim_span(),
                "this needs a number or an opcode that only the function has".into(),
            )),
        })
    }
}

/// Whether the rule, or a relation that it needs, denies a row of `ordered` or of `rivals`.
fn asks_for_order(program: &Program, rule: Rule<'_>) -> bool {
    let Rule::Rewrite(rewrite) = rule else { return false };
    let mut pending = Vec::from_iter(rewrite.clauses.iter().flat_map(|it| &it.body));
    let (mut seen, mut asks) = (FxHashSet::default(), false);
    while let Some(literal) = pending.pop() {
        literal.each_atom(true, &mut |atom, _, is_positive| {
            let relation = &program[atom.relation];
            if matches!(relation.name.as_str(), "ordered" | "rivals") {
                asks |= !is_positive;
            } else if is_positive && seen.insert(atom.relation) {
                pending.extend(relation.rules.iter().flat_map(|&it| &program[it].body));
            }
        });
    }
    asks
}

fn loops<'t>(statements: &'t [Statement], bodies: &mut Vec<&'t [Literal]>) {
    for statement in statements {
        if let StatementKind::For { body, statements, .. } = &statement.kind {
            bodies.push(body);
            loops(statements, bodies);
        }
    }
}

impl Guards<'_> {
    /// Whether a body lists rows that cannot be worked out from the instructions of a path.
    fn lists_derived_facts(&self, body: &[Literal]) -> bool {
        flatten(body)
            .iter()
            .any(|it| matches!(&it.kind, LiteralKind::Atom(atom) if self.is_global(atom.relation)))
    }
}
