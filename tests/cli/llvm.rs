//! What happens when llc is missing, wrong, failing or hung. A shell script plays llc.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use expect_test::expect;

use crate::compile::tool;
use crate::{Folder, command, wavelog};

const KERNEL: &str = "define amdgpu_kernel void @k() \"target-cpu\"=\"gfx942\" { ret void }\n";
pub const COMPILE: [&str; 5] = ["compile", "k.ll", "--llc=./llc", "-ok.s", "--jobs=1"];
/// Leaves a child of its own running, as a wrapper script would.
const HANG: &str = "sleep 300 & echo $! > starting; mv starting pid; wait";

/// The version of the real llc, whose plug-in is then built and need not be again.
fn installed() -> String {
    wavelog(&["plugin"]).exits(0);
    tool("llvm-config-22", &["--version"]).trim().to_owned()
}

pub fn with_llc(version: &str, script: &str) -> Folder {
    let llc =
        format!("#!/bin/sh\n[ $1 = --version ] && exec echo LLVM version {version}\n{script}\n");
    let folder = Folder::with(&[("k.ll", KERNEL), ("k.s", "old"), ("llc", &llc)]);
    fs::set_permissions(folder.path("llc"), fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

fn wait_until(condition: impl Fn() -> bool) {
    let met = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        condition()
    });
    assert!(met);
}

fn assert_nothing_is_left(folder: &Folder) {
    let status = format!("/proc/{}/stat", folder.read("pid").trim());
    wait_until(|| !fs::read_to_string(&status).is_ok_and(|text| !text.contains(") Z ")));
    assert_eq!(folder.read("k.s"), "old");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 4);
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_failure_names_its_cause() {
    let missing = Folder::with(&[("k.ll", KERNEL)]).wavelog(&COMPILE).error();
    let others = [
        ("19.1.7", ""),
        (&installed(), "echo '<stdin>:1:2: error: no' >&2; exit 1"),
        (&installed(), "kill -SEGV $$"),
    ];
    let others = others.map(|(version, script)| {
        let folder = with_llc(version, script);
        let error = folder.wavelog(&COMPILE).error();
        assert_eq!(folder.read("k.s"), "old");
        error
    });
    expect![[r#"
        error: cannot find ./llc
          help: install LLVM 22 (`apt install llvm-22`), or name its llc with --llc
        error: ./llc is LLVM 19.1.7, and wavelog needs LLVM 22
          help: install LLVM 22 (`apt install llvm-22`), or name its llc with --llc
        error: llc failed (exit status 1)
          note: k.ll:1:2: error: no
        error: llc crashed (signal 11)
    "#]]
    .assert_eq(&(missing + &others.concat()));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_machine_verifiers_complaint_is_quoted_without_its_listing() {
    let script = "seq 100 >&2; echo '*** Bad machine code: no def ***' >&2; exit 1";
    let error = with_llc(&installed(), script).wavelog(&COMPILE).error();
    assert!(error.ends_with("note: *** Bad machine code: no def ***\n"), "{error}");
}

#[test]
fn input_that_llc_could_not_use_is_refused_first() {
    let folder = with_llc("22.1.8", "exit 1");
    let inputs = [
        "target triple = \"x86_64-linux\"\n",
        "define void @f() { ret void }\n",
        "define void @f() \"target-cpu\"=\"gfx9000\" { ret void }\n",
        "define void @f() \"target-cpu\"=\"gfx900\" {}\ndefine void @g() \"target-cpu\"=\"gfx942\" {}\n",
        "",
    ];
    let errors = inputs.map(|text| {
        fs::write(folder.path("k.ll"), text).unwrap();
        folder.wavelog(&COMPILE).error()
    });
    let output = folder.wavelog(&["compile", "k.ll", "-o", "k.exe"]).error();
    expect![[r#"
        error: k.ll is for another target, `x86_64-linux`
          help: wavelog compiles only for amdgcn
        error: k.ll names no CPU
          help: name one with --cpu, such as `--cpu gfx942`
        error: unknown CPU `gfx9000`; did you mean `gfx900`?
        error: k.ll names several CPUs: gfx900, gfx942
          help: choose one with --cpu
        error: k.ll is empty
        error: cannot tell what to write to k.exe
          help: end its name in .s, .o or .hsaco
    "#]]
    .assert_eq(&(errors.concat() + &output));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_hung_llc_is_stopped() {
    let folder = with_llc(&installed(), HANG);
    let error = folder.wavelog(&[&COMPILE[..], &["--timeout=2"]].concat()).error();
    assert!(error.starts_with("error: llc did not finish in 2 s"), "{error}");
    assert_nothing_is_left(&folder);
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_interrupt_leaves_the_old_file_and_no_process() {
    let folder = with_llc(&installed(), HANG);
    let mut wavelog = command(&folder.path(""), &COMPILE).spawn().unwrap();
    wait_until(|| folder.path("pid").exists());
    Command::new("sh").args(["-c", &format!("kill -TERM {}", wavelog.id())]).status().unwrap();
    assert_eq!(wavelog.wait().unwrap().signal(), Some(15));
    assert_nothing_is_left(&folder);
}
