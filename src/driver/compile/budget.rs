//! Holding llc's register allocator to the occupancy that a schedule was made for.
//!
//! The allocator takes a fresh register whenever that is convenient, up to the limit that the
//! lower bound of `amdgpu-waves-per-eu` sets. Raising that bound makes it pack instead. The
//! attribute leaves no other trace in the result.

use rustc_hash::FxHashMap;

const KEY: &str = "\"amdgpu-waves-per-eu\"=\"";

/// The name that a `define` line defines, and where the number of its attribute group stands.
fn definition(line: &str) -> Option<(&str, std::ops::Range<usize>)> {
    let (_, rest) = line.trim_start().strip_prefix("define ")?.split_once('@')?;
    let name = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => rest.split('(').next()?,
    };
    let start = line.rfind(" #")? + 2;
    let digits = line[start..].bytes().take_while(u8::is_ascii_digit).count();
    Some((name, start..start + digits))
}

/// The number of an attribute group, and what stands between its braces.
fn group(line: &str) -> Option<(u32, &str)> {
    let (number, rest) = line.trim_start().strip_prefix("attributes #")?.split_once(" = {")?;
    Some((number.parse().ok()?, rest.rsplit_once('}')?.0))
}

fn with_fewest_waves(attributes: &str, waves: u32) -> String {
    let Some((before, rest)) = attributes.split_once(KEY) else {
        return format!("{attributes}{KEY}{waves}\" ");
    };
    format!("{before}{KEY}{waves}{}", rest.trim_start_matches(|it: char| it.is_ascii_digit()))
}

/// MIR as llc prints it, in which each of some functions asks for at least so many waves.
pub(super) fn require_waves(mir: &str, waves: &FxHashMap<&str, u32>) -> String {
    let (module, functions) = mir.split_at(mir.find("\n...").unwrap_or(0));
    let groups: FxHashMap<u32, &str> = module.lines().filter_map(group).collect();
    let mut unused = groups.keys().max().map_or(0, |last| last.saturating_add(1));
    let (mut text, mut added) = (String::with_capacity(mir.len()), String::new());
    for line in module.split_inclusive('\n') {
        let change = definition(line).and_then(|(name, number)| {
            let old = groups.get(&line[number.clone()].parse().ok()?)?;
            Some((number, with_fewest_waves(old, *waves.get(name)?)))
        });
        match change {
            Some((number, attributes)) => {
                text += &format!("{}{unused}{}", &line[..number.start], &line[number.end..]);
                added += &format!("\n  attributes #{unused} = {{{attributes}}}");
                unused = unused.saturating_add(1);
            }
            None => text += line,
        }
    }
    text + &added + functions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_group_is_copied_and_the_upper_bound_stays() {
        let mir = r#"--- |
  define amdgpu_kernel void @a() #0 !dbg !3 {
  define amdgpu_kernel void @b() #0 {
  define amdgpu_kernel void @"c d"() #1 {
  attributes #0 = { nounwind }
  attributes #1 = { "amdgpu-waves-per-eu"="2,8" }
...
"#;
        let waves = FxHashMap::from_iter([("a", 5), ("c d", 4)]);
        let expected = r#"--- |
  define amdgpu_kernel void @a() #2 !dbg !3 {
  define amdgpu_kernel void @b() #0 {
  define amdgpu_kernel void @"c d"() #3 {
  attributes #0 = { nounwind }
  attributes #1 = { "amdgpu-waves-per-eu"="2,8" }
  attributes #2 = { nounwind "amdgpu-waves-per-eu"="5" }
  attributes #3 = { "amdgpu-waves-per-eu"="4,8" }
...
"#;
        assert_eq!(require_waves(mir, &waves), expected);
    }
}
