//! Reads assembly, objects and code objects into the model, through LLVM's own tools.

use std::path::Path;

use wavelog_grammar::{Diagnostic, SourceId};

use super::compile::no_cpu;
use super::llvm::{Encoding, Toolchain};
use crate::isa::Target;
use crate::mir::{AssemblySource, Module, check_line_ends};

/// One file of finished code.
pub struct Reader<'a> {
    pub tools: &'a Toolchain,
    /// What errors call it.
    pub name: &'a str,
    pub id: SourceId,
    /// The CPU of a file that names none.
    pub cpu: Option<&'a str>,
    /// Where `.include` looks.
    pub folder: Option<&'a Path>,
}

impl Reader<'_> {
    pub fn assembly(&self, text: &str) -> Result<Module, Diagnostic> {
        check_line_ends(text)?;
        let source = AssemblySource::new(text, self.id);
        self.assemble(&source, &source.for_assembler())
    }

    /// The module's source is the disassembly.
    pub fn object(&self, bytes: &[u8]) -> Result<Module, Diagnostic> {
        let object = self.tools.disassemble_object(bytes).map_err(|error| self.named(error))?;
        let source = AssemblySource::new(&[&*object.code, &object.descriptors].concat(), self.id);
        self.assemble(&source, &AssemblySource::new(&object.code, self.id).for_assembler())
    }

    fn assemble(&self, source: &AssemblySource, text: &str) -> Result<Module, Diagnostic> {
        let target_id =
            source.target_id.as_deref().or(self.cpu).ok_or_else(|| no_cpu(self.name))?;
        let target = |id, features| Target::new(id, features).map_err(Diagnostic::error);
        let own = target(target_id, "")?;
        if let Some(given) = self.cpu
            && target(given, "")?.cpu() != own.cpu()
        {
            let error = format!("{} is code for {}, not for {given}", self.name, own.cpu());
            return Err(Diagnostic::error(error).help("leave out --cpu"));
        }
        let encoding = Encoding {
            triple: "amdgcn-amd-amdhsa".to_owned(),
            target_id: target_id.to_owned(),
            wave64: source.is_wave64() && own.generation() >= 10,
        };
        let shown = self.tools.show_instructions(&encoding, text, self.folder);
        let (printed, features) = shown.map_err(|error| self.named(error))?;
        Module::read_finished(source, &printed, &target(target_id, &features)?)
            .map_err(|error| self.named(error))
    }

    fn named(&self, mut error: Diagnostic) -> Diagnostic {
        error.message = format!("cannot read {}: {}", self.name, error.message);
        error.notes.iter_mut().for_each(|note| *note = note.replace("<stdin>", self.name));
        error
    }
}
