//! Memory operands: what the IR knew about an access.

use std::fmt;
use std::sync::Arc;

use wavelog_grammar::mir::{Piece, PieceKind};

/// What an access points into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Pointer {
    #[default]
    Unknown,
    /// `%ir.NAME`, a value of the embedded function. The name is as written, quotes included.
    Ir(Arc<str>),
    /// `@NAME`.
    Global(Arc<str>),
    /// A stack slot, a constant expression or a pseudo source, as written.
    Other(Arc<str>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemOperand {
    pub load: bool,
    pub store: bool,
    pub volatile: bool,
    pub non_temporal: bool,
    pub dereferenceable: bool,
    pub invariant: bool,
    /// Such as `amdgpu-noclobber`, without the quotes.
    pub target_flags: Vec<Arc<str>>,
    /// The scope and orderings of an atomic access, as written.
    pub atomic: Option<Arc<str>>,
    /// The type between the parentheses, such as `s32`; `None` for `unknown-size`.
    pub type_name: Option<Arc<str>>,
    pub bytes: Option<u64>,
    pub pointer: Pointer,
    /// From `pointer`, in bytes.
    pub offset: i64,
    /// The alignment of `pointer` itself. See [`MemOperand::alignment`].
    pub base_alignment: u64,
    pub address_space: u32,
    /// Pairs such as `!tbaa` and `!7`.
    pub metadata: Vec<(Arc<str>, Arc<str>)>,
}

impl MemOperand {
    /// The alignment of the first byte accessed.
    pub fn alignment(&self) -> u64 {
        let bits = self.base_alignment.max(1) | self.offset as u64;
        1 << bits.trailing_zeros()
    }

    pub fn has_target_flag(&self, flag: &str) -> bool {
        self.target_flags.iter().any(|own| &**own == flag)
    }

    /// The node attached as `kind` (`!tbaa`, `!alias.scope`, `!noalias`).
    pub fn metadata(&self, kind: &str) -> Option<&str> {
        self.metadata.iter().find(|(own, _)| &**own == kind).map(|(_, node)| &**node)
    }

    /// Makes this an access of plain bytes.
    pub fn resize(&mut self, bytes: u64) {
        self.bytes = Some(bytes);
        self.type_name = Some(format!("s{}", bytes * 8).into());
    }

    /// Decodes the comma-separated parts of one memory operand.
    pub(super) fn decode(parts: &[Vec<Piece<'_>>]) -> Result<MemOperand, String> {
        let mut operand = MemOperand::default();
        let (access, options) = parts.split_first().ok_or("this memory operand is empty")?;
        operand.decode_access(access)?;
        let (mut alignment, mut base_alignment) = (None, None);
        for option in options {
            let number = || {
                let text = option.get(1).map_or("", |piece| piece.text);
                text.parse::<u64>().map_err(|_| format!("`{text}` is not a number here"))
            };
            match option.as_slice() {
                [key, _] if key.text == "align" => alignment = Some(number()?),
                [key, _] if key.text == "basealign" => base_alignment = Some(number()?),
                [key, _] if key.text == "addrspace" => {
                    operand.address_space =
                        number()?.try_into().map_err(|_| "this address space is too large")?;
                }
                [key, node @ ..] if key.text.starts_with('!') => {
                    let node: String = node.iter().map(|piece| piece.text).collect();
                    operand.metadata.push((key.text.into(), node.into()));
                }
                _ => return Err("expected `align`, `basealign`, `addrspace` or metadata".into()),
            }
        }
        let natural = operand.bytes.and_then(u64::checked_next_power_of_two).unwrap_or(1);
        operand.base_alignment = base_alignment.or(alignment).unwrap_or(natural);
        Ok(operand)
    }

    fn decode_access(&mut self, pieces: &[Piece<'_>]) -> Result<(), String> {
        let end = pieces.iter().position(|piece| matches!(piece.text, "from" | "into" | "on"));
        let mut atomic = String::new();
        for piece in &pieces[..end.unwrap_or(pieces.len())] {
            match (piece.kind, piece.text) {
                (_, "load") => self.load = true,
                (_, "store") => self.store = true,
                (_, "volatile") => self.volatile = true,
                (_, "non-temporal") => self.non_temporal = true,
                (_, "dereferenceable") => self.dereferenceable = true,
                (_, "invariant") => self.invariant = true,
                (_, "unknown-size") => {}
                (PieceKind::Quoted, text) => self.target_flags.push(text.trim_matches('"').into()),
                (PieceKind::Integer, text) => self.resize(text.parse::<u32>().unwrap_or(0).into()),
                (PieceKind::Group, text) if atomic.ends_with("syncscope") => atomic.push_str(text),
                (PieceKind::Group, text) => {
                    let name = text[1..text.len() - 1].trim();
                    self.bytes = type_bits(name).map(|bits| bits.div_ceil(8));
                    self.type_name = Some(name.into());
                }
                (_, word) => {
                    atomic.push_str(if atomic.is_empty() { "" } else { " " });
                    atomic.push_str(word);
                }
            }
        }
        if !self.load && !self.store {
            return Err("a memory operand must say `load` or `store`".into());
        }
        self.atomic = (!atomic.is_empty()).then(|| atomic.into());
        if let Some(end) = end {
            self.decode_pointer(&pieces[end + 1..]);
        }
        Ok(())
    }

    fn decode_pointer(&mut self, mut pieces: &[Piece<'_>]) {
        if let [rest @ .., sign, number] = pieces
            && matches!(sign.text, "+" | "-")
            && let Ok(offset) = number.text.parse::<i64>()
        {
            self.offset = if sign.text == "-" { offset.wrapping_neg() } else { offset };
            pieces = rest;
        }
        let words: Vec<&str> = pieces.iter().map(|piece| piece.text).collect();
        self.pointer = match words.as_slice() {
            [] | ["unknown-address"] => Pointer::Unknown,
            [value] if value.starts_with("%ir.") => Pointer::Ir(value[4..].into()),
            [global] if global.starts_with('@') => Pointer::Global(global[1..].into()),
            _ => Pointer::Other(words.join(" ").into()),
        };
    }
}

/// The size of a low-level type: `s32`, `p1`, `<4 x s16>`.
fn type_bits(name: &str) -> Option<u64> {
    let vector = name.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    let (count, element) = match vector {
        Some(vector) => vector.split_once('x')?,
        None => ("1", name),
    };
    let (kind, number) = element.trim().split_at_checked(1)?;
    let bits = match (kind, number.parse::<u32>().ok()?) {
        ("s", bits) => bits,
        ("p", 2 | 3 | 5 | 6) => 32,
        ("p", 7) => 160,
        ("p", 8) => 128,
        ("p", 9) => 192,
        ("p", _) => 64,
        _ => return None,
    };
    Some(u64::from(count.trim().parse::<u32>().ok()?) * u64::from(bits))
}

impl fmt::Display for MemOperand {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |set: bool, word: &'static str| if set { word } else { "" };
        write!(out, "({}", word(self.volatile, "volatile "))?;
        out.write_str(word(self.non_temporal, "non-temporal "))?;
        out.write_str(word(self.dereferenceable, "dereferenceable "))?;
        out.write_str(word(self.invariant, "invariant "))?;
        for flag in &self.target_flags {
            write!(out, "\"{flag}\" ")?;
        }
        write!(out, "{}{}", word(self.load, "load "), word(self.store, "store "))?;
        if let Some(atomic) = &self.atomic {
            write!(out, "{atomic} ")?;
        }
        match &self.type_name {
            Some(name) => write!(out, "({name})")?,
            None => out.write_str("unknown-size")?,
        }
        let preposition = match (self.load, self.store) {
            (true, true) => "on",
            (true, false) => "from",
            _ => "into",
        };
        match &self.pointer {
            Pointer::Unknown if self.offset == 0 => {}
            Pointer::Unknown => write!(out, " {preposition} unknown-address")?,
            Pointer::Ir(name) => write!(out, " {preposition} %ir.{name}")?,
            Pointer::Global(name) => write!(out, " {preposition} @{name}")?,
            Pointer::Other(text) => write!(out, " {preposition} {text}")?,
        }
        if self.offset != 0 {
            let sign = if self.offset < 0 { '-' } else { '+' };
            write!(out, " {sign} {}", self.offset.unsigned_abs())?;
        }
        let alignment = self.alignment();
        if self.bytes != Some(alignment) {
            write!(out, ", align {alignment}")?;
        }
        if self.base_alignment > alignment {
            write!(out, ", basealign {}", self.base_alignment)?;
        }
        for (kind, node) in &self.metadata {
            write!(out, ", {kind} {node}")?;
        }
        if self.address_space != 0 {
            write!(out, ", addrspace {}", self.address_space)?;
        }
        out.write_str(")")
    }
}
