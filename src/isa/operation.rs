//! What kind of work an instruction is, as far as its time depends on that.
//!
//! An opcode of MIR and its mnemonic in assembly are spelled alike (`DS_READ2_B32`,
//! `ds_load_2addr_b32`), so one reading of the words of a name serves both. LLVM's scheduling
//! classes cannot: they take a WMMA for an add, and assembly does not name them.

use super::{Flag, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Emits no code, or runs beside its neighbour as `s_delay_alu` does.
    Free,
    /// Takes a turn of its wave and no unit: `s_clause`, cache controls, messages.
    Control,
    /// Idles for one turn more than its operand says.
    Nop,
    /// Stops the wave until counters have fallen.
    Wait,
    Barrier {
        signals: bool,
        waits: bool,
    },
    Branch {
        is_conditional: bool,
    },
    /// Ends the program, or jumps to an address in a register.
    Exit,
    Scalar,
    ScalarFloat,
    Vector(VectorKind),
    Matrix(MatrixShape),
    Memory(Access),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorKind {
    /// One of the float operations that gfx11 runs on 64 lanes at once, or a `v_dual_*` pair.
    Dual,
    Plain,
    /// A shift or comparison of 64-bit integers.
    Wide,
    /// A multiplication of 32-bit integers.
    Multiply,
    Transcendental,
    /// A transcendental of one scalar.
    ScalarTranscendental,
    Double,
    DoubleTranscendental,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixShape {
    /// The M of M×N×K.
    pub rows: u16,
    /// K, without the zeros of a sparse matrix.
    pub depth: u16,
    /// The width of an input's elements.
    pub bits: u8,
    /// Whether the inputs are full f32 or f64.
    pub is_full_precision: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub path: Path,
    /// What each lane moves.
    pub dwords: u8,
    /// Whether data comes back, as from a load.
    pub returns: bool,
}

/// The way that an access takes through the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Scalar,
    Lds,
    /// Global, buffer, scratch and unsampled image accesses.
    Vector,
    /// May turn out to be in LDS, and so counts as both.
    Flat,
    Sampler,
    Export,
}

/// The counters of accesses in flight, as gfx12 has them. Earlier CPUs join some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Load,
    Store,
    Sample,
    Lds,
    Scalar,
    Export,
}

impl Counter {
    pub const COUNT: usize = 6;

    /// By its name in assembly. `lgkmcnt` and `vmcnt` hold what [`Access::counter`] puts in them.
    pub fn by_name(name: &str) -> Option<Counter> {
        match name {
            "vmcnt" | "loadcnt" => Some(Counter::Load),
            "vscnt" | "storecnt" => Some(Counter::Store),
            "samplecnt" => Some(Counter::Sample),
            "lgkmcnt" | "dscnt" => Some(Counter::Lds),
            "kmcnt" => Some(Counter::Scalar),
            "expcnt" => Some(Counter::Export),
            _ => None,
        }
    }
}

impl Access {
    /// The counter that tells when the access is done. A flat one counts in [`Counter::Lds`] too.
    pub fn counter(self, generation: u32) -> Counter {
        match self.path {
            Path::Scalar if generation >= 12 => Counter::Scalar,
            Path::Scalar | Path::Lds => Counter::Lds,
            Path::Export => Counter::Export,
            Path::Sampler if generation >= 12 => Counter::Sample,
            _ if !self.returns && generation >= 10 => Counter::Store,
            _ => Counter::Load,
        }
    }
}

/// The words of a name in lower case.
struct Words<'a>(Vec<&'a str>);

impl Words<'_> {
    fn has(&self, wanted: &[&str]) -> bool {
        self.0.iter().any(|word| wanted.contains(word))
    }

    fn has_prefix(&self, prefixes: &[&str]) -> bool {
        self.0.iter().any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)))
    }
}

impl Operation {
    pub fn of_opcode(opcode: Opcode) -> Operation {
        if opcode.info().has(Flag::Meta) {
            return Operation::Free;
        }
        match Operation::of_mnemonic(&opcode.name().to_ascii_lowercase(), "") {
            Operation::Control if opcode.info().has(Flag::Valu) => {
                Operation::Vector(VectorKind::Plain)
            }
            operation => operation,
        }
    }

    /// `operands` tells whether an atomic returns the old value. What is unknown takes one turn.
    pub fn of_mnemonic(mnemonic: &str, operands: &str) -> Operation {
        let words = Words(mnemonic.split('_').collect());
        let path = match words.0[..] {
            ["v" | "av", ..] => return vector(&words),
            ["s", "load" | "store" | "atomic" | "buffer" | "memtime" | "memrealtime", ..] => {
                Path::Scalar
            }
            ["s", ..] => return scalar(&words),
            ["atomic", "fence"] => return Operation::Wait,
            ["reg", "sequence"] | ["insert", "subreg"] | ["phi"] => return Operation::Free,
            ["ds" | "lds", ..] => Path::Lds,
            ["exp" | "export", ..] => Path::Export,
            ["image", ..] if words.has_prefix(&["sample", "gather", "msaa"]) => Path::Sampler,
            ["image", ..] => Path::Vector,
            _ if !words.has(&["load", "store", "atomic"]) => return Operation::Control,
            ["flat", ..] => Path::Flat,
            ["global" | "buffer" | "tbuffer" | "scratch" | "cluster", ..] => Path::Vector,
            _ => return Operation::Control,
        };
        let asks_for_old_value = |word| matches!(word, "glc" | "sc0" | "th:TH_ATOMIC_RETURN");
        let returns = path == Path::Sampler
            || words.has(&["load", "rtn", "swizzle", "permute", "bpermute", "get"])
            || words.has_prefix(&["read", "bvh", "mem"])
            || words.has(&["atomic"]) && operands.split(' ').any(asks_for_old_value);
        Operation::Memory(Access { path, dwords: dwords(&words), returns })
    }
}

fn scalar(words: &Words) -> Operation {
    match words.0[1..] {
        ["delay", ..] | ["code", "end"] => Operation::Free,
        ["nop"] => Operation::Nop,
        ["waitcnt", "depctr"] | ["wait", "alu"] => Operation::Control,
        ["waitcnt" | "wait", ..] => Operation::Wait,
        ["barrier"] => Operation::Barrier { signals: true, waits: true },
        ["barrier", "signal", ..] => Operation::Barrier { signals: true, waits: false },
        ["barrier", "wait"] => Operation::Barrier { signals: false, waits: true },
        ["branch"] | ["add", "pc", ..] => Operation::Branch { is_conditional: false },
        ["cbranch", ..] => Operation::Branch { is_conditional: true },
        ["endpgm" | "setpc", ..] | ["set", "pc", ..] => Operation::Exit,
        ["clause" | "setprio" | "sendmsg" | "inst" | "sleep", ..] | ["set", "inst", ..] => {
            Operation::Control
        }
        _ if words.has(&["f32", "f16"]) => Operation::ScalarFloat,
        _ => Operation::Scalar,
    }
}

fn vector(words: &Words) -> Operation {
    const TRANSCENDENTAL: [&str; 8] = ["rcp", "rsq", "sqrt", "exp", "log", "sin", "cos", "tanh"];
    const DUAL: [&str; 11] =
        ["add", "sub", "subrev", "mul", "fma", "fmac", "fmaak", "fmamk", "min", "max", "dot2"];
    if let Some(shape) = matrix(words) {
        return Operation::Matrix(shape);
    }
    let (verb, is_double) = (words.0.get(1).copied().unwrap_or(""), words.has(&["f64"]));
    Operation::Vector(match verb {
        "s" => VectorKind::ScalarTranscendental,
        _ if TRANSCENDENTAL.contains(&verb) && is_double => VectorKind::DoubleTranscendental,
        _ if TRANSCENDENTAL.contains(&verb) => VectorKind::Transcendental,
        _ if is_double => VectorKind::Double,
        "mul" if words.has(&["lo", "hi"]) && !words.has(&["u16", "u24", "i24"]) => {
            VectorKind::Multiply
        }
        "mad" | "mul" if words.has(&["u64", "i64"]) => VectorKind::Multiply,
        "dual" | "mov" | "cndmask" => VectorKind::Dual,
        _ if words.has(&["b64", "u64", "i64"]) => VectorKind::Wide,
        _ if DUAL.contains(&verb) && words.has(&["f32", "f16"]) => VectorKind::Dual,
        _ => VectorKind::Plain,
    })
}

/// The type of the inputs follows the shape: in the same word (`32x32x8f16`), or in a later one.
fn matrix(words: &Words) -> Option<MatrixShape> {
    let is_sparse = words.has(&["smfmac", "swmmac"]);
    if !is_sparse && !words.has(&["mfma", "wmma"]) {
        return None;
    }
    let at = words.0.iter().position(|word| word.matches('x').count() >= 2)?;
    let mut sizes = words.0[at].splitn(3, 'x');
    let (rows, last) = (sizes.next()?.parse().ok()?, sizes.nth(1)?);
    let (depth, joined) = last.split_at(last.bytes().take_while(u8::is_ascii_digit).count());
    let mut rest = std::iter::once(joined).chain(words.0[at + 1..].iter().copied());
    let element = rest.find(|word| word.starts_with(char::is_alphabetic))?;
    let bits = element.trim_start_matches(char::is_alphabetic).split('f').next()?.parse().ok()?;
    Some(MatrixShape {
        rows,
        depth: depth.parse::<u16>().ok()? >> u16::from(is_sparse),
        bits,
        is_full_precision: matches!(element, "f32" | "f64"),
    })
}

fn dwords(words: &Words) -> u8 {
    let width = |word: &&str| match *word {
        "b64" | "u64" | "i64" | "f64" | "x2" | "dwordx2" | "xy" => Some(2),
        "b96" | "dwordx3" | "xyz" => Some(3),
        "b128" | "dwordx4" | "xyzw" | "image" => Some(4),
        _ => None,
    };
    let addresses = if words.has_prefix(&["2addr", "read2", "write2"]) { 2 } else { 1 };
    addresses * words.0.iter().find_map(width).unwrap_or(1)
}

/// How the operands of an ALU instruction divide in assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandRoles {
    /// So many of the first operands are written.
    pub results: usize,
    /// Whether the first is also read.
    pub accumulates: bool,
}

impl OperandRoles {
    pub fn of_mnemonic(mnemonic: &str) -> OperandRoles {
        let words = Words(mnemonic.split('_').collect());
        let results = match words.0[..] {
            ["s", "cmp" | "cmpk" | "bitcmp0" | "bitcmp1", ..] | ["v", "cmpx", ..] => 0,
            ["v", "addc" | "subb" | "subbrev", ..] | ["v", "div", "scale", ..] => 2,
            ["v", _, "co" | "u64" | "i64", ..] if words.has(&["u32", "i32"]) => 2,
            _ => 1,
        };
        let accumulates = words.has(&["fmac", "mac", "smfmac", "swmmac", "writelane", "dot2acc"])
            || words.has(&["dot2c", "dot4c", "dot8c", "addk", "mulk"]);
        OperandRoles { results, accumulates }
    }
}
