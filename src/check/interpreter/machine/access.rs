//! Loads and stores: each lane's address and bounds, then the bytes.

use super::{Machine, Stored};
use crate::check::interpreter::program::{Access, Address, Part, Region, Stability};
use crate::check::interpreter::trace::{MemoryEvent, Observed};
use crate::check::interpreter::{hash, lanes};
use crate::isa::meaning::{SCRATCH_WINDOW, Term};

/// Where each lane's access goes.
struct Located {
    addresses: [u64; lanes::MOST],
    undefined: u64,
    policy: u32,
}

impl Machine<'_, '_> {
    pub(super) fn access(&mut self, access: &Access) {
        let active = self.active(access.vector);
        if active == 0 {
            return;
        }
        let mut located = self.locate(access, lanes::span(active));
        located.undefined |= self.outside_the_stack(access, active, &located);
        self.log(access, active, &located);
        self.trace.is_undefined |= located.undefined & active != 0
            && (access.store || access.ordered || self.program.semantics.loads_fault);
        if access.ordered {
            self.show_access(access, active, &located);
        }
        let overlapping = self.world.overlapping.get(&self.op).filter(|_| self.limits.leads);
        let undefined = located.undefined | overlapping.copied().unwrap_or(0);
        for part in &access.parts {
            // A part costs about as much as an instruction.
            self.trace.steps += 1;
            if access.store {
                self.store(part, active, undefined, &located);
            } else {
                self.load(access, part, active, undefined, &located);
            }
        }
    }

    fn locate(&mut self, access: &Access, span: usize) -> Located {
        let mut located =
            Located { addresses: [0; lanes::MOST], undefined: 0, policy: access.cache_policy };
        match &access.address {
            Address::Computed(evaluation) => {
                // Even a scalar address is undefined as a whole, like that of a lane.
                self.evaluate(evaluation, true, span);
                let (formula, scratch) = (&evaluation.code.formula, &*self.scratch);
                let known = &formula.meaning;
                let varies = |term: &&Term| formula.constant(**term).is_none();
                for &term in known.start.iter().chain(known.policy.iter().filter(varies)) {
                    located.undefined |= scratch.undefined(term).iter().fold(0, |all, it| all | it);
                }
                if varies(&&known.is_undefined) {
                    located.undefined |= scratch.lanes(known.is_undefined);
                }
                let descriptor = known.policy.iter().filter(varies).map(|&it| scratch.row(it)[0]);
                located.policy ^= descriptor.fold(0, hash::mix) as u32;
                known
                    .start
                    .iter()
                    .for_each(|&it| located.addresses[..span].copy_from_slice(scratch.row(it)));
            }
            &Address::Hashed { key, ref inputs, offset } => {
                let mut digests = [key as u32; lanes::MOST];
                located.undefined = self.digest(inputs, false, true, &mut digests[..span]);
                for (address, &digest) in located.addresses.iter_mut().zip(&digests[..span]) {
                    *address = (hash::mix(key, digest.into()) << 6).wrapping_add_signed(offset);
                }
            }
        }
        located
    }

    /// The lanes that miss every stack object. Once the frame is laid out, they hit something else.
    fn outside_the_stack(&self, access: &Access, active: u64, located: &Located) -> u64 {
        let Some(objects) = &self.program.stack else { return 0 };
        lanes::filter(active, |lane| {
            let start = located.addresses[lane];
            let is_inside = |part: &Part| {
                let first = part.address(start) as u32;
                objects.iter().any(|it| it.contains(&first) && it.end - first >= part.bytes)
            };
            start >> 32 == SCRATCH_WINDOW && !access.parts.iter().all(is_inside)
        })
    }

    /// The lanes in which a part moves. Its access must be the last thing that was evaluated.
    fn in_bounds(&self, part: &Part, active: u64) -> u64 {
        part.in_bounds.map_or(active, |it| self.scratch.lanes(it) & active)
    }

    fn log(&mut self, access: &Access, active: u64, located: &Located) {
        let (trace, count) = (&mut self.trace, lanes::span(active));
        let spread = |set: u64| if access.vector { set } else { lanes::all_if(set & 1 != 0) };
        let touch = MemoryEvent {
            op: self.op,
            visit: trace.visits.len(),
            epoch: self.memory.epoch,
            lanes: spread(active),
            undefined: spread(located.undefined),
            first: trace.addresses.len(),
            count,
        };
        trace.touches.push(touch);
        trace.addresses.extend(&located.addresses[..count]);
        if access.needs_alignment > 1 {
            let bits = lanes::each(active).fold(0, |bits, lane| bits | located.addresses[lane]);
            trace.broke_alignment |= bits & (access.promised_alignment - 1) != 0;
            if bits & (access.needs_alignment - 1) != 0 {
                trace.misaligned.get_or_insert(touch);
            }
        }
    }

    fn show_access(&mut self, access: &Access, active: u64, located: &Located) {
        let mut values = Vec::new();
        for lane in lanes::each(active) {
            let (address, lane) = (located.addresses[lane], access.vector.then_some(lane as u8));
            let halves = [address as u32, (address >> 32) as u32];
            values.extend(halves.map(|value| Observed { value, undefined: false, input: 0, lane }));
        }
        for part in access.parts.iter().filter(|_| access.store) {
            let start = values.len();
            self.show(1, part.data, active, &mut values);
            values[start..].iter_mut().for_each(|shown| shown.value &= bits_of(part));
        }
        let layout: Vec<_> = access.parts.iter().map(|part| (part.offset, part.bytes)).collect();
        self.record(hash::of((access.store, located.policy, layout)), Some(active), values);
    }

    fn store(&mut self, part: &Part, active: u64, undefined: u64, located: &Located) {
        let mut row = [0; lanes::MOST];
        let row = &mut row[..lanes::span(active)];
        let undefined = undefined | self.registers.read(part.data, row);
        if active & !undefined != 0 && !self.trace.is_undefined {
            self.trace.defined_stores.push(self.op);
        }
        let policies =
            u32::from(located.policy.to_le_bytes().into_iter().fold(0, u8::wrapping_add))
                * 0x0101_0101;
        self.trace.sample(part.address(located.addresses[row.len() - 1]) as u32, row, active);
        for lane in lanes::each(self.in_bounds(part, active)) {
            let address = part.address(located.addresses[lane]);
            let shift = 8 * (address & 3);
            let value = u64::from(convert(row[lane], part.conversion)) << shift;
            let written = u64::from(bits_of(part)) << shift;
            for at in (0..2).filter(|at| (written >> (32 * at)) as u32 != 0) {
                let stored = Stored {
                    value: (value >> (32 * at)) as u32,
                    written: (written >> (32 * at)) as u32,
                    undefined: lanes::all_if(lanes::has(undefined, lane)) as u32,
                    policy: located.policy,
                    policies,
                    op: self.op as u32,
                    step: self.trace.steps,
                };
                self.memory.store(Part::dword(address, at), lane as u8, stored);
            }
        }
    }

    fn load(
        &mut self,
        access: &Access,
        part: &Part,
        active: u64,
        mut undefined: u64,
        located: &Located,
    ) {
        let mut row = [0; lanes::MOST];
        for lane in lanes::each(self.in_bounds(part, active)) {
            let address = part.address(located.addresses[lane]);
            let shift = 8 * (address & 3);
            let wanted = u64::from(bits_of(part)) << shift;
            let (mut bits, mut open) =
                self.dword(access, Part::dword(address, 0), lane, located.policy);
            if wanted >> 32 != 0 {
                let high = self.dword(access, Part::dword(address, 1), lane, located.policy);
                (bits, open) = (bits | high.0 << 32, open | high.1 << 32);
            }
            undefined |= u64::from(open & wanted != 0) << lane;
            let (value, spare) = (((bits & wanted) >> shift) as u32, 32 - 8 * part.bytes);
            let value = if part.signed { ((value << spare) as i32 >> spare) as u32 } else { value };
            row[lane] = convert(value, part.conversion);
            // Between two volatile or atomic loads, another wave may have written.
            if access.ordered && access.region != Region::Private {
                row[lane] =
                    self.state.shape(hash::stir(row[lane], self.trace.events.len() as u32), 0);
            }
        }
        if let Some(to) = part.data.place() {
            self.registers.write(to, &row[..lanes::span(active)], undefined, active);
        }
    }

    /// A dword as a lane sees it, and its undefined bits.
    fn dword(&mut self, access: &Access, dword: u64, lane: usize, policy: u32) -> (u64, u64) {
        let (initial, epoch) = (&mut self.world.initial, self.memory.epoch);
        if access.stability != Stability::None && self.limits.leads {
            initial.keep(dword, access.stability, epoch);
        }
        let stored = match access.vector {
            true => self.memory.stored(dword, lane as u8),
            false if self.world.scalars_see_stores => {
                self.memory.stored_by_any(dword, self.program.wave_size as u8)
            }
            false => None,
        };
        let Stored { value, written, mut undefined, .. } = stored.copied().unwrap_or_default();
        if self.program.stack.is_some() && dword >> 30 == SCRATCH_WINDOW {
            undefined |= !written;
        }
        let rest =
            if written == u32::MAX { 0 } else { initial.read(dword, lane as u8, epoch, policy) };
        ((value & written | rest & !written).into(), undefined.into())
    }
}

fn bits_of(part: &Part) -> u32 {
    u32::MAX >> (32 - 8 * part.bytes)
}

fn convert(value: u32, conversion: u32) -> u32 {
    if conversion == 0 { value } else { hash::stir(conversion, value) }
}
