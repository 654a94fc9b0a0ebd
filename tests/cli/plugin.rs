//! The plug-in, inside the real llc, clang and lld.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::compile::handback;
use crate::{Folder, Run, command, repository, run, wavelog};

const CALLS: &str = "tests/fixtures/kernels/calls.cl";
const TILED: &str = "examples/tiled_matmul.cl";

fn plugin() -> String {
    wavelog(&["plugin"]).exits(0).trim_end().to_owned()
}

fn host(program: &str, flags: &str, arguments: &[&str]) -> Run {
    let output =
        Command::new(program).args(arguments).env("WAVELOG_FLAGS", flags).output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn opencl(file: &str, flags: &str, more: &[&str]) -> Run {
    let stand_ins = repository("src/driver/llvm/built_ins.cl");
    let fixed =
        ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-O3", "-nogpulib", "-Werror", "-o-"];
    let input = ["-DWAVELOG_GLOBAL_OFFSETS=5", "-include", &stand_ins, &repository(file)];
    host("clang-22", flags, &[&fixed[..], &input, more].concat())
}

/// The change in time that each remark gives, by the function's name.
fn gains(remarks: &str) -> Vec<(&str, f64)> {
    let gain = |line| {
        let (head, rest) = str::split_once(line, ", time ")?;
        Some((head.rsplit(": ").nth(1)?, rest.split_once('%')?.0.parse().ok()?))
    };
    remarks.lines().filter_map(gain).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_hip_example_gains_through_clang_and_through_lld() {
    let (folder, example) = (Folder::with(&[]), repository("examples/hip"));
    let build = folder.path("build").display().to_string();
    let flag = format!("-DWAVELOG_PLUGIN={}", plugin());
    host("cmake", "", &["-S", &example, "-B", &build, "-DCMAKE_CXX_COMPILER=clang++-22", &flag])
        .exits(0);
    for target in ["filters", "linked"] {
        let run = host("cmake", "", &["--build", &build, "--target", target]);
        assert!(run.status == 0 && !run.stderr.contains("warning"), "{run:?}");
        // lld's remarks go to standard output.
        let remarks = run.stdout + &run.stderr;
        let gains = gains(&remarks);
        assert!(gains.iter().any(|it| it.0.starts_with("convolve<") && it.1 < -2.0), "{remarks}");
        assert!(gains.iter().all(|it| it.1 <= 0.0), "{remarks}");
        assert!(remarks.contains("tone(float): ") && remarks.contains("tone_map(float*): "));
    }
    let symbols = host("llvm-nm-22", "", &[&format!("{build}/filters.hsaco")]).exits(0);
    assert_eq!(symbols.matches(".kd").count(), 3);
}

#[test]
#[ignore = "needs LLVM 22"]
fn with_no_pass_and_in_host_code_no_byte_changes() {
    let load = format!("-fpass-plugin={}", plugin());
    for output in ["-S", "-c"] {
        let with = opencl(CALLS, "--passes none", &["-g", output, &load]);
        assert_eq!(with.stderr, "");
        assert!(with.exits(0) == opencl(CALLS, "", &["-g", output]).exits(0), "{output}");
    }
    let folder = Folder::with(&[("main.c", "int f(int x) { return x * x; }")]);
    let plain = ["-O3", "-S", "-o-", &folder.path("main.c").display().to_string()];
    let with = host("clang-22", "--nonsense", &[&plain[..], &[&load]].concat());
    assert_eq!(with.stderr, "");
    assert_eq!(with.exits(0), host("clang-22", "", &plain).exits(0));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_host_repeats_the_trial_that_won() {
    let load = format!("-load-pass-plugin={}", plugin());
    for (file, debug) in [(TILED, "-g0"), (CALLS, "-g")] {
        let folder =
            Folder::with(&[("k.ll", &opencl(file, "", &["-S", "-emit-llvm", debug]).exits(0))]);
        let path = folder.path("k.ll").display().to_string();
        let flags = ["--no-fallback", "--effort=0", "--dynamic-lds=512"];
        let llc = ["-O3", "-mcpu=gfx942", &path, "-o=-"];
        let ours = host("llc-22", &flags.join(" "), &[&llc[..], &[&load]].concat());
        assert_eq!(ours.stderr, "");
        let ours = ours.exits(0);
        assert!(ours == wavelog(&[&["compile", &path][..], &flags].concat()).exits(0), "{file}");
        assert!(ours != host("llc-22", "", &llc).exits(0), "{file}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_kernel_gains_beside_one_with_a_call_and_debug_information() {
    let both = [TILED, CALLS].map(|it| fs::read_to_string(repository(it)).unwrap()).concat();
    let folder = Folder::with(&[("k.cl", &both)]);
    let run = folder.wavelog(&["compile", "k.cl", "--cpu=gfx942", "--", "-gline-tables-only"]);
    let line = run.stderr.lines().find(|it| it.starts_with("tiled_matmul: ")).unwrap();
    assert!(line.contains("time -"), "{run:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn alias_analysis_keeps_copies_into_lds_in_flight() {
    let run = wavelog(&["compile", &handback("lds-dma-overlap"), "--no-fallback"]);
    assert!(!run.stderr.contains("kept llc's"), "{run:?}");
    let assembly = run.exits(0);
    let copies: Vec<_> = assembly.split("global_load_lds_dword").skip(1).collect();
    assert_eq!(copies.len(), 2);
    for after in copies {
        assert!(after.split("vmcnt(").nth(1).unwrap().starts_with('1'), "{assembly}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_failing_engine_costs_one_warning_and_no_build() {
    let plain = opencl(TILED, "", &["-S"]).exits(0);
    let check = |library: &str, flags: &str, cause: &str| {
        let run = opencl(TILED, flags, &["-S", &format!("-fpass-plugin={library}")]);
        assert!(
            run.stderr.matches("warning").count() == 1 && run.stderr.contains(cause),
            "{run:?}"
        );
        assert!(run.exits(0) == plain, "{cause}");
    };
    check(&plugin(), "--efort 2", "WAVELOG_FLAGS: unexpected argument '--efort'");
    check(&plugin(), "--rules 'no such.rules'", "cannot read no such.rules");

    let folder = Folder::with(&[]);
    let library = folder.path("libwavelog.so").display().to_string();
    fs::copy(plugin(), &library).unwrap();
    check(&library, "", "cannot start");
    // The engine's first line of log kills it, once its trials are under way.
    let engine = env!("CARGO_BIN_EXE_wavelog");
    let script = format!(
        "#!/bin/bash\nWAVELOG_LOG=debug exec '{engine}' \"$@\" 2> >(exec 0<&0; read -r; kill -9 $$)\n"
    );
    fs::write(folder.path("wavelog"), script).unwrap();
    fs::set_permissions(folder.path("wavelog"), fs::Permissions::from_mode(0o755)).unwrap();
    check(&library, "", "its engine ended without an answer");
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_is_missing_for_the_build_is_named_with_its_package() {
    let script = |body: &str| format!("#!/bin/sh\n{body}\n");
    let config = script("[ $1 = --version ] && echo 22.1.8 || echo /nowhere");
    let folder = Folder::with(&[
        ("new/llc", &script("echo LLVM version 22.1.8")),
        ("new/llvm-config", &config),
        ("old/llc", &script("echo LLVM version 19.1.7")),
    ]);
    for name in ["new/llc", "new/llvm-config", "old/llc"] {
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let error = |llc: &str| {
        let mut command = command(&folder.path(""), &["plugin", "--llc", llc]);
        command.env("XDG_CACHE_HOME", folder.path("cache")).env("CXX", "no-such-compiler");
        run(command, "").error()
    };
    assert!(error("old/llc").contains("is LLVM 19.1.7, and wavelog needs LLVM 22"));
    assert!(error("new/llc").contains("apt install llvm-22-dev"));
    assert!(error("llc-22").contains("apt install g++"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn flags_reach_llc() {
    let ir = r#"define float @f(float %a, float %b, float %c) "target-cpu"="gfx942" {
        %product = fmul float %a, %b
        %sum = fadd float %product, %c
        ret float %sum
    }"#;
    let folder = Folder::with(&[("k.ll", ir)]);
    let fuses = |flags: &[&str]| {
        folder.wavelog(&[&["compile", "k.ll"], flags].concat()).exits(0).contains("v_fma")
    };
    assert!(!fuses(&[]) && fuses(&["--fp-contract=fast"]));
    assert!(fuses(&["--llc-flag", "-fp-contract=fast"]));
    let error = |flag| folder.wavelog(&["compile", "k.ll", "--llc-flag", flag]).error();
    assert!(error("-stop-after=greedy").contains("wavelog itself sets"));
    assert!(error("-no-such-flag").contains("Unknown command line argument"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn reports_use_the_names_and_lines_of_the_source() {
    let flags = "-xhip --offload-arch=gfx942 --offload-device-only -nogpuinc -nogpulib -O3 \
        -gline-tables-only -emit-llvm -S -o-";
    let source = repository("examples/hip/filters.cpp");
    let arguments: Vec<&str> = flags.split_whitespace().chain([source.as_str()]).collect();
    let folder = Folder::with(&[("k.ll", &host("clang-22", "", &arguments).exits(0))]);
    let report = folder.wavelog(&["pressure", "k.ll", "--kernel", "convolve"]).exits(0);
    assert_eq!(report.lines().filter(|it| it.starts_with("convolve<")).count(), 2, "{report}");
    assert!(!report.contains("tone_map") && !report.contains("_Z"), "{report}");
    let peak = report.lines().find(|it| it.starts_with("  peak")).unwrap();
    assert!(peak.contains("inlined at") && peak.contains("filters.cpp:"), "{peak}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn optnone_and_data_alone_compile_as_in_llc() {
    let kernel = r#"define amdgpu_kernel void @k(ptr addrspace(1) %p) noinline optnone {
        %next = getelementptr i32, ptr addrspace(1) %p, i32 1
        %a = load i32, ptr addrspace(1) %p
        %b = load i32, ptr addrspace(1) %next
        %sum = add i32 %a, %b
        store i32 %sum, ptr addrspace(1) %p
        ret void
    }"#;
    for ir in [kernel, "@table = addrspace(1) global i32 1"] {
        let folder = Folder::with(&[("k.ll", ir)]);
        let path = folder.path("k.ll").display().to_string();
        let llc = ["-O3", "-mcpu=gfx942", "-mtriple=amdgcn-amd-amdhsa", &path, "-o=-"];
        let ours = wavelog(&["compile", &path, "--cpu=gfx942", "--no-fallback"]).exits(0);
        assert_eq!(ours, host("llc-22", "", &llc).exits(0));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_merged_access_may_point_into_a_struct_of_the_ir() {
    let ir = r#"@a = internal addrspace(3) global [256 x i32] poison
    @b = internal addrspace(3) global [256 x i32] poison
    define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %i) "target-cpu"="gfx900" {
        %in_a = getelementptr i32, ptr addrspace(3) @a, i32 %i
        store i32 1, ptr addrspace(3) %in_a
        %in_b = getelementptr i32, ptr addrspace(3) @b, i32 %i
        store i32 2, ptr addrspace(3) %in_b
        %x = load i32, ptr addrspace(3) @b
        %y = load i32, ptr addrspace(3) getelementptr (i32, ptr addrspace(3) @b, i32 64)
        %sum = add i32 %x, %y
        store i32 %sum, ptr addrspace(1) %p
        ret void
    }"#;
    let folder = Folder::with(&[("k.ll", ir)]);
    let run = folder.wavelog(&["compile", "k.ll", "--no-fallback", "--keep=kept"]);
    assert!(!run.stderr.contains("warning"), "{run:?}");
    let merged = folder.read("kept/merge.out.mir");
    assert!(merged.lines().any(|it| it.contains("DS_READ2") && it.contains(".lds.t")), "{merged}");
}
