//! OpenCL C to LLVM IR.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::toolchain::into_text;
use crate::mir::IrModule;

/// Stands in for the ROCm device libraries on a machine without them.
const BUILT_INS: &str = include_str!("built_ins.cl");
const TWIN: &str = "__clang_ocl_kern_imp_";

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
            let ir = without_twins(&into_text(finished.stdout)?);
            Ok::<_, Diagnostic>((ir, Vec::from_iter(warning)))
        };
        let user_chose = flags.iter().any(|flag| flag.starts_with("--rocm-"));
        match run(&[], "") {
            Err(error) if !user_chose && error.notes.concat().contains("ROCm device library") => {
                let mut versions =
                    flags.iter().filter_map(|flag| flag.strip_prefix("-mcode-object-version="));
                let is_old = versions.next_back() == Some("4");
                let offsets = format!("-DWAVELOG_GLOBAL_OFFSETS={}", if is_old { 0 } else { 5 });
                run(&["-nogpulib", &offsets, "-include", "/dev/stdin"], BUILT_INS)
            }
            result => result,
        }
    }
}

/// clang gives each kernel a twin that other kernels can call. Those that nothing calls go.
fn without_twins(text: &str) -> String {
    let (ir, mut text) = (IrModule::read(text), text.to_owned());
    for twin in ir.functions().iter().rev().filter(|it| it.name.starts_with(TWIN)) {
        let spelled = twin.text.split_once('@').and_then(|(_, rest)| rest.split_once('('));
        let Some((name, _)) = spelled else { continue };
        if ir.text().matches(&format!("@{name}(")).count() == 1 {
            text.replace_range(ir.place(twin.text), "");
        }
    }
    text
}

/// Names the built-ins that a module calls and nothing defines, if there are any.
pub fn missing_built_ins(ir: &IrModule) -> Option<Diagnostic> {
    let is_opencl = ir.metadata("!opencl.ocl.version").is_some();
    let built_in = |name: &String| {
        // OpenCL's are overloaded, and so have mangled names: `_Z3expf`.
        if let (true, Some(mangled)) = (is_opencl, name.strip_prefix("_Z")) {
            let rest = mangled.trim_start_matches(|it: char| it.is_ascii_digit());
            let length = mangled[..mangled.len() - rest.len()].parse().ok()?;
            return Some(rest.get(..length)?.to_owned());
        }
        let is_library = name.starts_with("__ocml_") || name.starts_with("__ockl_");
        let is_reserved = name == "printf" || name.starts_with("__") && !name.starts_with(TWIN);
        (is_library || is_opencl && is_reserved).then(|| name.clone())
    };
    let names: BTreeSet<String> = ir.declarations().iter().filter_map(built_in).collect();
    if names.is_empty() {
        return None;
    }
    let names = Vec::from_iter(names).join(", ");
    Some(Diagnostic::error(format!("nothing defines these built-ins: {names}")).help(
        "they are in the ROCm device libraries; give clang `--rocm-device-lib-path=DIR`, \
             after `--` for an OpenCL input",
    ))
}
