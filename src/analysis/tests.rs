use expect_test::{Expect, expect};

use super::*;
use crate::cost::{DownwardTracker, Meter};
use crate::isa::LaneMask;
use crate::mir::{Module, ReadOptions, Reg};

fn rows(module: &Module, relation: &str) -> String {
    let facts = Facts::new(&module.functions[0], RuleSet::standard());
    let id = facts.database().program().relation(relation).unwrap();
    let rows = facts.rows(relation).unwrap().iter();
    rows.map(|row| facts.database().show_row(id, row) + "\n").collect()
}

/// The first line of `body` is line 5 of the file.
fn check(cpu: &str, body: &str, relation: &str, expected: Expect) {
    expected.assert_eq(&rows(&Module::of_body(cpu, body).unwrap(), relation));
}

const LOOP: &str = "bb.0:
  liveins: $vgpr0
  undef %v.sub0:vreg_128 = COPY $vgpr0
  %v.sub2:vreg_128 = V_MOV_B32_e32 1, implicit $exec
  %start:sreg_32 = S_MOV_B32 0
bb.1:
  %i:sreg_32 = PHI %start, %bb.0, %next, %bb.1
  %next:sreg_32 = S_ADD_I32 %i, 1, implicit-def $scc
  DBG_VALUE %start, $noreg
  S_CBRANCH_SCC1 %bb.1, implicit $scc
bb.2:
  S_NOP 0, implicit %v.sub0_sub1
  undef %v.sub3:vreg_128 = V_MOV_B32_e32 2, implicit $exec
bb.3:
  S_ENDPGM 0, implicit %v";

#[test]
fn only_lanes_that_are_written_and_read_are_live() {
    check(
        "gfx900",
        LOOP,
        "live_in",
        expect![[r#"
        live_in(bb.0, $exec_hi, 0x3)
        live_in(bb.0, $exec_lo, 0x3)
        live_in(bb.0, $vgpr0, 0x3)
        live_in(bb.1, %v, 0x3)
        live_in(bb.1, $exec_hi, 0x3)
        live_in(bb.1, $exec_lo, 0x3)
        live_in(bb.2, %v, 0x3)
        live_in(bb.2, $exec_hi, 0x3)
        live_in(bb.2, $exec_lo, 0x3)
        live_in(bb.3, %v, 0xc0)
    "#]],
    );
    check(
        "gfx900",
        LOOP,
        "live_out",
        expect![[r#"
        live_out(bb.0, %v, 0x3)
        live_out(bb.0, %start, 0x3)
        live_out(bb.0, $exec_hi, 0x3)
        live_out(bb.0, $exec_lo, 0x3)
        live_out(bb.1, %v, 0x3)
        live_out(bb.1, %next, 0x3)
        live_out(bb.1, $exec_hi, 0x3)
        live_out(bb.1, $exec_lo, 0x3)
        live_out(bb.2, %v, 0xc0)
    "#]],
    );
}

#[test]
fn the_sweep_agrees_with_the_instruction_level_rules() {
    let module = Module::of_body("gfx900", LOOP).unwrap();
    let function = &module.functions[0];
    let facts = Facts::new(function, RuleSet::standard());
    let liveness = facts.liveness().unwrap();
    for &block in function.layout() {
        let (live_in, live_out) = (liveness.live_in(block), liveness.live_out(block));
        let mut tracker =
            DownwardTracker::new(Meter::new(function), function[block].insts(), live_in, live_out);
        while let Some((inst, _)) = tracker.advance() {
            let mut by_rules = std::collections::BTreeMap::<Reg, LaneMask>::new();
            for row in facts
                .rows("live_after")
                .unwrap()
                .iter()
                .filter(|row| words::inst_of(row[0]) == inst)
            {
                *by_rules.entry(words::reg_of(row[1])).or_default() |= LaneMask(row[2]);
            }
            by_rules.retain(|reg, _| reg.as_virtual().is_some());
            assert_eq!(tracker.live().to_vec(), Vec::from_iter(by_rules));
        }
    }
}

#[test]
fn graphs_cover_nested_and_endless_loops() {
    let body = "bb.0:\n successors: %bb.1, %bb.4\nbb.1:\nbb.2:\n successors: %bb.2, %bb.3\nbb.3:\n successors: %bb.1\nbb.4:\n S_ENDPGM 0";
    check(
        "gfx900",
        body,
        "immediate_post_dominator",
        expect![[r#"
        immediate_post_dominator(bb.1, bb.2)
        immediate_post_dominator(bb.2, bb.3)
    "#]],
    );
    let module = Module::of_body("gfx900", body).unwrap();
    let function = &module.functions[0];
    let cfg = Cfg::new(function);
    let depths: Vec<u32> = function.layout().iter().map(|&block| cfg.loop_depth(block)).collect();
    assert_eq!(depths, [0, 1, 2, 1, 0]);
}

#[test]
fn addresses_are_a_base_and_a_constant_only_where_no_wrap_matters() {
    let body = "bb.0:
  %p:vreg_64 = IMPLICIT_DEF
  %k:sreg_32 = S_MOV_B32 -8
  %lo:vgpr_32, %c:sreg_64_xexec = V_ADD_CO_U32_e64 %p.sub0, %k, 0, implicit $exec
  %hi:vgpr_32, dead %d:sreg_64_xexec = V_ADDC_U32_e64 -1, %p.sub1, %c, 0, implicit $exec
  %q:vreg_64 = REG_SEQUENCE %lo, %subreg.sub0, %hi, %subreg.sub1
  %half:vreg_64 = REG_SEQUENCE %lo, %subreg.sub0, %p.sub1, %subreg.sub1
  %exact:vgpr_32 = nuw V_ADD_U32_e32 16, %p.sub0, implicit $exec
  %wraps:vgpr_32 = V_ADD_U32_e32 16, %p.sub0, implicit $exec
  %0:vgpr_32 = GLOBAL_LOAD_DWORD %q, 4294967292, 0, implicit $exec :: (load (s32), addrspace 1)
  %1:vgpr_32 = GLOBAL_LOAD_DWORD %half, 0, 0, implicit $exec :: (load (s32), addrspace 1)
  %2:vgpr_32 = DS_READ_B32_gfx9 %exact, 4, 0, implicit $exec :: (load (s32), addrspace 3)
  %3:vgpr_32 = DS_READ_B32_gfx9 %wraps, 4, 0, implicit $exec :: (load (s32), addrspace 3)";
    check(
        "gfx900",
        body,
        "address",
        expect![[r#"
        address(line 14, "flat", %p, 0, 0, -12)
        address(line 15, "flat", %half, 0, 0, 0)
        address(line 16, "LDS", %p.sub0, 0, 0, 20)
        address(line 17, "LDS", %wraps, 0, 0, 4)
    "#]],
    );
}

#[test]
fn each_source_of_alias_facts_frees_a_load_from_a_store() {
    let is_ordered = |store: &str, load: &str| {
        let text = format!(
            r#"--- |
  @a = addrspace(1) global i32 0
  @b = addrspace(1) global i32 0
  @dynamic = external addrspace(3) global [0 x i32]
  @dynamic2 = external addrspace(3) global [0 x i32]
  define amdgpu_kernel void @f(ptr addrspace(1) noalias %only, ptr addrspace(1) %p, ptr addrspace(1) %q, i64 %n) {{
    %p8 = getelementptr inbounds [4 x i32], ptr addrspace(1) %p, i64 0, i64 2
    %some = getelementptr i32, ptr addrspace(1) %only, i64 %n
    %either = select i1 true, ptr addrspace(1) %some, ptr addrspace(1) %p
    ret void
  }}
  !0 = !{{!"root"}}
  !1 = !{{!"char", !0, i64 0}}
  !2 = !{{!"int", !1, i64 0}}
  !3 = !{{!"float", !1, i64 0}}
  !4 = !{{!1, !1, i64 0}}
  !5 = !{{!2, !2, i64 0}}
  !6 = !{{!3, !3, i64 0}}
  !7 = distinct !{{!7}}
  !8 = distinct !{{!8, !7}}
  !9 = !{{!8}}
...
---
name: f
body: |
  bb.0:
    FLAT_STORE_DWORD $vgpr0_vgpr1, $vgpr4, 0, 0, implicit $exec, implicit $flat_scr :: (store (s32){store})
    %0:vgpr_32 = FLAT_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec, implicit $flat_scr :: ({load})
"#
        );
        !rows(&Module::read(&text, &ReadOptions::default()).unwrap(), "ordered").is_empty()
    };
    let cases = [
        ("", "load (s32)", true),
        (", addrspace 1", "load (s32), addrspace 3", false),
        ("", "load (s32), addrspace 3", true),
        ("", "invariant load (s32)", false),
        ("", "\"amdgpu-noclobber\" load (s32)", false),
        (", addrspace 1", "volatile load (s32), addrspace 3", true),
        (" into %ir.p", "load (s32) from %ir.q", true),
        (" into %ir.p", "load (s32) from %ir.p8", false),
        (" into %ir.p + 6", "load (s32) from %ir.p8", true),
        (" into %ir.some", "load (s32) from %ir.q", false),
        (" into %ir.some", "load (s32) from %ir.only", true),
        (" into %ir.either", "load (s32) from %ir.q", true),
        (" into @a", "load (s32) from @b", false),
        (" into @a", "load (s32) from %ir.p", true),
        (" into @dynamic", "load (s32) from @dynamic2", true),
        (", !tbaa !5", "load (s32), !tbaa !6", false),
        (", !tbaa !5", "load (s32), !tbaa !4", true),
        (", !alias.scope !9", "load (s32), !noalias !9", false),
        (", !alias.scope !9", "load (s32), !alias.scope !9", true),
    ];
    for (store, load, expected) in cases {
        assert_eq!(is_ordered(store, load), expected, "store{store} and {load}");
    }
}

#[test]
fn a_copy_to_lds_stays_below_a_store_to_its_source() {
    let text = "--- |
  @lds = addrspace(3) global i32 poison
  define void @f(ptr addrspace(1) noalias %p) \"target-cpu\"=\"gfx1250\" { ret void }
...
---
name: f
body: |
  bb.0:
    GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec :: (store (s32) into %ir.p, addrspace 1)
    GLOBAL_LOAD_ASYNC_TO_LDS_B32 $vgpr3, $vgpr0_vgpr1, 0, 0, implicit-def $asynccnt, implicit $exec, implicit $asynccnt :: (load store (s32) on @lds, addrspace 3)
";
    assert!(!rows(&Module::read(text, &ReadOptions::default()).unwrap(), "ordered").is_empty());
}

/// For each operand, the first one that has its value, and what is known of that.
fn classes(function: &Function, rules: &RuleSet) -> Vec<(usize, values::Bounds)> {
    let facts =
        Facts::unfixed(function, rules, values::Mode { has_identities: true, explains: false });
    let mut values = facts.host().values_mut();
    values.infer(facts.layout(), facts.structure());
    let operands = |inst: Inst| (0..function[inst].operands.len()).map(move |at| (inst, at));
    let all = facts.layout().code().flat_map(operands);
    let all: Vec<_> = all.filter_map(|(inst, at)| values.operand(inst, at)).collect();
    let first = |value| all.iter().position(|&it| it == value).unwrap();
    all.iter().map(|&value| (first(value), values.bounds(value))).collect()
}

#[test]
fn the_shortcuts_of_the_standard_rules_change_no_value() {
    let with_a_file = rules::from_texts(vec![("own.rules".into(), String::new())], &[]);
    let with_a_file = with_a_file.ok().unwrap();
    assert!(values::Shortcuts::of(RuleSet::standard()).is_some());
    assert!(values::Shortcuts::of(&with_a_file).is_none());
    let cpus = ["gfx900", "gfx942", "gfx1100"].map(|cpu| crate::isa::Target::new(cpu, "").unwrap());
    let generated = (0..30).zip(cpus.iter().cycle());
    let generated =
        generated.map(|(seed, cpu)| crate::check::generate(seed, cpu, crate::check::Form::Ssa));
    let generated = generated.map(|text| Module::read(&text, &ReadOptions::default()).unwrap());
    let floats = "bb.0:
      liveins: $vgpr0_vgpr1, $sgpr0_sgpr1
      %x:vreg_64 = COPY $vgpr0_vgpr1
      %s:sreg_64 = COPY $sgpr0_sgpr1
      %a:vreg_64 = V_ADD_F64_e64 0, %s, 0, %s, 0, 0, implicit $mode, implicit $exec
      %b:vreg_64 = V_MUL_F64_e64 0, %a, 0, %x, 0, 0, implicit $mode, implicit $exec
      %c:vreg_64 = COPY %b
      %d:vreg_64 = REG_SEQUENCE %c.sub0, %subreg.sub0, %b.sub1, %subreg.sub1
      %e:vgpr_32 = V_MUL_F32_e32 %x.sub0, %d.sub0, implicit $mode, implicit $exec
      %f:vgpr_32 = V_MUL_F32_e32 %b.sub0, %x.sub0, implicit $mode, implicit $exec
      S_ENDPGM 0, implicit %d, implicit %e, implicit %f";
    for module in generated.chain([Module::of_body("gfx900", floats).unwrap()]) {
        let function = &module.functions[0];
        let [short, long] = [RuleSet::standard(), &with_a_file].map(|it| classes(function, it));
        assert!(short == long, "{}", module.print());
    }
}
