//! What it takes to compile C++ against this LLVM.

use std::path::PathBuf;

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::toolchain::{VERSION, locate};

/// One of the newest headers that the plug-in includes.
const HEADER: &str = "llvm/Plugins/PassPlugin.h";

impl Toolchain {
    /// The flags that find its headers and match its ABI.
    pub fn header_flags(&self) -> Result<Vec<String>, Diagnostic> {
        let ask = |question| self.text("llvm-config", [question], b"");
        let version = ask("--version")?;
        if version.split('.').next() != Some(VERSION) {
            let error = format!("llvm-config is LLVM {}, and not {VERSION}", version.trim());
            return Err(Diagnostic::error(error).help(format!("install llvm-{VERSION}-dev")));
        }
        let header = PathBuf::from(ask("--includedir")?.trim()).join(HEADER);
        if !header.is_file() {
            let error =
                format!("the plug-in needs LLVM's headers: {} is missing", header.display());
            let help = format!("install them (`apt install llvm-{VERSION}-dev`)");
            return Err(Diagnostic::error(error).help(help));
        }
        Ok(ask("--cxxflags")?.split_whitespace().map(str::to_owned).collect())
    }

    /// `CXX`, or else the usual C++ compiler.
    pub fn cxx(&self) -> Result<PathBuf, Diagnostic> {
        let names = match std::env::var("CXX") {
            Ok(name) if !name.is_empty() => vec![name],
            _ => vec!["c++".to_owned(), "g++".to_owned(), format!("clang++-{VERSION}")],
        };
        names.iter().find_map(|name| locate(name.as_ref())).ok_or_else(|| {
            let error =
                format!("the plug-in needs a C++ compiler: cannot find {}", names.join(" or "));
            Diagnostic::error(error).help("install one (`apt install g++`), or name it in CXX")
        })
    }
}
