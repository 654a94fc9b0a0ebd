//! What the memory operands of each instruction say, gathered once.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::rules::Word;

use super::FunctionHost;
use crate::analysis::alias::metadata::{scopes_are_excluded, types_are_unrelated};
use crate::analysis::alias::pointers::{Origin, Pointers};
use crate::isa::Flag;
use crate::mir::{Function, Inst, Instruction, IrModule, MemOperand, Pointer};

/// Whether an instruction may touch memory, or do anything else that operands do not show.
pub(super) fn has_effect(function: &Function, inst: Inst) -> bool {
    // Its mask alone says which accesses may cross a `sched_barrier` that has one.
    crate::analysis::dependence::crossing_mask(&function[inst]).is_none()
        && function.bundle(inst).any(|it| it.has_effect() || super::waits::is_counted_assembly(it))
}

/// What all of an instruction's memory operands have in common, if it has any.
pub(super) fn agreed<'i, T: PartialEq>(
    inst: &'i Instruction,
    mut read: impl FnMut(&'i MemOperand) -> Option<T>,
) -> Option<T> {
    let first = read(inst.memory.first()?)?;
    inst.memory[1..].iter().all(|other| read(other).as_ref() == Some(&first)).then_some(first)
}

pub(super) fn has_memory_flag(inst: &Instruction, flag: &str) -> bool {
    let all = |test: &dyn Fn(&MemOperand) -> bool| agreed(inst, |it| Some(test(it))) == Some(true);
    match flag {
        "volatile" => inst.memory.iter().any(|it| it.volatile),
        "atomic" => inst.memory.iter().any(|it| it.atomic.is_some()),
        "invariant" => all(&|it| it.invariant),
        "dereferenceable" => all(&|it| it.dereferenceable),
        "non-temporal" => all(&|it| it.non_temporal),
        other => all(&|it| it.has_target_flag(other)),
    }
}

/// A copy between memory and LDS may have one memory operand, which tells of only one of its ends.
fn is_half_described(inst: &Instruction) -> bool {
    let is_atomic = inst.has(Flag::AtomicReturn) || inst.has(Flag::AtomicNoReturn);
    inst.has(Flag::MayLoad)
        && inst.has(Flag::MayStore)
        && !(is_atomic || inst.has(Flag::Ds))
        && inst.memory.len() == 1
}

/// The pointers that both a scalar load and a store name.
fn overwritten_pointers(host: &FunctionHost<'_>) -> FxHashSet<Pointer> {
    let code = || host.layout.code().map(|id| &host.function()[id]);
    let scalar = code().filter(|inst| inst.has(Flag::Smem)).flat_map(|inst| &inst.memory);
    let loaded: FxHashSet<_> = scalar.filter(|it| !it.invariant).map(|it| &it.pointer).collect();
    let stores = code().flat_map(|inst| &inst.memory).filter(|it| it.store);
    stores.map(|it| &it.pointer).filter(|it| loaded.contains(it)).cloned().collect()
}

/// Names and metadata nodes are held as symbols.
#[derive(Clone, Copy, Default)]
pub(super) struct Access {
    /// An IR pointer, and the bytes from it between which the access lies.
    pub range: Option<(Word, i64, i64)>,
    /// The object's name and kind.
    pub object: Option<(Word, Word)>,
    scopes: Option<Word>,
    excluded: Option<Word>,
    tag: Option<Word>,
}

pub(super) struct Accesses {
    by_inst: FxHashMap<Inst, Access>,
    /// The name of what each pointer points into, where that is known.
    objects: FxHashMap<Pointer, Word>,
    overwritten: FxHashSet<Pointer>,
    /// The answer for each pair of metadata nodes so far.
    answers: RefCell<FxHashMap<(Word, Word), bool>>,
}

impl Accesses {
    fn new(host: &FunctionHost<'_>) -> Accesses {
        let function = host.function();
        let pointers = Pointers::new(function);
        let mut origins: FxHashMap<&Pointer, Origin> = FxHashMap::default();
        let mut by_inst = FxHashMap::default();
        for id in host.layout.code().filter(|&inst| !function[inst].memory.is_empty()) {
            let inst = &function[id];
            for memory in &inst.memory {
                origins.entry(&memory.pointer).or_insert_with(|| pointers.origin(&memory.pointer));
            }
            if is_half_described(inst) {
                continue;
            }
            let origin = |memory: &MemOperand| &origins[&memory.pointer];
            let bounds = |memory: &MemOperand| {
                let start = origin(memory).anchor.as_ref()?.1.checked_add(memory.offset)?;
                Some((start, start.checked_add_unsigned(memory.bytes?)?))
            };
            let hull = inst.memory.iter().try_fold((i64::MAX, i64::MIN), |(low, high), memory| {
                bounds(memory).map(|(start, end)| (low.min(start), high.max(end)))
            });
            let anchor = agreed(inst, |memory| Some(&origin(memory).anchor.as_ref()?.0));
            let object = agreed(inst, |memory| origin(memory).object.as_ref());
            let node =
                |kind| agreed(inst, |memory| memory.metadata(kind)).map(|it| host.symbol(it));
            let access = Access {
                range: anchor.zip(hull).map(|(name, (start, end))| (host.symbol(name), start, end)),
                object: object.map(|object| (host.symbol(&object.name), host.symbol(object.kind))),
                scopes: node("!alias.scope"),
                excluded: node("!noalias"),
                tag: node("!tbaa"),
            };
            by_inst.insert(id, access);
        }
        let name = |(pointer, origin): (&Pointer, Origin)| {
            Some((pointer.clone(), host.symbol(&origin.object?.name)))
        };
        let objects = origins.into_iter().filter_map(name).collect();
        let overwritten = overwritten_pointers(host);
        Accesses { by_inst, objects, overwritten, answers: RefCell::default() }
    }
}

impl FunctionHost<'_> {
    fn accesses(&self) -> &Accesses {
        self.accesses.get_or_init(|| Accesses::new(self))
    }

    pub(super) fn access(&self, inst: Word) -> Option<&Access> {
        self.accesses().by_inst.get(&self.real(inst)?)
    }

    /// The object behind a pointer that one of the function's memory operands has.
    pub fn object_behind(&self, pointer: &Pointer) -> Option<Word> {
        self.accesses().objects.get(pointer).copied()
    }

    /// Whether a store names this pointer, and a scalar load too.
    pub fn is_overwritten(&self, pointer: &Pointer) -> bool {
        self.accesses().overwritten.contains(pointer)
    }

    pub(super) fn scopes_exclude(&self, first: Word, second: Word) -> Option<bool> {
        let nodes = (self.access(first)?.scopes?, self.access(second)?.excluded?);
        Some(self.cached(nodes, scopes_are_excluded))
    }

    pub(super) fn types_exclude(&self, first: Word, second: Word) -> Option<bool> {
        let nodes = (self.access(first)?.tag?, self.access(second)?.tag?);
        Some(self.cached(nodes, types_are_unrelated))
    }

    fn cached(&self, nodes: (Word, Word), test: fn(&IrModule, &str, &str) -> bool) -> bool {
        *self.accesses().answers.borrow_mut().entry(nodes).or_insert_with(|| {
            test(
                self.function().ir_module(),
                &self.symbol_text(nodes.0),
                &self.symbol_text(nodes.1),
            )
        })
    }
}
