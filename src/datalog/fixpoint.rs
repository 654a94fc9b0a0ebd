//! Semi-naive evaluation of one set of mutually recursive relations.
//!
//! A new row must use a row that was new in the round before. So a recursive rule runs once for
//! each of its recursive atoms, with that atom, the seed, ranging over the last round's rows alone.
//!
//! Invariants:
//! - The checker has stratified the program, so every other relation that a rule reads is complete.
//! - Tables do not change within a round. They only grow, so a length names a round's state.

use std::ops::ControlFlow::Continue;

use wavelog_grammar::rules::*;
use wavelog_rules::{Compiled, Context, Pending, Tables};

use super::lattice::{self, Cells};
use super::solve::Solver;
use super::{Bindings, Database, Table};

/// A component's rows in the order in which they were found. A row of one round follows from rows
/// of earlier rounds alone, which keeps derivations short and free of cycles.
pub(super) struct History {
    pub tables: Vec<Table>,
    /// The length of each table before each round, round after round.
    lengths: Vec<usize>,
}

impl History {
    /// The lengths of the tables before the round that found this row, and before the one above.
    pub fn before(&self, member: usize, row: usize) -> [&[usize]; 2] {
        let members = self.tables.len();
        let (mut low, mut high) = (0, self.lengths.len() / members);
        while high - low > 1 {
            let middle = (low + high) / 2;
            if self.lengths[middle * members + member] <= row {
                low = middle
            } else {
                high = middle
            }
        }
        [low, low.saturating_sub(1)].map(|round| &self.lengths[round * members..][..members])
    }
}

impl Tables for Database<'_> {
    fn table(&self, relation: RelationId) -> &Table {
        Database::table(self, relation)
    }
}

impl Database<'_> {
    pub(super) fn derive(&self, id: ComponentId) {
        let program = self.program();
        let relations = &program[id].relations;
        let tables = if let Some(compiled) = self.rules.compiled(id) {
            self.run_compiled(compiled, relations)
        } else if program[id].recursive || program[relations[0]].lattice.is_some() {
            let finish = |(table, id): (Table, &RelationId)| match program[*id].lattice {
                Some(lattice) => lattice::settled(lattice, &table, program[*id].columns.len()),
                None => table.into_sorted(),
            };
            self.iterate(id).tables.into_iter().zip(relations).map(finish).collect()
        } else {
            let Pending { cells, rows } = self.first_rows(&Solver::new(self), relations[0]);
            vec![Table::sorted(program[relations[0]].columns.len(), rows, cells)]
        };
        debug_assert_eq!(tables.len(), relations.len());
        for (relation, table) in relations.iter().zip(tables) {
            let in_crepe = self.rules.compiled(id).is_some();
            tracing::debug!(
                relation = program[*relation].name,
                rows = table.len(),
                in_crepe,
                "derived"
            );
            self.tables[relation.index()].get_or_init(|| table);
        }
    }

    fn run_compiled(&self, compiled: &Compiled, relations: &[RelationId]) -> Vec<Table> {
        let written: Vec<Pending> = relations.iter().map(|it| self.written_rows(*it)).collect();
        let found = (compiled.run)(&Context {
            wanted: relations[0],
            host: self.host(),
            constants: &self.constants,
            tables: self,
            written: &written,
            steps: &self.steps,
        });
        let table = |(relation, Pending { cells, rows }): (&RelationId, Pending)| {
            Table::sorted(self.program()[*relation].columns.len(), rows, cells)
        };
        relations.iter().zip(found).map(table).collect()
    }

    /// The rows that `table` and `extend` give a relation.
    pub(super) fn written_rows(&self, relation: RelationId) -> Pending {
        let (declared, solver) = (&self.program()[relation], Solver::new(self));
        let (mut pending, mut bindings) =
            (Pending::default(), Bindings::new(&Variables::default()));
        for row in declared.cells.chunks(declared.columns.len().max(1)) {
            if let Some(row) = solver.row(row, &mut bindings) {
                pending.cells.extend_from_slice(&row);
                pending.rows += 1;
            }
        }
        pending
    }

    fn first_rows(&self, solver: &Solver, relation: RelationId) -> Pending {
        let mut pending = self.written_rows(relation);
        for &id in &self.program()[relation].rules {
            let rule = &self.program()[id];
            if self.rules.delta_rules(id).is_empty() {
                let mut bindings = Bindings::new(&rule.variables);
                self.fire(solver, rule, &rule.body, &mut bindings, &mut pending);
            }
        }
        pending
    }

    fn fire(
        &self,
        solver: &Solver,
        rule: &Rule,
        body: &[Literal],
        bindings: &mut Bindings,
        pending: &mut Pending,
    ) {
        let _ = solver.body(body, bindings, &mut |bindings| {
            if let Some(row) = solver.row(&rule.head.arguments, bindings) {
                self.keep_row();
                pending.cells.extend_from_slice(&row);
                pending.rows += 1;
            }
            Continue(())
        });
        if self.is_spent() {
            self.give_up(Some(rule.span));
        }
    }

    pub(super) fn iterate(&self, id: ComponentId) -> History {
        let program = self.program();
        let relations = &program[id].relations[..];
        let arity = |member: usize| program[relations[member]].columns.len();
        let mut tables: Vec<Table> = (0..relations.len()).map(arity).map(Table::new).collect();
        let mut pending: Vec<Pending> =
            relations.iter().map(|it| self.first_rows(&Solver::new(self), *it)).collect();
        let mut jobs = Vec::new();
        for (head, relation) in relations.iter().enumerate() {
            for &id in &program[*relation].rules {
                for delta in self.rules.delta_rules(id) {
                    let seed = relations.partition_point(|it| *it < delta.seed.relation);
                    let rule = &program[id];
                    jobs.push((head, rule, seed, delta, Bindings::new(&rule.variables)));
                }
            }
        }
        let mut lengths = Vec::new();
        let mut cells: Vec<Cells> = relations.iter().map(|_| Cells::default()).collect();
        loop {
            let round = lengths.len();
            let mut grew = false;
            for (member, (table, pending)) in tables.iter_mut().zip(&mut pending).enumerate() {
                lengths.push(table.len());
                for row in 0..std::mem::take(&mut pending.rows) {
                    let row = &mut pending.cells[row * arity(member)..][..arity(member)];
                    if let Some(lattice) = program[relations[member]].lattice {
                        cells[member].join(lattice, row);
                    }
                    grew |= table.insert(row);
                }
                pending.cells.clear();
            }
            if !grew || self.is_spent() {
                return History { tables, lengths };
            }
            let solver = Solver::new(self).growing(relations, &tables);
            for (head, rule, seed, delta, bindings) in &mut jobs {
                for number in lengths[round + *seed]..tables[*seed].len() {
                    let mut cells = delta.seed.arguments.iter().zip(tables[*seed].row(number));
                    if cells.all(|(target, cell)| solver.unify(target, *cell, bindings)) {
                        self.fire(&solver, rule, &delta.rest, bindings, &mut pending[*head]);
                    }
                    bindings.undo(0);
                }
            }
        }
    }
}
