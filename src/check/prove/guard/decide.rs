//! The solutions of a body among the instructions that a path has, each with its exact condition.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};
use wavelog_grammar::rules::{Aggregate, Choices, Expr, Fold, Literal, LiteralKind, Var};

use super::{Frame, Guards, Path, Stop};
use crate::check::prove::symbols::Thing;
use crate::isa::meaning::Bits;

/// The longest range that is gone through number by number.
const LONGEST_RANGE: i64 = 256;

/// One way in which a literal holds.
pub struct Solution<'t> {
    pub binds: SmallVec<[(Var, Thing); 2]>,
    pub condition: Bits<'t>,
}

pub type Solutions<'t> = SmallVec<[Solution<'t>; 1]>;
pub type Visit<'v, 't> = &'v mut dyn FnMut(&mut Frame<'t>, Bits<'t>) -> Result<(), Stop>;

impl Solution<'_> {
    pub fn apply(&self, frame: &mut Frame<'_>) {
        self.binds.iter().for_each(|&(var, thing)| frame.things[var.index()] = Some(thing));
    }
}

/// The variable that a target would bind.
pub fn unbound(target: &Expr, frame: &Frame<'_>) -> Option<Var> {
    match target {
        Expr::Var(var) if frame.things[var.index()].is_none() => Some(*var),
        _ => None,
    }
}

impl<'t> Guards<'t> {
    /// Whether a body has a solution. What only the rest of the function can tell is an unknown.
    pub fn truth(
        &self,
        body: &'t [Literal],
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Bits<'t>, Stop> {
        match self.exact_truth(body, path, frame) {
            Err(Stop::Open) => Ok(self.symbols.holds("a guard", &self.context(body, frame))),
            truth => truth,
        }
    }

    pub(super) fn exact_truth(
        &self,
        body: &'t [Literal],
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Bits<'t>, Stop> {
        let mut any = self.terms.truth(false);
        self.each(body, path, frame, self.terms.truth(true), false, &mut |_, condition| {
            any = any | condition;
            Ok(())
        })?;
        Ok(any)
    }

    /// What names an unknown about a body: its place in the rules, and the things that it reads.
    pub(super) fn context(&self, body: &'t [Literal], frame: &Frame<'t>) -> Vec<Thing> {
        let mut things = vec![self.symbols.word(body.as_ptr().addr() as i64)];
        for literal in body {
            self.note_unread(literal.span);
            literal.each_var(&mut |var| things.extend(frame.things[var.index()]));
        }
        things
    }

    /// Visits each solution. With `from_facts`, a relation has the rows that the path has derived.
    pub fn each(
        &self,
        body: &'t [Literal],
        path: &Path,
        frame: &mut Frame<'t>,
        so_far: Bits<'t>,
        from_facts: bool,
        visit: Visit<'_, 't>,
    ) -> Result<(), Stop> {
        let Some((literal, rest)) = body.split_first() else { return visit(frame, so_far) };
        let mut go_on = |frame: &mut Frame<'t>, condition| {
            self.each(rest, path, frame, condition, from_facts, visit)
        };
        let solutions = match &literal.kind {
            LiteralKind::Group(_, members) => {
                return self.each(members, path, frame, so_far, from_facts, &mut go_on);
            }
            LiteralKind::Atom(atom)
                if from_facts && path.facts.iter().any(|it| it.0 == atom.relation) =>
            {
                self.known_facts(atom, path, frame)?
            }
            _ => self.solutions(literal, path, frame)?,
        };
        for solution in solutions {
            solution.apply(frame);
            let result = go_on(frame, so_far & solution.condition);
            solution.binds.iter().for_each(|(var, _)| frame.things[var.index()] = None);
            result?;
        }
        Ok(())
    }

    pub(super) fn when(&self, condition: Bits<'t>) -> Solutions<'t> {
        if condition.is_false() {
            smallvec![]
        } else {
            smallvec![Solution { binds: smallvec![], condition }]
        }
    }

    /// Binds or compares each target.
    pub(super) fn unify(
        &self,
        targets: &'t [Expr],
        things: &[Thing],
        mut condition: Bits<'t>,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Option<Solution<'t>>, Stop> {
        let mut binds = SmallVec::<[(Var, Thing); 2]>::new();
        for (target, &thing) in targets.iter().zip(things) {
            let wanted = match unbound(target, frame) {
                _ if condition.is_false() => break,
                Some(var) => {
                    binds.iter().find(|it| it.0 == var).map(|it| it.1).unwrap_or_else(|| {
                        binds.push((var, thing));
                        thing
                    })
                }
                None => {
                    let Some((wanted, defined)) = self.eval(target, path, frame)? else {
                        return Ok(None);
                    };
                    condition = condition & defined;
                    wanted
                }
            };
            if wanted != thing {
                condition = condition & self.equal(path, wanted, thing)?;
            }
        }
        Ok((!condition.is_false()).then_some(Solution { binds, condition }))
    }

    /// For any literal but a group.
    pub(super) fn solutions(
        &self,
        literal: &'t Literal,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Solutions<'t>, Stop> {
        let (target, answers): (_, SmallVec<[_; 1]>) = match &literal.kind {
            LiteralKind::Atom(atom) => return self.rows(atom, literal.span, path, frame),
            LiteralKind::Not(body) => return Ok(self.when(!self.truth(body, path, frame)?)),
            LiteralKind::Group(..) => return Err(Stop::Open),
            LiteralKind::Any(bodies) => {
                let mut any = self.terms.truth(false);
                for body in bodies {
                    if !any.is_true() {
                        any = any | self.exact_truth(body, path, frame)?;
                    }
                }
                return Ok(self.when(any));
            }
            LiteralKind::Compare(how, left, right) => {
                let sides = self.eval(left, path, frame)?.zip(self.eval(right, path, frame)?);
                let Some(((left, one), (right, other))) = sides else { return Ok(smallvec![]) };
                return Ok(self.when(one & other & self.compare(path, *how, left, right)?));
            }
            LiteralKind::Test(builtin, arguments) => {
                let Some((things, defined)) = self.eval_all(arguments, path, frame)? else {
                    return Ok(smallvec![]);
                };
                let answer = self.call(&self.program[*builtin], &things, path)?;
                return Ok(answer.map(|it| self.when(it.1 & defined)).unwrap_or_default());
            }
            LiteralKind::Bind(target, value) => {
                (target, self.eval(value, path, frame)?.into_iter().collect())
            }
            LiteralKind::Aggregate(aggregate) => {
                (&aggregate.target, smallvec![self.fold(aggregate, path, frame)?])
            }
            LiteralKind::In(target, Choices::List(items)) => {
                let answers =
                    items.iter().map(|it| self.eval(it, path, frame)).filter_map(Result::transpose);
                (target, answers.collect::<Result<_, _>>()?)
            }
            LiteralKind::In(target, Choices::Many(builtin, arguments)) => {
                let Some((things, defined)) = self.eval_all(arguments, path, frame)? else {
                    return Ok(smallvec![]);
                };
                let answers = self.many(&self.program[*builtin].name, &things, path)?;
                (target, answers.into_iter().map(|it| (it.0, it.1 & defined)).collect())
            }
            LiteralKind::In(target, Choices::Range(low, high)) => {
                let ends = self.eval(low, path, frame)?.zip(self.eval(high, path, frame)?);
                let Some(((low, one), (high, other))) = ends else { return Ok(smallvec![]) };
                if unbound(target, frame).is_none() && !matches!(target, Expr::Wildcard) {
                    let Some((number, defined)) = self.eval(target, path, frame)? else {
                        return Ok(smallvec![]);
                    };
                    let (number, low, high) =
                        (self.word(path, number)?, self.word(path, low)?, self.word(path, high)?);
                    return Ok(self.when(
                        one & other & defined & !number.less(low, true) & number.less(high, true),
                    ));
                }
                let (low, high) = (self.number(path, low)?, self.number(path, high)?);
                if high.saturating_sub(low) > LONGEST_RANGE {
                    return Err(Stop::Open);
                }
                (target, (low..high).map(|it| (self.symbols.word(it), one & other)).collect())
            }
        };
        let mut solutions = Solutions::new();
        for (thing, condition) in answers {
            solutions.extend(self.unify(
                std::slice::from_ref(target),
                &[thing],
                condition,
                path,
                frame,
            )?);
        }
        Ok(merged(solutions))
    }

    /// An aggregate's result, and whether it has one.
    fn fold(
        &self,
        aggregate: &'t Aggregate,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<(Thing, Bits<'t>), Stop> {
        let (mut total, mut any) = (self.symbols.int(0), self.terms.truth(false));
        let folded = self.each(&aggregate.body, path, frame, !any, false, &mut |frame, holds| {
            let Some((value, defined)) = self.eval(&aggregate.value, path, frame)? else {
                return Ok(());
            };
            let (value, holds) = (self.word(path, value)?, holds & defined);
            let next = match aggregate.fold {
                Fold::Count | Fold::Sum => total + value,
                Fold::Min => any.select(total.min(value, true), value),
                Fold::Max => any.select(total.max(value, true), value),
            };
            (total, any) = (holds.select(next, total), any | holds);
            Ok(())
        });
        if let Err(Stop::Open) = folded {
            let mut context = self.context(&aggregate.body, frame);
            aggregate.value.each_var(&mut |var| context.extend(frame.things[var.index()]));
            (total, any) = (
                self.symbols.gives("an aggregate", &context),
                self.symbols.holds("an aggregate", &context),
            );
        } else {
            folded?;
        }
        Ok((Thing::Word(total.term), any | u64::from(aggregate.fold.empty().is_some())))
    }
}

/// Makes one solution of those that bind alike.
pub(super) fn merged(solutions: Solutions<'_>) -> Solutions<'_> {
    if solutions.len() < 2 {
        return solutions;
    }
    let mut distinct = IndexMap::<_, Bits, FxBuildHasher>::default();
    for Solution { binds, condition } in solutions {
        distinct.entry(binds).and_modify(|any| *any = *any | condition).or_insert(condition);
    }
    distinct.into_iter().map(|(binds, condition)| Solution { binds, condition }).collect()
}
