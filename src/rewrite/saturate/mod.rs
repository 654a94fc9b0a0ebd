//! Equality saturation: adds every form that a pass's identities give to the e-graph.
//!
//! An identity is a rewrite with one root that speaks only of values (`template`). egg matches its
//! tree (`pattern`), the evaluator solves its guards, and its right side joins the matched class
//! (`instantiate`). Nothing is replaced, so rules that do not pay alone build on each other, and
//! their order does not matter. Extraction then picks among the forms.
//!
//! The loop is not egg's `Runner`, whose appliers must own all that they read: guards call the same
//! tables and builtins as any rule, and those read this graph.
//!
//! Invariants:
//! - Every limit counts nodes, matches or iterations, so a result repeats on any machine.
//! - Each iteration searches one clean graph, and only then adds to it.

mod changes;
mod instantiate;
mod pattern;
mod template;

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::ops::ControlFlow;

use egg::{ENodeOrVar, Language, Searcher, Subst};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{PassId, Variables};

use crate::analysis::values::{Graph, Id, Kind, Node, Values};
use crate::analysis::{Facts, words};
use crate::datalog::Bindings;
use crate::isa::{Opcode, Target};
use crate::mir::Inst;
use changes::Changes;
use instantiate::Instantiation;
use pattern::Variant;
use template::Template;

const MAX_ITERATIONS: usize = 10;
/// The graph may grow by this many nodes, and by this many more for each that it starts with.
const MAX_NEW_NODES: (usize, usize) = (4000, 3);
/// A pattern may match this often in one iteration, and once more for each node at the start. Past
/// that it sits out an iteration, and comes back with twice the allowance.
const MAX_MATCHES: usize = 1000;

pub(super) struct Identity {
    /// Its index among the program's rewrites.
    pub rewrite: usize,
    template: Template,
    variables: Variables,
    variants: Vec<Variant>,
}

/// The rewrites of a pass that egg can match in this function.
pub(super) fn identities(facts: &Facts<'_>, pass: PassId) -> Vec<Identity> {
    let program = &facts.rules().program;
    let mut rewrites: Vec<_> = program.rewrites.iter().enumerate().collect();
    rewrites.retain(|(_, rewrite)| rewrite.pass == pass);
    rewrites.sort_by_key(|(_, rewrite)| &rewrite.name);
    let compile = |(rewrite, own)| {
        let template = Template::of(program, own)?;
        let variants = pattern::variants(facts, &template)?;
        Some(Identity { rewrite, variables: template.variables.clone().into(), template, variants })
    };
    let mut identities: Vec<Identity> = rewrites.into_iter().filter_map(compile).collect();
    identities.retain(|_| facts.structure().is_structured);
    identities
}

/// What each opcode is in the e-graph, if this CPU has it.
#[derive(Default)]
struct Kinds(RefCell<FxHashMap<Opcode, Option<Kind>>>);

impl Kinds {
    fn of(&self, target: &Target, opcode: Opcode) -> Option<Kind> {
        let find = || target.encoding(opcode).and(pattern::kind_of(target, opcode));
        *self.0.borrow_mut().entry(opcode).or_insert_with(find)
    }
}

/// The limit at which saturation stopped short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Iterations(usize),
    Nodes(usize),
}

#[derive(Default)]
pub struct Saturation {
    pub limit: Option<Limit>,
    /// The class of each load and store that rules may give another form.
    pub accesses: FxHashMap<Inst, Id>,
    /// The nodes whose rules state their cost.
    pub(super) stated_costs: Vec<(Node, i64)>,
}

/// How far a pattern has had to back off.
#[derive(Clone, Copy, Default)]
struct Backoff {
    times: u32,
    until: usize,
}

struct Saturator<'s> {
    facts: &'s Facts<'s>,
    kinds: Kinds,
    /// Each match that has been tried, with what was known of its values then.
    tried: FxHashSet<u64>,
    outcome: Saturation,
}

/// Saturates the graph of facts that are not fixed yet, and fixes them.
pub(super) fn saturate(
    facts: &Facts<'_>,
    identities: &[Identity],
) -> Result<Saturation, Diagnostic> {
    let _span = tracing::info_span!("saturate").entered();
    facts.host().check()?;
    let mut saturator = Saturator {
        facts,
        kinds: Kinds::default(),
        tried: FxHashSet::default(),
        outcome: Saturation::default(),
    };
    saturator.add_accesses(identities);
    facts.host().values_mut().infer(facts.layout(), facts.structure());
    saturator.run(identities)?;
    let mut values = facts.host().values_mut();
    if !values.graph().clean {
        values.rebuild();
    }
    values.fix();
    Ok(saturator.outcome)
}

impl Saturator<'_> {
    fn add_accesses(&mut self, identities: &[Identity]) {
        let variants = identities.iter().flat_map(|identity| &identity.variants);
        let roots: FxHashSet<Kind> = variants.filter_map(|it| it.kinds().next_back()).collect();
        let (function, mut values) = (self.facts.function(), self.facts.host().values_mut());
        for id in self.facts.layout().code() {
            let inst = &function[id];
            let Some(opcode) = inst.opcode.filter(|&it| roots.contains(&Kind::Access(it))) else {
                continue;
            };
            // An implicit operand of its own says something of the form that it has now.
            let is_plain = inst
                .regs()
                .all(|it| it.reg.as_virtual().is_none() == it.implicit && !it.undef)
                && inst.regs().all(|it| it.implicit || function.bits(it) >= 32)
                && inst.operands.len() >= opcode.info().operands.len()
                && inst.operands.iter().all(|it| it.as_reg().is_some() || it.as_imm().is_some());
            if is_plain && !self.facts.structure().is_rejoining(id) {
                self.outcome.accesses.extend(values.add_access(id, inst).map(|class| (id, class)));
            }
        }
    }

    fn size(&self) -> usize {
        self.facts.host().values().graph().nodes().len()
    }

    fn run(&mut self, identities: &[Identity]) -> Result<(), Diagnostic> {
        let start = self.facts.host().values().graph().total_size();
        let most_nodes = start + MAX_NEW_NODES.0 + MAX_NEW_NODES.1 * start;
        let all = identities.iter().flat_map(|it| it.variants.iter().map(move |own| (it, own)));
        let mut patterns: Vec<_> = all.map(|(it, own)| (it, own, Backoff::default())).collect();
        let mut changes = Changes::default();
        let depth = patterns.iter().map(|(_, variant, _)| variant.depth()).max().unwrap_or(0);
        for iteration in 0..MAX_ITERATIONS {
            let mut changed = {
                let mut values = self.facts.host().values_mut();
                let found = values.add_strides(self.facts.layout());
                if !values.graph().clean {
                    values.rebuild();
                }
                values.take_contradiction();
                found
            };
            let stirred = changes.stirred(self.facts.host().values().graph(), depth);
            let mut found = Vec::new();
            for (identity, variant, backoff) in &mut patterns {
                if iteration >= backoff.until {
                    let allowance = (MAX_MATCHES + start) << backoff.times;
                    // A pattern that has sat out has missed some changes.
                    let is_wanted = |class: Id| backoff.times > 0 || stirred[usize::from(class)];
                    match self.search(identity, variant, allowance, &is_wanted) {
                        Some(matches) => found.push((*identity, *variant, matches)),
                        None => {
                            *backoff = Backoff { times: backoff.times + 1, until: iteration + 2 }
                        }
                    }
                }
                changed |= iteration < backoff.until;
            }
            let mut last = None;
            for (identity, variant, matches) in found {
                for ids in matches {
                    if self.apply(identity, variant, &ids)? {
                        last = Some(identity);
                        self.check_contradiction(identity)?;
                    }
                    if self.facts.host().values().graph().total_size() > most_nodes {
                        self.outcome.limit = Some(Limit::Nodes(most_nodes));
                        return Ok(());
                    }
                }
            }
            tracing::debug!(iteration, nodes = self.size(), "saturating");
            if last.is_none() && !changed {
                return Ok(());
            }
        }
        self.outcome.limit = Some(Limit::Iterations(MAX_ITERATIONS));
        Ok(())
    }

    /// The matches that have not been tried. `None` if there are more than the allowance.
    fn search(
        &mut self,
        identity: &Identity,
        variant: &Variant,
        allowance: usize,
        is_wanted: &dyn Fn(Id) -> bool,
    ) -> Option<Vec<Vec<Id>>> {
        let values = self.facts.host().values();
        let graph = values.graph();
        let occurs = |kind| graph.classes_for_op(&kind).is_some_and(|classes| classes.len() > 0);
        if !variant.kinds().all(occurs) {
            return Some(Vec::new());
        }
        let (mut classes, mut room) = (Vec::new(), allowance);
        let roots = variant.kinds().next_back().and_then(|kind| graph.classes_for_op(&kind));
        for root in roots.into_iter().flatten().filter(|&class| is_wanted(class)) {
            let Some(found) = variant.pattern().search_eclass_with_limit(graph, root, room) else {
                continue;
            };
            room = room.saturating_sub(found.substs.len());
            if room == 0 {
                let rule = &self.facts.rules().program.rewrites[identity.rewrite].name;
                tracing::debug!(rule, "backs off");
                return None;
            }
            classes.push(found);
        }
        classes.sort_unstable_by_key(|it| it.eclass);
        let variable = |id: Id| match variant.ast[id] {
            ENodeOrVar::Var(var) => Some(var),
            ENodeOrVar::ENode(_) => None,
        };
        let holes = || identity.template.holes.iter().zip(&variant.places);
        let numbers = holes().filter(|(hole, _)| hole.is_number);
        let numbers: Vec<_> = numbers.filter_map(|(_, place)| variable((*place)?)).collect();
        let variables: Vec<_> = variant.ast.ids().filter_map(variable).collect();
        let mut is_new = |class: Id, subst: &Subst| {
            let mut hasher = FxHasher::default();
            std::ptr::from_ref(variant).addr().hash(&mut hasher);
            for value in variables.iter().map(|&var| subst[var]).chain([class]) {
                (value, graph[value].data.refinements).hash(&mut hasher);
            }
            self.tried.insert(hasher.finish())
        };
        let mut matches = Vec::new();
        for found in classes {
            for subst in found.substs {
                if numbers.iter().all(|&var| values.constant(subst[var]).is_some())
                    && is_new(found.eclass, &subst)
                {
                    matches.extend(matched(graph, variant, &subst));
                }
            }
        }
        Some(matches)
    }

    /// Returns whether classes merged.
    fn apply(
        &mut self,
        identity: &Identity,
        variant: &Variant,
        ids: &[Id],
    ) -> Result<bool, Diagnostic> {
        let (facts, template) = (self.facts, &identity.template);
        let Some((ENodeOrVar::ENode(root), &class)) = variant.ast.last().zip(ids.last()) else {
            return Ok(false);
        };
        let root = root.clone().map_children(|child| ids[usize::from(child)]);
        let mut bindings = Bindings::new(&identity.variables);
        variant.opcodes.iter().for_each(|&(var, opcode)| bindings.set(var, opcode));
        for (hole, place) in template.holes.iter().zip(&variant.places) {
            let Some(place) = *place else { continue };
            let value = words::value_word(facts.host().values().class(ids[usize::from(place)]));
            hole.names.iter().for_each(|&var| bindings.set(var, value));
        }
        let name = &facts.rules().program.rewrites[identity.rewrite].name;
        let mut merged = false;
        facts.database().solve(&template.guards, &mut bindings, &mut |bindings| {
            let mut instantiation = Instantiation::new(facts, &self.kinds, &root);
            if let Some(result) = instantiation.run(&template.statements, bindings) {
                let cost = template
                    .cost
                    .as_ref()
                    .and_then(|it| facts.database().eval(it, bindings).ok()?);
                let stated = instantiation.last.zip(cost.map(u64::cast_signed));
                self.outcome.stated_costs.extend(stated);
                let mut values = facts.host().values_mut();
                let left =
                    if values.mode.explains { spelled(&mut values, variant, ids) } else { class };
                merged |= values.equate(left, result, name);
            }
            ControlFlow::Continue(())
        })?;
        if merged {
            tracing::trace!(rule = name, %class, "adds a form");
        }
        Ok(merged)
    }

    fn check_contradiction(&self, identity: &Identity) -> Result<(), Diagnostic> {
        if !self.facts.host().values_mut().take_contradiction() {
            return Ok(());
        }
        let (rewrite, function) =
            (&self.facts.rules().program.rewrites[identity.rewrite], self.facts.function());
        let message =
            format!("`{}` equates two values of `{}` that differ", rewrite.name, function.name());
        Err(Diagnostic::error(message)
            .label(rewrite.span, "the known bits or ranges of its two sides exclude each other")
            .help("`wavelog rules test` looks for a counterexample"))
    }
}

/// The class that each node of a pattern matched.
fn matched(graph: &Graph, variant: &Variant, subst: &Subst) -> Option<Vec<Id>> {
    let mut ids = Vec::with_capacity(variant.ast.len());
    for node in variant.ast.iter() {
        ids.push(match node {
            ENodeOrVar::Var(var) => subst[*var],
            ENodeOrVar::ENode(node) => {
                graph.lookup(node.clone().map_children(|it| ids[usize::from(it)]))?
            }
        });
    }
    Some(ids)
}

/// The ID of the very term that matched, from which an explanation takes its step.
fn spelled(values: &mut Values, variant: &Variant, classes: &[Id]) -> Id {
    let mut ids = classes.to_vec();
    for (at, node) in variant.ast.iter().enumerate() {
        if let ENodeOrVar::ENode(node) = node {
            let node = node.clone().map_children(|child| ids[usize::from(child)]);
            ids[at] = values.graph_mut().add_uncanonical(node);
            values.equate(ids[at], classes[at], "congruence");
        }
    }
    ids[ids.len() - 1]
}
