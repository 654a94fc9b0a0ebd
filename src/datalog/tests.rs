use std::rc::Rc;

use expect_test::{Expect, expect};
use wavelog_grammar::rules::*;
use wavelog_grammar::{SourceId, Span};

use super::*;

/// Rules over tables of numbers ask nothing of a function.
struct NoFunction;

impl Host for NoFunction {
    fn constants(&self) -> &[Word] {
        &[]
    }
    fn input(&self, _: RelationId, _: &mut Vec<Word>) {}
    fn call(&self, _: BuiltinId, _: &[Word]) -> Option<Word> {
        None
    }
    fn many(&self, _: BuiltinId, _: &[Word], _: &mut Vec<Word>) {}
    fn show(&self, _: Type, word: Word) -> String {
        word.to_string()
    }
    fn read(&self, _: Type, _: &str) -> Option<Word> {
        None
    }
    fn span(&self, _: Type, _: Word) -> Option<Span> {
        None
    }
}

const GRAPH: &str = "
    table arc(from: Int, to: Int) { 1, 2; 2, 3; 3, 1; 3, 4; 5, 5; }
    relation walk(from: Int, to: Int);
    rule one_arc: walk(a, b) :- arc(a, b);
    rule more_arcs: walk(a, c) :- arc(a, b), walk(b, c);
";

fn load(text: &str) -> RuleSet {
    let file = RuleFile::new(0, "t.rules".into(), format!("{GRAPH}{text}").into(), true);
    let program = wavelog_grammar::rules::check(&[parse(file.id, &file.text)], Options::default());
    RuleSet::interpret(program.unwrap(), vec![file])
}

fn rows(rules: &RuleSet, name: &str) -> Vec<Vec<i64>> {
    let database = Database::new(rules, Rc::new(NoFunction));
    let table = database.rows(rules.program.relation(name).unwrap()).unwrap();
    table.iter().map(|row| row.iter().map(|cell| *cell as i64).collect()).collect()
}

#[track_caller]
fn check(body: &str, expected: &[i64]) {
    let rules = load(&format!("relation got(x: Int); rule gets: got(x) :- {body};"));
    assert_eq!(rows(&rules, "got").concat(), expected, "{body}");
}

#[test]
fn joins_and_negation() {
    check("walk(2, x)", &[1, 2, 3, 4]);
    check("walk(x, x)", &[1, 2, 3, 5]);
    check("arc(x, x + 1)", &[1, 2, 3]);
    check("arc(_, x), not arc(x, _)", &[4]);
    check("arc(x, _), not (arc(x, y), y > x)", &[5]);
    check("x in 0..7, arc(x, 1) or x == 6 or x < 2 and arc(x, _)", &[1, 3, 6]);
    check("x in 0..4, not x in [1, 2]", &[0, 3]);
    check("arc(a, b), x = b, x = a + 1", &[2, 3, 4]);
}

#[test]
fn arithmetic() {
    check("x = 1 + 2 * 3 - -4 % 3", &[8]);
    check("x = 20 - 4 - 3 * 8 / 2 / 2", &[10]);
    check("x = 1 << 4 | 0xff & 3 ^ 1", &[18]);
    check("x in [abs(-3), popcount(0xf0), min(9, 7), max(-9, -8), ~0]", &[-8, -1, 3, 4, 7]);
    check("n in -1..2, x = 6 / n", &[-6, 6]);
    check("n in 62..65, x = 1 << n", &[1 << 62]);
    check("n in 0..2, x = 9223372036854775807 + n", &[i64::MAX]);
    check("n in 3..5, x = if arc(n, _) then n else -n", &[-4, 3]);
}

#[test]
fn aggregates() {
    check("x = count { arc(_, _) }", &[5]);
    check("n in 3..5, x = count { arc(n, _) }", &[0, 2]);
    check("x = sum a { arc(a, _) }", &[14]);
    check("n in 3..5, x = min b { arc(n, b) }", &[1]);
    check("x = max (a - b) * 2 { arc(a, b) }", &[4]);
    check("arc(x, _), 2 = count { arc(x, _) }", &[3]);
}

#[test]
fn conditions_take_inputs_and_give_outputs() {
    let rules = load(
        "condition hop(a: Int, c: Int) :- arc(a, b), arc(b, c);
         relation got(x: Int, y: Int);
         rule forwards: got(0, b) :- hop(1 + 1, b);
         rule backwards: got(b, 0) :- hop(b, 1);
         rule stuck: got(n, n) :- n in 3..6, not hop(n, _);",
    );
    assert_eq!(rows(&rules, "got"), [[0, 1], [0, 4], [2, 0], [4, 4]]);
}

#[test]
fn keywords_are_names_elsewhere() {
    check(
        "arc(at, in), count = at, sum = in, min = min(count, sum), test = min, x = test - 1, in in 3..5",
        &[1, 2],
    );
}

#[test]
fn recursion_agrees_with_a_matrix_closure() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut reaches = [[false; 12]; 12];
        let mut text = String::from("table link(a: Int, b: Int) {");
        for _ in 0..14 {
            let (a, b) = (random.usize(..12), random.usize(..12));
            reaches[a][b] = true;
            text += &format!("{a}, {b};");
        }
        text += "}
            relation twice(a: Int, b: Int);
            rule twice_link: twice(a, b) :- link(a, b);
            rule twice_join: twice(a, c) :- twice(a, b), twice(b + 0, c);
            relation ping(a: Int, b: Int);
            relation pong(a: Int, b: Int);
            rule ping_link: ping(a, b) :- link(a, b) , a >= 0;
            rule ping_pong: ping(a, d) :- link(a, b), c = b, not link(c, 99) or a < 99, pong(c, d);
            rule pong_ping: pong(a, b) :- ping(a, b);";
        for (k, a, b) in (0..12 * 12 * 12).map(|n| (n / 144, n / 12 % 12, n % 12)) {
            reaches[a][b] |= reaches[a][k] && reaches[k][b];
        }
        let pairs = (0..144).filter(|n| reaches[n / 12][n % 12]);
        let expected: Vec<Vec<i64>> = pairs.map(|n| vec![n as i64 / 12, n as i64 % 12]).collect();
        let rules = load(&text);
        assert_eq!(rows(&rules, "twice"), expected);
        assert_eq!(rows(&rules, "pong"), expected);
    }
}

#[test]
fn a_long_chain_of_relations_needs_no_deep_stack() {
    let mut text = String::from("table r0(x: Int) { 0; }");
    for n in 1..=5000 {
        text += &format!("relation r{n}(x: Int); rule d{n}: r{n}(x + 1) :- r{}(x);", n - 1);
    }
    assert_eq!(rows(&load(&text), "r5000"), [[5000]]);
}

#[test]
fn the_budget_names_the_rule_that_does_not_end() {
    for body in ["endless(y), x = y + 1", "x in 0..9223372036854775807"] {
        let rules = load(&format!(
            "table endless(x: Int) {{ 0; }} rule counts_up: endless(x) :- {body};
             relation after(x: Int); rule negates: after(1) :- not endless(-1);"
        ));
        let database = Database::new(&rules, Rc::new(NoFunction));
        for name in ["after", "arc"] {
            let error = database.rows(rules.program.relation(name).unwrap()).err().unwrap();
            assert_eq!(error.message, "`counts_up` did not end within its step budget");
        }
    }
}

#[test]
fn a_derivation_is_short_and_has_no_cycle() {
    let rules = load("");
    let database = Database::new(&rules, Rc::new(NoFunction));
    let walk = rules.program.relation("walk").unwrap();
    let steps = database.why(walk, &[1, 4]).unwrap().unwrap().steps;
    let facts: Vec<_> = steps.iter().map(|it| database.show_row(it.relation, &it.row)).collect();
    assert_eq!(
        facts,
        ["walk(1, 4)", "arc(1, 2)", "walk(2, 4)", "arc(2, 3)", "walk(3, 4)", "arc(3, 4)"]
    );
    assert!(database.why(walk, &[4, 1]).unwrap().is_none());
}

fn check_why_not(text: &str, fact: &str, expected: Expect) {
    let rules = load(text);
    let database = Database::new(&rules, Rc::new(NoFunction));
    let fact = check_fact(&rules.program, SourceId::MIR, fact).unwrap();
    let failures = database.why_not_fact(fact.relation, &database.read_fact(&fact).unwrap());
    let nearest = &failures.unwrap()[0];
    let mut text = format!("{:?} {:?}\n", nearest.reason, nearest.cure);
    for failure in nearest.chain() {
        text += &format!("{}: {}\n", rules.text(failure.span), failure.finding);
    }
    expected.assert_eq(&text);
}

#[test]
fn why_not_gives_the_innermost_reason() {
    let text = r#"
        relation small(x: Int);
        condition below(x: Int, limit: Int) :- x < limit else "{x} is not below {limit}";
        rule is_small: small(x) :- arc(x, _), below(x, 3) else "outer";
        relation looped(x: Int, by: Int);
        rule loops: looped(x, y) :- arc(x, y), walk(y, x) cure "cut the arc to {y}";
        relation fine(x: Int);
        rule is_fine: fine(x) :- small(x) else "not small", not looped(x, y) else "{y} leads back";
    "#;
    check_why_not(
        text,
        "fine(3)",
        expect![[r#"
        Some("3 is not below 3") None
        small(x): there is no small(3)
        x < limit: this does not hold: x is 3, limit is 3
    "#]],
    );
    check_why_not(
        text,
        "fine(4)",
        expect![[r#"
        Some("not small") None
        small(x): there is no small(4)
        arc(x, _): there is no arc(4, _)
    "#]],
    );
    check_why_not(
        text,
        "fine(2)",
        expect![[r#"
        Some("3 leads back") Some("cut the arc to 3")
        not looped(x, y): looped(2, 3) holds
    "#]],
    );
}
