//! What `pressure` reports on: the module at each stage that it shows, and llc's result.

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use wavelog_grammar::{Diagnostic, SourceId};

use super::Arguments;
use crate::cli::{Failure, Result, input, llvm, output};
use crate::datalog::RuleSet;
use crate::driver::assembly::Assembly;
use crate::driver::compile::{Format, Input};
use crate::driver::llvm::Point;
use crate::mir::Module;
use crate::pass;
use crate::report::Sources;

/// Line numbers and names for the report. Neither changes the code.
const CLANG_FLAGS: [&str; 2] = ["-gline-tables-only", "-fno-discard-value-names"];

/// The module at one stage of compilation.
pub struct Stage {
    pub title: &'static str,
    /// What to call its MIR.
    pub name: String,
    pub module: Arc<Module>,
}

pub struct Subject {
    pub stages: Vec<Stage>,
    /// The stage that the report is about.
    pub main: usize,
    /// Finished code, if there is any, and the input as llc took it, unless that code was given.
    pub compiled: Option<(Option<Input>, Assembly)>,
}

impl Arguments {
    fn read_assembly(&self, path: &Path, module: &Module) -> Result<Assembly> {
        let assembly = Assembly::read_saved(&input::read_text(path)?)?;
        let Some(first) = module.functions.iter().find(|it| assembly.find(it.name()).is_some())
        else {
            let (code, mir) = (input::name(path), input::name(&self.input));
            return Err(Failure::message(format!("{code} has none of the functions of {mir}")));
        };
        Ok(assembly.launched(first.ir_module(), self.llvm.dynamic_lds))
    }

    /// MIR is reported as it is, with or without llc.
    fn load_mir(&self, text: String, sources: &mut Sources) -> Result<Subject> {
        let (name, cpu) = (input::name(&self.input), self.llvm.cpu.as_deref());
        let mut module = input::parse_mir(&self.input, text, cpu, SourceId::MIR, sources)?;
        module.set_dynamic_lds(self.llvm.dynamic_lds);
        let insists =
            self.advise || self.llvm.tools.llc.is_some() || self.llvm.stopped_before.is_some();
        let stopped = self.llvm.stopped_before;
        let prepare = || {
            let input = Input::of_mir(&name, &module, stopped, cpu, self.llvm.toolchain()?);
            input.map(|it| it.with_dynamic_lds(self.llvm.dynamic_lds))
        };
        let given =
            self.assembly.as_deref().map(|it| self.read_assembly(it, &module)).transpose()?;
        let compiled = match (given.is_none() && (insists || !self.json)).then(prepare) {
            Some(Err(error)) if insists => return Err(error.into()),
            Some(Ok(input)) => match input.compile_plainly() {
                Ok((assembly, _)) => Some((Some(input), assembly)),
                Err(error) if insists => return Err(error.into()),
                Err(error) => {
                    let warning = Diagnostic::warning(format!(
                        "the figures are estimates: {}",
                        error.message
                    ));
                    output::report(sources, &[Diagnostic { notes: error.notes, ..warning }]);
                    None
                }
            },
            _ => given.map(|assembly| (None, assembly)),
        };
        Ok(Subject {
            stages: vec![Stage { title: "as given", name, module: Arc::new(module) }],
            main: 0,
            compiled,
        })
    }

    fn load_finished(&self, content: Vec<u8>, sources: &mut Sources) -> Result<Subject> {
        let name = input::name(&self.input);
        if self.advise {
            let error =
                Diagnostic::error(format!("--advise compiles again, and {name} is finished code"));
            return Err(error.help("give the IR that it was made from").into());
        }
        let module = self.llvm.read_code(&self.input, content, SourceId::MIR, sources)?;
        let stages = vec![Stage { title: "as given", name, module: Arc::new(module) }];
        Ok(Subject { stages, main: 0, compiled: None })
    }

    /// Other input is reported after LLVM's scheduler, which is what its allocator sees.
    pub(super) fn load(&self, sources: &mut Sources) -> Result<Subject> {
        let content = input::read_bytes(&self.input)?;
        if Format::of(&self.input, &content) == Format::Mir {
            return self.load_mir(input::into_text(&self.input, content)?, sources);
        }
        if self.assembly.is_some() {
            return Err(Failure::message("--assembly goes with MIR; llc finishes other input"));
        }
        if Format::of(&self.input, &content).is_finished() {
            return self.load_finished(content, sources);
        }
        let input =
            self.llvm.prepare(&self.input, content, self.llvm.toolchain()?, &CLANG_FLAGS)?;
        output::report(sources, &input.warnings);
        llvm::warn_of_built_ins(&input);
        let _spinner = llvm::progress(format!("compiling {}", input.name), None);
        let both = self.html.is_some();
        let wanted = [
            (both || self.json, Point::Unscheduled, "before scheduling", "unscheduled.mir"),
            (both || !self.json, Point::Scheduled, "after LLVM's scheduler", "scheduled.mir"),
        ];
        let stage = |&(_, point, title, name): &(bool, Point, &'static str, &str)| {
            Ok(Stage { title, name: name.to_owned(), module: input.draft(point)?.module })
        };
        let stages = || {
            wanted
                .par_iter()
                .filter(|it| it.0)
                .map(stage)
                .collect::<std::result::Result<Vec<_>, Diagnostic>>()
        };
        let (plain, stages) = rayon::join(|| input.compile_plainly(), stages);
        let ((assembly, _), stages) = (plain?, stages?);
        Ok(Subject { main: stages.len() - 1, stages, compiled: Some((Some(input), assembly)) })
    }
}

/// `None` for MIR at a stage that the scheduler does not take.
pub fn scheduled_by_wavelog(stage: &Stage, rules: &RuleSet) -> Option<Stage> {
    let _spinner = llvm::progress("scheduling".to_owned(), None);
    let mut module = Module::clone(&stage.module);
    pass::run(&mut module, rules, rules.program.pass("schedule")?, &Default::default()).ok()?;
    // Its instructions remember their lines in the file that they came from.
    Some(Stage {
        title: "after wavelog's scheduler",
        name: stage.name.clone(),
        module: Arc::new(module),
    })
}
