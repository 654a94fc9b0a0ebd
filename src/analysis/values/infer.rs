//! Starts the lattices from the function: its assumptions, and what holds through its loops.
//!
//! An e-graph's analysis only ever learns, so it cannot guess that a PHI keeps its low bits and then
//! check the guess. This does. Each pass evaluates the definitions in order, taking each loop's PHIs
//! to be what came in so far, and then joins what came back around the loop. When nothing changes,
//! the guesses are inductive, and become the first knowledge of their classes.

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::{Bounds, Kind, Node};
use super::transfer::Transfer;
use super::{Known, Values, assumptions};
use crate::analysis::Structure;
use crate::mir::{Inst, Layout};

/// After so many passes, a guess that still changes is widened; after so many, all are given up.
const EXACT_PASSES: u32 = 2;
const MAX_PASSES: u32 = 10;

struct Inference<'i> {
    values: &'i Values,
    layout: &'i Layout<'i>,
    structure: &'i Structure,
    /// By the class of a dword: what is assumed, and what this pass has found.
    assumed: Vec<Bounds>,
    found: Vec<Bounds>,
    /// For each dword of each PHI, what has come around its loop.
    guesses: FxHashMap<(Inst, usize), Bounds>,
}

fn join(first: Bounds, second: Bounds) -> Bounds {
    let is_uniform = first.is_uniform && second.is_uniform;
    Bounds { known: first.known.join(second.known), is_uniform }
}

impl Values {
    /// Does nothing the second time.
    pub fn infer(&mut self, layout: &Layout<'_>, structure: &Structure) {
        if self.graph.analysis.transfer.is_some() {
            return;
        }
        let mut transfer = Transfer::new(layout.function.target());
        let mut assumed = vec![Bounds::any(32); self.graph.nodes().len()];
        for class in self.graph.classes().filter(|class| class.data.constant.is_some()) {
            assumed[usize::from(class.id)] = class.data.bounds;
        }
        assumptions::each(self, layout, &mut |value, bounds| {
            narrow(&mut assumed[usize::from(self.class(value))], bounds);
        });
        let (found, guesses) = Default::default();
        let found = Inference { values: self, layout, structure, assumed, found, guesses }
            .run(&mut transfer);
        self.graph.analysis.transfer = Some(transfer);
        self.graph.analysis.folds = self.mode.has_identities;
        let mut classes: Vec<Id> = self.graph.classes().map(|class| class.id).collect();
        classes.sort_unstable();
        for class in classes {
            let (mut data, bounds) = (self.graph[class].data.clone(), found[usize::from(class)]);
            if data.bits == 32 && (bounds != Bounds::any(32)) {
                narrow(&mut data.bounds, bounds);
                self.graph.set_analysis_data(class, data);
            }
        }
        self.rebuild();
        // Code that breaks its own promises, or that never runs, is no rule's fault.
        self.take_contradiction();
    }
}

fn narrow(bounds: &mut Bounds, other: Bounds) {
    let met = bounds.meet(other);
    if !met.known.is_contradictory() {
        *bounds = met;
    }
}

impl Inference<'_> {
    fn run(mut self, transfer: &mut Transfer) -> Vec<Bounds> {
        for pass in 0.. {
            self.found.clone_from(&self.assumed);
            for (inst, node, value) in &self.values.definitions {
                match node {
                    Some(node) => self.evaluate(node, *value, transfer),
                    None => self.enter(*inst, *value),
                }
            }
            if !self.go_around(pass) {
                tracing::debug!(passes = pass + 1, "inferred bounds");
                break;
            }
        }
        self.found
    }

    fn read_dword(&self, dword: Id) -> Bounds {
        let class = &self.values.graph[dword];
        let mut bounds = self.found[usize::from(class.id)];
        if let Some(exit) = class.nodes.iter().find(|node| matches!(node.kind, Kind::Exit(_))) {
            let inner = self.found[usize::from(self.values.class(exit.children[0]))];
            narrow(&mut bounds, Bounds { is_uniform: false, ..inner });
        }
        bounds
    }

    fn read(&self, value: Id) -> Bounds {
        Bounds::of_dwords(self.values.dwords(value).into_iter().map(|it| self.read_dword(it)))
    }

    fn learn(&mut self, dword: Id, bounds: Bounds) {
        narrow(&mut self.found[usize::from(self.values.class(dword))], bounds);
    }

    fn evaluate(&mut self, node: &Node, value: Id, transfer: &mut Transfer) {
        let Kind::Floating(opcode, dwords) = node.kind else { return };
        let children: SmallVec<[Bounds; 8]> =
            node.children.iter().map(|&it| self.read(it)).collect();
        let bounds = transfer.apply(opcode, &children, 32 * u32::from(dwords));
        for (dword, at) in self.values.dwords(value).into_iter().zip(0..) {
            self.learn(dword, bounds.dword(at));
        }
    }

    /// The join of one dword of the inputs that come around a loop, or of those that do not.
    fn inputs(&self, phi: Inst, at: usize, around: bool) -> Option<Bounds> {
        let inst = &self.layout.function[phi];
        let block = inst.block()?;
        let inputs = inst.phi_inputs().zip((1..).step_by(2));
        let wanted =
            inputs.filter(|((_, from), _)| self.layout.cfg().dominates(block, *from) == around);
        let read = |(_, index)| {
            let dword = self
                .values
                .operand(phi, index)
                .and_then(|it| self.values.dwords(it).get(at).copied());
            dword.map_or(Bounds::any(32), |dword| self.read_dword(dword))
        };
        wanted.map(read).reduce(join)
    }

    fn enter(&mut self, phi: Inst, value: Id) {
        let inst = &self.layout.function[phi];
        // Lanes that came different ways hold different inputs. At a loop's header with one way in
        // and one way around, all lanes have come the same way.
        let cfg = self.layout.cfg();
        let around = |&(_, from): &(_, _)| inst.block().is_some_and(|it| cfg.dominates(it, from));
        let is_simple_header =
            inst.phi_inputs().count() == 2 && inst.phi_inputs().filter(around).count() == 1;
        let is_together =
            self.structure.is_structured && (is_simple_header || !self.structure.has_divergence());
        for (at, dword) in self.values.dwords(value).into_iter().enumerate() {
            let entering = self.inputs(phi, at, false).unwrap_or(Bounds::any(32));
            let mut bounds =
                self.guesses.get(&(phi, at)).map_or(entering, |&it| join(entering, it));
            bounds.is_uniform &= is_together;
            if inst.phi_inputs().any(|input| around(&input)) {
                self.guesses.insert((phi, at), bounds);
            }
            self.learn(dword, bounds);
        }
    }

    /// Weakens each guess by what came around its loop. Returns whether any changed.
    fn go_around(&mut self, pass: u32) -> bool {
        let mut guesses = std::mem::take(&mut self.guesses);
        let mut changed = false;
        for (&(phi, at), guess) in &mut guesses {
            let mut next = self.inputs(phi, at, true).map_or(*guess, |it| join(*guess, it));
            if pass >= MAX_PASSES {
                next = Bounds::any(32);
            } else if pass >= EXACT_PASSES && next.known != guess.known {
                next.known = Known::widen(guess.known, next.known);
            }
            changed |= std::mem::replace(guess, next) != next;
        }
        self.guesses = guesses;
        changed
    }
}
