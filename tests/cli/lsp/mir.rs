//! MIR files in the editor.

use serde_json::json;

use super::{Client, each};
use crate::mir::function;

#[test]
fn mir_has_pressure_liveness_and_explanations() {
    let body = "bb.0:
        liveins: $vgpr0_vgpr1
        %p:vreg_64 = COPY $vgpr0_vgpr1
        %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
        %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, 0, implicit $exec :: (volatile load (s32), addrspace 1)
        S_ENDPGM 0, implicit %a, implicit %b";
    let (name, mut client) = ("k.mir", Client::new(&[], json!({"cpu": "gfx900"})));
    client.open(name, &function("f", body));
    let range =
        json!({"start": client.position(name, "|%a:"), "end": client.position(name, "%b:|")});
    let hints = client.ask(name, "inlayHint", json!({"range": range})).unwrap();
    assert_eq!(each(&hints, "/label"), ["3 VGPR, 0 SGPR", "2 VGPR, 0 SGPR"]);
    assert!(client.at(name, "hover", "%|a:").to_string().contains("`%p`, `%a`"));
    let actions = client.ask(name, "codeAction", json!({"range": range})).unwrap();
    assert_eq!(actions[0]["title"], "Explain whether lines 11 and 12 merge");
    let line = |number| json!({"line": number, "character": 0});
    let whole_line = json!({"range": {"start": line(10), "end": line(11)}});
    let one = client.ask(name, "codeAction", whole_line).unwrap();
    assert_eq!(one[0]["title"], "Explain what rewrites line 11");
    let summary =
        client.request("workspace/executeCommand", actions[0]["command"].clone()).unwrap();
    assert!(summary.as_str().unwrap().contains("line 12 is volatile"), "{summary}");
    assert_eq!(client.diagnostics(name, |all| all.len() == 1)[0]["severity"], 3);
    client.edit(name, "%p:vreg_64", "%p:vreg_63");
    client.diagnostics(name, |all| all.first().is_some_and(|it| it["severity"] == 1));
    client.stop();
}
