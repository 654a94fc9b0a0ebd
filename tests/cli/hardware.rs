//! What `merge` believes of each CPU, held against what LLVM does there.

use std::collections::BTreeMap;
use std::process::Command;

use crate::Folder;
use crate::merge::accesses;
use crate::merge_limits::case;
use crate::mir::{function, llc_accepts, on};

/// One CPU for each set of memory features, with its generation.
const CPUS: [(&str, u32); 10] = [
    ("gfx600", 6),
    ("gfx700", 7),
    ("gfx801", 8),
    ("gfx900", 9),
    ("gfx950", 9),
    ("gfx1010", 10),
    ("gfx1030", 10),
    ("gfx1151", 11),
    ("gfx1201", 12),
    ("gfx1250", 12),
];

fn tool(program: &str, arguments: &str, input: &str) -> String {
    let folder = Folder::with(&[("input", input)]);
    let mut command = Command::new(program);
    let output = command.args(arguments.split(' ')).arg(folder.path("input")).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The MIR that llc selects when nothing has merged accesses, and hardware checks alignment.
fn selected(cpu: &str, ir: &str) -> String {
    let arguments = format!(
        "-mtriple=amdgcn-amd-amdhsa -mcpu={cpu} -mattr=-unaligned-access-mode -o - \
         -amdgpu-load-store-vectorizer=0 -combiner-store-merging=0 -stop-before=si-load-store-opt"
    );
    tool("llc-22", &arguments, ir)
}

/// The accesses of each function.
fn by_function(mir: &str) -> Vec<Vec<String>> {
    mir.split("\nname:").skip(1).map(accesses).collect()
}

/// A function that loads or stores `count` values of a type, in a row from `start` bytes past `%p`.
/// In address space 8 those are buffer intrinsics, and in 4 the address is uniform.
fn in_a_row(space: u32, is_store: bool, kind: &str, count: i64, start: i64, align: i64) -> String {
    let uniform = if space == 4 || space == 8 { "inreg" } else { "" };
    let (pointer, mut body) = (format!("ptr addrspace({space})"), String::new());
    for k in 0..count {
        let (at, align) =
            (start + 4 * k, if k == 0 { align } else { align.min((4 * k) & -(4 * k)) });
        let buffer = format!("{pointer} align {align} %p, i32 %at{k}, i32 0, i32 0");
        body += &match space {
            8 => format!("%at{k} = add nuw i32 %lane, {at}\n"),
            _ => format!("%at{k} = getelementptr inbounds i8, {pointer} %p, i64 {at}\n"),
        };
        body += &match (space, is_store) {
            (8, true) => {
                format!("call void @llvm.amdgcn.raw.ptr.buffer.store({kind} %x, {buffer})\n")
            }
            (8, false) => {
                format!("%x{k} = call {kind} @llvm.amdgcn.raw.ptr.buffer.load({buffer})\n")
            }
            (_, true) => format!("store {kind} %x, {pointer} %at{k}, align {align}\n"),
            (_, false) => format!("%x{k} = load {kind}, {pointer} %at{k}, align {align}\n"),
        };
    }
    let class = if space == 4 { "s" } else { "v" };
    for k in (0..count).filter(|_| !is_store) {
        body += &format!("call void asm sideeffect \"\", \"{class}\"({kind} %x{k})\n");
    }
    let name = format!("{space} {is_store} {kind} {count} {start} {align}");
    let name = name.replace('-', "minus").replace(|c: char| !c.is_alphanumeric(), "_");
    format!(
        "define void @f{name}({pointer} {uniform} %p, i32 %lane, {kind} %x) {{\n{body}ret void\n}}\n"
    )
}

/// Parts merge into one access just where llc would select one for a vector of that alignment.
#[test]
#[ignore = "needs LLVM 22"]
fn widths_and_their_alignments_are_llcs() {
    for (cpu, generation) in CPUS {
        let mut rows = Vec::new();
        for (space, since) in [(3, 6), (4, 6), (8, 6), (0, 7), (1, 8)] {
            let widths: &[i64] = if space == 4 { &[2, 3, 4, 8, 16] } else { &[2, 3, 4] };
            for &dwords in widths.iter().filter(|_| generation >= since) {
                let natural = (4 * dwords as u64).next_power_of_two() as i64;
                for align in [natural / 2, natural] {
                    rows.push((space, false, dwords, align));
                    rows.extend((space != 4).then_some((space, true, dwords, align)));
                }
            }
        }
        let both = |&(space, is_store, dwords, align): &(u32, bool, i64, i64)| {
            in_a_row(space, is_store, "i32", dwords, 0, align)
                + &in_a_row(space, is_store, &format!("<{dwords} x i32>"), 1, 0, align)
        };
        let input = selected(cpu, &rows.iter().map(both).collect::<String>());
        let output = on("run", cpu, &input, &["--passes", "merge"]).exits(0);
        llc_accepts(cpu, &output, "-run-pass=none");
        let (before, after) = (by_function(&input), by_function(&output));
        assert_eq!(after.len(), 2 * rows.len());
        for (index, row @ &(_, is_store, dwords, _)) in rows.iter().enumerate() {
            // An LDS pair is two accesses, each with its own alignment.
            let only = |list: &[String]| match list {
                [access] if !access.contains("2_B") => access.split(' ').next().map(str::to_owned),
                _ => None,
            };
            let (merged, whole) = (only(&after[2 * index]), only(&before[2 * index + 1]));
            assert_eq!(before[2 * index].len() as i64, dwords, "{cpu} {row:?}");
            // Where three dwords have no opcode, llc may read a fourth. A store may cost more whole.
            let may_decline = is_store || dwords == 3 && whole.iter().any(|it| it.contains("X4"));
            assert!(
                merged == whole || merged.is_none() && may_decline,
                "{cpu} {row:?}: {merged:?}"
            );
        }
    }
}

/// A constant goes into the offset field just where llc puts it there.
#[test]
#[ignore = "needs LLVM 22"]
fn offset_fields_are_as_wide_as_llcs() {
    for (cpu, generation) in CPUS {
        let lds = if generation < 9 { "DS_READ_B32" } else { "DS_READ_B32_gfx9" };
        let buffer = match generation {
            12 => "BUFFER_LOAD_DWORD_VBUFFER_OFFEN %a+N, %r, $sgpr_null, 0, 0, 0 @4",
            _ => "BUFFER_LOAD_DWORD_OFFEN %a+N, %r, 0, 0, 0, 0 @4",
        };
        let mut families = vec![
            (3, format!("{lds} %a+N, 0, 0 @4")),
            (4, "S_LOAD_DWORD_IMM %s+N, 0, 0 @4".to_owned()),
            (8, buffer.to_owned()),
        ];
        families
            .extend((generation >= 9).then(|| (1, "GLOBAL_LOAD_DWORD %p+N, 0, 0 @4".to_owned())));
        let mut rows = Vec::new();
        for (space, access) in &families {
            for limit in [10, 11, 12, 16, 19, 20, 23].map(|bits| 1i64 << bits) {
                let ends = [limit - 4, limit, -limit, -limit - 4];
                let ends = &ends[..if *space == 1 { 4 } else { 2 }];
                rows.extend(ends.iter().map(|&bytes| (*space, access, bytes)));
            }
        }
        let (mut ir, mut mir) = (String::new(), String::new());
        for (index, &(space, access, bytes)) in rows.iter().enumerate() {
            ir += &in_a_row(space, false, "i32", 1, bytes, 4);
            mir += &case(&format!("f{index}"), cpu, &access.replace("+N", &format!("+{bytes}")));
        }
        let theirs = by_function(&selected(cpu, &ir));
        let ours = by_function(&on("run", cpu, &mir, &["--passes", "merge"]).exits(0));
        assert_eq!((ours.len(), theirs.len()), (rows.len(), rows.len()));
        for (((space, _, bytes), ours), theirs) in rows.into_iter().zip(ours).zip(theirs) {
            let field = if space == 4 && generation < 8 { bytes / 4 } else { bytes };
            let has = |access: &str, field: i64| access.contains(&format!(", {field},"));
            // llc prints an LDS offset as signed. gfx7's form with a literal is another opcode.
            let printed = if space == 3 && field < 1 << 16 { (field as i16).into() } else { field };
            let is_folded =
                (has(&theirs[0], field) || has(&theirs[0], printed)) && !theirs[0].contains("_ci ");
            assert_eq!(has(&ours[0], field), is_folded, "{cpu} {bytes}: {ours:?} and {theirs:?}");
        }
    }
}

/// `typed_format` has the size, the count and the kind that the assembler spells out for each code.
#[test]
#[ignore = "needs LLVM 22"]
fn typed_formats_are_the_assemblers() {
    let empty = function("f", "bb.0:\nS_ENDPGM 0");
    for (cpu, formats) in
        [("gfx600", 70), ("gfx942", 70), ("gfx1010", 51), ("gfx1100", 51), ("gfx1201", 51)]
    {
        let facts = on("query", cpu, &empty, &["typed_format"]).exits(0);
        let numbers = |line: &str| {
            line.split(['(', ',', ')']).filter_map(|it| it.trim().parse().ok()).collect()
        };
        let rows: Vec<Vec<usize>> = facts.lines().map(numbers).collect();
        let line = |row: &Vec<usize>| {
            format!("tbuffer_load_format_x v0, off, s[0:3], s4 format:{}\n", row[0])
        };
        let text = tool(
            "llvm-mc-22",
            &format!("-triple=amdgcn -mcpu={cpu}"),
            &rows.iter().map(line).collect::<String>(),
        );
        let printed: Vec<&str> = text.lines().filter(|line| line.contains("tbuffer")).collect();
        assert_eq!((rows.len(), printed.len()), (formats, formats), "{cpu}");
        let mut kinds = BTreeMap::new();
        for (row, line) in rows.iter().zip(printed) {
            let [_, bytes, kind, components] = row[..] else { panic!("{row:?}") };
            // The assembler leaves out 8 and UNORM, which are the defaults.
            let words = line.split_once("format:[").map_or("", |it| it.1).split(['_', ',', ']']);
            let sizes: Vec<usize> = words.clone().filter_map(|it| it.parse().ok()).collect();
            let mut names = words.filter(|it| {
                ["NORM", "SCALED", "INT", "FLOAT"].iter().any(|end| it.ends_with(end))
            });
            let name = names.next().unwrap_or("UNORM");
            assert_eq!(
                if sizes.is_empty() { vec![8] } else { sizes },
                vec![8 * bytes; components],
                "{cpu} {line}"
            );
            assert_eq!(*kinds.entry((bytes, kind)).or_insert(name), name, "{cpu} {line}");
        }
    }
}

/// The assembler takes both ends of each range that the engine holds a rule's offset to.
#[test]
#[ignore = "needs LLVM 22"]
fn offset_fields_are_the_assemblers() {
    let forms = [
        (9, "GLOBAL_LOAD_DWORD(vaddr: %v", "global_load_dword v0, v[0:1], off offset:"),
        (9, "SCRATCH_LOAD_DWORD(vaddr: %v[0]", "scratch_load_dword v0, v0, off offset:"),
        (7, "FLAT_LOAD_DWORD(vaddr: %v", "flat_load_dword v0, v[0:1] offset:"),
        (9, "DS_READ_B32_gfx9(addr: %v[0]", "ds_read_b32 v0, v0 offset:"),
        (6, "S_LOAD_DWORD_IMM(sbase: %s[0, 2]", "s_load_dword s0, s[0:1], "),
        (
            6,
            "BUFFER_LOAD_DWORD_OFFSET(srsrc: %s, soffset: %s[0]",
            "buffer_load_dword v0, off, s[0:3], s0 offset:",
        ),
    ];
    let body = "bb.0:\n%v:vreg_64_align2 = IMPLICIT_DEF\n%s:sgpr_128 = IMPLICIT_DEF
        S_ENDPGM 0, implicit %v, implicit %s";
    for (cpu, generation) in CPUS {
        let mut assembly = String::new();
        for (_, emitted, line) in forms.iter().filter(|form| form.0 <= generation) {
            let emitted = match generation {
                12 => emitted.replace("DWORD_OFFSET", "DWORD_VBUFFER_OFFSET"),
                _ => emitted.to_string(),
            };
            let rules = format!(
                "pass p; rewrite r in p {{
                    where end: S_ENDPGM(), %v = operand_at(end, 1), %s = operand_at(end, 2);
                    emit before end {{ _ = {emitted}, offset: 0x7fffffff); }}
                }}"
            );
            let folder = Folder::with(&[("p.rules", &rules), ("in.mir", &function("f", body))]);
            let arguments = ["explain", "in.mir", "--rules=p.rules", "--lines=11", "--cpu", cpu];
            let report = folder.wavelog(&arguments).exits(0);
            let (_, range) = report.split_once("which holds ").expect(&report);
            for end in range.split(' ').step_by(2).take(2) {
                assembly += &format!("{line}{end}\n");
            }
        }
        tool("llvm-mc-22", &format!("-triple=amdgcn -mcpu={cpu}"), &assembly);
    }
}
