//! A kernel as its author has it, made ready for llc.

use wavelog_grammar::Diagnostic;

use super::Draft;
use super::resumption::{
    check_losses, check_stacks, has_dynamic_lds, is_from_older_llvm, misplaced, point_of,
};
use crate::driver::assembly::Assembly;
use crate::driver::llvm::{Llc, Point, Toolchain};
use crate::isa::{PhysReg, Target};
use crate::mir::{Function, Module, check_line_ends};

#[derive(Clone, Debug)]
pub struct Input {
    /// What messages call the file.
    pub name: String,
    /// IR or MIR.
    pub text: String,
    pub point: Point,
    pub llc: Llc,
    pub warnings: Vec<Diagnostic>,
    /// For MIR, each kernel whose count of user SGPRs llc would get wrong, with the right one.
    user_sgprs: Vec<(String, u32)>,
}

pub fn no_cpu(name: &str) -> Diagnostic {
    Diagnostic::error(format!("{name} names no CPU"))
        .help("name one with --cpu, such as `--cpu gfx942`")
}

/// The values of a string attribute, wherever IR text gives it one.
fn attribute_values<'a>(text: &'a str, key: &str) -> Vec<&'a str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(';'));
    let start = format!("\"{key}\"=\"");
    let values = lines.filter_map(|line| line.split_once(&start)?.1.split('"').next());
    let mut values: Vec<_> = values.filter(|value| !value.is_empty()).collect();
    values.sort_unstable();
    values.dedup();
    values
}

impl Input {
    /// `cpu` takes the place of the functions' `target-cpu`.
    pub fn of_ir(
        name: &str,
        text: &str,
        cpu: Option<&str>,
        tools: Toolchain,
    ) -> Result<Input, Diagnostic> {
        let text = text.trim_start_matches('\u{feff}');
        check_line_ends(text)?;
        let triple = text.lines().find(|line| line.trim_start().starts_with("target triple"));
        let triple = triple.and_then(|line| line.split('"').nth(1)).filter(|it| !it.is_empty());
        if let Some(other) = triple.filter(|triple| !triple.starts_with("amdgcn")) {
            return Err(Diagnostic::error(format!("{name} is for another target, `{other}`"))
                .help("wavelog compiles only for amdgcn"));
        }
        let own = attribute_values(text, "target-cpu");
        let cpu = match (cpu, &own[..]) {
            (Some(cpu), _) | (None, &[cpu]) => cpu,
            (None, []) if !text.contains("define") => {
                return Err(Diagnostic::error(format!(
                    "{name} is not LLVM IR that defines a function"
                )));
            }
            (None, []) => return Err(no_cpu(name)),
            (None, several) => {
                let error =
                    Diagnostic::error(format!("{name} names several CPUs: {}", several.join(", ")));
                return Err(error.help("choose one with --cpu"));
            }
        };
        let target = Target::new(cpu, "").map_err(Diagnostic::error)?;

        // llc obeys a function's attributes before its own options.
        let (mut retargeted, mut warnings) = (text.to_owned(), Vec::new());
        for other in own.iter().filter(|&&own| own != target.cpu()) {
            let attribute = |key, value| format!("\"{key}\"=\"{value}\"");
            retargeted = retargeted
                .replace(&attribute("target-cpu", *other), &attribute("target-cpu", target.cpu()));
            if !Target::new(other, "").is_ok_and(|other| other.cpu() == target.cpu()) {
                for features in attribute_values(text, "target-features") {
                    retargeted = retargeted.replace(
                        &attribute("target-features", features),
                        &attribute("target-features", ""),
                    );
                }
                warnings.push(Diagnostic::warning(format!(
                    "{name} was made for {other}, and is compiled for {cpu}"
                )));
            }
        }
        let llc = Llc::new(tools, cpu, triple.is_some());
        Ok(Input {
            name: name.to_owned(),
            text: retargeted,
            point: Point::Ir,
            llc,
            warnings,
            user_sgprs: Vec::new(),
        })
    }

    pub fn of_mir(
        name: &str,
        module: &Module,
        cpu: Option<&str>,
        tools: Toolchain,
    ) -> Result<Input, Diagnostic> {
        let Some(first) = module.functions.first() else {
            return Err(Diagnostic::error(format!("{name} holds no machine function")));
        };
        if !module.functions.iter().all(Function::cpu_is_named) {
            return Err(no_cpu(name));
        }
        if module.functions.iter().any(is_from_older_llvm) {
            let error = Diagnostic::error(format!(
                "{name} is from an LLVM older than 22, and llc 22 cannot read it"
            ));
            return Err(error.help("make it again with llc 22, or compile the IR"));
        }
        let Some(point) = module.functions.iter().filter_map(point_of).max() else {
            return Err(Diagnostic::error(format!(
                "the registers in {name} are already allocated"
            ))
            .help("stop llc earlier, with -stop-before=machine-scheduler"));
        };
        if let Some(sign) = module.functions.iter().find_map(misplaced) {
            let error = Diagnostic::error(format!(
                "{name} was stopped where `compile` cannot resume it: {sign}"
            ));
            return Err(
                error.help("stop llc before finalize-isel, si-load-store-opt or machine-scheduler")
            );
        }
        check_losses(name, module)?;
        check_stacks(module)?;
        let mut mended = module.clone();
        mended.mend();
        let widened = mended.widen_fences();
        let text = mended.print().trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let llc =
            Llc::new(tools, cpu.unwrap_or(first.target().cpu()), text.contains("target triple"));
        let padded = module
            .functions
            .iter()
            .filter_map(|it| Some((it.name().to_owned(), padded_user_sgprs(it)?)));
        let mut warnings = Vec::from_iter(widened.iter().map(|function| {
            Diagnostic::warning(format!("the fences of {function} now cover every address space"))
                .help("compile the IR instead, since llc cannot read `mmra` in MIR")
        }));
        if has_dynamic_lds(module) {
            let warning = Diagnostic::warning(format!(
                "{name} has lost the hidden argument that gives the size of dynamic LDS"
            ));
            warnings.push(warning.help("compile the IR instead, if the kernel reads that size"));
        }
        Ok(Input {
            name: name.to_owned(),
            text,
            point,
            llc,
            warnings,
            user_sgprs: padded.collect(),
        })
    }

    /// IR, taken to `point`; or MIR, as it is.
    pub fn draft(&self, point: Point) -> Result<Draft, Diagnostic> {
        match self.point {
            Point::Ir => Draft::read(&self.llc.run(&self.text, Point::Ir, point)?, point),
            _ => Draft::read(&self.text, self.point),
        }
    }

    /// What `llc -O3` makes of it by itself, and what llc said on the way.
    pub fn compile_plainly(&self) -> Result<(Assembly, Vec<Diagnostic>), Diagnostic> {
        let (text, said) = self.llc.finish(&self.text, self.point).map_err(|it| self.named(it))?;
        let mut assembly = Assembly::read(text)?;
        if !self.user_sgprs.is_empty() {
            assembly = assembly.with_user_sgprs(&self.user_sgprs)?;
        }
        let said = said.lines().filter(|line| !line.trim().is_empty());
        let warning = |line: &str| {
            format!("llc: {}", line.trim_start_matches("warning: ").replace("<stdin>", &self.name))
        };
        Ok((assembly, said.map(warning).map(Diagnostic::warning).collect()))
    }

    /// llc reads a pipe, and so does not know the file's name.
    pub fn named(&self, mut error: Diagnostic) -> Diagnostic {
        error.notes.iter_mut().for_each(|note| *note = note.replace("<stdin>", &self.name));
        error
    }
}

/// Where user SGPRs are padded, their count is the number of the first system SGPR.
fn padded_user_sgprs(function: &Function) -> Option<u32> {
    let info = function.section("machineFunctionInfo")?;
    let system = info.lines().filter(|line| line.trim_start().starts_with("workGroup"));
    let number = |line: &str| PhysReg::by_name(line.split(['$', '\'']).nth(2)?)?.number();
    system
        .filter_map(number)
        .min()
        .filter(|_| function.target().has_feature("user-sgpr-init16-bug"))
}
