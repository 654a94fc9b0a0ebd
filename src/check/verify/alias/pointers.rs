//! Follows the IR values that memory operands name back to the objects that they point into.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::mir::{Function, MemOperand, Pointer, split_list};

/// A value (`%p`, `@g`, `%stack.0`) and a distance from it.
#[derive(Clone, Debug)]
pub struct Location {
    pub base: String,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Global,
    /// An `alloca`, a stack object or a `noalias` argument.
    Local,
    Argument,
    /// Loaded, or made from an integer: it can be anything that has escaped.
    Loaded,
    Unknown,
}

/// Longer chains and larger webs of pointers count as unknown.
const LONGEST_WALK: usize = 256;

pub struct Pointers<'a> {
    definitions: FxHashMap<&'a str, &'a str>,
    arguments: FxHashMap<&'a str, &'a str>,
    objects: FxHashMap<Pointer, Rc<[(String, Origin)]>>,
}

/// The value at the end of `ptr addrspace(1) %p`, or the global in a constant expression.
fn value(typed: &str) -> &str {
    let start = typed.find('@').or(typed.rfind('%')).unwrap_or(0);
    let name = &typed[start..];
    let quoted =
        name.get(1..).and_then(|rest| rest.strip_prefix('"')).and_then(|rest| rest.find('"'));
    let end = quoted.map(|at| at + 3).or(name.find([' ', ',', ')', '`']));
    &name[..end.unwrap_or(name.len())]
}

/// The size of an IR type, and the type of its elements.
fn layout(name: &str) -> Option<(i64, Option<&str>)> {
    let (mut count, mut inner, mut element) = (1i64, name, None);
    while let Some(rest) = inner.strip_prefix(['[', '<']) {
        let (length, rest) = rest.get(..rest.len().checked_sub(1)?)?.split_once(" x ")?;
        let length: u32 = length.parse().ok()?;
        let padded =
            if inner.starts_with('<') { length.checked_next_power_of_two()? } else { length };
        (count, inner) = (count.checked_mul(padded.into())?, rest);
        element = element.or(Some(rest));
    }
    let bytes = match inner {
        "i8" => 1,
        "i16" | "half" | "bfloat" => 2,
        "i32" | "float" | "ptr addrspace(3)" | "ptr addrspace(5)" => 4,
        "i64" | "double" | "ptr" | "ptr addrspace(1)" | "ptr addrspace(4)" => 8,
        _ => return None,
    };
    Some((count.checked_mul(bytes)?, element))
}

/// The pointer of a `getelementptr` whose indices are constants, and the bytes that it adds.
fn constant_step(operands: &str) -> Option<(&str, i64)> {
    let items = split_list(operands);
    let [mut element, pointer, ref indices @ ..] = items[..] else { return None };
    while let Some(("inbounds" | "nuw" | "nusw", rest)) = element.split_once(' ') {
        element = rest;
    }
    let (mut element, mut offset) = (Some(element), 0i64);
    for index in indices.iter().filter(|index| !index.starts_with('!')) {
        let (size, inner) = layout(element?)?;
        offset = offset.checked_add(size.checked_mul(index.rsplit(' ').next()?.parse().ok()?)?)?;
        element = inner;
    }
    (!pointer.ends_with(')')).then(|| (value(pointer), offset))
}

fn name(pointer: &Pointer) -> Option<String> {
    match pointer {
        Pointer::Unknown => None,
        Pointer::Ir(name) => Some(format!("%{name}")),
        Pointer::Global(name) => Some(format!("@{name}")),
        Pointer::Other(text) => Some(text.to_string()),
    }
}

impl<'a> Pointers<'a> {
    pub fn new(function: &'a Function) -> Pointers<'a> {
        Pointers {
            definitions: function.ir().map(|ir| ir.definitions()).unwrap_or_default(),
            arguments: function.ir().into_iter().flat_map(|ir| ir.arguments()).collect(),
            objects: FxHashMap::default(),
        }
    }

    /// The opcode that defines a value, and its operands.
    fn definition(&self, name: &str) -> Option<(&'a str, &'a str)> {
        self.definitions.get(name.strip_prefix('%')?)?.split_once(' ')
    }

    pub fn locate(&self, operand: &MemOperand) -> Option<Location> {
        let name = name(&operand.pointer)?;
        let (mut base, mut offset) = (name.as_str(), operand.offset);
        for _ in 0..LONGEST_WALK {
            let step = match self.definition(base) {
                Some(("getelementptr", operands)) => constant_step(operands),
                Some(("bitcast" | "addrspacecast", operands)) => operands
                    .split_once(" to ")
                    .filter(|it| !it.0.ends_with(')'))
                    .map(|it| (value(it.0), 0)),
                _ => None,
            };
            let Some((pointer, step)) = step else { break };
            (base, offset) = (pointer, offset.checked_add(step)?);
        }
        Some(Location { base: base.to_owned(), offset })
    }

    /// Whether the two point into different objects.
    pub fn are_apart(&mut self, one: &MemOperand, other: &MemOperand) -> bool {
        let (ones, others) = (self.objects(&one.pointer), self.objects(&other.pointer));
        let apart = |one: &(String, Origin), other: &(String, Origin)| match (one.1, other.1) {
            (Origin::Unknown, _) | (_, Origin::Unknown) => false,
            (Origin::Local, _) | (_, Origin::Local) | (Origin::Global, Origin::Global) => {
                one.0 != other.0
            }
            _ => false,
        };
        !ones.is_empty()
            && !others.is_empty()
            && ones.iter().all(|one| others.iter().all(|other| apart(one, other)))
    }

    fn objects(&mut self, pointer: &Pointer) -> Rc<[(String, Origin)]> {
        if !self.objects.contains_key(pointer) {
            let found = name(pointer).and_then(|name| self.walk(&name)).unwrap_or_default();
            self.objects.insert(pointer.clone(), found.into());
        }
        self.objects[pointer].clone()
    }

    fn walk(&self, start: &str) -> Option<Vec<(String, Origin)>> {
        let start = if start.contains('@') { value(start) } else { start };
        let (mut seen, mut work, mut objects) = (FxHashSet::default(), vec![start], Vec::new());
        while let Some(name) = work.pop() {
            if !seen.insert(name) {
                continue;
            }
            (seen.len() < LONGEST_WALK).then_some(())?;
            match self.definition(name) {
                Some(("getelementptr", operands)) => work.push(value(split_list(operands).get(1)?)),
                Some(("bitcast" | "addrspacecast", operands)) => {
                    work.push(value(operands.split_once(" to ")?.0))
                }
                Some(("select", operands)) => {
                    work.extend(split_list(operands).get(1..3)?.iter().map(|it| value(it)))
                }
                Some(("phi", operands)) => {
                    for input in split_list(operands).into_iter().filter(|it| !it.starts_with('!'))
                    {
                        let pair = split_list(input.split_once('[')?.1);
                        work.extend(
                            pair.first()
                                .filter(|it| !matches!(**it, "poison" | "undef"))
                                .map(|it| value(it)),
                        );
                    }
                }
                Some(("call" | "tail", operands))
                    if operands.contains("@llvm.amdgcn.make.buffer.rsrc") =>
                {
                    let arguments = operands[operands.find('@')?..].split_once('(')?.1;
                    work.push(value(split_list(arguments).first()?));
                }
                definition => objects.push((name.to_owned(), self.origin(name, definition))),
            }
        }
        Some(objects)
    }

    fn origin(&self, name: &str, definition: Option<(&str, &str)>) -> Origin {
        match (definition, name.strip_prefix('%').and_then(|name| self.arguments.get(name))) {
            (Some(("alloca", _)), _) => Origin::Local,
            (Some(("load" | "inttoptr", _)), _) => Origin::Loaded,
            (None, Some(text)) if text.split(' ').any(|word| word == "noalias") => Origin::Local,
            (None, Some(_)) => Origin::Argument,
            (None, None) if name.starts_with("%stack.") => Origin::Local,
            (None, None) if name.starts_with('@') => Origin::Global,
            _ => Origin::Unknown,
        }
    }
}
