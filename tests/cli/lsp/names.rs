//! What the editor knows of the names in a rule file.

use serde_json::{Value, json};

use super::{Client, FILE, SHIFT, each, editing};

#[test]
fn completion_knows_where_it_is() {
    let mut client = editing(SHIFT);
    let mut offered =
        |marked| each(&client.at(FILE, "completion", marked)["items"], "/label").join(" ") + " ";
    let names = offered("loop_|depth");
    assert!(
        ["amount ", "live_in ", "loop_depth ", "%x "].iter().all(|it| names.contains(it)),
        "{names}"
    );
    assert!(!names.contains("keeps_base"));
    assert!(offered("= V_ADD_U3|2").starts_with("V_ADD_U32_dpp V_ADD_U32_e32 "));
    assert_eq!(offered("(src0: %x, src1: %|x)"), "%d %x i n ");
    assert!(offered("n: I|nt").contains("Inst "));
    assert!(offered("run fu|se").starts_with("fuse-shifts "));
    assert!(offered("rel|ation").contains("rewrite "));
    assert_eq!(client.at(FILE, "completion", "Shifts b|y"), Value::Null);
    client.stop();
}

#[test]
fn a_term_is_offered_opcodes_without_their_encoding() {
    let mut client = editing("pass p; rewrite r in p: V_LSHL_ADD_U3");
    let offered = client.at(FILE, "completion", "ADD_U3|");
    assert_eq!(offered["items"][0]["label"], "V_LSHL_ADD_U32");
    client.stop();
}

#[test]
fn hover_shows_relations_variables_and_opcodes() {
    let mut client = editing(SHIFT);
    for (marked, parts) in [
        ("am|ount(n), ", &["relation amount(n: Int)", "Shifts by so much."][..]),
        ("loop_de|pth", &["loop_depth(block: Block) -> Int", "natural loops"]),
        ("{|n} is", &["n: Int"]),
        ("V_ADD|_U32_e64", &["`clamp`", "`$exec`", "gfx9, gfx10", "vdst = src0 + src1"]),
        ("sr|c1: %x); }", &["`src1` of V_ADD_U32_e64"]),
    ] {
        let text = client.at(FILE, "hover", marked)["contents"]["value"].to_string();
        assert!(parts.iter().all(|part| text.contains(part)), "{marked}: {text}");
    }
    client.stop();
}

#[test]
fn a_standard_definition_is_in_a_file_that_the_editor_can_open() {
    let mut client = editing(SHIFT);
    let place = client.at(FILE, "definition", "loop_de|pth");
    let uri: ls_types::Uri = serde_json::from_value(place["uri"].clone()).unwrap();
    let path = uri.to_file_path().unwrap();
    let line = place["range"]["start"]["line"].as_u64().unwrap() as usize;
    assert!(
        std::fs::read_to_string(&path)
            .unwrap()
            .lines()
            .nth(line)
            .unwrap()
            .contains("builtin loop_depth(")
    );
    let binding = client.at(FILE, "definition", "block_of(|i)");
    assert_eq!(binding["range"]["start"], client.position(FILE, "match |i"));
    client.terminate();
    assert!(!path.exists());
}

#[test]
fn rename_reaches_reasons_and_files_that_are_not_open() {
    let user = "import \"own.rules\";\nrule more: amount(7);";
    let stranger = "table amount(n: Int) { 1; }";
    let mut client = Client::new(
        &[(FILE, SHIFT), ("user.rules", user), ("stranger.rules", stranger)],
        Value::Null,
    );
    client.open(FILE, SHIFT);
    assert_eq!(client.at(FILE, "references", "am|ount(n), ").as_array().unwrap().len(), 4);
    let mut rename = |marked, new| {
        let params = json!({"position": client.position(FILE, marked), "newName": new});
        let changes =
            client.ask(FILE, "rename", params).map_err(|error| error.message)?["changes"].take();
        let count = |name| changes[client.uri(name)].as_array().map_or(0, Vec::len);
        Ok::<_, String>([FILE, "user.rules", "stranger.rules"].map(count))
    };
    assert_eq!(rename("am|ount(n), ", "size"), Ok([3, 1, 0]));
    assert_eq!(rename("where |n", "k"), Ok([4, 0, 0]));
    assert_eq!(rename("src1: %|x", "y"), Ok([3, 0, 0]));
    assert_eq!(rename("run fuse-sh|ifts", "join-up"), Ok([3, 0, 0]));
    assert_eq!(rename("where |n", "i"), Err("`i` is taken".into()));
    assert_eq!(rename("am|ount(n), ", "edge"), Err("`edge` is taken".into()));
    assert_eq!(rename("am|ount(n), ", "abs"), Err("`abs` is taken".into()));
    assert_eq!(rename("where |n", "not"), Err("`not` cannot be a name here".into()));
    assert_eq!(rename("loop_de|pth", "depth"), Err("`loop_depth` is a standard name".into()));
    client.stop();
}

#[test]
fn symbols_and_formatting() {
    let mut client = editing("pub relation  r(n:Int);\nrule a:r(1);");
    assert_eq!(each(&client.ask(FILE, "documentSymbol", json!({})).unwrap(), "/name"), ["r", "a"]);
    let edits = client.ask(FILE, "formatting", json!({})).unwrap();
    assert_eq!(each(&edits, "/newText"), ["pub relation r(n: Int);\nrule a: r(1);\n"]);
    client.stop();
}

#[test]
fn a_byte_order_mark_on_disk_moves_no_edit() {
    let user = "\u{feff}rule more: amount(7); import \"own.rules\";";
    let mut client = Client::new(&[(FILE, SHIFT), ("user.rules", user)], Value::Null);
    client.open(FILE, SHIFT);
    let params = json!({"position": client.position(FILE, "am|ount(n), "), "newName": "size"});
    let changes = client.ask(FILE, "rename", params).unwrap()["changes"].take();
    assert_eq!(changes[client.uri("user.rules")][0]["range"]["start"]["character"], 11);
    let found = client.request("workspace/symbol", json!({"query": "MOR"})).unwrap();
    assert_eq!(each(&found, "/location/uri"), [client.uri("user.rules")]);
    client.stop();
}

#[test]
fn a_signature_marks_the_argument_in_hand() {
    let mut client = editing(SHIFT);
    let mut active = |marked| {
        let help = client.at(FILE, "signatureHelp", marked);
        let (only, at) = (&help["signatures"][0], help["activeParameter"].as_u64().unwrap());
        let [start, end] = [0, 1].map(|it| only["parameters"][at as usize]["label"][it].as_u64());
        only["label"].as_str().unwrap()[start.unwrap() as usize..end.unwrap() as usize].to_owned()
    };
    assert_eq!(active("loop_depth(|block_of"), "block: Block");
    assert_eq!(active("block_of(i|)"), "inst: Inst");
    assert_eq!(active("src1: %|x); }"), "src1");
    client.stop();
}

#[test]
fn tokens_are_coloured_by_their_roles() {
    let mut client = editing("// é\nrule r: p(at) :- S_NOP(imm: 0) else \"😀 {at}\";");
    let tokens = client.tokens(FILE).into_iter().map(|(_, word, kind)| format!("{kind} {word}"));
    assert_eq!(
        tokens.collect::<Vec<_>>().join(", "),
        "comment // é, keyword rule, function r, function p, variable at, macro S_NOP, \
         property imm, number 0, keyword else, string \"😀 {, variable at, string }\""
    );
    client.stop();
}
