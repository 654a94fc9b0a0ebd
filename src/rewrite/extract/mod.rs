//! Extraction and placement: from the saturated e-graph to the cheapest program that it can find.
//!
//! egg's own extractor charges a shared node once for each use, and knows neither places nor
//! registers. This one starts from the input and improves it, as technology mappers do. Each *trial*
//! edits the [`Code`], removes what that leaves dead, and reads off the exact change in cost: time,
//! and registers across all blocks (`prices`). A trial that gains nothing is taken back, so a tie
//! keeps the input and the result never costs more.
//!
//! 1. What nothing needs goes, cycles of PHIs included.
//! 2. Each root picks its best term (`select`) as if all others were to share with it. Roots that
//!    share a new value, or give up the same old one, are tried together, since none may pay alone.
//! 3. Each root tries its best terms alone. Taking another register's value is one of them.
//! 4. An operation leaves a loop, or sinks to its readers, or is recomputed at them.
//!
//! Candidates with several roots are admitted by trials on the same code (`candidates`).

mod candidates;
mod code;
mod context;
mod decision;
mod elaborate;
mod groups;
mod motion;
mod order;
mod pressure;
mod prices;
mod select;
mod write;

use std::rc::Rc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use wavelog_grammar::{Diagnostic, Span};

pub(super) use code::Code;
use code::{Form, HORIZON, RegId, StepId};
use context::Context;
pub use decision::{Action, Decision};
use elaborate::Placement;
pub(super) use prices::{ACCESS_PRICE, Prices, is_copy};
use select::{Pricing, Selector, Shape, Term};

use super::Saturation;
use crate::analysis::values::{Id, Kind, Node};
use crate::analysis::{Facts, words};
use crate::isa::{Bank, Basics};
use crate::mir::{Function, Inst};

/// A smaller gain is a tie.
const LEAST_GAIN: f64 = 0.02;
/// How many of a root's terms get a trial of their own.
const MAX_TRIALS: usize = 3;

/// An instruction of the input that may take another form.
#[derive(Clone, Copy)]
struct Root {
    inst: Inst,
    index: u32,
    class: Id,
    bank: Bank,
    /// The one dword of a wider result that is read, which `class` is then.
    dword: Option<u8>,
}

struct Extractor<'e> {
    code: Code<'e>,
    context: &'e Context<'e>,
    /// Whether losing a register is a cost.
    counts_registers: bool,
    /// The instructions of the input whose losing forms are wanted too.
    asked: &'e [Span],
    kept: FxHashSet<Inst>,
    changed: bool,
    /// Empty unless the graph explains.
    decisions: Vec<Decision>,
}

pub(super) struct Extraction {
    /// `None` if the input is the cheapest.
    pub function: Option<Function>,
    pub decisions: Vec<Decision>,
}

pub(super) fn extract<'e>(
    facts: &'e Facts<'e>,
    saturation: &'e Saturation,
    counts_registers: bool,
    asked: &'e [Span],
) -> Result<Extraction, Diagnostic> {
    let _timed = tracing::info_span!("extract").entered();
    let kept: FxHashSet<Inst> =
        facts.rows("must_keep")?.iter().map(|row| words::inst_of(row[0])).collect();
    let mut code = Code::new(facts);
    code.steps.iter_mut().filter(|it| kept.contains(&it.origin)).for_each(|it| it.is_pure = false);
    let context = Context::new(&code, saturation);
    let mut extractor = Extractor {
        code,
        context: &context,
        counts_registers,
        asked,
        kept,
        changed: false,
        decisions: Vec::new(),
    };
    extractor.remove_dead();
    extractor.reprice();
    extractor.try_groups();
    extractor.reprice();
    for index in 0..extractor.code.line.reachable {
        extractor.try_alone(index);
    }
    extractor.move_code();
    let Extractor { code, changed, mut decisions, kept, .. } = extractor;
    let function = if changed { write::write(&code, &context, &kept) } else { None };
    debug_assert_eq!(function.is_some(), changed, "every step can be written");
    drop(context);
    decisions.iter_mut().for_each(|decision| decision.find_rules(facts));
    Ok(Extraction { function, decisions })
}

impl<'e> Extractor<'e> {
    fn remove_dead(&mut self) {
        let dead = self.code.remove_dead();
        self.changed = self.code.is_live.contains(&false);
        for id in dead {
            let step = &self.code.steps[id];
            self.record_motion(step.origin, Action::Removed, -self.code.time_of(step));
        }
    }

    fn reprice(&mut self) {
        self.code.begin();
        if self.counts_registers {
            self.code.prices.price_registers(&self.code.profile);
        }
    }

    /// Runs an edit, and returns the change in cost if it fits. It stands only if it gains, and
    /// `may_keep`.
    fn trial(
        &mut self,
        may_keep: bool,
        edit: impl FnOnce(&mut Code<'e>) -> Option<()>,
    ) -> Option<f64> {
        let mark = self.code.begin();
        let change = edit(&mut self.code).map(|()| {
            self.code.sweep();
            let (time, registers) = self.code.change(&mark);
            if self.counts_registers { time + registers } else { time }
        });
        if may_keep && change.is_some_and(is_gain) {
            self.changed = true;
        } else {
            self.code.undo(&mark);
        }
        change
    }

    fn root(&self, index: u32) -> Option<Root> {
        let (code, values) = (&self.code, &self.context.values);
        let step = &code.steps[code.occupants[index as usize]?];
        let inst = Some(step.origin).filter(|inst| !self.kept.contains(inst))?;
        if let Some(&class) = self.context.saturation.accesses.get(&inst) {
            let class = values.class(class);
            let root = Root { inst, index, class, bank: Bank::Other, dword: None };
            return (values.graph()[class].nodes.len() > 1).then_some(root);
        }
        let (reg, facts) = (*step.results.first()?, code.line.facts);
        let is_pair = facts.function()[inst].opcode == Some(Basics::get().tuple)
            && code.whole(reg).dwords == 2
            && !facts.structure().is_rejoining(inst);
        let (bank, register) = (code.bank(reg), &code.registers[reg]);
        if !(values.is_floating(inst) || is_pair)
            || ![Bank::Sgpr, Bank::Vgpr].contains(&bank)
            || self.context.escaping.contains(&reg)
        {
            return None;
        }
        let whole = values.class(values.operand(inst, 0)?);
        let computes = |node: &Node| matches!(node.kind, Kind::Floating(..));
        if is_pair && !values.graph()[whole].nodes.iter().any(computes) {
            return None;
        }
        let dword = match values.dwords(whole).len() {
            2 => [0u8, 1]
                .into_iter()
                .find(|at| register.readers.iter().all(|it| it.lanes == 1 << at)),
            _ => None,
        };
        let class = dword.map_or(whole, |at| values.dwords(whole)[usize::from(at)]);
        Some(Root { inst, index, class, bank, dword })
    }

    /// Whether there is anything to choose: most classes have one node, or that and its twin.
    fn has_choice(&self, root: Root) -> bool {
        let values = &self.context.values;
        // A value's own dwords are no other way to it.
        let is_own_part = |&dword: &Id| {
            matches!(&values.graph()[dword].nodes[..], [node] if matches!(node.kind, Kind::Output(_))
                && values.same(node.children[0], root.class))
        };
        let is_way =
            |node: &&Node| node.kind != Kind::Tuple || !node.children.iter().all(is_own_part);
        let nodes: SmallVec<[&Node; 4]> =
            values.graph()[root.class].nodes.iter().filter(is_way).take(3).collect();
        let is_scalar =
            |&child: &Id| values.bounds(child).is_uniform && values.constant(child).is_none();
        let is_twin = |node: &&Node| {
            node.kind == nodes[0].kind
                && node.children.iter().all(|it| nodes[0].children.contains(it))
        };
        !nodes.iter().all(is_twin)
            || nodes.len() > 2
            || root.bank == Bank::Vgpr && nodes.iter().any(|it| it.children.iter().any(is_scalar))
            || self
                .context
                .holders(&self.code, root.class, order::Place::own(root.index))
                .next()
                .is_some()
    }

    /// The terms for a root other than the one that it has, cheapest first.
    fn options(&self, root: Root, pricing: &Pricing<'_>) -> Vec<Rc<Term>> {
        let Some(id) = self.code.occupants[root.index as usize] else { return Vec::new() };
        let step = &self.code.steps[id];
        let mut options =
            Selector::new(&self.code, self.context, pricing, step).options(root.class, root.bank);
        let own = match step.form {
            Form::Operation(opcode) | Form::Access(opcode) => Some(opcode),
            _ => match self.context.values.floating(root.inst) {
                Some((node, _)) => node.kind.opcode(),
                None => self.code.function()[root.inst].opcode,
            },
        };
        let is_read = |term: &Rc<Term>| match term.shape {
            Shape::Held(piece) => step.pieces().any(|own| own == piece),
            _ => matches!(term.shape, Shape::Number(_)),
        };
        options.retain(|term| {
            let opcode = match &term.shape {
                Shape::Operation(node, _) => node.kind.opcode(),
                Shape::Tuple => Some(Basics::get().tuple),
                _ => None,
            };
            let registers =
                term.operands.iter().filter(|it| matches!(it.shape, Shape::Held(_))).count();
            opcode != own
                || !term.operands.iter().all(is_read)
                || registers != step.pieces().count()
        });
        options
    }

    /// What would die with a step: each register, with the cost of all that only it needs. The
    /// step's own cost comes second.
    fn cone(&self, root: StepId) -> (Vec<(RegId, f64)>, f64) {
        let code = &self.code;
        let mut members = vec![root];
        let mut next = 0;
        while let Some(&member) = members.get(next).filter(|_| members.len() < HORIZON) {
            for def in code.steps[member].pieces().filter_map(|it| code.registers[it.reg].def) {
                if code.steps[def].is_pure
                    && !members.contains(&def)
                    && code.readers_of(def).all(|reader| members.contains(&reader))
                {
                    members.push(def);
                }
            }
            next += 1;
        }
        let (mut cone, mut whole): (Vec<(RegId, f64)>, f64) = (Vec::new(), 0.0);
        for &member in members.iter().rev() {
            let step = &code.steps[member];
            let held =
                step.results.iter().filter(|_| member != root).map(|&reg| code.holding_of(reg));
            let own = code.time_of(step) + held.sum::<f64>();
            whole += own;
            let below = cone.iter().filter(|it| step.pieces().any(|piece| piece.reg == it.0));
            let cost = (own + below.map(|it| it.1).sum::<f64>()).min(whole);
            cone.extend(step.results.iter().map(|&reg| (reg, cost)));
        }
        (cone, whole)
    }

    fn try_alone(&mut self, index: u32) {
        let Some(root) = self.root(index).filter(|&root| self.has_choice(root)) else { return };
        let Some(id) = self.code.occupants[index as usize] else { return };
        let (cone, freed) = self.cone(id);
        let options = self.options(root, &Pricing::Alone(&cone));
        // The estimate does not see a cycle that dies, nor a register that is held for less long.
        let may_surprise = root.bank == Bank::Other || self.code.prices.is_crowded();
        let is_promising = |term: &Term| {
            term.cost < freed - LEAST_GAIN || may_surprise && term.cost < 2.0 * freed + 1.0
        };
        let is_asked = self.is_asked(root.inst);
        let mut tried = Vec::new();
        for (rank, term) in options.into_iter().enumerate() {
            let competes = rank < MAX_TRIALS && is_promising(&term);
            if competes || is_asked {
                tried.extend(
                    self.best_placement(&[(root, term.clone())]).map(|it| (it, term, competes)),
                );
            }
        }
        let best = (0..tried.len())
            .filter(|&at| tried[at].2)
            .min_by(|&a, &b| tried[a].0.0.total_cmp(&tried[b].0.0));
        let best = best.filter(|&at| is_gain(tried[at].0.0));
        for (at, ((change, _), term, _)) in tried.iter().enumerate() {
            if Some(at) == best || is_asked {
                self.record_term(root, term, *change, Some(at) == best, 1);
            }
        }
        if let Some(((_, placement), term, _)) = best.map(|at| tried.swap_remove(at)) {
            self.replace(&[(root, term)], &placement, true);
        }
    }

    fn replace(
        &mut self,
        plans: &[(Root, Rc<Term>)],
        placement: &Placement,
        may_keep: bool,
    ) -> Option<f64> {
        let context = self.context;
        let change = self.trial(may_keep, |code| {
            plans.iter().try_for_each(|(root, term)| {
                elaborate::replace(code, context, placement, (root.index, root.dword), term)
            })
        });
        if may_keep {
            let line = self.code.function().line_of(plans[0].0.inst);
            tracing::debug!(line, roots = plans.len(), change, "takes another form");
        }
        change
    }

    /// Hoisting saves time and holds registers, so in a loop both ways are tried.
    fn best_placement(&mut self, plans: &[(Root, Rc<Term>)]) -> Option<(f64, Placement)> {
        let line = &self.code.line;
        let is_in_loop = plans.iter().any(|it| line.frequency(order::Place::own(it.0.index)) > 1.0);
        let shared = groups::shared_places(line, plans);
        let mut best: Option<(f64, Placement)> = None;
        for hoists in [false, true].into_iter().filter(|&hoists| is_in_loop || !hoists) {
            let placement = Placement { hoists, shared: shared.clone() };
            match self.replace(plans, &placement, false) {
                Some(change) if best.as_ref().is_none_or(|it| change < it.0) => {
                    best = Some((change, placement))
                }
                _ => {}
            }
        }
        best
    }
}

fn is_gain(change: f64) -> bool {
    change < -LEAST_GAIN
}
