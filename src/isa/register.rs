//! Physical registers.
//!
//! The tens of thousands of numbered registers and tuples are computed rather than listed: the
//! first row of `registers.txt` says which exist, and the others describe the named ones.

use super::table::{fields, list, number};
use super::{Bank, LaneMask, SubReg};
use std::fmt;
use std::sync::{LazyLock, OnceLock};

const FAMILIES: [(&str, Bank); 4] =
    [("sgpr", Bank::Sgpr), ("vgpr", Bank::Vgpr), ("agpr", Bank::Agpr), ("ttmp", Bank::Sgpr)];

/// Sizes as the tables spell them, with their width in 32-bit registers.
const SIZES: [(&str, u32); 16] = [
    ("lo16", 1),
    ("hi16", 1),
    ("1", 1),
    ("2", 2),
    ("3", 3),
    ("4", 4),
    ("5", 5),
    ("6", 6),
    ("7", 7),
    ("8", 8),
    ("9", 9),
    ("10", 10),
    ("11", 11),
    ("12", 12),
    ("16", 16),
    ("32", 32),
];
const LOW_HALF: usize = 0;
const HIGH_HALF: usize = 1;
const WHOLE: usize = 2;
const KINDS: usize = FAMILIES.len() * SIZES.len();
/// Each family and size has this many indices. The named registers take the first such group.
const GROUP: u32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PhysReg(u32);

/// Registers whose indices are evenly spaced.
#[derive(Clone, Copy)]
pub(super) struct Run {
    first: u32,
    last: u32,
    pub step: u32,
}

impl Run {
    /// Reads `family:size:first:last:step`, or a register's name.
    pub fn decode(text: &str) -> Option<Run> {
        let [family, size, first, last, step] = fields(text, ':');
        if size.is_empty() {
            return PhysReg::by_name(text).map(|PhysReg(at)| Run { first: at, last: at, step: 1 });
        }
        let family = FAMILIES.iter().position(|(name, _)| *name == family)?;
        let size = SIZES.iter().position(|(name, _)| *name == size)?;
        let base = (1 + family * SIZES.len() + size) as u32 * GROUP;
        let (first, last): (u32, u32) = (number(first), number(last));
        Some(Run { first: base + first, last: base + last, step: number(step) })
    }

    pub fn contains(self, PhysReg(at): PhysReg) -> bool {
        (self.first..=self.last).contains(&at) && (at - self.first).is_multiple_of(self.step)
    }

    pub fn is_numbered(self) -> bool {
        self.first >= GROUP
    }
}

const TABLE: &str = include_str!("tables/registers.txt");

static EXISTING: LazyLock<[Option<Run>; KINDS]> = LazyLock::new(|| {
    let mut runs = [None; KINDS];
    for run in TABLE.lines().take(1).flat_map(list).filter_map(Run::decode) {
        runs[(run.first / GROUP - 1) as usize] = Some(run);
    }
    runs
});

struct Named {
    name: &'static str,
    constant: bool,
    parts: Vec<(&'static str, PhysReg)>,
    units: Vec<(PhysReg, LaneMask)>,
}

static NAMED: LazyLock<Vec<Named>> = LazyLock::new(|| {
    let rows: Vec<[&str; 3]> = TABLE.lines().skip(1).map(|row| fields(row, ' ')).collect();
    let find = |name| rows.iter().position(|row| row[0] == name).map(|at| PhysReg(at as u32));
    let decode = |(&[name, constant, parts], at): (&[&'static str; 3], u32)| {
        let parts = list(parts).map(|part| fields(part, ':'));
        let parts: Vec<_> = parts.filter_map(|[index, name]| Some((index, find(name)?))).collect();
        let half = |suffix, lanes| Some((find(name.strip_suffix(suffix)?)?, LaneMask(lanes)));
        let dwords = parts.iter().filter(|(index, _)| matches!(*index, "sub0" | "sub1"));
        let mut units: Vec<_> = dwords.map(|&(_, part)| (part, LaneMask(3))).collect();
        if units.is_empty() {
            units.push(half("_lo16", 1).or(half("_hi16", 2)).unwrap_or((PhysReg(at), LaneMask(3))));
        }
        Named { name, constant: constant == "1", parts, units }
    };
    rows.iter().zip(0..).map(decode).collect()
});

macro_rules! well_known {
    ($($name:ident)*) => {$(
        pub fn $name() -> PhysReg {
            static FOUND: LazyLock<Option<PhysReg>> =
                LazyLock::new(|| PhysReg::by_name(stringify!($name)));
            FOUND.expect("the generated tables name this register")
        }
    )*};
}

impl PhysReg {
    well_known!(exec vcc vcc_lo scc m0 mode);

    /// Looks up a name as MIR spells it, without the `$`.
    pub fn by_name(name: &str) -> Option<PhysReg> {
        PhysReg::by_numbered_name(name)
            .or_else(|| NAMED.iter().position(|it| it.name == name).map(|at| PhysReg(at as u32)))
    }

    fn by_numbered_name(name: &str) -> Option<PhysReg> {
        let family = FAMILIES.iter().position(|(prefix, _)| name.starts_with(prefix))?;
        let number = |part: &str| {
            let digits = part.strip_prefix(FAMILIES[family].0)?;
            let canonical = digits == "0" || !digits.starts_with(['0', '+']);
            digits.parse::<u32>().ok().filter(|&number| canonical && number < GROUP)
        };
        if let Some((whole, half @ ("lo16" | "hi16"))) = name.split_once('_') {
            return PhysReg::numbered(family, usize::from(half == "hi16"), number(whole)?);
        }
        let mut parts = name.split('_');
        let first = number(parts.next()?)?;
        let dwords =
            parts.try_fold(1, |at, part| (number(part)? == first + at).then_some(at + 1))?;
        PhysReg::numbered(family, size_of(dwords)?, first)
    }

    fn numbered(family: usize, size: usize, first: u32) -> Option<PhysReg> {
        let kind = family * SIZES.len() + size;
        let register = PhysReg((kind as u32 + 1) * GROUP + first.min(GROUP));
        EXISTING[kind]?.contains(register).then_some(register)
    }

    /// The register made of `dwords` registers of `bank`, starting at number `first`.
    pub fn tuple(bank: Bank, first: u32, dwords: u32) -> Option<PhysReg> {
        PhysReg::numbered(FAMILIES.iter().position(|it| it.1 == bank)?, size_of(dwords)?, first)
    }

    pub fn index(self) -> u32 {
        self.0
    }

    pub fn from_index(index: u32) -> Option<PhysReg> {
        let exists = match (index / GROUP).checked_sub(1) {
            None => (index as usize) < NAMED.len(),
            Some(kind) => (*EXISTING.get(kind as usize)?)?.contains(PhysReg(index)),
        };
        exists.then_some(PhysReg(index))
    }

    /// A numbered register's family, size and first number; or a named one's description.
    fn decode(self) -> Result<(usize, usize, u32), &'static Named> {
        match ((self.0 / GROUP) as usize).checked_sub(1) {
            Some(kind) => Ok((kind / SIZES.len(), kind % SIZES.len(), self.0 % GROUP)),
            None => Err(&NAMED[self.0 as usize]),
        }
    }

    pub fn name(self) -> &'static str {
        static NAMES: [OnceLock<Vec<OnceLock<String>>>; KINDS] = [const { OnceLock::new() }; KINDS];
        let (family, size, first) = match self.decode() {
            Ok(numbered) => numbered,
            Err(named) => return named.name,
        };
        let names = NAMES[family * SIZES.len() + size]
            .get_or_init(|| (0..GROUP).map(|_| OnceLock::new()).collect());
        names[first as usize].get_or_init(|| {
            let numbers = first..first + SIZES[size].1;
            let parts = numbers.map(|number| format!("{}{number}", FAMILIES[family].0));
            let half = (size < WHOLE).then(|| SIZES[size].0.to_owned());
            parts.chain(half).collect::<Vec<_>>().join("_")
        })
    }

    /// Scalar registers with names (`vcc`, `exec`, `m0`) are in [`Bank::Sgpr`], and the flags and
    /// counters (`scc`, `mode`) in [`Bank::Other`].
    pub fn bank(self) -> Bank {
        match self.decode() {
            Ok((family, ..)) => FAMILIES[family].1,
            Err(named) => match named.name {
                "scc" | "mode" | "pc_reg" | "lds_direct" | "asynccnt" | "tensorcnt" => Bank::Other,
                _ => Bank::Sgpr,
            },
        }
    }

    pub fn bits(self) -> u32 {
        match self.decode() {
            Ok((_, LOW_HALF | HIGH_HALF, _)) => 16,
            Ok((_, size, _)) => 32 * SIZES[size].1,
            Err(named) => match named.name {
                "scc" => 1,
                "pc_reg" | "src_private_base" | "src_private_limit" => 64,
                "src_shared_base" | "src_shared_limit" => 64,
                "private_rsrc_reg" | "sgpr_null128" => 128,
                "sgpr_null256" => 256,
                _ => named.units.iter().map(|(_, lanes)| 16 * lanes.0.count_ones()).sum(),
            },
        }
    }

    pub fn dwords(self) -> u32 {
        self.bits().div_ceil(32)
    }

    /// The 32-bit registers that this one is made of, low first, each with the halves covered.
    /// Constants and placeholders can be wider than their units.
    pub fn units(self) -> impl Iterator<Item = (PhysReg, LaneMask)> {
        let (numbers, lanes, named) = match self.decode() {
            Ok((family, size, first)) => {
                let first = (1 + family * SIZES.len() + WHOLE) as u32 * GROUP + first;
                (first..first + SIZES[size].1, (size as u64 + 1).min(3), &[][..])
            }
            Err(named) => (0..0, 0, &named.units[..]),
        };
        numbers.map(move |at| (PhysReg(at), LaneMask(lanes))).chain(named.iter().copied())
    }

    pub fn overlaps(self, other: PhysReg) -> bool {
        self.units().any(|(unit, lanes)| {
            other.units().any(|(theirs, their_lanes)| unit == theirs && lanes.overlaps(their_lanes))
        })
    }

    /// The N of its first `sgprN`, `vgprN` or `agprN`.
    pub fn number(self) -> Option<u32> {
        let (family, _, first) = self.decode().ok()?;
        (FAMILIES[family].0 != "ttmp").then_some(first)
    }

    pub fn sub(self, index: SubReg) -> Option<PhysReg> {
        let (family, _, first) = match self.decode() {
            Ok(numbered) => numbered,
            Err(named) => return named.parts.iter().find(|it| it.0 == index.name()).map(|it| it.1),
        };
        let (offset, bits) = (index.offset_bits(), index.bits());
        if offset + bits > self.bits() || bits == self.bits() {
            return None;
        }
        let size = if bits == 16 { usize::from(offset % 32 != 0) } else { size_of(bits / 32)? };
        PhysReg::numbered(family, size, first + offset / 32)
    }

    /// Whether every read gives the same value, as `sgpr_null` and the apertures do.
    pub fn is_constant(self) -> bool {
        self.decode().is_err_and(|named| named.constant || named.name.starts_with("sgpr_null"))
    }
}

fn size_of(dwords: u32) -> Option<usize> {
    (WHOLE..SIZES.len()).find(|&size| SIZES[size].1 == dwords)
}

impl fmt::Debug for PhysReg {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "${}", self.name())
    }
}
