//! What the encodings add to an operation: source modifiers, SDWA's selectors and `clamp`.

use smallvec::SmallVec;

use super::{Bits, Input, Kind, Meaning, Site, Terms, ones};
use crate::isa::Flag;

/// Bits of a source's modifiers.
const NEGATE: u32 = 0;
const ABSOLUTE: u32 = 1;
const HIGH_HALF: u32 = 2;
const HIGH_RESULT: u32 = 3;
const SIGN_EXTEND: u32 = 4;
/// SDWA's selectors are four bytes, two words, and then this.
const WHOLE: u64 = 6;

/// Reads an instruction's sources, and collects its [`Meaning`].
pub(super) struct Operands<'s, 't> {
    pub site: Site<'s, 't>,
    pub terms: &'t Terms,
    pub meaning: Meaning,
    /// The operands that hold values, in the operation's order.
    sources: SmallVec<[usize; 3]>,
    /// The settings that have been given their meaning. Any other must be 0.
    heeded: SmallVec<[&'static str; 8]>,
}

impl<'s, 't> Operands<'s, 't> {
    pub fn new(site: Site<'s, 't>, is_reversed: bool) -> Self {
        let (info, terms) = (site.opcode.info(), (site.input)(Input::IsStack, 1).terms);
        let mut sources: SmallVec<_> = (info.defs..info.operands.len())
            .filter(|&index| is_source(info.operands[index].name))
            .collect();
        if is_reversed {
            sources.swap(0, 1);
        }
        let [no, yes] = [false, true].map(|it| terms.truth(it).term);
        let meaning = Meaning {
            kind: Kind::Arithmetic,
            value: None,
            flag: None,
            poison: no,
            is_known: yes,
            is_legal: yes,
            writes_exec: false,
            has_spare_half: false,
            is_float: false,
            open_sign: no,
            open_denormal: no,
            product: None,
        };
        Operands { site, terms, meaning, sources, heeded: SmallVec::new() }
    }

    pub fn input(&self, input: Input, bits: u32) -> Bits<'t> {
        (self.site.input)(input, bits)
    }

    pub fn flag(&self, word: &'static str) -> Bits<'t> {
        self.input(Input::Flag(word), 1)
    }

    pub fn is_scalar(&self) -> bool {
        self.site.opcode.name().starts_with("S_")
    }

    fn has(&self, name: &str) -> bool {
        self.site.opcode.info().operand_index(name).is_some()
    }

    /// The operand that is the operation's source number `at`.
    pub fn index(&self, at: usize) -> Option<usize> {
        self.sources.get(at).copied()
    }

    /// An immediate, which is `absent` in an encoding that lacks it.
    pub fn setting(&mut self, name: &'static str, absent: u64, most: u64) -> Bits<'t> {
        let Some(index) = self.site.opcode.info().operand_index(name) else {
            return self.terms.constant(absent, 32);
        };
        self.heeded.push(name);
        let value = self.input(Input::Operand { index, dword: 0 }, 32);
        self.require(!value.greater(most, false));
        value
    }

    pub fn require(&mut self, is_legal: Bits<'t>) {
        self.meaning.is_legal = (self.terms.get(self.meaning.is_legal) & is_legal).term;
    }

    fn know_only(&mut self, is_known: Bits<'t>) {
        self.meaning.is_known = (self.terms.get(self.meaning.is_known) & is_known).term;
    }

    pub fn poison_if(&mut self, is_broken: Bits<'t>) {
        self.meaning.poison = (self.terms.get(self.meaning.poison) | is_broken).term;
    }

    fn modifiers(&mut self, at: usize) -> Bits<'t> {
        let name = self.index(at).map_or("", |index| self.site.opcode.info().operands[index].name);
        match name {
            "src0" => self.setting("src0_modifiers", 0, 31),
            "src1" => self.setting("src1_modifiers", 0, 31),
            "src2" => self.setting("src2_modifiers", 0, 31),
            _ => self.terms.constant(0, 32),
        }
    }

    /// An integer source; 0 if the opcode has no such one.
    pub fn int(&mut self, at: usize, bits: u32) -> Bits<'t> {
        self.source(at, bits, 0)
    }

    pub fn ints<const N: usize>(&mut self, bits: u32) -> [Bits<'t>; N] {
        std::array::from_fn(|at| self.int(at, bits))
    }

    /// A source that `neg` and `abs` apply to.
    pub fn float(&mut self, at: usize, bits: u32) -> Bits<'t> {
        let value = self.source(at, bits, 1 << NEGATE | 1 << ABSOLUTE);
        self.change_sign(at, value, true)
    }

    /// Applies a source's `abs`, and its `neg` if asked to, to any float.
    pub fn change_sign(&mut self, at: usize, value: Bits<'t>, negates: bool) -> Bits<'t> {
        let (modifiers, sign) = (self.modifiers(at), 1 << (value.bits() - 1));
        let value = modifiers.bit(ABSOLUTE).select(value & !sign, value);
        (modifiers.bit(NEGATE) & u64::from(negates)).select(value ^ sign, value)
    }

    fn source(&mut self, at: usize, bits: u32, mut allowed: u64) -> Bits<'t> {
        let Some(index) = self.index(at) else { return self.terms.constant(0, bits) };
        let (opcode, modifiers) = (self.site.opcode, self.modifiers(at));
        let (name, is_sdwa) = (opcode.info().operands[index].name, opcode.info().has(Flag::Sdwa));
        if is_sdwa && allowed == 0 {
            allowed = 1 << SIGN_EXTEND;
        } else if self.has("op_sel") {
            allowed |= 1 << HIGH_HALF | 1 << HIGH_RESULT;
        }
        let takes_half = bits <= 16 && self.has("op_sel");
        let known = allowed & !(1 << HIGH_RESULT | u64::from(!takes_half) << HIGH_HALF);
        self.require((modifiers & !allowed).equals(0));
        self.know_only((modifiers & !known).equals(0));
        let mut value = self.input(Input::Operand { index, dword: 0 }, bits.max(32));
        if name == "simm16" {
            value = value.extract(0, 16).resize(bits, !opcode.name().ends_with("U32"));
        } else if is_sdwa && name != "src2" {
            let selector = self.setting(if name == "src0" { "src0_sel" } else { "src1_sel" }, 0, 6);
            let (whole, signed) = (value, modifiers.bit(SIGN_EXTEND));
            for (number, (low, width)) in (0..).zip(sdwa_fields()) {
                let field = whole.extract(low, width);
                let extended = signed.select(field.resize(32, true), field.resize(32, false));
                value = selector.equals(number).select(extended, value);
            }
        } else if takes_half {
            value = modifiers.bit(HIGH_HALF).select(value >> 16, value);
        }
        value.extract(0, bits)
    }

    /// The carry in, or a select's condition: source `at`, or else `vcc` or `scc`.
    pub fn carry(&self, at: usize) -> Bits<'t> {
        self.input(self.index(at).map_or(Input::Carry, Input::LaneBit), 1)
    }

    pub fn clamp(&mut self) -> Bits<'t> {
        self.setting("clamp", 0, 1).bit(0)
    }

    /// Sets a result that `clamp` keeps within its type when it overflows.
    pub fn saturating(&mut self, value: Bits<'t>, overflows: Bits<'t>, limit: Bits<'t>) {
        let clamp = self.clamp();
        self.require(!clamp | u64::from(self.site.target.generation() >= 8));
        self.result((clamp & overflows).select(limit, value));
    }

    pub fn result(&mut self, value: Bits<'t>) {
        self.meaning.value = Some(value.term);
    }

    pub fn finish(mut self) -> Meaning {
        let (opcode, info) = (self.site.opcode, self.site.opcode.info());
        let value = self.meaning.value.map(|it| self.terms.get(it));
        let is_compare = matches!(self.meaning.kind, Kind::Compare(_));
        // What a pseudo leaves in `scc` or `vcc` depends on how it is expanded.
        let has_flag = (is_compare || info.defs == 2 || !info.implicit_defs.is_empty())
            && !opcode.name().ends_with("_PSEUDO");
        let is_not_zero = value.filter(|_| self.is_scalar()).map(|it| (!it.equals(0)).term);
        self.meaning.flag = self.meaning.flag.or(is_not_zero).filter(|_| has_flag);
        self.meaning.value = value.map(|value| self.place(value).term);
        for (index, operand) in info.operands.iter().enumerate().skip(info.defs) {
            if !is_source(operand.name) && !self.heeded.contains(&operand.name) {
                self.know_only(self.input(Input::Operand { index, dword: 0 }, 32).equals(0));
            }
        }
        self.meaning
    }

    /// Puts a result where it goes in its register.
    fn place(&mut self, value: Bits<'t>) -> Bits<'t> {
        let (opcode, target) = (self.site.opcode, self.site.target);
        if opcode.info().has(Flag::Sdwa) {
            let (selector, unused) =
                (self.setting("dst_sel", WHOLE, 6), self.setting("dst_unused", 0, 2));
            // The other choice keeps the bits of an implicit operand.
            self.know_only(selector.equals(WHOLE) | !unused.equals(2));
            let whole = value.zero_extend(32);
            return (0..).zip(sdwa_fields()).fold(whole, |value, (number, (low, width))| {
                let padded = whole & ones(width);
                let field =
                    unused.equals(1).select(whole.extract(0, width).resize(32, true), padded);
                selector.equals(number).select(field << u64::from(low), value)
            });
        }
        if value.bits() > 16 || target.operand_class(opcode, 0).is_some_and(|it| it.bits() == 16) {
            return value;
        }
        self.meaning.has_spare_half = !self.is_scalar()
            && (target.generation() > 9
                || target.generation() == 9 && self.index(2).is_some()
                || self.has("op_sel"));
        match self.meaning.has_spare_half {
            true => self.input(Input::Spare, 16).concat(value),
            false => value.zero_extend(32),
        }
    }
}

fn is_source(name: &str) -> bool {
    matches!(name, "" | "src0" | "src1" | "src2" | "imm" | "simm16" | "sdst" | "sdst_in")
}

/// The lowest bit and the width of what each of SDWA's selectors picks.
fn sdwa_fields() -> [(u32, u32); 6] {
    [(0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16)]
}
