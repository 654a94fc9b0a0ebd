//! Where attributes can be added to a kernel's definition in IR text.

use crate::mir::split_list;

pub struct Signature<'a> {
    pub name: &'a str,
    /// The offset at which function attributes go.
    pub attributes: usize,
    /// The pointers to global memory that are not `noalias` yet.
    pub pointers: Vec<Pointer>,
}

pub struct Pointer {
    pub name: String,
    /// The offset at which its attributes go.
    pub attributes: usize,
}

/// Where `part`, a slice of `text`, ends in it.
fn end_of(text: &str, part: &str) -> usize {
    part.as_ptr() as usize - text.as_ptr() as usize + part.len()
}

impl<'a> Signature<'a> {
    pub fn of_kernels(text: &'a str) -> Vec<Signature<'a>> {
        let is_kernel = |line: &&str| {
            line.trim_start().starts_with("define ") && line.contains(" amdgpu_kernel ")
        };
        let name_start = |line: &str| Some(end_of(text, &line[..=line.find('@')?]));
        text.lines()
            .filter(is_kernel)
            .filter_map(name_start)
            .filter_map(|at| Signature::read(text, at))
            .collect()
    }

    fn read(text: &'a str, name_start: usize) -> Option<Signature<'a>> {
        let (name, rest) = text[name_start..].split_once('(')?;
        let mut depth = 1;
        let close = rest.find(|character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            depth == 0
        })?;
        let mut after = &rest[close + 1..];
        for earlier in ["local_unnamed_addr", "unnamed_addr", "addrspace(0)"] {
            after = after.trim_start().strip_prefix(earlier).unwrap_or(after);
        }
        let pointer = |(argument, position): (&str, usize)| {
            let argument = argument.trim();
            let space = ["ptr addrspace(1)", "ptr addrspace(4)", "ptr "]
                .into_iter()
                .find(|it| argument.starts_with(it))?;
            let other = argument[space.len()..].starts_with("addrspace");
            let name =
                argument.rsplit_once('%').map(|it| it.1).filter(|it| it.parse::<u32>().is_err());
            let name = name.map_or(format!("argument {position}"), |it| {
                it.trim_end_matches(".coerce").to_owned()
            });
            let wanted = !other && !argument.contains(" noalias") && !argument.contains(" byref");
            wanted.then(|| Pointer { name, attributes: end_of(text, &argument[..space.len()]) })
        };
        Some(Signature {
            name: name.trim().trim_matches('"'),
            attributes: text.len() - after.len(),
            pointers: split_list(&rest[..close]).into_iter().zip(1..).filter_map(pointer).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_go_where_the_ir_parser_wants_them() {
        let text = "define void @f(ptr %x) {}\ndefine amdgpu_kernel void @k(ptr addrspace(1) captures(none) %a, \
            i32 %n,\n ptr addrspace(3) %lds, ptr noalias %b, ptr %4) local_unnamed_addr #0 {";
        let [kernel] = &Signature::of_kernels(text)[..] else { panic!("one kernel") };
        assert_eq!((kernel.name, &text[kernel.attributes..]), ("k", " #0 {"));
        let pointers = kernel.pointers.iter().map(|it| (&*it.name, &text[it.attributes..][..3]));
        assert_eq!(pointers.collect::<Vec<_>>(), [("a", " ca"), ("argument 5", "%4)")]);
    }
}
