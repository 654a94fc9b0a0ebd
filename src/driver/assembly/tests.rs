use std::fmt::Write;
use std::time::Duration;

use super::*;
use crate::driver::llvm::{Llc, Point, Toolchain};

/// A small kernel in the shape that llc prints.
fn kernel(name: &str, number: u32, user_sgprs: u32, vgprs: u32) -> String {
    format!(
        "\t.globl\t{name} ; -- Begin function {name}\n{name}:\n.LBB{number}_1:\n\
         \ts_branch .LBB{number}_1\n\t.amdhsa_kernel {name}\n\
         \t\t.amdhsa_user_sgpr_count {user_sgprs}\n\t\t.amdhsa_next_free_vgpr {vgprs}\n\
         \t\t.amdhsa_ieee_mode 1\n.Lfunc_end{number}:\n; Kernel info:\n; Occupancy: 16\n\t.text\n"
    )
}

fn module(kernels: &[(&str, u32, u32)], arguments: &str) -> Assembly {
    let mut text = "\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"\n".to_owned();
    let mut metadata = "\t.amdgpu_metadata\n---\namdhsa.kernels:\n".to_owned();
    for (&(name, user_sgprs, vgprs), number) in kernels.iter().zip(0..) {
        text += &kernel(name, number, user_sgprs, vgprs);
        metadata +=
            &format!("  - .args:\n{arguments}    .name: {name}\n    .vgpr_count: {vgprs}\n");
    }
    Assembly::read(text + &metadata + "amdhsa.version: 1\n").unwrap()
}

#[test]
fn known_losses_are_repaired_and_allocation_is_left() {
    let argument = |offset, size, kind| {
        format!(
            "      - .offset:         {offset}\n        .size:           {size}\n        \
             .value_kind:     hidden_{kind}\n"
        )
    };
    let before = argument(72, 2, "grid_dims") + &argument(104, 8, "heap_v1");
    let after = argument(208, 8, "queue_ptr");
    let lds = &(before.clone() + &argument(128, 4, "dynamic_lds_size") + &after);
    let (reference, ours) =
        (module(&[("k", 13, 9)], lds), module(&[("k", 2, 7)], &(before + &after)));
    let difference = "`.amdhsa_user_sgpr_count 2` in place of llc's `.amdhsa_user_sgpr_count 13`";
    assert_eq!(ours.launch_difference("k", &reference).unwrap(), difference);
    let padded = ours.with_user_sgprs(&[("k".to_owned(), 13)]).unwrap();
    let repaired = padded.with_dynamic_lds_of(&reference).unwrap();
    assert_eq!(repaired.text(), module(&[("k", 13, 7)], lds).text());
    assert_eq!(repaired.launch_difference("k", &reference), None);
}

#[test]
fn any_other_difference_is_found() {
    let reference = module(&[("k", 2, 9)], "      - .size: 4\n");
    for (old, new) in
        [("ieee_mode 1", "ieee_mode 0"), ("size: 4", "size: 8"), ("version: 1", "version: 2")]
    {
        let ours = Assembly::read(reference.text().replace(old, new)).unwrap();
        let difference = ours.launch_difference("k", &reference);
        assert!(difference.unwrap().contains(new));
    }
}

/// Kernels on both sides of each step in VGPRs, AGPRs, SGPRs and LDS, for several group sizes.
fn boundary_kernels(target: &Target) -> Vec<(String, u32, (u32, u32))> {
    let mut kernels = Vec::new();
    for waves in 1..=target.max_waves() {
        let (vgprs, sgprs) =
            (target.max_vgprs(waves), target.max_sgprs(waves) - target.extra_sgprs());
        for over in 0..2 {
            kernels.push((format!("~{{v{}}}", (vgprs - 1 + over).min(255)), 0, (1, 64)));
            kernels.push((
                format!(
                    "~{{vcc}},~{{s{}}}",
                    (sgprs + over).min(target.max_sgprs(1) - target.extra_sgprs()) - 1
                ),
                0,
                (1, 64),
            ));
            if target.has_feature("mai-insts") {
                kernels.push((
                    format!("~{{v4}},~{{a{}}}", (vgprs - 9 + over).min(255)),
                    0,
                    (1, 64),
                ));
            }
        }
    }
    for group in [(1, 1024), (1, 256), (64, 64), (96, 160), (192, 192), (320, 700), (1024, 1024)] {
        for lds in [0, 2048, 2052, 6552, 6556, 13108, 16384, 16388, 21844, 21848, 32768] {
            kernels.push(("~{vcc}".to_owned(), lds, group));
        }
    }
    kernels
}

#[test]
#[ignore = "needs LLVM 22"]
fn occupancy_equals_llcs_at_every_boundary() {
    let tools = Toolchain::find(None, Duration::from_secs(600)).unwrap();
    let older = "gfx600 gfx700 gfx801 gfx802 gfx803 gfx900 gfx906:xnack- gfx908 gfx90a gfx942 gfx950 gfx1250";
    let newer = ["gfx1010", "gfx1030", "gfx1100", "gfx1102", "gfx1201"].into_iter();
    let newer = newer.flat_map(|cpu| ["", "+wavefrontsize64", "+cumode"].map(|it| (cpu, it)));
    for (cpu, features) in older.split(' ').map(|cpu| (cpu, "")).chain(newer) {
        let target = Target::new(cpu, features).unwrap();
        let kernels = boundary_kernels(&target);
        let mut ir = String::new();
        for (index, (clobbers, lds, (low, high))) in kernels.iter().enumerate() {
            let features = if features.is_empty() {
                String::new()
            } else {
                format!(r#""target-features"="{features}""#)
            };
            let attributes = format!(
                r#""amdgpu-flat-work-group-size"="{low},{high}" "amdgpu-lds-size"="{lds}" {features}"#
            );
            let body = format!(r#"call void asm sideeffect "", "{clobbers}"() ret void"#);
            writeln!(ir, "define amdgpu_kernel void @k{index}() {attributes} {{ {body} }}")
                .unwrap();
        }
        let llc = Llc::new(tools.clone(), cpu, false);
        let assembly =
            Assembly::read(llc.run(ir.as_bytes(), Point::Ir, Point::Assembly).unwrap()).unwrap();
        assert_eq!(assembly.functions.len(), kernels.len());
        for (function, kernel @ (_, lds, group)) in assembly.functions.iter().zip(&kernels) {
            let figures = function.figures;
            let waves =
                target.waves_for_vgprs(figures.vgprs).min(target.waves_for_sgprs(figures.sgprs));
            let waves = waves.min(target.waves_for_lds(*lds, *group));
            assert_eq!(waves, figures.llc_occupancy, "{cpu} {features} {kernel:?} {figures:?}");
        }
    }
}
