//! What a wait instruction waits for.

use super::{Opcode, Target};

/// A counter, by its name in assembly, and how many of its accesses may still be in flight after a
/// wait. `None` where that number is not known before the code runs.
pub type Wait = (&'static str, Option<u32>);

const COUNTERS: [&str; 13] = [
    "vmcnt",
    "vscnt",
    "lgkmcnt",
    "expcnt",
    "loadcnt",
    "storecnt",
    "samplecnt",
    "bvhcnt",
    "dscnt",
    "kmcnt",
    "asynccnt",
    "tensorcnt",
    "xcnt",
];

fn counter(name: &str) -> Option<&'static str> {
    COUNTERS.into_iter().find(|known| known.eq_ignore_ascii_case(name))
}

/// The waits of an operand as LLVM 24 spells it in MIR: `.Vmcnt_1_Lgkmcnt_0`.
pub fn spelled_waits(operand: &str) -> Option<Vec<Wait>> {
    let words: Vec<&str> = operand.strip_prefix('.')?.split('_').collect();
    let wait = |&[name, count]: &[&str; 2]| Some((counter(name)?, count.parse().ok()));
    Some(words.as_chunks().0.iter().filter_map(wait).collect())
}

impl Target {
    /// The waits of an opcode or a mnemonic with this immediate. Other instructions have none.
    pub fn waits(&self, mnemonic: &str, immediate: Option<i64>) -> Vec<Wait> {
        let mnemonic = mnemonic.to_ascii_lowercase();
        let words: Vec<&str> = mnemonic.trim_end_matches("_soft").split('_').collect();
        let bits =
            |shift: u32, width: u32| immediate.map(|it| it as u32 >> shift & ((1 << width) - 1));
        match words[..] {
            ["s", "waitcnt"] => self.packed_waits(immediate),
            ["s", "waitcnt" | "wait", only] => Vec::from_iter(counter(only).zip(Some(bits(0, 16)))),
            ["s", "wait", first, "dscnt"] => counter(first)
                .zip(Some(bits(8, 6)))
                .into_iter()
                .chain([("dscnt", bits(0, 6))])
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The instruction that waits for all accesses to LDS, and perhaps for all vector loads too.
    pub fn wait_for_lds(&self, loads_too: bool) -> (Opcode, i64) {
        let [loads, exports, _] = self.wait_fields();
        let (name, count) = match (self.generation() >= 12, loads_too) {
            (true, true) => ("S_WAIT_LOADCNT_DSCNT", 0),
            (true, false) => ("S_WAIT_DSCNT", 0),
            (false, true) => ("S_WAITCNT", exports),
            (false, false) => ("S_WAITCNT", loads | exports),
        };
        (Opcode::by_name(name).expect("the generated tables have the waits"), count.into())
    }

    /// `s_waitcnt` has a field for each of three counters. One that is all ones waits for nothing.
    fn wait_fields(&self) -> [u32; 3] {
        match self.generation() {
            ..9 => [0x000f, 0x0070, 0x0f00],
            9 => [0xc00f, 0x0070, 0x0f00],
            10 => [0xc00f, 0x0070, 0x3f00],
            _ => [0xfc00, 0x0007, 0x03f0],
        }
    }

    fn packed_waits(&self, immediate: Option<i64>) -> Vec<Wait> {
        let masks = self.wait_fields();
        let gather = |number: u32, mask: u32| {
            let places = (0..16).rev().filter(|bit| mask >> bit & 1 == 1);
            places.fold(0, |count, bit| count << 1 | number >> bit & 1)
        };
        let fields = ["vmcnt", "expcnt", "lgkmcnt"].into_iter().zip(masks);
        fields
            .filter(|&(_, mask)| immediate.is_none_or(|it| it as u32 & mask != mask))
            .map(|(name, mask)| (name, immediate.map(|it| gather(it as u32, mask))))
            .collect()
    }

    /// The waits in a piece of assembly.
    pub fn waits_in_assembly(&self, text: &str) -> Vec<Wait> {
        let mut waits = Vec::new();
        for line in text.to_ascii_lowercase().lines() {
            let code = line.split(';').next().and_then(|it| it.split("//").next()).unwrap_or(line);
            let Some(start) = code.find("s_wait") else { continue };
            let statement = &code[start..];
            let (mnemonic, operands) =
                statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
            let named = named_counts(operands);
            if mnemonic == "s_waitcnt" && !named.is_empty() {
                waits.extend(named);
                continue;
            }
            // A register other than `null` is added to the count.
            let count = operands.trim().trim_start_matches("null").trim_start_matches(',');
            waits.extend(self.waits(mnemonic, number(count)));
        }
        waits
    }
}

/// The counts of `vmcnt(2) & lgkmcnt(0)`.
fn named_counts(operands: &str) -> Vec<Wait> {
    let count = |name: &'static str| {
        let (_, rest) = operands.split_once(name)?;
        let inside = rest.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
        Some((name, inside.and_then(|(count, _)| number(count)?.try_into().ok())))
    };
    ["vmcnt", "expcnt", "lgkmcnt"].into_iter().filter_map(count).collect()
}

fn number(text: &str) -> Option<i64> {
    wavelog_grammar::rules::parse_number(text.trim())
}

#[cfg(test)]
#[test]
fn waits_are_read_on_each_generation() {
    assert_eq!(
        spelled_waits(".Loadcnt_2_Dscnt_0").unwrap(),
        [("loadcnt", Some(2)), ("dscnt", Some(0))]
    );
    assert_eq!(spelled_waits(".AllOff").unwrap(), []);
    let waits = |cpu, text| Target::new(cpu, "").unwrap().waits_in_assembly(text);
    assert_eq!(waits("gfx803", "s_waitcnt 0xf72"), [("vmcnt", Some(2))]);
    assert_eq!(waits("gfx942", "s_waitcnt 0x4f72"), [("vmcnt", Some(18))]);
    assert_eq!(waits("gfx1030", "s_waitcnt 0xd17f"), [("lgkmcnt", Some(17))]);
    assert_eq!(waits("gfx1100", "s_waitcnt 0xbf7"), [("vmcnt", Some(2))]);
    assert_eq!(waits("gfx1100", "s_waitcnt_vscnt null, 0x1"), [("vscnt", Some(1))]);
    assert_eq!(waits("gfx1100", "s_waitcnt_vscnt s0, 0"), [("vscnt", None)]);
    assert_eq!(
        waits("gfx1201", "s_nop 0\n\ts_wait_loadcnt_dscnt 0x201 ; s_wait_kmcnt 0"),
        [("loadcnt", Some(2)), ("dscnt", Some(1))]
    );
    assert_eq!(
        waits("gfx900", "S_WAITCNT vmcnt(1 + 1) & lgkmcnt( 0 )"),
        [("vmcnt", None), ("lgkmcnt", Some(0))]
    );
}
