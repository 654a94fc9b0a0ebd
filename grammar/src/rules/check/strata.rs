//! Orders relations so that each is complete before anything negates or aggregates it.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Checker;
use crate::Diagnostic;
use crate::rules::program::*;

impl Checker<'_> {
    pub(super) fn stratify(&mut self) {
        let program = &mut self.program;
        let mut reads: DiGraph<(), ()> = DiGraph::new();
        for _ in &program.relations {
            reads.add_node(());
        }
        let mut strict = Vec::new();
        for rule in &program.rules {
            rule.each_atom(&mut |atom, span, monotone| {
                reads.add_edge(rule.head.relation.0.into(), atom.relation.0.into(), ());
                if !monotone {
                    strict.push((
                        rule.span,
                        rule.head.relation,
                        rule.head_span,
                        atom.relation,
                        span,
                    ));
                }
            });
        }
        for mut members in kosaraju_scc(&reads) {
            members.sort_unstable();
            let id = ComponentId(program.components.len() as u32);
            let recursive = members.len() > 1 || reads.contains_edge(members[0], members[0]);
            members.iter().for_each(|member| program.relations[member.index()].component = id);
            let relations = members.iter().map(|it| RelationId(it.index() as u32)).collect();
            program.components.push(Component { relations, recursive });
        }
        for (rule, head, head_span, read, span) in strict {
            if self.program[head].component != self.program[read].component {
                continue;
            }
            self.faulty.insert(rule);
            if self.errors < 100 {
                let cycle = self.cycle(&reads, head, read);
                let (head, read) = (&self.program[head].name, &self.program[read].name);
                let error = Diagnostic::error("negation or aggregation in a cycle")
                    .label(span, format!("this needs all of `{read}`"))
                    .label(head_span, format!("before `{head}` is known"))
                    .note(format!("each needs the next: {cycle}"));
                self.report(error);
            }
        }
        self.check_equalities();
    }

    fn cycle(&self, reads: &DiGraph<(), ()>, head: RelationId, read: RelationId) -> String {
        let is_head = |node: NodeIndex| node.index() == head.index();
        let path = petgraph::algo::astar(reads, read.0.into(), is_head, |_| 1, |_| 0);
        let path = path.into_iter().flat_map(|(_, path)| path).map(NodeIndex::index);
        let names =
            std::iter::once(head.index()).chain(path).map(|at| &*self.program.relations[at].name);
        names.collect::<Vec<_>>().join(" -> ")
    }

    /// Equalities shape the values that relations are computed from.
    fn check_equalities(&mut self) {
        let mut errors = Vec::new();
        let equalities = self.program.equalities.iter();
        for (name, literal) in
            equalities.flat_map(|it| it.body.iter().map(|literal| (it.span, literal)))
        {
            literal.each_atom(true, &mut |atom, span, _| {
                let Some(relation) = self.program.relations.get(atom.relation.index()) else {
                    return;
                };
                if !relation.rules.is_empty() {
                    let error = Diagnostic::error("an equality cannot read a derived relation");
                    let label = format!("`{}` is computed after the equalities", relation.name);
                    self.faulty.insert(name);
                    errors.push(error.label(span, label).help("use a condition or a table"));
                }
            });
        }
        errors.into_iter().for_each(|error| self.report(error));
    }
}
