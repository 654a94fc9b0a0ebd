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

const START: &str = "bb.0:
  liveins: $vgpr0_vgpr1, $vgpr2
  %p:vreg_64 = COPY $vgpr0_vgpr1
  %s0:vgpr_32 = COPY $vgpr2
";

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

const EVERY_WAY: [Options; 3] = [
    Options { strategy: Strategy::Search, effort: 1, may_lengthen: true },
    Options { strategy: Strategy::Search, effort: 0, may_lengthen: true },
    Options { strategy: Strategy::Blocks, effort: 1, may_lengthen: true },
];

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

/// `%a` is read in the region and live out of it, and so is the second of two writes of `%t`.
const LIVE_OUT: &str = "  %t:vgpr_32 = V_NOT_B32_e32 %a, implicit $exec
  %t:vgpr_32 = V_AND_B32_e32 %t, %s0, implicit $exec
  %u:vgpr_32 = V_OR_B32_e32 %t, %a, implicit $exec
  SCHED_BARRIER 0
  S_NOP 0, implicit %t
bb.1:
  S_ENDPGM 0, implicit %a, implicit %u";

/// The registers that the block scheduler predicts to be live after the first region, and those
/// that the liveness relation has there.
fn predicted_and_live(disabled: &[String]) -> (Vec<String>, Vec<String>) {
    let function = read("gfx900", &format!("{START}{}{LIVE_OUT}", load("a", 0)));
    let rules = crate::analysis::rules::load(&[], disabled).ok().unwrap();
    let facts = Facts::new(&function, &rules);
    let regions = regions(&facts);
    let region = &regions.all[0];
    let (_, tracker) = blocks::order(region, &region.input_order(), &goal(&function, 24));
    let left = region.values.all.iter().zip(&tracker.remaining).filter(|(_, count)| **count > 0);
    let mut predicted: Vec<(Reg, LaneMask)> =
        left.map(|(value, _)| (value.reg.into(), value.lanes)).collect();
    predicted.sort();

    use crate::analysis::words::{inst_word, reg_of};
    let last = inst_word(*region.insts.last().unwrap());
    let rows = facts.rows("live_after").unwrap().iter().filter(|row| row[0] == last);
    let live =
        rows.map(|row| (reg_of(row[1]), LaneMask(row[2]))).filter(|it| it.0.as_virtual().is_some());
    let show = |(reg, lanes): (Reg, LaneMask)| format!("{}:{lanes:x}", function.reg_name(reg));
    (predicted.into_iter().map(show).collect(), live.map(show).collect())
}

#[test]
fn the_predicted_live_set_is_the_liveness_relations() {
    let (predicted, live) = predicted_and_live(&[]);
    assert_eq!(predicted, live);
    assert_eq!(live, ["%a:3", "%t:3", "%u:3"]);
}

#[test]
fn without_the_live_out_rule_live_values_are_predicted_to_be_freed() {
    let (predicted, live) = predicted_and_live(&["live_out_of_region".to_owned()]);
    assert_eq!((predicted.len(), live.len()), (0, 3));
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
fn every_order_is_legal_and_has_the_pressure_that_the_tracker_measures() {
    for seed in 0..30 {
        let function = random_function(seed, 50);
        let facts = Facts::new(&function, RuleSet::standard());
        let regions = regions(&facts);
        let region = &regions.all[0];
        let guide = min_reg::order(region, RegCount::default(), &[]);
        let goal = goal(&function, peak(region, &guide).vector + 1);
        let listed = list::order(region, &guide, &goal, list::Lead::FULL);
        let searched = search::reduce_time(region, listed.clone(), &goal, 20_000);
        assert!(peak(region, &listed).vector <= goal.limit.vector, "seed {seed}");
        assert!(goal.score(region, &searched) <= goal.score(region, &listed));
        let tight = search::reduce_pressure(region, guide.clone(), RegCount::default(), 20_000);
        for order in [blocks::order(region, &guide, &goal).0, tight, listed, searched] {
            let after =
                apply::reorder(&facts, &regions, std::slice::from_ref(&order), false).unwrap();
            assert_eq!(highest(&after).vgpr as i32, peak(region, &order).vector, "seed {seed}");
        }
    }
}

fn all_orders(region: &Region, prefix: &mut Vec<u32>, visit: &mut impl FnMut(&[u32])) {
    if prefix.len() == region.len() {
        visit(prefix);
    }
    for node in region.nodes() {
        if !prefix.contains(&node) && region.predecessors[node].iter().all(|it| prefix.contains(it))
        {
            prefix.push(node);
            all_orders(region, prefix, visit);
            prefix.pop();
        }
    }
}

#[test]
fn small_regions_are_solved_exactly_and_no_order_is_below_the_bound() {
    let mut met = 0;
    for seed in 0..30 {
        let function = random_function(seed, 7);
        let regions = regions(&Facts::new(&function, RuleSet::standard()));
        let (region, goal) = (&regions.all[0], goal(&function, 5));
        let (mut best, mut lowest) = (i64::MAX, i32::MAX);
        all_orders(region, &mut Vec::new(), &mut |order| {
            best = best.min(goal.score(region, order));
            lowest = lowest.min(
                pressures(region, order)
                    .into_iter()
                    .fold(region.values.entry, RegCount::max)
                    .vector,
            );
        });
        let mut order = region.input_order();
        assert!(exact::solve(region, &goal, &mut order, 100_000));
        assert_eq!(goal.score(region, &order), best, "seed {seed}");
        let floor = bound::floor(region, &order).vector;
        assert!(floor <= lowest, "seed {seed}");
        met += u32::from(floor == lowest);
    }
    assert!(met >= 20, "the bound was met {met} times");
}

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
fn the_default_effort_frees_values_by_the_relation_consumers() {
    let function = sum_of_loads(60, true);
    let rules = crate::analysis::rules::load(&[], &["count_consumers".to_owned()]).ok().unwrap();
    let blind = schedule(&Facts::new(&function, &rules), &Options::default()).unwrap();
    assert!(highest(&blind).vgpr > highest(&run(&function, Options::default())).vgpr);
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
