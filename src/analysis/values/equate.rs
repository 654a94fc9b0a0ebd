//! Making values equal, and the terms that an `equality` speaks of.

use egg::Id;

use super::Values;
use super::node::{Kind, Node, untimed};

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

impl Values {
    /// Adds both sides to the graph. Returns them if they have one width and are not yet equal.
    pub fn sides(&mut self, sides: [&Term; 2]) -> Option<[Id; 2]> {
        let [first, second] = match sides {
            [constant @ Term::Constant(_), other] => [other, constant],
            sides => sides,
        };
        let first = self.instantiate(first, 32)?;
        let second = self.instantiate(second, self.bits(first))?;
        let is_news = self.bits(first) == self.bits(second) && !self.same(first, second);
        is_news.then_some([first, second])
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

    /// Merges two classes of one width, by the named rule. Returns whether they were apart.
    pub fn equate(&mut self, first: Id, second: Id, rule: &str) -> bool {
        if self.same(first, second) {
            return false;
        }
        // Congruence goes from dwords to tuples; this is the other way.
        let [own, others] = [first, second].map(|value| self.graph[value].data.dwords.clone());
        let reason = self.graph.are_explanations_enabled().then(|| egg::Symbol::from(rule));
        for (first, second) in [(first, second)].into_iter().chain(own.into_iter().zip(others)) {
            match reason {
                Some(reason) => self.graph.union_trusted(first, second, reason),
                None => self.graph.union(first, second),
            };
        }
        true
    }

    /// Restores congruence after [`Values::equate`], and lets the lattices settle.
    pub fn rebuild(&mut self) {
        if !self.graph.clean {
            untimed(|| self.graph.rebuild());
        }
        self.producers.take();
    }

    /// Whether classes that cannot hold the same number have merged since this was last asked.
    pub fn take_contradiction(&mut self) -> bool {
        std::mem::take(&mut self.graph.analysis.is_contradicted)
    }
}
