//! The programs that read finished assembly: llvm-mc and lld.

use std::path::Path;

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::llc::target_arguments;
use super::toolchain::into_text;

/// What a program must know to read a file of assembly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub triple: String,
    /// The CPU, with its `:xnack+` and the like.
    pub target_id: String,
    pub wave64: bool,
}

impl Encoding {
    /// The likeliest first. Assembly does not say which features each function was made with, but
    /// text that two choices can both read means the same to both.
    fn choices(&self) -> impl Iterator<Item = String> {
        let is_recent = self.target_id.starts_with("gfx1");
        let sizes = [self.wave64, !self.wave64].into_iter().take(1 + usize::from(is_recent));
        let halves = [None, Some("+real-true16"), Some("-real-true16")].into_iter();
        let halves = halves.take(if is_recent { 3 } else { 1 });
        halves.flat_map(move |halves| {
            sizes.clone().map(move |wave64| {
                let features = wave64.then_some("+wavefrontsize64").into_iter().chain(halves);
                features.collect::<Vec<_>>().join(",")
            })
        })
    }
}

impl Toolchain {
    /// A program's output with the first choice of features that it can read `text` with, and those.
    fn read_assembly(
        &self,
        program: &str,
        fixed: &[&str],
        encoding: &Encoding,
        text: &str,
    ) -> Result<(Vec<u8>, String), Diagnostic> {
        let mut first_error = None;
        for features in encoding.choices() {
            let target =
                target_arguments(&encoding.target_id).chain([format!("-mattr={features}")]);
            let arguments = fixed.iter().map(|&it| it.to_owned()).chain(target);
            match self.run(program, arguments, text.as_bytes()) {
                Ok(finished) => return Ok((finished.stdout, features)),
                Err(error) if error.notes.iter().any(|it| it.contains("<stdin>:")) => {
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(first_error.unwrap_or_else(|| Diagnostic::error(format!("{program} was not run"))))
    }

    /// Each instruction with its line, opcode and operands, and the features that it was read with.
    pub fn show_instructions(
        &self,
        encoding: &Encoding,
        assembly: &str,
        folder: Option<&Path>,
    ) -> Result<(String, String), Diagnostic> {
        let folder = folder.map_or(".".into(), Path::to_string_lossy);
        let fixed = [&format!("-triple={}", encoding.triple), "-g", "-show-inst", "-I", &folder];
        let (printed, features) = self.read_assembly("llvm-mc", &fixed, encoding, assembly)?;
        Ok((into_text(printed)?, features))
    }

    /// Makes a code object, which the runtime loads, from an object.
    pub fn link(&self, object: &[u8]) -> Result<Vec<u8>, Diagnostic> {
        let arguments = ["-shared", "--threads=1", "/dev/stdin", "-o", "-"];
        Ok(self.run("ld.lld", arguments, object)?.stdout)
    }
}
