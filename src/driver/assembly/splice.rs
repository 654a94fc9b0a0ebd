//! Taking each kernel of a module from the compilation that did best by it.

use wavelog_grammar::Diagnostic;

use super::figures::instructions;
use super::{Assembly, Compiled};

/// Labels that carry their function's number.
const NUMBERED: [&str; 2] = [".LBB", ".Lfunc_end"];

/// Whether inline assembly has a label or a directive. Its unique numbers follow the order of the
/// functions, which a restart may change.
fn defines_symbols(body: &str) -> bool {
    let pieces = body.split(";;#ASMSTART").skip(1).filter_map(|it| it.split(";;#ASMEND").next());
    let mut words = pieces.flat_map(str::lines).filter_map(|line| line.split_whitespace().next());
    words.any(|word| word.starts_with('.') || word.contains(':'))
}

impl Assembly {
    /// Whether a kernel can be moved to another compilation of its module: it calls nothing, and
    /// nothing outside it (debug information, say) refers to its labels.
    pub fn stands_alone(&self, name: &str) -> bool {
        let Some(function) = self.find(name) else { return false };
        let body = self.body(function);
        let foreign_label = body
            .match_indices(".L")
            .any(|(at, _)| !NUMBERED.iter().any(|label| body[at..].starts_with(label)));
        let jumps = ["s_swappc", "s_swap_pc", "s_setpc", "s_set_pc", "s_call"];
        let calls = instructions(body).any(|code| jumps.iter().any(|it| code.starts_with(it)));
        // llc numbers globals that have no name by their first use.
        let unnamed = body.contains("__unnamed_");
        function.metadata.is_some() && !(foreign_label || calls || unnamed || defines_symbols(body))
    }

    fn label_number(&self, function: &Compiled) -> &str {
        let after = self.body(function).split_once("\n.Lfunc_end").map_or("", |it| it.1);
        after.split(':').next().unwrap_or("")
    }

    /// This assembly with the named kernels, which must stand alone, taken from others.
    pub fn with_kernels(&self, kernels: &[(&str, &Assembly)]) -> Result<Assembly, Diagnostic> {
        let mut edits = Vec::new();
        for &(name, donor) in kernels {
            let Some((ours, theirs)) = self.find(name).zip(donor.find(name)) else { continue };

            // A restarted llc can emit the functions in another order.
            let (old, new) = (donor.label_number(theirs), self.label_number(ours));
            let renumber = |body: String, label| {
                body.replace(&format!("{label}{old}"), &format!("{label}{new}"))
            };
            edits.push((
                ours.body.clone(),
                NUMBERED.iter().fold(donor.body(theirs).to_owned(), renumber),
            ));
            if let (Some(ours), Some(theirs)) = (&ours.metadata, &theirs.metadata) {
                edits.push((ours.clone(), donor.text[theirs.clone()].to_owned()));
            }
        }
        self.edited(edits)
    }
}
