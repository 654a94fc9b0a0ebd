//! Normal forms: the one opcode that stands in the e-graph for all encodings of an operation.
//!
//! It is the long encoding, since that has every operand. A 64-bit sum is the pseudo that llc
//! selects for it, although the code has two halves and a carry by then.

use super::{Bank, Flag, Opcode, PhysReg, Property, Target};

/// Operations that give the same bits with `src0` and `src1` exchanged. LLVM's own flag also covers
/// those that then need another opcode.
const COMMUTATIVE: &[&str] = &[
    "S_ADD_I32",
    "S_ADD_U32",
    "S_ADD_U64",
    "S_ADD_U64_PSEUDO",
    "S_AND_B32",
    "S_AND_B64",
    "S_MAX_I32",
    "S_MAX_U32",
    "S_MIN_I32",
    "S_MIN_U32",
    "S_MUL_HI_I32",
    "S_MUL_HI_U32",
    "S_MUL_I32",
    "S_OR_B32",
    "S_OR_B64",
    "S_XOR_B32",
    "S_XOR_B64",
    "V_ADD3_U32",
    "V_ADD_CO_U32",
    "V_ADD_F32",
    "V_ADD_LSHL_U32",
    "V_ADD_U32",
    "V_ADD_U64_PSEUDO",
    "V_AND_B32",
    "V_AND_OR_B32",
    "V_FMA_F32",
    "V_MAD_I32_I24",
    "V_MAD_I64_I32",
    "V_MAD_U32_U24",
    "V_MAD_U64_U32",
    "V_MAX_I32",
    "V_MAX_U32",
    "V_MIN_I32",
    "V_MIN_U32",
    "V_MUL_F32",
    "V_MUL_HI_I32",
    "V_MUL_HI_U32",
    "V_MUL_I32_I24",
    "V_MUL_LO_U32",
    "V_MUL_U32_U24",
    "V_OR3_B32",
    "V_OR_B32",
    "V_XAD_U32",
    "V_XOR3_B32",
    "V_XOR_B32",
];

/// Sums, products and left shifts of 32 bits, on which llc leaves the `nsw` of the IR.
const SIGN_KEEPING: [&str; 6] = [
    "S_ADD_I32",
    "S_LSHL_B32",
    "S_MUL_I32",
    "V_ADD_U32_e64",
    "V_LSHLREV_B32_e64",
    "V_MUL_LO_U32_e64",
];

/// Encodings that differ only in what the register allocator is told.
const VARIANTS: [&str; 2] = ["_pseudo_e64", "_gfx11_e64"];

/// The opcodes that the engine writes of its own accord.
pub struct Basics {
    /// By [`Basics::index`] of the bank, and then by dwords less one.
    pub sums: [[Opcode; 2]; 2],
    pub moves: [[Opcode; 2]; 2],
    /// The low and the high half of a 64-bit sum.
    pub halves: [[Opcode; 2]; 2],
    pub copy: Opcode,
    /// The one way from a vector register to a scalar one.
    pub first_lane: Opcode,
    pub tuple: Opcode,
    pub phi: Opcode,
    pub end_of_branch: Opcode,
    pub else_side: Opcode,
    /// Those that turn lanes off, and back on only in nested pairs.
    pub nesting: [Opcode; 6],
}

impl Basics {
    pub fn get() -> &'static Basics {
        static BASICS: std::sync::LazyLock<Basics> = std::sync::LazyLock::new(|| {
            let one = |name| Opcode::by_name(name).expect("the tables have it");
            let four = |names: [[&'static str; 2]; 2]| names.map(|pair| pair.map(one));
            Basics {
                sums: four([
                    ["S_ADD_I32", "S_ADD_U64_PSEUDO"],
                    ["V_ADD_U32_e64", "V_ADD_U64_PSEUDO"],
                ]),
                moves: four([
                    ["S_MOV_B32", "S_MOV_B64_IMM_PSEUDO"],
                    ["V_MOV_B32_e32", "V_MOV_B64_PSEUDO"],
                ]),
                halves: four([["S_ADD_U32", "S_ADDC_U32"], ["V_ADD_CO_U32_e64", "V_ADDC_U32_e64"]]),
                copy: one("COPY"),
                first_lane: one("V_READFIRSTLANE_B32"),
                tuple: one("REG_SEQUENCE"),
                phi: one("PHI"),
                end_of_branch: one("SI_END_CF"),
                else_side: one("SI_ELSE"),
                nesting: [
                    "SI_IF",
                    "SI_ELSE",
                    "SI_LOOP",
                    "SI_END_CF",
                    "SI_KILL_I1_PSEUDO",
                    "SI_KILL_I1_TERMINATOR",
                ]
                .map(one),
            }
        });
        &BASICS
    }

    pub fn index(bank: Bank) -> usize {
        usize::from(bank != Bank::Sgpr)
    }
}

impl Opcode {
    /// The normal form, and whether it has `src0` and `src1` the other way round.
    pub fn normal_form(self) -> (Opcode, bool) {
        let name = self.name();
        let stem = VARIANTS.iter().chain(&["_e32", "_e64"]).find_map(|end| name.strip_suffix(end));
        let Some(stem) = stem else { return (self, false) };
        let forward = stem.replace("_SUBREV_", "_SUB_");
        Opcode::by_name(&format!("{forward}_e64")).map_or((self, false), |it| (it, forward != stem))
    }

    pub fn is_commutative(self) -> bool {
        let name = self.name();
        COMMUTATIVE.contains(&name.strip_suffix("_e64").unwrap_or(name))
    }

    /// Whether only a signed overflow gives it a negative result, if no operand is negative.
    pub fn keeps_sign(self) -> bool {
        SIGN_KEEPING.contains(&self.name())
    }

    /// Whether it adds its first two sources, and wraps if nothing else is set.
    pub fn is_sum(self) -> bool {
        Basics::get().sums.as_flattened().contains(&self)
    }

    /// The two instructions that do the work of a 64-bit sum.
    pub fn halves(self) -> Option<[Opcode; 2]> {
        let basics = Basics::get();
        Some(basics.halves[basics.sums.iter().position(|sums| sums[1] == self)?])
    }

    /// Whether it puts its one operand in a register.
    pub fn is_move(self) -> bool {
        self.info().has(Flag::MoveImmediate) || Basics::get().moves.as_flattened().contains(&self)
    }

    /// The unit that runs it, as the bank of its result.
    pub fn unit(self) -> Bank {
        if self.info().has(Flag::Salu) { Bank::Sgpr } else { Bank::Vgpr }
    }
}

impl Target {
    /// How many scalars and literals the instruction's explicit operands may read.
    pub fn bus_width(&self, opcode: Opcode) -> usize {
        if !opcode.info().has(Flag::Valu) {
            return usize::MAX;
        }
        let is_wide_shift = opcode.is(Property::WideShift);
        let width: usize = if self.generation() < 10 || is_wide_shift { 1 } else { 2 };
        let on_bus = |reg: &&PhysReg| reg.overlaps(PhysReg::vcc()) || **reg == PhysReg::m0();
        width.saturating_sub(opcode.info().implicit_uses.iter().filter(on_bus).count())
    }

    /// The opcode to write for a normal form; `None` if this CPU has none.
    pub fn encoding(&self, normal: Opcode) -> Option<Opcode> {
        if let Some([low, _]) = normal.halves() {
            return self.supports(low).then_some(normal);
        }
        let stem = normal.name().strip_suffix("_e64").unwrap_or_default();
        let applies = [self.generation() >= 12, self.has_feature("mad-intra-fwd-bug")];
        let mut variants = VARIANTS.iter().zip(applies).filter(|(_, applies)| *applies);
        let variant = variants.find_map(|(end, _)| Opcode::by_name(&format!("{stem}{end}")));
        variant.into_iter().chain([normal]).find(|&it| self.supports(it))
    }

    /// The dwords of an opcode's first result, if that depends on nothing but the same lane of its
    /// explicit operands. Such an operation may stand wherever those are known.
    ///
    /// 16-bit operands are left out, since a number in one does not mean what it means in a register.
    pub fn floating_dwords(&self, normal: Opcode) -> Option<u32> {
        use Flag::*;
        let info = normal.info();
        let result = self.operand_class(normal, 0).filter(|_| info.defs > 0)?;
        if normal.halves().is_some() {
            return Some(2);
        }
        let is_alu = [Vop1, Vop2, Vop3, Sop1, Sop2].into_iter().any(|flag| info.has(flag));
        let barred = [MayLoad, MayStore, SideEffects, Convergent, Terminator, Call, Variadic];
        let special = [Dpp, Sdwa, Vop3p, Mfma, Wmma];
        let is_setting =
            |reg: &PhysReg| *reg == PhysReg::mode() || *reg == PhysReg::exec() && info.has(Valu);
        let is_plain = |index: usize| {
            let operand = &info.operands[index];
            let bits = self.operand_class(normal, index).map(|class| class.bits());
            let is_narrow = operand.accepts_immediate && !operand.has_inline_floats;
            operand.tied_to.is_none()
                && !operand.is_literal
                && bits.is_none_or(|bits| bits == 64 || bits == 32 && !is_narrow)
        };
        let floats = is_alu
            && !normal.is_move()
            && !barred.into_iter().chain(special).any(|flag| info.has(flag))
            && result.bank() == normal.unit()
            && info.operands.len() > info.defs
            && info.implicit_uses.iter().all(is_setting)
            && info.implicit_defs.iter().all(|&reg| reg == PhysReg::scc())
            && (0..info.operands.len()).all(is_plain);
        floats.then(|| result.dwords())
    }
}
