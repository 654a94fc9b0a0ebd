//! Keeps a command's outputs off the files that it reads.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use wavelog_grammar::Diagnostic;

use super::Result;
use crate::datalog::RuleSet;

/// The same for every path and link to one ordinary file.
fn identity(path: &Path) -> Option<(u64, u64)> {
    let file = fs::metadata(path).ok().filter(|it| it.is_file() && path != Path::new("-"))?;
    Some((file.dev(), file.ino()))
}

/// Fails if one of `outputs` is the `input`, or one of the rule files.
pub fn protect(
    input: Option<&Path>,
    rules: &RuleSet,
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let rule_files = rules.sources.iter().map(|file| Path::new(&file.name));
    let read: Vec<_> = rule_files.chain(input).filter_map(|it| Some((identity(it)?, it))).collect();
    for output in outputs {
        let written = identity(output.as_ref());
        if let Some((_, path)) = read.iter().find(|it| Some(it.0) == written) {
            let error = format!("{} is an input, and would be overwritten", path.display());
            let help = format!("write somewhere other than {}", output.as_ref().display());
            return Err(Diagnostic::error(error).help(help).into());
        }
    }
    Ok(())
}
