//! The language server, driven over its protocol.

mod client;
mod commands;
mod mir;
mod names;

use client::Client;
use serde_json::{Value, json};

use crate::repository;

const FILE: &str = "own.rules";

const SHIFT: &str = r#"pass fuse-shifts;

/// Shifts by so much.
relation amount(n: Int);
rule small: amount(n) :- n in 1..5;

rewrite double in fuse-shifts {
    match i: %d = V_LSHLREV_B32_e64(src0: n, src1: %x);
    where n == 1 else "é😀 {n} is not 1", amount(n), loop_depth(block_of(i)) >= 0;
    emit { %d = V_ADD_U32_e64(src0: %x, src1: %x); }
}

test "doubles" {
    mir """
      bb.0:
        liveins: $vgpr0
        %x:vgpr_32 = COPY $vgpr0
        %d:vgpr_32 = V_LSHLREV_B32_e64 1, %x, implicit $exec
        S_ENDPGM 0, implicit %d
    """;
    run fuse-shifts;
    expect "V_ADD_U32";
}
"#;

fn editing(text: &str) -> Client {
    let mut client = Client::new(&[], Value::Null);
    client.open(FILE, text);
    client
}

fn each<'v>(list: &'v Value, pointer: &str) -> Vec<&'v str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.pointer(pointer).unwrap().as_str().unwrap())
        .collect()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

#[test]
fn an_error_after_text_that_is_not_ascii_is_placed_and_fixed() {
    let mut client = editing(&format!("\u{feff}{}", SHIFT.replace('\n', "\r\n")));
    client.diagnostics(FILE, <[Value]>::is_empty);
    client.edit(FILE, "loop_depth", "loop_dpeth");
    let errors = client.diagnostics(FILE, |all| !all.is_empty());
    let range = client.range(FILE, "loop_dpeth");
    assert_eq!((errors.len(), &errors[0]["range"]), (1, &range));
    let actions = client.ask(FILE, "codeAction", json!({"range": range})).unwrap();
    let edit = json!([{"range": range, "newText": "loop_depth"}]);
    assert_eq!(actions[0]["edit"]["changes"][client.uri(FILE)], edit);
    client.edit(FILE, "loop_dpeth", "loop_depth");
    client.diagnostics(FILE, <[Value]>::is_empty);
    client.stop();
}

#[test]
fn a_half_typed_rule_blinds_nothing_else() {
    let broken = "rule half: amount(k) :- j: V_ADD_U32_e64(src0: %a, \n\
        rule wrong: amount(k) :- entry(k);\n\
        relation odd(n: Int); rule circle: odd(n) :- amount(n), not odd(n); extend odd { k; }\n\
        rule dubious: amount(9) :- effect(e), is(e, \"may_laod\");\n";
    let mut client = editing(&format!("{broken}{SHIFT}"));
    let found = json!(client.diagnostics(FILE, |all| !all.is_empty()));
    let messages = each(&found, "/message").join("\n");
    for part in ["expected an expression", "found a Block", "in a cycle", "unknown property"] {
        assert!(messages.contains(part), "{messages}");
    }
    let offered = client.at(FILE, "completion", "src0: %a, |");
    assert_eq!(each(&offered["items"], "/textEdit/newText"), ["src1: ", "clamp: "]);
    assert!(client.at(FILE, "hover", "block_of(|i)").to_string().contains("i: Inst"));
    let run = json!({"command": "wavelog.test", "arguments": [client.uri(FILE), "\"doubles\""]});
    let summary = client.request("workspace/executeCommand", run).unwrap();
    assert!(summary.as_str().unwrap().contains("passed (without the items that have errors)"));
    client.stop();
}

#[test]
fn every_prefix_of_a_file_is_answered() {
    let mut client = editing("");
    for (end, _) in SHIFT.char_indices().step_by(7) {
        client.open(FILE, &format!("{}§", &SHIFT[..end]));
        client.edit(FILE, "§", "");
        for method in [
            "completion",
            "signatureHelp",
            "hover",
            "definition",
            "documentSymbol",
            "codeLens",
            "semanticTokens/full",
        ] {
            client.ask(FILE, method, json!({"position": {"line": 99, "character": 99}})).unwrap();
        }
    }
    client.stop();
}

#[test]
fn imports_come_from_unsaved_buffers() {
    let mut client = Client::new(&[("lib.rules", "table old(n: Int) { 1; }")], Value::Null);
    client.open(FILE, "import \"lib.rules\";\nrelation r(n: Int);\nrule a: r(n) :- new(n);");
    client.diagnostics(FILE, |all| all.len() == 1);
    client.open("lib.rules", "table new(n: Int) { 1; }\nrule b: r(2);");
    client.diagnostics(FILE, <[Value]>::is_empty);
    client.diagnostics("lib.rules", <[Value]>::is_empty);
    assert_eq!(client.at(FILE, "definition", "li|b.rules")["uri"], client.uri("lib.rules"));
    client.close("lib.rules");
    client.diagnostics(FILE, |all| all.len() == 1);
    client.stop();
}

#[test]
fn an_import_that_changes_on_disk_is_read_again() {
    let mut client = editing("import \"lib.rules\";\nrelation r(n: Int);\nrule a: r(n) :- new(n);");
    client.diagnostics(FILE, |all| json!(all).to_string().contains("cannot read"));
    std::fs::write(client.folder.path("lib.rules"), "table new(n: Int) { 1; }").unwrap();
    client.notify("workspace/didChangeWatchedFiles", json!({"changes": []}));
    client.diagnostics(FILE, <[Value]>::is_empty);
    client.stop();
}

#[test]
fn a_carriage_return_alone_ends_a_line() {
    let mut client = editing("relation r(n: Int);\rrule a: q(1);\r");
    let found = client.diagnostics(FILE, |all| all.len() == 1);
    assert_eq!(found[0]["range"]["start"], json!({"line": 1, "character": 8}));
    client.stop();
}

#[test]
fn copies_of_standard_files_are_checked_together() {
    let memory =
        read("rules/memory.rules") + "rule uses_new: must_keep(i, i, \"\") :- brand_new(i);";
    let mut client = Client::new(&[("waits.rules", &read("rules/waits.rules"))], Value::Null);
    client.open("memory.rules", &memory);
    client.diagnostics("memory.rules", |all| all.len() == 1);
    let more = "relation brand_new(i: Inst); rule is_new: brand_new(i) :- i: S_NOP();";
    client.open("waits.rules", &(read("rules/waits.rules") + more));
    client.diagnostics("memory.rules", <[Value]>::is_empty);
    client.stop();
}

/// The outline judges a name by the tokens around it, and must keep up with the grammar.
#[test]
fn every_name_in_the_standard_rules_is_understood() {
    let (mut client, mut lost) = (Client::new(&[], Value::Null), Vec::new());
    for (name, text) in wavelog_rules::FILES {
        client.open(name, text);
        assert_eq!(client.diagnostics(name, |_| true), [] as [Value; 0]);
        let mut seen = std::collections::BTreeSet::new();
        for (position, word, kind) in client.tokens(name) {
            let method = match &*kind {
                "variable" | "macro" => "hover",
                "function" | "namespace" => "definition",
                _ => continue,
            };
            let is_built_in = ["abs", "popcount", "min", "max", "pair"].contains(&&*word);
            if !is_built_in
                && seen.insert((word.clone(), kind))
                && client.ask(name, method, json!({"position": position})).unwrap().is_null()
            {
                lost.push(format!("{name}:{}: {word}", position["line"]));
            }
        }
        client.close(name);
    }
    assert_eq!(lost, [] as [String; 0]);
    client.stop();
}

#[test]
fn wrong_settings_are_named() {
    let start = json!({"capabilities": {}, "initializationOptions": {"rules": "one.rules"}});
    let error = Client::connect(&[]).request("initialize", start).unwrap_err();
    assert!(error.message.contains("expected a sequence"), "{}", error.message);
}
