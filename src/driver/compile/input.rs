//! A kernel as its author has it, made ready for llc.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use wavelog_grammar::Diagnostic;

use super::Draft;
use super::resumption::{check_losses, padded_user_sgprs, resume_point, with_dynamic_lds_marked};
use crate::driver::assembly::Assembly;
use crate::driver::llvm::{Llc, Point, Toolchain};
use crate::isa::Target;
use crate::mir::{Function, IrModule, Module, check_line_ends};

#[derive(Debug)]
pub struct Input {
    /// What messages call the file.
    pub name: String,
    /// IR or MIR, as llc gets it. IR need not be UTF-8.
    pub bytes: Vec<u8>,
    pub point: Point,
    /// The IR, for reading only. It is empty for MIR, where it is too late to change.
    pub ir: IrModule,
    pub llc: Llc,
    pub warnings: Vec<Diagnostic>,
    /// The bytes of LDS that each kernel's launch adds.
    pub dynamic_lds: u32,
    /// For MIR, each kernel whose count of user SGPRs llc would get wrong, with the right one.
    pub user_sgprs: Vec<(String, u32)>,
}

fn too_new(name: &str) -> Diagnostic {
    Diagnostic::error(format!("{name} is from a later LLVM than 22, and llc 22 cannot read it"))
        .help("for Triton, `wavelog.triton.enable()` works with its own LLVM: see docs/triton.md")
}

pub fn no_cpu(name: &str) -> Diagnostic {
    Diagnostic::error(format!("{name} names no CPU"))
        .help("name one with --cpu, such as `--cpu gfx942`")
}

/// The value of a string attribute on a line of IR, and the attribute as it is spelled.
fn attribute<'a>(line: &'a [u8], key: &str) -> Option<(&'a str, String)> {
    let (_, rest) = line.split_once_str(&format!("\"{key}\"=\""))?;
    let value = rest.split_once_str("\"")?.0.to_str().ok()?;
    Some((value, format!("\"{key}\"=\"{value}\"")))
}

/// llc obeys a function's attributes before its own options, so they must name the new CPU.
fn retarget(ir: &[u8], cpu: &str) -> Result<Vec<u8>, String> {
    let mut result = Vec::with_capacity(ir.len());
    for line in ir.lines_with_terminator() {
        let is_comment = line.trim_ascii_start().starts_with(b";");
        let own = attribute(line, "target-cpu").filter(|it| !it.0.is_empty() && !is_comment);
        let Some((own, old_cpu)) = own.filter(|it| it.0 != cpu) else {
            result.extend(line);
            continue;
        };
        let (features, old_features) = attribute(line, "target-features").unwrap_or_default();
        let mut new = format!("\"target-cpu\"=\"{cpu}\"");
        let features = Target::carry_features(own, features, cpu)?;
        if !features.is_empty() {
            new += &format!(" \"target-features\"=\"{features}\"");
        }
        result.extend(line.replace(old_features, "").replace(old_cpu, new));
    }
    Ok(result)
}

impl Input {
    /// `cpu` takes the place of the functions' `target-cpu`.
    pub fn of_ir(
        name: &str,
        bytes: &[u8],
        cpu: Option<&str>,
        tools: Toolchain,
    ) -> Result<Input, Diagnostic> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let ir = IrModule::read(&bytes.to_str_lossy());
        check_line_ends(ir.text())?;
        if ir.is_newer() {
            return Err(too_new(name));
        }
        if let Some((other, _)) = ir.triple().filter(|it| !it.0.starts_with("amdgcn")) {
            return Err(Diagnostic::error(format!("{name} is for another target, `{other}`"))
                .help("wavelog compiles only for amdgcn"));
        }
        let functions = ir.functions();
        let own: BTreeSet<&str> =
            functions.iter().filter_map(|it| it.attribute("target-cpu")).collect();
        let own: Vec<&str> = own.into_iter().filter(|cpu| !cpu.is_empty()).collect();
        let cpu = match (cpu, &own[..]) {
            (Some(cpu), _) | (None, &[cpu]) => cpu,
            (None, []) if functions.is_empty() => {
                let error = format!("{name} is not LLVM IR that defines a function");
                return Err(Diagnostic::error(error));
            }
            (None, []) => return Err(no_cpu(name)),
            (None, several) => {
                let error = format!("{name} names several CPUs: {}", several.join(", "));
                return Err(Diagnostic::error(error).help("choose one with --cpu"));
            }
        };
        let target = Target::new(cpu, "").map_err(Diagnostic::error)?;
        let bytes = retarget(bytes, target.cpu()).map_err(|why| {
            Diagnostic::error(format!("{name} cannot be compiled for {cpu}: {why}"))
                .help(format!("make the IR again, for {cpu}"))
        })?;
        let others = own.iter().filter(|own| !is_same_cpu(own, &target));
        let warning = |other| format!("{name} was made for {other}, and is compiled for {cpu}");
        Ok(Input {
            name: name.to_owned(),
            point: Point::Ir,
            llc: Llc::new(tools, cpu, ir.triple().is_some()),
            warnings: others.map(warning).map(Diagnostic::warning).collect(),
            ir: IrModule::read(&bytes.to_str_lossy()),
            bytes,
            dynamic_lds: 0,
            user_sgprs: Vec::new(),
        })
    }

    /// `stopped` is where the user says that llc stopped.
    pub fn of_mir(
        name: &str,
        module: &Module,
        stopped: Option<Point>,
        cpu: Option<&str>,
        tools: Toolchain,
    ) -> Result<Input, Diagnostic> {
        let Some(first) = module.functions.first() else {
            return Err(Diagnostic::error(format!("{name} holds no machine function")));
        };
        if !module.functions.iter().all(Function::cpu_is_named) {
            return Err(no_cpu(name));
        }
        if first.ir_module().is_newer() {
            return Err(too_new(name));
        }
        check_losses(name, module, first.ir_module())?;
        let cpu = cpu.unwrap_or(first.target().cpu());
        let own = module.functions.iter().filter_map(|function| function.attribute("target-cpu"));
        if let Some(own) =
            own.filter(|it| !it.is_empty()).find(|it| !is_same_cpu(it, first.target()))
        {
            let error = format!("the instructions of {name} were selected for {own}, not {cpu}");
            return Err(Diagnostic::error(error).help("compile the IR instead"));
        }
        let point = resume_point(name, module, stopped)?;
        let llc = Llc::new(tools, cpu, first.ir_module().triple().is_some());

        let mut repaired = module.clone();
        repaired.repair_for_llc();
        let widened = repaired.widen_fences();
        let mut text = repaired.print().trim_start_matches('\u{feff}').replace("\r\n", "\n");
        text = with_dynamic_lds_marked(&text, module);
        if point == Point::Selected {
            // No sign tells whether the passes just before this point have run, and running them
            // again changes nothing.
            let legal =
                llc.run(text.as_bytes(), Point::Raw, point).map_err(|it| named(name, it))?;
            text = Draft::read(&legal, point, 0)?.text.to_string();
        }
        let warning = |function| {
            Diagnostic::warning(format!("the fences of {function} now cover every address space"))
                .help("compile the IR instead, since llc cannot read `mmra` in MIR")
        };
        Ok(Input {
            name: name.to_owned(),
            bytes: text.into_bytes(),
            point,
            ir: IrModule::default(),
            llc,
            warnings: widened.iter().map(warning).collect(),
            dynamic_lds: 0,
            user_sgprs: padded_user_sgprs(module),
        })
    }

    pub fn with_dynamic_lds(self, dynamic_lds: u32) -> Input {
        Input { dynamic_lds, ..self }
    }

    /// IR, as plain llc has it at `point`.
    pub fn draft(&self, point: Point) -> Result<Draft, Diagnostic> {
        Draft::read(&self.llc.run(&self.bytes, self.point, point)?, point, self.dynamic_lds)
    }

    /// Reads assembly that llc made of it, and tells that how its kernels are launched.
    pub fn launch(&self, text: String) -> Result<Assembly, Diagnostic> {
        let assembly = Assembly::read(text)?;
        if self.point == Point::Ir {
            return Ok(assembly.launched(&self.ir, self.dynamic_lds));
        }
        let ir = IrModule::read(&self.bytes.to_str_lossy());
        Ok(assembly.with_user_sgprs(&self.user_sgprs)?.launched(&ir, self.dynamic_lds))
    }

    /// What `llc -O3` makes of it by itself, and the warnings.
    pub fn compile_plainly(&self) -> Result<(Assembly, Vec<Diagnostic>), Diagnostic> {
        let (text, said) = self.llc.finish(&self.bytes, self.point).map_err(|it| self.named(it))?;
        Ok((self.launch(text)?, self.warnings_with(&said)))
    }

    /// Its own warnings, and one for each line that llc said.
    pub fn warnings_with(&self, said: &str) -> Vec<Diagnostic> {
        let said = said.lines().filter(|line| !line.trim().is_empty());
        let warning = |line: &str| {
            format!("llc: {}", line.trim_start_matches("warning: ").replace("<stdin>", &self.name))
        };
        self.warnings.iter().cloned().chain(said.map(warning).map(Diagnostic::warning)).collect()
    }

    /// An error of llc's, with the file's name in it.
    pub fn named(&self, error: Diagnostic) -> Diagnostic {
        // Later versions spell floats so.
        if error.notes.iter().any(|note| note.contains(" f0x")) {
            return too_new(&self.name);
        }
        named(&self.name, error)
    }
}

fn is_same_cpu(name: &str, target: &Target) -> bool {
    Target::new(name, "").is_ok_and(|named| named.cpu() == target.cpu())
}

/// llc reads a pipe, and so does not know the file's name.
fn named(name: &str, mut error: Diagnostic) -> Diagnostic {
    error.notes.iter_mut().for_each(|note| *note = note.replace("<stdin>", name));
    error
}
