//! Decodes memory instructions into an address and the pieces that move.

use std::rc::Rc;

use super::access::{Access, Address, Part, Region, Stability};
use super::compute::{Code, numbers};
use super::decode::{Decoder, Semantics, role};
use super::{Action, Opaque, Place, Reach, Source};
use crate::check::interpreter::hash;
use crate::isa::Flag;
use crate::isa::meaning::{self, Formula, Half, Input, Role, Transfer};
use crate::mir::{Instruction, MemOperand, Reg};

/// For an access whose real layout is unknown, parts that lie where no offset field reaches.
fn scattered(data: &[Source]) -> Vec<Part> {
    let each = data.iter().flat_map(|&data| (0..data.dwords()).map(move |at| data.dword(at)));
    let part = |(data, at): (Source, u64)| Part {
        offset: at << 24,
        bytes: 4,
        signed: false,
        data,
        in_bounds: None,
        conversion: 0,
    };
    each.zip(0..255).map(part).collect()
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
    pub fn access(&mut self, inst: &Instruction) -> Option<()> {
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
            address: Address::Hashed { key: 0, inputs: Vec::new(), offset: 0 },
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
        let Semantics { is_lowering, is_from_assembly, has_narrow_fence, .. } = self.semantics;
        access.cache_policy *= u32::from(!is_lowering);
        access.ordered &= !(is_from_assembly || is_lowering && region == Region::Private);
        if has_narrow_fence
            && region == Region::Global
            && access.stability == Stability::None
            && !stores
        {
            access.stability = Stability::SinceEntry;
        }
        let atomic =
            loads && stores && (inst.has(Flag::AtomicReturn) || inst.has(Flag::AtomicNoReturn));
        let fences = |words: [&str; 3]| {
            let mut orderings = inst.memory.iter().filter_map(|it| it.atomic.as_deref());
            !is_from_assembly && orderings.any(|text| words.iter().any(|word| text.contains(word)))
        };
        let code = self.access_code(inst, region);
        let modelled =
            code.as_ref().is_some_and(|code| self.lay_out(inst, code, &mut access).is_some());
        if !modelled && (atomic || inst.has(Flag::SideEffects) && region != Region::Export) {
            return None;
        }
        if fences(["release", "acq_rel", "seq_cst"]) {
            self.emit_barrier(hash::of("release"), false);
        }
        if !modelled {
            self.unmodelled(inst, access);
        } else if let Some(code) = code.filter(|_| atomic) {
            self.atomic(inst, code.formula.meaning.operation, access);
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
            () if role(inst) == Role::LoadToLds => Region::Flat,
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

    /// `None` unless the table knows the address and the parts.
    fn access_code(
        &mut self,
        inst: &Instruction,
        region: Region,
    ) -> Option<Rc<Code<meaning::Access>>> {
        let (target, opcode) = (self.function.target(), inst.opcode?);
        let mut settings = numbers(inst, opcode);
        settings.holds.extend((region == Region::Private).then_some(Input::IsStack));
        settings.holds.extend(self.semantics.strict_typed_bounds.then_some(Input::StrictBounds));
        let build = |(opcode, settings): &(_, _)| {
            let formula = Formula::of_access(target, *opcode, settings)?;
            let access = &formula.meaning;
            let marks = access
                .policy
                .iter()
                .chain([&access.is_undefined])
                .filter(|&&it| formula.constant(it).is_none());
            let bounds = access
                .parts
                .iter()
                .map(|it| it.in_bounds)
                .filter(|&it| formula.constant(it) != Some(1));
            let steps = formula.steps(marks.copied().chain(bounds).chain(access.start));
            let is_known = !access.parts.is_empty() && formula.constant(access.is_known) == Some(1);
            is_known.then(|| Rc::new(Code { formula, steps }))
        };
        self.accesses.entry((opcode, settings)).or_insert_with_key(build).clone()
    }

    fn lay_out(
        &mut self,
        inst: &Instruction,
        code: &Rc<Code<meaning::Access>>,
        access: &mut Access,
    ) -> Option<()> {
        let (formula, known) = (&code.formula, &code.formula.meaning);
        let mut parts = Vec::new();
        for part in &known.parts {
            let mut data = self.source_at(inst, part.operand)?.dword(part.dword);
            if let Source::Register(place @ Place { half: Half::Both, .. }) = &mut data {
                if let Some(rest) = known.rest.and_then(|it| self.source_at(inst, it)) {
                    self.emit_move(*place, rest);
                }
                place.half = part.half;
            }
            parts.push(Part {
                offset: formula.constant(part.offset)?,
                bytes: formula.constant(part.bytes)? as u32,
                conversion: formula.constant(part.conversion)? as u32,
                in_bounds: Some(part.in_bounds).filter(|&it| formula.constant(it) != Some(1)),
                signed: part.signed,
                data,
            });
        }
        access.address = if known.start.is_some() {
            Address::Computed(self.evaluation(inst, code.clone())?)
        } else {
            let mut key = hash::of((known.operation, formula.constant(*known.policy.last()?)));
            let mut inputs = Vec::new();
            let explicit =
                inst.operands.iter().enumerate().take(inst.opcode?.info().operands.len());
            for (_, operand) in explicit
                .filter(|it| !known.described.contains(&it.0) && it.0 != known.parts[0].operand)
            {
                match operand.as_imm() {
                    // MIR writes a bit that is set as -1, and the assembler as 1.
                    Some(setting) => key = hash::mix(key, setting.unsigned_abs()),
                    None => inputs.push(self.source(operand)),
                }
            }
            Address::Hashed { key, inputs, offset: 0 }
        };
        let promised = inst.memory.iter().map(MemOperand::alignment).min().unwrap_or(1);
        access.promised_alignment = if known.is_pair { known.alignment } else { promised };
        (access.parts, access.needs_alignment) = (parts, known.alignment);
        debug_assert_eq!(access.store, known.transfer == Transfer::Store);
        Some(())
    }

    /// A read-modify-write whose new value is an uninterpreted function of the old one.
    fn atomic(&mut self, inst: &Instruction, operation: u64, access: Access) {
        let operands = ["vdata_in", "vdata", "sdata", "data0", "data1"];
        let reads = |name: &&&str| {
            inst.operand(name).and_then(|it| it.as_reg()).is_some_and(|it| !it.is_def)
        };
        let mut inputs: Vec<Source> =
            operands.iter().filter(reads).filter_map(|it| self.named(inst, it)).collect();
        let count = access.parts.len() as u32;
        let [old, new] = [0, 1].map(|number| self.temporary(access.vector, count, number));
        let with = |store: bool, data: Place| Access {
            store,
            ordered: true,
            parts: (access.parts.iter().zip(0..))
                .map(|(&it, at)| Part { data: Source::from(data).dword(at), ..it })
                .collect(),
            ..access.clone()
        };
        self.emit_access(with(false, old));
        inputs.push(old.into());
        let second = [inst.immediate("offset0"), inst.immediate("offset1")];
        let key = hash::of((operation, second));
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
    fn unmodelled(&mut self, inst: &Instruction, access: Access) {
        let mut unplaced = inst.clone();
        if let Some(at) = inst.opcode.and_then(|it| it.info().operand_index("offset")) {
            unplaced
                .operands
                .get_mut(at)
                .into_iter()
                .for_each(|it| *it = crate::mir::Operand::Imm(0));
        }
        let Opaque { key, mut inputs, outputs, .. } = self.operation(&unplaced);
        let field = inst
            .opcode
            .and_then(|it| self.function.target().field(it, it.info().operand_index("offset")?));
        let offset =
            field.zip(inst.immediate("offset")).map_or(0, |(field, number)| field.wrap(number));
        let stores = inst.has(Flag::MayStore);
        // A counter such as `ds_append` stores too, and its result is what it found there.
        if !stores || !outputs.is_empty() {
            let results: Vec<Source> = outputs.into_iter().map(Source::from).collect();
            let address = Address::Hashed { key, inputs: inputs.clone(), offset };
            self.emit_access(Access { parts: scattered(&results), address, ..access.clone() });
        }
        if stores {
            let names = ["vdst", "sdst", "vdata", "sdata", "data0"];
            let (parts, stored) =
                (scattered(&inputs), names.iter().find_map(|name| self.named(inst, name)));
            inputs.retain(|&input| access.region != Region::Export && Some(input) != stored);
            let address = Address::Hashed { key, inputs, offset };
            self.emit_access(Access { store: true, parts, address, ..access });
        }
    }
}
