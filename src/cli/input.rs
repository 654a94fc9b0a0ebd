//! Reading input files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use wavelog_grammar::SourceId;

use super::{Failure, Result, output};
use crate::isa::Target;
use crate::mir::{Module, ReadOptions};
use crate::report::Sources;

/// Well above the largest real kernel, and far enough below 4 GiB for spans to stay 32 bits wide.
const LARGEST_INPUT: u64 = 1 << 30;

/// What reports call a file.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

/// Reads a file, or standard input for `-`.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let too_large = || io::Error::other("it is larger than the limit of 1 GiB");
    let read = || {
        let mut bytes = Vec::new();
        if path == Path::new("-") {
            io::stdin().take(LARGEST_INPUT + 1).read_to_end(&mut bytes)?;
        } else {
            let file = File::open(path)?;
            let length = Some(file.metadata()?.len()).filter(|&it| it <= LARGEST_INPUT);
            bytes.reserve(length.ok_or_else(too_large)? as usize + 1);
            file.take(LARGEST_INPUT + 1).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > LARGEST_INPUT { Err(too_large()) } else { Ok(bytes) }
    };
    read().map_err(|error| Failure::message(format!("cannot read {}: {error}", name(path))))
}

pub fn read_text(path: &Path) -> Result<String> {
    into_text(path, read_bytes(path)?)
}

/// Names the kinds of file that are most often given in place of text.
pub fn refuse_binary(path: &Path, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let cause = match bytes[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is UTF-16; save it as UTF-8",
        [b'B', b'C', 0xc0, 0xde, ..] => "it is LLVM bitcode, and text is needed",
        [0x7f, b'E', b'L', b'F', ..] => "it is an object file",
        _ => return Ok(bytes),
    };
    Err(Failure::message(format!("cannot read {}: {cause}", name(path))))
}

pub fn into_text(path: &Path, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(refuse_binary(path, bytes)?).map_err(|error| {
        let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + good.iter().filter(|&&byte| byte == b'\n').count();
        Failure::message(format!("cannot read {}: line {line} is not UTF-8", name(path)))
    })
}

/// Reads a MIR file, adds it to `sources` as `id`, and shows its warnings.
pub fn read_mir(
    path: &Path,
    cpu: Option<&str>,
    id: SourceId,
    sources: &mut Sources,
) -> Result<Module> {
    parse_mir(path, read_text(path)?, cpu, id, sources)
}

pub fn parse_mir(
    path: &Path,
    text: String,
    cpu: Option<&str>,
    id: SourceId,
    sources: &mut Sources,
) -> Result<Module> {
    let module = Module::read(&text, &ReadOptions { cpu: cpu.map(str::to_owned), source: id });
    sources.add(
        id,
        name(path),
        module.as_ref().map_or_else(|_| text.into(), |it| it.source().clone()),
    );
    let module = module.map_err(|mut errors| {
        // An error that points nowhere must still say which file it is about.
        let is_flag_wrong = cpu.is_some_and(|cpu| Target::new(cpu, "").is_err());
        for error in errors.iter_mut().filter(|error| error.labels.is_empty() && !is_flag_wrong) {
            error.message = format!("{}: {}", name(path), error.message);
        }
        Failure::new(sources, &errors)
    })?;
    output::report(sources, &module.warnings);
    Ok(module)
}
