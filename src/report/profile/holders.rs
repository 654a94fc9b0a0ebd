//! What holds the registers: for each live 32-bit part, where its value is made and why it lives.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Profile;
use crate::isa::LaneMask;
use crate::mir::{Block, Function, Inst, Instruction, Operand, Reg};

/// A value is followed back through at most this many copies.
const MOST_COPIES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// A loop around the point updates it, and its next iteration reads it.
    LoopCarried,
    /// Made before the innermost loop (or outside loops, before the block), and still needed.
    LiveThrough,
    Temporary,
}

impl Role {
    pub const ALL: [Role; 3] = [Role::LoopCarried, Role::LiveThrough, Role::Temporary];

    pub fn name(self) -> &'static str {
        ["loop-carried", "live-through", "temporary"][self as usize]
    }
}

/// One live 32-bit part of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    pub reg: Reg,
    /// What computes the value, copies aside. `None` if it comes from outside the function.
    pub maker: Option<Inst>,
    pub role: Role,
}

/// A register, and which of its 32-bit parts.
type Part = (Reg, u32);

pub struct Holders<'a> {
    profile: &'a Profile<'a>,
    /// For each part, the points before the instructions that write it, in order.
    writes: FxHashMap<Part, Vec<usize>>,
    /// For each part and loop header, the last of those points in that loop.
    writes_in_loop: FxHashMap<(Part, Block), usize>,
    /// Parts that are carried round the loop with that header, or copied into such a part.
    carried: FxHashSet<(Part, Block)>,
}

fn dwords(lanes: LaneMask) -> impl Iterator<Item = u32> {
    (0..32).filter(move |&dword| lanes.overlaps(LaneMask::of_dwords(dword, 1)))
}

fn written(function: &Function, inst: Inst) -> impl Iterator<Item = Part> {
    function.regs(inst).filter(|it| it.is_def).flat_map(|it| function.dwords(it))
}

impl<'a> Holders<'a> {
    pub fn new(profile: &'a Profile<'a>) -> Holders<'a> {
        let (writes, writes_in_loop, carried) = Default::default();
        let mut holders = Holders { profile, writes, writes_in_loop, carried };
        let mut pending = Vec::new();
        for (at, point) in profile.points.iter().enumerate() {
            let Some(inst) = point.next else { continue };
            for part in written(profile.function, inst).filter(|it| profile.meter.counts(it.0)) {
                holders.writes.entry(part).or_default().push(at);
                for header in profile.cfg.loops_around(point.block).map(|it| it.header) {
                    holders.writes_in_loop.insert((part, header), at);
                    let is_phi = header == point.block && profile.function[inst].is_phi();
                    if is_phi || holders.is_live_in(part, header) {
                        pending.push((part, header));
                    }
                }
            }
        }
        while let Some(key) = pending.pop() {
            if let Some(&at) = holders.writes_in_loop.get(&key)
                && holders.carried.insert(key)
            {
                pending.extend(holders.copied_from(key.0, at).map(|(source, _)| (source, key.1)));
            }
        }
        holders
    }

    fn is_live_in(&self, (reg, dword): Part, block: Block) -> bool {
        let live = self.profile.liveness.live_in(block);
        let found = live.binary_search_by_key(&reg, |entry| entry.0);
        found.is_ok_and(|at| live[at].1.overlaps(LaneMask::of_dwords(dword, 1)))
    }

    /// If the write at a point only moves a value: where from, and the point at which it is read.
    fn copied_from(&self, part: Part, at: usize) -> Option<(Part, usize)> {
        let function = self.profile.function;
        let inst: &Instruction = &function[self.profile.points[at].next?];
        let offset = function.dwords(inst.results().next()?).iter().position(|&it| it == part)?;
        let (source, offset, at) = match inst.name() {
            "COPY" => (inst.operands.get(1)?.as_reg()?, offset, at),
            // The input from furthest down is the one that comes round a loop.
            "PHI" => {
                let end = |block| self.profile.points_of(block).end.saturating_sub(1);
                let (source, block) = inst.phi_inputs().max_by_key(|it| end(it.1))?;
                (source, offset, end(block))
            }
            "REG_SEQUENCE" => inst.operands[1..].chunks_exact(2).find_map(|pair| {
                let Operand::SubRegIndex(index) = pair[1] else { return None };
                Some((pair[0].as_reg()?, dwords(index.lanes()).position(|it| it == part.1)?, at))
            })?,
            _ => return None,
        };
        Some((*function.dwords(source).get(offset)?, at))
    }

    /// The write that best explains a part's value at a point: the last one above it in its
    /// block, else the update of a loop that carries it, else the last one above it.
    fn write_seen_from(&self, part: Part, point: usize) -> Option<usize> {
        let (writes, block) = (self.writes.get(&part)?, self.profile.points[point].block);
        let above = writes[..writes.partition_point(|&at| at < point)].last().copied();
        let update = || {
            let mut headers = self.profile.cfg.loops_around(block).map(|it| it.header);
            let header = headers.find(|&it| self.carried.contains(&(part, it)))?;
            self.writes_in_loop.get(&(part, header)).copied()
        };
        above.filter(|&at| self.profile.points[at].block == block).or_else(update).or(above)
    }

    fn holder(&self, part: Part, point: usize) -> Holder {
        let Profile { cfg, points, .. } = self.profile;
        let (block, write) = (points[point].block, self.write_seen_from(part, point));
        let made_in = write.map(|at| points[at].block);
        let made_nearby = match cfg.loops_around(block).next() {
            Some(innermost) => self.writes_in_loop.contains_key(&(part, innermost.header)),
            None => made_in == Some(block),
        };
        let role = match cfg.loops_around(block).any(|it| self.carried.contains(&(part, it.header)))
        {
            true => Role::LoopCarried,
            false if made_nearby => Role::Temporary,
            false => Role::LiveThrough,
        };
        let earlier = |&(part, at): &(Part, usize)| {
            let (source, read_at) = self.copied_from(part, at)?;
            Some((source, self.write_seen_from(source, read_at)?))
        };
        let first = std::iter::successors(write.map(|at| (part, at)), earlier).take(MOST_COPIES);
        Holder { reg: part.0, maker: first.last().and_then(|(_, at)| points[at].next), role }
    }

    /// One holder for each 32-bit register that is live at a point.
    pub fn at(&self, point: usize) -> Vec<Holder> {
        let block = self.profile.points[point].block;
        let mut tracker = self.profile.tracker(block);
        for _ in self.profile.points_of(block).start..point {
            tracker.advance();
        }
        let live = tracker.live().to_vec().into_iter();
        let parts = live.flat_map(|(reg, lanes)| dwords(lanes).map(move |dword| (reg, dword)));
        parts.map(|part| self.holder(part, point)).collect()
    }

    /// Every holder, with the points at which it is live and how many registers it holds there.
    pub fn everywhere(&self) -> Vec<(Holder, Range<usize>, u32)> {
        let Profile { function, points, .. } = self.profile;
        let mut open: FxHashMap<Part, (Holder, usize)> = FxHashMap::default();
        let mut closed: BTreeMap<(usize, usize, Holder), u32> = BTreeMap::new();
        let mut set =
            |open: &mut FxHashMap<_, (Holder, usize)>, part, new: Option<Holder>, point| {
                if open.get(&part).map(|it| it.0) == new {
                    return;
                }
                if let Some((old, start)) = open.remove(&part) {
                    *closed.entry((start, point, old)).or_default() += 1;
                }
                open.extend(new.map(|new| (part, (new, point))));
            };
        for &block in function.layout() {
            let mut tracker = self.profile.tracker(block);
            let entering = tracker.live().to_vec().into_iter();
            let entering = entering.flat_map(|(reg, lanes)| dwords(lanes).map(move |it| (reg, it)));
            let mut changed: Vec<Part> = entering.chain(open.keys().copied()).collect();
            for point in self.profile.points_of(block) {
                for part in changed.drain(..) {
                    let live =
                        tracker.live().lanes(part.0).overlaps(LaneMask::of_dwords(part.1, 1));
                    set(&mut open, part, live.then(|| self.holder(part, point)), point);
                }
                // An `undef` write ends the parts of its register that it does not name, too.
                let named = tracker.advance().into_iter().flat_map(|(inst, _)| function.regs(inst));
                changed
                    .extend(named.flat_map(|it| {
                        function.dwords(&it.with_sub(it.sub.filter(|_| !it.undef)))
                    }));
            }
        }
        for part in Vec::from_iter(open.keys().copied()) {
            set(&mut open, part, None, points.len());
        }
        closed
            .into_iter()
            .map(|((start, end, holder), count)| (holder, start..end, count))
            .collect()
    }
}
