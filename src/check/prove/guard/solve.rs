//! Finds the paths on which a body holds, making up the instructions that it asks for.

use std::rc::Rc;

use smallvec::SmallVec;
use wavelog_grammar::rules::{
    Atom, Choices, Expr, Literal, LiteralKind, RelationId, RelationKind, Type,
};

use super::decide::{Solutions, unbound};
use super::relations::Survey;
use super::{Domain, Flow, Frame, Guards, Halt, Path, Split, Stop};
use crate::check::prove::symbols::{InstId, Thing};

/// A range with more numbers than this binds an unknown, and not each of them in turn.
const SHORT_RANGE: i64 = 4;
const SHORT_RANGE_OF_TABLE: i64 = 16;
/// A relation between instructions that takes more steps, or has more derivations, is taken on trust.
const SURVEY_STEPS: u64 = 100_000;
const SURVEY_PATHS: usize = 64;
/// Relations whose promise `encode::axioms` knows, and whose rules would say no more.
const PROMISES: [&str; 4] = ["ordered", "rivals", "apart", "uniform"];

pub type Next<'n, 't> = &'n mut dyn FnMut(Path, Frame<'t>) -> Flow;

impl<'t> Guards<'t> {
    pub fn solve(
        &self,
        mut body: &'t [Literal],
        mut path: Path,
        mut frame: Frame<'t>,
        next: Next<'_, 't>,
    ) -> Flow {
        while let Some((literal, rest)) = body.split_first() {
            self.steps.set(self.steps.get().checked_sub(1).ok_or(Halt::OutOfSteps)?);
            let mut go_on = |path, frame| self.solve(rest, path, frame, next);
            let outcome = match &literal.kind {
                LiteralKind::Group(_, members) => {
                    return self.solve(members, path, frame, &mut go_on);
                }
                LiteralKind::Atom(atom) if self.is_unfolded(atom, &path, &frame) => {
                    match self.given(atom, &path, &mut frame) {
                        Ok(Some(given)) => {
                            return self.unfold(atom, &given, path, frame, &mut go_on);
                        }
                        other => other.map(|_| Solutions::new()),
                    }
                }
                _ => self.choices(literal, &mut path, &mut frame),
            };
            match (outcome, &literal.kind) {
                (Ok(mut solutions), _) => {
                    let Some(last) = solutions.pop() else { return Ok(()) };
                    for solution in solutions {
                        let (mut path, mut frame) = (path.clone(), frame.clone());
                        solution.apply(&mut frame);
                        if path.assume(solution.condition) {
                            go_on(path, frame)?;
                        }
                    }
                    last.apply(&mut frame);
                    if !path.assume(last.condition) {
                        return Ok(());
                    }
                }
                (Err(Stop::Split(split)), _) => {
                    let split = self.only_what_may_hold(split, literal, &path, &mut frame);
                    return self.fork(split, &path, &mut |path| {
                        self.solve(body, path, frame.clone(), next)
                    });
                }
                (Err(Stop::Open), LiteralKind::Any(bodies)) => {
                    let mut go_on = |path, _| go_on(path, frame.clone());
                    return bodies.iter().try_for_each(|it| {
                        self.solve(it, path.clone(), frame.clone(), &mut go_on)
                    });
                }
                (Err(Stop::Open), _) => {
                    self.note_unread(literal.span);
                    literal
                        .targets()
                        .iter()
                        .for_each(|it| _ = self.make_up(it, &mut path, &mut frame));
                }
            }
            body = rest;
        }
        next(path, frame)
    }

    /// Calls `retry` for each case of a split.
    pub fn fork(&self, split: Split, path: &Path, retry: &mut dyn FnMut(Path) -> Flow) -> Flow {
        let mut case = |narrow: &dyn Fn(&mut Path) -> bool| {
            let mut path = path.clone();
            if narrow(&mut path) { retry(path) } else { Ok(()) }
        };
        match split {
            Split::Opcodes(inst, parts) => {
                parts.values().try_for_each(|&it| case(&|path| self.narrow(path, inst, it)))
            }
            Split::Is(inst, opcode) => {
                let question = ("is opcode", [opcode.to_bits(), 0]);
                match self.test_opcode(path, Thing::Inst(inst), question, &|it| it == opcode) {
                    Err(Stop::Split(split)) => self.fork(split, path, retry),
                    _ => Ok(()),
                }
            }
            Split::Cpus(groups) => {
                groups.iter().try_for_each(|&it| case(&|path| path.exclude(!it)))
            }
            Split::Condition(term) => [self.terms.get(term), !self.terms.get(term)]
                .iter()
                .try_for_each(|&it| case(&|path| path.assume(it))),
            Split::Shape(inst, shapes) => shapes.iter().try_for_each(|&shape| {
                case(&|path| {
                    path.shapes.push((inst, shape));
                    true
                })
            }),
        }
    }

    /// Runs `attempt` on each case that it needs told apart, and hands on its result.
    pub fn in_each_case<T>(
        &self,
        path: Path,
        attempt: &mut dyn FnMut(&Path) -> Result<T, Stop>,
        next: &mut dyn FnMut(Path, Option<T>) -> Flow,
    ) -> Flow {
        self.steps.set(self.steps.get().checked_sub(1).ok_or(Halt::OutOfSteps)?);
        match attempt(&path) {
            Err(Stop::Split(split)) => {
                self.fork(split, &path, &mut |path| self.in_each_case(path, attempt, next))
            }
            result => next(path, result.ok()),
        }
    }

    /// A literal that asks for one opcode fails for all others, of which there are thousands.
    fn only_what_may_hold(
        &self,
        split: Split,
        literal: &'t Literal,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Split {
        let only = |inst, domain: Option<Domain>| {
            Split::Opcodes(inst, Rc::new(domain.map(|it| (None, it)).into_iter().collect()))
        };
        let is_plain = |it: &Expr| {
            matches!(it, Expr::Var(_) | Expr::Constant(_) | Expr::Symbol(_) | Expr::Wildcard)
        };
        let LiteralKind::Bind(target, Expr::Call(builtin, arguments)) = &literal.kind else {
            return split;
        };
        if !is_plain(target) || !arguments.iter().all(is_plain) {
            return split;
        }
        match (split, self.program[*builtin].name.as_str(), self.eval(target, path, frame)) {
            (Split::Is(inst, opcode), ..) => only(inst, Some(Domain::One(opcode))),
            (
                Split::Opcodes(inst, parts),
                "respelled",
                Ok(Some((wanted @ Thing::Opcode(_), _))),
            ) => only(inst, parts.get(&Some(wanted)).copied()),
            (split, ..) => split,
        }
    }

    /// Binds a target, if it is an unbound variable, to a thing about which nothing is known.
    fn make_up(&self, target: &Expr, path: &mut Path, frame: &mut Frame<'t>) -> Option<Thing> {
        let var = unbound(target, frame)?;
        frame.things[var.index()] = Some(self.new_thing(frame.variables[var.index()].ty, path));
        frame.things[var.index()]
    }

    fn new_thing(&self, ty: Type, path: &mut Path) -> Thing {
        path.made_up += 1;
        self.unknown_thing(ty, "made up", &[self.symbols.word(path.made_up.into())])
    }

    /// The solutions of a literal, after making up what it asks for.
    fn choices(
        &self,
        literal: &'t Literal,
        path: &mut Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        match &literal.kind {
            LiteralKind::In(target, Choices::Many(builtin, arguments))
                if matches!(self.program[*builtin].name.as_str(), "producer" | "definition") =>
            {
                let Some((value, defined)) = self.eval(&arguments[0], path, frame)? else {
                    return Ok(Solutions::new());
                };
                self.make_up(target, path, frame);
                if let (Some((Thing::Inst(inst), _)), Thing::Value(value)) =
                    (self.eval(target, path, frame)?, value)
                {
                    path.definitions.push((inst, value));
                }
                return Ok(self.when(defined));
            }
            LiteralKind::In(target, Choices::Range(low, high))
                if unbound(target, frame).is_some() =>
            {
                let mut end = |expr| match self.eval(expr, path, frame)? {
                    Some((thing, _)) => Ok(self.word(path, thing)?.value().map(u64::cast_signed)),
                    None => Ok(None),
                };
                let longest = if path.is_for_table { SHORT_RANGE_OF_TABLE } else { SHORT_RANGE };
                if end(low)?
                    .zip(end(high)?)
                    .is_none_or(|(low, high)| high.saturating_sub(low) > longest)
                {
                    self.make_up(target, path, frame);
                }
            }
            // The opcodes that are spelled otherwise are thousands, and need not be listed.
            LiteralKind::Test(builtin, arguments)
                if self.program[*builtin].name == "spelled_with"
                    && let Some((things, defined)) = self.eval_all(arguments, path, frame)?
                    && let [Thing::OpcodeOf(inst), words] = things[..]
                    && let Domain::Many(list) = path.domain(inst)
                    && let Ok(words) = self.text(path, words) =>
            {
                let domain = self.domains.spelled_with(list, words);
                let fits = domain.is_some_and(|it| self.narrow(path, inst, it));
                return Ok(self.when(defined & u64::from(fits)));
            }
            LiteralKind::Atom(atom) => return self.assume_row(literal, atom, path, frame),
            _ => {}
        }
        self.solutions(literal, path, frame)
    }

    /// For an input, a table, or a relation that is taken on trust.
    fn assume_row(
        &self,
        literal: &'t Literal,
        atom: &'t Atom,
        path: &mut Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        let relation = &self.program[atom.relation];
        let Some(given) = self.given(atom, path, frame)? else { return Ok(Solutions::new()) };
        if let Some(rows) = self.table(atom.relation) {
            let rows = self.candidates(rows, &given, path);
            // Only the opcodes that have a row are left.
            for (column, thing) in given.iter().enumerate() {
                if let Some(Thing::OpcodeOf(inst)) = *thing
                    && let Domain::Many(_) = path.domain(inst)
                {
                    let opcode = |thing| {
                        if let Thing::Opcode(it) = thing {
                            Some((Some(thing), Domain::One(it)))
                        } else {
                            None
                        }
                    };
                    let parts = rows.iter().filter_map(|row| opcode(row.things[column])).collect();
                    return Err(Stop::Split(Split::Opcodes(inst, Rc::new(parts))));
                }
            }
            return self.table_rows(atom, &rows, &given, path, frame);
        }
        if relation.kind == RelationKind::Input
            && matches!(relation.name.as_str(), "instruction" | "effect")
        {
            let inst = match given[0].or_else(|| self.make_up(&atom.arguments[0], path, frame)) {
                Some(inst) => self.inst(path, inst)?,
                None => {
                    let Thing::Inst(inst) = self.new_thing(Type::Inst, path) else {
                        return Err(Stop::Open);
                    };
                    self.narrow(path, inst, Domain::ALL);
                    let row = [Thing::Inst(inst), Thing::OpcodeOf(inst)];
                    return match given.get(1) {
                        Some(None) => Ok(self
                            .unify(&atom.arguments, &row, self.terms.truth(true), path, frame)?
                            .into_iter()
                            .collect()),
                        _ => Ok(self.when(self.promise(atom.relation, literal.span, &given))),
                    };
                }
            };
            self.narrow(path, inst, path.domain(inst));
            if let Some(Some(Thing::Opcode(opcode))) = given.get(1) {
                let fits = self.domains.contains(path.domain(inst), *opcode)
                    && self.narrow(path, inst, Domain::One(*opcode));
                return Ok(self.when(self.terms.truth(fits)));
            }
            return self.solutions(literal, path, frame);
        }
        atom.arguments.iter().for_each(|it| _ = self.make_up(it, path, frame));
        let Some(given) = self.given(atom, path, frame)? else { return Ok(Solutions::new()) };
        Ok(self.when(self.promise(atom.relation, literal.span, &given)))
    }

    /// Whether an atom is to be replaced by its relation's rules. One that only relates instructions,
    /// by looking at the whole function, is seldom worth it.
    fn is_unfolded(&self, atom: &'t Atom, path: &Path, frame: &Frame<'t>) -> bool {
        let relation = &self.program[atom.relation];
        if relation.kind == RelationKind::Input || self.table(atom.relation).is_some() {
            return false;
        }
        let tells_data = |(argument, column): (&Expr, &wavelog_grammar::rules::Column)| {
            !matches!(argument, Expr::Wildcard)
                && matches!(column.ty, Type::Int | Type::Value | Type::Opcode)
        };
        if !self.is_global(atom.relation) {
            return true;
        } else if path.is_rough || PROMISES.contains(&relation.name.as_str()) {
            return false;
        } else if atom.arguments.iter().zip(&relation.columns).any(tells_data) {
            return true;
        }
        let given = atom
            .arguments
            .iter()
            .map(|it| if let Expr::Var(var) = it { frame.things[var.index()] } else { None });
        !self.program[relation.component].recursive
            && self.survey(atom.relation, &Vec::from_iter(given), path, true).is_some()
    }

    /// Solves a relation by itself, for instructions with the opcodes of the given ones.
    fn survey(
        &self,
        id: RelationId,
        given: &[Option<Thing>],
        path: &Path,
        is_limited: bool,
    ) -> Survey {
        let domain = |thing: &Option<Thing>| {
            if let Some(Thing::Inst(inst)) = thing { path.domain(*inst) } else { Domain::ALL }
        };
        let (key, for_all) = ((id, Vec::from_iter(given.iter().map(domain))), (id, Vec::new()));
        let known = |key| self.relations.surveys.borrow().get(key).cloned();
        if let Some(known) = known(&key).or_else(|| known(&for_all).filter(|_| is_limited)) {
            return known;
        }
        let (mut alone, mut things) =
            (Path { is_rough: !is_limited, ..Path::default() }, Vec::new());
        for (column, &domain) in self.program[id].columns.iter().zip(&key.1) {
            things.push((column.ty == Type::Inst).then(|| self.new_thing(Type::Inst, &mut alone)));
            if let Some(&Some(Thing::Inst(inst))) = things.last() {
                self.narrow(&mut alone, inst, domain);
            }
        }
        let (steps, depth, cut) =
            (self.steps.get(), self.most_recursions.replace(0), self.cut.take());
        self.steps.set(if is_limited { SURVEY_STEPS } else { steps });
        let (mut seen, mut paths) = (vec![Vec::new(); things.len()], 0);
        let result = self.derive(id, &things, alone, &mut |path, _| {
            for (domains, thing) in seen.iter_mut().zip(&things) {
                if let Some(Thing::Inst(inst)) = thing
                    && !domains.contains(&path.domain(*inst))
                {
                    domains.push(path.domain(*inst));
                }
            }
            paths += 1;
            if is_limited && paths > SURVEY_PATHS { Err(Halt::Done) } else { Ok(()) }
        });
        let is_whole = result.is_ok() && self.cut.replace(cut).is_none();
        self.steps.set(if is_limited { steps } else { self.steps.get() });
        self.most_recursions.set(depth);
        let union = |domains: Vec<Domain>| {
            let all = std::collections::BTreeSet::from_iter(
                domains.iter().flat_map(|&it| self.domains.opcodes(it).to_vec()),
            );
            self.domains.of(all.into_iter().collect())
        };
        let survey: Survey = is_whole.then(|| seen.into_iter().map(union).collect());
        let key = if survey.is_none() && is_limited { for_all } else { key };
        self.relations.surveys.borrow_mut().insert(key, survey.clone());
        survey
    }

    fn unfold(
        &self,
        atom: &'t Atom,
        given: &[Option<Thing>],
        mut path: Path,
        frame: Frame<'t>,
        next: Next<'_, 't>,
    ) -> Flow {
        let (id, relation) = (atom.relation, &self.program[atom.relation]);
        let mut given = SmallVec::<[_; 6]>::from(given);
        let callers = std::mem::take(&mut path.within);
        if callers == Some(relation.component) {
            if path.recursions >= self.most_recursions.get() {
                self.cut.set(Some(id));
                return Ok(());
            }
            path.recursions += 1;
        } else if callers.is_some()
            && !self.program[relation.component].recursive
            && let Some(column) = (0..given.len())
                .find(|&at| given[at].is_none() && relation.columns[at].ty == Type::Inst)
            && let Some(survey) = self.survey(id, &given, &path, false)
        {
            // A recursion asks the same again and again, so it pays to learn which opcodes can answer.
            let Thing::Inst(inst) = self.new_thing(Type::Inst, &mut path) else { return Ok(()) };
            if self.domains.opcodes(survey[column]).is_empty()
                || !self.narrow(&mut path, inst, survey[column])
            {
                return Ok(());
            }
            given[column] = Some(Thing::Inst(inst));
        }
        path.within = Some(relation.component).filter(|&it| self.program[it].recursive);
        self.recall(id, &given, path, &mut |mut path, row| {
            path.within = callers;
            if self.listed.contains(&id)
                && !path.facts.iter().any(|it| it.0 == id && it.1[..] == *row)
            {
                path.facts.push(Rc::new((id, row.into())));
            }
            let yes = self.terms.truth(true);
            let mut scratch = frame.clone();
            let mut unify = |path: &Path| self.unify(&atom.arguments, row, yes, path, &mut scratch);
            self.in_each_case(path, &mut unify, &mut |mut path, solution| {
                let mut frame = frame.clone();
                match solution {
                    Some(Some(solution)) if path.assume(solution.condition) => {
                        solution.apply(&mut frame)
                    }
                    Some(_) => return Ok(()),
                    None => atom
                        .arguments
                        .iter()
                        .for_each(|it| _ = self.make_up(it, &mut path, &mut frame)),
                }
                next(path, frame)
            })
        })
    }

    /// Finds the rows of a relation that may agree with `given`.
    pub(super) fn derive(
        &self,
        id: RelationId,
        given: &[Option<Thing>],
        path: Path,
        found: &mut dyn FnMut(Path, &[Thing]) -> Flow,
    ) -> Flow {
        let relation = &self.program[id];
        let rules = relation.rules.iter().map(|&it| &self.program[it]);
        let rules = rules.map(|it| (&it.variables[..], &it.head.arguments[..], &it.body[..]));
        let rows = relation.cells.chunks(given.len().max(1)).map(|row| (&[][..], row, &[][..]));
        for (variables, head, body) in rules.chain(rows) {
            let Some(frame) = self.enter(variables, head, given) else { continue };
            self.solve(body, path.clone(), frame, &mut |path, mut frame| {
                let mut eval = |path: &Path| self.eval_all(head, path, &mut frame);
                self.in_each_case(path, &mut eval, &mut |mut path, row| match row {
                    Some(Some((row, defined))) if path.assume(defined) => found(path, &row),
                    Some(_) => Ok(()),
                    None => {
                        let row = Vec::from_iter(
                            relation.columns.iter().map(|it| self.new_thing(it.ty, &mut path)),
                        );
                        found(path, &row)
                    }
                })
            })?;
        }
        Ok(())
    }

    /// Adds a root. The engine takes no match whose roots repeat, or lie in two blocks.
    pub fn add_root(&self, path: &mut Path, root: InstId) -> bool {
        let symbols = &self.symbols;
        let is_new = !path.roots.contains(&root) && self.narrow(path, root, path.domain(root));
        let is_beside = |&other: &InstId| {
            symbols.block(root).equals(symbols.block(other))
                & !symbols.position(root).equals(symbols.position(other))
        };
        let condition = self.terms.all(path.roots.iter().map(is_beside));
        path.roots.push(root);
        is_new && path.assume(condition)
    }
}
