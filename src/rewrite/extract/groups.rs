//! Rewrites that pay only together, as when many addresses come to share one base.
//!
//! Each register is priced at its *flow*: its own cost and its operands' flows, over the number of
//! its readers. A new value is priced likewise, first over the readers that it might get and then
//! over those that picked it. Roots whose picks depend on each other form a group, and each group
//! has one trial.

use std::rc::Rc;

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{RegId, Step, StepId};
use super::order::{Line, Place};
use super::select::{Pricing, Shape, Term};
use super::{Extractor, LEAST_GAIN, Root, is_gain};
use crate::analysis::values::{Id, Kind};
use crate::isa::Bank;

/// How far above a root the defs that it gives up are looked for.
const MAX_DEPTH: u32 = 3;

type Plan = (Root, Rc<Term>);

/// Calls `visit` once with each operand of a term, and with theirs.
fn each_operand<'t>(term: &'t Term, visit: &mut dyn FnMut(&'t Term)) {
    let (mut pending, mut seen) = (vec![term], Vec::new());
    while let Some(term) = pending.pop() {
        for operand in &term.operands {
            if !seen.contains(&(operand.class, operand.bank)) {
                seen.push((operand.class, operand.bank));
                visit(operand);
                pending.push(operand);
            }
        }
    }
}

fn is_new(term: &Term) -> bool {
    !matches!(term.shape, Shape::Number(_) | Shape::Held(_) | Shape::Move(_))
}

/// For each new value, the place that dominates all the roots that need it.
pub(super) fn shared_places(
    line: &Line<'_>,
    plans: &[Plan],
) -> FxHashMap<(Id, Bank), Option<Place>> {
    let mut places = FxHashMap::default();
    for (root, term) in plans.iter().filter(|_| plans.len() > 1) {
        let own = Place::gap(root.index);
        each_operand(term, &mut |operand| {
            let place: &mut Option<Place> =
                places.entry((operand.class, operand.bank)).or_insert(Some(own));
            *place = place.and_then(|other| line.above_both(other, own));
        });
    }
    places
}

impl Extractor<'_> {
    pub(super) fn try_groups(&mut self) {
        let flows = self.flows();
        let roots = (0..self.code.line.reachable).filter_map(|index| self.root(index));
        let roots: Vec<Root> = roots.filter(|&root| self.has_choice(root)).collect();
        let hopeful = self.survivors(self.plans(roots.into_iter(), &flows, None));
        let mut sharers: FxHashMap<(Id, Bank), f64> = FxHashMap::default();
        let mut counted = FxHashSet::default();
        for (_, term) in &hopeful {
            let mut count = |it: &Rc<Term>| *sharers.entry((it.class, it.bank)).or_default() += 1.0;
            term.operands.iter().for_each(&mut count);
            // A shared value reads its operands once, however many roots it serves.
            each_operand(term, &mut |reader| {
                if !reader.operands.is_empty() && counted.insert((reader.class, reader.bank)) {
                    reader.operands.iter().for_each(&mut count);
                }
            });
        }
        let plans = self.plans(hopeful.iter().map(|it| it.0), &flows, Some(&sharers));
        for mut group in self.groups(plans) {
            group.retain(|(root, term)| self.still_fits(*root, term));
            let best = if group.len() > 1 { self.best_placement(&group) } else { None };
            if let Some((change, placement)) = best.filter(|it| is_gain(it.0)) {
                group.iter().for_each(|(root, term)| {
                    self.record_term(*root, term, change, true, group.len())
                });
                self.replace(&group, &placement, true);
            }
        }
    }

    /// What a step costs, with its share of its operands.
    fn flow_into(&self, step: &Step, flows: &[f64]) -> f64 {
        let is_first = |&(at, reg): &(usize, RegId)| step.pieces().take(at).all(|it| it.reg != reg);
        let regs = step.pieces().map(|it| it.reg).enumerate().filter(is_first);
        self.code.time_of(step) + regs.map(|(_, reg)| flows[reg]).sum::<f64>()
    }

    /// By register.
    fn flows(&self) -> Vec<f64> {
        let (code, values) = (&self.code, &self.context.values);
        let mut flows = vec![0.0; code.registers.len()];
        for id in code.occupants.iter().flatten().copied() {
            let step = &code.steps[id];
            let mut readers = code.readers_of(id).count();
            let mut cost = step.results.iter().map(|&reg| code.holding_of(reg)).sum::<f64>();
            if !code.function()[step.origin].is_phi() {
                cost += if step.is_pure { self.flow_into(step, &flows) } else { 0.0 };
            } else if let Some(class) = values.operand(step.origin, 0) {
                // An induction variable costs its increment, which is then no reader to share with.
                let strides = |it: &Id| {
                    values.graph()[*it].nodes.iter().any(|it| matches!(it.kind, Kind::Stride(..)))
                };
                let nodes = values.graph()[class].nodes.iter();
                let mut sums =
                    nodes.filter(|it| values.is_plain_sum(it) && strides(&it.children[1]));
                if let Some(opcode) = sums.next().and_then(|sum| sum.kind.opcode()) {
                    cost += code.prices.of_opcode(opcode) * code.line.frequency(step.place);
                    readers = readers.saturating_sub(values.bits(class) as usize / 32);
                }
            }
            step.results.iter().for_each(|&reg| flows[reg] = cost / readers.max(1) as f64);
        }
        flows
    }

    /// The roots that have a term that costs less than their flow.
    fn plans(
        &self,
        roots: impl Iterator<Item = Root>,
        flows: &[f64],
        sharers: Option<&FxHashMap<(Id, Bank), f64>>,
    ) -> Vec<Plan> {
        let plan = |root: Root| {
            let now =
                self.flow_into(&self.code.steps[self.code.occupants[root.index as usize]?], flows);
            let best =
                self.options(root, &Pricing::Shared { flows, sharers }).into_iter().next()?;
            // Taking another register's value needs no company, and may cost too much for some.
            (best.cost < now - LEAST_GAIN && !matches!(best.shape, Shape::Held(_)))
                .then_some((root, best))
        };
        roots.filter_map(plan).collect()
    }

    /// Leaves out the roots that nothing reads once the plans below them are carried out.
    fn survivors(&self, mut plans: Vec<Plan>) -> Vec<Plan> {
        let code = &self.code;
        let (mut gone, mut held, mut kept) =
            (FxHashSet::default(), FxHashSet::default(), Vec::new());
        for (index, id) in code.occupants.iter().enumerate().rev() {
            let Some(id) = *id else { continue };
            let step = &code.steps[id];
            let plan = plans.pop_if(|(root, _)| root.index as usize == index);
            let dies = step.is_pure
                && code.readers_of(id).all(|reader| gone.contains(&reader))
                && !step.results.iter().any(|reg| held.contains(reg));
            if dies || plan.is_some() {
                gone.insert(id);
            }
            if let Some(plan) = plan.filter(|_| !dies) {
                each_operand(&plan.1, &mut |operand| {
                    if let Shape::Held(piece) = operand.shape {
                        held.insert(piece.reg);
                    }
                });
                kept.push(plan);
            }
        }
        kept.reverse();
        kept
    }

    fn groups(&self, plans: Vec<Plan>) -> Vec<Vec<Plan>> {
        let mut sets = UnionFind::<usize>::new(plans.len());
        let (mut by_value, mut by_def) = (FxHashMap::default(), FxHashMap::default());
        for (at, (root, term)) in plans.iter().enumerate() {
            let mut held = Vec::new();
            each_operand(term, &mut |operand| match operand.shape {
                Shape::Held(piece) => held.push(piece.reg),
                _ if is_new(operand) => {
                    _ = sets.union(*by_value.entry((operand.class, operand.bank)).or_insert(at), at)
                }
                _ => {}
            });
            for def in self.given_up(*root, &held) {
                sets.union(*by_def.entry(def).or_insert(at), at);
            }
        }
        let mut groups = vec![Vec::new(); plans.len()];
        plans.into_iter().enumerate().for_each(|(at, plan)| groups[sets.find_mut(at)].push(plan));
        groups.retain(|group| group.len() > 1);
        groups
    }

    /// The pure steps above a root that it would no longer need.
    fn given_up(&self, root: Root, held: &[RegId]) -> FxHashSet<StepId> {
        let (code, mut found) = (&self.code, FxHashSet::default());
        let mut pending = Vec::from_iter(code.occupants[root.index as usize].map(|id| (id, 0)));
        while let Some((id, depth)) = pending.pop() {
            for piece in code.steps[id].pieces().filter(|it| !held.contains(&it.reg)) {
                let def = code.registers[piece.reg].def.filter(|&def| code.steps[def].is_pure);
                let def =
                    def.filter(|&def| !code.steps[def].sources.is_empty() && found.insert(def));
                pending.extend(def.filter(|_| depth < MAX_DEPTH).map(|def| (def, depth + 1)));
            }
        }
        found
    }

    /// An earlier group may have removed the root, or a register that the term reads.
    fn still_fits(&self, root: Root, term: &Term) -> bool {
        let mut fits = self.root(root.index).is_some_and(|now| now.dword == root.dword);
        each_operand(term, &mut |operand| {
            if let Shape::Held(piece) = operand.shape {
                let def = self.code.def(piece.reg);
                fits &= def.is_some_and(|def| self.code.is_available(piece, def.place.after()));
            }
        });
        fits
    }
}
