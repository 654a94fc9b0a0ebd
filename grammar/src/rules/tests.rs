use expect_test::{Expect, expect};

use super::*;
use crate::SourceId;

const PRELUDE: &str = "
    input instruction(inst: Inst, opcode: Opcode);
    input edge(from: Block, to: Block);
    builtin opcode_of(inst: Inst) -> Opcode;
    builtin operand(inst: Inst, name: Symbol) -> Value;
    builtin immediate(inst: Inst, name: Symbol) -> Int;
    builtin result(inst: Inst, index: Int) -> Value;
    builtin producer(value: Value) -> many Inst;
    builtin definition(value: Value) -> many Inst;
    builtin may_load(inst: Inst);
    pass p;
";

/// Uses every construct, and is as the formatter leaves it.
const TOUR: &str = r#"import "other.rules";

/// Two lines
/// of documentation.
relation reach(from: Block, to: Block);
rule step: reach(a, b) :- edge(a, b);   // lined up by hand
rule steps: reach(a, c) :-
    // The recursive atom.
    reach(a, b),
    edge(b, c)
        else "no edge leaves {b}" cure "add one"
        cure "remove it";

table wide(opcode: Opcode, dwords: Int) {
    LOAD,   1;
    LOADX2, -2 * -1;
}
extend wide { LOADX4, 0x4; }

condition near(a: Inst, b: Inst) :- abs(a.offset - b.offset) < 8 else "far" at b;

pass sgpr-ranges at schedule;

rewrite tour in sgpr-ranges {
    match add: %sum, %carry = ADD(src0: SHIFT(src0: %n), src1: k, clamp: 0)
          where %t = COPY(%n),
          n = count { edge(_, _) };
    match each other where other: op(), wide(op, _), near(add, other);
    where not (wide(_, w), w > n), m = max w { wide(_, w) }, wide(op, m);
    emit {
        %all:vreg_64 = op(..add, offset: if n > 1 then k else ~k, implicit $exec);
        for at in 0..n {
            %sum[at, 1] = undef %all[at];
        }
    block again:
        _, %carry:("sreg_32") = BRANCH(again, implicit-def $scc);
        result(add, 0) = %t;
    }
}

equality sum: %s == pair(%x[0] + k, 0) :- %s = ADD(src0: k, src1: %x);
lint loads in p: report i "a load" :- i: _(), may_load(i) cure "store";

test "it runs" on gfx900 {
    mir """
  bb.0:
    """;
    run p, sgpr-ranges;
    expect not "x";
    expect 2 "y";
    expect reach(bb.0, _);
    expect not instruction(line 3, ADD);
}
"#;

fn load(text: &str) -> Result<Program, Vec<crate::Diagnostic>> {
    let files = [parse(SourceId(0), PRELUDE), parse(SourceId(1), text)];
    check(&files, Options { standard: 1, ..Options::default() })
}

fn check_errors(text: &str, expected: Expect) {
    let mut shown = String::new();
    for error in load(text).unwrap_err() {
        shown += &error.message;
        for label in &error.labels {
            let file = if label.span.source == SourceId(0) { PRELUDE } else { text };
            shown += &format!(" [{}: {}]", &file[label.span.range()], label.text);
        }
        shown += &error.help.map_or("\n".into(), |help| format!(" ({help})\n"));
    }
    expected.assert_eq(&shown);
}

#[test]
fn every_construct_is_accepted() {
    let program = load(TOUR).unwrap();
    assert_eq!(program[program.relation("reach").unwrap()].doc, "Two lines\nof documentation.");
    assert!(program.rules[1].cure.is_some());
    let tour = &program.rewrites[0];
    assert_eq!(program[tour.pass].name, "sgpr-ranges");
    assert_eq!(
        (&*tour.emit.temporaries, &*tour.emit.labels),
        (&["%all".into()][..], &["again".into()][..])
    );
    assert_eq!(program.tests[0].steps.len(), 5);
}

#[test]
fn formatting_restores_the_layout_of_any_saved_form() {
    let format = |text: &str| format(SourceId(0), text).unwrap();
    assert_eq!(format(TOUR), TOUR);
    let (code, test) = TOUR.split_at(TOUR.find("test \"").unwrap());
    let lines = code.lines().map(|line| format!("\t{} \n", line.trim().replace(" = ", "  =")));
    let untidy = format!("\u{feff}{}\n\n{}", lines.collect::<String>(), test.trim_end());
    let untidy = untidy.replace('\n', "\r\n");
    assert_eq!(format(&untidy), TOUR);
    assert_eq!(load(&untidy).unwrap().relations[2].doc, "Two lines\nof documentation.");
}

#[test]
fn syntax_errors_spoil_only_their_items() {
    check_errors(
        r#"
relation a(x: Int)
rule a(x) :- b(x);
rule r: a(x) :- x = 5 %2;
table t(x: Int) { 1;
rule s: a(x) :- !t(x);
rule u: a(x) :- t(x) else "open;
relation c(x: Int); rule v: c(y) :- a(x), t(x);
relaton d(x: Int);"#,
        expect![[r#"
            expected `;` [): after this]
            expected `:`, found `(` [(: here] (every rule has a name: `rule NAME: head(..) :- body;`)
            expected `,` or `;`, found `%2` [%2: here] (for a remainder, put a space after `%`)
            expected an expression or `}` [;: after this]
            unexpected character `!` [!: here] (negation is written `not`)
            this text has no closing quote ["open;: here]
            `y` is not bound here [y: nothing before this gives it a value]
            expected an item, found `relaton` [relaton: here] (an item starts with import, relation, table, extend, rule, condition, pass, rewrite, equality, lint or test)
        "#]],
    );
}

#[test]
fn names_and_types() {
    check_errors(
        r#"
relation r(b: Block, n: Int);
relation r(b: Blok);
rule a: r(b, 1) :- edges(b, _);
rule b: r(b, b) :- edge(b, _), edge(b);
rule b: r(b, n) :- edge(b, _), not edge(c, b), n = c;
rule c: edge(b, b) :- r(b, %n);
rule d: r(b, n) :- edge(b, _), n = producer(1), may_load(b), "a" < "b";
input mine(x: Int);
pass q at shedule;
rewrite e in pp { match i: %d = A(x: %a, x: 1); emit { %d = B(%b, i); } }
condition loops(x: Int) :- loops(x);
condition needs(x: Int) :- x > 0;
rule f: r(b, n) :- edge(b, _), needs(n) else "{m}";"#,
        expect![[r#"
            the name `r` is defined twice [r: again here] [r: first here]
            unknown type `Blok` [Blok: not found] (did you mean `Block`?)
            unknown relation `edges` [edges: not found] (did you mean `edge`?)
            expected an Int, found a Block [b: this is a Block]
            `edge` takes 2 arguments [edge: given 1]
            the rule `b` is defined twice [b: again here] [b: first here]
            `c` is not bound here [c: nothing before this gives it a value]
            nothing can be added to `edge` [edge: it is an input, which is read from the MIR]
            `%n` would be an Int [%n: a name has a `%` exactly when it is a Value] (write `n`)
            `producer` has many values [producer: write `x in producer(..)`]
            expected an Inst, found a Block [b: this is a Block]
            Symbol has no order ["a": this is a Symbol]
            only the standard rules declare inputs and builtins [mine: wavelog has no code that provides this] (write a `relation`, a `table` or a `condition`)
            unknown stage `shedule` [shedule: not found] (did you mean `schedule`?)
            unknown pass `pp` [pp: not found] (declare it with `pass pp;`)
            the operand `x` is defined twice [x: again here] [x: first here]
            unknown value `%b` [%b: no clause binds it here, and no statement assigns it]
            expected an operand, found an Inst [i: this is an Inst] (`..inst` inherits its operands)
            `loops` uses itself [loops(x): a condition is written out where it is used] (make it a relation)
            `x` is not bound here [x: nothing before this gives it a value] [needs(n): this use of `needs` leaves it open]
            `m` is not bound here [m: nothing before this gives it a value]
        "#]],
    );
}

#[test]
fn cycles_duplicates_and_dead_rules() {
    check_errors(
        r#"
relation a(x: Int); relation b(x: Int); relation empty(x: Int);
table t(x: Int) { 1; 2; }
rule one: a(x) :- t(x), not b(x);
rule two: b(x) :- a(x);
rule again: b(y) :- a(y);
rule range: b(x) :- t(x), x > 4, 3 >= x;
rule both: b(x) :- t(x), not t(x);
rule opcodes: b(1) :- i: A(), i: B();
rule operands: b(1) :- i: A(offset: 1), i.offset == 2;
rule no_row: b(1) :- t(3);
rule no_rule: b(x) :- empty(x);
equality early: %x == k :- %x = A(src0: k), a(k);"#,
        expect![[r#"
            negation or aggregation in a cycle [b(x): this needs all of `b`] [a(x): before `a` is known]
            `again` is a duplicate of `two` [again: this adds nothing] [two: to this]
            `range` can never match [3 >= x: this cannot hold] [x > 4: where this does]
            `both` can never match [not t(x): this cannot hold] [t(x): where this does]
            `opcodes` can never match [B: this cannot hold] [A: where this does]
            `operands` can never match [i.offset == 2: this cannot hold] [offset: 1: where this does]
            `no_row` can never match [t(3): `t` has no such row]
            `no_rule` can never match [empty(x): `empty` has no rules and no rows]
            an equality cannot read a derived relation [a(k): `a` is computed after the equalities] (use a condition or a table)
        "#]],
    );
}

#[test]
fn size_and_nesting_are_bounded() {
    let rule = |body: String| format!("relation r(x: Int); rule big: r(x) :- x = 1, {body};");
    let mut doubling = rule("c40(x)".into()) + "condition c0(x: Int) :- x > 0;";
    let mut chain = rule("c5000(x)".into()) + "condition c0(x: Int) :- x > 0;";
    (0..40).for_each(|n| doubling += &format!("condition c{}(x: Int) :- c{n}(x), c{n}(x);", n + 1));
    (0..5000).for_each(|n| chain += &format!("condition c{}(x: Int) :- c{n}(x);", n + 1));
    let many = |text: &str| text.repeat(100_000);
    for (text, message) in [
        (rule(format!("x = 1{}", many(" + 1"))), "nests more than 48 deep"),
        (rule(format!("{} x > 0", many("not "))), "nests more than 48 deep"),
        (rule(format!("x = {}1{}", many("abs("), many(")"))), "nests more than 48 deep"),
        (rule(format!("{} x > 0", many("x > 0, "))), "more than 1000 literals"),
        (format!("rewrite w in p {{ emit {{ {}", many("for x = 1 { ")), "nested braces"),
        (format!("relation a(n: Int); rule r: a({}1);", "-".repeat(47)), "nests more than 48 deep"),
        (doubling, "more than 1000 literals"),
        (chain, "nests more than 96 deep"),
    ] {
        let errors = load(&text).unwrap_err();
        assert!(errors.iter().any(|it| it.message.contains(message)), "{:?}", errors[0]);
    }
}

#[test]
fn damaged_files_never_panic() {
    let cuts = (0..TOUR.len()).step_by(3);
    for damaged in cuts.flat_map(|at| {
        [1, 7, 40].map(|n| [&TOUR[..at], &TOUR[(at + n).min(TOUR.len())..]].concat())
    }) {
        let _ = load(&damaged);
        if let Ok(once) = format(SourceId(0), &damaged) {
            assert_eq!(format(SourceId(0), &once).unwrap(), once);
        }
    }
}
