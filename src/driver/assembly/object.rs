//! The one repair that an object from a restarted llc needs: its kernels' counts of user SGPRs.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use wavelog_grammar::Diagnostic;

/// Where `COMPUTE_PGM_RSRC2` starts in a kernel descriptor, and the count's bits in that byte.
const RSRC2: u64 = 52;
const USER_SGPR_COUNT: u8 = 0b11_1110;

fn find_count(object: &[u8], kernel: &str) -> Option<usize> {
    let file = ElfFile64::<LittleEndian>::parse(object).ok()?;
    let descriptor = file.symbol_by_name(&format!("{kernel}.kd"))?;
    let (section, _) = file.section_by_index(descriptor.section_index()?).ok()?.file_range()?;
    usize::try_from(section + descriptor.address() + RSRC2).ok().filter(|&at| at < object.len())
}

pub fn set_user_sgprs(
    mut object: Vec<u8>,
    counts: &[(String, u32)],
) -> Result<Vec<u8>, Diagnostic> {
    for (kernel, count) in counts {
        let Some(at) = find_count(&object, kernel) else {
            let error = format!("cannot set the user SGPRs of {kernel} in an object made from MIR");
            return Err(Diagnostic::error(error).help("compile the IR instead"));
        };
        object[at] = object[at] & !USER_SGPR_COUNT | (*count as u8) << 1 & USER_SGPR_COUNT;
    }
    Ok(object)
}
