//! What it gains to recompute a register where it is read, instead of holding it.
//!
//! Every crowded place charges rent for each register held there, in instructions. Recomputing
//! saves the rent of the result, and pays for the copies and for holding their inputs longer.
//! An input is recomputed too where that is cheaper.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::line::Spot;
use super::web::{Access, Web, operands};
use crate::isa::{Bank, LaneMask};
use crate::mir::{Inst, VReg};
use crate::schedule::region::Load;

const DEEPEST: u32 = 5;
const MOST_READERS: usize = 64;
const MOST_COPIES: usize = 24;
/// Moving an instruction is nearly free, but should not be done for nothing.
const MOVE: f32 = 0.02;
/// An SGPR's rent, as a share of a vector register's.
const SCALAR_SHARE: f32 = 0.25;

/// Readers that stand close together, and the instructions to copy for them, in order.
pub struct Site {
    pub spot: Spot,
    pub readers: Vec<Inst>,
    pub copied: Vec<Inst>,
}

pub struct Offer {
    pub gain: f32,
    pub sites: Vec<Site>,
    /// The inputs that would be held for longer.
    pub held: Vec<Held>,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub reg: VReg,
    pub lanes: LaneMask,
    until: u32,
}

/// How many results would share the rent of a 32-bit part of an input.
pub type Sharers = FxHashMap<(VReg, u32), u32>;

/// The rent from the start of the line to each place, for vector and scalar registers.
pub struct Rents([Vec<f32>; 2]);

impl Rents {
    /// Holding a vector register at every place that is over `limit` costs `scale`.
    pub fn new(loads: &[Load], limit: Load, scale: f32) -> Rents {
        let sums = |over: fn(Load) -> i32, scale: f32| {
            let mut sums = Vec::with_capacity(loads.len() + 1);
            let mut sum = 0;
            sums.push(0.0);
            for load in loads {
                sum += i64::from(over(load.over(limit)));
                sums.push(sum as f32);
            }
            let each = scale / sum.max(1) as f32;
            sums.iter_mut().for_each(|sum| *sum *= each);
            sums
        };
        Rents([sums(|over| over.vector, scale), sums(|over| over.scalar, scale * SCALAR_SHARE)])
    }

    fn between(&self, bank: Bank, from: u32, to: u32) -> f32 {
        let sums = &self.0[usize::from(bank == Bank::Sgpr)];
        (sums[to as usize] - sums[from as usize]).max(0.0)
    }
}

pub struct Pricer<'a> {
    pub web: &'a Web<'a>,
    pub rents: &'a Rents,
    /// `None` assumes that every reader of an input will share it.
    pub sharers: Option<&'a Sharers>,
}

/// The choices made so far for one offer.
#[derive(Default)]
struct Draft {
    copied: Vec<Inst>,
    held: Vec<Held>,
}

impl Pricer<'_> {
    /// The best way to recompute `reg` for all of its readers from some place on.
    pub fn offer(&self, reg: VReg) -> Option<Offer> {
        let (web, uses) = (self.web, &self.web.uses[reg.index()]);
        let bank = web.function[reg].class().bank();
        let rent = |from, to| self.rents.between(bank, from, to);
        if bank == Bank::Sgpr
            || uses.readers.len() > MOST_READERS
            || uses.spans.iter().all(|&(written, end)| rent(written, end) == 0.0)
        {
            return None;
        }
        let is_writer = |inst: Inst| uses.writers.iter().any(|access| access.0 == inst);
        let mut readers: SmallVec<[Access; 8]> = uses.readers.iter().copied().collect();
        readers.sort_by_key(|&(inst, _)| (!is_writer(inst), web.spot(inst).place, inst));
        let siblings = readers.iter().take_while(|access| is_writer(access.0)).count();

        let (mut draft, mut sites, mut cost) = (Draft::default(), Vec::new(), 0.0);
        let mut best = (0.0, 0, 0);
        let mut end = readers.len();
        while end > siblings {
            let spot = |at: usize| web.spot(readers[at].0);
            let together = |at: usize| {
                spot(at - 1).region == spot(at).region
                    && rent(spot(at - 1).place, spot(at).place) <= 2.0 * spot(at).weight as f32
            };
            let start = (siblings + 1..end).rev().find(|&at| !together(at)).unwrap_or(siblings);
            let start = (start..end - 1)
                .find(|&at| self.can_share_copies(reg, &readers[at..end]))
                .unwrap_or(end - 1);
            let group = &readers[start..end];
            if spot(start).region.is_none()
                || !group.iter().all(|&access| self.may_serve(reg, access))
            {
                break;
            }
            let lanes = group.iter().fold(LaneMask::NONE, |all, access| all | access.1);
            cost += self.copy(reg, lanes, spot(start), (0, start == siblings), &mut draft);
            cost += lanes.dwords() as f32 * rent(spot(start).place, spot(end - 1).place);
            let copied = std::mem::take(&mut draft.copied);
            sites.push(Site {
                spot: spot(start),
                readers: group.iter().map(|it| it.0).collect(),
                copied,
            });

            let freed = (0..).zip(&uses.spans).map(|(dword, &(written, old_end))| {
                let part = LaneMask::of_dwords(dword, 1);
                let left = readers[..start].iter().filter(|access| access.1.overlaps(part));
                let ends = left.map(|access| web.line.lives_until(written, web.spot(access.0)));
                rent(ends.fold(written, u32::max), old_end)
            });
            let gain = freed.sum::<f32>() - cost;
            if gain > best.0 {
                best = (gain, sites.len(), draft.held.len());
            }
            end = start;
        }
        sites.truncate(best.1);
        draft.held.truncate(best.2);
        (best.0 > 0.0).then_some(Offer { gain: best.0, sites, held: draft.held })
    }

    fn writers(&self, reg: VReg, lanes: LaneMask) -> impl Iterator<Item = Inst> {
        let writers = self.web.uses[reg.index()].writers.iter();
        writers.filter(move |access| access.1.overlaps(lanes)).map(|access| access.0)
    }

    /// Copies go above the first reader. A writer that is still to come there, of lanes for a later
    /// reader, may not have its inputs yet.
    fn can_share_copies(&self, reg: VReg, group: &[Access]) -> bool {
        let web = self.web;
        let lanes = group.iter().fold(LaneMask::NONE, |all, access| all | access.1);
        group.iter().map(|it| web.rank(it.0)).min().is_none_or(|first| {
            self.writers(reg, lanes).map(|it| web.rank(it)).all(|it| it.0 != first.0 || it < first)
        })
    }

    fn may_serve(&self, reg: VReg, (reader, lanes): Access) -> bool {
        let mut writers = self.writers(reg, lanes).peekable();
        writers.peek().is_some() && writers.all(|writer| self.web.may_copy(writer, reader))
    }

    /// Adds the writers of some lanes to the draft, and returns the cost. `leaves` says that
    /// the originals would be left unread.
    fn copy(
        &self,
        reg: VReg,
        lanes: LaneMask,
        site: Spot,
        (depth, leaves): (u32, bool),
        draft: &mut Draft,
    ) -> f32 {
        let mut cost = 0.0;
        for writer in self.writers(reg, lanes) {
            if draft.copied.contains(&writer) {
                continue;
            }
            let saved = if leaves { self.web.spot(writer).weight } else { 0 };
            cost += site.weight.saturating_sub(saved) as f32 + MOVE;
            for (input, lanes) in operands(&self.web.function, writer, false) {
                cost += self.provide(input, (writer, lanes), site, (depth + 1, leaves), draft);
            }
            draft.copied.push(writer);
        }
        cost
    }

    /// Makes an input available at a site in the cheaper way, and returns the cost.
    fn provide(
        &self,
        reg: VReg,
        access: Access,
        site: Spot,
        (depth, leaves): (u32, bool),
        draft: &mut Draft,
    ) -> f32 {
        let (uses, lanes) = (&self.web.uses[reg.index()], access.1);
        if self.writers(reg, lanes).all(|writer| draft.copied.contains(&writer)) {
            return 0.0;
        }
        let bank = self.web.function[reg].class().bank();
        let (mut holding, mut until) = (0.0, 0);
        for dword in lanes.parts() {
            let Some(&(written, end)) = uses.spans.get(dword as usize) else { continue };
            let part = LaneMask::of_dwords(dword, 1);
            let held =
                draft.held.iter().filter(|held| held.reg == reg && held.lanes.overlaps(part));
            let end = held.fold(end, |end, held| end.max(held.until));
            until = self.web.line.lives_until(written, site);
            let sharers = match self.sharers {
                Some(sharers) => sharers.get(&(reg, dword)).map_or(1, |&count| count as usize),
                None => {
                    uses.readers.iter().take(MOST_READERS).filter(|it| it.1.overlaps(part)).count()
                }
            };
            holding += self.rents.between(bank, end, until) / sharers.max(1) as f32;
            // A lane mask that is held for long is a burden even where SGPRs are not yet short.
            holding += if bank == Bank::Sgpr && until > end { 4.0 * MOVE } else { 0.0 };
        }
        if holding == 0.0 {
            return 0.0;
        }
        if depth <= DEEPEST && draft.copied.len() < MOST_COPIES && self.may_serve(reg, access) {
            let marks = (draft.copied.len(), draft.held.len());
            let leaves = leaves && uses.readers.len() <= 2 * uses.writers.len();
            let copying = self.copy(reg, lanes, site, (depth, leaves), draft);
            if copying < holding {
                return copying;
            }
            draft.copied.truncate(marks.0);
            draft.held.truncate(marks.1);
        }
        draft.held.push(Held { reg, lanes, until });
        holding
    }
}
