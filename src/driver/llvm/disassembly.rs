//! An object or a code object as assembly, from what llvm-readelf and llvm-objdump say of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use crate::isa::{Operation, Target};

/// An object as text, in two parts. The assembler refuses some rounded counts of the second.
pub struct Disassembly {
    pub code: String,
    pub descriptors: String,
}

struct Symbol<'a> {
    name: &'a str,
    is_function: bool,
    section: &'a str,
    address: u64,
    size: u64,
    /// Where it starts in the file.
    offset: u64,
}

struct Decoded<'a> {
    address: u64,
    text: &'a str,
    words: Vec<u32>,
    /// `file:line`, where that changes.
    place: Option<(&'a str, &'a str)>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// The target ID among the header's flags: `0x54c, gfx942, xnack-, sramecc`.
fn target_id(headers: &str) -> Option<String> {
    let flags = headers.lines().find_map(|line| line.trim_start().strip_prefix("Flags:"))?;
    let mut words = flags.split(',').map(str::trim).skip_while(|it| !it.starts_with("gfx"));
    let cpu = words.next()?;
    let settings = words.filter(|it| it.ends_with(['+', '-']));
    Some(std::iter::once(cpu).chain(settings).collect::<Vec<_>>().join(":"))
}

/// The symbols that lie in a section, each once.
fn symbols<'a>(headers: &'a str) -> Vec<Symbol<'a>> {
    let section = |line: &'a str| {
        let (number, rest) = line.trim_start().strip_prefix('[')?.split_once(']')?;
        let [name, _, address, offset, ..] = rest.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((number.trim(), (name, hex(address)?, hex(offset)?)))
    };
    let sections: BTreeMap<_, _> = headers.lines().filter_map(section).collect();
    let symbol = |line: &'a str| {
        let [_, address, size, kind, _, _, number, name] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (&(section, start, offset), address) = (sections.get(number)?, hex(address)?);
        let offset = offset.checked_add(address.checked_sub(start)?)?;
        let is_function = kind == "FUNC";
        Some((
            name,
            Symbol { name, is_function, section, address, size: size.parse().ok()?, offset },
        ))
    };
    headers.lines().filter_map(symbol).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// The 32-bit words of each kernel's descriptor.
fn descriptors<'a>(object: &[u8], symbols: &[Symbol<'a>]) -> BTreeMap<&'a str, Vec<u32>> {
    let descriptor = |symbol: &Symbol<'a>| {
        let bytes = object.get(usize::try_from(symbol.offset).ok()?..)?.get(..64)?;
        let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        Some((symbol.name.strip_suffix(".kd")?, words.collect()))
    };
    symbols.iter().filter_map(descriptor).collect()
}

fn is_wave32(descriptor: &[u32]) -> bool {
    descriptor[14] >> 10 & 1 == 1
}

/// The fields that the model has a use for. llvm-objdump leaves out the count of user SGPRs.
fn write_descriptor(out: &mut String, name: &str, words: &[u32], target: &Target) {
    let field = |word: usize, low: u32, bits: u32| words[word] >> low & ((1 << bits) - 1);
    let (generation, is_unified) = (target.generation(), target.unified_vgprs());
    let granule = match () {
        () if target.has_feature("1024-addressable-vgprs") => 16,
        () if is_unified || target.wave_size() == 32 => 8,
        () => 4,
    };
    let has_wave_offset = !target.has_feature("architected-flat-scratch");
    let fields = [
        ("group_segment_fixed_size", words[0], true),
        ("private_segment_fixed_size", words[1], true),
        ("user_sgpr_count", field(13, 1, 5), true),
        (
            "user_sgpr_kernarg_preload_length",
            field(14, 16, 7),
            target.has_feature("kernarg-preload"),
        ),
        ("system_sgpr_private_segment_wavefront_offset", field(13, 0, 1), has_wave_offset),
        ("system_sgpr_workgroup_id_x", field(13, 7, 1), true),
        ("system_sgpr_workgroup_id_y", field(13, 8, 1), true),
        ("system_sgpr_workgroup_id_z", field(13, 9, 1), true),
        ("system_sgpr_workgroup_info", field(13, 10, 1), true),
        ("system_vgpr_workitem_id", field(13, 11, 2), true),
        ("next_free_vgpr", (field(12, 0, 6) + 1) * granule, true),
        ("accum_offset", (field(11, 0, 6) + 1) * 4, is_unified),
        ("next_free_sgpr", (field(12, 6, 4) + 1) * 8, generation < 10),
        ("reserve_vcc", 0, generation < 10),
        ("float_denorm_mode_32", field(12, 16, 2), true),
        ("float_denorm_mode_16_64", field(12, 18, 2), true),
        ("ieee_mode", field(12, 23, 1), generation < 12),
        ("workgroup_processor_mode", field(12, 29, 1), generation >= 10),
        ("wavefront_size32", is_wave32(words).into(), generation >= 10),
    ];
    _ = writeln!(out, "\t.amdhsa_kernel {name}");
    for (key, value, _) in fields.into_iter().filter(|it| it.2) {
        _ = writeln!(out, "\t\t.amdhsa_{key} {value}");
    }
    out.push_str("\t.end_amdhsa_kernel\n");
}

/// The instructions of each section.
fn instructions<'a>(listing: &'a str) -> BTreeMap<&'a str, Vec<Decoded<'a>>> {
    let mut sections: BTreeMap<&str, Vec<Decoded>> = BTreeMap::new();
    let (mut section, mut place) = ("", None);
    for line in listing.lines() {
        if let Some(name) = line.strip_prefix("Disassembly of section ") {
            section = name.trim_end_matches(':');
        } else if let Some(comment) = line.strip_prefix("; ") {
            place = comment.rsplit_once(':').filter(|it| it.1.parse::<u32>().is_ok()).or(place);
        } else if let Some((text, comment)) = line.split_once("// ")
            && let Some((address, words)) = comment.split_once(':')
            && let Some(address) = hex(address)
        {
            let words = words.split_whitespace().map_while(hex).map(|it| it as u32).collect();
            let decoded = Decoded { address, text: text.trim(), words, place: place.take() };
            sections.entry(section).or_default().push(decoded);
        }
    }
    sections
}

/// Where instruction `at` leads: a branch, or the add that starts a far jump.
fn destination(code: &[Decoded], at: usize) -> Option<u64> {
    let starts =
        |at: usize, mnemonic: &str| code.get(at).is_some_and(|it| it.text.starts_with(mnemonic));
    let Decoded { address, text, words, .. } = &code[at];
    let is_branch =
        matches!(Operation::of_mnemonic(text.split(' ').next()?, ""), Operation::Branch { .. });
    if is_branch && words.len() == 1 && !text.contains('[') {
        return address.checked_add_signed(4 + 4 * i64::from(words[0] as i16));
    }
    let counter = (at.saturating_sub(3)..at).rfind(|&it| starts(it, "s_getpc"))?;
    let is_first_add = (counter..=at).find(|&it| starts(it, "s_add")) == Some(at);
    let jumps = (at..at + 5).any(|it| starts(it, "s_setpc"));
    let distance = i64::from(*words.get(1).filter(|_| is_first_add && jumps)? as i32);
    code[counter].address.checked_add_signed(4 + distance)
}

fn write_function<'a>(
    out: &mut String,
    name: &str,
    code: &[Decoded<'a>],
    files: &mut Vec<&'a str>,
) {
    let is_inside = |address: &u64| code.binary_search_by_key(address, |it| it.address).is_ok();
    let destinations: Vec<_> =
        (0..code.len()).map(|at| destination(code, at).filter(is_inside)).collect();
    let labelled: BTreeSet<u64> = destinations.iter().flatten().copied().collect();
    // Sections of an object all start at 0, so the place in the text tells their labels apart.
    let prefix = format!(".L{:x}_", out.len());
    _ = writeln!(out, "\t.type \"{name}\",@function\n\"{name}\":");
    for (inst, destination) in code.iter().zip(destinations) {
        if labelled.contains(&inst.address) {
            _ = writeln!(out, "{prefix}{:x}:", inst.address);
        }
        if let Some((file, line)) = inst.place {
            if !files.contains(&file) {
                files.push(file);
                _ = writeln!(out, "\t.file {} \"{file}\"", files.len());
            }
            _ = writeln!(
                out,
                "\t.loc {} {line}",
                files.iter().take_while(|it| **it != file).count() + 1
            );
        }
        let text = match destination.zip(inst.text.rsplit_once(' ')) {
            Some((to, (rest, _))) if inst.words.len() == 1 => format!("{rest} {prefix}{to:x}"),
            Some((to, (rest, _))) => format!("{rest} ({prefix}{to:x}-.)&0xffffffff"),
            None => inst.text.to_owned(),
        };
        _ = writeln!(out, "\t{text:<60} // {:#x}", inst.address);
    }
}

/// Whether it is clang's wrapper around the code objects of several targets, plain or compressed.
pub fn is_offload_bundle(content: &[u8]) -> bool {
    content.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || content.starts_with(b"CCOB")
}

impl Toolchain {
    pub fn disassemble_object(&self, object: &[u8]) -> Result<Disassembly, Diagnostic> {
        if is_offload_bundle(object) {
            return Err(Diagnostic::error("it is an offload bundle, and not a code object").help(
                "build with `--no-gpu-bundle-output`, or run `clang-offload-bundler --unbundle`",
            ));
        }
        let headers = self.text("llvm-readelf", ["--wide", "-h", "-S", "-s", "-n", "-"], object)?;
        let Some(target_id) = target_id(&headers).filter(|_| headers.contains("EM_AMDGPU")) else {
            return Err(Diagnostic::error("it is an object for another machine than an AMD GPU")
                .help("`llvm-objdump --offloading` takes the GPU's code out of a HIP program"));
        };
        let symbols = symbols(&headers);
        let kernels = descriptors(object, &symbols);
        let wave64 = kernels.values().any(|it| !is_wave32(it));
        let features = if wave64 { "+wavefrontsize64" } else { "" };
        let target = Target::new(&target_id, features).map_err(Diagnostic::error)?;
        let arguments = ["-d", "-z", "-l", &format!("--mattr={features}"), "-"];
        let listing = self.text("llvm-objdump", arguments, object)?;
        let sections = instructions(&listing);

        let mut functions: Vec<&Symbol> =
            symbols.iter().filter(|it| it.is_function || kernels.contains_key(it.name)).collect();
        functions.sort_by_key(|it| it.offset);
        functions.dedup_by_key(|it| it.offset);
        let mut code = format!("\t.amdgcn_target \"amdgcn-amd-amdhsa--{target_id}\"\n");
        let mut files = Vec::new();
        for (at, function) in functions.iter().enumerate() {
            let all = sections.get(function.section).map_or(&[][..], Vec::as_slice);
            let to_next = functions.get(at + 1).map_or(u64::MAX, |it| it.offset - function.offset);
            let size = if function.size == 0 { to_next } else { function.size };
            let [start, end] = [0, size].map(|after| {
                all.partition_point(|it| it.address < function.address.saturating_add(after))
            });
            write_function(&mut code, function.name, &all[start..end], &mut files);
        }
        let mut descriptors = String::new();
        kernels
            .iter()
            .for_each(|(name, words)| write_descriptor(&mut descriptors, name, words, &target));
        if let Some((metadata, _)) =
            headers.split_once("---\n").and_then(|it| it.1.split_once("\n..."))
        {
            _ = writeln!(
                descriptors,
                "\t.amdgpu_metadata\n---\n{metadata}\n...\n\t.end_amdgpu_metadata"
            );
        }
        Ok(Disassembly { code, descriptors })
    }
}
