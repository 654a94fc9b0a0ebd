use super::*;
use crate::isa::{LaneMask, PhysReg, Target};
use crate::mir::{Function, Module, Reg};

fn function(cpu: &str, body: &str) -> Function {
    Module::of_body(cpu, body).unwrap().functions.remove(0)
}

fn named(function: &Function, name: &str, lanes: u64) -> (Reg, LaneMask) {
    let mut regs = function.insts().flat_map(|inst| function.regs(inst)).map(|op| op.reg);
    (regs.find(|&reg| function.reg_name(reg) == name).unwrap(), LaneMask(lanes))
}

/// The live set at each point of a block and the VGPRs at each instruction, from both trackers.
fn walk(
    function: &Function,
    block: usize,
    live_in: &[(Reg, LaneMask)],
    live_out: &[(Reg, LaneMask)],
) -> (Vec<LiveSet>, Vec<u32>) {
    let insts = function[function.layout()[block]].insts();
    let mut down = DownwardTracker::new(Meter::new(function), insts, live_in, live_out);
    let (mut points, mut during) = (vec![down.live().clone()], Vec::new());
    while let Some((_, at)) = down.advance() {
        points.push(down.live().clone());
        during.push(at.vgpr);
    }
    let mut up = UpwardTracker::new(Meter::new(function), insts, live_in, live_out);
    for (point, at) in points[1..].iter().zip(&during).rev() {
        assert_eq!(up.live(), point);
        assert_eq!(up.recede().unwrap().1.vgpr, *at);
    }
    assert_eq!(up.live(), &points[0]);
    assert!(up.recede().is_none());
    (points, during)
}

fn vgprs(points: &[LiveSet]) -> Vec<u32> {
    points.iter().map(|point| point.pressure().vgpr).collect()
}

#[test]
fn the_state_after_the_last_instruction_starts_the_sole_successor() {
    let function = function(
        "gfx900",
        "bb.0:
           successors: %bb.1
           %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
           %1:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec
           DBG_VALUE %0, $noreg
         bb.1:
           S_ENDPGM 0, implicit %1",
    );
    let crossing = [named(&function, "%1", 3)];
    let (first, _) = walk(&function, 0, &[], &crossing);
    assert_eq!(vgprs(&first), [0, 1, 1]);
    assert_eq!(first[2].to_vec(), crossing);
    let (second, _) = walk(&function, 1, &first[2].to_vec(), &[]);
    assert_eq!(vgprs(&second), [1, 0]);
}

#[test]
fn undefined_lanes_do_not_count_and_an_undef_def_ends_the_others() {
    let function = function(
        "gfx900",
        "bb.0:
           %0:vreg_128 = IMPLICIT_DEF
           undef %0.sub1:vreg_128 = V_NOT_B32_e32 %0.sub0, implicit $exec
           %0.sub2:vreg_128 = V_MOV_B32_e32 1, implicit $exec
           S_ENDPGM 0, implicit %0",
    );
    let (points, during) = walk(&function, 0, &[], &[]);
    assert_eq!(vgprs(&points), [0, 1, 1, 2, 0]);
    assert_eq!(during, [4, 1, 2, 2]);
}

#[test]
fn an_early_clobber_result_overlaps_the_inputs() {
    let function = function(
        "gfx900",
        "bb.0:
           %0:vgpr_32 = IMPLICIT_DEF
           early-clobber %1:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec
           S_ENDPGM 0, implicit %1",
    );
    assert_eq!(walk(&function, 0, &[], &[]).1, [1, 2, 1]);
}

#[test]
fn physical_registers_count_once_a_function_is_allocated() {
    let function = function(
        "gfx900",
        "bb.0:
           $vgpr1 = V_NOT_B32_e32 $vgpr0, implicit $exec
           S_ENDPGM 0, implicit $vgpr0_vgpr1",
    );
    let live_in = [(PhysReg::by_name("vgpr0").unwrap().into(), LaneMask(3))];
    assert_eq!(vgprs(&walk(&function, 0, &live_in, &[]).0), [1, 2, 0]);
}

fn cost(limits: &Limits, vgpr: u32, vector: f64, alone: f64) -> Cost {
    let alone = Time { hit: alone, miss: alone };
    let mut work = Work { alone, issued: 100.0, length: 100.0, ..Work::default() };
    work.busy[Unit::Vector as usize] = vector;
    Cost::estimate(limits, Pressure { vgpr, ..Pressure::default() }, &[work])
}

#[test]
fn a_wave_is_worth_the_time_that_it_saves_and_a_spill_the_time_that_it_costs() {
    let limits = Limits::new(&function("gfx900", "bb.0:\n  S_ENDPGM 0"));
    let cost = |vgpr, vector, alone| cost(&limits, vgpr, vector, alone);
    assert_eq!((cost(24, 1.0, 1.0).occupancy, cost(25, 1.0, 1.0).occupancy), (10, 9));
    assert_eq!((cost(70, 1.0, 1.0).spills, cost(70, 1.0, 1.0).occupancy), (6, 4));
    // 2% more vector work pays for a wave only while the waves mostly wait.
    assert!(cost(24, 408.0, 20_000.0) < cost(25, 400.0, 20_000.0));
    assert!(cost(24, 408.0, 500.0) > cost(25, 400.0, 500.0));
    assert!(cost(64, 4000.0, 8000.0) < cost(65, 4000.0, 8000.0));
    assert!(cost(65, 4000.0, 8000.0) < cost(64, 4400.0, 8000.0));
}

#[test]
fn a_replacement_is_no_slower_at_either_latency_and_spills_no_more() {
    let cost = |hit, miss, spills| Cost { time: Time { hit, miss }, spills, occupancy: 4 };
    let old = cost(100.0, 200.0, 1);
    assert!(Cost { occupancy: 3, ..cost(100.0, 199.0, 1) }.may_replace(&old));
    for new in [cost(101.0, 100.0, 0), cost(50.0, 201.0, 0), cost(50.0, 100.0, 2)] {
        assert!(!new.may_replace(&old), "{new:?}");
    }
}

#[test]
fn resident_waves_count_whole_groups_and_granules() {
    let target = |cpu| Target::new(cpu, "").unwrap();
    let launch = |work_group, static_lds, dynamic_lds| Launch {
        work_group,
        static_lds,
        dynamic_lds,
        has_trap_handler: true,
    };
    for (cpu, launch, allowed, resident) in [
        ("gfx942", launch((1024, 1024), 0, 0), 7, 4),
        ("gfx942", launch((512, 512), 0, 0), 7, 6),
        ("gfx942", launch((1, 1024), 0, 0), 7, 7),
        ("gfx942", launch((256, 256), 21_800, 0), 8, 2),
        ("gfx950", launch((256, 256), 32_768, 0), 8, 4),
        ("gfx950", launch((256, 256), 32_000, 0), 8, 5),
        ("gfx942", launch((1, 512), 0, 16_384), 5, 4),
        ("gfx1100", launch((1, 128), 1024, 32_768), 16, 3),
    ] {
        assert_eq!(launch.resident_waves(&target(cpu), allowed), resident, "{cpu} {launch:?}");
    }
    let kernel = launch((1, 256), 0, 0);
    let shader = Launch { has_trap_handler: false, ..kernel };
    assert_eq!([kernel, shader].map(|it| it.waves_for_sgprs(&target("gfx942"), 92)), [7, 8]);
}

#[test]
fn budgets_follow_the_waves_that_a_kernel_demands() {
    let limits = |cpu: &str, attribute: &str| {
        let ir = format!(
            "--- |\n  define void @f() \"target-cpu\"=\"{cpu}\" {attribute} {{\n  }}\n...\n"
        );
        let text = ir + &Module::wrap_body("bb.0:\n  S_ENDPGM 0");
        Limits::new(&Module::read(&text, &Default::default()).unwrap().functions[0])
    };
    // A work group of 1,024 spreads over four SIMDs there, though it stays in one compute unit.
    assert_eq!(limits("gfx1250", "").vgprs_for(1), 128);
    // llc stops at 80 for eight waves, as the trap handler takes 16. Two of them are vcc.
    assert_eq!(limits("gfx803", r#""amdgpu-waves-per-eu"="8""#).sgprs_for(8), 78);
    assert_eq!(limits("gfx803", "").sgprs_for(7), 94);
}
