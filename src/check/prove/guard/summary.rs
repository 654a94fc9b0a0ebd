//! Solves a relation once for instructions with the same opcodes, if it looks at nothing else.
//!
//! The merge rules ask for an access's family and address dozens of times on each path.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use wavelog_grammar::rules::RelationId;

use super::{Cpus, Domain, Flow, Guards, Halt, Path};
use crate::check::prove::symbols::{InstId, Thing};
use crate::isa::meaning::Term;

/// One way in which a relation holds.
#[derive(PartialEq, Eq, Hash)]
struct Way {
    insts: SmallVec<[(InstId, Domain); 6]>,
    conditions: Vec<Term>,
    row: SmallVec<[Thing; 6]>,
}

/// Each way, with its CPUs. `None` if a rule needs more than the given instructions.
type Summary = Option<Rc<IndexMap<Way, Cpus, FxBuildHasher>>>;
/// By column, the instruction that is given.
type Subjects = SmallVec<[Option<(InstId, Domain)>; 6]>;

#[derive(Default)]
pub struct Summaries(RefCell<FxHashMap<(RelationId, Subjects), Summary>>);

impl Guards<'_> {
    /// Finds the rows of a relation that may agree with `given`, like `derive`.
    pub(super) fn recall(
        &self,
        id: RelationId,
        given: &[Option<Thing>],
        path: Path,
        found: &mut dyn FnMut(Path, &[Thing]) -> Flow,
    ) -> Flow {
        let subject = |thing: &Option<Thing>| match *thing {
            Some(Thing::Inst(inst)) => Some((inst, path.domain(inst))),
            _ => None,
        };
        let Some(ways) = self.summary(id, given.iter().map(subject).collect())? else {
            return self.derive(id, given, path, found);
        };
        let is_number =
            |thing| matches!(thing, Thing::Word(it) if self.terms.get(it).value().is_some());
        let clashes = |(given, &own): (&Option<Thing>, &Thing)| {
            given.is_some_and(|it| it != own && is_number(it) && is_number(own))
        };
        for (way, &cpus) in ways.iter() {
            if path.cpus() & cpus == 0 || given.iter().zip(&way.row).any(clashes) {
                continue;
            }
            let mut path = path.clone();
            if path.exclude(!cpus)
                && way.insts.iter().all(|&(inst, domain)| self.narrow(&mut path, inst, domain))
                && way.conditions.iter().all(|&it| path.assume(self.terms.get(it)))
            {
                found(path, &way.row)?;
            }
        }
        Ok(())
    }

    fn summary(&self, id: RelationId, subjects: Subjects) -> Result<Summary, Halt> {
        if self.is_global(id) || subjects.iter().all(Option::is_none) {
            return Ok(None);
        }
        let key = (id, subjects);
        if let Some(known) = self.summaries.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let (mut alone, mut ways) = (Path::default(), IndexMap::default());
        key.1.iter().flatten().for_each(|it| _ = self.narrow(&mut alone, it.0, it.1));
        let given = Vec::from_iter(key.1.iter().map(|it| it.map(|it| Thing::Inst(it.0))));
        let count = alone.insts.len();
        let derived = self.derive(id, &given, alone, &mut |path, row| {
            let is_plain = path.made_up == 0
                && path.insts.len() == count
                && path.shapes.is_empty()
                && path.definitions.is_empty()
                && path.facts.is_empty();
            let cpus = is_plain.then(|| path.cpus()).ok_or(Halt::Done)?;
            let way = Way { insts: path.insts, conditions: path.conditions, row: row.into() };
            *ways.entry(way).or_default() |= cpus;
            Ok(())
        });
        let summary = match derived {
            Ok(()) => Some(Rc::new(ways)),
            Err(Halt::Done) => None,
            Err(halt) => return Err(halt),
        };
        self.summaries.0.borrow_mut().insert(key, summary.clone());
        Ok(summary)
    }
}
