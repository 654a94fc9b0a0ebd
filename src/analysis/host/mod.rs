//! Answers the inputs and builtins that rules/mir.rules declares, for one function.

mod builtins;
mod hardware;
mod inputs;
mod memory;
mod names;
mod regions;
mod usage;
mod waits;
pub mod words;

use std::cell::{Cell, OnceCell, Ref, RefCell, RefMut};
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;
use wavelog_grammar::rules::{BuiltinId, Constant, RelationId, Type, Word};
use wavelog_grammar::{Diagnostic, Span};

use super::Structure;
use super::saturate::saturate;
use super::values::{Bounds, Id, Mode, Shortcuts, Values};
use crate::datalog::{Host, RuleSet, Symbols};
use crate::isa::{Opcode, PhysReg};
use crate::mir::{Function, Inst, Instruction, Layout};
use builtins::Builtin;
use hardware::Footprints;
use memory::Accesses;
use regions::Places;

pub struct FunctionHost<'a> {
    pub(super) layout: Layout<'a>,
    pub(super) rules: &'a RuleSet,
    this: Weak<FunctionHost<'a>>,
    symbols: Symbols<'a>,
    constants: Vec<Word>,
    builtins: Vec<Option<Builtin>>,
    values: RefCell<Values>,
    values_are_begun: Cell<bool>,
    /// While the equalities run: by instruction, whether they need not see it.
    is_settled: RefCell<Vec<bool>>,
    /// Whether reads and writes of virtual registers are left out of the input relations.
    pub(super) is_physical_only: Cell<bool>,
    /// Why the equalities could not be finished.
    failure: OnceCell<Diagnostic>,
    /// Instructions that rewrites have proposed, each with the real one that it would replace.
    proposals: RefCell<Vec<(Rc<Instruction>, Inst)>>,
    accesses: OnceCell<Accesses>,
    places: OnceCell<Places>,
    footprints: OnceCell<Footprints>,
    structure: OnceCell<Structure>,
    usage: usage::Usage,
    /// Where an opcode has the operand of a name.
    operand_places: RefCell<FxHashMap<(Opcode, Word), Option<u16>>>,
}

impl<'a> FunctionHost<'a> {
    pub(super) fn new(function: &'a Function, rules: &'a RuleSet) -> Rc<FunctionHost<'a>> {
        let program = &rules.program;
        let constant = |constant: &Constant| match constant {
            Constant::Opcode(name) => Opcode::by_name(name).map_or(Word::MAX, words::opcode_word),
            Constant::Register(name) => {
                PhysReg::by_name(name).map_or(Word::MAX, |reg| words::reg_word(reg.into()))
            }
        };
        Rc::new_cyclic(|this| FunctionHost {
            layout: Layout::new(function),
            rules,
            this: this.clone(),
            symbols: Symbols::new(&program.symbols),
            constants: program.constants.iter().map(constant).collect(),
            builtins: program.builtins.iter().map(|it| builtins::by_name(&it.name)).collect(),
            values: RefCell::default(),
            values_are_begun: Cell::new(false),
            is_settled: RefCell::default(),
            is_physical_only: Cell::new(false),
            failure: OnceCell::new(),
            proposals: RefCell::default(),
            accesses: OnceCell::new(),
            places: OnceCell::new(),
            footprints: OnceCell::new(),
            structure: OnceCell::new(),
            usage: usage::Usage::default(),
            operand_places: RefCell::default(),
        })
    }

    fn function(&self) -> &'a Function {
        self.layout.function
    }

    fn places(&self) -> &Places {
        self.places.get_or_init(|| Places::new(self))
    }

    fn footprints(&self) -> &Footprints {
        self.footprints.get_or_init(|| Footprints::new(self))
    }

    pub fn structure(&self) -> &Structure {
        self.structure.get_or_init(|| Structure::new(&self.layout))
    }

    /// Of a value of 32 or 64 bits.
    fn bounds(&self, value: Id) -> Option<Bounds> {
        let mut values = self.values_mut();
        values.infer(&self.layout, self.structure());
        [32, 64].contains(&values.bits(value)).then(|| values.bounds(value))
    }

    pub fn symbol(&self, text: &str) -> Word {
        self.symbols.intern(text)
    }

    pub fn symbol_text(&self, symbol: Word) -> String {
        self.symbols.with_text(symbol, str::to_owned)
    }

    /// Fails if the equalities did not end.
    pub fn check(&self) -> Result<(), Diagnostic> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn values(&self) -> Ref<'_, Values> {
        self.begin_values();
        self.values.borrow()
    }

    pub fn values_mut(&self) -> RefMut<'_, Values> {
        self.begin_values();
        self.values.borrow_mut()
    }

    fn begin_values(&self) {
        if !self.values_are_begun.get() {
            self.open_values(Mode::default());
            self.values.borrow_mut().fix();
        }
    }

    /// The equalities call builtins too, and those see the graph as it is so far.
    pub(super) fn open_values(&self, mode: Mode) {
        self.values_are_begun.set(true);
        let (values, is_settled) =
            Values::new(&self.layout, self.structure(), mode, Shortcuts::of(self.rules));
        self.values.replace(values);
        self.is_settled.replace(is_settled);
        if let Some(Err(error)) = self.this.upgrade().map(saturate) {
            _ = self.failure.set(error);
        }
        self.is_settled.take();
    }

    /// Lets patterns match an instruction that a rewrite would put in the place of `anchor`.
    pub fn propose(
        &self,
        inst: Rc<Instruction>,
        reads: &[Option<Id>],
        widths: &[u32],
        anchor: Inst,
    ) -> Inst {
        let id = self.values_mut().propose(&inst, reads, widths);
        self.proposals.borrow_mut().push((inst, anchor));
        id
    }

    /// The instruction of the function that a word names; `None` for a proposed one.
    pub fn real(&self, word: Word) -> Option<Inst> {
        (word < self.function().inst_count() as Word).then(|| words::inst_of(word))
    }

    /// An instruction of the function, or the one in whose place a proposal stands.
    fn placed(&self, word: Word) -> Option<Inst> {
        let proposal = || word as usize - self.function().inst_count();
        self.real(word).or_else(|| Some(self.proposals.borrow().get(proposal())?.1))
    }

    /// Reads an instruction, real or proposed.
    pub fn with<T>(&self, word: Word, read: impl FnOnce(&Instruction) -> Option<T>) -> Option<T> {
        match self.real(word) {
            Some(inst) => read(&self.function()[inst]),
            None => {
                let at = word as usize - self.function().inst_count();
                let inst = self.proposals.borrow().get(at)?.0.clone();
                read(&inst)
            }
        }
    }

    /// Finds an operand by LLVM's name, by its number among the explicit uses, or as the implicit
    /// use of the register of that name.
    fn operand_index(&self, inst: &Instruction, name: Word) -> Option<usize> {
        let opcode = inst.opcode?;
        let find = || {
            let info = opcode.info();
            let index = self.symbols.with_text(name, |name| {
                let implicit = || {
                    let at = info.implicit_uses.iter().position(|reg| reg.name() == name)?;
                    Some(info.operands.len() + info.implicit_defs.len() + at)
                };
                let numbered = || Some(info.defs + usize::from(name.parse::<u8>().ok()?));
                info.operand_index(name).or_else(numbered).or_else(implicit)
            });
            index.map(|index| index as u16)
        };
        let index = *self.operand_places.borrow_mut().entry((opcode, name)).or_insert_with(find);
        index.map(usize::from)
    }
}

impl Host for FunctionHost<'_> {
    fn constants(&self) -> &[Word] {
        &self.constants
    }

    fn input(&self, relation: RelationId, cells: &mut Vec<Word>) {
        inputs::fill(self, &self.rules.program[relation].name, cells);
    }

    fn call(&self, builtin: BuiltinId, arguments: &[Word]) -> Option<Word> {
        match self.builtins[builtin.index()]? {
            Builtin::One(call) => call(self, arguments),
            Builtin::Many(_) => None,
        }
    }

    fn many(&self, builtin: BuiltinId, arguments: &[Word], values: &mut Vec<Word>) {
        if let Some(Builtin::Many(call)) = self.builtins[builtin.index()] {
            values.extend(call(self, arguments).unwrap_or_default());
        }
    }

    fn show(&self, ty: Type, word: Word) -> String {
        names::show(self, ty, word)
    }

    fn read(&self, ty: Type, text: &str) -> Option<Word> {
        names::read(self, ty, text)
    }

    fn span(&self, ty: Type, word: Word) -> Option<Span> {
        names::span(self, ty, word)
    }
}

#[cfg(test)]
#[test]
fn every_declared_builtin_and_input_is_answered() {
    let program = &RuleSet::standard().program;
    for builtin in &program.builtins {
        assert!(builtins::by_name(&builtin.name).is_some(), "{}", builtin.name);
    }
    let module = crate::mir::Module::of_body("gfx900", "bb.0:").unwrap();
    let host = FunctionHost::new(&module.functions[0], RuleSet::standard());
    let is_input = |it: &&wavelog_grammar::rules::Relation| {
        it.kind == wavelog_grammar::rules::RelationKind::Input
    };
    for relation in program.relations.iter().filter(is_input) {
        assert!(inputs::fill(&host, &relation.name, &mut Vec::new()), "{}", relation.name);
    }
}
