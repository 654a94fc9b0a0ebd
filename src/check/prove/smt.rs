//! Talks SMT-LIB to a solver. A term of one bit is a `Bool` there, and any other a bit vector.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::integers;
use super::search::Model;
use crate::isa::meaning::{Node, Op, Rounding, Term, Terms, float_bits, ones, some_nan};

pub enum Answer {
    Unsat,
    Sat(Model),
    /// The budget ran out.
    Unknown,
}

pub struct Solver {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    stop: Arc<AtomicBool>,
    pub queries: usize,
}

impl Solver {
    /// `command` is a program that reads SMT-LIB from its standard input, and its arguments.
    pub fn start(command: &str, stop: Arc<AtomicBool>) -> io::Result<Solver> {
        let mut words = command.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        let is_z3 =
            std::path::Path::new(command.get_program()).file_stem().is_some_and(|it| it == "z3");
        command.args(words).args(is_z3.then_some("-in"));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Solver { child, input, output: BufReader::new(output), stop, queries: 0 })
    }

    /// What the solver prints for some commands.
    fn send(&mut self, commands: &str) -> io::Result<String> {
        tracing::trace!("{commands}");
        // It may answer an error before it has read everything, so the writing must not block that.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                writeln!(self.input, "{commands}(echo \"end\")").and_then(|()| self.input.flush())
            });
            let mut answer = String::new();
            for line in (&mut self.output).lines() {
                match line? {
                    line if line.trim_matches(['"', ' ']) == "end" => return Ok(answer),
                    line => answer = answer + &line + "\n",
                }
            }
            Err(io::Error::other("it ended without an answer"))
        })
    }

    /// Whether the facts can hold together. `None` if that takes more than so many steps.
    fn ask(
        &mut self,
        terms: &Terms,
        definitions: &str,
        facts: &[Term],
        budget: u64,
    ) -> io::Result<Option<bool>> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.queries += 1;
        let mut script = format!(
            "(reset)\n(set-option :produce-models true)\n(set-option :reproducible-resource-limit {budget})\n{definitions}"
        );
        facts.iter().for_each(|&it| _ = writeln!(script, "(assert {})", Printer(terms).name(it)));
        let answer = self.send(&(script + "(check-sat)\n"))?;
        match &Vec::from_iter(answer.lines().filter(|it| !is_spent(it) && *it != "unsupported"))[..]
        {
            ["unsat"] => Ok(Some(false)),
            ["sat"] => Ok(Some(true)),
            [] | ["unknown"] if !answer.is_empty() => Ok(None),
            _ => Err(io::Error::other(format!(
                "it answered `{}`",
                answer.lines().next().unwrap_or_default()
            ))),
        }
    }

    /// Whether linear arithmetic is enough to contradict the facts.
    pub fn contradicts_as_integers(
        &mut self,
        terms: &Terms,
        facts: &[Term],
        budget: u64,
    ) -> io::Result<bool> {
        let definitions = integers::definitions(terms, &terms.beneath(facts.iter().copied()));
        Ok(self.ask(terms, &definitions, facts, budget)? == Some(false))
    }

    /// Whether the facts can hold together, within so many of the solver's steps.
    pub fn check(&mut self, terms: &Terms, facts: &[Term], budget: u64) -> io::Result<Answer> {
        let all = terms.beneath(facts.iter().copied());
        match self.ask(terms, &definitions(terms, &all), facts, budget)? {
            Some(true) => {}
            Some(false) => return Ok(Answer::Unsat),
            None => return Ok(Answer::Unknown),
        }
        let variables =
            Vec::from_iter(all.into_iter().filter(|&it| matches!(terms.node(it).op, Op::Var(_))));
        let names: String = variables.iter().map(|it| format!(" t{}", it.index())).collect();
        let answer =
            if names.is_empty() { names } else { self.send(&format!("(get-value ({names}))\n"))? };
        let value = |word: &str| match word.split_at_checked(2)? {
            ("#x", digits) => u64::from_str_radix(digits, 16).ok(),
            ("#b", digits) => u64::from_str_radix(digits, 2).ok(),
            _ => word.parse::<bool>().ok().map(u64::from),
        };
        let values = Vec::from_iter(answer.split(['(', ')', ' ', '\n']).filter_map(value));
        if values.len() != variables.len() {
            return if answer.lines().any(is_spent) {
                Ok(Answer::Unknown)
            } else {
                Err(io::Error::other("it gave no values"))
            };
        }
        Ok(Answer::Sat(variables.into_iter().zip(values).collect()))
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn is_spent(line: &str) -> bool {
    line.contains("resource limit") || line.contains("canceled")
}

/// The logic, and a name for each term.
fn definitions(terms: &Terms, all: &[Term]) -> String {
    let has = |test: fn(Op) -> bool| all.iter().any(|&it| test(terms.node(it).op));
    let logic = match (has(|op| matches!(op, Op::Apply(_))), has(Op::is_float)) {
        (false, false) => "QF_BV",
        (true, false) => "QF_UFBV",
        (false, true) => "QF_BVFP",
        (true, true) => "ALL",
    };
    let mut text = format!("(set-logic {logic})\n");
    if has(|op| matches!(op, Op::Apply(_))) {
        text += "(declare-fun f0 ((_ BitVec 64) (_ BitVec 64)) (_ BitVec 64))\n";
    }
    all.iter().for_each(|&term| Printer(terms).define(term, &mut text));
    text
}

struct Printer<'t>(&'t Terms);

fn number(value: u64, bits: u32) -> String {
    format!("(_ bv{} {bits})", value & ones(bits))
}

/// The function that makes a float of so many bits.
fn to_float(bits: u32, suffix: &str) -> String {
    let precision = float_bits(f64::INFINITY, bits).trailing_zeros() + 1;
    format!("(_ to_fp{suffix} {} {precision})", bits - precision)
}

impl Printer<'_> {
    fn name(&self, term: Term) -> String {
        match self.0.node(term) {
            Node { op: Op::Const(value), bits: 1, .. } => (value == 1).to_string(),
            Node { op: Op::Const(value), bits, .. } => number(value, bits),
            _ => format!("t{}", term.index()),
        }
    }

    fn vector(&self, term: Term) -> String {
        if self.0.node(term).bits == 1 {
            format!("(ite {} #b1 #b0)", self.name(term))
        } else {
            self.name(term)
        }
    }

    fn define(&self, term: Term, text: &mut String) {
        let (node, name) = (self.0.node(term), self.name(term));
        let sort =
            if node.bits == 1 { "Bool".to_owned() } else { format!("(_ BitVec {})", node.bits) };
        _ = match (node.op, self.float(node)) {
            (Op::Const(_), _) => Ok(()),
            (Op::Var(_), _) => writeln!(text, "(declare-const {name} {sort})"),
            // SMT-LIB has no way from a float to its bits, but to ask for bits that give the float.
            (_, Some(float)) => writeln!(
                text,
                "(declare-const {name} {sort})\n(assert (let ((x {float})) (ite (fp.isNaN x) (= {name} {}) (= ({} {name}) x))))",
                number(some_nan(node.bits), node.bits),
                to_float(node.bits, "")
            ),
            _ => writeln!(text, "(define-fun {name} () {sort} {})", self.body(node)),
        };
    }

    fn floats(&self, node: Node) -> [String; 3] {
        node.args.map(|it| format!("({} {})", to_float(node.from, ""), self.name(it)))
    }

    /// The result of an operation that gives a float.
    fn float(&self, node: Node) -> Option<String> {
        if let Op::FromInt { signed } = node.op {
            let convert = to_float(node.bits, if signed { "" } else { "_unsigned" });
            return Some(format!("({convert} RNE {})", self.vector(node.args[0])));
        }
        let [a, b, c] = node.op.is_float().then(|| self.floats(node))?;
        Some(match node.op {
            Op::FAdd => format!("(fp.add RNE {a} {b})"),
            Op::FMul => format!("(fp.mul RNE {a} {b})"),
            Op::Fma => format!("(fp.fma RNE {a} {b} {c})"),
            Op::FConvert => format!("({} RNE {a})", to_float(node.bits, "")),
            Op::FRound(Rounding::NearestEven) => format!("(fp.roundToIntegral RNE {a})"),
            Op::FRound(Rounding::TowardZero) => format!("(fp.roundToIntegral RTZ {a})"),
            Op::FRound(Rounding::Up) => format!("(fp.roundToIntegral RTP {a})"),
            Op::FRound(Rounding::Down) => format!("(fp.roundToIntegral RTN {a})"),
            _ => return None,
        })
    }

    fn body(&self, node @ Node { op, bits, from, args }: Node) -> String {
        let ([p, q, r], [a, b, _]) = (args.map(|it| self.name(it)), args.map(|it| self.vector(it)));
        let bit = |at: u32| format!("((_ extract {at} {at}) {a})");
        let vector = match op {
            Op::Not if bits == 1 => return format!("(not {p})"),
            Op::And if bits == 1 => return format!("(and {p} {q})"),
            Op::Or if bits == 1 => return format!("(or {p} {q})"),
            Op::Xor if bits == 1 => return format!("(xor {p} {q})"),
            Op::Eq => return format!("(= {p} {q})"),
            Op::Ult => return format!("(bvult {a} {b})"),
            Op::Slt => return format!("(bvslt {a} {b})"),
            Op::Ite => return format!("(ite {p} {q} {r})"),
            Op::FLess | Op::FEqual => {
                let [a, b, _] = self.floats(node);
                return format!("({} {a} {b})", if op == Op::FLess { "fp.lt" } else { "fp.eq" });
            }
            Op::MulOverflows { signed } => {
                let wide = format!("(_ {}_extend {from})", if signed { "sign" } else { "zero" });
                return format!(
                    "(distinct (bvmul ({wide} {a}) ({wide} {b})) ({wide} (bvmul {a} {b})))"
                );
            }
            Op::Not => format!("(bvnot {a})"),
            Op::Div => format!("(bvsdiv {a} {b})"),
            Op::Extract(low) => format!("((_ extract {} {low}) {a})", low + bits - 1),
            Op::ZeroExtend => format!("((_ zero_extend {}) {a})", bits - from),
            Op::SignExtend => format!("((_ sign_extend {}) {a})", bits - from),
            Op::Concat => format!("(concat {a} {b})"),
            Op::Popcount => {
                let ones: String =
                    (0..bits).map(|at| format!(" ((_ zero_extend 6) {})", bit(at))).collect();
                format!("((_ zero_extend {}) (bvadd{ones}))", bits - 7)
            }
            Op::LeadingZeros => (0..bits).fold(number(bits.into(), bits), |lower, at| {
                format!(
                    "(ite (= #b1 {}) {} {lower})",
                    bit(at),
                    number((bits - 1 - at).into(), bits)
                )
            }),
            Op::Reverse => {
                (1..bits).fold(bit(0), |high, at| format!("(concat {high} {})", bit(at)))
            }
            Op::ToInt { signed } => {
                let ([x, ..], most) = (self.floats(node), ones(bits - u32::from(signed)));
                let limit = |value: f64| {
                    format!("({} {})", to_float(from, ""), number(float_bits(value, from), from))
                };
                let (low, high) = (
                    limit(if signed { -1.0 - most as f64 } else { 0.0 }),
                    limit(most as f64 + 1.0),
                );
                let convert = format!("(_ fp.to_{}bv {bits})", if signed { 's' } else { 'u' });
                let [zero, least, most] = [0, !most, most].map(|it| number(it, bits));
                format!(
                    "(ite (fp.isNaN {x}) {zero} (ite (fp.leq {x} {low}) {least} (ite (fp.geq {x} {high}) {most} ({convert} RTZ {x}))))"
                )
            }
            Op::Apply(function) => format!("(f{function} {a} {b})"),
            _ => format!("(bv{} {a} {b})", format!("{op:?}").to_lowercase()),
        };
        if bits == 1 { format!("(= #b1 {vector})") } else { vector }
    }
}
