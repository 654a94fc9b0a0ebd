//! Everything that is known about one function: its graphs, its values and its relations.
//!
//! | Module | Job |
//! | --- | --- |
//! | `rules` | Loads rule files, and holds their names against the target's |
//! | `host` | Answers the rules' inputs and builtins |
//! | `values`, `saturate` | The e-graph of values, and the equalities that fill it |
//! | `alias` | What the embedded IR says about pointers |
//! | `liveness`, `versions`, `dependence` | What schedulers and rewrites ask, in the form that they need |
//!
//! Invariants:
//! - The function does not change while its [`Facts`] live. A pass edits a clone.
//! - Nothing is computed before something asks for it.
//! - The host only reports what the text says. What follows from that is in rules/.

mod alias;
pub mod dependence;
mod host;
mod liveness;
pub mod rules;
mod saturate;
mod structure;
pub mod values;
pub mod versions;

use std::cell::OnceCell;
use std::rc::Rc;

pub use host::{FunctionHost, words};
pub use liveness::Liveness;
pub use saturate::each_claim;
pub use structure::Structure;
use wavelog_grammar::Diagnostic;

use crate::datalog::{Database, RuleSet, Table};
use crate::mir::{Block, Cfg, Function, Inst, Layout};

pub struct Facts<'a> {
    host: Rc<FunctionHost<'a>>,
    database: Database<'a>,
    liveness: OnceCell<Liveness>,
    memory_order: OnceCell<Vec<Vec<(Inst, Inst)>>>,
}

impl<'a> Facts<'a> {
    pub fn new(function: &'a Function, rules: &'a RuleSet) -> Facts<'a> {
        Facts::of_host(FunctionHost::new(function, rules))
    }

    fn of_host(host: Rc<FunctionHost<'a>>) -> Facts<'a> {
        let database = Database::new(host.rules, host.clone());
        Facts { host, database, liveness: OnceCell::new(), memory_order: OnceCell::new() }
    }

    /// Facts whose e-graph stays open until [`values::Values::fix`], so that identities can add to
    /// it first. No derived relation may be read before then.
    pub fn unfixed(function: &'a Function, rules: &'a RuleSet, mode: values::Mode) -> Facts<'a> {
        let facts = Facts::new(function, rules);
        facts.host.open_values(mode);
        facts
    }

    /// The liveness of physical registers alone, which is far less work before allocation.
    pub fn physical_liveness(function: &Function, rules: &RuleSet) -> Result<Liveness, Diagnostic> {
        let mut facts = Facts::new(function, rules);
        facts.host.is_physical_only.set(true);
        facts.liveness()?;
        Ok(facts.liveness.take().unwrap_or_default())
    }

    pub fn function(&self) -> &'a Function {
        self.host.layout.function
    }

    pub fn rules(&self) -> &'a RuleSet {
        self.database.rules()
    }

    pub fn database(&self) -> &Database<'a> {
        &self.database
    }

    pub fn host(&self) -> &FunctionHost<'a> {
        &self.host
    }

    pub fn layout(&self) -> &Layout<'a> {
        &self.host.layout
    }

    pub fn structure(&self) -> &Structure {
        self.host.structure()
    }

    pub fn cfg(&self) -> &Cfg {
        self.layout().cfg()
    }

    /// The sorted rows of a relation. Fails where a rule does not end.
    pub fn rows(&self, relation: &str) -> Result<&Table, Diagnostic> {
        let missing = || Diagnostic::error(format!("there is no relation `{relation}`"));
        let rows =
            self.database.rows(self.database.program().relation(relation).ok_or_else(missing)?)?;
        self.host.check()?;
        Ok(rows)
    }

    pub fn liveness(&self) -> Result<&Liveness, Diagnostic> {
        let (live_in, live_out) = (self.rows("live_in")?, self.rows("live_out")?);
        let blocks = self.function().block_count();
        Ok(self.liveness.get_or_init(|| Liveness::new(blocks, live_in.iter(), live_out.iter())))
    }

    /// The pairs of a block's instructions, earlier one first, that the relation `ordered` holds
    /// in order. A pair that follows from others may be missing.
    pub fn memory_order(&self, block: Block) -> Result<&[(Inst, Inst)], Diagnostic> {
        let (function, ordered) = (self.function(), self.rows("ordered")?);
        let by_block = self.memory_order.get_or_init(|| {
            let mut by_block = vec![Vec::new(); function.block_count()];
            for row in ordered.iter() {
                let pair = (words::inst_of(row[0]), words::inst_of(row[1]));
                if let Some(block) = self.host.real(row[0]).and_then(|inst| function[inst].block())
                {
                    by_block[block.index()].push(pair);
                }
            }
            by_block
        });
        Ok(&by_block[block.index()])
    }
}

#[cfg(test)]
mod tests;
