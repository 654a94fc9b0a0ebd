//! Holding kernel descriptors and metadata against those of an uninterrupted llc.
//!
//! MIR does not carry all of llc's state, so stopping and restarting it can change how a kernel is
//! launched. The known losses are repaired; any other difference is reported.

use std::ops::Range;

use wavelog_grammar::Diagnostic;

use super::{Assembly, Compiled, lines, value};

/// Settings that follow from register allocation and code size, and so may differ.
const ALLOCATION: &str = ".amdhsa_next_free_vgpr .amdhsa_next_free_sgpr .amdhsa_accum_offset \
    .amdhsa_reserve_vcc .amdhsa_reserve_flat_scratch .amdhsa_private_segment_fixed_size \
    .amdhsa_enable_private_segment .amdhsa_system_sgpr_private_segment_wavefront_offset \
    .amdhsa_inst_pref_size .agpr_count: .sgpr_count: .vgpr_count: .sgpr_spill_count: \
    .vgpr_spill_count: .private_segment_fixed_size: .scratch_memory_size: .scratch_en: \
    .stack_frame_size_in_bytes: .backend_stack_size: COMPUTE_PGM_RSRC2:SCRATCH_EN:";

/// Summary comments that stand in for a descriptor on systems other than HSA.
const SUMMARY: [&str; 5] =
    ["; NamedBarCnt:", "; COMPUTE_PGM_RSRC2:", "; FloatMode:", "; IeeeMode:", "; LDSByteSize:"];
/// Symbols that a descriptor is computed from, and that follow from allocation.
const ALLOCATION_SYMBOLS: &str = "num_vgpr num_agpr numbered_sgpr private_seg_size uses_vcc \
    uses_flat_scratch";
const USER_SGPRS: [&str; 2] = [".amdhsa_user_sgpr_count", "COMPUTE_PGM_RSRC2:USER_SGPR:"];
const DYNAMIC_LDS: &str = "hidden_dynamic_lds_size";
/// The hidden arguments have a fixed layout.
const DYNAMIC_LDS_AFTER_GRID_DIMS: u32 = 56;

type Line<'a> = (Range<usize>, &'a str);

fn key(line: &str) -> &str {
    line.split_whitespace().find(|word| !matches!(*word, "-" | ";")).unwrap_or("")
}

fn is_argument(line: &str, kind: &str) -> bool {
    value(line, ".value_kind:") == Some(kind)
}

/// What a line such as `.set k.has_recursion, 0` sets.
fn symbol(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix("\t.set ")?.split_once(", ")?;
    Some(name.trim_end_matches('"').rsplit_once('.')?.1)
}

fn agree(ours: &str, theirs: &str) -> bool {
    // PAL packs the register counts and the scratch switch into the low bits of these.
    let packed = |line: &str| {
        let (name, bits) = line.trim_end().rsplit_once(' ')?;
        let allocation = [("_RSRC1", 0x3ff), ("_RSRC2", 1), ("TMPRING_SIZE", u64::MAX)];
        let (_, mask) = allocation.into_iter().find(|(register, _)| name.contains(register))?;
        Some(u64::from_str_radix(bits.trim_start_matches("0x"), 16).ok()? & !mask)
    };
    ours == theirs
        || key(ours) == key(theirs)
            && (ALLOCATION.split(' ').any(|it| it == key(ours))
                || ours.contains("'0x") && packed(ours).is_some() && packed(ours) == packed(theirs))
}

fn first_difference(ours: &[Line], theirs: &[Line]) -> Option<String> {
    let at = |side: &[Line<'_>], index: usize| side.get(index).map_or("", |line| line.1).to_owned();
    let index =
        (0..ours.len().max(theirs.len())).find(|&it| !agree(&at(ours, it), &at(theirs, it)))?;
    // A setting that depends on a callee is a long expression over its symbols.
    let shown = |side| {
        let line = at(side, index);
        let words = line.split_whitespace().map(|it| if it.starts_with('(') { "(..)" } else { it });
        words.collect::<Vec<_>>().join(" ")
    };
    Some(format!("`{}` in place of llc's `{}`", shown(ours), shown(theirs)))
}

impl Assembly {
    fn descriptor(&self, function: &Compiled) -> Vec<Line<'_>> {
        let is_setting = |line: &str| {
            line.starts_with("\t\t.amdhsa_")
                || symbol(line)
                    .is_some_and(|name| ALLOCATION_SYMBOLS.split(' ').all(|it| it != name))
                || SUMMARY.iter().any(|it| line.starts_with(it))
        };
        lines(&self.text, function.body.clone()).filter(|(_, line)| is_setting(line)).collect()
    }

    fn metadata(&self, function: &Compiled) -> Vec<Line<'_>> {
        lines(&self.text, function.metadata.clone().unwrap_or_default()).collect()
    }

    /// The metadata that belongs to no one kernel, which for PAL is all of it.
    fn shared_metadata(&self) -> Vec<Line<'_>> {
        let last_kernel =
            self.functions.iter().filter_map(|it| Some(it.metadata.clone()?.end)).max();
        let start = last_kernel.or_else(|| self.text.rfind("_metadata\n---\n"));
        lines(&self.text, start.unwrap_or(self.text.len())..self.text.len()).collect()
    }

    /// Puts back the argument with the size of dynamic LDS, which a restart of LLVM loses.
    pub fn with_dynamic_lds_of(self, reference: &Assembly) -> Result<Assembly, Diagnostic> {
        let has_it = |function: &&Compiled| {
            let theirs = reference.find(&function.name).map(|it| reference.metadata(it));
            theirs.iter().flatten().any(|(_, line)| is_argument(line, DYNAMIC_LDS))
        };
        let kernels = self.functions.iter().filter(has_it);
        let edits: Vec<_> = kernels.filter_map(|it| self.dynamic_lds_argument(it)).collect();
        if edits.is_empty() { Ok(self) } else { Assembly::read(self.edited(edits)) }
    }

    /// The edit that asks the runtime for the size of dynamic LDS, if the kernel takes hidden
    /// arguments and lacks that one. An argument's entry is its offset, its size and its kind.
    fn dynamic_lds_argument(&self, function: &Compiled) -> Option<(Range<usize>, String)> {
        let metadata = self.metadata(function);
        if metadata.iter().any(|(_, line)| is_argument(line, DYNAMIC_LDS)) {
            return None;
        }
        let offset = |entry: &[Line]| value(entry[0].1, ".offset:")?.parse::<u32>().ok();
        let mut entries = metadata.windows(3);
        let grid = entries.find(|entry| is_argument(entry[2].1, "hidden_grid_dims"))?;
        let wanted = offset(grid)? + DYNAMIC_LDS_AFTER_GRID_DIMS;
        let mut earlier = entries.filter(|entry| offset(entry).is_some_and(|it| it < wanted));
        let at = earlier.next_back().unwrap_or(grid)[2].0.end;
        let text = format!(
            "      - .offset:         {wanted}\n        .size:           4\n        \
             .value_kind:     {DYNAMIC_LDS}\n"
        );
        Some((at..at, text))
    }

    /// The text, with the counts of spills from a compilation with the same allocation. llc forgets
    /// them when it is restarted after allocation.
    pub fn with_spill_counts(&self, reference: &Assembly) -> String {
        let mut edits = Vec::new();
        for function in &self.functions {
            let Some(theirs) = reference.find(&function.name) else { continue };
            let pairs = self.metadata(function).into_iter().zip(reference.metadata(theirs));
            for ((place, ours), (_, wanted)) in pairs {
                if key(ours).ends_with("_spill_count:") && key(ours) == key(wanted) {
                    edits.push((place, wanted.to_owned()));
                }
            }
        }
        self.edited(edits)
    }

    fn user_sgprs(&self, function: &Compiled) -> u32 {
        let count = value(self.body(function), "; COMPUTE_PGM_RSRC2:USER_SGPR:");
        count.and_then(|it| it.parse().ok()).unwrap_or(u32::MAX)
    }

    /// Sets each named kernel's count of user SGPRs, for when there is no reference to repair from.
    pub fn with_user_sgprs(self, counts: &[(String, u32)]) -> Result<Assembly, Diagnostic> {
        let mut edits = Vec::new();
        for (name, count) in counts {
            let Some(function) = self.find(name) else { continue };
            if function.metadata.is_none() && *count > self.user_sgprs(function) {
                let error = format!("llc loses the user SGPRs of {name} when it resumes MIR");
                return Err(Diagnostic::error(error).help("compile the IR instead"));
            }
            for (place, line) in self.descriptor(function) {
                if let (true, Some((start, _))) =
                    (USER_SGPRS.contains(&key(line)), line.rsplit_once(' '))
                {
                    edits.push((place, format!("{start} {count}\n")));
                }
            }
        }
        if edits.is_empty() { Ok(self) } else { Assembly::read(self.edited(edits)) }
    }

    /// The first way, allocation aside, in which a function would not be launched as llc's is.
    pub fn launch_difference(&self, name: &str, reference: &Assembly) -> Option<String> {
        let (Some(ours), Some(theirs)) = (self.find(name), reference.find(name)) else {
            return Some(format!("no function `{name}`"));
        };

        first_difference(&self.descriptor(ours), &reference.descriptor(theirs))
            .or_else(|| first_difference(&self.metadata(ours), &reference.metadata(theirs)))
            .or_else(|| first_difference(&self.shared_metadata(), &reference.shared_metadata()))
    }
}
