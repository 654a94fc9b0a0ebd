//! Keeps a command's outputs off the files that it reads.

use std::path::Path;

use wavelog_grammar::Diagnostic;

use super::Result;
use crate::datalog::RuleSet;

/// Only ordinary files count: opening a pipe to compare it could block.
fn is_same_file(a: &Path, b: &Path) -> bool {
    [a, b].iter().all(|path| path.is_file() && *path != Path::new("-"))
        && same_file::is_same_file(a, b).unwrap_or(false)
}

/// Fails if one of `outputs` is the `input`, or one of the rule files.
pub fn protect(
    input: Option<&Path>,
    rules: &RuleSet,
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let rule_files = rules.sources.iter().map(|file| Path::new(&file.name));
    let read: Vec<_> = rule_files.chain(input).collect();
    for output in outputs {
        if let Some(path) = read.iter().find(|path| is_same_file(path, output.as_ref())) {
            let error = format!("{} is an input, and would be overwritten", path.display());
            let help = format!("write somewhere other than {}", output.as_ref().display());
            return Err(Diagnostic::error(error).help(help).into());
        }
    }
    Ok(())
}
