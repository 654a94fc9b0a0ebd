//! Opcodes and what LLVM's instruction descriptions say about them.

use super::table::{Table, fields, hex, list, number};
use super::{PhysReg, Property};
use std::fmt;

/// Rows of `name shape support`, sorted by name and searched in place.
const OPCODES: &str = include_str!("tables/opcodes.txt");

/// What later versions of LLVM add, or give other operands: rows of `name version`, then a shape
/// whose operands are spelled out. `tools/newer_opcodes.py` writes them.
const NEWER_OPCODES: &str = include_str!("newer-opcodes.txt");
/// The row of `support.txt` that has every CPU.
const EVERY_CPU: u8 = 0;

/// LLVM 22's opcodes order as their names do, and newer ones follow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode {
    /// Where its row starts in [`OPCODES`]. At the end of that, `shape` is a row of [`NEWER`].
    offset: u32,
    shape: u16,
    pub(super) support: u8,
}

#[derive(Debug)]
pub struct OpcodeInfo {
    /// How many of the explicit operands are definitions.
    pub defs: usize,
    /// The explicit operands in MIR's order, definitions first.
    pub operands: Vec<OperandInfo>,
    pub implicit_defs: Vec<PhysReg>,
    pub implicit_uses: Vec<PhysReg>,
    /// LLVM's generic flags in the low half, and the target's in the high half.
    flags: u128,
    properties: u128,
    /// Features that it needs besides those that `support.txt` accounts for.
    pub(super) needs: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub struct OperandInfo {
    /// Empty where LLVM's table of named operands has none.
    pub name: &'static str,
    /// On a use, the definition that must share its register.
    pub tied_to: Option<usize>,
    pub early_clobber: bool,
    pub accepts_register: bool,
    pub accepts_immediate: bool,
    /// Whether a number may follow the instruction in place of a register, if the encoding has room.
    pub accepts_literal: bool,
    /// Whether its inline constants include those of 32-bit floats.
    pub has_inline_floats: bool,
    /// Whether it always follows the instruction, as the constant of `v_fmaak` does.
    pub is_literal: bool,
    pub(super) class: OperandClass,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum OperandClass {
    None,
    Fixed(u16),
    /// An index into a list that each CPU and wave size has.
    ByMode(u16),
}

static OPERANDS: Table<OperandInfo> = Table::new(include_str!("tables/operands.txt"), operand);

static SHAPES: Table<OpcodeInfo> =
    Table::new(include_str!("tables/shapes.txt"), |row| shape(row, |at| *OPERANDS.get(number(at))));

static NEWER: Table<(&str, OpcodeInfo)> = Table::new(NEWER_OPCODES, |row| {
    let [name, version] = fields(row, ' ');
    (name, shape(&row[name.len() + version.len() + 2..], operand))
});

fn operand(row: &'static str) -> OperandInfo {
    let [name, marks, class, tied_to] = fields(row, ':');
    OperandInfo {
        name,
        tied_to: tied_to.parse().ok(),
        early_clobber: marks.contains('e'),
        accepts_register: marks.contains('r'),
        accepts_immediate: marks.contains('i'),
        accepts_literal: marks.contains('l'),
        has_inline_floats: marks.contains('f'),
        is_literal: marks.contains('k'),
        class: match class.parse() {
            Ok(key) if marks.contains('m') => OperandClass::ByMode(key),
            Ok(class) => OperandClass::Fixed(class),
            Err(_) => OperandClass::None,
        },
    }
}

fn shape(row: &'static str, operand: fn(&'static str) -> OperandInfo) -> OpcodeInfo {
    let [flags, target_flags, defs, operands, implicit_defs, implicit_uses, properties] =
        fields(row, ' ');
    let known = list(properties).filter(|name| !name.starts_with('+')).map(number::<Property>);
    OpcodeInfo {
        defs: number(defs),
        operands: list(operands).map(operand).collect(),
        implicit_defs: list(implicit_defs).filter_map(PhysReg::by_name).collect(),
        implicit_uses: list(implicit_uses).filter_map(PhysReg::by_name).collect(),
        flags: u128::from(hex(target_flags)) << 64 | u128::from(hex(flags)),
        properties: known.map(Property::mask).sum(),
        needs: list(properties).filter_map(|name| name.strip_prefix('+')).collect(),
    }
}

impl Opcode {
    pub fn by_name(name: &str) -> Option<Opcode> {
        let text = OPCODES.as_bytes();
        let (mut low, mut high) = (0, text.len());
        // A space sorts before every character of a name, so rows compare as their names do.
        while low < high {
            let middle = text[low..(low + high) / 2].iter().rposition(|&byte| byte == b'\n');
            let start = middle.map_or(low, |at| low + at + 1);
            let row = &text[start..];
            if row.starts_with(name.as_bytes()) && row.get(name.len()) == Some(&b' ') {
                return Some(Opcode::at(start)).filter(|_| !name.contains(' '));
            } else if row < name.as_bytes() {
                low = start + row.iter().position(|&byte| byte == b'\n')? + 1;
            } else {
                high = start;
            }
        }
        None
    }

    /// What a name stands for in later versions of LLVM, where that is not what it is in 22.
    pub fn newer(name: &str) -> impl Iterator<Item = Opcode> {
        let support = Opcode::by_name(name).map_or(EVERY_CPU, |it| it.support);
        let rows = NEWER.names().zip(0..).filter(move |(own, _)| *own == name);
        rows.map(move |(_, shape)| Opcode { offset: OPCODES.len() as u32, shape, support })
    }

    fn is_newer(self) -> bool {
        self.offset as usize == OPCODES.len()
    }

    fn at(offset: usize) -> Opcode {
        let [_, shape, support] = fields(OPCODES[offset..].lines().next().unwrap_or(""), ' ');
        let (shape, support) = (number(shape), number(support));
        Opcode { offset: offset as u32, shape, support }
    }

    pub fn name(self) -> &'static str {
        if self.is_newer() {
            return NEWER.get(self.shape as usize).0;
        }
        let row = &OPCODES[self.offset as usize..];
        &row[..row.bytes().position(|byte| byte == b' ').unwrap_or(0)]
    }

    /// Where `words` stands in the name, between underscores or its ends.
    fn find_words(self, words: &str) -> Option<usize> {
        let (name, words, mut at) = (self.name().as_bytes(), words.as_bytes(), 0);
        while !matches!(name[at..].strip_prefix(words), Some([] | [b'_', ..])) {
            at += 1 + name[at..].iter().position(|&byte| byte == b'_')?;
        }
        Some(at)
    }

    /// For rules, which name families of opcodes by their words.
    pub fn is_spelled_with(self, words: &str) -> bool {
        self.find_words(words).is_some()
    }

    /// In order. One that has the words twice comes twice.
    pub fn all_spelled_with(words: &str) -> impl Iterator<Item = Opcode> {
        let text = OPCODES.as_bytes();
        let row = |at| memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
        let rows = memchr::memmem::find_iter(text, words).map(row).filter(|&it| it < text.len());
        rows.map(Opcode::at).filter(|it| it.is_spelled_with(words))
    }

    /// The opcode whose name has `new` where this one's first has the words `old`.
    pub fn respelled(self, old: &str, new: &str) -> Option<Opcode> {
        let (name, at) = (self.name(), self.find_words(old)?);
        Opcode::by_name(&[&name[..at], new, &name[at + old.len()..]].concat())
    }

    /// Also by a name without an encoding, which stands for the longest that there is.
    pub fn by_short_name(name: &str) -> Option<Opcode> {
        ["", "_e64", "_e32"]
            .iter()
            .find_map(|encoding| Opcode::by_name(&format!("{name}{encoding}")))
    }

    /// The name that a term gives the long encoding. Any other opcode has its own.
    pub fn short_name(self) -> &'static str {
        let short = self.name().strip_suffix("_e64");
        short.filter(|it| Opcode::by_name(it).is_none()).unwrap_or(self.name())
    }

    /// All of this opcode in one word, which sorts as the opcode does and is quick to turn back.
    pub fn to_bits(self) -> u64 {
        let (shape, support) = (u64::from(self.shape), u64::from(self.support));
        u64::from(self.offset) << 32 | shape << 16 | support
    }

    /// The reverse of [`Opcode::to_bits`].
    pub fn from_bits(bits: u64) -> Option<Opcode> {
        let (offset, shape) = ((bits >> 32) as u32, (bits >> 16) as u16);
        let opcode = Opcode { offset, shape, support: bits as u8 };
        (offset as usize <= OPCODES.len()).then_some(opcode)
    }

    pub fn all() -> impl Iterator<Item = Opcode> {
        OPCODES
            .split_inclusive('\n')
            .scan(0, |next, row| Some(Opcode::at(std::mem::replace(next, *next + row.len()))))
    }

    pub fn is(self, property: Property) -> bool {
        self.info().properties & property.mask() != 0
    }

    pub fn info(self) -> &'static OpcodeInfo {
        let row = self.shape as usize;
        if self.is_newer() { &NEWER.get(row).1 } else { SHAPES.get(row) }
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl OpcodeInfo {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & flag.mask() != 0
    }

    pub fn operand_index(&self, name: &str) -> Option<usize> {
        self.operands.iter().position(|operand| operand.name == name && !name.is_empty())
    }
}

/// Whether a number is encoded in the operand's own field: -16 to 64, or ±0.5, 1, 2 or 4 as a float.
pub fn is_inline(number: i64) -> bool {
    let magnitude = i32::try_from(number).map(|bits| f32::from_bits(bits as u32).abs());
    (-16..=64).contains(&number) || magnitude.is_ok_and(|it| [0.5, 1.0, 2.0, 4.0].contains(&it))
}

/// A bit of `MCID::Flag`.
const fn generic(bit: u32) -> u128 {
    1 << bit
}

/// A bit of `SIInstrFlags`.
const fn target(bit: u32) -> u128 {
    1 << (64 + bit)
}

macro_rules! flags {
    ($($flag:ident $name:literal $mask:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Flag { $($flag,)* }

        impl Flag {
            pub const NAMES: &[&str] = &[$($name,)*];

            pub fn by_name(name: &str) -> Option<Flag> {
                match name {
                    $($name => Some(Flag::$flag),)*
                    _ => None,
                }
            }

            fn mask(self) -> u128 {
                match self { $(Flag::$flag => $mask,)* }
            }
        }
    };
}

flags! {
    Generic "generic" generic(0),
    Variadic "variadic" generic(1),
    Pseudo "pseudo" generic(3),
    Meta "meta" generic(4),
    Return "return" generic(5),
    Call "call" generic(7),
    Barrier "barrier" generic(8),
    Terminator "terminator" generic(9),
    Branch "branch" generic(10),
    IndirectBranch "indirect_branch" generic(11),
    Compare "compare" generic(12),
    MoveImmediate "move_immediate" generic(13),
    MayLoad "may_load" generic(19),
    MayStore "may_store" generic(20),
    MayRaiseFpException "may_raise_fp_exception" generic(21),
    SideEffects "side_effects" generic(24),
    Commutable "commutable" generic(25),
    Rematerializable "rematerializable" generic(29),
    CheapAsMove "cheap_as_move" generic(30),
    Convergent "convergent" generic(36),
    Salu "salu" target(0),
    Valu "valu" target(1),
    Sop1 "sop1" target(2),
    Sop2 "sop2" target(3),
    Sopc "sopc" target(4),
    Sopk "sopk" target(5),
    Sopp "sopp" target(6),
    Vop1 "vop1" target(7),
    Vop2 "vop2" target(8),
    Vopc "vopc" target(9),
    Vop3 "vop3" target(10),
    Vop3p "vop3p" target(12),
    Sdwa "sdwa" target(14),
    Dpp "dpp" target(15),
    Trans "trans" target(16),
    Mubuf "mubuf" target(17),
    Mtbuf "mtbuf" target(18),
    Smem "smem" target(19),
    Image "image" target(20) | target(21) | target(22),
    Export "export" target(23),
    Flat "flat" target(24),
    Ds "ds" target(25),
    Spill "spill" target(26),
    Wqm "wqm" target(35),
    DisableWqm "disable_wqm" target(36),
    Gather4 "gather4" target(37),
    FlatGlobal "flat_global" target(51),
    Mfma "mfma" target(54),
    Dot "dot" target(55),
    FlatScratch "flat_scratch" target(56),
    AtomicNoReturn "atomic_no_return" target(57),
    AtomicReturn "atomic_return" target(58),
    Wmma "wmma" target(59) | target(63),
    NeverUniform "never_uniform" target(61),
    Gws "gws" target(62),
}
