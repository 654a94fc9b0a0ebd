//! Says why: turns derivations, failures and the records of rewrites into reports that label both
//! the MIR and the rules' own text, into JSON, and into Graphviz. It decides nothing itself.

mod ask;
mod candidate;
mod decision;
mod derivation;
mod egraph;
mod failure;
mod finding;
mod lines;
mod listing;
mod near_miss;
mod place;
mod remarks;

use serde_json::{Value, json};
use wavelog_grammar::rules::{Column, RelationId, Type, Word};
use wavelog_grammar::{Diagnostic, SourceId};

use crate::analysis::Facts;
use crate::datalog::Database;
use crate::mir::Function;
pub use ask::{ask, ask_lines};
pub use listing::{Entry, entries, list};
pub use place::diagnostic_json;
pub use remarks::Remarks;

/// How many steps of one recursion a derivation shows unless more are asked for.
pub const DEFAULT_DEPTH: usize = 1;

/// One answer, in each form that the command line offers.
pub struct Explanation {
    pub report: Diagnostic,
    pub json: Value,
    pub dot: String,
}

/// Why a fact holds or does not, for a test that expected otherwise.
pub fn fact_report(facts: &Facts, relation: RelationId, cells: &[Option<Word>]) -> Diagnostic {
    let explanation = Explainer::new(facts).fact(relation, cells, DEFAULT_DEPTH);
    explanation.map_or_else(|error| error, |explanation| explanation.report)
}

/// A function, and the relations of that function.
#[derive(Clone, Copy)]
pub struct Explainer<'a> {
    pub function: &'a Function,
    pub database: &'a Database<'a>,
}

impl<'a> Explainer<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Explainer<'a> {
        Explainer { function: facts.function(), database: facts.database() }
    }

    /// Sorts rows as a reader would: `%9` before `%10`, whatever their words are.
    pub fn in_reading_order<'r>(
        &self,
        relation: RelationId,
        mut rows: Vec<&'r [Word]>,
    ) -> Vec<&'r [Word]> {
        let columns = &self.database.program()[relation].columns;
        let cell = |(column, word): (&Column, &Word)| match column.ty {
            Type::Int | Type::Lanes => (String::new(), *word as i64),
            ty => {
                let mut text = self.database.show(ty, *word);
                let number =
                    text.split_off(text.trim_end_matches(|it: char| it.is_ascii_digit()).len());
                (text, number.parse().unwrap_or(-1))
            }
        };
        rows.sort_by_cached_key(|row| columns.iter().zip(*row).map(cell).collect::<Vec<_>>());
        rows
    }

    /// Why the first fact with these cells holds, or why none does. A run of more than `depth`
    /// steps through one recursion is folded.
    pub fn fact(
        &self,
        relation: RelationId,
        cells: &[Option<Word>],
        depth: usize,
    ) -> Result<Explanation, Diagnostic> {
        let rows = self.in_reading_order(relation, self.database.matching(relation, cells)?);
        let derivation = rows.first().map(|row| self.database.why(relation, row)).transpose()?;
        let mut explanation = match derivation.flatten() {
            Some(derivation) => self.why(&derivation, depth),
            None => self.why_not(relation, cells, depth)?,
        };
        if rows.len() > 1 {
            let pattern = self.database.show_fact(relation, cells);
            let note = format!("this is the first of {} facts {pattern}", rows.len());
            explanation.report.notes.push(note);
        }
        if explanation.report.labels.iter().all(|label| label.span.source != SourceId::MIR) {
            explanation.report.notes.push(format!("in the function {}", self.function.name()));
        }
        explanation.json["function"] = json!(self.function.name());
        explanation.json["matches"] = json!(rows.len());
        Ok(explanation)
    }

    /// A row by its columns' names. Numbers are numbers, and so is an instruction: its line.
    pub fn row_json(&self, relation: RelationId, row: &[Word]) -> serde_json::Map<String, Value> {
        let columns = self.database.program()[relation].columns.iter();
        let cell = |ty: Type, word: Word| match ty {
            Type::Int => json!(word as i64),
            Type::Inst => json!(self.line(word)),
            _ => json!(self.database.show(ty, word)),
        };
        columns
            .zip(row)
            .map(|(column, word)| (column.name.clone(), cell(column.ty, *word)))
            .collect()
    }
}
