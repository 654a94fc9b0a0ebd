//! A declarative pass engine for LLVM's AMDGPU Machine IR (MIR).
//!
//! Analyses are Datalog relations, rewrites are e-graph rules, and one register-pressure cost model
//! drives extraction and scheduling. The library reads and writes text, prints nothing and needs no
//! LLVM. The `wavelog` binary adds what does: driving llc, and reports on finished kernels.
//!
//! ```
//! use wavelog::{Mir, Rules, Verdict};
//!
//! let text = "
//! name: twice
//! body: |
//!   bb.0:
//!     %p:vreg_64 = COPY $vgpr0_vgpr1
//!     %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
//!     %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, 0, implicit $exec :: (load (s32), addrspace 1)
//!     S_ENDPGM 0, implicit %a, implicit %b
//! ";
//! let rules = Rules::standard();
//! let before = Mir::parse("twice.mir", text, Some("gfx900"))?;
//!
//! let live = before.query(&rules, "live_after(6, %a, _)")?;
//! assert_eq!(live, [["line 6", "%a", "0x3"]]);
//! println!("{}", before.explain_lines(&rules, &[6, 7])?);
//!
//! let mut after = before.clone();
//! after.run(&rules, "merge")?;
//! assert!(after.to_string().contains("GLOBAL_LOAD_DWORDX2 %p, 0"));
//! assert!(matches!(before.verify(&after), Verdict::Same));
//! # Ok::<(), wavelog::Report>(())
//! ```

#![warn(missing_docs)]

mod analysis;
mod api;
mod check;
mod cli;
mod cost;
mod datalog;
mod driver;
mod isa;
mod lsp;
mod mir;
mod pass;
mod report;
mod rewrite;
mod schedule;

pub use api::{Mir, Report, Rules, Verdict};
#[doc(hidden)]
pub use cli::main as command_line;
