//! Applies the rules' equalities to the e-graph of values until they add nothing.

use std::rc::Rc;

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{self, Equality, Type, Var};

use super::FunctionHost;
use super::values::{Step, Term};
use super::words::{inst_of, value_of};
use crate::datalog::{Bindings, Database};
use crate::mir::Inst;

/// An equality may need what the round before found. Stopping early only leaves values apart.
const MAX_ROUNDS: usize = 16;

/// A graph of more nodes spends the step budget of the equality that makes it grow.
const BASE_NODES: usize = 500_000;
const NODES_PER_INSTRUCTION: usize = 64;

pub(super) fn saturate(host: Rc<FunctionHost<'_>>) -> Result<(), Diagnostic> {
    let database = Database::new(host.rules, host.clone());
    let equalities = &database.program().equalities;
    let most_nodes = BASE_NODES + NODES_PER_INSTRUCTION * host.layout.function.inst_count();
    for _ in 0..MAX_ROUNDS {
        let mut found = Vec::new();
        for (index, equality) in equalities.iter().enumerate() {
            each_claim(&database, equality, &mut |([first, second], inst)| {
                let mut values = host.values_mut();
                if let Some(sides) = values.sides([&first, &second]) {
                    values.steps.push(Step { equality: index, inst, value: sides[0] });
                    found.push((sides, &equality.name));
                }
                if values.node_count() + values.steps.len() > most_nodes {
                    database.exhaust();
                }
            })?;
        }
        let mut values = host.values_mut();
        for &([first, second], name) in &found {
            values.equate(first, second, name);
        }
        // Without identities, only the equalities merge classes that have parents.
        if found.is_empty() && (values.graph().clean || !values.mode.has_identities) {
            break;
        }
        values.rebuild();
    }
    Ok(())
}

/// Two terms that an equality calls equal, and the instruction that it says so of.
pub type Claim = ([Term; 2], Option<Inst>);

pub fn each_claim(
    database: &Database<'_>,
    equality: &Equality,
    visit: &mut dyn FnMut(Claim),
) -> Result<(), Diagnostic> {
    let mut failure = None;
    let mut variables = (0..equality.variables.len() as u32).map(Var);
    let subject = variables.find(|var| equality.variables[var.index()].ty == Type::Inst);
    database.solve(&equality.body, &mut Bindings::new(&equality.variables), &mut |bindings| {
        let [first, second] = &equality.sides;
        match (term(database, first, bindings), term(database, second, bindings)) {
            (Ok(Some(first)), Ok(Some(second))) => {
                visit(([first, second], subject.and_then(|var| bindings.get(var)).map(inst_of)));
            }
            (Err(error), _) | (_, Err(error)) => failure = Some(error),
            _ => {}
        }
        std::ops::ControlFlow::Continue(())
    })?;
    failure.map_or(Ok(()), Err)
}

/// `None` where a part of the term is undefined.
fn term(
    database: &Database<'_>,
    syntax: &rules::Term,
    bindings: &mut Bindings,
) -> Result<Option<Term>, Diagnostic> {
    Ok(match syntax {
        rules::Term::Value(expr) => database.eval(expr, bindings)?.map(value_of).map(Term::Value),
        rules::Term::Constant(expr) => {
            database.eval(expr, bindings)?.map(|word| Term::Constant(word as i64))
        }
        rules::Term::Piece(whole, piece) => {
            let at = database.eval(&piece.at, bindings)?;
            let dwords = database.eval(&piece.dwords, bindings)?;
            let parts = term(database, whole, bindings)?.zip(at.zip(dwords));
            parts.map(|(whole, (at, dwords))| {
                Term::Piece(whole.into(), at as usize, dwords as usize)
            })
        }
        rules::Term::Offset(base, amount) => {
            let parts = term(database, base, bindings)?.zip(database.eval(amount, bindings)?);
            parts.map(|(base, amount)| Term::Plus(base.into(), amount as i64))
        }
        rules::Term::Pair(halves) => {
            let low = term(database, &halves[0], bindings)?;
            let both = low.zip(term(database, &halves[1], bindings)?);
            both.map(|(low, high)| Term::Pair(Box::new([low, high])))
        }
    })
}
