//! Alias scopes and type-based aliasing, as LLVM's language reference defines them.

use rustc_hash::FxHashMap;

use crate::mir::{IrModule, MemOperand};

/// Type graphs are shallow; this only stops a malformed, cyclic one.
const DEEPEST_TYPE: usize = 64;

pub struct Metadata<'a> {
    module: &'a IrModule,
    types_apart: FxHashMap<(&'a str, &'a str), bool>,
    scopes_apart: FxHashMap<(&'a str, &'a str), bool>,
}

/// An access to a value of type `access` at `offset` in an object of type `base`.
#[derive(Clone, Copy)]
struct Tag<'a> {
    base: &'a str,
    access: &'a str,
    offset: i64,
}

fn integer(element: &str) -> Option<i64> {
    element.rsplit(' ').next()?.parse().ok()
}

impl<'a> Metadata<'a> {
    pub fn new(module: &'a IrModule) -> Metadata<'a> {
        Metadata { module, types_apart: FxHashMap::default(), scopes_apart: FxHashMap::default() }
    }

    pub fn separates(&mut self, one: &'a MemOperand, other: &'a MemOperand) -> bool {
        let module = self.module;
        let mut excludes = |one: &'a MemOperand, other: &'a MemOperand| {
            let lists = one.metadata("!alias.scope").zip(other.metadata("!noalias"));
            lists.is_some_and(|it| {
                *self.scopes_apart.entry(it).or_insert_with(|| covers(module, it.0, it.1))
            })
        };
        excludes(one, other)
            || excludes(other, one)
            || one.metadata("!tbaa").zip(other.metadata("!tbaa")).is_some_and(|tags| {
                let apart = || types_are_apart(module, tags.0, tags.1).unwrap_or(false);
                *self.types_apart.entry(tags).or_insert_with(apart)
            })
    }
}

/// Whether, in some domain, all of `scopes` are among `excluded`.
fn covers(module: &IrModule, scopes: &str, excluded: &str) -> bool {
    let domain = |scope| module.elements(scope).get(1).copied();
    let (scopes, excluded) = (module.elements(scopes), module.elements(excluded));
    scopes.iter().any(|&scope| {
        let mut peers = scopes.iter().filter(|&&peer| domain(peer) == domain(scope));
        peers.all(|peer| excluded.contains(peer))
    })
}

fn types_are_apart(module: &IrModule, one: &str, other: &str) -> Option<bool> {
    let tag = |node| match module.elements(node)[..] {
        [base, access, offset, ..] if !base.starts_with("!\"") => {
            Some(Tag { base, access, offset: integer(offset)? })
        }
        // The old form is the scalar type itself.
        [_, _, ..] => Some(Tag { base: node, access: node, offset: 0 }),
        _ => None,
    };
    let (one, other) = (tag(one)?, tag(other)?);
    let ancestors = |node| {
        let mut chain = vec![node];
        while let Some(&parent) =
            module.elements(chain[chain.len() - 1]).get(1).filter(|_| chain.len() < DEEPEST_TYPE)
        {
            chain.push(parent);
        }
        chain
    };
    let theirs = ancestors(other.access);
    let common = ancestors(one.access).into_iter().find(|node| theirs.contains(node))?;
    let overlap =
        encloses(module, one, other, common).or_else(|| encloses(module, other, one, common));
    Some(overlap != Some(true))
}

/// If `outer`'s object contains one of `inner`'s type where it is accessed, whether they meet.
fn encloses<'a>(module: &'a IrModule, outer: Tag<'a>, inner: Tag, common: &str) -> Option<bool> {
    if outer.access == outer.base && outer.access == common {
        return Some(true);
    }
    let (mut node, mut offset) = (outer.base, outer.offset);
    for _ in 0..DEEPEST_TYPE {
        if node == inner.base {
            return Some(
                offset == inner.offset || node == outer.access || inner.base == inner.access,
            );
        }
        let elements = module.elements(node);
        let fields = elements
            .get(1..)?
            .chunks(2)
            .map(|it| (it[0], it.get(1).and_then(|at| integer(at)).unwrap_or(0)));
        let (field, start) = fields.take_while(|field| field.1 <= offset).last()?;
        (node, offset) = (field, offset.wrapping_sub(start));
    }
    Some(true)
}
