//! The layers of docs/architecture.md, and the means of watching them work.

use walkdir::WalkDir;

use crate::{command, repository, wavelog};

/// A module may import only from the rows above its own.
const LAYERS: [&str; 11] = [
    "isa",
    "mir datalog",
    "cost",
    "check",
    "analysis",
    "rewrite schedule",
    "pass",
    "driver",
    "report",
    "api lsp",
    "cli",
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.split(' ').any(|it| it == module))
}

/// The top-level modules that a file names, as in `crate::mir` and `crate::{mir, pass::run}`.
fn imports(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for rest in text.split("crate::").skip(1) {
        let list = rest.strip_prefix('{').and_then(|list| list.split_once(';'));
        for path in list.map_or(vec![rest], |(list, _)| list.split(',').collect()) {
            found.extend(path.trim().split(|it: char| !it.is_alphanumeric() && it != '_').next());
        }
    }
    found
}

#[test]
fn imports_follow_the_order_of_the_layers() {
    assert_eq!(imports("use crate::{a, b::c};\ncrate::d::e()"), ["a", "b", "d"]);
    let (root, mut wrong) = (repository("src"), Vec::new());
    for entry in WalkDir::new(&root).min_depth(1) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let module = name.split(['/', '.']).next().unwrap();
        if !name.ends_with(".rs") || ["lib", "main"].contains(&module) {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for other in imports(&std::fs::read_to_string(&path).unwrap()) {
            if other != module && layer(other).is_some_and(|it| it >= own) {
                wrong.push(format!("{name} imports {other}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_log_shows_the_modules_that_are_named() {
    let run = |filter| {
        let arguments = ["run", "tests/fixtures/loop.mir", "--cpu=gfx900", "--passes=schedule"];
        let output =
            command(repository("").as_ref(), &arguments).env("WAVELOG_LOG", filter).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert!(run("schedule=debug").contains("wavelog::schedule"));
    assert_eq!(run("driver=debug"), "");
    assert!(run("schedule=loud").contains("cannot read WAVELOG_LOG"));
}

#[test]
fn timings_name_each_step() {
    let run = wavelog(&["run", "examples/loads.mir", "--timings"]);
    assert!(
        ["read MIR", "pass merge", "in all"].iter().all(|it| run.stderr.contains(it)),
        "{run:?}"
    );
}
