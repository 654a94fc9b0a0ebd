//! Reads the alias metadata of the embedded IR: scopes, and type-based tags.

use crate::mir::IrModule;

/// A deeper tree of types than this can only be a cycle.
const MAX_DEPTH: usize = 64;

/// Whether, in some domain, every scope of an `!alias.scope` list is in a `!noalias` list.
pub fn scopes_are_excluded(ir: &IrModule, scopes: &str, excluded: &str) -> bool {
    let domain =
        |scope: &str| ir.metadata(scope).and_then(|node| ir.elements(node).get(1).copied());
    let (scopes, excluded) = (ir.elements(scopes), ir.elements(excluded));
    scopes.iter().filter_map(|scope| domain(scope)).any(|shared| {
        let mut within = scopes.iter().filter(|scope| domain(scope) == Some(shared));
        within.all(|scope| excluded.contains(scope))
    })
}

/// Whether two `!tbaa` tags access scalar types of one tree, neither above the other.
pub fn types_are_unrelated(ir: &IrModule, first: &str, second: &str) -> bool {
    match (lineage(ir, first), lineage(ir, second)) {
        (Some(first), Some(second)) => {
            first.last() == second.last()
                && !first.contains(&second[0])
                && !second.contains(&first[0])
        }
        _ => false,
    }
}

/// The type that a tag accesses, and each type above it up to the root.
fn lineage<'a>(ir: &'a IrModule, tag: &'a str) -> Option<Vec<&'a str>> {
    let mut types = vec![*ir.elements(tag).get(1)?];
    while types.len() < MAX_DEPTH {
        match ir.elements(types.last()?)[..] {
            [name] if name.starts_with("!\"") => return Some(types),
            [name, parent] | [name, parent, _] if name.starts_with("!\"") => types.push(parent),
            _ => return None,
        }
    }
    None
}
