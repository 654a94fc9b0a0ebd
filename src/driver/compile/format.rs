//! The kinds of file that `compile` and its kin take.

use std::path::Path;

use crate::driver::llvm::is_offload_bundle;
use crate::mir::DUMP_HEADING;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Mir,
    Ir,
    Bitcode,
    OpenCl,
    Assembly,
    /// An object, or a code object.
    Object,
}

impl Format {
    pub fn is_finished(self) -> bool {
        matches!(self, Format::Assembly | Format::Object)
    }

    pub fn of_extension(path: &Path) -> Option<Format> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "mir" => Some(Format::Mir),
            "ll" | "llir" => Some(Format::Ir),
            "bc" => Some(Format::Bitcode),
            "cl" => Some(Format::OpenCl),
            "s" | "amdgcn" => Some(Format::Assembly),
            "o" | "co" | "hsaco" => Some(Format::Object),
            _ => None,
        }
    }

    /// Goes by the content where the name does not tell.
    pub fn of(path: &Path, content: &[u8]) -> Format {
        let has_line = |start: &[u8]| {
            content.split(|&byte| byte == b'\n').any(|it| it.trim_ascii_start().starts_with(start))
        };
        match Format::of_extension(path) {
            _ if content.starts_with(b"BC\xc0\xde") => Format::Bitcode,
            _ if content.starts_with(b"\x7fELF") || is_offload_bundle(content) => Format::Object,
            Some(format) => format,
            None if has_line(b".amdgcn_target") => Format::Assembly,
            None if has_line(b"body:") && has_line(b"name:") => Format::Mir,
            None if has_line(DUMP_HEADING.as_bytes()) => Format::Mir,
            None if !has_line(b"define ") && (has_line(b"__kernel") || has_line(b"kernel ")) => {
                Format::OpenCl
            }
            None => Format::Ir,
        }
    }
}
