//! One case made ready for a solver, and its counterexamples in words.

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::Type;

use super::Rule;
use super::encode::{CHOICE, Data, Encoder, Exec, Inputs, Obligation, Query, Subject, join};
use super::normalize::Normalizer;
use super::search::{Model, Search, evaluate};
use super::symbols::{Symbols, Thing, conjuncts};
use crate::isa::meaning::{Bits, Op, Term, float_value, signed};

/// More choices than this, of `nsz` and `contract`, are not used.
const MOST_CHOICES: usize = 6;
/// The most combinations of masks that are tried one by one.
const MOST_MASKS: u64 = 4096;

/// A MIR file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Example {
    pub cpu: String,
    pub text: String,
}

pub struct Counterexample {
    /// On the rule's text, with the values and both results.
    pub report: Diagnostic,
    /// Functions that may show it, the plainest first.
    pub examples: Vec<Example>,
    /// Whether the fault is a number that does not fit, so that the engine refuses the match.
    pub overflows: bool,
    /// Whether it is in the instruction itself, and so shows in no run.
    pub is_illegal: bool,
}

pub struct Problem<'p, 'e, 't> {
    pub encoder: &'p Encoder<'e, 't>,
    pub query: &'p Query<'t>,
    pub normalizer: Normalizer<'t>,
    symbols: &'p Symbols<'t>,
}

impl<'p, 'e, 't> Problem<'p, 'e, 't> {
    pub fn new(
        symbols: &'p Symbols<'t>,
        encoder: &'p Encoder<'e, 't>,
        query: &'p Query<'t>,
    ) -> Self {
        Problem {
            encoder,
            query,
            normalizer: Normalizer::new(symbols.terms, &query.assumptions),
            symbols,
        }
    }

    /// The same under other assumptions.
    pub fn with(&self, assumptions: &[Term]) -> Self {
        Problem { normalizer: Normalizer::new(self.symbols.terms, assumptions), ..*self }
    }

    /// A claim in normal form, for each way in which the old code may use its freedom. The first uses none.
    pub fn alternatives(&self, claim: Bits<'t>) -> Vec<Bits<'t>> {
        let (terms, claim) = (self.symbols.terms, self.normalizer.rewrite(claim.term));
        if claim.value().is_some() {
            return vec![claim];
        }
        let is_choice =
            |term: &Term| self.symbols.question(*term).is_some_and(|it| it.name == CHOICE);
        let choices = Vec::from_iter(terms.beneath([claim.term]).into_iter().filter(is_choice));
        if choices.is_empty() {
            return vec![claim];
        }
        let with = |way: u64| {
            let values = choices
                .iter()
                .zip(0..)
                .map(|(&it, at)| (it, terms.truth(at < MOST_CHOICES && way >> at & 1 == 1).term));
            Normalizer::with(terms, FxHashMap::from_iter(values)).rewrite(claim.term)
        };
        (0..1 << choices.len().min(MOST_CHOICES)).map(with).collect()
    }

    pub fn violation(&self, obligation: &Obligation<'t>) -> Bits<'t> {
        !self.symbols.terms.any(self.alternatives(obligation.holds))
    }

    /// Whether a counterexample would convince a reader: two NaNs do not, nor does code that runs
    /// in no lane.
    pub fn is_telling(&self, obligation: &Obligation<'t>) -> Bits<'t> {
        match &obligation.subject {
            Subject::Values { sides, is_mask: false, .. } if self.encoder.has_floats.get() => {
                let are_nans = join(&sides[0]).is_nan() & join(&sides[1]).is_nan();
                self.runs() & !self.normalizer.rewrite(are_nans.term)
            }
            _ => self.runs(),
        }
    }

    /// Whether the lane is on at every instruction.
    pub fn runs(&self) -> Bits<'t> {
        self.normalizer.rewrite(self.encoder.is_active_throughout().term)
    }

    /// The assumptions, the wishes if asked for, and last of all `goal`.
    pub fn facts(&self, goal: Bits<'t>, with_wishes: bool) -> Vec<Term> {
        let mut facts = self.normalizer.assumptions.clone();
        let wishes = self
            .query
            .wishes
            .iter()
            .map(|&it| self.normalizer.rewrite(it))
            .filter(|it| with_wishes && !it.is_false());
        wishes.for_each(|it| conjuncts(it, &mut facts));
        facts.push(goal.term);
        facts
    }

    /// Whether each value of the small masks whose bits the facts count makes one of them false.
    pub fn is_contradictory_for_each_mask(&self, facts: &[Term]) -> bool {
        let terms = self.symbols.terms;
        let all = terms.beneath(facts.iter().copied());
        let counted = all.into_iter().filter(|&it| terms.node(it).op == Op::Popcount);
        let mut ways = vec![FxHashMap::default()];
        for mask in
            terms.beneath(counted).into_iter().filter(|&it| self.symbols.question(it).is_some())
        {
            let Some([least, most]) = self.normalizer.range(mask) else { continue };
            if most.abs_diff(least).saturating_mul(ways.len() as u64) > MOST_MASKS {
                return false;
            }
            let with = |way: FxHashMap<Term, Term>| {
                (least..=most).map(move |value| {
                    let mut way = way.clone();
                    way.insert(mask, terms.get(mask).with(value as u64).term);
                    way
                })
            };
            ways = ways.into_iter().flat_map(with).collect();
        }
        ways.len() > 1
            && ways.into_iter().all(|way| {
                let normalizer = Normalizer::with(terms, way);
                facts.iter().any(|&it| normalizer.rewrite(it).is_false())
            })
    }

    pub fn search(&self, facts: &[Term]) -> Search {
        Search::new(self.symbols.terms, facts, self.encoder.has_floats.get())
    }

    pub fn eval(&self, model: &Model, term: Bits<'t>) -> u64 {
        evaluate(self.symbols.terms, model, self.normalizer.rewrite(term.term).term)
    }

    pub fn example(&self, model: &Model, inputs: Inputs, exec: Exec) -> Option<Example> {
        let text = self.encoder.draw(&|term| self.eval(model, term), inputs, exec)?;
        Some(Example { cpu: self.encoder.case.target.cpu().to_owned(), text })
    }

    pub fn counterexample(
        &self,
        rule: Rule<'_>,
        obligation: &Obligation<'t>,
        model: &Model,
    ) -> Counterexample {
        let (cpu, eval) = (self.encoder.case.target.cpu(), |term| self.eval(model, term));
        let label = match &obligation.subject {
            Subject::Values { name, sides, is_mask } => {
                let [old, new] = sides.each_ref().map(|it| self.show(model, it, *is_mask));
                match rule {
                    Rule::Rewrite(_) => format!("{name} is {old} before, and {new} after"),
                    Rule::Equality(_) => format!("{name} are {old} and {new}"),
                }
            }
            Subject::Field { opcode, name, number, field } => format!(
                "{} does not fit `{name}` of {}, which holds {} to {}",
                eval(*number) as i64,
                opcode.name(),
                field.range().start(),
                field.range().end()
            ),
            Subject::Modifiers(opcode) => format!("{} cannot have these modifiers", opcode.name()),
            Subject::Extent(opcode) => {
                format!("{} touches bytes that `bytes` and `skip` leave out", opcode.name())
            }
            Subject::Stores => "this stores other bytes, or to other places".to_owned(),
            Subject::Alignment(opcode, 1) => {
                format!("the address of {} is undefined", opcode.name())
            }
            Subject::Alignment(opcode, bytes) => {
                format!("{} needs an address that is a multiple of {bytes}", opcode.name())
            }
            Subject::Volatile => "a volatile access must stay as it is".to_owned(),
            Subject::NoWrap => "the sum wraps".to_owned(),
        };
        let mut report = Diagnostic::error(format!("`{}` is wrong on {cpu}", rule.name()))
            .label(obligation.span, label);
        let values = self.variables(model);
        report.notes.extend((!values.is_empty()).then(|| format!("with {}", values.join(", "))));
        let [old, new] = self
            .encoder
            .starts()
            .map(|all| Vec::from_iter(all.into_iter().map(|it| address(eval(it)))).join(", "));
        if !old.is_empty()
            && !new.is_empty()
            && !matches!(obligation.subject, Subject::Field { .. })
        {
            report.notes.push(format!("the accesses start at {old} before, and at {new} after"));
        }
        let mut examples = Vec::new();
        for inputs in [Inputs::Constants, Inputs::Arguments, Inputs::Hidden] {
            examples.extend([Exec::Given, Exec::Written].map(|it| self.example(model, inputs, it)));
        }
        examples.dedup();
        Counterexample {
            report,
            examples: examples.into_iter().flatten().collect(),
            overflows: matches!(obligation.subject, Subject::Field { .. }),
            is_illegal: matches!(obligation.subject, Subject::Modifiers(_) | Subject::Extent(_)),
        }
    }

    /// The numbers and values that the rule has names for.
    fn variables(&self, model: &Model) -> Vec<String> {
        let frame = &self.encoder.case.frame;
        let show = |(variable, thing): (&wavelog_grammar::rules::Variable, &Option<Thing>)| {
            let text = match (*thing)? {
                _ if variable.name.is_empty() => return None,
                Thing::Word(term) if variable.ty == Type::Int => {
                    (self.eval(model, self.symbols.terms.get(term)) as i64).to_string()
                }
                Thing::Value(value) => {
                    self.show(model, &self.encoder.data(value), self.encoder.is_mask(value))
                }
                Thing::Opcode(opcode) => opcode.name().to_owned(),
                _ => return None,
            };
            Some(format!("{} = {text}", variable.name))
        };
        frame.variables.iter().zip(&frame.things).filter_map(show).collect()
    }

    fn show(&self, model: &Model, data: &Data<'t>, is_mask: bool) -> String {
        if data.iter().all(|it| self.eval(model, it.poison) == 1) {
            return "undefined".to_owned();
        } else if is_mask {
            return (self.eval(model, self.encoder.bit_of(data)) == 1).to_string();
        }
        let dword = |it: &super::encode::Dword<'t>| {
            (self.eval(model, it.poison) == 0).then(|| self.eval(model, it.bits))
        };
        let (bits, value) = match Vec::from_iter(data.iter().map(dword))[..] {
            [Some(only)] => (32, only),
            [Some(low), Some(high)] => (64, high << 32 | low),
            ref all => {
                let show =
                    |it: &Option<u64>| it.map_or("undefined".to_owned(), |it| format!("{it:#x}"));
                return format!("[{}]", Vec::from_iter(all.iter().map(show)).join(", "));
            }
        };
        match signed(value, bits) {
            _ if self.encoder.has_floats.get() && bits == 32 => {
                format!("{value:#010x} ({:?})", float_value(value, 32) as f32)
            }
            _ if self.encoder.has_floats.get() => {
                format!("{value:#018x} ({:?})", float_value(value, 64))
            }
            small @ -4096..=4096 => small.to_string(),
            _ => format!("{value:#x}"),
        }
    }
}

fn address(flat: u64) -> String {
    use crate::isa::meaning::{GDS_WINDOW, LDS_WINDOW, SCRATCH_WINDOW};
    let is_in_window = [LDS_WINDOW, GDS_WINDOW, SCRATCH_WINDOW].contains(&(flat >> 32));
    format!("{:#x}", if is_in_window { flat & 0xffff_ffff } else { flat })
}
