//! Copies: plain, between lanes and scalars, and indexed.

use super::Machine;
use super::registers::GARBAGE;
use crate::check::interpreter::lanes;
use crate::check::interpreter::program::{Indexed, Permute, Place, Source, Transfer};
use crate::isa::dpp_source;

impl Machine<'_, '_> {
    pub(super) fn copy(&mut self, to: Place, from: Source, all_lanes: bool) {
        let active = if to.vector && all_lanes {
            lanes::first(self.program.wave_size)
        } else {
            self.active(to.vector)
        };
        self.copy_lanes(to, from, active);
    }

    fn copy_lanes(&mut self, to: Place, from: Source, active: u64) {
        let mut row = [0; lanes::MOST];
        let row = &mut row[..lanes::span(active)];
        // Physical tuples may overlap.
        let downward = from.place().is_some_and(|from| from.slot < to.slot);
        for at in 0..to.dwords {
            let at = if downward { to.dwords - 1 - at } else { at };
            let place = Place { slot: to.slot + at, dwords: 1, ..to };
            if to.vector {
                let undefined = self.registers.read(from.dword(at), row);
                self.registers.write(place, row, undefined, active);
            } else {
                let (value, undefined) = self.registers.scalar(from.dword(at));
                self.registers.set_scalar(place, value, undefined);
            }
        }
    }

    fn lane_number(&mut self, lane: Source) -> (usize, u64) {
        let (lane, undefined) = self.registers.scalar(lane);
        (lane as usize % self.program.wave_size, lanes::all_if(undefined != 0))
    }

    pub(super) fn read_lane(&mut self, to: Place, from: Source, lane: Option<Source>) {
        let (lane, unknown) = match lane {
            Some(lane) => self.lane_number(lane),
            None => (lanes::lowest(self.active(true)), 0),
        };
        for at in 0..to.dwords {
            let (value, undefined) = self.registers.lane(from.dword(at), lane);
            let place = Place { slot: to.slot + at, dwords: 1, ..to };
            self.registers.set_scalar(place, value, undefined | unknown);
        }
    }

    pub(super) fn write_lane(&mut self, to: Place, from: Source, lane: Source) {
        let (lane, unknown) = self.lane_number(lane);
        self.trace.is_undefined |= unknown != 0;
        self.copy_lanes(to, from, 1 << lane);
    }

    pub(super) fn permute(&mut self, permute: &Permute) {
        let (active, width) = (self.active(true), self.program.wave_size);
        let source = |lane: usize| {
            let source = dpp_source(permute.control, lane as u32)? as usize;
            lanes::has(active, source).then_some(source)
        };
        let enabled = lanes::filter(active & permute.allowed, |it| {
            permute.fills_with_zero || source(it).is_some()
        });
        self.registers.set_scalar(permute.enabled, enabled, 0);
        for at in 0..permute.to.dwords {
            let mut row = [0; lanes::MOST];
            let open = self.registers.read(permute.from.dword(at), &mut row[..width]);
            let fetched: [u32; lanes::MOST] =
                std::array::from_fn(|lane| source(lane).map_or(0, |it| row[it]));
            let undefined =
                lanes::filter(enabled, |lane| source(lane).is_some_and(|it| lanes::has(open, it)));
            let to = Place { slot: permute.to.slot + at, dwords: 1, ..permute.to };
            self.registers.write(to, &fetched[..width], undefined, enabled);
        }
    }

    pub(super) fn indexed(&mut self, indexed: &Indexed) {
        let &Indexed { tuple, first, index, transfer, dwords } = indexed;
        let vector = tuple.vector || matches!(transfer, Transfer::ReadInto(to) if to.vector);
        let active = self.active(vector);
        let mut indices = [GARBAGE; lanes::MOST];
        let unknown = self.registers.read(index, &mut indices[..lanes::span(active)]);
        let element = |lane: usize| first.wrapping_add(indices[lane] as i32);
        let place = |lane: usize| {
            let place = tuple.slice(u32::try_from(element(lane)).ok()?, dwords)?;
            (place.dwords == dwords && !lanes::has(unknown, lane)).then_some(place)
        };
        let missed = lanes::filter(active, |lane| place(lane).is_none());
        if missed == active && self.trace.missed_element.is_none() {
            self.trace.missed_element = lanes::each(active).map(element).min();
        }
        // After allocation such a write lands in some other value.
        let is_write = matches!(transfer, Transfer::Write(_));
        self.trace.is_undefined |= self.program.semantics.is_lowering && is_write && missed != 0;
        let mut left = active;
        while left != 0 {
            let place = place(lanes::lowest(left));
            let same = |lane| element(lane) == element(lanes::lowest(left));
            let group = if place.is_some() { lanes::filter(left & !missed, same) } else { missed };
            match (transfer, place) {
                (Transfer::ReadInto(to), Some(from)) => self.copy_lanes(to, from.into(), group),
                (Transfer::Write(value), Some(to)) => self.copy_lanes(to, value, group),
                (Transfer::ReadInto(to), None) => self.copy_lanes(to, Source::Undefined, group),
                (Transfer::Write(_), None) => self.copy_lanes(tuple, Source::Undefined, group),
            }
            left &= !group;
        }
    }
}
