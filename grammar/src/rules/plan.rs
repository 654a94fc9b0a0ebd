//! Join orders for semi-naive evaluation, shared by the evaluator and the compiler to crepe.

use super::program::*;

/// One way in which a recursive rule finds new facts: from a new row of one of its atoms.
#[derive(Clone, Debug)]
pub struct DeltaRule {
    /// Its arguments are only variables, wildcards and constants.
    pub seed: Atom,
    /// What is left to solve once the seed has bound its variables.
    pub rest: Body,
}

/// One for each atom of the rule that is in the component of its head.
pub fn delta_rules(program: &Program, rule: &Rule) -> Vec<DeltaRule> {
    let flat = flatten(&rule.body);
    let needs = needs(&flat, rule.variables.len());
    let component = program[rule.head.relation].component;
    let seeds = flat.iter().enumerate().filter_map(|(at, literal)| match &literal.kind {
        LiteralKind::Atom(atom) if program[atom.relation].component == component => {
            Some((at, atom))
        }
        _ => None,
    });
    let delta_rule = |(at, atom): (usize, &Atom)| {
        let is_plain =
            |argument: &Expr| argument.children().is_empty() && !matches!(argument, Expr::Call(..));
        let mut seed = atom.clone();
        seed.arguments.iter_mut().filter(|it| !is_plain(it)).for_each(|it| *it = Expr::Wildcard);
        // An atom with computed arguments is solved again, once they can be computed.
        let solved = atom.arguments.iter().all(is_plain);
        let mut left: Vec<usize> = (0..flat.len()).filter(|it| *it != at || !solved).collect();
        let mut bound = vec![false; rule.variables.len()];
        mark(&seed.arguments, &mut bound);
        let mut rest = Vec::with_capacity(left.len());
        while !left.is_empty() {
            let ready = |at: &usize| {
                needs[*at].iter().all(|var| bound[var.index()]) && is_narrow(flat[*at], &bound)
            };
            let next = flat[left.remove(left.iter().position(ready).unwrap_or(0))];
            mark(next.targets(), &mut bound);
            rest.push(next.clone());
        }
        DeltaRule { seed, rest }
    };
    seeds.map(delta_rule).collect()
}

fn mark(targets: &[Expr], bound: &mut [bool]) {
    for target in targets {
        if let Expr::Var(var) = target {
            bound[var.index()] = true;
        }
    }
}

/// The variables that each literal reads and cannot bind itself.
fn needs(body: &[&Literal], variables: usize) -> Vec<Vec<Var>> {
    let mut bound = vec![false; variables];
    let needs_of = |literal: &&Literal| {
        let mut needs = Vec::new();
        literal.each_var(&mut |var| needs.extend(bound[var.index()].then_some(var)));
        for target in literal.targets() {
            if let Some(at) =
                needs.iter().position(|var| matches!(target, Expr::Var(it) if it == var))
            {
                needs.swap_remove(at);
            }
        }
        mark(literal.targets(), &mut bound);
        needs
    };
    body.iter().map(needs_of).collect()
}

/// Whether solving this now avoids a scan that would be repeated for every new row.
fn is_narrow(literal: &Literal, bound: &[bool]) -> bool {
    let LiteralKind::Atom(atom) = &literal.kind else { return true };
    atom.arguments.iter().any(|argument| match argument {
        Expr::Var(var) => bound[var.index()],
        other => !other.children().is_empty(),
    })
}
