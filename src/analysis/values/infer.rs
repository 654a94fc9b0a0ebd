//! Starts the lattices from the function: its assumptions, and what holds through its loops.
//!
//! An e-graph's analysis only ever learns, so it cannot guess that a PHI keeps its low bits and then
//! check the guess. This does. Each pass evaluates the definitions in order, taking each loop's PHIs
//! to be what came in so far, and then joins what came back around the loop. When nothing changes,
//! the guesses are inductive, and become the first knowledge of their classes.

use std::ops::Range;

use egg::{Analysis, Id};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::{Bounds, Kind, Lattices, Node};
use super::transfer::Transfer;
use super::{Dwords, Known, Values, assumptions};
use crate::analysis::Structure;
use crate::isa::Opcode;
use crate::mir::{Inst, Layout};

/// After so many passes, a guess that still changes is widened; after so many, all are given up.
const EXACT_PASSES: u32 = 2;
const MAX_PASSES: u32 = 10;

/// The classes of a value's first two dwords, as indexes.
type Halves = (u32, Option<u32>);

/// A definition with its classes looked up, as every pass reads them.
enum Definition {
    Operation {
        /// Its place among the definitions of [`Values`].
        origin: usize,
        opcode: Opcode,
        bits: u32,
        operands: Range<usize>,
        result: Halves,
        /// By its `nsw`, the result is not negative unless an operand is.
        keeps_sign: bool,
    },
    /// One dword of a PHI, with the inputs that enter its loop and those that come around it.
    Phi { result: u32, entering: Range<usize>, around: Range<usize>, is_together: bool },
}

struct Inference {
    definitions: Vec<Definition>,
    operands: Vec<Halves>,
    /// By class: the one inside a divergent loop whose last value it holds.
    exits: Vec<Option<u32>>,
    /// By the class of a dword: what is assumed, and what this pass has found.
    assumed: Vec<Bounds>,
    found: Vec<Bounds>,
    /// By the definition of a loop's PHI, what has come around the loop.
    guesses: FxHashMap<usize, Bounds>,
    /// What this pass has found of 64-bit results, which is more than their dwords say.
    wide: Vec<(usize, Bounds)>,
}

fn join(first: Bounds, second: Bounds) -> Bounds {
    let is_uniform = first.is_uniform && second.is_uniform;
    Bounds { known: first.known.join(second.known), is_uniform }
}

fn index(id: Id) -> u32 {
    usize::from(id) as u32
}

impl Values {
    /// Does nothing the second time.
    pub fn infer(&mut self, layout: &Layout<'_>, structure: &Structure) {
        if self.graph.analysis.transfer.is_some() {
            return;
        }
        let mut transfer = Transfer::new(layout.function.target());
        let mut inference = Inference::new(self, layout, structure);
        inference.run(&mut transfer);
        self.graph.analysis.transfer = Some(transfer);
        self.graph.analysis.folds = self.mode.has_identities;
        // Every definition has been evaluated, so nothing needs to flow on to the parents.
        let mut learned = Vec::new();
        for class in self.graph.classes().filter(|class| class.data.bits >= 32) {
            let bounds = match &class.data.dwords[..] {
                [] if class.data.bits == 32 => inference.read_dword(index(class.id)),
                [] => Bounds { known: Known::any(64), ..inference.read_dword(index(class.id)) },
                dwords => Bounds::of_dwords(
                    dwords.iter().map(|&it| inference.read_dword(index(self.class(it)))),
                ),
            };
            learned.extend((bounds != class.data.bounds).then_some((class.id, bounds)));
        }
        learned.sort_unstable_by_key(|it| it.0);
        for &(class, bounds) in &learned {
            narrow(&mut self.graph[class].data.bounds, bounds);
        }
        for &(at, bounds) in &inference.wide {
            narrow(&mut self.graph[self.definitions[at].2].data.bounds, bounds);
        }
        learned.retain(|(_, bounds)| bounds.known.constant().is_some());
        learned.into_iter().for_each(|(class, _)| Lattices::modify(&mut self.graph, class));
        self.rebuild();
        // Code that breaks its own promises, or that never runs, is no rule's fault.
        self.take_contradiction();
    }

    fn halves(&self, value: Id) -> Halves {
        let class = &self.graph[value];
        match class.data.dwords[..] {
            [low, high, ..] => (index(self.class(low)), Some(index(self.class(high)))),
            _ => (index(class.id), None),
        }
    }
}

fn narrow(bounds: &mut Bounds, other: Bounds) {
    let met = bounds.meet(other);
    if !met.known.is_contradictory() {
        *bounds = met;
    }
}

impl Inference {
    fn new(values: &Values, layout: &Layout<'_>, structure: &Structure) -> Inference {
        // One more class stands for a PHI's input that has no such dword.
        let count = values.graph.nodes().len() + 1;
        let (mut assumed, mut exits) = (vec![Bounds::any(32); count], vec![None; count]);
        for (&number, &id) in &values.numbers {
            let known = Known::exactly(number as u64, 32);
            assumed[usize::from(values.class(id))] = Bounds { known, is_uniform: true };
        }
        for (id, node) in values.graph.nodes().iter().enumerate() {
            if matches!(node.kind, Kind::Exit(_)) {
                exits[usize::from(values.class(id.into()))] =
                    Some(index(values.class(node.children[0])));
            }
        }
        assumptions::each(values, layout, &mut |value, bounds| {
            narrow(&mut assumed[usize::from(values.class(value))], bounds);
        });
        let (definitions, operands, found, guesses, wide) = Default::default();
        let mut inference =
            Inference { definitions, operands, exits, assumed, found, guesses, wide };
        for (origin, (inst, node, value)) in values.definitions.iter().enumerate() {
            match node {
                Some(Node { kind: Kind::Floating(opcode, dwords), children }) => {
                    let keeps_sign = layout.function[*inst].has_flag("nsw")
                        && opcode.keeps_sign()
                        && values.keeps_promises(layout, *inst);
                    let operands = inference.list(children.iter().map(|&it| values.halves(it)));
                    inference.definitions.push(Definition::Operation {
                        origin,
                        opcode: *opcode,
                        bits: 32 * u32::from(*dwords),
                        operands,
                        result: values.halves(*value),
                        keeps_sign,
                    });
                }
                Some(_) => {}
                None => inference.add_phi(values, layout, structure, *inst, *value),
            }
        }
        inference
    }

    fn list(&mut self, operands: impl Iterator<Item = Halves>) -> Range<usize> {
        let start = self.operands.len();
        self.operands.extend(operands);
        start..self.operands.len()
    }

    fn add_phi(
        &mut self,
        values: &Values,
        layout: &Layout<'_>,
        structure: &Structure,
        phi: Inst,
        value: Id,
    ) {
        let (inst, unknown) = (&layout.function[phi], self.assumed.len() as u32 - 1);
        let input = |((_, from), index)| {
            let is_around = inst.block().is_some_and(|it| layout.cfg().dominates(it, from));
            (is_around, values.operand(phi, index).map(|it| values.dwords(it)).unwrap_or_default())
        };
        let inputs: Vec<(bool, Dwords)> =
            inst.phi_inputs().zip((1..).step_by(2)).map(input).collect();
        // Lanes that came different ways hold different inputs. At a loop's header with one way in
        // and one way around, all lanes have come the same way.
        let is_simple_header = matches!(&inputs[..], [first, second] if first.0 != second.0);
        let is_together =
            structure.is_structured && (is_simple_header || !structure.has_divergence());
        for (at, dword) in values.dwords(value).into_iter().enumerate() {
            let [entering, around] = [false, true].map(|is_around| {
                let own = inputs.iter().filter(|it| it.0 == is_around);
                self.list(own.map(|it| (it.1.get(at).map_or(unknown, |&it| index(it)), None)))
            });
            let result = index(values.class(dword));
            self.definitions.push(Definition::Phi { result, entering, around, is_together });
        }
    }

    fn run(&mut self, transfer: &mut Transfer) {
        let definitions = std::mem::take(&mut self.definitions);
        for pass in 0.. {
            self.found.clone_from(&self.assumed);
            self.wide.clear();
            for (at, definition) in definitions.iter().enumerate() {
                self.evaluate(at, definition, transfer);
            }
            if !self.go_around(&definitions, pass) {
                tracing::debug!(passes = pass + 1, "inferred bounds");
                break;
            }
        }
    }

    fn read_dword(&self, class: u32) -> Bounds {
        let mut bounds = self.found[class as usize];
        if let Some(inner) = self.exits[class as usize] {
            narrow(&mut bounds, Bounds { is_uniform: false, ..self.found[inner as usize] });
        }
        bounds
    }

    fn read(&self, (low, high): Halves) -> Bounds {
        Bounds::of_dwords([low].into_iter().chain(high).map(|it| self.read_dword(it)))
    }

    fn join_of(&self, inputs: &Range<usize>) -> Option<Bounds> {
        self.operands[inputs.clone()].iter().map(|&it| self.read(it)).reduce(join)
    }

    fn learn(&mut self, class: u32, bounds: Bounds) {
        narrow(&mut self.found[class as usize], bounds);
    }

    fn evaluate(&mut self, at: usize, definition: &Definition, transfer: &mut Transfer) {
        match *definition {
            Definition::Operation { origin, opcode, bits, ref operands, result, keeps_sign } => {
                let operands: SmallVec<[Bounds; 10]> =
                    self.operands[operands.clone()].iter().map(|&it| self.read(it)).collect();
                let mut bounds = transfer.apply(opcode, &operands, bits);
                let positive = Known::between(0, i32::MAX as u64, 32);
                if keeps_sign && operands.iter().all(|it| it.known.max <= positive.max) {
                    narrow(&mut bounds, Bounds { known: positive, is_uniform: false });
                }
                if bounds == Bounds::any(bits) {
                    return;
                }
                let (low, high) = result;
                match high {
                    Some(high) => {
                        self.learn(low, bounds.dword(0));
                        self.learn(high, bounds.dword(1));
                        self.wide.push((origin, bounds));
                    }
                    None if bits == 32 => self.learn(low, bounds),
                    None => self.learn(low, Bounds { known: Known::any(32), ..bounds }),
                }
            }
            Definition::Phi { result, ref entering, ref around, is_together } => {
                let entering = self.join_of(entering).unwrap_or(Bounds::any(32));
                let mut bounds = self.guesses.get(&at).map_or(entering, |&it| join(entering, it));
                bounds.is_uniform &= is_together;
                if !around.is_empty() {
                    self.guesses.insert(at, bounds);
                }
                self.learn(result, bounds);
            }
        }
    }

    /// Weakens each guess by what came around its loop. Returns whether any changed.
    fn go_around(&mut self, definitions: &[Definition], pass: u32) -> bool {
        let mut guesses = std::mem::take(&mut self.guesses);
        let mut changed = false;
        for (&at, guess) in &mut guesses {
            let Definition::Phi { around, .. } = &definitions[at] else { continue };
            let mut next = self.join_of(around).map_or(*guess, |it| join(*guess, it));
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
