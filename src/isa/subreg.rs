//! Subregister indices, such as `sub2_sub3`.

use super::LaneMask;
use super::table::{fields, hex, number};
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubReg(pub(super) u16);

struct Row {
    name: &'static str,
    lanes: LaneMask,
    offset: u32,
    bits: u32,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let decode = |row| {
        let [name, lanes, offset, bits] = fields(row, ' ');
        Row { name, lanes: LaneMask(hex(lanes)), offset: number(offset), bits: number(bits) }
    };
    include_str!("tables/subregs.txt").lines().map(decode).collect()
});

static BY_NAME: LazyLock<FxHashMap<&str, SubReg>> =
    LazyLock::new(|| ROWS.iter().zip(0..).map(|(row, at)| (row.name, SubReg(at))).collect());

static BY_LANES: LazyLock<FxHashMap<LaneMask, SubReg>> =
    LazyLock::new(|| ROWS.iter().zip(0..).map(|(row, at)| (row.lanes, SubReg(at))).collect());

impl SubReg {
    pub fn by_name(name: &str) -> Option<SubReg> {
        BY_NAME.get(name).copied()
    }

    /// By LLVM's own number for it, which counts from 1.
    pub fn from_index(index: u32) -> Option<SubReg> {
        (1..=ROWS.len()).contains(&(index as usize)).then(|| SubReg(index as u16 - 1))
    }

    /// The reverse of [`SubReg::from_index`].
    pub fn index(self) -> u32 {
        u32::from(self.0) + 1
    }

    /// The index that selects `count` 32-bit registers, starting at `first`.
    pub fn of_dwords(first: u32, count: u32) -> Option<SubReg> {
        let fits = first.checked_add(count)? <= 32;
        BY_LANES.get(&LaneMask::of_dwords(first, count)).copied().filter(|_| fits)
    }

    fn row(self) -> &'static Row {
        &ROWS[self.0 as usize]
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn lanes(self) -> LaneMask {
        self.row().lanes
    }

    pub fn offset_bits(self) -> u32 {
        self.row().offset
    }

    pub fn bits(self) -> u32 {
        self.row().bits
    }
}

impl fmt::Debug for SubReg {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
