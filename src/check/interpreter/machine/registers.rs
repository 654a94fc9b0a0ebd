//! The register files. Beside each value stands what is undefined about it: which lanes of a
//! vector register, and which bits of a scalar one, since those may be lanes of a mask.

use crate::check::interpreter::lanes;
use crate::check::interpreter::program::{
    EXEC, PHYSICAL_SCALARS, PHYSICAL_VECTORS, Place, Program, SCC, Source,
};
use crate::check::interpreter::state::{Cell, State};
use crate::isa::meaning::{Half, ones};

/// What an undefined register holds. It is fixed, so that code that only moves undefined values
/// about still compares equal.
pub const GARBAGE: u32 = 0xdead_dead;

#[derive(Clone, Copy, Default)]
struct Scalar {
    value: u32,
    undefined: u32,
}

pub struct Files {
    scalars: Vec<Option<Scalar>>,
    vectors: Vec<u32>,
    /// The undefined lanes; `None` until a run first touches the register.
    undefined: Vec<Option<u64>>,
    /// The scalar and the vector slots that the next run has to clear.
    touched: [Vec<u32>; 2],
}

impl Files {
    pub fn new(program: &Program) -> Files {
        Files {
            scalars: vec![None; program.scalar_slots],
            vectors: vec![0; program.vector_slots * program.wave_size],
            undefined: vec![None; program.vector_slots],
            touched: Default::default(),
        }
    }
}

pub struct Registers<'a> {
    storage: &'a mut Files,
    state: &'a State,
    width: usize,
    /// The physical registers whose first value was read.
    pub inputs: Vec<Cell>,
    /// Whether a dword of which only one half was written is undefined as a whole, since allocation
    /// may put another value in the other.
    pub shares_halves: bool,
    has_written_half: bool,
}

fn extract(half: Half, value: u32) -> u32 {
    match half {
        Half::Both => value,
        Half::Low => value & 0xffff,
        Half::High => value >> 16,
    }
}

fn insert(half: Half, old: u32, value: u32) -> u32 {
    match half {
        Half::Both => value,
        Half::Low => old & 0xffff_0000 | value & 0xffff,
        Half::High => old & 0xffff | value << 16,
    }
}

impl<'a> Registers<'a> {
    pub fn new(storage: &'a mut Files, state: &'a State, width: usize) -> Registers<'a> {
        let [scalars, vectors] = &mut storage.touched;
        scalars.drain(..).for_each(|slot| storage.scalars[slot as usize] = None);
        vectors.drain(..).for_each(|slot| storage.undefined[slot as usize] = None);
        let mut registers = Registers {
            storage,
            state,
            width,
            inputs: Vec::new(),
            shares_halves: false,
            has_written_half: false,
        };
        registers.set_scalar(Place::scalar(EXEC, 2), state.exec & lanes::first(width), 0);
        registers
    }

    /// The active lanes, and those of which it is undefined whether they are.
    pub fn exec(&mut self) -> (u64, u64) {
        self.scalar(Place::scalar(EXEC, self.width as u32 / 32).into())
    }

    fn scalar_slot(&mut self, slot: u32) -> Scalar {
        *self.storage.scalars[slot as usize].get_or_insert_with(|| {
            self.storage.touched[0].push(slot);
            if slot >= PHYSICAL_SCALARS {
                return Scalar { value: GARBAGE, undefined: u32::MAX };
            }
            self.inputs.push(Cell::Scalar(slot));
            let value = self.state.input(Cell::Scalar(slot), 0);
            Scalar { value: if slot == SCC { value & 1 } else { value }, undefined: 0 }
        })
    }

    /// Up to 64 bits, and which of them are undefined. Of a vector register, lane 0.
    pub fn scalar(&mut self, source: Source) -> (u64, u64) {
        match source {
            Source::Constant(value) => (value, 0),
            Source::Undefined => (u64::from(GARBAGE) * 0x1_0000_0001, u64::MAX),
            Source::Register(place) if place.vector => self.lane(source, 0),
            Source::Register(place) => {
                let low = self.scalar_slot(place.slot);
                let high = if place.dwords > 1 {
                    self.scalar_slot(place.slot + 1)
                } else {
                    Scalar::default()
                };
                let join = |low, high| u64::from(extract(place.half, low)) | u64::from(high) << 32;
                (join(low.value, high.value), join(low.undefined, high.undefined))
            }
        }
    }

    /// One lane's dword, as a scalar.
    pub fn lane(&mut self, source: Source, lane: usize) -> (u64, u64) {
        let Some(place) = source.place().filter(|place| place.vector) else {
            return self.scalar(source);
        };
        let (row, undefined) = self.row(place.slot);
        (extract(place.half, row[lane]).into(), lanes::all_if(lanes::has(undefined, lane)))
    }

    pub fn set_scalar(&mut self, place: Place, value: u64, undefined: u64) {
        if place.vector {
            let row = [value as u32; lanes::MOST];
            return self.write(
                place,
                &row[..self.width],
                lanes::all_if(undefined != 0),
                lanes::first(self.width),
            );
        }
        for at in 0..place.dwords.min(2) {
            let mut new = Scalar {
                value: (value >> (32 * at)) as u32,
                undefined: (undefined >> (32 * at)) as u32,
            };
            if place.half != Half::Both {
                let old = self.scalar_slot(place.slot);
                new.value = insert(place.half, old.value, new.value);
                new.undefined = insert(place.half, old.undefined, new.undefined);
            }
            if self.storage.scalars[(place.slot + at) as usize].replace(new).is_none() {
                self.storage.touched[0].push(place.slot + at);
            }
        }
    }

    fn row(&mut self, slot: u32) -> (&mut [u32], u64) {
        let row = &mut self.storage.vectors[slot as usize * self.width..][..self.width];
        let undefined = *self.storage.undefined[slot as usize].get_or_insert_with(|| {
            self.storage.touched[1].push(slot);
            if slot >= PHYSICAL_VECTORS {
                row.fill(GARBAGE);
                return u64::MAX;
            }
            self.inputs.push(Cell::Vector(slot));
            for (lane, value) in row.iter_mut().enumerate() {
                *value = self
                    .state
                    .input(Cell::Vector(slot), if self.state.uniform { 0 } else { lane as u64 });
            }
            0
        });
        (row, undefined)
    }

    /// The lanes in which a read of the whole dword meets a half that was never written.
    fn half_written(&mut self, place: Place) -> u64 {
        if !(self.shares_halves && self.has_written_half && place.half == Half::Both) {
            return 0;
        }
        let (row, _) = self.row(place.slot);
        let halves = |lane: usize| [Half::Low, Half::High].map(|half| extract(half, row[lane]));
        lanes::filter(lanes::first(row.len()), |lane| halves(lane).contains(&(GARBAGE & 0xffff)))
    }

    /// Reads the first dword of a source in each lane, and returns the undefined lanes.
    pub fn read(&mut self, source: Source, into: &mut [u32]) -> u64 {
        let Some(place) = source.place().filter(|place| place.vector) else {
            let (value, undefined) = self.scalar(source);
            into.fill(value as u32);
            return lanes::all_if(undefined as u32 != 0);
        };
        let (row, undefined) = self.row(place.slot);
        into.copy_from_slice(&row[..into.len()]);
        if place.half != Half::Both {
            into.iter_mut().for_each(|value| *value = extract(place.half, *value));
        }
        undefined | self.half_written(place)
    }

    /// Reads the low bits of a source in each lane, and returns the undefined lanes of each dword.
    pub fn read_bits(&mut self, source: Source, bits: u32, into: &mut [u64]) -> [u64; 2] {
        let (mask, mut undefined) = (ones(bits), [0; 2]);
        let Some(place) = source.place().filter(|place| place.vector) else {
            let (value, open) = self.scalar(source);
            into.fill(value & mask);
            return [open as u32 != 0, (open & mask) >> 32 != 0].map(lanes::all_if);
        };
        let row;
        (row, undefined[0]) = self.row(place.slot);
        let (shift, mask) = match place.half {
            Half::Both => (0, mask),
            half => (if half == Half::High { 16 } else { 0 }, 0xffff),
        };
        for lane in 0..into.len().min(row.len()) {
            into[lane] = u64::from(row[lane] >> shift) & mask;
        }
        undefined[0] |= if bits > 16 { self.half_written(place) } else { 0 };
        if bits > 32 && place.dwords > 1 {
            let row;
            (row, undefined[1]) = self.row(place.slot + 1);
            into.iter_mut().zip(row).for_each(|(value, high)| *value |= u64::from(*high) << 32);
        }
        undefined
    }

    /// Writes the first dword of a place in some lanes, all of which `values` must cover.
    pub fn write(&mut self, place: Place, values: &[u32], mut undefined: u64, active: u64) {
        if !place.vector {
            let lane = lanes::lowest(active);
            let (value, undefined) =
                (values.get(lane).copied().unwrap_or(GARBAGE), lanes::has(undefined, lane));
            return self.set_scalar(
                Place { dwords: 1, ..place },
                value.into(),
                lanes::all_if(undefined),
            );
        }
        debug_assert!(lanes::span(active) <= values.len());
        self.has_written_half |= place.half != Half::Both;
        let (row, before) = self.row(place.slot);
        if place.half != Half::Both {
            // A dword counts as defined if only a half that was never written is not.
            let other = if place.half == Half::Low { Half::High } else { Half::Low };
            let written = |half: u32| half & 0xffff != GARBAGE & 0xffff;
            let mut spoiled = 0;
            for lane in lanes::each(active) {
                let halves = [(undefined, values[lane]), (before, extract(other, row[lane]))];
                let bad =
                    halves.iter().any(|&(open, half)| lanes::has(open, lane) && written(half));
                spoiled |= u64::from(bad || !halves.iter().any(|it| written(it.1))) << lane;
                row[lane] = insert(place.half, row[lane], values[lane]);
            }
            undefined = spoiled & (undefined | before);
        } else if active == lanes::first(values.len()) {
            row[..values.len()].copy_from_slice(values);
        } else {
            lanes::each(active).for_each(|lane| row[lane] = values[lane]);
        }
        self.storage.undefined[place.slot as usize] = Some(before & !active | undefined & active);
    }

    /// Like [`Registers::write`], for up to two dwords.
    pub fn write_wide(&mut self, place: Place, values: &[u64], undefined: [u64; 2], active: u64) {
        let mut row = [0; lanes::MOST];
        for at in 0..place.dwords.min(2) {
            row.iter_mut()
                .zip(values)
                .for_each(|(half, value)| *half = (value >> (32 * at)) as u32);
            self.write(
                Place { slot: place.slot + at, ..place },
                &row[..values.len()],
                undefined[at as usize],
                active,
            );
        }
    }
}
