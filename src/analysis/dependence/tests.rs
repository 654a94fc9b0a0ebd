use expect_test::{Expect, expect};

use super::*;
use crate::mir::Module;

fn check(body: &str, memory: &[(usize, usize)], expected: Expect) {
    let function = &Module::of_body("gfx900", &format!("bb.0:\n{body}")).unwrap().functions[0];
    let insts: Vec<Inst> = function.insts().collect();
    let graph =
        Dependences::new(function, &insts, memory.iter().map(|&(a, b)| (insts[a], insts[b])));
    let describe = |edge: &Edge| {
        let cause = match edge.cause {
            Cause::Flow(reg) => format!("flow {}", function.reg_name(reg)),
            Cause::Anti(reg) => format!("anti {}", function.reg_name(reg)),
            Cause::Output(reg) => format!("output {}", function.reg_name(reg)),
            other => format!("{other:?}"),
        };
        format!("{}>{} {cause}", edge.from, edge.to)
    };
    expected.assert_eq(&graph.edges().iter().map(describe).collect::<Vec<_>>().join(", "));
}

#[test]
fn lanes_are_independent() {
    check(
        "  undef %0.sub0:sreg_64 = S_MOV_B32 0
           %0.sub1:sreg_64 = S_MOV_B32 1
           %1:sreg_32 = COPY %0.sub0
           %0:sreg_64 = S_MOV_B64 2",
        &[],
        expect!["0>2 flow %0, 0>3 output %0, 1>3 output %0, 2>3 anti %0"],
    );
}

#[test]
fn unread_writes_of_scc_stay_outside_its_live_range_in_any_order() {
    check(
        "  %0:sreg_32 = S_NOT_B32 0, implicit-def dead $scc
           %1:sreg_32 = S_NOT_B32 1, implicit-def $scc
           S_CMP_EQ_U32 0, 1, implicit-def $scc
           %2:sreg_32 = S_CSELECT_B32 0, 1, implicit $scc
           %3:sreg_32 = S_NOT_B32 2, implicit-def dead $scc",
        &[],
        expect!["0>2 output $scc, 1>2 output $scc, 2>3 flow $scc, 2>4 output $scc, 3>4 anti $scc"],
    );
}

#[test]
fn a_vector_copy_stays_under_its_exec() {
    check(
        "  %0:vgpr_32 = COPY $vgpr0
           %1:sreg_32 = COPY $sgpr0
           $exec_lo = S_MOV_B32 1",
        &[],
        expect!["0>2 anti $exec_lo"],
    );
}

#[test]
fn memory_pairs_and_barriers_order_unrelated_instructions() {
    check(
        "  S_NOP 0
           S_NOP 1
           SCHED_BARRIER 0
           S_NOP 2",
        &[(0, 1)],
        expect!["0>1 Memory, 0>2 Barrier, 1>2 Barrier, 2>3 Barrier"],
    );
}

#[test]
fn a_copy_of_exec_ends_a_region_only_among_helper_lanes() {
    let cases = [
        ("V_MOV_B32_e32 %0", false),
        ("WQM %0", true),
        ("STRICT_WWM %0", true),
        ("IMAGE_SAMPLE_V1_V1 %0, %1, %2, 1, 0, 0, 0, 0, 0, 0, 0", true),
        ("IMAGE_SAMPLE_LZ_V1_V1 %0, %1, %2, 1, 0, 0, 0, 0, 0, 0, 0", false),
    ];
    for (other, expected) in cases {
        let body = format!(
            "bb.0:
               %0:vgpr_32 = IMPLICIT_DEF
               %1:sgpr_256 = IMPLICIT_DEF
               %2:sgpr_128 = IMPLICIT_DEF
               %3:vgpr_32 = {other}, implicit $exec
               %4:sreg_64 = S_MOV_B64 $exec"
        );
        let function = &Module::of_body("gfx900", &body).unwrap().functions[0];
        let ends: Vec<bool> = function.insts().map(region_ends(function)).collect();
        assert_eq!(ends, [false, false, false, false, expected], "{other}");
    }
}
