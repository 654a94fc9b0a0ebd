//! `pressure`.

use std::process::Command;

use expect_test::expect;
use serde_json::{Value, json};

use crate::{Folder, repository, wavelog, wavelog_with_input};

const CALLS: &str = "tests/fixtures/kernels/calls.cl";
const TILED: [&str; 3] = ["pressure", "examples/tiled_matmul.cl", "--cpu=gfx942"];

/// A sum in a loop, in SSA form. It names no CPU, so the report needs no llc.
const LOOP: &str = "---
name: sum
tracksRegLiveness: true
body: |
  bb.0:
    liveins: $vgpr0_vgpr1
    %0:vreg_64 = COPY $vgpr0_vgpr1
    %1:vgpr_32 = V_MOV_B32_e32 0, implicit $exec
  bb.1:
    %2:vgpr_32 = PHI %1, %bb.0, %5, %bb.1
    %3:vreg_64 = GLOBAL_LOAD_DWORDX2 %0, 0, 0, implicit $exec
    DBG_VALUE %3, $noreg
    %4:vgpr_32 = V_XOR_B32_e32 %3.sub0, %3.sub1, implicit $exec
    %5:vgpr_32 = V_ADD_U32_e32 %2, %4, implicit $exec
    S_CBRANCH_SCC1 %bb.1, implicit undef $scc
  bb.2:
    S_ENDPGM 0, implicit %5
...
";

#[test]
fn json_has_masks_and_a_point_between_instructions() {
    let json = wavelog_with_input(&["pressure", "-", "--json"], LOOP).exits(0);
    let json: Value = serde_json::from_str(&json).unwrap();
    let body = &json["functions"][0]["blocks"][1];
    assert_eq!(
        (&body["live_in"], &body["live_out"]),
        (&json!({"%0": "f"}), &json!({"%0": "f", "%5": "3"}))
    );
    let vgprs: Vec<_> = body["points"].as_array().unwrap().iter().map(|it| &it["vgpr"]).collect();
    assert_eq!(vgprs, [2, 3, 5, 4, 3, 3]);
}

#[test]
fn without_debug_information_values_are_named_by_mir_line() {
    let folder = Folder::with(&[("k.mir", LOOP)]);
    expect![[r#"
        sum: 10 waves of 10 on gfx900 (assumed; see --cpu)
          estimated  5 VGPRs, 4 SGPRs, 0 spills
          pressure   at most 5 VGPRs and 0 SGPRs are live
          next step  none: no more waves fit
          bound      optimal: no order of these instructions needs fewer than 5 VGPRs
          peak       k.mir:11, in a loop, with 5 VGPRs live:
              1  loop-carried
                  1  k.mir:14  %5:vgpr_32 = V_ADD_U32_e32 %2, %4, implicit $exec
              2  live-through
                  2  k.mir:7   %0:vreg_64 = COPY $vgpr0_vgpr1
              2  temporary
                  2  k.mir:11  %3:vreg_64 = GLOBAL_LOAD_DWORDX2 %0, 0, 0, implicit $exec
    "#]]
    .assert_eq(&folder.wavelog(&["pressure", "k.mir"]).exits(0));
    expect![[r#"
        error: k.mir has no function `sun`
          note: it has: sum
    "#]]
    .assert_eq(&folder.wavelog(&["pressure", "k.mir", "--kernel=sun"]).error());
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_readme_shows_todays_report() {
    let report = wavelog(&[&TILED[..], &["--advise"]].concat()).exits(0);
    assert!(report.lines().count() <= 24 && report.lines().all(|it| it.chars().count() <= 100));
    assert!(report.contains("104  examples/tiled_matmul.cl:19  sum[i][j] +="), "{report}");
    assert!(report.contains("128 gets you 4 waves"), "{report}");
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    // What `compile` reaches moves with every tuning of the scheduler.
    for line in report.lines().filter(|line| !line.contains("wavelog compile")) {
        assert!(readme.contains(line), "run tools/refresh-readme; the report is now\n{report}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_limit_is_named_with_its_next_step() {
    let kernel = |name: &str, clobber: &str, attributes: &str| {
        format!(
            "define amdgpu_kernel void @{name}() {attributes} {{\n\
                 call void asm sideeffect \"\", \"~{{{clobber}}}\"()\n ret void\n}}\n"
        )
    };
    let small = r#""amdgpu-flat-work-group-size"="256,256""#;
    let ir = [
        kernel("vgprs", "v69", small),
        kernel("agprs", "a69", small),
        kernel("sgprs", "s90", small),
        kernel("lds", "v0", &format!(r#"{small} "amdgpu-lds-size"="20000""#)),
        kernel("both", "v69", &format!(r#"{small} "amdgpu-lds-size"="20000""#)),
        kernel("group", "v0", r#""amdgpu-flat-work-group-size"="1024,1024""#),
        kernel("asked", "v0", &format!(r#"{small} "amdgpu-waves-per-eu"="2,2""#)),
        kernel("free", "v0", small),
    ];
    let report = |more: &[&str]| {
        let text =
            wavelog_with_input(&[&["pressure", "-", "--cpu=gfx908"], more].concat(), &ir.concat())
                .exits(0);
        let wanted = |line: &&str| line.contains(" on gfx908") || line.contains("next step");
        text.lines().filter(wanted).flat_map(|line| [line, "\n"]).collect::<String>()
    };
    expect![[r#"
        vgprs: 3 waves of 10 on gfx908, limited by VGPRs
          next step  shed 6 VGPRs: 64 gets you 4 waves
        agprs: 3 waves of 10 on gfx908, limited by AGPRs
          next step  shed 6 AGPRs: 64 gets you 4 waves
        sgprs: 7 waves of 10 on gfx908, limited by SGPRs
          next step  shed 15 SGPRs: 80 gets you 8 waves
        lds: 3 waves of 10 on gfx908, limited by LDS
          next step  shed 3616 B of LDS: 16384 gets you 4 waves
        both: 3 waves of 10 on gfx908, limited by VGPRs and LDS
          next step  shed 6 VGPRs and shed 3616 B of LDS: 64 with 16384 gets you 4 waves
        group: 8 waves of 10 on gfx908, limited by amdgpu-flat-work-group-size
          next step  narrow amdgpu-flat-work-group-size: that gets you 10 waves
        asked: 2 waves of 10 on gfx908, limited by amdgpu-waves-per-eu
          next step  raise amdgpu-waves-per-eu: that gets you 10 waves
        free: 10 waves of 10 on gfx908
          next step  none: no more waves fit
        free: 4 waves of 10 on gfx908, limited by LDS
          next step  shed 3584 B of LDS: 12800 gets you 5 waves
    "#]]
    .assert_eq(&(report(&[]) + &report(&["--kernel=free", "--dynamic-lds=16384"])));
}

#[test]
#[ignore = "needs LLVM 22"]
fn advice_names_the_pointer_that_blocks_a_merge() {
    let report =
        wavelog(&["pressure", CALLS, "--cpu=gfx900", "--advise", "--kernel=copies"]).exits(0);
    let line = report.lines().find(|line| line.contains("restrict")).unwrap();
    expect!["restrict on from: 3 memory instructions in place of 9, 10 waves, 5 VGPRs, 0 spills"]
        .assert_eq(line.trim());
}

/// Opens a page in headless Chromium, runs `script` in it, and returns what that returns.
fn in_browser(folder: &Folder, script: &str) -> String {
    let probe =
        format!("<script>document.documentElement.textContent = (() => {{ {script} }})()</script>");
    std::fs::write(folder.path("probe.html"), folder.read("page.html") + &probe).unwrap();
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --window-size=1400,900 --dump-dom";
    let browsers = std::env::var("CHROMIUM")
        .into_iter()
        .chain(["chromium", "chromium-browser", "google-chrome"].map(String::from));
    let open = |browser| {
        let mut command = Command::new(browser);
        command.args(flags.split(' ')).args(is_root.then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", folder.path("profile").display()));
        command.arg(folder.path("probe.html")).output().ok()
    };
    let dom =
        String::from_utf8(browsers.into_iter().find_map(open).expect("Chromium").stdout).unwrap();
    dom.split_once("<html lang=\"en\">")
        .unwrap()
        .1
        .trim_end()
        .trim_end_matches("</html>")
        .to_owned()
}

#[test]
#[ignore = "needs LLVM 22 and Chromium"]
fn a_click_on_the_plot_shows_the_live_values_as_text() {
    let folder = Folder::with(&[("k.cl", &std::fs::read_to_string(repository(CALLS)).unwrap())]);
    folder
        .wavelog(&["pressure", "k.cl", "--cpu=gfx900", "--kernel=scales", "--html=page.html"])
        .exits(0);
    let script = r#"
        const panel = document.querySelector("aside"), seen = new Set();
        let points = 0, wrong = 0;
        for (const figure of document.querySelectorAll("figure")) {
            const { left, width } = figure.querySelector(".area").getBoundingClientRect();
            const { loads } = JSON.parse(figure.querySelector("script").textContent);
            loads.forEach((load, point) => {
                const clientX = left + (width * (point + 0.5)) / loads.length;
                figure.querySelector("svg").dispatchEvent(new MouseEvent("click", { clientX }));
                const counts = [...panel.querySelectorAll("td:first-child")];
                points += 1;
                wrong += counts.reduce((sum, cell) => sum + Number(cell.textContent), 0) !== load;
                panel.querySelectorAll("td + td").forEach((cell) => seen.add(cell.children[0].textContent + cell.children[1].textContent));
            });
        }
        const inlined = [...seen].filter((text) => text.includes("inlined") && text.includes("img"));
        return [document.querySelectorAll("figure").length, points > 30, wrong, document.images.length, inlined].join("\n");
    "#;
    expect![[r#"
        3
        true
        0
        0
        k.cl:18 inlined at k.cl:22return x * x + x; // &lt;/script&gt;&lt;img src=x onerror="document.title='broken'"&gt;"#]].assert_eq(&in_browser(&folder, script));
}
