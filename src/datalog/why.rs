//! Derivations, built on demand: nothing is recorded while relations are computed.
//!
//! To explain a row, its rules are solved again with the head bound. Within a recursion they see
//! only the rows of the rounds before the one that found it, so a derivation has no cycle and is of
//! least height. One premise comes from the very round before, and the search starts from those.

use std::ops::ControlFlow::{Break, Continue};

use rustc_hash::FxHashMap;
use wavelog_grammar::rules::*;
use wavelog_grammar::{Diagnostic, Span};

use super::solve::Solver;
use super::{Bindings, Database, lattice};

/// Why a fact holds. The first step is that fact; each fact has one step, and there is no cycle.
#[derive(Clone, Debug)]
pub struct Derivation {
    pub steps: Vec<Inference>,
}

#[derive(Clone, Debug)]
pub struct Inference {
    pub relation: RelationId,
    pub row: Vec<Word>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Input,
    /// A row of a `table` or an `extend`.
    Row(Span),
    Rule {
        rule: RuleId,
        bindings: Bindings,
        premises: Vec<Premise>,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Premise {
    /// The number of a step.
    Fact(usize),
    /// The literal at this place in the rule's flattened body, which is no atom.
    Check(usize),
}

impl Database<'_> {
    /// A derivation of least height within each recursion; `None` if the fact does not hold.
    pub fn why(
        &self,
        relation: RelationId,
        row: &[Word],
    ) -> Result<Option<Derivation>, Diagnostic> {
        if !self.rows(relation)?.contains(row) {
            return Ok(None);
        }
        let mut steps = vec![Inference { relation, row: row.to_vec(), origin: Origin::Input }];
        let mut numbers = FxHashMap::from_iter([((relation, row.to_vec()), 0)]);
        let mut at = 0;
        while let Some(Inference { relation, row, .. }) = steps.get(at).cloned() {
            steps[at].origin = self.origin(relation, &row, &mut |relation, row| {
                *numbers.entry((relation, row.to_vec())).or_insert_with(|| {
                    steps.push(Inference { relation, row: row.to_vec(), origin: Origin::Input });
                    steps.len() - 1
                })
            })?;
            at += 1;
        }
        Ok(Some(Derivation { steps }))
    }

    /// The last step to a fact that holds. `number` numbers the facts that it rests on.
    pub(super) fn origin(
        &self,
        relation: RelationId,
        row: &[Word],
        number: &mut dyn FnMut(RelationId, &[Word]) -> usize,
    ) -> Result<Origin, Diagnostic> {
        let (program, declared) = (self.program(), &self.program()[relation]);
        self.budgeted(Some(declared.span), || {
            let mut solver = Solver::new(self);
            let component = &program[declared.component];
            let member = component.relations.partition_point(|it| *it < relation);
            let history = || {
                self.histories[declared.component.index()]
                    .get_or_init(|| self.iterate(declared.component))
            };
            let gives = |head: &[Word]| match declared.lattice {
                Some(lattice) => lattice::leads_to(lattice, &history().tables[member], head, row),
                None => head == row,
            };
            let written = declared.cells.chunks(row.len().max(1)).zip(&declared.row_spans);
            for (cells, span) in written {
                if solver
                    .row(cells, &mut Bindings::new(&Variables::default()))
                    .is_some_and(|it| gives(&it))
                {
                    return Origin::Row(*span);
                }
            }
            let mut fresh = Vec::new();
            if component.recursive {
                let history = history();
                let found = history.tables[member].position(row).unwrap_or(0);
                solver = solver.growing(&component.relations, &history.tables);
                let [known, older] = history.before(member, found);
                solver = solver.limited(known);
                fresh.extend(older.iter().zip(known).map(|(&start, &end)| start..end));
            }
            let mut rules = declared.rules.iter();
            let origin = rules.find_map(|&rule| {
                let mut bindings = head_bindings(&program[rule], row, declared.lattice)?;
                let bindings = match self.rules.delta_rules(rule) {
                    [] => solution(
                        &solver,
                        &program[rule],
                        &program[rule].body,
                        &gives,
                        &mut bindings,
                    ),
                    // A row follows from one of the round before, which spares a scan of all.
                    deltas => deltas.iter().find_map(|delta| {
                        let member =
                            component.relations.partition_point(|it| *it < delta.seed.relation);
                        let (table, _) = solver.table(delta.seed.relation);
                        let mark = bindings.mark();
                        fresh[member].clone().find_map(|number| {
                            let mut cells = delta.seed.arguments.iter().zip(table.row(number));
                            let found = match cells
                                .all(|(it, cell)| solver.unify(it, *cell, &mut bindings))
                            {
                                true => solution(
                                    &solver,
                                    &program[rule],
                                    &delta.rest,
                                    &gives,
                                    &mut bindings,
                                ),
                                false => None,
                            };
                            bindings.undo(mark);
                            found
                        })
                    }),
                }?;
                let premises = premises(&solver, &program[rule], &mut bindings.clone(), number);
                Some(Origin::Rule { rule, bindings, premises })
            });
            let is_input = declared.kind == RelationKind::Input;
            debug_assert!(origin.is_some() || is_input || self.is_spent(), "a row has no rule");
            origin.unwrap_or(Origin::Input)
        })
    }
}

/// A joined cell need not be what the rule offered.
fn head_bindings(rule: &Rule, row: &[Word], lattice: Option<Lattice>) -> Option<Bindings> {
    let mut bindings = Bindings::new(&rule.variables);
    for (column, (argument, cell)) in rule.head.arguments.iter().zip(row).enumerate() {
        if lattice.is_none_or(|it| it.column != column)
            && matches!(argument, Expr::Var(var) if !bindings.unify(*var, *cell))
        {
            return None;
        }
    }
    Some(bindings)
}

/// Bindings under which `body`, the rule's or what is left of it, derives a row that `gives` accepts.
fn solution(
    solver: &Solver,
    rule: &Rule,
    body: &[Literal],
    gives: &dyn Fn(&[Word]) -> bool,
    bindings: &mut Bindings,
) -> Option<Bindings> {
    let mut found = None;
    let _ = solver.body(body, bindings, &mut |bindings| {
        if solver.row(&rule.head.arguments, bindings).is_none_or(|head| !gives(&head)) {
            return Continue(());
        }
        found = Some(bindings.clone());
        Break(())
    });
    found
}

fn premises(
    solver: &Solver,
    rule: &Rule,
    bindings: &mut Bindings,
    number: &mut dyn FnMut(RelationId, &[Word]) -> usize,
) -> Vec<Premise> {
    let premise = |(at, literal): (usize, &Literal)| match &literal.kind {
        LiteralKind::Atom(atom) => {
            Some(Premise::Fact(number(atom.relation, witness(solver, atom, bindings)?)))
        }
        _ => Some(Premise::Check(at)),
    };
    flatten(&rule.body).into_iter().enumerate().filter_map(premise).collect()
}

/// The earliest row that satisfies an atom, whose wildcards may leave a choice.
pub(super) fn witness<'s>(
    solver: &Solver<'s>,
    atom: &Atom,
    bindings: &mut Bindings,
) -> Option<&'s [Word]> {
    let (columns, key) = solver.key(&atom.arguments, bindings)?;
    let (table, _) = solver.table(atom.relation);
    table.find(columns, &key).min().map(|number| table.row(number))
}
