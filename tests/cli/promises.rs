//! What programs and rule files may rely on. The lists in tests/promised only ever grow:
//! `UPDATE_EXPECT=1` adds what is new, and nothing excuses a line that no longer holds.

use std::collections::BTreeSet;

use expect_test::expect_file;
use serde_json::Value;

use crate::{Folder, repository, wavelog};

type Lines = BTreeSet<String>;

#[track_caller]
fn holds(list: &str, today: &Lines) {
    let path = repository(&format!("tests/promised/{list}.txt"));
    let promised = std::fs::read_to_string(&path).unwrap();
    let broken: Vec<_> = promised.lines().filter(|line| !today.contains(*line)).collect();
    assert!(broken.is_empty(), "these were promised, and are gone: {broken:#?}");
    expect_file![path].assert_eq(&today.iter().map(|it| it.clone() + "\n").collect::<String>());
}

/// Adds a command, its flags and their values, and the same for the commands below it.
fn add_flags(command: &[&str], lines: &mut Lines) {
    let help = wavelog(&[command, &["--help"]].concat()).exits(0);
    let name = [&["wavelog"], command].concat().join(" ");
    let section = |title| help.lines().skip_while(move |line| *line != title).skip(1);
    let mut last = "";
    for line in section("Options:").take_while(|line| !line.starts_with("Example")) {
        let line = line.trim();
        if let Some((value, _)) = line.strip_prefix("- ").and_then(|it| it.split_once(':')) {
            lines.insert(format!("{name} {last} {value}"));
            continue;
        }
        for flag in line.split_whitespace().take_while(|word| word.starts_with('-')) {
            last = flag.trim_end_matches(',');
            lines.insert(format!("{name} {last}"));
        }
    }
    for below in section("Commands:").map_while(|line| line.split_whitespace().next()) {
        if below != "help" {
            add_flags(&[command, &[below]].concat(), lines);
        }
    }
}

#[test]
fn no_command_or_flag_is_gone() {
    let mut lines = Lines::new();
    add_flags(&[], &mut lines);
    holds("flags", &lines);
}

#[test]
fn no_standard_name_is_gone_or_has_other_columns() {
    let items: Vec<Value> =
        serde_json::from_str(&wavelog(&["rules", "list", "--json"]).exits(0)).unwrap();
    let line = |item: &Value| {
        let text = |key: &str| item[key].as_str().unwrap().to_owned();
        match &*text("kind") {
            // Users can only disable these, so the name is all that they depend on.
            "rule" | "rewrite" | "equality" | "lint" => format!("disable {}", text("name")),
            // A table is a relation to whoever reads or extends it.
            "table" => format!("relation {}", text("signature")),
            kind => format!("{kind} {}", text("signature")),
        }
    };
    holds("names", &items.iter().map(line).collect());
}

fn add_keys(path: &str, value: &Value, lines: &mut Lines) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|it| add_keys(&format!("{path}[]"), it, lines))
        }
        Value::Object(fields) => {
            // Registers are data, even as keys.
            for (key, value) in fields.iter().filter(|(key, _)| !key.starts_with(['%', '$'])) {
                let path = format!("{path}.{key}");
                add_keys(&path, value, lines);
                lines.insert(path);
            }
        }
        _ => {}
    }
}

/// The keys of what each command line prints with `--json`.
fn keys(folder: &Folder, commands: &[&str]) -> Lines {
    std::os::unix::fs::symlink(repository("examples"), folder.path("examples")).unwrap();
    let mut lines = Lines::new();
    for command in commands {
        let words: Vec<&str> = command.split(' ').chain(["--json"]).collect();
        let name = words[..if words[0] == "rules" { 2 } else { 1 }].join(" ");
        let run = folder.wavelog(&words);
        let json = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
        add_keys(&format!("{name}: "), &json, &mut lines);
    }
    lines
}

#[test]
fn no_json_key_is_gone() {
    let text = |path| std::fs::read_to_string(repository(path)).unwrap();
    let folder = Folder::with(&[
        ("moved.mir", &text("examples/loads.mir").replacen(", 4, 0,", ", 64, 0,", 1)),
        ("unknown.rules", "rule a: b(1);"),
        ("failing.rules", &text("examples/forward_stores.rules").replace("expect not", "expect")),
    ]);
    let commands = [
        "pressure examples/loads.mir",
        "query examples/loads.mir live_in",
        "explain examples/loads.mir live_in(_,_,_)",
        "explain examples/loads.mir edge(bb.0,bb.0)",
        "explain examples/loads.mir --lines 13,16",
        "verify examples/loads.mir examples/loads.mir",
        "verify examples/loads.mir moved.mir",
        "rules check unknown.rules",
        "rules test failing.rules",
        "rules list",
    ];
    holds("json", &keys(&folder, &commands));
}

#[test]
#[ignore = "needs LLVM 22"]
fn no_json_key_is_gone_from_the_commands_that_run_llvm() {
    let commands = [
        "compile examples/tiled_matmul.cl --cpu gfx942 --effort 0 -o out.s",
        "compare out.s out.s --max-vgprs 1",
        "pressure examples/tiled_matmul.cl --cpu gfx942 --advise",
    ];
    holds("json-llvm", &keys(&Folder::with(&[]), &commands));
}

#[test]
fn rule_files_of_every_release_still_pass_their_tests() {
    let mut releases = 0;
    for release in std::fs::read_dir(repository("tests/fixtures/stored")).unwrap() {
        let file = release.unwrap().path().join("syntax.rules");
        let report = wavelog(&["rules", "test", file.to_str().unwrap()]).exits(0);
        assert!(report.contains("ok     test"), "{report}");
        releases += 1;
    }
    assert!(releases > 0);
}

#[test]
fn a_stored_copy_of_a_standard_file_loads_and_one_line_puts_it_in_that_files_place() {
    let copy = repository("tests/fixtures/stored/0.1/merge_images.rules");
    let run = wavelog(&["rules", "check", &copy]);
    assert!(run.status == 0 && run.stderr.contains("`standard merge_images;`"), "{run:?}");
    let upgraded = format!("standard merge_images;\n{}", std::fs::read_to_string(copy).unwrap());
    let run = Folder::with(&[("own.rules", &upgraded)]).wavelog(&["rules", "check", "own.rules"]);
    assert!(run.status == 0 && run.stderr.is_empty(), "{run:?}");
}

#[test]
fn a_users_pass_hides_a_standard_one_and_internal_names_still_load() {
    let rules = "pass merge; lint l in merge: report i \"mine\" :- effect(i), window(i, _, _, _);";
    let arguments =
        ["run", &repository("examples/loads.mir"), "--rules=own.rules", "--passes=merge"];
    let run = Folder::with(&[("own.rules", rules)]).wavelog(&arguments);
    assert!(run.stderr.contains("warning: mine"), "{run:?}");
    assert_eq!(run.exits(0), std::fs::read_to_string(arguments[1]).unwrap());
}
