//! Decodes memory instructions into an address and the pieces that move.

use super::access::{Access, Address, Part, Region, Stability};
use super::decode::Decoder;
use super::formats::{Format, Width};
use super::{Action, Half, M0, Opaque, Place, Reach, Source};
use crate::check::interpreter::hash;
use crate::isa::Flag;
use crate::mir::{Instruction, MemOperand, Reg};

fn part(offset: u32, bytes: u32, data: Source) -> Part {
    let offset = u64::from(offset);
    Part { offset, bytes, signed: false, data, needs: offset + u64::from(bytes), conversion: 0 }
}

/// The dwords of `data` from number `first` on, laid out from `offset`.
fn dwords(data: Source, first: u32, count: u32, offset: u32) -> impl Iterator<Item = Part> {
    (0..count).map(move |at| part(offset + 4 * at, 4, data.dword(first + at)))
}

/// For an access whose real layout is unknown, parts that lie where no offset field reaches.
fn scattered(data: &[Source]) -> Vec<Part> {
    let each = data.iter().flat_map(|&data| (0..data.dwords()).map(move |at| data.dword(at)));
    each.zip(0..255).map(|(data, at)| part(at << 24, 4, data)).collect()
}

fn stability(inst: &Instruction, operand: &MemOperand) -> Stability {
    // On a buffer or an image, the constant address space may be that of the descriptor.
    let by_pointer = inst.has(Flag::Flat) || inst.has(Flag::Smem);
    match operand.address_space {
        _ if operand.invariant => Stability::Always,
        4 | 6 if by_pointer => Stability::Always,
        _ if operand.has_target_flag("amdgpu-noclobber") => Stability::SinceEntry,
        _ => Stability::None,
    }
}

impl Decoder<'_> {
    pub fn access(&mut self, name: &str, inst: &Instruction) -> Option<()> {
        let (loads, stores) = (inst.has(Flag::MayLoad), inst.has(Flag::MayStore));
        if !loads && !stores || inst.has(Flag::Call) || inst.opcode.is_none() {
            return None;
        }
        let region = self.region(inst)?;
        let all = |wanted| {
            inst.memory
                .iter()
                .all(|it| stability(inst, it) == wanted || stability(inst, it) == Stability::Always)
        };
        let mut access = Access {
            store: stores && !loads,
            vector: !inst.has(Flag::Smem),
            region,
            address: Address::Wide { base: Source::ZERO, offset: Source::ZERO },
            // llc prints a large LDS offset as negative, and a merged negative one as unsigned.
            constant: match inst.immediate("offset").unwrap_or(0) {
                offset if inst.has(Flag::Ds) => offset & 0xffff,
                offset => (offset as i32).into(),
            },
            parts: Vec::new(),
            cache_policy: inst.immediate("cpol").unwrap_or(0) as u32,
            ordered: inst.memory.iter().any(|it| it.volatile || it.atomic.is_some()),
            stability: [Stability::Always, Stability::SinceEntry]
                .into_iter()
                .find(|&it| !stores && !inst.memory.is_empty() && all(it))
                .unwrap_or(Stability::None),
            needs_alignment: 1,
            promised_alignment: 1,
        };
        let atomic =
            loads && stores && (inst.has(Flag::AtomicReturn) || inst.has(Flag::AtomicNoReturn));
        let fences = |words: [&str; 3]| {
            let mut orderings = inst.memory.iter().filter_map(|it| it.atomic.as_deref());
            orderings.any(|text| words.iter().any(|word| text.contains(word)))
        };
        let modelled =
            inst.has(Flag::Image) && !atomic && self.image(name, inst, &mut access).is_some()
                || atomic && self.address(name, inst, &mut access).is_some()
                || loads != stores && self.plain(name, inst, &mut access).is_some();
        if !modelled && (atomic || inst.has(Flag::SideEffects) && region != Region::Export) {
            return None;
        }
        if fences(["release", "acq_rel", "seq_cst"]) {
            self.emit_barrier(hash::of("release"), false);
        }
        if !modelled {
            self.unmodelled(name, inst, access);
        } else if atomic {
            self.atomic(name, inst, access);
        } else {
            self.emit_access(access);
        }
        if fences(["acquire", "acq_rel", "seq_cst"]) {
            self.emit_barrier(hash::of("acquire"), false);
        }
        Some(())
    }

    fn emit_access(&mut self, access: Access) {
        self.emit(Action::Access(Box::new(access)));
    }

    fn region(&self, inst: &Instruction) -> Option<Region> {
        let is_stack = || {
            let descriptor = inst.operand("srsrc").and_then(|it| it.as_reg()).map(|it| it.reg);
            let stack = self.function.info("scratchRSrcReg").map(|it| it.trim_matches(['\'', '$']));
            matches!(descriptor, Some(Reg::Physical(reg)) if Some(reg.name()) == stack)
                && inst.memory.is_empty()
                || inst.memory.iter().any(|it| it.address_space == 5)
        };
        // The ordered count is always in GDS, so it has no bit to say so.
        let is_gds =
            || inst.immediate("gds").is_some_and(|it| it != 0) || inst.name() == "DS_ORDERED_COUNT";
        Some(match () {
            () if inst.has(Flag::Ds) && is_gds() => Region::Gds,
            () if inst.has(Flag::Ds) => Region::Lds,
            () if inst.has(Flag::Export) => Region::Export,
            // Those that copy between memory and LDS reach both.
            () if inst.name().contains("_LDS") => Region::Flat,
            () if inst.has(Flag::FlatScratch) || inst.has(Flag::Mubuf) && is_stack() => {
                Region::Private
            }
            () if inst.has(Flag::Flat) && !inst.has(Flag::FlatGlobal) => Region::Flat,
            () => {
                let kinds = [Flag::Flat, Flag::Mubuf, Flag::Mtbuf, Flag::Smem, Flag::Image];
                kinds.iter().any(|&kind| inst.has(kind)).then_some(Region::Global)?
            }
        })
    }

    fn address(&mut self, name: &str, inst: &Instruction, access: &mut Access) -> Option<()> {
        let generation = self.function.target().generation();
        let [vaddr, saddr, soffset] = ["vaddr", "saddr", "soffset"].map(|it| self.named(inst, it));
        let or_zero = |source: Option<Source>| source.unwrap_or(Source::ZERO);
        access.address = if inst.has(Flag::Ds) {
            let bounded = generation < 9 && access.region == Region::Lds;
            let m0 = Source::from(Place::scalar(M0, 1));
            let window = if access.region == Region::Gds { m0 } else { Source::ZERO };
            Address::Narrow {
                terms: [self.named(inst, "addr")?, window],
                limit: bounded.then_some(m0),
            }
        } else if access.region == Region::Private {
            Address::Narrow { terms: [or_zero(vaddr), or_zero(saddr.or(soffset))], limit: None }
        } else if inst.has(Flag::Flat) {
            match saddr {
                Some(base) => Address::Wide { base, offset: or_zero(vaddr) },
                None => Address::Wide { base: vaddr?, offset: Source::ZERO },
            }
        } else if inst.has(Flag::Smem) {
            access.constant *= if generation < 8 { 4 } else { 1 };
            let (base, offset) = (self.named(inst, "sbase")?, or_zero(soffset));
            if name.starts_with("S_BUFFER") {
                let (index, unchecked_offset) = (None, Source::ZERO);
                Address::Buffer {
                    descriptor: base,
                    base: None,
                    index,
                    offset,
                    unchecked_offset,
                    swizzled: false,
                }
            } else {
                Address::Wide { base, offset }
            }
        } else if inst.has(Flag::Image) {
            return None;
        } else {
            let has = |word: &str| inst.name().contains(word);
            let vaddr = or_zero(vaddr);
            let offset = if has("OFFEN") {
                vaddr
            } else if has("BOTHEN") {
                vaddr.dword(1)
            } else {
                Source::ZERO
            };
            Address::Buffer {
                descriptor: self.named(inst, "srsrc")?,
                base: has("ADDR64").then_some(vaddr),
                index: (has("IDXEN") || has("BOTHEN")).then(|| vaddr.dword(0)),
                offset,
                unchecked_offset: or_zero(soffset),
                swizzled: inst.immediate("swz").is_some_and(|it| it != 0),
            }
        };
        Some(())
    }

    /// The register that is loaded or stored.
    fn data(&mut self, inst: &Instruction) -> Option<Source> {
        ["vdst", "sdst", "vdata", "sdata", "data0"].iter().find_map(|name| self.named(inst, name))
    }

    fn plain(&mut self, name: &str, inst: &Instruction, access: &mut Access) -> Option<()> {
        let is_verb =
            |word: &&str| ["LOAD", "STORE", "READ", "WRITE"].iter().any(|it| word.starts_with(it));
        let mut words = name.split('_').skip_while(|word| !is_verb(word));
        let verb = words.next()?;
        let data = self.data(inst)?;
        let mut decoded = access.clone();
        self.address(name, inst, &mut decoded)?;
        if inst.has(Flag::Mtbuf) {
            decoded.parts = self.typed(inst, words.nth(1)?, data, decoded.store)?;
            *access = decoded;
            return Some(());
        }
        let Width { bytes, signed, half } = Width::of(words)?;
        if verb.contains('2') {
            let stride = if verb.ends_with("ST64") { 64 * bytes } else { bytes };
            let [first, second] = ["offset0", "offset1"].map(|it| inst.immediate(it));
            let (other, at) = self.named(inst, "data1").map_or((data, bytes / 4), |it| (it, 0));
            decoded.parts.extend(dwords(data, 0, bytes / 4, u32::from(first? as u8) * stride));
            decoded.parts.extend(dwords(other, at, bytes / 4, u32::from(second? as u8) * stride));
        } else if bytes >= 4 {
            decoded.parts.extend(dwords(data, 0, bytes / 4, 0));
        } else {
            let mut data = data;
            if let Source::Register(place @ Place { half: Half::Both, .. }) = &mut data {
                if let Some(rest) =
                    self.named(inst, "vdst_in").or_else(|| self.named(inst, "vdata_in"))
                {
                    self.emit_move(*place, rest);
                }
                place.half = half;
            }
            decoded.parts.push(Part { signed, ..part(0, bytes, data) });
        }
        if inst.has(Flag::Ds) && self.function.target().generation() < 9 {
            decoded.needs_alignment = u64::from(bytes.next_power_of_two());
            let promised = inst.memory.iter().map(MemOperand::alignment).min().unwrap_or(1);
            decoded.promised_alignment =
                if verb.contains('2') { decoded.needs_alignment } else { promised };
        }
        *access = decoded;
        Some(())
    }

    /// `channels` is `X`, `XY`, `XYZ` or `XYZW`.
    fn typed(
        &mut self,
        inst: &Instruction,
        channels: &str,
        data: Source,
        store: bool,
    ) -> Option<Vec<Part>> {
        let format =
            Format::decode(self.function.target().generation(), inst.immediate("format")?)?;
        let Format { component_bytes: bytes, components, number } = format;
        let count = channels.len() as u32;
        if !"XYZW".starts_with(channels) || count > components || store && count < components {
            return None;
        }
        let component = |at: u32| {
            let mut part = part(at * bytes, bytes, data.dword(at));
            part.conversion = if bytes == 4 { 0 } else { 8 * bytes + number };
            if self.semantics.strict_typed_bounds {
                part.needs = (components * bytes).into();
            }
            part
        };
        Some((0..count).map(component).collect())
    }

    fn image(&mut self, name: &str, inst: &Instruction, access: &mut Access) -> Option<()> {
        let (data, dmask) = (self.data(inst)?, inst.immediate("dmask")?);
        let family = name.split("_V").next()?.replace("STORE", "LOAD");
        let by_channel = !inst.has(Flag::Gather4)
            && !family.contains("MSAA")
            && inst.immediate("d16").is_none_or(|it| it == 0);
        let (mut key, mut inputs) =
            (hash::of((family, if by_channel { 0 } else { dmask })), Vec::new());
        for (described, operand) in inst.opcode?.info().operands.iter().zip(&inst.operands) {
            match (described.name, operand.as_imm()) {
                ("vdata" | "vdst" | "dmask" | "cpol", _) => {}
                (_, Some(setting)) => key = hash::mix(key, setting as u64),
                (_, None) => inputs.push(self.source(operand)),
            }
        }
        // The fault status follows the channels, and is a fifth one here.
        let channels = (0..4).filter(|channel| !by_channel || dmask >> channel & 1 != 0).chain([4]);
        let parts = channels
            .zip(0..data.dwords())
            .map(|(channel, at)| part(4 * channel, 4, data.dword(at)));
        access.parts = parts.collect();
        access.address = Address::Hashed { key, inputs };
        Some(())
    }

    /// A read-modify-write whose new value is an uninterpreted function of the old one.
    fn atomic(&mut self, name: &str, inst: &Instruction, access: Access) {
        let operands = ["vdata_in", "vdata", "sdata", "data0", "data1"];
        let reads = |name: &&&str| {
            inst.operand(name).and_then(|it| it.as_reg()).is_some_and(|it| !it.is_def)
        };
        let mut inputs: Vec<Source> =
            operands.iter().filter(reads).filter_map(|it| self.named(inst, it)).collect();
        let count = if name.contains("X2") || name.contains("64") && !name.ends_with("ADDR64") {
            2
        } else {
            1
        };
        let [old, new] = [0, 1].map(|number| self.temporary(access.vector, count, number));
        let with = |store: bool, data: Place| Access {
            store,
            ordered: true,
            parts: dwords(data.into(), 0, count, 0).collect(),
            ..access.clone()
        };
        self.emit_access(with(false, old));
        inputs.push(old.into());
        let words = name.split('_').filter(|word| !matches!(*word, "SADDR" | "RTN"));
        let second = [inst.immediate("offset0"), inst.immediate("offset1")];
        let key = hash::of((words.collect::<Vec<_>>(), second));
        let reach = if access.vector { Reach::Lane } else { Reach::Scalar };
        let update =
            Opaque { key, reach, inputs, commutes: false, integer: true, outputs: vec![new] };
        self.emit(Action::Opaque(Box::new(update)));
        self.emit_access(with(true, new));
        if let Some(result) = self.place_at(inst, 0).filter(|_| inst.results().count() > 0) {
            self.emit_move(result, old);
        }
    }

    /// Any other access goes to a place named by all of its operands.
    fn unmodelled(&mut self, name: &str, inst: &Instruction, access: Access) {
        let mut unplaced = inst.clone();
        if let Some(at) = inst.opcode.and_then(|it| it.info().operand_index("offset")) {
            unplaced
                .operands
                .get_mut(at)
                .into_iter()
                .for_each(|it| *it = crate::mir::Operand::Imm(0));
        }
        let Opaque { key, mut inputs, outputs, .. } = self.operation(name, &unplaced);
        let stores = inst.has(Flag::MayStore);
        // A counter such as `ds_append` stores too, and its result is what it found there.
        if !stores || !outputs.is_empty() {
            let results: Vec<Source> = outputs.into_iter().map(Source::from).collect();
            let address = Address::Hashed { key, inputs: inputs.clone() };
            self.emit_access(Access { parts: scattered(&results), address, ..access.clone() });
        }
        if stores {
            let (parts, stored) = (scattered(&inputs), self.data(inst));
            inputs.retain(|&input| access.region != Region::Export && Some(input) != stored);
            let address = Address::Hashed { key, inputs };
            self.emit_access(Access { store: true, parts, address, ..access });
        }
    }
}
