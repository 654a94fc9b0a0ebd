mod packing;
mod pressure;
mod recomputing;

use std::fmt::Write;

use expect_test::expect;

use super::order::{Goal, blocks, exact, list, min_reg, peak, pressures};
use super::region::{Region, Regions};
use super::*;
use crate::cost::RegCount;
use crate::cost::dual::Half;
use crate::cost::pipeline::Pipeline;
use crate::cost::{Meter, Pressure, Rates, UpwardTracker, Work};
use crate::datalog::RuleSet;
use crate::isa::LaneMask;
use crate::mir::{Module, Reg};

const START: &str = "bb.0:
  liveins: $vgpr0_vgpr1, $vgpr2
  %p:vreg_64 = COPY $vgpr0_vgpr1
  %s0:vgpr_32 = COPY $vgpr2
";

const EVERY_WAY: [Options; 3] = [
    Options { strategy: Strategy::Search, effort: 1, may_lengthen: true },
    Options { strategy: Strategy::Search, effort: 0, may_lengthen: true },
    Options { strategy: Strategy::Blocks, effort: 1, may_lengthen: true },
];

fn read(cpu: &str, body: &str) -> Function {
    Module::of_body(cpu, body).unwrap().functions.remove(0)
}

fn run(function: &Function, options: Options) -> Function {
    schedule(&Facts::new(function, RuleSet::standard()), &options).unwrap()
}

fn lines(function: &Function) -> Vec<String> {
    function.insts().map(|inst| function.inst_text(inst)).collect()
}

fn place(function: &Function, text: &str) -> usize {
    lines(function).iter().position(|line| line.contains(text)).unwrap()
}

fn highest(function: &Function) -> Pressure {
    let facts = Facts::new(function, RuleSet::standard());
    let live = facts.liveness().unwrap();
    let peak = |&block: &crate::mir::Block| {
        let (insts, meter) = (function[block].insts(), Meter::new(function));
        UpwardTracker::new(meter, insts, live.live_in(block), live.live_out(block)).peak()
    };
    function.layout().iter().map(peak).fold(Pressure::default(), Pressure::max)
}

fn regions(facts: &Facts<'_>) -> Regions {
    Regions::new(facts, &rules::memory_order(facts).unwrap()).unwrap()
}

fn goal(function: &Function, vector: i32) -> Goal {
    Goal {
        limit: RegCount { vector, scalar: 100 },
        pipeline: Pipeline::among(
            &Rates::new(function.target()),
            &Work::default(),
            4,
            crate::cost::Latency::Between,
        ),
    }
}

fn load(name: &str, offset: usize) -> String {
    format!(
        "  %{name}:vgpr_32 = GLOBAL_LOAD_DWORD %p, {offset}, 0, implicit $exec :: (load (s32), addrspace 1)\n"
    )
}

fn add(sum: usize, term: &str) -> String {
    format!("  %s{}:vgpr_32 = V_ADD_U32_e32 %s{sum}, %{term}, implicit $exec\n", sum + 1)
}

/// Loads so many values and sums them, with all loads first or each next to its addition.
fn sum_of_loads(count: usize, loads_first: bool) -> Function {
    let loads = (0..count).map(|at| load(&format!("x{at}"), 4 * at));
    let adds = (0..count).map(|at| add(at, &format!("x{at}")));
    let middle: String = if loads_first {
        loads.chain(adds).collect()
    } else {
        loads.zip(adds).map(|(a, b)| a + &b).collect()
    };
    read("gfx900", &format!("{START}{middle}  S_ENDPGM 0, implicit %s{count}"))
}

#[test]
fn pressure_comes_down_to_the_limit_and_latency_takes_it_back_up() {
    for loads_first in [true, false] {
        for options in EVERY_WAY {
            let vgprs = highest(&run(&sum_of_loads(60, loads_first), options)).vgpr;
            assert!((12..=24).contains(&vgprs), "{vgprs} with {options:?}");
        }
    }
}

#[test]
fn the_result_is_the_same_on_any_number_of_threads() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| lines(&run(&sum_of_loads(60, true), Options::default())))
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn a_load_passes_a_store_only_if_they_cannot_overlap() {
    for (offset, passes) in [(64, true), (0, false)] {
        let store =
            "  GLOBAL_STORE_DWORD %p, %s1, 0, 0, implicit $exec :: (store (s32), addrspace 1)\n";
        let parts = [load("a", 8), add(0, "a"), store.into(), load("b", offset), add(1, "b")];
        let function =
            read("gfx900", &format!("{START}{}  S_ENDPGM 0, implicit %s2", parts.concat()));
        let after = run(&function, Options::default());
        assert_eq!(place(&after, "%b:") < place(&after, "GLOBAL_STORE"), passes);
    }
}

#[test]
fn nothing_crosses_a_boundary_and_directed_regions_keep_their_order() {
    for (between, moves) in [
        ("KILL %s1", true),
        ("SCHED_BARRIER 0", false),
        ("S_SETPRIO 1", false),
        ("%status:sreg_32 = S_GETREG_B32 3, implicit $mode", false),
        ("$exec = S_MOV_B64 1", false),
        ("S_SETREG_IMM32_B32 0, 1, implicit-def $mode, implicit $mode", false),
        ("SCHED_GROUP_BARRIER 32, 1, 0", false),
        ("IGLP_OPT 0", false),
    ] {
        let parts =
            [load("a", 0), add(0, "a"), format!("  {between}\n"), load("b", 4), add(1, "b")];
        let function =
            read("gfx900", &format!("{START}{}  S_ENDPGM 0, implicit %s2", parts.concat()));
        assert_eq!(
            lines(&run(&function, Options::default())) != lines(&function),
            moves,
            "{between}"
        );
    }
}

#[test]
fn undef_moves_to_the_first_def_and_debug_values_follow_theirs() {
    let body = format!(
        "{START}{}  undef %t.sub0:vreg_64 = V_NOT_B32_e32 %a, implicit $exec
  DBG_VALUE %t.sub0, $noreg
  %t.sub1:vreg_64 = V_NOT_B32_e32 %s0, implicit $exec
  %u:vgpr_32 = V_AND_B32_e32 %a, killed %s0, implicit $exec
  S_ENDPGM 0, implicit %t, implicit %u",
        load("a", 0)
    );
    let after = run(&read("gfx900", &body), Options::default());
    expect![[r#"
        undef %t.sub1:vreg_64 = V_NOT_B32_e32 %s0, implicit $exec
        %t.sub0:vreg_64 = V_NOT_B32_e32 %a, implicit $exec
        DBG_VALUE %t.sub0, $noreg
        %u:vgpr_32 = V_AND_B32_e32 %a, killed %s0, implicit $exec
        S_ENDPGM 0, implicit %t, implicit %u"#]]
    .assert_eq(&lines(&after)[3..].join("\n"));
}

/// Straight-line code over whole registers, halves and parts of tuples, some of it live out.
fn random_function(seed: u64, length: usize) -> Function {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut body, mut names) = (START.to_owned(), vec!["%s0".to_owned()]);
    for at in 0..length {
        let [a, b] = [0, 1].map(|_| rng.choice(&names).unwrap().clone());
        let (line, new) = match rng.u8(..6) {
            0 => (load(&format!("v{at}"), 4 * at), format!("%v{at}")),
            1 => (
                format!("  undef %v{at}.sub1:vreg_64 = V_NOT_B32_e32 {a}, implicit $exec\n"),
                format!("%v{at}.sub1"),
            ),
            2 => (format!("  {a} = V_NOT_B32_e32 {b}, implicit $exec\n"), a),
            _ => (
                format!("  %v{at}:vgpr_32 = V_OR_B32_e32 {a}, {b}, implicit $exec\n"),
                format!("%v{at}"),
            ),
        };
        body += &line;
        names.push(new);
    }
    let kept: String =
        rng.choose_multiple(names.iter(), 3).iter().map(|it| format!(", implicit {it}")).collect();
    read("gfx1030", &format!("{body}  S_ENDPGM 0{kept}"))
}

#[test]
fn a_load_crosses_a_barrier_only_if_the_mask_names_its_kind() {
    for (mask, crosses) in [(0x10, true), (0x20, true), (0x40, false), (0x84, false), (0, false)] {
        let barrier = format!("  SCHED_BARRIER {mask}\n");
        let parts = [load("a", 0), add(0, "a"), barrier, load("b", 4), add(1, "b")];
        let function =
            read("gfx900", &format!("{START}{}  S_ENDPGM 0, implicit %s2", parts.concat()));
        let after = run(&function, Options::default());
        let barrier = place(&after, "SCHED_BARRIER");
        assert_eq!(place(&after, "%b:") < barrier, crosses, "{mask}");
        assert!(place(&after, "%s1:") < barrier && barrier < place(&after, "%s2:"), "{mask}");
    }
}
