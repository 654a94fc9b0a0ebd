//! The opcodes that an instruction may still have, and the CPUs that are left.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Guards, Path, Split, Stop};
use crate::check::prove::symbols::{InstId, Thing};
use crate::isa::{Opcode, Target};

/// A set of [`targets`].
pub type Cpus = u128;

/// Every CPU with each of its wave sizes. Counterexamples are for the first that has one, so that
/// is a common one whose instructions all take literals.
pub fn targets() -> &'static [Target] {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        let mut targets = Vec::from_iter(Target::all());
        let usual = ["gfx1100", "gfx942", "gfx900", "gfx1030", "gfx1201", "gfx803", "gfx700"];
        targets.sort_by_key(|target| {
            usual.iter().position(|it| *it == target.cpu()).unwrap_or(usual.len())
        });
        assert!(targets.len() < Cpus::BITS as usize);
        targets
    });
    &TARGETS
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    One(Opcode),
    /// The number of a sorted list.
    Many(u32),
}

impl Domain {
    pub const ALL: Domain = Domain::Many(0);
}

/// The opcodes of a domain, by their answer to a question.
pub type Partition = Rc<IndexMap<Option<Thing>, Domain, FxBuildHasher>>;
/// The CPUs, by their answer to a question.
type CpuGroups = Rc<[(i64, Cpus)]>;
/// Tells questions apart, for the caches.
pub type Question = (&'static str, [u64; 2]);

#[derive(Default)]
pub struct Domains {
    lists: RefCell<Vec<Rc<[Opcode]>>>,
    partitions: RefCell<FxHashMap<(u32, Question), Partition>>,
    spellings: RefCell<FxHashMap<(u32, String), Option<Domain>>>,
    cpus: RefCell<FxHashMap<Question, CpuGroups>>,
}

impl Domains {
    pub fn opcodes(&self, domain: Domain) -> Rc<[Opcode]> {
        let mut lists = self.lists.borrow_mut();
        if lists.is_empty() {
            lists.push(Opcode::all().collect());
        }
        match domain {
            Domain::One(opcode) => Rc::new([opcode]),
            Domain::Many(number) => lists[number as usize].clone(),
        }
    }

    /// `opcodes` are sorted, and were taken from other domains.
    pub fn of(&self, opcodes: Vec<Opcode>) -> Domain {
        if let [only] = opcodes[..] {
            return Domain::One(only);
        }
        self.opcodes(Domain::ALL);
        self.lists.borrow_mut().push(opcodes.into());
        Domain::Many(self.lists.borrow().len() as u32 - 1)
    }

    pub fn contains(&self, domain: Domain, opcode: Opcode) -> bool {
        match domain {
            Domain::One(only) => only == opcode,
            _ => domain == Domain::ALL || self.opcodes(domain).binary_search(&opcode).is_ok(),
        }
    }

    /// Those of a list that have the words in their names, if any has.
    pub fn spelled_with(&self, list: u32, words: &str) -> Option<Domain> {
        let find = || {
            let mut found = Vec::from_iter(Opcode::all_spelled_with(words));
            found.retain(|&it| self.contains(Domain::Many(list), it));
            found.dedup();
            (!found.is_empty()).then(|| self.of(found))
        };
        *self.spellings.borrow_mut().entry((list, words.to_owned())).or_insert_with(find)
    }

    fn partition(
        &self,
        list: u32,
        question: Question,
        ask: &dyn Fn(Opcode) -> Option<Thing>,
    ) -> Partition {
        if let Some(known) = self.partitions.borrow().get(&(list, question)) {
            return known.clone();
        }
        let mut groups: IndexMap<_, Vec<Opcode>, FxBuildHasher> = IndexMap::default();
        for &opcode in &*self.opcodes(Domain::Many(list)) {
            groups.entry(ask(opcode)).or_default().push(opcode);
        }
        let is_whole = groups.len() == 1;
        let part = |opcodes| if is_whole { Domain::Many(list) } else { self.of(opcodes) };
        let partition =
            Partition::new(groups.into_iter().map(|(answer, it)| (answer, part(it))).collect());
        self.partitions.borrow_mut().insert((list, question), partition.clone());
        partition
    }

    pub fn cpus(&self, question: Question, ask: &dyn Fn(&Target) -> i64) -> CpuGroups {
        let group = || {
            let mut groups: IndexMap<i64, Cpus> = IndexMap::new();
            for (at, target) in targets().iter().enumerate() {
                *groups.entry(ask(target)).or_default() |= 1 << at;
            }
            groups.into_iter().collect()
        };
        self.cpus.borrow_mut().entry(question).or_insert_with(group).clone()
    }

    pub fn lacking(&self, opcode: Opcode) -> Cpus {
        let groups =
            self.cpus(("available", [opcode.to_bits(), 0]), &|it| it.supports(opcode).into());
        groups.iter().find(|it| it.0 == 0).map_or(0, |it| it.1)
    }
}

impl Path {
    pub fn cpus(&self) -> Cpus {
        !self.excluded & ((1 << targets().len()) - 1)
    }

    /// Returns whether any CPU is left.
    pub fn exclude(&mut self, cpus: Cpus) -> bool {
        self.excluded |= cpus;
        self.cpus() != 0
    }
}

impl Guards<'_> {
    /// Returns whether any CPU is left.
    pub fn narrow(&self, path: &mut Path, inst: InstId, domain: Domain) -> bool {
        match path.insts.iter_mut().find(|it| it.0 == inst) {
            Some(known) => known.1 = domain,
            None => path.insts.push((inst, domain)),
        }
        match domain {
            Domain::One(opcode) => path.exclude(self.domains.lacking(opcode)),
            Domain::Many(_) => true,
        }
    }

    /// What all opcodes that `thing` may be say to a question.
    pub fn ask_opcode(
        &self,
        path: &Path,
        thing: Thing,
        question: Question,
        ask: &dyn Fn(Opcode) -> Option<Thing>,
    ) -> Result<Option<Thing>, Stop> {
        let inst = match thing {
            Thing::Opcode(opcode) => return Ok(ask(opcode)),
            Thing::OpcodeOf(inst) => inst,
            _ => self.inst(path, thing)?,
        };
        let partition = match path.domain(inst) {
            Domain::One(opcode) => return Ok(ask(opcode)),
            Domain::Many(list) => self.domains.partition(list, question, ask),
        };
        match partition.first() {
            Some((&answer, _)) if partition.len() == 1 => Ok(answer),
            _ => Err(Stop::Split(Split::Opcodes(inst, partition))),
        }
    }

    pub fn test_opcode(
        &self,
        path: &Path,
        thing: Thing,
        question: Question,
        test: &dyn Fn(Opcode) -> bool,
    ) -> Result<bool, Stop> {
        Ok(self.ask_opcode(path, thing, question, &|it| test(it).then_some(Thing::Any))?.is_some())
    }

    pub fn opcode(&self, path: &Path, thing: Thing) -> Result<Opcode, Stop> {
        match self.ask_opcode(path, thing, ("opcode", [0; 2]), &|it| Some(Thing::Opcode(it)))? {
            Some(Thing::Opcode(opcode)) => Ok(opcode),
            _ => Err(Stop::Open),
        }
    }

    /// What all CPUs that are left say to a question.
    pub fn ask_cpu(
        &self,
        path: &Path,
        question: Question,
        ask: &dyn Fn(&Target) -> i64,
    ) -> Result<i64, Stop> {
        let (groups, cpus) = (self.domains.cpus(question, ask), path.cpus());
        match groups.iter().find(|it| cpus & !it.1 == 0) {
            Some(&(answer, _)) => Ok(answer),
            None => Err(Stop::Split(Split::Cpus(groups.iter().map(|it| it.1).collect()))),
        }
    }
}
