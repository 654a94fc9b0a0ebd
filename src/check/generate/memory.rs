//! Runs of neighbouring accesses of every family, with now and then a reason not to merge them.

use super::Generator;
use crate::isa::Bank;

/// The inputs that addresses are made from.
pub struct Bases {
    image: String,
    buffer: String,
    constants: String,
    scalar_pointer: String,
    pointers: [String; 3],
    offsets: [String; 2],
}

impl Bases {
    pub fn new(input: &mut impl FnMut(Bank, u32) -> String) -> Bases {
        Bases {
            image: input(Bank::Sgpr, 8),
            buffer: input(Bank::Sgpr, 4),
            constants: input(Bank::Sgpr, 2),
            scalar_pointer: input(Bank::Sgpr, 2),
            pointers: [(); 3].map(|()| input(Bank::Vgpr, 2)),
            offsets: [(); 2].map(|()| input(Bank::Vgpr, 1)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Lds,
    Global,
    GlobalWithScalarBase,
    Flat,
    Buffer,
    TypedBuffer,
    Scalar,
    ScalarBuffer,
    Image,
}

/// An access that is still to be written.
#[derive(Clone, Copy)]
pub struct Pending {
    family: Family,
    store: bool,
    /// Which pointer or offset register it starts from.
    base: usize,
    offset: i64,
    dwords: u32,
}

impl Generator<'_> {
    fn family(&mut self) -> Family {
        use Family::*;
        let generation = self.target.generation();
        match self.pick([
            Lds,
            Lds,
            Lds,
            Global,
            Global,
            GlobalWithScalarBase,
            Flat,
            Buffer,
            TypedBuffer,
            Scalar,
            ScalarBuffer,
            Image,
        ]) {
            Global | GlobalWithScalarBase | Flat if generation < 7 => Buffer,
            Global | GlobalWithScalarBase if generation < 9 => Flat,
            Image if !self.target.has_feature("image-insts") || self.target.unified_vgprs() => {
                Global
            }
            family => family,
        }
    }

    pub fn start_run(&mut self) {
        let family = self.family();
        let is_scalar = matches!(family, Family::Scalar | Family::ScalarBuffer);
        let (store, base) =
            (!is_scalar && family != Family::Image && self.one_in(3), self.rng.usize(..6));
        let mut offset = match family {
            Family::Lds => self.pick([0, 0, 8, 1000, 4096, 20_000]),
            Family::Global | Family::GlobalWithScalarBase => self.pick([0, 0, 4, -8, 1000]),
            Family::Image => 0,
            _ => self.pick([0, 0, 4, 16]),
        };
        let mut run = Vec::new();
        for _ in 0..self.rng.u32(1..5) {
            let dwords = match family {
                Family::TypedBuffer | Family::Image => 1,
                _ if is_scalar => self.pick([1, 1, 2, 4]),
                _ => self.pick([1, 1, 1, 2]),
            };
            run.push(Pending { family, store, base, offset, dwords });
            let far = if family == Family::Lds { 256 } else { 8 };
            offset += self.pick([0, 0, 0, 0, 0, 4, -4, far]) + 4 * i64::from(dwords);
        }
        if self.one_in(3) {
            self.rng.shuffle(&mut run);
        }
        self.pending.extend(run);
        self.continue_run();
    }

    pub fn continue_run(&mut self) {
        let at = if self.one_in(3) { self.rng.usize(..self.pending.len()) } else { 0 };
        let access = self.pending.remove(at);
        self.access(access);
    }

    /// The next store of a run, or else one of its own.
    pub fn continue_with_store(&mut self) {
        let access = match self.pending.iter().position(|access| access.store) {
            Some(at) => self.pending.remove(at),
            None => Pending { family: Family::Lds, store: true, base: 0, offset: 4, dwords: 1 },
        };
        self.access(access);
    }

    /// A 32-bit address, with part of the offset now and then added to it beforehand.
    fn narrow_address(&mut self, base: usize, offset: &mut i64) -> String {
        let register = self.bases.offsets[base % 2].clone();
        if *offset <= 0 || !self.one_in(5) {
            return register;
        }
        let flags = self.pick(["", "nuw "]);
        self.add(flags, std::mem::take(offset), &register)
    }

    fn wide_address(&mut self, base: usize, offset: &mut i64) -> String {
        let pointer = self.bases.pointers[base % 3].clone();
        if (1..=64).contains(offset) && (self.target.generation() < 9 || self.one_in(5)) {
            let addend = std::mem::take(offset).to_string();
            let [low, carry] =
                self.with_carry("", "V_ADD_CO_U32_e64", &[&format!("{pointer}.sub0"), &addend]);
            let [high, _] =
                self.with_carry("", "V_ADDC_U32_e64", &["0", &format!("{pointer}.sub1"), &carry]);
            return self.tuple(&[low, high]);
        }
        if self.one_in(8) {
            self.writer.define(Bank::Vgpr, 2, &format!("COPY {pointer}"))
        } else {
            pointer
        }
    }

    /// The opcode, its address operands and the end of its memory operand.
    fn addressed(&mut self, access: Pending) -> (String, Vec<(&'static str, String)>, String) {
        let Pending { family, store, base, mut offset, dwords } = access;
        let generation = self.target.generation();
        let (verb, towards) = if store { ("STORE", "into") } else { ("LOAD", "from") };
        let width = if dwords == 1 { "DWORD".to_owned() } else { format!("DWORDX{dwords}") };
        let buffer = self.bases.buffer.clone();
        let (opcode, mut operands, place) = match family {
            Family::Lds => {
                if generation < 9 && (!self.limit_is_set || self.one_in(16)) {
                    let limit = if self.one_in(4) { self.scalar() } else { "-1".to_owned() };
                    self.writer.line(&format!("$m0 = S_MOV_B32 {limit}"));
                    self.limit_is_set = true;
                }
                let (verb, suffix) = (
                    if store { "WRITE" } else { "READ" },
                    if generation < 9 { "" } else { "_gfx9" },
                );
                // Each base points to values of one type.
                let tag =
                    if base < 4 { format!(", !tbaa !{}", 3 + base % 2) } else { String::new() };
                // Old CPUs need a wide access to be aligned.
                offset -= offset % i64::from(4 * dwords);
                let address = vec![("addr", self.narrow_address(base, &mut offset))];
                (
                    format!("DS_{verb}_B{}{suffix}", 32 * dwords),
                    address,
                    format!("{tag}, addrspace 3"),
                )
            }
            Family::Global | Family::Flat => {
                offset = if generation < 9 { offset.min(64) } else { offset };
                let (prefix, space) =
                    if family == Family::Flat { ("FLAT", "") } else { ("GLOBAL", ", addrspace 1") };
                let sign = if offset < 0 { '-' } else { '+' };
                let pointer =
                    format!(" {towards} %ir.p{} {sign} {}, align 4{space}", base % 3, offset.abs());
                (
                    format!("{prefix}_{verb}_{width}"),
                    vec![("vaddr", self.wide_address(base, &mut offset))],
                    pointer,
                )
            }
            Family::GlobalWithScalarBase => {
                let operands = vec![
                    ("saddr", self.bases.scalar_pointer.clone()),
                    ("vaddr", self.narrow_address(base, &mut offset)),
                ];
                (
                    format!("GLOBAL_{verb}_{width}_SADDR"),
                    operands,
                    ", align 4, addrspace 1".to_owned(),
                )
            }
            Family::Buffer | Family::TypedBuffer => {
                let (encoding, none) =
                    if generation < 12 { ("", "0") } else { ("_VBUFFER", "$sgpr_null") };
                let name = if family == Family::Buffer {
                    format!("BUFFER_{verb}_{width}")
                } else {
                    format!("TBUFFER_{verb}_FORMAT_X")
                };
                let operands = vec![
                    ("vaddr", self.narrow_address(base, &mut offset)),
                    ("srsrc", buffer),
                    ("soffset", none.to_owned()),
                    // One 32-bit float.
                    ("format", if generation < 10 { "116" } else { "22" }.to_owned()),
                    ("swz", u8::from(base == 5).to_string()),
                ];
                (format!("{name}{encoding}_OFFEN"), operands, ", align 4, addrspace 8".to_owned())
            }
            Family::Scalar | Family::ScalarBuffer => {
                offset /= if generation < 8 { 4 } else { 1 };
                let (name, from) = if family == Family::Scalar {
                    ("S", self.bases.constants.clone())
                } else {
                    ("S_BUFFER", buffer)
                };
                (
                    format!("{name}_LOAD_{width}_IMM"),
                    vec![("sbase", from)],
                    ", align 4, addrspace 4".to_owned(),
                )
            }
            Family::Image => {
                let encoding = ["", "_nsa_gfx10", "_nsa_gfx11", "_gfx12"]
                    [generation.clamp(9, 12) as usize - 9];
                let [x, y] = self.bases.offsets.clone();
                let mut operands =
                    vec![("vaddr", self.bases.pointers[2].clone()), ("vaddr0", x), ("vaddr1", y)];
                operands.extend(["srsrc", "rsrc"].map(|name| (name, self.bases.image.clone())));
                operands.extend(
                    [("dmask", 1 << (offset / 4 % 4)), ("dim", 1)]
                        .map(|(name, it): (_, i32)| (name, it.to_string())),
                );
                (format!("IMAGE_LOAD_V1_V2{encoding}"), operands, ", addrspace 8".to_owned())
            }
        };
        operands.push(("offset", offset.to_string()));
        (opcode, operands, place)
    }

    fn access(&mut self, access: Pending) {
        let Pending { family, store, dwords, .. } = access;
        let (opcode, mut operands, place) = self.addressed(access);
        let is_scalar = matches!(family, Family::Scalar | Family::ScalarBuffer);
        if store {
            let data = self.any_tuple(dwords);
            operands.extend([("vdata", data.clone()), ("data0", data)]);
        }
        if !is_scalar && self.one_in(24) {
            operands.push(("cpol", "2".to_owned()));
        }
        let operands: Vec<(&str, &str)> =
            operands.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let qualities = if is_scalar {
            "dereferenceable invariant "
        } else if self.one_in(32) {
            "volatile "
        } else {
            ""
        };
        let (verb, bits) = (if store { "store" } else { "load" }, 32 * dwords);
        let text = format!(
            "{} :: ({qualities}{verb} (s{bits}){place})",
            self.writer.spell(&opcode, &operands)
        );
        if store {
            return self.writer.line(&text);
        }
        let bank = if is_scalar { Bank::Sgpr } else { Bank::Vgpr };
        let result = self.writer.define(bank, dwords, &text);
        self.offer(&result, bank, dwords);
    }
}
