//! The engine's side of the plug-in for LLVM, whose own side is `integrations/llvm`.
//!
//! The host is the llc, clang or lld that loaded the plug-in. It waits while the engine searches in
//! forks of it, and then takes the steps that won. Either starts the other: the host in a user's
//! build ([`serve`]), and the engine in `wavelog compile` ([`compile`]).

mod build;
mod channel;
mod edits;
mod in_place;
mod module;
mod steps;
mod trial;

use std::os::unix::net::UnixStream;
use std::time::Duration;

use wavelog_grammar::Diagnostic;

use super::compile::{Compilation, Failure, Input, Notice, Selection, Settings};
use super::llvm::Product;
pub use build::install;
use channel::{Channel, Order};
use module::{Session, Walk};

/// An LLVM that waits for its plans.
pub struct Host(Channel);

/// How a build is to be served.
pub struct Service<'a> {
    pub settings: &'a Settings<'a>,
    pub dynamic_lds: u32,
    pub time_limit: Duration,
    /// The remark for a function.
    pub remark: fn(&Selection) -> String,
}

fn one_line(error: &Diagnostic) -> String {
    let parts = std::iter::once(&error.message).chain(&error.notes);
    parts.map(String::as_str).collect::<Vec<_>>().join(": ")
}

impl Host {
    pub fn greet(socket: UnixStream) -> Result<Host, Diagnostic> {
        let host = Host(Channel(socket));
        match host.0.receive() {
            Ok(protocol) if protocol == build::protocol().as_bytes() => Ok(host),
            Ok(_) => {
                let why =
                    "the plug-in is from another wavelog; `wavelog plugin` prints the new one";
                host.give_up(why);
                Err(Diagnostic::error(why))
            }
            Err(_) => Err(Diagnostic::error("LLVM did not run the plug-in")),
        }
    }

    /// Lets the build go on with LLVM's own code, and one warning.
    pub fn give_up(self, why: &str) {
        // A host that has gone needs no answer.
        _ = self.0.send(&Order::Warn { message: why });
    }

    /// Searches, and gives the host its plans. Returns what the user should hear from the engine.
    pub fn serve(self, service: &Service) -> Vec<Notice> {
        let Service { settings, dynamic_lds, time_limit, remark } = *service;
        match (Session { host: &self.0, settings, dynamic_lds, time_limit }).run() {
            Ok(mut walk) => {
                walk.remark(remark);
                _ = self.0.send(&Order::Compile { plans: &walk.plans });
                return walk.compilation.notices;
            }
            Err(Failure::WrongCode(error)) => {
                _ = self
                    .0
                    .send(&Order::Fail { message: &format!("wavelog: {}", one_line(&error)) });
            }
            Err(Failure::Other(error)) => self.give_up(&one_line(&error)),
        }
        Vec::new()
    }
}

/// Compiles IR in one run of llc with the plug-in.
pub(super) fn compile(
    input: &Input,
    settings: &Settings,
    product: Product,
) -> Result<Compilation, Diagnostic> {
    let library = build::library(&input.llc.tools)?;
    let (ours, theirs) = UnixStream::pair()
        .map_err(|error| Diagnostic::error(format!("cannot make a socket: {error}")))?;
    let search = move || -> Result<_, Failure> {
        let Host(host) = Host::greet(ours)?;
        let (dynamic_lds, time_limit) = (input.dynamic_lds, input.llc.tools.time_limit());
        let walk = Session { host: &host, settings, dynamic_lds, time_limit }.run();
        _ = host.send(&match (&walk, product) {
            (Ok(walk), Product::Object) => Order::Compile { plans: &walk.plans },
            // llc has a better account of an error in the input than a trial has.
            (Err(Failure::Other(_)), _) => Order::Compile { plans: &[] },
            _ => Order::Exit,
        });
        walk
    };
    let (walk, output) = std::thread::scope(|scope| {
        let llc = scope.spawn(|| input.llc.host(&input.bytes, &library, theirs, product));
        (search(), llc.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (output, said) = output.map_err(|error| input.named(error))?;
    let Walk { mut compilation, mut warnings, .. } = walk?;
    if let Some(warning) = said.lines().find(|line| line.starts_with("wavelog: ")) {
        return Err(Diagnostic::error("llc did not repeat its trial").note(warning));
    }
    if product == Product::Object {
        (compilation.code, warnings) = (output, Vec::new());
    }
    let warnings = input.warnings_with(&[said, warnings.join("\n")].concat());
    compilation.notices.splice(0..0, warnings.into_iter().map(Notice::from));
    Ok(compilation)
}
