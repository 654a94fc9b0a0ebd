//! Inputs on which a careless driver of llc gives wrong code, or loses something.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::compile::tool;
use crate::{Folder, Run, repository, wavelog, wavelog_with_input};

fn case(name: &str) -> String {
    repository(&format!("tests/fixtures/compile/{name}"))
}

fn llc(name: &str, flags: &[&str]) -> String {
    tool("llc-22", &[&["-O3", "-mcpu=gfx942", &case(name), "-o=-"], flags].concat())
}

fn resumed(mir: &str, pass: &str, flags: &[&str]) -> Run {
    wavelog_with_input(&[&["compile", "-", "--stopped-before", pass], flags].concat(), mir)
}

fn opcodes(assembly: &str) -> Vec<&str> {
    let code = assembly.lines().filter_map(|line| line.strip_prefix('\t')?.split(' ').next());
    code.filter(|word| word.contains('_') && !word.starts_with('.')).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_select_reads_the_comparison_and_not_a_carry() {
    for name in ["scc-lost-after-reordering.ll", "scc-lost-by-llc.ll"] {
        for flags in [["--cpu=gfx942", "-j1"], ["--cpu=gfx90a", "--no-fallback"]] {
            let assembly = wavelog(&[&["compile", &case(name)], &flags[..]].concat()).exits(0);
            let code = opcodes(&assembly);
            let select = code.iter().rposition(|it| *it == "s_cselect_b32").unwrap();
            let sets_scc = ["s_add", "s_and", "s_cmp", "s_lshl"];
            let writer =
                code[..select].iter().rfind(|it| sets_scc.iter().any(|s| it.starts_with(s)));
            assert!(["s_and", "s_cmp"].contains(&&writer.unwrap()[..5]), "{name}\n{assembly}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_complaint_about_every_result_stops_the_build_only_if_it_means_wrong_code() {
    const STOP: &str = "-stop-before=machine-scheduler";
    let run = |register: &str| {
        let script = format!(
            "#!/bin/sh\ncase \"$*\" in *-verify-machineinstrs*)\n\
             echo '*** Bad machine code: Using an undefined physical register ***' >&2\n\
             echo '- operand 1: {register}' >&2; exit 1;; esac\nexec llc-22 \"$@\"\n"
        );
        let folder = Folder::with(&[("llc", &script)]);
        fs::set_permissions(folder.path("llc"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(folder.path("k.mir"), llc("mir-too-early.ll", &[STOP])).unwrap();
        folder.wavelog(&["compile", "k.mir", "--stopped-before=machine-scheduler", "--llc=./llc"])
    };
    assert!(run("$scc").error().contains("LLVM is at fault"));
    assert_eq!(opcodes(&run("$vgpr7").exits(0)), opcodes(&llc("mir-too-early.ll", &[])));
}

#[test]
#[ignore = "needs LLVM 22"]
fn mir_compiles_from_the_place_that_is_named_and_from_no_other() {
    let stops = ["finalize-isel", "si-load-store-opt", "machine-scheduler"];
    for (name, additions) in [("mir-with-a-function.ll", 2), ("mir-empty-kernel.ll", 0)] {
        for stopped in stops {
            let mir = llc(name, &[&format!("-stop-before={stopped}")]);
            let unsaid = wavelog_with_input(&["compile", "-", "--cpu=gfx942"], &mir).error();
            assert!(unsaid.contains("--stopped-before"), "{unsaid}");
            for said in stops {
                let run = resumed(&mir, said, &["--cpu=gfx942"]);
                if said == stopped {
                    assert_eq!(run.exits(0).matches("v_lshl_add_u64").count(), additions);
                } else {
                    assert!(run.error().contains("was not stopped before"), "{stopped} as {said}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn mir_straight_from_the_selector_gets_its_copies_fixed() {
    let mir = llc("mir-too-early.ll", &["-stop-after=amdgpu-isel"]);
    let assembly = resumed(&mir, "finalize-isel", &[]).exits(0);
    let (_, from_loop) = assembly.split_once("Inner Loop Header").unwrap();
    assert!(from_loop.split_once("s_cbranch").unwrap().0.contains("v_mov_b32"), "{assembly}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn mir_keeps_the_size_of_dynamic_lds_and_its_cpu() {
    let mir = llc("mir-dynamic-lds.ll", &["-stop-before=machine-scheduler"]);
    let arguments = |assembly: &str| {
        let (_, rest) = assembly.split_once(".args:").unwrap();
        rest.split_once(".group_segment").unwrap().0.to_owned()
    };
    let ours = arguments(&resumed(&mir, "machine-scheduler", &[]).exits(0));
    assert!(ours.contains("hidden_dynamic_lds_size"));
    assert_eq!(ours, arguments(&llc("mir-dynamic-lds.ll", &[])));
    let error = resumed(&mir, "machine-scheduler", &["--cpu=gfx900"]).error();
    assert!(error.contains("selected for gfx942, not gfx900"), "{error}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn another_cpu_keeps_the_wave_size_and_the_features_or_is_refused() {
    let ir = fs::read_to_string(case("cpu-drops-wave64.ll")).unwrap();
    let compile = |from: &str, features: &str, to: &str| {
        let ir = ir.replace("gfx1100", from).replace("+wavefrontsize64", features);
        wavelog_with_input(&["compile", "-", "--cpu", to], &ir)
    };
    for (from, features) in [("gfx1100", "+wavefrontsize64"), ("gfx942", "+mai-insts")] {
        assert!(compile(from, features, "gfx1101").exits(0).contains(".wavefront_size: 64"));
    }
    let in_cu_mode = compile("gfx1030", "+cumode", "gfx1100").exits(0);
    assert!(in_cu_mode.contains(".amdhsa_workgroup_processor_mode 0"));
    assert!(compile("gfx1100", "", "gfx942").error().contains("wave32"));
    assert!(compile("gfx900", "+mai-insts", "gfx1100").error().contains("+mai-insts"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn opencl_ids_include_the_offset_and_an_undefined_built_in_is_an_error() {
    // The kernel's one argument takes 8 bytes, and the hidden ones follow.
    for (version, offset) in
        [("-mcode-object-version=6", "0x30"), ("-mcode-object-version=4", "0x8")]
    {
        let source = "kernel void k(global size_t *p) { *p = get_global_offset(0); }";
        let folder = Folder::with(&[("k.cl", source)]);
        let assembly = folder.wavelog(&["compile", "k.cl", "--cpu=gfx942", "--", version]).exits(0);
        let is_read = assembly.contains(&format!("], {offset}\n"))
            || offset == "0x8" && assembly.contains("s_load_dwordx4");
        assert!(is_read && !assembly.contains("__clang_ocl"), "{assembly}");
    }
    let assembly = wavelog(&["compile", &case("global-offset.cl"), "--cpu=gfx942"]).exits(0);
    assert!(assembly.contains("], 0x30\n"), "{assembly}");

    let folder = Folder::with(&[("k.cl", "kernel void k(global float *p) { *p = exp(*p); }")]);
    let error = folder.wavelog(&["compile", "k.cl", "--cpu=gfx942", "--", "-nogpulib"]).error();
    assert!(
        error.contains("built-ins: exp") && error.contains("--rocm-device-lib-path"),
        "{error}"
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn no_fallback_never_returns_a_kernel_that_would_be_launched_wrongly() {
    let run = wavelog(&["compile", &case("no-fallback.ll"), "--cpu=gfx1100", "--no-fallback"]);
    assert!(run.exits(0).contains("USER_SGPR: 13"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_budget_holds_figures_that_are_formulas_and_none_that_is_unknown() {
    let input = case("zero-vgprs.ll");
    let run = wavelog(&["compare", &input, &input, "--cpu=gfx1201", "--max-vgprs=8"]);
    assert!(run.status == 1 && run.stderr.contains("has 35 VGPRs"), "{run:?}");

    let assembly = tool("llc-22", &["-mcpu=gfx1201", &input, "-o=-"]);
    let folder = Folder::with(&[("k.s", &assembly.replace(".set amdgpu.max_num_vgpr", "; "))]);
    let error = folder.wavelog(&["compare", "k.s", "k.s", "--max-vgprs=8"]).error();
    assert!(error.contains("cannot read the registers"), "{error}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn ir_need_not_be_utf8_and_an_extension_may_be_in_capitals() {
    let folder = Folder::with(&[]);
    let ir = fs::read(case("mir-too-early.ll")).unwrap();
    fs::write(folder.path("K.LL"), [b"; caf\xe9\n", &ir[..]].concat()).unwrap();
    folder.wavelog(&["compile", "K.LL", "-oK.HSACO"]).exits(0);
    folder.wavelog(&["compile", &case("mir-too-early.ll"), "-ok.hsaco"]).exits(0);
    assert_eq!(
        fs::read(folder.path("K.HSACO")).unwrap(),
        fs::read(folder.path("k.hsaco")).unwrap()
    );
}

#[test]
fn a_result_that_verify_cannot_decide_is_not_written() {
    let mir = fs::read_to_string(case("undecided.mir")).unwrap();
    let folder = Folder::with(&[("x.mir", &mir)]);
    let rules = case("undecided.rules");
    let flags = ["--cpu=gfx900", "--rules", &rules, "--passes=oops", "--verify", "-ox.mir"];
    folder.wavelog(&[&["run", "x.mir"], &flags[..]].concat()).exits(3);
    assert_eq!(folder.read("x.mir"), mir);
}

#[test]
fn a_class_that_only_a_use_named_is_still_spelled() {
    let run = wavelog(&["run", &case("class-only-on-use.mir"), "--cpu=gfx900", "--verify"]);
    let output = run.exits(0);
    assert!(output.contains("GLOBAL_STORE_DWORDX2") && output.contains("%b:vgpr_32"), "{output}");
}

#[test]
fn a_print_after_dump_is_named_as_such() {
    let dump = "# Machine code for function k: IsSSA\nFunction Live Ins: $vgpr0 in %0\n\nbb.0:\n";
    let folder = Folder::with(&[("k.txt", dump)]);
    for command in ["run", "compile"] {
        let error = folder.wavelog(&[command, "k.txt", "--cpu=gfx942"]).error();
        assert!(error.contains("-print-after dump") && error.contains("-stop-after"), "{error}");
    }
}
