//! OpenCL C to LLVM IR.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::toolchain::into_text;

/// Stands in for the ROCm device libraries on a machine without them.
const BUILT_INS: &str = include_str!("built_ins.cl");

impl Toolchain {
    /// Optimised IR, and warnings. `flags` come last, so they override wavelog's own.
    pub fn compile_opencl(
        &self,
        file: &Path,
        cpu: &str,
        flags: &[String],
    ) -> Result<(String, Vec<Diagnostic>), Diagnostic> {
        // A leading dash would make the name an option.
        let dashed = file.as_os_str().as_encoded_bytes().starts_with(b"-");
        let file = if dashed { Path::new(".").join(file) } else { file.to_owned() };
        let cpu = format!("-mcpu={cpu}");
        let fixed =
            ["--target=amdgcn-amd-amdhsa", &cpu, "-xcl", "-O3", "-emit-llvm", "-S", "-o", "-"];
        let run = |more: &[&str], input: &str| {
            let words = fixed.iter().chain(more).copied().chain(flags.iter().map(String::as_str));
            let arguments = words.map(OsStr::new).chain([file.as_os_str()]);
            let finished = self.run("clang", arguments, input.as_bytes())?;
            let said = Some(finished.stderr.trim()).filter(|said| !said.is_empty());
            let warning = said.map(|said| Diagnostic::warning("clang has warnings").note(said));
            Ok::<_, Diagnostic>((into_text(finished.stdout), Vec::from_iter(warning)))
        };
        let user_chose = flags.iter().any(|flag| flag.starts_with("--rocm-"));
        match run(&[], "") {
            Err(error) if !user_chose && error.notes.concat().contains("ROCm device library") => {
                let (ir, mut warnings) = run(&["-nogpulib", "-include", "/dev/stdin"], BUILT_INS)?;
                warnings.extend(missing_built_ins(&ir));
                Ok((ir, warnings))
            }
            result => result,
        }
    }
}

/// Built-ins are overloaded, so those that are left as calls have mangled names.
fn missing_built_ins(ir: &str) -> Option<Diagnostic> {
    let declared = ir.lines().filter(|line| line.starts_with("declare "));
    let name = |line: &'_ str| {
        let mangled = line.split_once("@_Z")?.1;
        let rest = mangled.trim_start_matches(|it: char| it.is_ascii_digit());
        Some(rest.get(..mangled[..mangled.len() - rest.len()].parse().ok()?)?.to_owned())
    };
    let names: BTreeSet<String> = declared.filter_map(name).collect();
    let names = Vec::from_iter(names).join(", ");
    let message =
        format!("without the ROCm device libraries, these stay calls and cost registers: {names}");
    let help = "say where the libraries are: `-- --rocm-device-lib-path=DIR`";
    (!names.is_empty()).then(|| Diagnostic::warning(message).help(help))
}
