//! Small functions for the tests of passes, and what is checked of every result.

use std::process::Command;

use crate::{Folder, Run};

/// One function of a MIR file. Its first line of code is line 8 of a file that starts with it.
pub fn function(name: &str, body: &str) -> String {
    let lines: String = body.lines().map(|line| format!("  {}\n", line.trim())).collect();
    let info = "machineFunctionInfo:\n  scratchRSrcReg: '$sgpr96_sgpr97_sgpr98_sgpr99'\n  stackPtrOffsetReg: '$sgpr32'";
    format!("---\nname: {name}\ntracksRegLiveness: true\n{info}\nbody: |\n{lines}...\n")
}

/// Runs a subcommand on a file `in.mir` that holds `text`.
pub fn on(subcommand: &str, cpu: &str, text: &str, arguments: &[&str]) -> Run {
    let all = [&[subcommand, "in.mir", "--cpu", cpu], arguments].concat();
    Folder::with(&[("in.mir", text)]).wavelog(&all)
}

pub fn verify(cpu: &str, before: &str, after: &str, arguments: &[&str]) -> Run {
    let all = [&["verify", "a.mir", "b.mir", "--cpu", cpu], arguments].concat();
    Folder::with(&[("a.mir", before), ("b.mir", after)]).wavelog(&all)
}

/// A pass's output, which `verify` has found to mean the same.
#[track_caller]
pub fn checked(pass: &str, cpu: &str, text: &str, arguments: &[&str]) -> String {
    let output = on("run", cpu, text, &[&["--passes", pass], arguments].concat()).exits(0);
    let verdict = verify(cpu, text, &output, &[]);
    assert_eq!(verdict.status, 0, "{cpu}: {}{}", verdict.stdout, verdict.stderr);
    output
}

/// The lines from the first block on, without indentation or blank lines.
pub fn code(text: &str) -> String {
    let lines = text.lines().map(str::trim).skip_while(|line| !line.starts_with("bb."));
    lines
        .filter(|line| !line.is_empty() && *line != "...")
        .map(|line| format!("{line}\n"))
        .collect()
}

/// What llc writes for a MIR file with its verifier on, or its complaint.
pub fn llc(cpu: &str, text: &str, flag: &str) -> Result<String, String> {
    let folder = Folder::with(&[("in.mir", text)]);
    let mut command = Command::new("llc-22");
    command.args(["-mtriple=amdgcn-amd-amdhsa", "-O3", "-verify-machineinstrs", flag, "-o", "-"]);
    let output = command.arg(format!("-mcpu={cpu}")).arg(folder.path("in.mir")).output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
pub fn llc_accepts(cpu: &str, text: &str, flag: &str) -> String {
    llc(cpu, text, flag).unwrap_or_else(|complaint| panic!("{cpu}: {complaint}"))
}
