//! Where a memory instruction goes, and which bytes it moves there.
//!
//! All memories share one space of 64-bit addresses, in which LDS, GDS and scratch are windows.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::formats::{Format, Width};
use super::{Bits, Half, Input, Op, Site, Term, Terms, stem};
use crate::isa::Flag;

/// The high halves of the addresses in each window.
pub const LDS_WINDOW: u64 = 0x5d5d_0001;
pub const SCRATCH_WINDOW: u64 = 0x5d5d_0002;
pub const GDS_WINDOW: u64 = 0x5d5d_0003;

/// Neighbouring offsets of a swizzled buffer lie this many times as far apart in memory.
const SWIZZLE: u64 = 64;
const UNBOUNDED: u64 = i64::MAX as u64;
/// The bit of `cpol` with which gfx1250 multiplies a register's offset by the size of the access.
const SCALES_OFFSET: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Load,
    Store,
    /// Its parts are read, and then written with a function of what they held.
    Atomic,
}

/// Up to four bytes, and the register that they go to or come from.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Part {
    /// From the start of the access, in 64 bits.
    pub offset: Term,
    pub address: Term,
    pub bytes: Term,
    /// Names the conversion of a typed component; zero for none.
    pub conversion: Term,
    /// Out of bounds, a load gives zero and a store does nothing.
    pub in_bounds: Term,
    pub signed: bool,
    pub operand: usize,
    pub dword: u32,
    pub half: Half,
}

#[derive(Clone, Debug, Hash)]
pub struct Access {
    pub transfer: Transfer,
    /// `None` for an image, whose texel is named by `operation` and its other operands.
    pub start: Option<Term>,
    /// The same for opcodes that do the same to memory.
    pub operation: u64,
    /// The operands that the other fields account for, but for the data.
    pub described: Vec<usize>,
    /// The bytes from the start on that lie within a buffer; negative past its end.
    pub room: Term,
    /// What else tells accesses apart: the cache policy first, then words of the descriptor.
    pub policy: Vec<Term>,
    /// Whether the hardware goes wrong on this address.
    pub is_undefined: Term,
    /// Empty if their layout is not known for this opcode.
    pub parts: Vec<Part>,
    /// Whether it is known for this format.
    pub is_known: Term,
    /// The alignment without which the hardware accesses other bytes.
    pub alignment: u64,
    /// Whether it does two accesses, each with an offset of its own.
    pub is_pair: bool,
    /// The operand that fills the other half of the result.
    pub rest: Option<usize>,
}

impl Access {
    /// `None` for an opcode whose address is not known.
    pub fn of(site: Site<'_, '_>) -> Option<Access> {
        let info = site.opcode.info();
        let is_atomic = info.has(Flag::AtomicReturn) || info.has(Flag::AtomicNoReturn);
        let transfer = match (info.has(Flag::MayLoad), info.has(Flag::MayStore)) {
            (true, false) => Transfer::Load,
            (false, true) => Transfer::Store,
            (true, true) if is_atomic && !info.has(Flag::Image) => Transfer::Atomic,
            _ => return None,
        };
        let terms = (site.input)(Input::IsStack, 1).terms;
        let name = stem(site.opcode);
        let family = name.split("_V").next().filter(|_| info.has(Flag::Image));
        let words = family.unwrap_or(name).split('_').filter(|it| !matches!(*it, "SADDR" | "RTN"));
        let words = words.map(|word| if word == "STORE" { "LOAD" } else { word });
        let access = Access {
            transfer,
            start: None,
            operation: FxBuildHasher.hash_one(words.collect::<Vec<_>>()),
            described: Vec::new(),
            room: terms.constant(UNBOUNDED, 64).term,
            policy: Vec::new(),
            is_undefined: terms.truth(false).term,
            parts: Vec::new(),
            is_known: terms.truth(true).term,
            alignment: 1,
            is_pair: false,
            rest: None,
        };
        let mut builder = Builder { site, terms, name, access };
        let policy = builder.read("cpol", 0, 32);
        builder.access.policy.push(policy.term);
        if info.has(Flag::Image) {
            builder.channels()?;
        } else {
            builder.lay_out();
            builder.locate()?;
        }
        Some(builder.access)
    }
}

struct Builder<'s, 't> {
    site: Site<'s, 't>,
    terms: &'t Terms,
    name: &'static str,
    access: Access,
}

impl<'t> Builder<'_, 't> {
    fn has(&self, flag: Flag) -> bool {
        self.site.opcode.info().has(flag)
    }

    fn index(&self, name: &str) -> Option<usize> {
        self.site.opcode.info().operand_index(name)
    }

    fn ask(&self, input: Input) -> Bits<'t> {
        (self.site.input)(input, 1)
    }

    fn number(&self, value: u32) -> Bits<'t> {
        self.terms.constant(value.into(), 64)
    }

    /// An operand from a dword on; 0 if the opcode lacks it.
    fn read(&mut self, name: &str, dword: u32, bits: u32) -> Bits<'t> {
        let Some(index) = self.index(name) else { return self.terms.constant(0, bits) };
        self.access.described.push(index);
        (self.site.input)(Input::Operand { index, dword }, bits)
    }

    /// An immediate as the hardware reads it from its field.
    fn field(&mut self, name: &str) -> Bits<'t> {
        let value = self.read(name, 0, 64);
        match self.index(name).and_then(|index| self.site.target.field(self.site.opcode, index)) {
            Some(field) if field.bits > 0 => {
                value.extract(0, field.bits).resize(64, field.is_signed)
            }
            _ => self.number(0),
        }
    }

    /// The operand that is loaded or stored, and its dwords.
    fn data(&self) -> Option<(usize, u32)> {
        let names = ["vdst", "sdst", "vdata", "sdata", "data0"];
        let index = names.iter().find_map(|name| self.index(name))?;
        Some((index, self.site.target.operand_class(self.site.opcode, index)?.dwords()))
    }

    fn part(&self, offset: Bits<'t>, bytes: u32, operand: usize, dword: u32) -> Part {
        Part {
            offset: offset.term,
            address: offset.term,
            bytes: self.number(bytes).term,
            conversion: self.number(0).term,
            in_bounds: self.terms.truth(true).term,
            signed: false,
            operand,
            dword,
            half: Half::Both,
        }
    }

    fn add_dwords(&mut self, offset: Bits<'t>, operand: usize, first: u32, count: u32) {
        for at in 0..count {
            let part = self.part(offset + u64::from(4 * at), 4, operand, first + at);
            self.access.parts.push(part);
        }
    }

    /// The parts, without their addresses and bounds.
    fn lay_out(&mut self) -> Option<()> {
        let (name, (data, dwords)) = (self.name, self.data()?);
        if self.access.transfer == Transfer::Atomic {
            let is_wide = name.contains("X2") || name.trim_end_matches("ADDR64").contains("64");
            self.add_dwords(self.number(0), data, 0, if is_wide { 2 } else { 1 });
            return Some(());
        }
        let is_verb =
            |word: &&str| ["LOAD", "STORE", "READ", "WRITE"].iter().any(|it| word.starts_with(it));
        let mut words = name.split('_').skip_while(|word| !is_verb(word));
        let verb = words.next()?;
        if self.has(Flag::Mtbuf) {
            return "XYZW".starts_with(words.nth(1)?).then(|| self.components(data, dwords));
        }
        let Width { bytes, signed, half } = Width::of(words)?;
        self.access.is_pair = verb.contains('2');
        if self.access.is_pair {
            let stride = u64::from(if verb.ends_with("ST64") { 64 * bytes } else { bytes });
            let [first, second] = ["offset0", "offset1"].map(|it| self.field(it) * stride);
            let (other, at) = self.index("data1").map_or((data, bytes / 4), |it| (it, 0));
            self.add_dwords(first, data, 0, bytes / 4);
            self.add_dwords(second, other, at, bytes / 4);
        } else if bytes >= 4 {
            self.add_dwords(self.number(0), data, 0, bytes / 4);
        } else {
            self.access.rest = self.index("vdst_in").or(self.index("vdata_in"));
            self.access.parts.push(Part {
                signed,
                half,
                ..self.part(self.number(0), bytes, data, 0)
            });
        }
        if self.has(Flag::Ds) && self.site.target.generation() < 9 {
            self.access.alignment = bytes.next_power_of_two().into();
        }
        Some(())
    }

    /// The bytes of a typed access's component, the components of its format, and their kind.
    fn format(&mut self) -> [Bits<'t>; 3] {
        let (code, generation) = (self.field("format"), self.site.target.generation());
        let codes = code.value().map_or(0..128, |code| code..code + 1);
        let packed = codes.fold(self.terms.constant(0, 12), |others, number| {
            let Some(it) = Format::decode(generation, number as i64) else { return others };
            let packed = it.component_bytes | it.components << 4 | it.number << 8;
            code.equals(number).select(others.with(packed.into()), others)
        });
        [0, 4, 8].map(|low| packed.extract(low, 4).zero_extend(64))
    }

    fn components(&mut self, data: usize, count: u32) {
        let [bytes, components, kind] = self.format();
        let fits = match self.access.transfer {
            Transfer::Store => components.equals(u64::from(count)),
            _ => !components.less(u64::from(count), false),
        };
        self.access.is_known = fits.term;
        let conversion = (!bytes.equals(4)).select(bytes * 8 + kind, 0).term;
        for at in 0..count {
            let part = self.part(bytes * u64::from(at), 0, data, at);
            self.access.parts.push(Part { bytes: bytes.term, conversion, ..part });
        }
    }

    /// An image returns the channels of `dmask` in order, and then the fault status.
    fn channels(&mut self) -> Option<()> {
        let ((data, dwords), _) = (self.data()?, self.index("dmask")?);
        let mask = self.field("dmask");
        let is_plain =
            !self.has(Flag::Gather4) && !["MSAA", "PCK"].iter().any(|it| self.name.contains(it));
        let d16 = self
            .index("d16")
            .map(|index| (self.site.input)(Input::Operand { index, dword: 0 }, 32));
        let by_channel =
            d16.map_or(self.terms.truth(true), |it| it.equals(0)) & u64::from(is_plain);
        self.access.policy.push((!by_channel).select(mask, 0).term);
        for at in 0..dwords {
            let channel = (0..4).fold(self.number(4), |other, channel| {
                let below = (mask & ((1 << channel) - 1)).unary(Op::Popcount, 64);
                (mask.bit(channel) & below.equals(u64::from(at)))
                    .select(self.number(channel), other)
            });
            self.add_dwords(by_channel.select(channel, u64::from(at)) * 4, data, at, 1);
        }
        Some(())
    }

    fn locate(&mut self) -> Option<()> {
        let generation = self.site.target.generation();
        let unit = if self.has(Flag::Smem) && generation < 8 { 4 } else { 1 };
        let offset = self.field("offset") * unit;
        if self.has(Flag::Ds) {
            self.index("addr")?;
            self.locate_in_lds(offset);
            return Some(());
        }
        let is_buffer = self.has(Flag::Mubuf) || self.has(Flag::Mtbuf);
        if self.has(Flag::FlatScratch) || is_buffer && self.ask(Input::IsStack).is_true() {
            let sum =
                self.read("vaddr", 0, 32) + self.read("saddr", 0, 32) + self.read("soffset", 0, 32);
            self.place(Some(sum.with(SCRATCH_WINDOW)), sum + offset.extract(0, 32));
            return Some(());
        }
        let start = match (self.has(Flag::Flat), self.has(Flag::Smem)) {
            (true, _) if self.index("saddr").is_some() => {
                self.read("saddr", 0, 64) + self.register_offset("vaddr") + offset
            }
            (true, _) => self.index("vaddr").map(|_| self.read("vaddr", 0, 64) + offset)?,
            (_, true) if self.name.starts_with("S_BUFFER") => {
                let offset = self.read("soffset", 0, 32).zero_extend(64) + offset;
                self.descriptor("sbase", offset, None)? + offset
            }
            (_, true) => {
                self.index("sbase")?;
                self.read("sbase", 0, 64) + self.register_offset("soffset") + offset
            }
            _ => self.start_in_buffer(offset)?,
        };
        // The scalar unit ignores the low bits of a dword's address.
        let is_dword = |part: &Part| self.terms.get(part.bytes).value() == Some(4);
        let is_rounded = self.has(Flag::Smem) && self.access.parts.iter().all(is_dword);
        self.place(None, if is_rounded { start & !3 } else { start });
        Some(())
    }

    /// What a 32-bit register adds to a 64-bit base.
    fn register_offset(&mut self, name: &str) -> Bits<'t> {
        let offset = self.read(name, 0, 32);
        if !self.site.target.has_feature("gfx1250-insts") {
            return offset.zero_extend(64);
        }
        let sizes = self.access.parts.iter().map(|part| self.terms.get(part.bytes));
        let size = sizes.reduce(|sum, bytes| sum + bytes).unwrap_or(self.number(4));
        let offset = offset.resize(64, self.has(Flag::Flat));
        self.read("cpol", 0, 32).bit(SCALES_OFFSET).select(offset * size, offset)
    }

    fn start_in_buffer(&mut self, constant: Bits<'t>) -> Option<Bits<'t>> {
        let name = self.site.opcode.name();
        let mut dword = |at| self.read("vaddr", at, 32).zero_extend(64);
        let (index, offset) = match () {
            () if name.contains("BOTHEN") => (Some(dword(0)), dword(1) + constant),
            () if name.contains("IDXEN") => (Some(dword(0)), constant),
            () if name.contains("OFFEN") => (None, dword(0) + constant),
            () => (None, constant),
        };
        let mut start =
            self.descriptor("srsrc", offset, index)? + self.read("soffset", 0, 32).zero_extend(64);
        if name.contains("ADDR64") {
            self.access.room = start.with(UNBOUNDED).term;
            start = start + self.read("vaddr", 0, 64);
        }
        Some(start + self.read("swz", 0, 32).equals(0).select(offset, offset * SWIZZLE))
    }

    /// Where a buffer's record starts. Sets the bounds: `index` counts against them, or else `offset`.
    fn descriptor(
        &mut self,
        name: &str,
        offset: Bits<'t>,
        index: Option<Bits<'t>>,
    ) -> Option<Bits<'t>> {
        self.index(name)?;
        let [low, high, records, format] = [0, 1, 2, 3].map(|at| self.read(name, at, 32));
        self.access.policy.extend([high >> 16, records, format].map(|it| it.term));
        let (base, records) =
            (high.extract(0, 16).concat(low).zero_extend(64), records.zero_extend(64));
        self.access.room = match index {
            Some(index) => index.less(records, false).select(records.with(UNBOUNDED), 0).term,
            None => (records - offset).term,
        };
        Some(index.map_or(base, |index| base + index * high.extract(16, 14).zero_extend(64)))
    }

    fn locate_in_lds(&mut self, offset: Bits<'t>) {
        let (base, m0) = (self.read("addr", 0, 32), (self.site.input)(Input::M0, 32));
        let is_gds =
            !self.read("gds", 0, 32).equals(0) | u64::from(self.name == "DS_ORDERED_COUNT");
        let start = base + is_gds.select(m0, 0) + offset.extract(0, 32);
        self.place(Some(is_gds.select(base.with(GDS_WINDOW), LDS_WINDOW)), start);
        let generation = self.site.target.generation();
        if generation >= 9 {
            return;
        }
        // gfx6 checks the base before it adds an offset, and has no LDS that high.
        let in_order = self
            .access
            .parts
            .iter()
            .zip(0..)
            .map(|(it, at)| self.terms.get(it.offset).equals(4 * at));
        let has_offset = !offset.equals(0) | !self.terms.all(in_order);
        let goes_wrong = base.sign() & has_offset & !is_gds & u64::from(generation == 6);
        self.access.is_undefined = goes_wrong.term;
        for part in &mut self.access.parts {
            let address = self.terms.get(part.address).extract(0, 32);
            let end = address.zero_extend(64) + self.terms.get(part.bytes);
            // The usual limit of -1 is none.
            let is_below_limit = m0.equals(u64::MAX) | !end.greater(m0.zero_extend(64), false);
            let is_too_high = (base.sign() | address.sign()) & u64::from(generation == 6);
            part.in_bounds = (is_gds | is_below_limit & !is_too_high).term;
        }
    }

    /// Gives the parts their addresses and bounds. Within a window, addresses wrap at 32 bits.
    fn place(&mut self, window: Option<Bits<'t>>, start: Bits<'t>) {
        let whole = |low: Bits<'t>| window.map_or(low, |window| window.concat(low));
        self.access.start = Some(whole(start).term);
        let is_strict = self.ask(Input::StrictBounds) & u64::from(self.has(Flag::Mtbuf));
        let [bytes, components, _] =
            if self.has(Flag::Mtbuf) { self.format() } else { [self.number(0); 3] };
        let room = self.terms.get(self.access.room);
        for part in &mut self.access.parts {
            let offset = self.terms.get(part.offset);
            part.address = whole(start + offset.extract(0, start.bits())).term;
            let end = is_strict.select(bytes * components, offset + self.terms.get(part.bytes));
            part.in_bounds =
                (!room.less(end, true) | u64::from(room.value() == Some(UNBOUNDED))).term;
        }
    }
}
