//! The values of llc's formulas. Where a function calls another, llc states its registers not as a
//! number but over symbols, such as `max(35, callee.num_vgpr)`, and leaves the sum to the assembler.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::isa::Target;

/// Deeper formulas, and circles of symbols, have no value.
const MOST_DEPTH: u32 = 400;

pub(super) struct Symbols<'a> {
    target: &'a Target,
    formulas: FxHashMap<&'a str, &'a str>,
    values: RefCell<FxHashMap<&'a str, Option<u32>>>,
}

impl<'a> Symbols<'a> {
    pub fn new(text: &'a str, target: &'a Target) -> Symbols<'a> {
        let formulas = text.lines().filter_map(|it| it.strip_prefix("\t.set ")?.split_once(", "));
        Symbols { target, formulas: formulas.collect(), values: RefCell::default() }
    }

    /// The value of the formula that `text` starts with.
    pub fn evaluate(&self, mut text: &'a str) -> Option<u32> {
        self.chain(&mut text, 0)
    }

    /// llc brackets every operand that has an operator of its own, so none binds tighter.
    fn chain(&self, rest: &mut &'a str, depth: u32) -> Option<u32> {
        let mut value = self.operand(rest, depth)?;
        while let Some(operator @ ('+' | '-' | '*' | '/')) = rest.chars().next() {
            *rest = &rest[1..];
            let right = self.operand(rest, depth)?;
            value = match operator {
                '+' => value.checked_add(right),
                '-' => value.checked_sub(right),
                '*' => value.checked_mul(right),
                _ => value.checked_div(right),
            }?;
        }
        Some(value)
    }

    fn operand(&self, rest: &mut &'a str, depth: u32) -> Option<u32> {
        if depth > MOST_DEPTH {
            return None;
        }
        *rest = rest.trim_start();
        let is_end = |it: char| !(it.is_alphanumeric() || "_.$@".contains(it));
        let length = match rest.strip_prefix('"') {
            Some(quoted) => quoted.find('"')? + 2,
            None => rest.find(is_end).unwrap_or(rest.len()),
        };
        let (word, after) = rest.split_at(length);
        *rest = after;
        if !rest.starts_with('(') {
            let number =
                word.strip_prefix("0x").map_or(word.parse(), |it| u32::from_str_radix(it, 16));
            return number.ok().or_else(|| self.symbol(word, depth));
        }
        let mut arguments = Vec::new();
        while let Some(next) = rest.strip_prefix(['(', ',']) {
            *rest = next;
            arguments.push(self.chain(rest, depth + 1)?);
        }
        *rest = rest.strip_prefix(')')?;
        self.call(word, &arguments)
    }

    fn symbol(&self, name: &'a str, depth: u32) -> Option<u32> {
        if let Some(&known) = self.values.borrow().get(name) {
            return known;
        }
        self.values.borrow_mut().insert(name, None);
        let value = self.chain(&mut { *self.formulas.get(name)? }, depth + 1);
        self.values.borrow_mut().insert(name, value);
        value
    }

    fn call(&self, function: &str, arguments: &[u32]) -> Option<u32> {
        Some(match (function, arguments) {
            ("", &[value]) => value,
            ("max", all) => *all.iter().max()?,
            ("or", all) => all.iter().fold(0, |bits, more| bits | more),
            ("alignto", &[value, multiple]) => value.checked_next_multiple_of(multiple)?,
            ("totalnumvgprs", &[agprs, vgprs]) if agprs.max(vgprs) < 1 << 16 => {
                self.target.vgpr_total(vgprs, agprs)
            }
            ("extrasgprs", &[vcc, flat_scratch, xnack]) => {
                self.target.extra_sgprs_with(vcc != 0, flat_scratch != 0, xnack != 0)
            }
            ("occupancy", &[most, granule, file, _, ceiling, sgprs, vgprs]) => {
                let for_vgprs = file / vgprs.max(1).checked_next_multiple_of(granule)?;
                for_vgprs.max(1).min(most).min(ceiling).min(self.target.waves_for_sgprs(sgprs))
            }
            _ => return None,
        })
    }
}
