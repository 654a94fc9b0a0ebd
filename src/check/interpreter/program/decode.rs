//! Turns instructions into operations: the frame, and the copies.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::compute::{Code, Fuse, initial_mode};
use super::place::{M0, SCC, Slots, VCC};
use super::{Action, BlockCode, Op, Place, Program, Source};
use crate::isa::meaning::{Access, Half, Meaning, Mode, Role, Settings};
use crate::isa::{Flag, Opcode};
use crate::mir::{Function, Inst, Instruction, Operand, Reg};

/// How a function is to be read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Semantics {
    /// Lanes that a control-flow pseudo turns off wait at its target.
    pub layout_order: bool,
    /// An operation that breaks its `nuw`, `nsw` or `inbounds` is undefined.
    pub wrap_is_undefined: bool,
    /// Float arithmetic is computed, not hashed.
    pub exact_floats: bool,
    /// No run chooses the outcome of a compare.
    pub exact_compares: bool,
    /// A load from an undefined address may fault, and does not just give an undefined value.
    pub loads_fault: bool,
    /// A sum with `contract` takes a product with `contract` unrounded.
    pub fuses: Option<Fuse>,
    /// Waits, and the accesses that they count, are operations.
    pub counts_accesses: bool,
    /// A typed buffer access is in bounds, or out of them, as a whole.
    pub strict_typed_bounds: bool,
    /// Waits and `s_nop` are no events.
    pub ignores_waits: bool,
    /// LLVM's own passes lie between the two functions: see `lowering`.
    pub is_lowering: bool,
    /// One of them has no memory operands, and no operands on its calls and returns.
    pub is_from_assembly: bool,
    /// Some fence may order LDS alone, so a barrier says nothing of global loads.
    pub has_narrow_fence: bool,
    /// A physical register holds what it held, whatever `undef` and `IMPLICIT_DEF` say.
    pub is_literal: bool,
    /// With that, the stack objects lie at other addresses than usual.
    pub moves_stack: bool,
}

/// The instruction that cannot be interpreted.
pub struct Unsupported(pub Inst);

pub(super) struct Decoder<'a> {
    pub function: &'a Function,
    pub semantics: Semantics,
    pub slots: Slots,
    pub ops: Vec<Op>,
    pub sites: Vec<usize>,
    /// Each block's position in the layout.
    pub positions: Vec<usize>,
    pub current: Option<Inst>,
    /// The operands that `S_SET_GPR_IDX_ON` has made relative.
    pub index_mode: i64,
    /// Whether the block narrows exec to the lanes that agree with the first one.
    pub in_waterfall: bool,
    /// Whether `$mode` has been written, and not yet put back.
    pub in_other_mode: bool,
    /// The bits of the mode register that are set at first.
    pub modes: Vec<Mode>,
    /// Where the factors of each product that may be fused are kept.
    pub products: FxHashMap<Reg, [Place; 2]>,
    pub formulas: Cache<Meaning>,
    pub accesses: Cache<Access>,
    /// By their name, and whether they hold vectors.
    pub spill_slots: FxHashMap<(Arc<str>, bool), Place>,
    pub has_fences: bool,
    temporaries: FxHashMap<(bool, u32, u8), Place>,
}

type Cache<T> = FxHashMap<(Opcode, Settings), Option<Rc<Code<T>>>>;

impl<'a> Program<'a> {
    pub fn decode(
        function: &'a Function,
        semantics: Semantics,
    ) -> Result<Program<'a>, Unsupported> {
        let mut positions = vec![0; function.block_count()];
        for (position, block) in function.layout().iter().enumerate() {
            positions[block.index()] = position;
        }
        let mut decoder = Decoder {
            function,
            semantics,
            slots: Slots::new(function),
            ops: Vec::with_capacity(function.inst_count()),
            sites: Vec::new(),
            positions,
            current: None,
            index_mode: 0,
            in_waterfall: false,
            in_other_mode: false,
            modes: [Mode::Flush32, Mode::FlushOthers, Mode::Ieee]
                .into_iter()
                .filter(|&it| initial_mode(function, it))
                .collect(),
            products: FxHashMap::default(),
            formulas: Cache::default(),
            accesses: Cache::default(),
            spill_slots: FxHashMap::default(),
            has_fences: semantics.is_lowering && super::fences(function).next().is_some(),
            temporaries: FxHashMap::default(),
        };
        if semantics.is_literal && semantics.moves_stack {
            decoder.slots.symbols.move_stack();
        }
        let blocks: Vec<BlockCode> = decoder.blocks()?;
        let formulas = decoder.formulas.values().flatten().map(|it| it.formula.nodes.len());
        let accesses = decoder.accesses.values().flatten().map(|it| it.formula.nodes.len());
        Ok(Program {
            terms: formulas.chain(accesses).max().unwrap_or(0),
            function,
            semantics,
            stack: (semantics.is_lowering
                && !semantics.is_literal
                && function.names_stack_objects())
            .then(|| decoder.slots.symbols.stack_objects()),
            wave_size: function.target().wave_size() as usize,
            ops: decoder.ops,
            blocks,
            scalar_slots: decoder.slots.scalars as usize,
            vector_slots: decoder.slots.vectors as usize,
            sites: decoder.sites,
        })
    }
}

pub fn role(inst: &Instruction) -> Role {
    inst.opcode.map_or(Role::Other, Role::of)
}

impl Decoder<'_> {
    pub fn emit(&mut self, action: Action) {
        self.ops.push(Op { inst: self.current, action });
    }

    pub fn emit_move(&mut self, to: Place, from: impl Into<Source>) {
        let from = from.into();
        if from.is_vector() && !to.vector {
            self.emit(Action::ReadLane { to, from, lane: None });
        } else if from != to.into() {
            self.emit(Action::Move { to, from, all_lanes: false });
        }
    }

    /// Numbers the next operation as a site.
    pub fn next_site(&mut self) -> usize {
        self.sites.push(self.ops.len());
        self.sites.len() - 1
    }

    /// A place that holds a value within one instruction. Distinct `number`s do not overlap.
    pub fn temporary(&mut self, vector: bool, dwords: u32, number: u8) -> Place {
        let slots = &mut self.slots;
        let key = (vector, dwords, number);
        *self.temporaries.entry(key).or_insert_with(|| slots.fresh(vector, dwords))
    }

    pub fn source(&mut self, operand: &Operand) -> Source {
        self.slots.source(self.function, operand)
    }

    pub fn source_at(&mut self, inst: &Instruction, index: usize) -> Option<Source> {
        Some(self.source(inst.operands.get(index)?))
    }

    pub fn named(&mut self, inst: &Instruction, name: &str) -> Option<Source> {
        Some(self.source(inst.operand(name)?))
    }

    pub fn place_at(&mut self, inst: &Instruction, index: usize) -> Option<Place> {
        self.slots.place(self.function, inst.operands.get(index)?.as_reg()?)
    }

    /// Makes undefined whichever of `scc`, `vcc` and `m0` a pseudo's expansion may overwrite.
    pub fn clobber(&mut self, inst: &Instruction) {
        for def in inst.regs().filter(|reg| reg.is_def && reg.implicit) {
            let place = self.slots.place(self.function, def);
            if let Some(place) = place.filter(|it| !it.vector && matches!(it.slot, SCC | VCC | M0))
            {
                self.emit_move(place, Source::Undefined);
            }
        }
    }

    /// Decodes anything but a PHI or a branch.
    pub fn instruction(&mut self, inst: &Instruction) {
        let role = role(inst);
        if inst.is_debug() || role == Role::Inert {
            return;
        }
        let inst = &*self.as_it_runs(inst);
        if self.lowered(inst).or_else(|| self.compound(inst)).is_some() {
            return;
        }
        self.count(inst);
        let is_mode = |reg: Reg| reg.as_physical().is_some_and(|it| it.name() == "mode");
        self.in_other_mode ^= inst.regs().any(|it| it.is_def && is_mode(it.reg));
        let mut spoiled = false;
        if self.indexed(role, inst).is_none() {
            spoiled = self.index_mode != 0 && inst.has(Flag::Valu);
            let known =
                self.copy(role, inst).or_else(|| self.compute(inst)).or_else(|| self.access(inst));
            if known.is_none() {
                self.opaque(role, inst);
            }
        }
        let results: Vec<Place> =
            inst.results().filter_map(|def| self.slots.place(self.function, def)).collect();
        for def in inst.results() {
            let Some(place) = self.slots.place(self.function, def) else { continue };
            // Under GPR indexing this instruction works on other registers than it names.
            if spoiled {
                self.emit_move(place, Source::Undefined);
            }
            if def.undef
                && def.sub.is_some()
                && let Some(whole) = self.slots.whole(self.function, def.reg)
            {
                self.discard(whole, &results);
            }
        }
    }

    /// Makes undefined the dwords of a register that are not among an instruction's results.
    fn discard(&mut self, whole: Place, results: &[Place]) {
        let is_written = |at: &u32| {
            whole.slice(*at, 1).is_some_and(|dword| results.iter().any(|it| it.contains(dword)))
        };
        let mut start = 0;
        for end in (0..whole.dwords).filter(is_written).chain([whole.dwords]) {
            if let Some(place) = whole.slice(start, end - start) {
                self.emit_move(place, Source::Undefined);
            }
            start = end + 1;
        }
    }

    fn copy(&mut self, role: Role, inst: &Instruction) -> Option<()> {
        let index_at = |at: usize| match inst.operands.get(at)? {
            Operand::SubRegIndex(index) => Some(*index),
            _ => None,
        };
        match role {
            Role::ImplicitDef => {
                let to = self.place_at(inst, 0)?;
                self.emit_move(to, Source::Undefined);
            }
            Role::Kill => {
                if let (Some(to), Some(from), 1) =
                    (self.place_at(inst, 0), self.source_at(inst, 1), inst.results().count())
                    && from.dwords() == to.dwords
                {
                    self.emit_move(to, from);
                }
            }
            Role::InitM0 => {
                let from = self.source_at(inst, 0)?;
                self.emit_move(Place::scalar(M0, 1), from);
            }
            Role::RegSequence => {
                let whole = self.place_at(inst, 0)?;
                for at in (1..inst.operands.len()).step_by(2) {
                    let Some(to) = index_at(at + 1).and_then(|it| whole.sub(it)) else { continue };
                    let from = self.source_at(inst, at)?;
                    self.emit_move(to, from);
                }
            }
            Role::InsertSubreg => {
                let whole = self.place_at(inst, 0)?;
                let (rest, from) = (self.source_at(inst, 1)?, self.source_at(inst, 2)?);
                let to = whole.sub(index_at(3)?)?;
                self.emit_move(whole, rest);
                self.emit_move(to, from);
            }
            Role::ReadFirstLane | Role::ReadLane => {
                let (to, from) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                let named = role == Role::ReadLane;
                let lane = if named { Some(self.source_at(inst, 2)?) } else { None };
                self.emit(Action::ReadLane { to, from, lane });
            }
            Role::WriteLane => {
                let (to, from) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
                let (lane, rest) = (self.source_at(inst, 2)?, self.source_at(inst, 3)?);
                self.emit(Action::Move { to, from: rest, all_lanes: true });
                self.emit(Action::WriteLane { to, from, lane });
            }
            Role::Move | Role::MoveHalf => {
                let at = inst.opcode?.info().operand_index("src0").unwrap_or(1);
                let modified = inst.immediate("src0_modifiers").is_some_and(|bits| bits != 0);
                let from = self.source_at(inst, at).filter(|_| !modified)?;
                // A write to `$sgpr_null` goes nowhere.
                let Some(mut to) = self.place_at(inst, 0) else { return Some(()) };
                if role == Role::MoveHalf && to.half == Half::Both {
                    to.half = Half::Low;
                }
                self.emit_move(to, from);
            }
            _ => return None,
        }
        Some(())
    }
}

/// Whether an instruction can compute a value that its operands do not already hold.
pub fn computes(inst: &Instruction) -> bool {
    use Role::*;
    let only_moves = matches!(
        role(inst),
        Inert | ImplicitDef | Kill | Move | MoveHalf | RegSequence | InsertSubreg
    );
    !(only_moves || inst.is_debug() || inst.is_phi())
}
