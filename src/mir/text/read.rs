//! Reads a whole MIR file.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use wavelog_grammar::mir::{Document, entries, split_documents, unquote};
use wavelog_grammar::{Diagnostic, SourceId, Span};

use super::Text;
use super::lower::lower_body;
use crate::isa::{Opcode, Target};
use crate::mir::{Function, IrModule};

/// Larger files are refused. The largest real kernels are a hundredth of this.
const MAX_BYTES: usize = 1 << 30;
/// Reading stops after this many errors.
pub(super) const MAX_ERRORS: usize = 20;
/// Liveness and printing need no CPU, so a file without one is read as if for this.
const STAND_IN_CPU: &str = "gfx900";
/// How llc starts a function in its debug output, which looks like MIR and is not.
pub const DUMP_HEADING: &str = "# Machine code for function ";

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Takes the place of each function's `target-cpu`.
    pub cpu: Option<String>,
    pub source: SourceId,
}

#[derive(Clone, Debug)]
pub struct Module {
    pub functions: Vec<Function>,
    pub warnings: Vec<Diagnostic>,
    pub(super) source: Arc<str>,
}

impl Module {
    /// Says how many bytes of LDS each launch adds.
    pub fn set_dynamic_lds(&mut self, bytes: u32) {
        self.functions.iter_mut().for_each(|function| function.dynamic_lds = bytes);
    }

    pub fn read(text: &str, options: &ReadOptions) -> Result<Module, Vec<Diagnostic>> {
        let _timed = tracing::info_span!("read", name = "MIR").entered();
        if text.len() > MAX_BYTES {
            return Err(vec![Diagnostic::error("this MIR file is larger than the limit of 1 GiB")]);
        }
        check_line_ends(text).map_err(|error| vec![error])?;
        let mut module =
            Module { functions: Vec::new(), warnings: Vec::new(), source: text.into() };
        let mut ir = Arc::new(IrModule::default());
        let mut errors = Vec::new();
        let documents = split_documents(text);
        if documents.is_empty() {
            return Err(vec![Diagnostic::error("this file holds no MIR: it is empty")]);
        }
        for document in documents {
            match document {
                Document::Ir(range) => {
                    ir = Arc::new(IrModule::index(module.source.clone(), range));
                    check_triple(&ir, options.source).map_err(|error| vec![error])?;
                }
                Document::Function(range) => match module.read_header(range, &ir, options) {
                    Ok(mut function) => {
                        lower_body(&mut function, &mut errors);
                        module.functions.push(function);
                    }
                    Err(error) if errors.contains(&error) => {}
                    Err(error) => errors.push(error),
                },
            }
            if errors.len() >= MAX_ERRORS {
                break;
            }
        }
        if !errors.is_empty() && text.contains(DUMP_HEADING) {
            let error = Diagnostic::error("this is a -print-after dump, which is not MIR");
            return Err(vec![error.help("use -stop-after in place of -print-after")]);
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        module.warn_of_unknown_opcodes();
        Ok(module)
    }

    /// The text of a file with one function, `f`, that has this body.
    pub fn wrap_body(body: &str) -> String {
        let lines: String = body.lines().map(|line| format!("  {line}\n")).collect();
        format!("---\nname: f\ntracksRegLiveness: true\nbody: |\n{lines}...\n")
    }

    /// Reads a bare function body.
    #[cfg(test)]
    pub fn of_body(cpu: &str, body: &str) -> Result<Module, Vec<Diagnostic>> {
        let options = ReadOptions { cpu: Some(cpu.to_owned()), ..ReadOptions::default() };
        Module::read(&Module::wrap_body(body), &options)
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name() == name)
    }

    /// The text that was read.
    pub fn source(&self) -> &Arc<str> {
        &self.source
    }

    /// A function with no blocks yet.
    fn read_header(
        &mut self,
        document: Range<usize>,
        ir: &Arc<IrModule>,
        options: &ReadOptions,
    ) -> Result<Function, Diagnostic> {
        let text = &*self.source;
        let span = |range: &Range<usize>| Span::new(options.source, range.start, range.end);
        let fields = entries(text, document.clone()).map_err(|line| {
            Diagnostic::error("this is not a MIR file")
                .label(span(&line), "expected a field such as `name:` or `body: |`")
                .help("`llc -stop-before=machine-scheduler` makes MIR from LLVM IR")
        })?;
        let field = |key: &str| fields.iter().find(|entry| text[entry.key.clone()] == *key);
        let Some(name) = field("name") else {
            let first = fields.first().map_or(&document, |entry| &entry.key);
            return Err(Diagnostic::error("this function has no `name:`").label(span(first), ""));
        };
        let body = match field("body") {
            Some(body) if text[body.value.clone()].starts_with('|') => body.nested.clone(),
            Some(body)
                if !unquote(&text[body.value.clone()]).is_empty() || !body.nested.is_empty() =>
            {
                let error = Diagnostic::error("a function's body must be a block of lines");
                return Err(error.label(span(&body.key), "write `body: |`"));
            }
            _ => document.end..document.end,
        };
        let (name_span, name) =
            (span(&name.value), unquote(&text[name.value.clone()]).into_owned());
        let (target, cpu_is_named) = self.choose_target(ir, &name, name_span, options)?;
        let mut function = Function::new(name, target);
        (function.cpu_is_named, function.ir) = (cpu_is_named, ir.clone());
        let line_starts = self.functions.first().map(|first| first.text.line_starts.clone());
        function.text = Text {
            source: self.source.clone(),
            line_starts: line_starts.unwrap_or_default(),
            document,
            name: name_span,
            fields,
            body,
            ..Text::default()
        };
        function.read_scalars();
        Ok(function)
    }

    fn choose_target(
        &mut self,
        ir: &IrModule,
        name: &str,
        span: Span,
        options: &ReadOptions,
    ) -> Result<(Target, bool), Diagnostic> {
        let attribute = |key| ir.function(name).and_then(|function| function.attribute(key));
        let features = attribute("target-features").unwrap_or_default();
        let in_triple = ir.cpu_of_triple();
        let own = attribute("target-cpu").filter(|cpu| !cpu.is_empty()).or(in_triple.as_deref());
        let Some(given) = options.cpu.as_deref() else {
            let target = Target::new(own.unwrap_or(STAND_IN_CPU), features);
            let error = |why| Diagnostic::error(why).label(span, "this function names that CPU");
            return Ok((target.map_err(error)?, own.is_some()));
        };
        let target = Target::new(given, features).map_err(Diagnostic::error)?;
        let differs = |own: &&str| Target::new(own, "").is_ok_and(|own| own.cpu() != target.cpu());
        let Some(own) = own.filter(differs) else {
            return Ok((target, true));
        };
        let features = Target::carry_features(own, features, given).map_err(Diagnostic::error)?;
        let warning = Diagnostic::warning(format!("`{name}` is read as code for {given}"));
        self.warnings.push(warning.label(span, format!("its `target-cpu` is {own}")));
        Ok((Target::new(given, &features).map_err(Diagnostic::error)?, true))
    }

    fn warn_of_unknown_opcodes(&mut self) {
        let mut seen = FxHashSet::default();
        for inst in self.functions.iter().flat_map(|function| &function.insts) {
            if let (None, Some(span)) = (inst.opcode, inst.span())
                && seen.insert(inst.name())
            {
                let warning = Diagnostic::warning(match Opcode::by_name(inst.name()) {
                    Some(_) => format!("`{}` has other operands in LLVM 22", inst.name()),
                    None => format!("LLVM 22 has no AMDGPU opcode `{}`", inst.name()),
                })
                .help("is this MIR from another version of LLVM?");
                self.warnings.push(
                    warning.label(span, "it keeps its order with every access and side effect"),
                );
            }
        }
    }
}

/// LLVM reads no text whose lines end as those of classic Mac OS did.
pub fn check_line_ends(text: &str) -> Result<(), Diagnostic> {
    if !text.contains('\n') && text.contains('\r') {
        let error = Diagnostic::error("the lines of this file end in a bare carriage return");
        return Err(error.help("save it with LF or CRLF line ends"));
    }
    Ok(())
}

fn check_triple(ir: &IrModule, source: SourceId) -> Result<(), Diagnostic> {
    match ir.triple() {
        Some((triple, line)) if !triple.starts_with("amdgcn") && !ir.is_newer() => {
            let error = Diagnostic::error(format!("this MIR is for another target, `{triple}`"));
            Err(error.label(Span::new(source, line.start, line.end), "wavelog reads only amdgcn"))
        }
        _ => Ok(()),
    }
}
