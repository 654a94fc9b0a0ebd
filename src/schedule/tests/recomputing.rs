//! Values that are recomputed or sunk, and loads that are hoisted.

use super::*;

/// Thirty offsets are computed before a loop that does not need them, and summed after it.
fn offsets_across_a_loop(in_loop: &str) -> Function {
    let mut body = START.to_owned();
    for at in 0..30 {
        writeln!(body, "  %x{at}:vgpr_32 = V_XOR_B32_e32 {at}, %s0, implicit $exec").unwrap();
    }
    body += &format!("bb.1:\n  {in_loop}\n  S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:\n");
    body.extend((0..30).map(|at| add(at, &format!("x{at}"))));
    read("gfx900", &(body + "  S_ENDPGM 0, implicit %s30"))
}

#[test]
fn definitions_sink_past_a_loop_unless_it_changes_their_operand() {
    let before = offsets_across_a_loop("S_NOP 0");
    let after = run(&before, Options::default());
    assert!(highest(&before).vgpr > 30 && highest(&after).vgpr <= 24);
    assert_eq!(lines(&after).len(), lines(&before).len());

    let changed = offsets_across_a_loop("%s0:vgpr_32 = V_NOT_B32_e32 %s0, implicit $exec");
    assert!(highest(&run(&changed, Options::default())).vgpr > 30);
}

#[test]
fn a_copy_for_a_later_reader_stays_below_its_input() {
    let load = "vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, %lane,";
    let store = |value: &str, at| {
        format!("  GLOBAL_STORE_DWORD_SADDR %lane, {value}, %p, {at}, 0, implicit $exec\n")
    };
    let loads = (0..23).map(|at| format!("  %x{at}:{load} {}, 0, implicit $exec\n", 4 * at));
    let crowd: String = loads.chain((0..23).map(|at| store(&format!("%x{at}"), 4 * at))).collect();
    let body = format!(
        "bb.0:
  liveins: $vgpr0, $sgpr0_sgpr1
  %lane:vgpr_32 = COPY $vgpr0
  %p:sgpr_64 = COPY $sgpr0_sgpr1
  undef %pair.sub0:vreg_64 = V_ADD_U32_e32 1, %lane, implicit $exec
  S_SETPRIO 0
{crowd}  S_SETPRIO 0
{}  %late:{load} 260, 0, implicit $exec
  %pair.sub1:vreg_64 = V_ADD_U32_e32 2, %late, implicit $exec
  GLOBAL_STORE_DWORDX2_SADDR %lane, %pair, %p, 264, 0, implicit $exec
  S_ENDPGM 0",
        store("%pair.sub0", 256)
    );
    let after = run(&read("gfx900", &body), Options::default());
    assert!(place(&after, "%late:") < place(&after, "2, %late"), "{:#?}", lines(&after));
}

/// Pairs whose halves are read one by one before a loop, and together after it.
fn pairs_across_a_loop(cpu: &str, class: &str, pairs: usize) -> Function {
    let (mut body, store) = (START.to_owned(), "DS_WRITE_B32_gfx9 %s0,");
    for at in 0..pairs {
        for (half, flag) in [(0, "undef "), (1, "")] {
            let (part, number) = (format!("%x{at}.sub{half}"), 2 * at + half);
            writeln!(body, "  {flag}{part}:{class} = V_XOR_B32_e32 {number}, %s0, implicit $exec")
                .unwrap();
            writeln!(body, "  {store} {part}, 0, 0, implicit $exec").unwrap();
        }
    }
    let work = "  S_NOP 0\n".repeat(20 * pairs);
    body += &format!("bb.1:\n{work}  S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:\n");
    body.extend(
        (0..pairs).map(|at| format!("  GLOBAL_STORE_DWORD %x{at}, %s0, 0, 0, implicit $exec\n")),
    );
    read(cpu, &(body + "  S_ENDPGM 0"))
}

#[test]
fn lanes_that_recomputing_leaves_unrelated_get_a_register_each() {
    let after = run(&pairs_across_a_loop("gfx900", "vreg_64", 15), Options::default());
    assert!(highest(&after).vgpr <= 24);
    let operands = || after.insts().flat_map(|inst| after.regs(inst));
    for half in operands().filter(|it| it.sub.is_some()) {
        let is_whole = |it: &crate::mir::RegOperand| it.reg == half.reg && it.sub.is_none();
        assert!(operands().any(is_whole), "{:#?}", lines(&after));
    }
}

#[test]
fn a_part_of_a_tuple_that_needs_low_registers_keeps_that_need() {
    let before = pairs_across_a_loop("gfx1250", "vreg_64_lo256_align2", 40);
    let after = run(&before, Options::default());
    assert!(highest(&after).vgpr < highest(&before).vgpr);
    let lines = lines(&after);
    assert!(lines.iter().all(|it| !it.contains("vgpr_32 = V_XOR")), "{lines:#?}");
}

#[test]
fn the_rules_refuse_copies_that_would_differ() {
    let function = read(
        "gfx900",
        "bb.0:
  liveins: $vgpr0
  %v:vgpr_32 = COPY $vgpr0
  %plain:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec
  %mask:sreg_64 = V_CMP_EQ_U32_e64 0, %v, implicit $exec
  %lanes:vgpr_32 = V_MOV_B32_e32 $exec_lo, implicit $exec
  %rounded:vgpr_32 = nofpexcept V_ADD_F32_e32 %v, %v, implicit $mode, implicit $exec
  S_SETREG_IMM32_B32 0, 1, implicit-def $mode, implicit $mode
bb.1:
  %looped:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec
  S_CBRANCH_SCC1 %bb.1, implicit undef $scc
bb.2:
  %a:vgpr_32 = V_CNDMASK_B32_e64 0, %plain, 0, %lanes, %mask, implicit $exec
  %b:sreg_64 = S_NOT_B64 %mask, implicit-def $scc
  %c:sreg_32_xm0 = V_READLANE_B32 %plain, 3
  %d:vgpr_32 = V_OR_B32_e32 %rounded, %looped, implicit $exec
  S_ENDPGM 0",
    );
    let facts = Facts::new(&function, RuleSet::standard());
    let name = |word| {
        function
            .reg_name(function[crate::analysis::words::inst_of(word)].regs().next().unwrap().reg)
    };
    let rows = facts.rows("recomputable_for").unwrap().iter();
    let pairs: Vec<String> =
        rows.map(|row| format!("{} for {}", name(row[0]), name(row[1]))).collect();
    assert_eq!(pairs, ["%plain for %a", "%mask for %a"]);
}

#[test]
fn nothing_is_recomputed_across_a_barrier_that_stops_arithmetic() {
    for (mask, sinks) in [(0, false), (0x10, false), (0x12, true)] {
        let after =
            run(&offsets_across_a_loop(&format!("SCHED_BARRIER {mask}")), Options::default());
        assert_eq!(highest(&after).vgpr <= 24, sinks, "{mask}");
    }
}

#[test]
fn a_scalar_load_rises_above_a_branch_only_if_it_cannot_fault() {
    let load = |name: &str, flags: &str| {
        format!(
            "%{name}:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %arguments, 0, 0 :: ({flags} load (s32), addrspace 1)"
        )
    };
    let body = format!(
        "bb.0:
  liveins: $sgpr4_sgpr5
  %arguments:sgpr_64 = COPY $sgpr4_sgpr5
  S_CMP_EQ_U32 %arguments.sub0, 0, implicit-def $scc
  S_CBRANCH_SCC1 %bb.2, implicit $scc
bb.1:
  {}
  {}
  S_NOP 0, implicit %safe, implicit %guarded
bb.2:
  {}
  {}
  S_ENDPGM 0, implicit %certain, implicit %changing",
        load("safe", "dereferenceable invariant"),
        load("guarded", "invariant"),
        load("certain", "invariant"),
        load("changing", "dereferenceable"),
    );
    let after = run(&read("gfx1030", &body), Options::default());
    let rose = ["%safe:", "%guarded:", "%certain:", "%changing:"]
        .map(|it| place(&after, it) < place(&after, "S_CBRANCH"));
    assert_eq!(rose, [true, false, true, false]);
}
