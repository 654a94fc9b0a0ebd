//! The programs that read finished assembly: llvm-mca, llvm-mc and lld.

use serde::Deserialize;
use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::llc::target_arguments;

/// What a program must know to read a file of assembly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub triple: String,
    /// The CPU, with its `:xnack+` and the like.
    pub target_id: String,
    pub wave64: bool,
}

impl Encoding {
    fn arguments(&self) -> impl Iterator<Item = String> {
        target_arguments(&self.target_id)
            .chain(self.wave64.then(|| "-mattr=+wavefrontsize64".into()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Simulation {
    code_regions: Vec<Region>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Region {
    timeline_view: Timeline,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Timeline {
    timeline_info: Vec<Issue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issue {
    cycle_issued: u64,
}

impl Toolchain {
    /// The cycle in which llvm-mca issues each instruction.
    pub fn issue_cycles(&self, encoding: &Encoding, code: &[&str]) -> Result<Vec<u64>, Diagnostic> {
        let fixed = "-mtriple=amdgcn-amd-amdhsa -iterations=1 -json -timeline \
            -timeline-max-cycles=0 -instruction-info=false -resource-pressure=false";
        let arguments = fixed.split(' ').map(str::to_owned).chain(encoding.arguments());
        let json = self.run("llvm-mca", arguments, code.join("\n").as_bytes())?.stdout;
        let simulation: Simulation = serde_json::from_slice(&json).map_err(|error| {
            Diagnostic::error(format!("cannot read llvm-mca's report: {error}"))
        })?;
        let issues = simulation.code_regions.iter().flat_map(|it| &it.timeline_view.timeline_info);
        let cycles: Vec<u64> = issues.map(|issue| issue.cycle_issued).collect();
        if cycles.len() != code.len() {
            return Err(Diagnostic::error("llvm-mca did not time every instruction"));
        }
        Ok(cycles)
    }

    pub fn assemble(&self, encoding: &Encoding, assembly: &str) -> Result<Vec<u8>, Diagnostic> {
        let fixed = [format!("-triple={}", encoding.triple), "-filetype=obj".into(), "-o=-".into()];
        let arguments = fixed.into_iter().chain(encoding.arguments());
        // llc quotes a name that is not plain everywhere but here, where llvm-mc needs it too.
        let quote = |line: &str| match line.strip_prefix("\t.amdhsa_kernel ") {
            Some(name) if !name.starts_with('"') => format!("\t.amdhsa_kernel \"{name}\"\n"),
            _ => format!("{line}\n"),
        };
        let assembly: String = assembly.lines().map(quote).collect();
        Ok(self.run("llvm-mc", arguments, assembly.as_bytes())?.stdout)
    }

    /// Makes a code object, which the runtime loads, from an object.
    pub fn link(&self, object: &[u8]) -> Result<Vec<u8>, Diagnostic> {
        let arguments = ["-shared", "--threads=1", "/dev/stdin", "-o", "-"];
        Ok(self.run("ld.lld", arguments, object)?.stdout)
    }
}
