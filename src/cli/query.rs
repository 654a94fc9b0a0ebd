//! `wavelog query`.

use std::path::PathBuf;

use serde_json::json;
use wavelog_grammar::rules::{self, Fact};
use wavelog_grammar::{Diagnostic, SourceId};

use super::llvm::LlvmOptions;
use super::rules::RuleOptions;
use super::{Failure, Outcome, Result, input, output};
use crate::datalog::RuleSet;
use crate::mir::{Function, Module};
use crate::report::explain::ask;
use crate::report::{Sources, is_called, printable};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wavelog query kernel.mir 'live_in(bb.1, _, _)'")]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A relation's name, or a fact with `_` for the columns to list
    relation: String,
    /// Print a JSON list of rows
    #[arg(long)]
    json: bool,
}

/// The functions that a question is about, and the rules that answer it.
#[derive(clap::Args)]
pub struct Subject {
    /// MIR or finished code (.s, .o, .hsaco), or `-`
    #[arg(value_name = "IN.mir")]
    input: PathBuf,
    /// Look only at the function of this name
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// The CPU [default: the file's target-cpu]
    #[arg(long, value_name = "gfxNNN")]
    cpu: Option<String>,
    #[command(flatten)]
    rules: RuleOptions,
}

impl Subject {
    pub(super) fn load(&self, sources: &mut Sources) -> Result<(Module, RuleSet)> {
        let rules = self.rules.load(sources)?;
        let (options, content) =
            (LlvmOptions::for_cpu(self.cpu.clone()), input::read_bytes(&self.input)?);
        let mut module = options.read_code(&self.input, content, SourceId::MIR, sources)?;
        if let Some(name) = &self.function {
            let names = || module.functions.iter().map(Function::name);
            if !names().any(|it| is_called(it, name)) {
                let mut error = Diagnostic::error(format!("there is no function `{name}`"));
                error.help =
                    rules::suggest(name, names()).map(|it| format!("did you mean `{it}`?"));
                return Err(error.into());
            }
            module.functions.retain(|function| is_called(function.name(), name));
        }
        Ok((module, rules))
    }
}

pub(super) fn read_fact(text: &str, rules: &RuleSet, sources: &mut Sources) -> Result<Fact> {
    sources.add(SourceId::OTHER_MIR, "<fact>", text);
    rules::check_fact(&rules.program, SourceId::OTHER_MIR, text)
        .map_err(|error| Failure::new(sources, &[error]))
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let mut sources = Sources::default();
    let (module, rules) = arguments.subject.load(&mut sources)?;
    let fact = read_fact(&arguments.relation, &rules, &mut sources)?;
    let several = module.functions.len() > 1;
    let answers = ask(&module, &rules, &fact, |explainer, cells| {
        let (name, database) = (explainer.function.name(), explainer.database);
        let mut lines = Vec::from_iter((several && !arguments.json).then(|| format!("// {name}")));
        for row in
            explainer.in_reading_order(fact.relation, database.matching(fact.relation, cells)?)
        {
            lines.push(if arguments.json {
                let mut row = explainer.row_json(fact.relation, row);
                // A column of that name keeps its key.
                let key = if row.contains_key("function") { "@function" } else { "function" };
                row.insert(key.to_owned(), json!(name));
                json!(row).to_string()
            } else {
                printable(&database.show_row(fact.relation, row))
            });
        }
        Ok(lines)
    });
    let lines = answers.map_err(|error| Failure::new(&sources, &[error]))?.concat();
    output::print(match arguments.json {
        true => format!("[{}]\n", lines.join(",")),
        false => lines.iter().flat_map(|line| [line, "\n"]).collect(),
    })?;
    Ok(Outcome::Fine)
}
