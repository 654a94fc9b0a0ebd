//! What a memory opcode moves: its width, and the formats of typed buffers.

use super::stem;
use crate::isa::Opcode;

/// Which part of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Half {
    Both,
    Low,
    High,
}

/// The data of a plain load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    pub bytes: u32,
    pub signed: bool,
    /// The half of the register that a `D16` form uses.
    pub half: Half,
}

impl Width {
    /// `words` are those of the opcode's name after `LOAD`, `STORE`, `READ` or `WRITE`. Any word
    /// that is not known to leave the layout alone gives `None`.
    pub fn of<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Width> {
        let word = words.next()?;
        let bytes = match word {
            "UBYTE" | "SBYTE" | "BYTE" | "U8" | "I8" | "B8" => 1,
            "USHORT" | "SSHORT" | "SHORT" | "U16" | "I16" | "B16" => 2,
            "DWORD" | "B32" => 4,
            "B64" => 8,
            "B96" => 12,
            "B128" => 16,
            _ => 4 * word.strip_prefix("DWORDX")?.parse::<u32>().ok()?,
        };
        let signed = matches!(word, "SBYTE" | "SSHORT" | "I8" | "I16");
        let mut half = Half::Both;
        for word in words {
            match word {
                "D16" => half = Half::Low,
                "HI" => half = Half::High,
                "SADDR" | "SVS" | "ST" | "IMM" | "SGPR" | "VBUFFER" => {}
                "OFFSET" | "OFFEN" | "IDXEN" | "BOTHEN" | "ADDR64" => {}
                _ => return None,
            }
        }
        Some(Width { bytes, signed, half })
    }
}

impl Opcode {
    /// How many bits a load of less than a dword reads, if it clears the others.
    pub fn zero_extended_bits(self) -> Option<u32> {
        let is_verb = |word: &&str| ["LOAD", "READ"].contains(word);
        let width = Width::of(stem(self).split('_').skip_while(|it| !is_verb(it)).skip(1))?;
        (width.bytes < 4 && !width.signed && width.half == Half::Both).then_some(8 * width.bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub component_bytes: u32,
    pub components: u32,
    /// The `nfmt` of gfx9: normalised, scaled, integer or float.
    pub number: u32,
}

/// Runs of gfx10's and gfx11's unified formats: the first one, the bytes of a component, and the
/// components. Packed formats are left out.
const GFX10: [(i64, u32, u32); 10] = [
    (1, 1, 1),
    (7, 2, 1),
    (14, 1, 2),
    (20, 4, 1),
    (23, 2, 2),
    (56, 1, 4),
    (62, 4, 2),
    (65, 2, 4),
    (72, 4, 3),
    (75, 4, 4),
];
const GFX11: [(i64, u32, u32); 10] = [
    (1, 1, 1),
    (7, 2, 1),
    (14, 1, 2),
    (20, 4, 1),
    (23, 2, 2),
    (42, 1, 4),
    (48, 4, 2),
    (51, 2, 4),
    (58, 4, 3),
    (61, 4, 4),
];

impl Format {
    pub fn decode(generation: u32, format: i64) -> Option<Format> {
        if generation < 10 {
            let (component_bytes, components) = match format & 15 {
                1 => (1, 1),
                2 => (2, 1),
                3 => (1, 2),
                4 => (4, 1),
                5 => (2, 2),
                10 => (1, 4),
                11 => (4, 2),
                12 => (2, 4),
                13 => (4, 3),
                14 => (4, 4),
                _ => return None,
            };
            return Some(Format { component_bytes, components, number: (format >> 4 & 7) as u32 });
        }
        let runs = if generation == 10 { &GFX10 } else { &GFX11 };
        let &(first, component_bytes, components) = runs.iter().rfind(|run| run.0 <= format)?;
        let numbers: &[u32] = match component_bytes {
            1 => &[0, 1, 2, 3, 4, 5],
            2 => &[0, 1, 2, 3, 4, 5, 7],
            _ => &[4, 5, 7],
        };
        Some(Format {
            component_bytes,
            components,
            number: *numbers.get((format - first) as usize)?,
        })
    }
}
