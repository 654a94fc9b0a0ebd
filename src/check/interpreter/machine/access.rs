//! Loads and stores: each lane's address and bounds, then the bytes.

use super::{Machine, Stored};
use crate::check::interpreter::program::{
    Access, Address, GDS_APERTURE, LDS_APERTURE, PRIVATE_APERTURE, Part, Region, Source, Stability,
};
use crate::check::interpreter::trace::{MemoryEvent, Observed};
use crate::check::interpreter::{hash, lanes};

/// Neighbouring offsets of a swizzled buffer lie this many times as far apart in memory.
const SWIZZLE: u64 = 64;

/// Where each lane's access goes.
struct Located {
    addresses: [u64; lanes::MOST],
    /// The bytes from the address on that are in bounds.
    room: [u64; lanes::MOST],
    /// Where LDS ends. Each part is held against it by itself, after its address has wrapped.
    end: u64,
    undefined: u64,
    policy: u32,
}

impl Located {
    fn is_in_bounds(&self, part: &Part, lane: usize) -> bool {
        part.needs <= self.room[lane]
            && (part.address(self.addresses[lane]) & 0xffff_ffff) + u64::from(part.bytes)
                <= self.end
    }
}

impl Machine<'_, '_> {
    pub(super) fn access(&mut self, access: &Access) {
        let active = self.active(access.vector);
        if active == 0 {
            return;
        }
        let located = self.locate(access, lanes::span(active));
        self.log(access, active, &located);
        self.trace.is_undefined |=
            located.undefined & active != 0 && (access.store || access.ordered);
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
        let mut located = Located {
            addresses: [0; lanes::MOST],
            room: [u64::MAX; lanes::MOST],
            end: u64::MAX,
            undefined: 0,
            policy: access.cache_policy,
        };
        let constant = access.constant as u64;
        let Located { addresses, room, end, undefined, policy } = &mut located;
        let (addresses, room) = (&mut addresses[..span], &mut room[..span]);
        let [mut first, mut second] = [[0; lanes::MOST]; 2];
        let (first, second) = (&mut first[..span], &mut second[..span]);
        match access.address {
            Address::Wide { base, offset } => {
                *undefined = self.registers.read_wide(base.into(), addresses)
                    | self.registers.read(offset, first);
                for (address, &offset) in addresses.iter_mut().zip(&*first) {
                    *address = address.wrapping_add(offset.into()).wrapping_add(constant);
                }
            }
            Address::Narrow { terms, limit } => {
                *undefined =
                    self.registers.read(terms[0], first) | self.registers.read(terms[1], second);
                let aperture = match access.region {
                    Region::Lds => LDS_APERTURE,
                    Region::Gds => GDS_APERTURE,
                    _ => PRIVATE_APERTURE,
                };
                for (lane, address) in addresses.iter_mut().enumerate() {
                    let sum = first[lane].wrapping_add(second[lane]).wrapping_add(constant as u32);
                    *address = aperture | u64::from(sum);
                }
                if let Some(limit) = limit {
                    let (limit, unknown) = self.registers.scalar(limit);
                    *undefined |= lanes::all_if(unknown != 0);
                    // The usual limit of -1 is none.
                    if limit as u32 != u32::MAX {
                        *end = limit;
                    }
                    // gfx6 checks the base before it adds the offset, and has no LDS that high.
                    if self.program.function.target().generation() == 6 && access.has_offset() {
                        let negative = lanes::filter(lanes::first(span), |lane| {
                            (first[lane] | addresses[lane] as u32) >> 31 != 0
                        });
                        lanes::each(negative).for_each(|lane| room[lane] = 0);
                        *undefined |= negative;
                    }
                }
            }
            Address::Buffer { descriptor, base, index, offset, unchecked_offset, swizzled } => {
                let [low, high, records, format] = [0, 1, 2, 3].map(|at| {
                    let (word, unknown) = self.registers.scalar(descriptor.dword(at));
                    *undefined |= lanes::all_if(unknown != 0);
                    word & 0xffff_ffff
                });
                let (unchecked, unknown) = self.registers.scalar(unchecked_offset.dword(0));
                *policy ^= hash::of((high >> 16, records, format)) as u32;
                *undefined |= lanes::all_if(unknown != 0)
                    | self.registers.read_wide(base.unwrap_or(Source::ZERO).into(), addresses)
                    | self.registers.read(offset, first)
                    | self.registers.read(index.unwrap_or(Source::ZERO), second);
                let (start, stride) = (
                    ((high & 0xffff) << 32 | low) + (unchecked & 0xffff_ffff),
                    high >> 16 & 0x3fff,
                );
                for (lane, address) in addresses.iter_mut().enumerate() {
                    let (offset, record) =
                        (u64::from(first[lane]).wrapping_add(constant), u64::from(second[lane]));
                    let within = offset.wrapping_mul(if swizzled { SWIZZLE } else { 1 });
                    *address = address.wrapping_add(start + record * stride).wrapping_add(within);
                    room[lane] = match (base, index) {
                        (Some(_), _) => u64::MAX,
                        (_, Some(_)) => lanes::all_if(record < records),
                        _ => records.saturating_sub(offset),
                    };
                }
            }
            Address::Hashed { key, ref inputs } => {
                first.fill(key as u32);
                *undefined = self.digest(inputs, false, true, first);
                for (address, &digest) in addresses.iter_mut().zip(&*first) {
                    *address = (hash::mix(key, digest.into()) << 6).wrapping_add(constant);
                }
            }
        }
        // The scalar unit ignores the low bits of a dword's address.
        if !access.vector && access.parts.iter().all(|part| part.bytes == 4) {
            addresses[0] &= !3;
        }
        located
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
        for lane in lanes::each(active).filter(|&lane| located.is_in_bounds(part, lane)) {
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
        for lane in lanes::each(active).filter(|&lane| located.is_in_bounds(part, lane)) {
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
        let Stored { value, written, undefined, .. } = stored.copied().unwrap_or_default();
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
