//! Register hints, and dual-issue pairs.

use super::*;

#[test]
fn packing_keeps_tuples_aligned_and_live_ranges_apart() {
    let function = read(
        "gfx942",
        &format!(
            "{START}{}  %wide:vreg_128_align2 = GLOBAL_LOAD_DWORDX4 %p, 16, 0, implicit $exec :: (load (s128), addrspace 1)
  %late:vgpr_32 = V_OR_B32_e32 %wide.sub0, %wide.sub3, implicit $exec
  S_ENDPGM 0, implicit %s0, implicit %a, implicit %wide.sub1_sub2, implicit %late",
            load("a", 0)
        ),
    );
    let facts = Facts::new(&function, RuleSet::standard());
    let packed = |registers| {
        assign::assign(&facts, &function, assign::Files { vgprs: registers, agprs: 0 }, 10_000)
            .unwrap()
            .unwrap()
    };
    let first = |name: &str, hints: &[(crate::mir::VReg, crate::isa::PhysReg)]| {
        hints.iter().find(|it| function.reg_name(it.0.into()) == name).unwrap().1.number().unwrap()
    };
    let roomy = packed(8);
    let [p, s0, a, wide] = ["%p", "%s0", "%a", "%wide"].map(|name| first(name, &roomy.hints));
    assert_eq!((roomy.missing, p, s0, wide % 2), (0, 0, 2, 0), "arguments stay where they arrive");
    assert!(a > 2 && [a, s0].iter().all(|it| !(wide..wide + 4).contains(it)));
    assert!(packed(5).missing > 0);
}

#[test]
fn independent_float_operations_become_neighbours_for_dual_issue() {
    let body = format!(
        "{START}  %t:vgpr_32 = V_NOT_B32_e32 %s0, implicit $exec
  %a:vgpr_32 = nofpexcept V_MUL_F32_e32 2, %s0, implicit $mode, implicit $exec
  %b:vgpr_32 = V_NOT_B32_e32 %p.sub0, implicit $exec
  %c:vgpr_32 = nofpexcept V_ADD_F32_e32 2, %p.sub1, implicit $mode, implicit $exec
  S_ENDPGM 0, implicit %t, implicit %a, implicit %b, implicit %c"
    );
    for (cpu, distance) in [("gfx1100", 1), ("gfx1030", 2)] {
        let after = run(&read(cpu, &body), Options::default());
        assert_eq!(place(&after, "V_MUL").abs_diff(place(&after, "V_ADD")), distance, "{cpu}");
    }
}

#[test]
fn packing_gives_agprs_a_file_of_their_own() {
    let body = format!(
        "{START}  %sum:areg_128_align2 = IMPLICIT_DEF
  %one:agpr_32 = COPY %s0
  S_ENDPGM 0, implicit %sum, implicit %one, implicit %p, implicit %s0"
    );
    let function = read("gfx942", &body);
    let facts = Facts::new(&function, RuleSet::standard());
    let pack = |agprs| {
        assign::assign(&facts, &function, assign::Files { vgprs: 3, agprs }, 10_000)
            .unwrap()
            .unwrap()
    };
    let hints = pack(5).hints.into_iter().map(|(_, hint)| hint.name().to_string());
    assert_eq!(
        hints.collect::<Vec<_>>(),
        ["vgpr0_vgpr1", "vgpr2", "agpr0_agpr1_agpr2_agpr3", "agpr4"]
    );
    assert!(pack(4).missing > 0);
}

#[test]
fn two_moves_of_one_register_pair_from_gfx12() {
    let body = format!(
        "{START}  %a:vgpr_32 = V_MOV_B32_e32 %s0, implicit $exec
  %b:vgpr_32 = V_MOV_B32_e32 %s0, implicit $exec
  S_ENDPGM 0, implicit %a, implicit %b"
    );
    for (cpu, pairs) in [("gfx1100", false), ("gfx1200", true)] {
        let function = read(cpu, &body);
        let moves = function.insts().filter(|&it| function[it].name() == "V_MOV_B32_e32");
        let halves: Vec<_> = moves.filter_map(|it| Half::of(&function, it)).collect();
        assert_eq!(halves[0].suits(&halves[1]), pairs, "{cpu}");
    }
}
