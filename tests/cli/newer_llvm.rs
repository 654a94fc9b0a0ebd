//! MIR from a later LLVM than the one that the main tables describe.

use crate::Folder;
use crate::mir::{checked, code, function, on, verify};

const COPY: &str = "BUFFER_LOAD_DWORDX4_LDS_OFFEN %lane, %buffer, 0, 0, 0, 0, 1, implicit $exec, \
    implicit $m0 :: (load (s128), addrspace 8), (store (s128), addrspace 3)";

/// Waits for the first of two copies into LDS, and reads what it brought.
fn pipeline(middle: &str) -> String {
    let body = format!(
        "bb.0:
        liveins: $vgpr0, $sgpr0_sgpr1_sgpr2_sgpr3
        %lane:vgpr_32 = COPY $vgpr0
        %buffer:sgpr_128 = COPY $sgpr0_sgpr1_sgpr2_sgpr3
        $m0 = S_MOV_B32 0
        {COPY}
        ASYNCMARK
        {middle}
        WAIT_ASYNCMARK 1
        ATOMIC_FENCE 4, 2, mmra !0
        %read:vgpr_32 = DS_READ_B32_gfx9 %lane, 0, 0, implicit $exec :: (load (s32), addrspace 3)
        S_ENDPGM 0, implicit %read"
    );
    function("f", &body)
}

#[test]
fn asynchronous_copies_stay_between_their_marks() {
    let input = pipeline(&format!("$m0 = S_MOV_B32 1024\n{COPY}\nASYNCMARK"));
    assert_eq!(on("run", "gfx950", &input, &["--passes", "none"]).stderr, "");
    let order = |text: &str| {
        let is_ordered = |line: &&str| line.contains("ASYNCMARK") || line.contains("addrspace");
        code(text).lines().filter(is_ordered).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(order(&checked("schedule", "gfx950", &input, &[])), order(&input));

    let late = pipeline(&format!("$m0 = S_MOV_B32 1024\nASYNCMARK\n{COPY}"));
    verify("gfx950", &input, &late, &[]).exits(1);
}

#[test]
fn the_triple_names_the_cpu() {
    let headline = |triple: &str| {
        let ir =
            format!("--- |\n  target triple = \"{triple}\"\n  define void @f() {{ ret void }}\n");
        let text = format!("{ir}...\n{}", function("f", "bb.0:\nS_ENDPGM 0"));
        Folder::with(&[("k.mir", &text)]).wavelog(&["run", "k.mir", "--passes", "schedule"])
    };
    headline("amdgpu9.0a-amd-amdhsa").exits(0);
    headline("amdgpu12.01-amd-amdhsa").exits(0);
    assert!(headline("amdgpu9.4-amd-amdhsa").error().contains("names no CPU"));
    assert!(headline("amdgpu99.00-amd-amdhsa").error().contains("unknown CPU `gfx9900`"));
}

#[test]
fn only_arithmetic_crosses_an_unknown_opcode() {
    let wide: String = (0..40)
        .map(|it| {
            format!(
                "%v{it}:vreg_128 = COPY %wide\n%v{it}.sub0 = V_NOT_B32_e32 %x, implicit $exec\n"
            )
        })
        .collect();
    let stores: String = (0..40)
        .map(|it| format!("GLOBAL_STORE_DWORDX4 %p, %v{it}, 0, 0, implicit $exec :: (store (s128), addrspace 1)\n"))
        .collect();
    let body = format!(
        "bb.0:
        liveins: $vgpr0_vgpr1, $vgpr2_vgpr3_vgpr4_vgpr5
        %p:vreg_64 = COPY $vgpr0_vgpr1
        %wide:vreg_128 = COPY $vgpr2_vgpr3_vgpr4_vgpr5
        %x:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
        {wide}S_FUTURE 1
        {stores}S_FUTURE_END"
    );
    let output = code(&checked("schedule", "gfx900", &function("f", &body), &[]));
    let (above, below) = output.split_once("S_FUTURE 1").unwrap();
    assert!(above.contains("GLOBAL_LOAD") && !above.contains("GLOBAL_STORE"), "{output}");
    assert!(below.contains("V_NOT_B32") && below.ends_with("S_FUTURE_END\n"), "{output}");
}

#[test]
fn inline_assembly_has_the_effects_that_it_spells_out() {
    let loads = |effects: &str| {
        let body = format!(
            "bb.0:
            liveins: $vgpr0_vgpr1
            %p:vreg_64 = COPY $vgpr0_vgpr1
            %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
            INLINEASM &\"\", {effects}, regdef-ec:VGPR_32, def early-clobber %c:vgpr_32
            %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, 0, implicit $exec :: (load (s32), addrspace 1)
            S_ENDPGM 0, implicit %a, implicit %b, implicit %c"
        );
        checked("merge", "gfx900", &function("f", &body), &[]).matches("GLOBAL_LOAD").count()
    };
    assert_eq!(loads("attdialect"), 1);
    assert_eq!(loads("sideeffect attdialect"), 2);
    assert_eq!(loads("mayload maystore attdialect"), 2);
}

#[test]
fn compile_says_that_llc_is_too_old() {
    let ir = "target triple = \"amdgpu9.42-amd-amdhsa\"\ndefine void @f() { ret void }\n";
    let folder = crate::llvm::with_llc("22.1.8", "exit 1");
    std::fs::write(folder.path("k.ll"), ir).unwrap();
    let error = folder.wavelog(&crate::llvm::COMPILE).error();
    assert!(
        error.contains("from a later LLVM than 22") && error.contains("docs/triton.md"),
        "{error}"
    );
}

#[test]
fn a_high_half_is_copied_from_where_it_is_while_it_is_there() {
    let schedule = |between: &str, target: &str| {
        let body = format!(
            "bb.0:
            liveins: $vgpr0_vgpr1, $vgpr2_vgpr3
            %x:vreg_64 = COPY $vgpr0_vgpr1
            %y:vreg_64 = COPY $vgpr2_vgpr3
            %t:vgpr_32 = V_LSHRREV_B32_e64 16, %x.sub1, implicit $exec
            {between}
            {target}:vreg_64 = COPY %t.lo16
            S_ENDPGM 0, implicit %x, implicit %y"
        );
        code(&checked("schedule", "gfx1100", &function("f", &body), &[]))
    };
    for between in ["", "bb.1:", "%x.sub0:vreg_64 = V_MOV_B32_e32 1, implicit $exec"] {
        assert!(!schedule(between, "%x.sub1_hi16").contains("16"), "{between}");
        let moved = schedule(between, "%y.hi16");
        assert!(moved.contains("= COPY %x.sub1_hi16") && !moved.contains("%t"), "{moved}");
    }
    let overwrite = "%x.sub1:vreg_64 = V_MOV_B32_e32 1, implicit $exec";
    for between in [overwrite, &format!("bb.1:\n{overwrite}\nbb.2:"), "%y.sub1:vreg_64 = COPY %t"] {
        assert!(schedule(between, "%y.hi16").contains("V_LSHRREV_B32"), "{between}");
    }
}
