//! Each family on each generation where it differs, at the edges of what the hardware encodes.

use std::collections::BTreeMap;

use crate::merge::accesses;
use crate::mir::{checked, function, llc_accepts, on};

/// A CPU, the accesses of a function separated by `;`, and what `merge` leaves of them.
///
/// An access ends in `@`, its bytes, and its alignment if that is not 4. `%a+N`, `%p+N` and `%s+N`
/// are a 32-bit, a 64-bit and a scalar address plus a constant, and `%a~N` is a sum that may wrap.
/// In the result, `%_` is any new register.
const CASES: &[[&str; 3]] = &[
    // LDS pairs: 8-bit offsets, strides of 1 and 64, a new base, and m0 before gfx9.
    [
        "gfx900",
        "DS_READ_B32_gfx9 %a, 0, 0 @4; DS_READ_B32_gfx9 %a, 1020, 0 @4",
        "DS_READ2_B32_gfx9 %a, 0, 255, 0",
    ],
    [
        "gfx900",
        "DS_READ_B32_gfx9 %a, 0, 0 @4; DS_READ_B32_gfx9 %a, 1024, 0 @4",
        "DS_READ2ST64_B32_gfx9 %a, 0, 4, 0",
    ],
    ["gfx900", "DS_READ_B32_gfx9 %a, 0, 0 @4; DS_READ_B32_gfx9 %a, 1028, 0 @4", "same"],
    [
        "gfx900",
        "DS_READ_B32_gfx9 %a, 0, 0 @4; DS_READ_B32_gfx9 %a, 65280, 0 @4",
        "DS_READ2ST64_B32_gfx9 %a, 0, 255, 0",
    ],
    [
        "gfx900",
        "DS_READ_B32_gfx9 %a, 8, 0 @4; DS_READ_B32_gfx9 %a, 1028, 0 @4",
        "DS_READ2_B32_gfx9 %_, 0, 255, 0",
    ],
    ["gfx900", "DS_READ_B32_gfx9 %a, 0, 0 @4; DS_READ_B32_gfx9 %a~8, 0, 0 @4", "same"],
    [
        "gfx700",
        "DS_READ_B32 %a, 4096, 0 @4; DS_READ_B32 %a, 4104, 0 @4",
        "DS_READ2_B32 %_, 0, 2, 0",
    ],
    ["gfx600", "DS_READ_B32 %a, 4096, 0 @4; DS_READ_B32 %a, 4104, 0 @4", "same"],
    [
        "gfx803",
        "DS_WRITE_B64 %a, %d2, 8, 0 @8/8; DS_WRITE_B64 %a, %d2, 2040, 0 @8/8",
        "DS_WRITE2_B64 %a, %d2, %d2, 1, 255, 0",
    ],
    [
        "gfx1201",
        "DS_READ_B64_gfx9 %a, 512, 0 @8/8; DS_READ_B64_gfx9 %a, 4096, 0 @8/8",
        "DS_READ2ST64_B64_gfx9 %a, 1, 8, 0",
    ],
    // Wide LDS accesses need their alignment, and gfx7.
    [
        "gfx942",
        "DS_READ_B32_gfx9 %a, 0, 0 @4/8; DS_READ_B32_gfx9 %a, 4, 0 @4",
        "DS_READ_B64_gfx9 %a, 0, 0",
    ],
    [
        "gfx942",
        "DS_READ_B32_gfx9 %a, 0, 0 @4; DS_READ_B32_gfx9 %a, 4, 0 @4",
        "DS_READ2_B32_gfx9 %a, 0, 1, 0",
    ],
    [
        "gfx942",
        "DS_WRITE_B32_gfx9 %a, %d1, 0, 0 @4/16; DS_WRITE_B64_gfx9 %a, %d2, 4, 0 @8",
        "DS_WRITE_B96_gfx9 %a, %_, 0, 0",
    ],
    ["gfx700", "DS_READ_B64 %a, 0, 0 @8/16; DS_READ_B64 %a, 8, 0 @8/8", "DS_READ_B128 %a, 0, 0"],
    ["gfx700", "DS_READ_B64 %a, 0, 0 @8/8; DS_READ_B64 %a, 8, 0 @8/8", "DS_READ2_B64 %a, 0, 1, 0"],
    ["gfx600", "DS_READ_B64 %a, 0, 0 @8/16; DS_READ_B64 %a, 8, 0 @8/8", "DS_READ2_B64 %a, 0, 1, 0"],
    // Scalar loads: units, three dwords, gaps, and early-clobber results.
    [
        "gfx600",
        "S_LOAD_DWORD_IMM %s, 1, 0 @4; S_LOAD_DWORD_IMM %s, 2, 0 @4",
        "S_LOAD_DWORDX2_IMM %s, 1, 0",
    ],
    [
        "gfx700",
        "S_LOAD_DWORD_IMM_ci %s, 300, 0 @4; S_LOAD_DWORD_IMM_ci %s, 301, 0 @4",
        "S_LOAD_DWORDX2_IMM_ci %s, 300, 0",
    ],
    [
        "gfx803",
        "S_LOAD_DWORD_IMM %s, 4, 0 @4; S_LOAD_DWORD_IMM %s, 8, 0 @4",
        "S_LOAD_DWORDX2_IMM %s, 4, 0",
    ],
    [
        "gfx1201",
        "S_LOAD_DWORDX2_IMM %s, 0, 0 @8; S_LOAD_DWORD_IMM %s, 8, 0 @4",
        "S_LOAD_DWORDX3_IMM %s, 0, 0",
    ],
    [
        "gfx1100",
        "S_LOAD_DWORD_IMM %s, 0, 0 @4; S_LOAD_DWORDX2_IMM %s, 4, 0 @8; S_LOAD_DWORD_IMM %s, 12, 0 @4",
        "S_LOAD_DWORDX4_IMM %s, 0, 0",
    ],
    [
        "gfx1100",
        "S_LOAD_DWORD_IMM %s, 0, 0 @4; S_LOAD_DWORD_IMM %s, 60, 0 @4",
        "S_LOAD_DWORDX16_IMM %s, 0, 0",
    ],
    ["gfx1100", "S_LOAD_DWORD_IMM %s, 0, 0 @4; S_LOAD_DWORD_IMM %s, 56, 0 @4", "same"],
    ["gfx1100", "S_LOAD_DWORD_IMM %s, 0, 0 @4; S_LOAD_DWORD_IMM %s, 64, 0 @4", "same"],
    ["gfx1100", "S_LOAD_DWORD_IMM %s, 0, 0 @4!; S_LOAD_DWORD_IMM %s, 12, 0 @4!", "same"],
    [
        "gfx942",
        "S_LOAD_DWORD_IMM %s, 0, 0 @4/8; S_LOAD_DWORD_IMM %s, 4, 0 @4",
        "S_LOAD_DWORDX2_IMM %s, 0, 0",
    ],
    [
        "gfx900",
        "S_BUFFER_LOAD_DWORD_IMM %r, 0, 0 @4; S_BUFFER_LOAD_DWORD_IMM %r, 4, 0 @4",
        "S_BUFFER_LOAD_DWORDX2_IMM_ec %r, 0, 0",
    ],
    [
        "gfx900:xnack-",
        "S_BUFFER_LOAD_DWORD_IMM %r, 0, 0 @4; S_BUFFER_LOAD_DWORD_IMM %r, 4, 0 @4",
        "S_BUFFER_LOAD_DWORDX2_IMM %r, 0, 0",
    ],
    // Buffers: no three dwords on gfx6, gfx12's own encoding, and indexes that are no offsets.
    [
        "gfx600",
        "BUFFER_LOAD_DWORD_OFFSET %r, 0, 0, 0, 0 @4; BUFFER_LOAD_DWORDX2_OFFSET %r, 0, 4, 0, 0 @8",
        "same",
    ],
    [
        "gfx700",
        "BUFFER_LOAD_DWORD_ADDR64 %p, %r, 0, 0, 0, 0 @4; BUFFER_LOAD_DWORD_ADDR64 %p, %r, 0, 4, 0, 0 @4",
        "BUFFER_LOAD_DWORDX2_ADDR64 %p, %r, 0, 0, 0, 0",
    ],
    [
        "gfx1201",
        "BUFFER_STORE_DWORD_VBUFFER_OFFEN_exact %d1, %a, %r, $sgpr_null, 0, 0, 0 @4; BUFFER_STORE_DWORDX2_VBUFFER_OFFEN_exact %d2, %a+4, %r, $sgpr_null, 0, 0, 0 @8",
        "BUFFER_STORE_DWORDX3_VBUFFER_OFFEN_exact %_, %a, %r, $sgpr_null, 0, 0, 0",
    ],
    [
        "gfx900",
        "BUFFER_LOAD_DWORD_IDXEN %a, %r, 0, 0, 0, 0 @4; BUFFER_LOAD_DWORD_IDXEN %a+4, %r, 0, 0, 0, 0 @4",
        "same",
    ],
    // Typed buffers: each generation's numbers for the formats.
    [
        "gfx900",
        "TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 0, 116, 0, 0 @4; TBUFFER_LOAD_FORMAT_XY_OFFSET %r, 0, 4, 123, 0, 0 @8",
        "TBUFFER_LOAD_FORMAT_XYZ_OFFSET %r, 0, 0, 125, 0, 0",
    ],
    [
        "gfx1030",
        "TBUFFER_STORE_FORMAT_XY_OFFSET_exact %d2, %r, 0, 0, 62, 0, 0 @8; TBUFFER_STORE_FORMAT_XY_OFFSET_exact %d2, %r, 0, 8, 62, 0, 0 @8",
        "TBUFFER_STORE_FORMAT_XYZW_OFFSET_exact %_, %r, 0, 0, 75, 0, 0",
    ],
    [
        "gfx1100",
        "TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 0, 21, 0, 0 @4; TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 4, 21, 0, 0 @4",
        "TBUFFER_LOAD_FORMAT_XY_OFFSET %r, 0, 0, 49, 0, 0",
    ],
    [
        "gfx1100",
        "TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 0, 21, 0, 0 @4; TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 4, 22, 0, 0 @4",
        "same",
    ],
    [
        "gfx1100",
        "TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 0, 13, 0, 0 @4; TBUFFER_LOAD_FORMAT_X_OFFSET %r, 0, 2, 13, 0, 0 @4/2",
        "TBUFFER_LOAD_FORMAT_XY_OFFSET %r, 0, 0, 29, 0, 0",
    ],
    // Images, in each encoding.
    [
        "gfx900",
        "IMAGE_SAMPLE_L_V1_V2 %d2, %t, %r, 8, 0, 0, 0, 0, 0, 0, 0 @4; IMAGE_SAMPLE_L_V2_V2 %d2, %t, %r, 3, 0, 0, 0, 0, 0, 0, 0 @8",
        "IMAGE_SAMPLE_L_V3_V2 %d2, %t, %r, 11, 0, 0, 0, 0, 0, 0, 0",
    ],
    [
        "gfx1201",
        "IMAGE_LOAD_V1_V2_gfx12 %a, %d1, %t, 1, 1, 0, 0, 0, 0, 0 @4; IMAGE_LOAD_V1_V2_gfx12 %a, %d1, %t, 4, 1, 0, 0, 0, 0, 0 @4",
        "IMAGE_LOAD_V2_V2_gfx12 %a, %d1, %t, 5, 1, 0, 0, 0, 0, 0",
    ],
    [
        "gfx1201",
        "IMAGE_LOAD_V1_V2_gfx12 %a, %d1, %t, 1, 1, 0, 0, 0, 0, 0 @4; IMAGE_LOAD_V1_V2_gfx12 %a, %d1, %t, 4, 4, 0, 0, 0, 0, 0 @4",
        "same",
    ],
    [
        "gfx90a",
        "IMAGE_LOAD_V1_V2_gfx90a %d2, %t, 1, 0, 0, 0, 0, 0, 0 @4; IMAGE_LOAD_V2_V2_gfx90a %d2, %t, 6, 0, 0, 0, 0, 0, 0 @8",
        "IMAGE_LOAD_V3_V2_gfx90a %d2, %t, 7, 0, 0, 0, 0, 0, 0",
    ],
    [
        "gfx1010",
        "IMAGE_LOAD_V1_V2_nsa_gfx10 %a, %d1, %t, 1, 1, 0, 0, 0, 0, 0, 0, 0 @4; IMAGE_LOAD_V1_V2_nsa_gfx10 %a, %d1, %t, 8, 1, 0, 0, 0, 0, 0, 0, 0 @4",
        "IMAGE_LOAD_V2_V2_nsa_gfx10 %a, %d1, %t, 9, 1, 0, 0, 0, 0, 0, 0, 0",
    ],
    [
        "gfx1100",
        "IMAGE_LOAD_V1_V2_gfx11 %d2, %t, 1, 1, 0, 0, 0, 0, 0, 0, 0 @4; IMAGE_LOAD_V1_V2_gfx11 %d2, %t, 2, 1, 0, 0, 0, 0, 0, 0, 0 @4",
        "IMAGE_LOAD_V2_V2_gfx11 %d2, %t, 3, 1, 0, 0, 0, 0, 0, 0, 0",
    ],
    // Flat and global.
    [
        "gfx803",
        "FLAT_STORE_DWORD %p, %d1, 0, 0 @4; FLAT_STORE_DWORD %p+4, %d1, 0, 0 @4",
        "FLAT_STORE_DWORDX2 %p, %_, 0, 0",
    ],
    [
        "gfx900",
        "GLOBAL_LOAD_DWORD %p, -4, 0 @4; FLAT_LOAD_DWORD %p, 0, 0 @4",
        "GLOBAL_LOAD_DWORDX2 %p, -4, 0",
    ],
    [
        "gfx900",
        "GLOBAL_LOAD_DWORD_SADDR %s, %a, 0, 0 @4; GLOBAL_LOAD_DWORD_SADDR %s, %a~4, 0, 0 @4",
        "same",
    ],
    // Constants fold up to the last offset that each field holds.
    [
        "gfx900",
        "GLOBAL_LOAD_DWORD %p+4095, 0, 0 @4; GLOBAL_LOAD_DWORD %p+-4096, 0, 0 @4",
        "GLOBAL_LOAD_DWORD %p, 4095, 0; GLOBAL_LOAD_DWORD %p, -4096, 0",
    ],
    ["gfx900", "GLOBAL_LOAD_DWORD %p+4096, 0, 0 @4; GLOBAL_LOAD_DWORD %p+-4097, 0, 0 @4", "same"],
    [
        "gfx1030",
        "GLOBAL_LOAD_DWORD %p+2047, 0, 0 @4; GLOBAL_LOAD_DWORD %p+-2049, 0, 0 @4",
        "GLOBAL_LOAD_DWORD %p, 2047, 0; GLOBAL_LOAD_DWORD %p+-2049, 0, 0",
    ],
    [
        "gfx1100",
        "GLOBAL_LOAD_DWORD %p+4095, 0, 0 @4; GLOBAL_LOAD_DWORD %p+-4097, 0, 0 @4",
        "GLOBAL_LOAD_DWORD %p, 4095, 0; GLOBAL_LOAD_DWORD %p+-4097, 0, 0",
    ],
    [
        "gfx1201",
        "GLOBAL_LOAD_DWORD %p+8388607, 0, 0 @4; GLOBAL_LOAD_DWORD %p+-8388609, 0, 0 @4",
        "GLOBAL_LOAD_DWORD %p, 8388607, 0; GLOBAL_LOAD_DWORD %p+-8388609, 0, 0",
    ],
    [
        "gfx900",
        "GLOBAL_LOAD_DWORD %p+4096, 0, 0 @4; GLOBAL_LOAD_DWORD %p+8192, 0, 0 @4",
        "GLOBAL_LOAD_DWORD %p+8192, -4096, 0; GLOBAL_LOAD_DWORD %p+8192, 0, 0",
    ],
    ["gfx700", "S_LOAD_DWORD_IMM %s+1016, 1, 0 @4", "S_LOAD_DWORD_IMM %s, 255, 0"],
    ["gfx900", "S_LOAD_DWORD_IMM %s+-4, 0, 0 @4", "same"],
    ["gfx900", "S_LOAD_DWORD_IMM %s+2, 0, 0 @4", "same"],
    // gfx1250 takes the lane's offset as signed, and may scale it by the size of the access.
    [
        "gfx1201",
        "GLOBAL_LOAD_DWORD_SADDR %s, %a+4, 0, 0 @4",
        "GLOBAL_LOAD_DWORD_SADDR %s, %a, 4, 0",
    ],
    ["gfx1250", "GLOBAL_LOAD_DWORD_SADDR %s, %a+4, 0, 0 @4", "same"],
    [
        "gfx1250",
        "GLOBAL_LOAD_DWORD_SADDR %s, %a, 0, 0 @4; GLOBAL_LOAD_DWORD_SADDR %s, %a, 4, 0 @4",
        "GLOBAL_LOAD_DWORDX2_SADDR %s, %a, 0, 0",
    ],
    [
        "gfx1250",
        "GLOBAL_LOAD_DWORD_SADDR %s, %a, 0, 2048 @4; GLOBAL_LOAD_DWORD_SADDR %s, %a, 4, 2048 @4",
        "same",
    ],
    ["gfx900", "FLAT_LOAD_DWORD %p+64, 0, 0 @4", "same"],
    [
        "gfx700",
        "DS_READ_B64 %a+65535, 0, 0 @8/8; DS_READ_B32 %a+65536, 0, 0 @4",
        "DS_READ_B64 %a, 65535, 0; DS_READ_B32 %a+65536, 0, 0",
    ],
    ["gfx900", "DS_READ_U16_D16 %a+16, 0, 0, %d1 @4", "DS_READ_U16_D16 %a, 16, 0, %d1"],
    ["gfx600", "DS_READ_B32 %a+16, 0, 0 @4", "same"],
    [
        "gfx1100",
        "BUFFER_LOAD_DWORD_OFFEN %a+4095, %r, 0, 0, 0, 0 @4; BUFFER_LOAD_DWORD_OFFEN %a+4096, %r, 0, 0, 0, 0 @4",
        "BUFFER_LOAD_DWORD_OFFEN %a, %r, 0, 4095, 0, 0; BUFFER_LOAD_DWORD_OFFEN %a+4096, %r, 0, 0, 0, 0",
    ],
];

/// As MIR spells `%a+4`.
fn named(text: &str) -> String {
    text.replace('+', "_plus_").replace('~', "_wraps_")
}

/// The lines that define a register such as `%a_plus_4`.
fn sum(cpu: &str, register: &str, align: &str) -> String {
    let [base, kind, amount] = register.split('_').collect::<Vec<_>>()[..] else {
        return String::new();
    };
    let mask = if cpu.starts_with("gfx1") { "sreg_32_xm0_xexec" } else { "sreg_64_xexec" };
    let constant = format!("{register}k:vgpr_32 = V_MOV_B32_e32 {amount}, implicit $exec");
    if base == "%a" {
        let flag = if kind == "plus" { "nuw" } else { "" };
        return format!(
            "{constant}\n{register}:vgpr_32, dead {register}c:{mask} = {flag} V_ADD_CO_U32_e64 %a, {register}k, 0, implicit $exec\n"
        );
    }
    let upper = if amount.starts_with('-') { -1 } else { 0 };
    if base == "%s" {
        return format!(
            "{register}l:sreg_32 = S_ADD_U32 %s.sub0, {amount}, implicit-def $scc
            {register}h:sreg_32 = S_ADDC_U32 %s.sub1, {upper}, implicit-def dead $scc, implicit $scc
            {register}:sreg_64_xexec_xnull = REG_SEQUENCE {register}l, %subreg.sub0, {register}h, %subreg.sub1\n"
        );
    }
    format!(
        "{constant}
        {register}l:vgpr_32, {register}c:{mask} = V_ADD_CO_U32_e64 %p.sub0, {register}k, 0, implicit $exec
        {register}h:vgpr_32, dead {register}d:{mask} = V_ADDC_U32_e64 %p.sub1, {upper}, {register}c, 0, implicit $exec
        {register}:vreg_64{align} = REG_SEQUENCE {register}l, %subreg.sub0, {register}h, %subreg.sub1\n"
    )
}

/// One access with all that MIR needs around it. A scalar load is invariant unless it has a `!`.
fn access(result: &str, text: &str, align: &str) -> String {
    let (code, size) = text.trim().split_once(" @").unwrap();
    let (bytes, alignment) =
        size.trim_end_matches('!').split_once('/').unwrap_or((size.trim_end_matches('!'), "4"));
    let (bits, is_store) =
        (8 * bytes.parse::<u32>().unwrap(), code.contains("STORE") || code.contains("WRITE"));
    let (class, implicit, kind, space) = match &code[..2] {
        "S_" if size.ends_with('!') => (format!("sgpr_{bits}"), "", "", 1),
        "S_" => (format!("sgpr_{bits}"), "", "dereferenceable invariant ", 4),
        start => {
            let class =
                if bits == 32 { "vgpr_32".to_owned() } else { format!("vreg_{bits}{align}") };
            match start {
                "DS" if !code.contains("gfx9") => (class, ", implicit $m0, implicit $exec", "", 3),
                "DS" => (class, ", implicit $exec", "", 3),
                "FL" => (class, ", implicit $exec, implicit $flat_scr", "", 1),
                "GL" => (class, ", implicit $exec", "", 1),
                _ => (class, ", implicit $exec", "dereferenceable ", 8),
            }
        }
    };
    let (target, verb) =
        if is_store { (String::new(), "store") } else { (format!("{result}:{class} = "), "load") };
    format!(
        "{target}{code}{implicit} :: ({kind}{verb} (s{bits}), align {alignment}, addrspace {space})\n"
    )
}

/// How the names of VGPR classes end, which says whether tuples start at even registers.
pub fn tuple_suffix(cpu: &str) -> &'static str {
    if ["gfx90a", "gfx942", "gfx950", "gfx1250"].contains(&cpu) { "_align2" } else { "" }
}

pub fn case(name: &str, cpu: &str, list: &str) -> String {
    let align = tuple_suffix(cpu);
    let mut body = format!(
        "bb.0:
        liveins: $vgpr0, $vgpr1, $vgpr2_vgpr3, $vgpr4_vgpr5, $sgpr4_sgpr5, $sgpr8_sgpr9_sgpr10_sgpr11, $sgpr12_sgpr13_sgpr14_sgpr15_sgpr16_sgpr17_sgpr18_sgpr19
        %a:vgpr_32 = COPY $vgpr0
        %d1:vgpr_32 = COPY $vgpr1
        %d2:vreg_64{align} = COPY $vgpr2_vgpr3
        %p:vreg_64{align} = COPY $vgpr4_vgpr5
        %s:sreg_64_xexec_xnull = COPY $sgpr4_sgpr5
        %r:sgpr_128 = COPY $sgpr8_sgpr9_sgpr10_sgpr11
        %t:sgpr_256 = COPY $sgpr12_sgpr13_sgpr14_sgpr15_sgpr16_sgpr17_sgpr18_sgpr19
        $m0 = S_MOV_B32 -1\n"
    );
    let mut end = "S_ENDPGM 0".to_owned();
    for (index, text) in named(list).split(';').enumerate() {
        body.extend(
            text.split([' ', ','])
                .filter(|word| word.starts_with('%'))
                .map(|word| sum(cpu, word, align)),
        );
        let line = access(&format!("%got{index}"), text, align);
        end +=
            &if line.starts_with('%') { format!(", implicit %got{index}") } else { String::new() };
        body += &line;
    }
    function(name, &(body + &end))
}

/// For each CPU, a file with its cases as functions, and the cases.
fn files() -> BTreeMap<&'static str, (String, Vec<[&'static str; 3]>)> {
    let mut files: BTreeMap<_, (String, Vec<_>)> = BTreeMap::new();
    for (index, &row) in CASES.iter().enumerate() {
        let (text, rows) = files.entry(row[0]).or_default();
        *text += &case(&format!("case{index}"), row[0], row[1]);
        rows.push(row);
    }
    files
}

#[test]
fn each_family_merges_up_to_its_limits_and_no_further() {
    let anonymous = |access: String| {
        let is_new = |word: &str| {
            word.strip_prefix('%').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        };
        access
            .split(' ')
            .map(|word| if is_new(word) { "%_," } else { word })
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (cpu, (input, rows)) in files() {
        let output = checked("merge", cpu, &input, &[]);
        for ((before, after), [_, given, wanted]) in
            input.split("\n...").zip(output.split("\n...")).zip(rows)
        {
            let wanted = if wanted == "same" { accesses(before).join("; ") } else { named(wanted) };
            assert_eq!(
                accesses(after).into_iter().map(anonymous).collect::<Vec<_>>().join("; "),
                wanted,
                "{cpu}: {given}"
            );
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_finishes_every_result() {
    for (cpu, (input, _)) in files().into_iter().filter(|(cpu, _)| !cpu.contains(':')) {
        llc_accepts(
            cpu,
            &on("run", cpu, &input, &["--passes", "merge"]).exits(0),
            "-start-after=si-load-store-opt",
        );
    }
}
