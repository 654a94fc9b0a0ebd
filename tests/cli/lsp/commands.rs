//! What lenses run.

use serde_json::{Value, json};

use super::{Client, FILE, SHIFT, editing};

#[test]
fn a_lens_shows_a_counterexample_and_runs_again_on_each_edit() {
    let mut client = editing(&SHIFT.replace("src1: %x); }", "src1: 1); }"));
    let lenses = client.ask(FILE, "codeLens", json!({})).unwrap();
    client.request("workspace/executeCommand", lenses[0]["command"].clone()).unwrap();
    let found = client.diagnostics(FILE, |all| all.len() == 1).remove(0);
    assert_eq!(found["severity"], 1);
    assert!(found["message"].as_str().unwrap().contains("V_ADD_U32_e64"), "{found}");
    client.edit(FILE, "src1: 1); }", "src1: %x); }");
    client.diagnostics(FILE, |all| json!(all).to_string().contains("rewrite double passed on"));
    client.stop();
}

#[test]
#[ignore = "needs z3"]
fn a_proof_follows_the_edits() {
    let mut client = editing(SHIFT);
    let lenses = client.ask(FILE, "codeLens", json!({})).unwrap();
    assert_eq!(lenses[1]["command"]["title"], "Prove this rule");
    let summary = client.request("workspace/executeCommand", lenses[1]["command"].clone()).unwrap();
    assert!(summary.as_str().unwrap().starts_with("rewrite double is proved on gfx9"), "{summary}");
    client.edit(FILE, "n == 1", "n <= 2");
    let found = client.diagnostics(FILE, |all| all.iter().any(|it| it["severity"] == 1)).remove(0);
    assert!(found["message"].as_str().unwrap().contains("V_LSHLREV_B32_e64 2, "), "{found}");
    client.stop();
}

#[test]
fn a_missing_solver_is_named() {
    let mut client = Client::new(&[], json!({"solver": "./no-such-solver"}));
    client.open(FILE, SHIFT);
    let prove = json!({"command": "wavelog.prove", "arguments": [client.uri(FILE), "double"]});
    let error = client.request("workspace/executeCommand", prove).unwrap_err();
    assert!(error.message.starts_with("cannot use the solver `./no-such-solver`"), "{error:?}");
    client.stop();
}

#[test]
fn a_cancelled_request_is_answered_once_and_holds_up_nothing() {
    let endless = "table n(x: Int) { 0; } rule up: n(x + 1) :- n(x);
        test \"t\" { mir \"\"\"bb.0:\"\"\"; expect n(-1); }";
    let mut client = editing(endless);
    let run = json!({"command": "wavelog.test", "arguments": [client.uri(FILE), "\"t\""]});
    let id = client.start("workspace/executeCommand", run.clone());
    client.notify("$/cancelRequest", json!({"id": id}));
    assert_eq!(client.response(id).unwrap_err().code, -32800);
    // This ends after the first, whose result would so be the next response.
    assert!(
        client.request("workspace/executeCommand", run).unwrap().to_string().contains("budget")
    );
    assert_eq!(client.request("workspace/unheardOf", json!({})).unwrap_err().code, -32601);
    assert_eq!(client.request("textDocument/hover", json!({})).unwrap_err().code, -32602);
    client.stop();
}

#[test]
fn a_test_follows_the_edits_of_an_import() {
    let mut client = Client::new(&[], Value::Null);
    client.open("lib.rules", "table n(x: Int) { 1; }");
    client.open(FILE, "import \"lib.rules\"; test \"t\" { mir \"\"\"bb.0:\"\"\"; expect n(2); }");
    let lenses = client.ask(FILE, "codeLens", json!({})).unwrap();
    client.request("workspace/executeCommand", lenses[0]["command"].clone()).unwrap();
    client.diagnostics(FILE, |all| json!(all).to_string().contains("a fact is missing"));
    client.edit("lib.rules", "1", "2");
    client.diagnostics(FILE, |all| json!(all).to_string().contains("passed"));
    client.stop();
}
