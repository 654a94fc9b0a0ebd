//! Register classes, numbered as LLVM numbers them: a class comes before its subclasses.

use super::register::Run;
use super::table::{Table, fields, hex, list, number};
use super::{LaneMask, PhysReg, SubReg};
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::LazyLock;

/// A register file. `Av` is a value that may go in either vector file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bank {
    Sgpr,
    Vgpr,
    Agpr,
    Av,
    Other,
}

impl Bank {
    pub fn is_vector(self) -> bool {
        matches!(self, Bank::Vgpr | Bank::Agpr | Bank::Av)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegClass(pub(super) u16);

struct Row {
    name: &'static str,
    bits: u32,
    bank: Bank,
    allocatable: bool,
    lanes: LaneMask,
    members: Vec<Run>,
    /// Four classes to a digit, the lowest first.
    subclasses: Vec<u8>,
    parts: Vec<(SubReg, RegClass)>,
}

static ROWS: Table<Row> = Table::new(include_str!("tables/classes.txt"), |row| {
    let [name, bits, bank, allocatable, lanes, members, subclasses, parts] = fields(row, ' ');
    let part = |[index, class]: [&str; 2]| (SubReg(number(index)), RegClass(number(class)));
    Row {
        name,
        bits: number(bits),
        bank: match bank {
            "sgpr" => Bank::Sgpr,
            "vgpr" => Bank::Vgpr,
            "agpr" => Bank::Agpr,
            "av" => Bank::Av,
            _ => Bank::Other,
        },
        allocatable: allocatable == "1",
        lanes: LaneMask(hex(lanes)),
        members: list(members).filter_map(Run::decode).collect(),
        subclasses: subclasses.chars().filter_map(|it| Some(it.to_digit(16)? as u8)).collect(),
        parts: list(parts).map(|text| part(fields(text, ':'))).collect(),
    }
});

impl RegClass {
    /// Looks up a name in MIR's lower-case spelling.
    pub fn by_name(name: &str) -> Option<RegClass> {
        static BY_NAME: LazyLock<FxHashMap<&str, RegClass>> =
            LazyLock::new(|| ROWS.names().zip(RegClass::all()).collect());
        BY_NAME.get(name).copied()
    }

    pub fn all() -> impl Iterator<Item = RegClass> {
        (0..ROWS.len() as u16).map(RegClass)
    }

    fn row(self) -> &'static Row {
        ROWS.get(self.0 as usize)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn bits(self) -> u32 {
        self.row().bits
    }

    pub fn dwords(self) -> u32 {
        self.bits().div_ceil(32)
    }

    pub fn lanes(self) -> LaneMask {
        self.row().lanes
    }

    pub fn bank(self) -> Bank {
        self.row().bank
    }

    /// What the number of a member's first register is a multiple of.
    pub fn alignment(self) -> u32 {
        let numbered = self.row().members.iter().filter(|run| run.is_numbered());
        numbered.map(|run| run.step).max().unwrap_or(1)
    }

    pub fn is_allocatable(self) -> bool {
        self.row().allocatable
    }

    /// Every class is a subclass of itself.
    pub fn is_subclass_of(self, other: RegClass) -> bool {
        let digit = other.row().subclasses.get(self.0 as usize / 4);
        digit.is_some_and(|digit| digit >> (self.0 % 4) & 1 != 0)
    }

    pub fn contains(self, register: PhysReg) -> bool {
        self.row().members.iter().any(|run| run.contains(register))
    }

    /// The class of that subregister, if every member has it.
    pub fn sub_class(self, index: SubReg) -> Option<RegClass> {
        let parts = &self.row().parts;
        parts.binary_search_by_key(&index, |part| part.0).ok().map(|at| parts[at].1)
    }

    /// The largest class whose members are in both.
    pub fn common_subclass(self, other: RegClass) -> Option<RegClass> {
        let both = self.row().subclasses.iter().zip(&other.row().subclasses).map(|(a, b)| a & b);
        let (digit, at) = both.zip(0..).find(|&(digit, _)| digit != 0)?;
        Some(RegClass(4 * at + digit.trailing_zeros() as u16))
    }
}

impl fmt::Debug for RegClass {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
