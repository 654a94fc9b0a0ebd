//! Where values live: registers as runs of 32-bit slots.
//!
//! A physical register has the same slots in every program; virtual ones follow them.

use super::symbols::Symbols;
use crate::check::interpreter::hash;
use crate::isa::meaning::{Half, LDS_WINDOW, SCRATCH_WINDOW};
use crate::isa::{Bank, PhysReg, SubReg};
use crate::mir::{Function, Operand, Reg, RegOperand};

const TRAP_TEMPORARIES: u32 = 108;
pub const EXEC: u32 = 128;
pub const VCC: u32 = 130;
pub const M0: u32 = 132;
pub const SCC: u32 = 133;
/// Each other named register has [`NAMED_WIDTH`] slots from here on.
const NAMED: u32 = 136;
const NAMED_WIDTH: u32 = 4;
pub const PHYSICAL_SCALARS: u32 = NAMED + 256 * NAMED_WIDTH;
const AGPRS: u32 = 1024;
pub const PHYSICAL_VECTORS: u32 = AGPRS + 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub vector: bool,
    pub slot: u32,
    pub dwords: u32,
    pub half: Half,
}

impl Place {
    pub fn scalar(slot: u32, dwords: u32) -> Place {
        Place { vector: false, slot, dwords, half: Half::Both }
    }

    /// Up to `dwords` registers from number `first` on; `None` if there are none.
    pub fn slice(self, first: u32, dwords: u32) -> Option<Place> {
        let dwords = dwords.min(self.dwords.checked_sub(first)?);
        (dwords > 0).then_some(Place { slot: self.slot + first, dwords, ..self })
    }

    pub fn sub(self, index: SubReg) -> Option<Place> {
        let (offset, bits) = (index.offset_bits(), index.bits());
        let half = match (bits, offset % 32) {
            (16, 0) => Half::Low,
            (16, _) => Half::High,
            _ => Half::Both,
        };
        Some(Place { half, ..self.slice(offset / 32, bits.div_ceil(32))? })
    }

    pub fn contains(self, other: Place) -> bool {
        self.vector == other.vector
            && self.slot <= other.slot
            && other.slot + other.dwords <= self.slot + self.dwords
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Constant(u64),
    Register(Place),
    Undefined,
}

impl Source {
    pub const ZERO: Source = Source::Constant(0);

    pub fn place(self) -> Option<Place> {
        match self {
            Source::Register(place) => Some(place),
            _ => None,
        }
    }

    pub fn is_vector(self) -> bool {
        self.place().is_some_and(|place| place.vector)
    }

    /// A constant has a second dword only if extending the first does not give it.
    pub fn dwords(self) -> u32 {
        match self {
            Source::Register(place) => place.dwords,
            Source::Constant(value) if value >> 32 != 0 && value as i32 as u64 != value => 2,
            _ => 1,
        }
    }

    /// What is left from a dword on.
    pub fn skip(self, dwords: u32) -> Source {
        match self {
            _ if dwords == 0 => self,
            Source::Register(place) => {
                place.slice(dwords, u32::MAX).map_or(Source::Undefined, Source::from)
            }
            _ => self.dword(dwords),
        }
    }

    pub fn dword(self, index: u32) -> Source {
        match self {
            Source::Constant(value) => {
                Source::Constant(value.checked_shr(32 * index).unwrap_or(0) & 0xffff_ffff)
            }
            Source::Register(place) => {
                place.slice(index, 1).map_or(Source::Undefined, Source::from)
            }
            Source::Undefined => Source::Undefined,
        }
    }
}

impl From<Place> for Source {
    fn from(place: Place) -> Source {
        Source::Register(place)
    }
}

/// Hands out slots.
pub struct Slots {
    virtuals: Vec<Option<Place>>,
    pub scalars: u32,
    pub vectors: u32,
    mask_dwords: u32,
    pub symbols: Symbols,
    /// What the registers of a made-up instruction stand for.
    pub stand_ins: Vec<(Reg, Source)>,
}

impl Slots {
    pub fn new(function: &Function) -> Slots {
        Slots {
            virtuals: vec![None; function.vreg_count()],
            scalars: PHYSICAL_SCALARS,
            vectors: PHYSICAL_VECTORS,
            mask_dwords: function.target().wave_size() / 32,
            symbols: Symbols::new(function),
            stand_ins: Vec::new(),
        }
    }

    pub fn exec(&self) -> Place {
        Place::scalar(EXEC, self.mask_dwords)
    }

    pub fn vcc(&self) -> Place {
        Place::scalar(VCC, self.mask_dwords)
    }

    pub fn fresh(&mut self, vector: bool, dwords: u32) -> Place {
        let next = if vector { &mut self.vectors } else { &mut self.scalars };
        let slot = std::mem::replace(next, *next + dwords);
        Place { vector, slot, dwords, half: Half::Both }
    }

    pub fn fresh_mask(&mut self) -> Place {
        self.fresh(false, self.mask_dwords)
    }

    /// A whole register; `None` for `$noreg` and the constant ones.
    pub fn whole(&mut self, function: &Function, reg: Reg) -> Option<Place> {
        match reg {
            Reg::None => None,
            Reg::Physical(reg) => physical(reg),
            Reg::Virtual(reg) => {
                if self.virtuals[reg.index()].is_none() {
                    let class = function[reg].class();
                    let mut place = self.fresh(class.bank().is_vector(), class.dwords().max(1));
                    place.half = if class.bits() == 16 { Half::Low } else { Half::Both };
                    self.virtuals[reg.index()] = Some(place);
                }
                self.virtuals[reg.index()]
            }
        }
    }

    pub fn place(&mut self, function: &Function, operand: &RegOperand) -> Option<Place> {
        if let Some((_, source)) = self.stand_ins.iter().find(|it| it.0 == operand.reg) {
            return source.place();
        }
        let whole = self.whole(function, operand.reg)?;
        // In wave32, llc writes the implicit `$vcc_lo` and `$vcc` for the same thing.
        if operand.implicit && !whole.vector && matches!(whole.slot, EXEC | VCC) {
            return whole.slice(0, self.mask_dwords);
        }
        operand.sub.map_or(Some(whole), |index| whole.sub(index))
    }

    pub fn source(&mut self, function: &Function, operand: &Operand) -> Source {
        match operand {
            Operand::Reg(reg) if reg.undef && !reg.is_def => Source::Undefined,
            Operand::Reg(reg) => match (self.place(function, reg), reg.reg) {
                (Some(place), _) => place.into(),
                (None, _) if !self.stand_ins.is_empty() => Source::Undefined,
                (None, Reg::Physical(constant)) => Source::Constant(constant_value(constant)),
                (None, _) => Source::ZERO,
            },
            Operand::Imm(value) => Source::Constant(*value as u64),
            Operand::SubRegIndex(index) => Source::Constant(index.lanes().0),
            Operand::Block(_) => Source::ZERO,
            Operand::Other(text) => Source::Constant(self.symbols.value(text)),
        }
    }
}

fn physical(reg: PhysReg) -> Option<Place> {
    if reg.is_constant() {
        return None;
    }
    let name = reg.name();
    let (name, half) = match (name.strip_suffix("_lo16"), name.strip_suffix("_hi16")) {
        (Some(name), _) => (name, Half::Low),
        (_, Some(name)) => (name, Half::High),
        _ => (name, Half::Both),
    };
    let slot = match (reg.number(), name.strip_prefix("ttmp")) {
        (Some(number), _) if reg.bank() == Bank::Agpr => AGPRS + number,
        (Some(number), _) => number,
        (None, Some(rest)) => TRAP_TEMPORARIES + rest.split('_').next()?.parse::<u32>().ok()?,
        (None, None) => {
            let pair = name.strip_suffix("_lo").or(name.strip_suffix("_hi")).unwrap_or(name);
            let first = match pair {
                "exec" => EXEC,
                "vcc" => VCC,
                "m0" => M0,
                "scc" => SCC,
                _ => NAMED + NAMED_WIDTH * PhysReg::by_name(pair).unwrap_or(reg).index(),
            };
            first + u32::from(name.ends_with("_hi"))
        }
    };
    Some(Place { vector: reg.bank().is_vector(), slot, dwords: reg.dwords(), half })
}

fn constant_value(reg: PhysReg) -> u64 {
    match reg.name() {
        "src_shared_base" => LDS_WINDOW << 32,
        "src_private_base" => SCRATCH_WINDOW << 32,
        name if name.starts_with("sgpr_null") || name.ends_with("_base_lo") => 0,
        name => hash::of(name),
    }
}
