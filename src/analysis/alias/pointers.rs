//! Follows a memory operand's pointer back through the embedded IR.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::mir::{Function, Pointer, split_list};

/// A pointer that takes more steps than this to trace is given up on.
const MAX_STEPS: usize = 64;

/// What a pointer points into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub name: String,
    /// One of the kinds that `object_kind` documents in rules/mir.rules.
    pub kind: &'static str,
}

/// Where a pointer comes from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The value that is left when constant offsets are taken away, and their sum.
    pub anchor: Option<(String, i64)>,
    pub object: Option<Object>,
}

pub struct Pointers<'a> {
    function: &'a Function,
    definitions: FxHashMap<&'a str, &'a str>,
    arguments: FxHashMap<&'a str, &'a str>,
}

impl<'a> Pointers<'a> {
    pub fn new(function: &'a Function) -> Pointers<'a> {
        let ir = function.ir();
        Pointers {
            function,
            definitions: ir.map(|ir| ir.definitions()).unwrap_or_default(),
            arguments: ir.iter().flat_map(|ir| ir.arguments()).collect(),
        }
    }

    pub fn origin(&self, pointer: &Pointer) -> Origin {
        let value = match pointer {
            Pointer::Ir(name) => format!("%{name}"),
            Pointer::Global(name) => format!("@{name}"),
            Pointer::Other(slot) if slot.starts_with("%stack.") => {
                let name = slot.split('.').take(2).collect::<Vec<_>>().join(".");
                let object = Object { name: name.clone(), kind: "stack slot" };
                return Origin { anchor: Some((name, 0)), object: Some(object) };
            }
            Pointer::Other(text) if text.starts_with('`') => untyped(text.trim_matches('`')).into(),
            _ => return Origin::default(),
        };
        Origin { anchor: self.anchor(&value), object: self.object(&value) }
    }

    /// The instruction or constant expression that makes a value.
    fn expression<'v>(&'v self, value: &'v str) -> &'v str {
        match value.strip_prefix('%') {
            Some(name) => self.definitions.get(name).copied().unwrap_or_default(),
            None => value,
        }
    }

    fn anchor(&self, value: &str) -> Option<(String, i64)> {
        let (mut value, mut offset) = (value, 0i64);
        for _ in 0..MAX_STEPS {
            let Some((base, Some(step))) = element_pointer(self.expression(value)) else { break };
            (value, offset) = (base, offset.checked_add(step)?);
        }
        // Each `poison` or `undef` may be another address.
        (value.starts_with(['%', '@']) || value == "null").then(|| (value.to_owned(), offset))
    }

    /// The one object behind every way to compute a value.
    fn object(&self, value: &str) -> Option<Object> {
        let (mut pending, mut seen, mut found) = (vec![value], FxHashSet::default(), None);
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            }
            let sources = sources(self.expression(value));
            if seen.len() > MAX_STEPS || sources.is_empty() && found.replace(value).is_some() {
                return None;
            }
            pending.extend(sources);
        }
        self.identify(found?)
    }

    fn identify(&self, value: &str) -> Option<Object> {
        let object = |name: &str, kind| Some(Object { name: name.to_owned(), kind });
        let has_word = |text: &str, word| text.split_whitespace().any(|own| own == word);
        if let Some(name) = value.strip_prefix('@') {
            let definition = self.function.ir_module().global(name)?;
            // All LDS that is sized at launch starts at one address, whatever its names.
            let is_dynamic =
                definition.contains("addrspace(3)") && has_word(definition, "external");
            let is_variable = has_word(definition, "global") || has_word(definition, "constant");
            let name = if is_dynamic { "dynamic LDS" } else { value };
            return object(name, "global").filter(|_| is_variable);
        }
        if let Some(argument) = self.arguments.get(value.strip_prefix('%')?) {
            let kind = if has_word(argument, "noalias") { "noalias argument" } else { "argument" };
            return object(value, kind);
        }
        let expression = self.expression(value);
        if expression.starts_with("alloca ") {
            return object(value, "alloca");
        }
        // llc has turned most of a kernel's arguments into loads by now.
        let (from, _) =
            self.anchor(untyped(split_list(expression.strip_prefix("load ")?).get(1)?))?;
        object(value, "argument").filter(|_| self.expression(&from).contains("kernarg.segment.ptr"))
    }
}

/// The value of `TYPE VALUE`, where the value may be a constant expression.
fn untyped(text: &str) -> &str {
    let expression = ["getelementptr ", "addrspacecast ", "inttoptr "].map(|word| text.find(word));
    match (expression.into_iter().flatten().min(), text.find(['%', '@'])) {
        (Some(start), Some(name)) => &text[start.min(name)..],
        (Some(start), None) | (None, Some(start)) => &text[start..],
        (None, None) => text.rsplit(' ').next().unwrap_or(text),
    }
}

/// The pointers that an expression's result is based on.
fn sources(expression: &str) -> Vec<&str> {
    let (operation, rest) = expression.split_once(' ').unwrap_or((expression, ""));
    let operands = || split_list(rest).into_iter();
    match operation {
        "getelementptr" => element_pointer(expression).map(|(base, _)| base).into_iter().collect(),
        "addrspacecast" | "bitcast" if rest.trim_start_matches('(').starts_with("ptr") => {
            let cast = rest.strip_prefix('(').unwrap_or(rest).rsplit_once(" to ");
            cast.map(|(value, _)| untyped(value)).into_iter().collect()
        }
        "select" => operands().skip(1).take(2).map(untyped).collect(),
        "phi" => {
            let incoming = operands().filter_map(|item| item.split_once('[')?.1.rsplit_once(','));
            incoming.map(|(value, _)| value.trim()).collect()
        }
        _ => {
            let call = expression.split_once("@llvm.amdgcn.make.buffer.rsrc");
            let arguments = call.and_then(|(_, rest)| rest.split_once('('));
            let first = arguments.and_then(|(_, list)| split_list(list).first().copied());
            first.map(untyped).into_iter().collect()
        }
    }
}

/// The base of a `getelementptr`, and the bytes that it adds if they are known.
fn element_pointer(expression: &str) -> Option<(&str, Option<i64>)> {
    let mut rest = expression.strip_prefix("getelementptr ")?;
    while let Some(("inbounds" | "nuw" | "nusw", after)) = rest.split_once(' ') {
        rest = after;
    }
    let constant = rest.strip_prefix('(').and_then(|inside| inside.strip_suffix(')'));
    let items = split_list(constant.unwrap_or(rest));
    let [pointee, base, indices @ ..] = &items[..] else { return None };
    let mut element = Some(*pointee);
    let mut step = |index: &&str| {
        let index: i64 = index.rsplit(' ').next()?.parse().ok()?;
        let this = element;
        element = this.and_then(sequence).map(|(_, inner)| inner);
        if index == 0 { Some(0) } else { index.checked_mul(type_bytes(this?)?) }
    };
    let mut indices = indices.iter().filter(|item| !item.starts_with('!'));
    let offset = indices.try_fold(0i64, |sum, index| sum.checked_add(step(index)?));
    Some((untyped(base), offset))
}

/// The length and element type of an array or vector type.
fn sequence(name: &str) -> Option<(i64, &str)> {
    let inside = name.strip_prefix(['[', '<'])?.strip_suffix([']', '>'])?;
    let (count, element) = inside.split_once(" x ")?;
    Some((count.parse().ok()?, element))
}

/// The distance between two values of a type in an array; `None` for a structure.
fn type_bytes(mut name: &str) -> Option<i64> {
    let mut count = 1i64;
    while let Some((length, element)) = sequence(name) {
        let padded = u32::try_from(length).ok()?.checked_next_power_of_two()?;
        count = count.checked_mul(if name.starts_with('<') { padded.into() } else { length })?;
        name = element;
    }
    count.checked_mul(match name {
        "i8" => 1,
        "i16" | "half" | "bfloat" => 2,
        "i32" | "float" => 4,
        "i64" | "double" => 8,
        _ => return None,
    })
}
