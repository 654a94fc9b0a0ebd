//! How much floating-point arithmetic some code holds, whatever its encodings and its order.

use std::fmt;

/// Counts of the operations that fusion trades for one another. A packed one counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roundings {
    adds: u32,
    multiplies: u32,
    /// Those that round the product too.
    multiply_adds: u32,
    fused: u32,
}

impl Roundings {
    /// Takes opcodes' names or mnemonics.
    pub fn count<'a>(names: impl Iterator<Item = &'a str>) -> Roundings {
        let mut counts = Roundings::default();
        for name in names.map(str::to_ascii_lowercase) {
            let words: Vec<&str> = name.split('_').collect();
            let (verb, width) = match words[..] {
                ["v", "pk", verb, ..] => (verb, 2),
                ["v", "dual", verb, ..] | ["v" | "s", verb, ..] => (verb, 1),
                _ => continue,
            };
            let is_float = words.iter().any(|it| matches!(*it, "f16" | "bf16" | "f32" | "f64"));
            match verb {
                _ if !is_float => {}
                "add" | "sub" | "subrev" => counts.adds += width,
                "mul" => counts.multiplies += width,
                "mad" | "mac" | "madak" | "madmk" => counts.multiply_adds += width,
                "fma" | "fmac" | "fmaak" | "fmamk" => counts.fused += width,
                _ => {}
            }
        }
        counts
    }
}

impl fmt::Display for Roundings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Roundings { adds, multiplies, multiply_adds, fused } = self;
        write!(
            formatter,
            "{adds} adds, {multiplies} multiplies, {multiply_adds} MADs and {fused} FMAs"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings_do_not_count_and_fusion_does() {
        let count = |names: &str| Roundings::count(names.split(' '));
        let packed = count("V_PK_FMA_F32 V_SUB_F32_e64 V_ADD_U32_e32");
        assert_eq!(packed, count("v_fmac_f32_e32 v_dual_fmaak_f32 v_subrev_f32_dpp"));
        assert_ne!(packed, count("v_fma_f32 v_mul_f32_e32 v_add_f32_e32 v_sub_f32_e32"));
        assert_eq!(packed.to_string(), "1 adds, 0 multiplies, 0 MADs and 2 FMAs");
    }
}
