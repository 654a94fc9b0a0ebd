//! From the opcodes of LLVM's assembler, which are one CPU's encodings, to those of MIR.

use std::sync::LazyLock;

use super::{Opcode, Target};

/// Rows of `encoding pseudo`, sorted, for the encodings whose names do not tell.
static IRREGULAR: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("tables/encodings.txt").lines().collect());

impl Target {
    /// The opcode that MIR has for an encoding such as `V_ADD_CO_CI_U32_e32_gfx11`.
    pub fn opcode_of_encoding(&self, encoding: &str) -> Option<Opcode> {
        let key = format!("{encoding} ");
        let row = IRREGULAR.get(IRREGULAR.partition_point(|row| *row < key.as_str()));
        let mut name = row.and_then(|row| row.strip_prefix(&key)).unwrap_or(encoding);
        let opcode = loop {
            match Opcode::by_name(name) {
                Some(opcode) => break opcode,
                None => name = name.rsplit_once('_').filter(|it| is_suffix(it.1))?.0,
            }
        };
        // From gfx9 an LDS access no longer reads m0, and a WMMA need not add in place.
        let looser = match name.starts_with("DS_") {
            true => format!("{name}_gfx9"),
            false => name.replace("twoaddr", "threeaddr"),
        };
        Some(Opcode::by_name(&looser).filter(|&it| self.supports(it)).unwrap_or(opcode))
    }
}

/// Whether the last word of a name only chooses an encoding.
fn is_suffix(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_lowercase()) && word != "dpp8"
}

#[cfg(test)]
#[test]
fn encodings_lead_to_their_pseudos() {
    let pseudo =
        |cpu, name| Target::new(cpu, "").unwrap().opcode_of_encoding(name).map(Opcode::name);
    assert_eq!(pseudo("gfx803", "V_ADD_U32_e32_vi"), Some("V_ADD_CO_U32_e32"));
    assert_eq!(pseudo("gfx900", "V_ADD_U32_e32_gfx9"), Some("V_ADD_U32_e32"));
    assert_eq!(pseudo("gfx1100", "V_ADD_CO_CI_U32_e32_gfx11"), Some("V_ADDC_U32_e32"));
    assert_eq!(pseudo("gfx803", "DS_READ_B32_vi"), Some("DS_READ_B32"));
    assert_eq!(pseudo("gfx1201", "DS_READ_B32_gfx12"), Some("DS_READ_B32_gfx9"));
    assert_eq!(pseudo("gfx1030", "V_MOV_B32_dpp8_gfx10"), None);
}
