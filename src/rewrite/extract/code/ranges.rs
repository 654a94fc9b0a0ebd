//! Where each register is live, and what it costs to hold it there.

use smallvec::SmallVec;

use super::{Code, Piece, RegId};
use crate::rewrite::extract::order::Place;
use crate::rewrite::extract::pressure::Interval;

impl Code<'_> {
    /// What it costs to hold a register as it is held now.
    pub fn holding_of(&self, reg: RegId) -> f64 {
        let price = |file| {
            self.registers[reg].range.iter().map(|&it| self.prices.of_holding(file, it)).sum()
        };
        self.file(reg).map_or(0.0, price)
    }

    /// What it would cost to hold a piece on, down to this place.
    pub fn holding_until(&self, piece: Piece, place: Place) -> f64 {
        let ends = self.registers[piece.reg].range.iter().map(|it| it.to);
        let (Some(file), Some(def), Some(end)) =
            (self.file(piece.reg), self.def(piece.reg), ends.max())
        else {
            return 0.0;
        };
        let to = self.line.reach(def.place, place.slot());
        self.prices.of_holding(file, Interval { from: end + 1, to, count: piece.dwords.into() })
    }

    /// Each dword is live from the def to its last read. One that nothing reads is still written.
    pub(super) fn range(&self, reg: RegId) -> SmallVec<[Interval; 1]> {
        let register = &self.registers[reg];
        let first = register.rewritten.map(|it| it.0).or(self.def(reg).map(|def| def.place));
        let Some(def) = first.filter(|_| register.class.is_some()) else { return SmallVec::new() };
        let from = def.slot() - u32::from(register.is_early_clobber && def.is_own());
        let last_def = register.rewritten.map_or(def.slot(), |it| it.1);
        let (mut range, mut open) = (SmallVec::new(), self.whole(reg).lanes());
        for read in register.readers.iter().rev() {
            let count = (open & read.lanes).count_ones() as i32;
            if count > 0 {
                let to = self.line.reach(def, read.slot);
                let to = if register.rewritten.is_some() { to.max(last_def) } else { to };
                range.extend((to >= from).then_some(Interval { from, to, count }));
                open &= !read.lanes;
            }
            if open == 0 {
                return range;
            }
        }
        range.push(Interval { from, to: last_def, count: open.count_ones() as i32 });
        range
    }

    pub(super) fn update_ranges(&mut self) {
        while let Some(reg) = self.stale.pop() {
            let range = self.range(reg);
            self.registers[reg].is_stale = false;
            let Some(file) = self.file(reg).filter(|_| range != self.registers[reg].range) else {
                continue;
            };
            let old = std::mem::replace(&mut self.registers[reg].range, range.clone());
            for (interval, sign) in
                old.into_iter().map(|it| (it, -1)).chain(range.into_iter().map(|it| (it, 1)))
            {
                self.profile.add(file, interval, sign);
                self.holding += f64::from(sign) * self.prices.of_holding(file, interval);
            }
        }
    }
}
