//! What the checks of finished code ask: which registers instructions share, and how many wait
//! states lie between them.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavelog_grammar::rules::Word;

use super::FunctionHost;
use super::words::{block_of, inst_word, opcode_of, reg_of, reg_word};
use crate::isa::{Flag, Operation, PhysReg, Property};
use crate::mir::{Block, Function, Inst, Instruction, clobbers_registers};

/// No hazard of a matrix instruction lasts for more wait states, nor of any other.
const MATRIX_WINDOW: u32 = 20;
const WINDOW: u32 = 5;

/// A run of 16-bit halves of registers that an operand names.
#[derive(Clone, Copy)]
struct Run {
    start: u32,
    end: u32,
    /// LLVM's name for the operand; empty for an implicit one.
    operand: &'static str,
}

impl Run {
    /// The first 32-bit register that both have a part of.
    fn shared(&self, other: &Run) -> Option<Word> {
        let first = self.start.max(other.start);
        let reg = PhysReg::from_index((first < self.end.min(other.end)).then_some(first / 2)?)?;
        Some(reg_word(reg.into()))
    }
}

#[derive(Default)]
struct Footprint {
    writes: SmallVec<[Run; 4]>,
    reads: SmallVec<[Run; 4]>,
    next: Option<Inst>,
    /// Whether a counter may count it, or it may wait for one.
    concerns_counters: bool,
    wait_states: u32,
}

fn first_shared(ours: &[Run], theirs: &[Run]) -> Option<Word> {
    ours.iter().find_map(|ours| theirs.iter().find_map(|it| ours.shared(it)))
}

fn is_memory(inst: &Instruction) -> bool {
    inst.has_effect() || inst.has(Flag::Ds) || inst.has(Flag::Image) || inst.has(Flag::Smem)
}

fn footprint(inst: &Instruction) -> Footprint {
    let described = inst.opcode.map_or(&[][..], |it| &it.info().operands);
    let is_opaque = inst.is(Property::InlineAssembly) || clobbers_registers(inst);
    let mut footprint = Footprint {
        concerns_counters: is_opaque || is_memory(inst),
        wait_states: match inst.name() {
            _ if is_opaque => MATRIX_WINDOW,
            _ if inst.has(Flag::Meta) => 0,
            "S_NOP" => 1 + (inst.immediate("simm16").unwrap_or(0) & 0x7f) as u32,
            _ => 1,
        },
        ..Footprint::default()
    };
    let is_plain_load = inst.has(Flag::MayLoad) && !inst.has(Flag::MayStore);
    for (index, operand) in inst.operands.iter().enumerate() {
        let Some(operand) = operand.as_reg().filter(|it| it.is_def || it.reads()) else { continue };
        let Some(reg) = operand.reg.as_physical().filter(|it| !it.is_constant()) else { continue };
        let described = described.get(index);
        // A load of one half keeps the other without reading it.
        if is_plain_load && described.is_some_and(|it| it.tied_to.is_some()) {
            continue;
        }
        let name = described.map_or("", |it| it.name);
        let runs = if operand.is_def { &mut footprint.writes } else { &mut footprint.reads };
        let own = runs.len();
        for (unit, halves) in reg.units() {
            let start = 2 * unit.index() + u32::from(halves.0 == 2);
            let end = start + halves.0.count_ones();
            match runs[own..].last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => runs.push(Run { start, end, operand: name }),
            }
        }
    }
    footprint
}

pub(super) struct Footprints {
    insts: Vec<Footprint>,
    first: Vec<Option<Inst>>,
    /// The blocks that a block leads to, by their index. Each set is made when first needed.
    reached: RefCell<FxHashMap<Block, Vec<bool>>>,
}

impl Footprints {
    pub fn new(host: &FunctionHost<'_>) -> Footprints {
        let function = host.function();
        let mut insts = Vec::new();
        insts.resize_with(function.inst_count(), Footprint::default);
        let mut first = vec![None; function.block_count()];
        for &block in function.layout() {
            for &inst in
                function[block].insts().iter().rev().filter(|&&it| !function[it].is_debug())
            {
                let next = first[block.index()].replace(inst);
                insts[inst.index()] = Footprint { next, ..footprint(&function[inst]) };
            }
        }
        Footprints { insts, first, reached: RefCell::default() }
    }

    fn of(&self, inst: Inst) -> &Footprint {
        &self.insts[inst.index()]
    }

    /// The instructions that may run right after this one. A branch may stand above another.
    fn followers(&self, function: &Function, inst: Inst) -> SmallVec<[Inst; 2]> {
        let next = self.of(inst).next;
        let mut found = SmallVec::from_iter(next);
        let mut blocks: SmallVec<[Block; 2]> = match (next, function[inst].block()) {
            (None, Some(block)) => function.successors(block).collect(),
            _ => function[inst].operands.iter().filter_map(|it| it.as_block()).collect(),
        };
        let mut seen = FxHashSet::default();
        while let Some(block) = blocks.pop() {
            match self.first[block.index()] {
                Some(first) if !found.contains(&first) => found.push(first),
                None if seen.insert(block) => blocks.extend(function.successors(block)),
                _ => {}
            }
        }
        found
    }

    fn next_concerns(
        &self,
        function: &Function,
        mut inst: Inst,
        access: Inst,
    ) -> SmallVec<[Inst; 2]> {
        let results = &self.of(access).writes;
        while let Some(next) = self.of(inst).next.filter(|_| !function[inst].has(Flag::Branch)) {
            let own = self.of(next);
            let shared =
                first_shared(results, &own.reads).or_else(|| first_shared(results, &own.writes));
            if own.concerns_counters || shared.is_some() {
                return SmallVec::from_iter([next]);
            }
            inst = next;
        }
        self.followers(function, inst)
    }

    fn reaches(&self, function: &Function, from: Block, to: Block) -> bool {
        let search = || {
            let mut reached = vec![false; function.block_count()];
            let mut pending: Vec<Block> = function.successors(from).collect();
            while let Some(block) = pending.pop() {
                if !std::mem::replace(&mut reached[block.index()], true) {
                    pending.extend(function.successors(block));
                }
            }
            reached
        };
        self.reached.borrow_mut().entry(from).or_insert_with(search)[to.index()]
    }
}

/// The rows of `close_pair`.
pub(super) fn close_pair_rows(host: &FunctionHost<'_>, cells: &mut Vec<Word>) {
    let (function, all) = (host.function(), host.footprints());
    let [read, write, source] = ["read", "write", "source"].map(|it| host.symbol(it));
    let is_setting = |reg: PhysReg| reg == PhysReg::m0() || reg == PhysReg::mode();
    for first in host.layout.code() {
        let (inst, ours) = (&function[first], all.of(first));
        let is_mfma = inst.has(Flag::Mfma) && inst.operand("src2").is_some();
        let sets = inst.regs().any(|it| it.is_def && it.reg.as_physical().is_some_and(is_setting));
        let results = if sets || inst.has(Flag::Valu) { &ours.writes[..] } else { &[] };
        let sources = if is_mfma || inst.has(Flag::MayStore) { &ours.reads[..] } else { &[] };
        if results.is_empty() && sources.is_empty() {
            continue;
        }
        let window = if is_mfma { MATRIX_WINDOW } else { WINDOW };
        // Each with the results that nothing has overwritten on the way.
        let start = |it| (it, 0, SmallVec::<[Run; 4]>::from_slice(results));
        let mut pending: Vec<_> = all.followers(function, first).into_iter().map(start).collect();
        let mut seen: SmallVec<[(Inst, u32); 8]> = SmallVec::new();
        while let Some((second, states, mut live)) = pending.pop() {
            if states >= window || seen.iter().any(|it| it.0 == second && it.1 <= states) {
                continue;
            }
            seen.push((second, states));
            let theirs = all.of(second);
            let kinds = [
                (read, &live[..], &theirs.reads),
                (write, &live, &theirs.writes),
                (source, sources, &theirs.writes),
            ];
            for (kind, earlier, later) in kinds {
                for (earlier, later) in
                    earlier.iter().flat_map(|a| later.iter().map(move |b| (a, b)))
                {
                    let Some(reg) = earlier.shared(later) else { continue };
                    let operand =
                        host.symbol(if kind == source { earlier.operand } else { later.operand });
                    cells.extend([
                        inst_word(first),
                        inst_word(second),
                        kind,
                        reg,
                        operand,
                        states.into(),
                    ]);
                }
            }
            live.retain(|run| {
                !theirs.writes.iter().any(|it| it.start <= run.start && run.end <= it.end)
            });
            let further = all.followers(function, second).into_iter();
            pending.extend(further.map(|it| (it, states + theirs.wait_states, live.clone())));
        }
    }
}

type Call<T> = fn(&FunctionHost<'_>, &[Word]) -> Option<T>;

fn pair<'h>(host: &'h FunctionHost<'_>, words: &[Word]) -> Option<[&'h Footprint; 2]> {
    Some([host.real(words[0])?, host.real(words[1])?].map(|it| host.footprints().of(it)))
}

pub(super) fn builtin(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "reads_result" => {
            |host, a| pair(host, a).and_then(|[a, b]| first_shared(&a.reads, &b.writes))
        }
        "overwrites_result" => {
            |host, a| pair(host, a).and_then(|[a, b]| first_shared(&a.writes, &b.writes))
        }
        "leads_to" => |host, a| {
            host.footprints().reaches(host.function(), block_of(a[0]), block_of(a[1])).then_some(1)
        },
        "may_write_any_register" => {
            |host, a| host.with(a[0], |it| clobbers_registers(it).then_some(1))
        }
        "register_number" => |_, a| reg_of(a[0]).as_physical()?.number().map(Word::from),
        "register_dwords" => |_, a| Some(reg_of(a[0]).as_physical()?.dwords().into()),
        "register_numbered" => |host, a| {
            let name = format!("{}{}", host.symbol_text(a[0]), a[1] as i64);
            Some(reg_word(PhysReg::by_name(&name)?.into()))
        },
        "setting" => |host, a| host.function().setting(&host.symbol_text(a[0])).map(Word::from),
        "calling_convention" => {
            |host, _| Some(host.symbol(host.function().ir()?.calling_convention()?))
        }
        "fences" => |host, _| Some(host.symbol(host.function().info("fences")?)),
        "matrix_rows" => |_, a| match Operation::of_opcode(opcode_of(a[0])?) {
            Operation::Matrix(shape) => Some(shape.rows.into()),
            _ => None,
        },
        "matrix_input" => |host, a| match Operation::of_opcode(opcode_of(a[0])?) {
            Operation::Matrix(shape) if !shape.is_full_precision => Some(host.symbol("narrow")),
            Operation::Matrix(shape) => Some(host.symbol(&format!("f{}", shape.bits))),
            _ => None,
        },
        _ => return None,
    })
}

pub(super) fn many(name: &str) -> Option<Call<Vec<Word>>> {
    Some(match name {
        "follower" => |host, a| {
            let followers = host.footprints().followers(host.function(), host.real(a[0])?);
            Some(followers.into_iter().map(inst_word).collect())
        },
        "next_concern" => |host, a| {
            let next = host.footprints().next_concerns(
                host.function(),
                host.real(a[0])?,
                host.real(a[1])?,
            );
            Some(next.into_iter().map(inst_word).collect())
        },
        "units" => |_, a| {
            Some(reg_of(a[0]).as_physical()?.units().map(|it| reg_word(it.0.into())).collect())
        },
        "reading_operand" => |host, a| {
            let start = 2 * reg_of(a[1]).as_physical()?.index();
            let unit = Run { start, end: start + 2, operand: "" };
            let reads = host.footprints().of(host.real(a[0])?).reads.iter();
            let mut names: Vec<Word> = reads
                .filter(|it| it.shared(&unit).is_some())
                .map(|it| host.symbol(it.operand))
                .collect();
            names.dedup();
            Some(names)
        },
        _ => return None,
    })
}
