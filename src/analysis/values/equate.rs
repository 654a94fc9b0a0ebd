//! Rules as egg rewrites.
//!
//! A rule's guards ask relations, and e-matching several roots would scan all pairs. So Datalog
//! finds the matches, and egg's searcher and applier are fed with them.

use std::sync::Arc;

use egg::{Applier, Id, PatternAst, Rewrite, SearchMatches, Searcher, Subst, Symbol};
use rustc_hash::FxHashMap;

use super::Values;
use super::node::{Graph, Kind, Node, Shapes, untimed};

/// One side of an equality.
#[derive(Clone, Debug)]
pub enum Term {
    Value(Id),
    /// It takes the width of the other side.
    Constant(i64),
    Piece(Box<Term>, usize, usize),
    Plus(Box<Term>, i64),
    Pair(Box<[Term; 2]>),
}

/// For each class that a rule matched, the classes that the rule makes equal to it.
#[derive(Clone, Default)]
pub struct Matches(Arc<FxHashMap<Id, Vec<Id>>>);

impl Matches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Searcher<Node, Shapes> for Matches {
    fn search_eclass_with_limit(
        &self,
        _: &Graph,
        eclass: Id,
        _: usize,
    ) -> Option<SearchMatches<'_, Node>> {
        let found = || SearchMatches { eclass, substs: vec![Subst::default()], ast: None };
        self.0.contains_key(&eclass).then(found)
    }

    fn search(&self, graph: &Graph) -> Vec<SearchMatches<'_, Node>> {
        let mut classes: Vec<Id> = self.0.keys().copied().collect();
        classes.sort_unstable();
        classes.into_iter().filter_map(|class| self.search_eclass(graph, class)).collect()
    }

    fn vars(&self) -> Vec<egg::Var> {
        Vec::new()
    }
}

impl Applier<Node, Shapes> for Matches {
    fn apply_one(
        &self,
        graph: &mut Graph,
        class: Id,
        _: &Subst,
        _: Option<&PatternAst<Node>>,
        _: Symbol,
    ) -> Vec<Id> {
        let mut changed = false;
        for &other in &self.0[&class] {
            // Congruence goes from dwords to tuples; this is the other way.
            let (own, others) =
                (graph[class].data.dwords.clone(), graph[other].data.dwords.clone());
            for (first, second) in own.into_iter().zip(others).chain([(class, other)]) {
                changed |= graph.union(first, second);
            }
        }
        Vec::from_iter(changed.then_some(class))
    }
}

impl Values {
    /// Adds both sides to the graph. Returns the first if they have one width and are not yet equal.
    pub fn suggest(&mut self, matches: &mut Matches, sides: [&Term; 2]) -> Option<Id> {
        let [first, second] = match sides {
            [constant @ Term::Constant(_), other] => [other, constant],
            sides => sides,
        };
        let first = self.instantiate(first, 32)?;
        let second = self.instantiate(second, self.bits(first))?;
        if self.bits(first) != self.bits(second) || self.same(first, second) {
            return None;
        }
        Arc::make_mut(&mut matches.0).entry(first).or_default().push(second);
        Some(first)
    }

    fn instantiate(&mut self, term: &Term, bits: u32) -> Option<Id> {
        match term {
            &Term::Value(value) => Some(value),
            &Term::Constant(value) => Some(self.number(value, bits)),
            Term::Piece(whole, at, count) => {
                let whole = self.instantiate(whole, 64)?;
                self.piece(whole, *at, *count)
            }
            Term::Plus(base, 0) => self.instantiate(base, bits),
            Term::Plus(base, amount) => {
                let base = self.instantiate(base, bits)?;
                Some(self.graph.add(Node::new(Kind::Plus(*amount), &[base])))
            }
            Term::Pair(halves) => {
                let (low, high) =
                    (self.instantiate(&halves[0], 32)?, self.instantiate(&halves[1], 32)?);
                let dwords = [self.dwords(low), self.dwords(high)].concat();
                (self.bits(low) >= 32 && self.bits(high) >= 32).then(|| self.tuple(&dwords))
            }
        }
    }

    /// Runs each named rule as an egg rewrite, once. Returns whether classes merged.
    pub fn equate<'r>(&mut self, rules: impl IntoIterator<Item = (&'r str, Matches)>) -> bool {
        let mut changed = false;
        for (name, matches) in rules.into_iter().filter(|(_, matches)| !matches.is_empty()) {
            if let Ok(rewrite) = Rewrite::new(name, matches.clone(), matches) {
                let found = untimed(|| rewrite.search(&self.graph));
                changed |= !untimed(|| rewrite.apply(&mut self.graph, &found)).is_empty();
            }
        }
        if changed {
            untimed(|| self.graph.rebuild());
            self.producers.take();
        }
        changed
    }
}
