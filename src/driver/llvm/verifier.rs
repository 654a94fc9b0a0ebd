//! LLVM's machine verifier, which sees some of the miscompiles of llc's own passes.

use std::fmt;

use wavelog_grammar::Diagnostic;

use super::toolchain::succeeded;
use super::{Llc, Point};

const HEADING: &str = "*** Bad machine code: ";
/// Faults that the hardware does not forgive, however they came about.
const FATAL: [&str; 4] = ["constant bus", "Illegal instruction", "even aligned", "literal"];
/// Reading an ordinary register that was never written is how code passes on an undefined value.
/// No correct code does that with these.
const STATUS_REGISTERS: [&str; 4] = ["$scc", "$vcc", "$exec", "$m0"];

/// What the verifier found after the first pass whose output it refused.
#[derive(Clone, Debug)]
pub struct Complaint {
    /// LLVM's name for that pass.
    pass: String,
    /// Each fault: its heading's text, then lines that say where it is.
    faults: Vec<String>,
}

impl Complaint {
    /// Finds the first complaint in what LLVM said.
    pub fn read(stderr: &str) -> Option<Complaint> {
        let (listing, faults) = stderr.split_once(HEADING)?;
        let pass = listing.lines().find_map(|line| line.strip_prefix("# After "));
        let fault = |text: &str| {
            let place = text.lines().skip(1).take_while(|line| line.starts_with("- "));
            let heading = text.split(" ***").next().unwrap_or(text);
            [heading].into_iter().chain(place).collect::<Vec<_>>().join("\n")
        };
        let faults = faults.split(HEADING).map(fault).collect();
        Some(Complaint { pass: pass.unwrap_or("reading the input").to_owned(), faults })
    }

    /// The first fault that makes code wrong if it is still there at the end.
    pub fn wrong_code(&self) -> Option<&str> {
        self.faults.iter().map(String::as_str).find(|fault| {
            let (heading, place) = fault.split_once('\n').unwrap_or((fault, ""));
            let operand = place.lines().find(|line| line.starts_with("- operand")).unwrap_or("");
            FATAL.iter().any(|it| heading.contains(it))
                || heading.contains("undefined physical register")
                    && STATUS_REGISTERS.iter().any(|it| operand.contains(it))
        })
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let heading = self.faults[0].lines().next().unwrap_or_default();
        write!(formatter, "fails LLVM's machine verifier after \"{}\" ({heading})", self.pass)
    }
}

impl Llc {
    /// Finishes `input` with the verifier after every pass.
    pub fn verify(&self, input: &[u8], from: Point) -> Result<Option<Complaint>, Diagnostic> {
        let finished = self.execute(input, from, &["-verify-machineinstrs"])?;
        match Complaint::read(&finished.stderr) {
            Some(complaint) => Ok(Some(complaint)),
            None => succeeded("llc", finished).map(|_| None),
        }
    }

    /// This llc without the last pass that ran before the verifier stopped it, among those that
    /// LLVM holds to be optional.
    pub fn without_suspect(&self, input: &[u8], from: Point) -> Option<Llc> {
        let flags = ["-verify-machineinstrs", "-opt-disable=none", "-opt-disable-enable-verbosity"];
        let stderr = self.execute(input, from, &flags).ok()?.stderr;
        let (_, last) = stderr.rsplit_once("OptDisable: running pass ")?;
        Some(self.with(&format!("-opt-disable={}", last.split_once(" on ")?.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_status_register_that_was_never_written_means_wrong_code() {
        let read = |register: &str| {
            let stderr = format!(
                "\n# After Peephole\nbb.0:\n\n{HEADING}Using an undefined physical register ***\n\
                 - function:    k\n- instruction: X implicit $exec\n- operand 3:   {register}\nLLVM ERROR"
            );
            Complaint::read(&stderr).unwrap()
        };
        assert!(read("implicit $scc").wrong_code().unwrap().ends_with("implicit $scc"));
        assert_eq!(read("$vgpr3").wrong_code(), None);
        assert!(read("$vgpr3").to_string().contains("after \"Peephole\" (Using an undefined"));
    }
}
