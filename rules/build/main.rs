//! Finds and checks the standard rule files, and compiles their relations to crepe.

mod clauses;
mod programs;

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use wavelog_grammar::rules::{self, Options};
use wavelog_grammar::{SourceId, Sources};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=.");
    let mut files = Vec::new();
    for entry in fs::read_dir(".")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".rules") && !name.starts_with('.') {
            files.push((fs::read_to_string(&name).map(|text| (name, text)))?);
        }
    }
    files.sort();

    let numbered = files.iter().zip(SourceId::FIRST_RULES.0..);
    let parsed = numbered.map(|((_, text), at)| rules::parse(SourceId(at), text));
    let parsed: Vec<_> = parsed.collect();
    let options = Options { standard: files.len(), ..Options::default() };
    // Once with every check, and then as it is loaded: without the tests.
    let checked = rules::check(&parsed, options)
        .and_then(|_| rules::check(&parsed, Options { trusted: files.len(), ..options }));
    let program = checked.map_err(|errors| {
        let mut sources = Sources::default();
        for ((name, text), at) in files.iter().zip(SourceId::FIRST_RULES.0..) {
            sources.add(SourceId(at), format!("rules/{name}"), text.as_str());
        }
        errors.iter().for_each(|error| eprint!("{}", sources.render(error, false)));
        "the standard rules have errors"
    })?;

    let mut list = String::from("&[\n");
    for (name, _) in &files {
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {name:?})");
        writeln!(list, "    ({name:?}, include_str!({path})),")?;
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    fs::write(out.join("files.rs"), list + "]\n")?;
    fs::write(out.join("compiled.rs"), programs::generate(&program))?;
    fs::write(out.join("program.bin"), postcard::to_stdvec(&program)?)?;
    Ok(())
}
