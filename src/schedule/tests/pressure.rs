//! The scheduler's counts of registers, against liveness and against every order.

use super::*;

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
fn the_default_effort_frees_values_by_the_relation_consumers() {
    let function = sum_of_loads(60, true);
    let rules = crate::analysis::rules::load(&[], &["count_consumers".to_owned()]).ok().unwrap();
    let blind = schedule(&Facts::new(&function, &rules), &Options::default()).unwrap();
    assert!(highest(&blind).vgpr > highest(&run(&function, Options::default())).vgpr);
}
