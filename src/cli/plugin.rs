//! `wavelog plugin`: the plug-in's path, and the engine that the plug-in starts.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use clap::Parser;

use super::compile::SearchOptions;
use super::llvm::{self, ToolOptions};
use super::{Failure, Outcome, Result, output};
use crate::driver::plugin::{self, Host, Service};
use crate::report::{self, Sources};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clang-22 -x hip --offload-arch=gfx942 -O3 -fpass-plugin=$(wavelog plugin) -c kernel.hip
  WAVELOG_FLAGS='--effort 2 --rules mine.rules' llc-22 -load-pass-plugin=$(wavelog plugin) kernel.ll")]
pub struct Arguments {
    #[command(flatten)]
    tools: ToolOptions,
    /// Be the engine of the plug-in whose socket is standard input
    #[arg(long, hide = true)]
    serve: bool,
}

/// The options that a build gives the plug-in.
#[derive(Parser)]
#[command(name = "WAVELOG_FLAGS", no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    search: SearchOptions,
    #[arg(long, default_value_t = 0)]
    dynamic_lds: u32,
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// A build has its own jobs.
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,
}

impl Flags {
    fn read() -> std::result::Result<Flags, String> {
        let text = std::env::var_os("WAVELOG_FLAGS").unwrap_or_default();
        let words = shlex::bytes::split(text.as_bytes()).ok_or("a quote is not closed")?;
        let words = words.iter().map(|word| std::ffi::OsStr::from_bytes(word));
        Flags::try_parse_from(words).map_err(|error| {
            let text = error.to_string();
            text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    if arguments.serve {
        return serve();
    }
    let path = {
        let _spinner = llvm::progress("building the plug-in".to_owned(), None);
        plugin::install(&arguments.tools.find()?)?
    };
    output::print([path.as_os_str().as_bytes(), b"\n"].concat()).map(|()| Outcome::Fine)
}

/// What goes wrong here is the host's one warning, so the engine itself says nothing of it.
fn serve() -> Result<Outcome> {
    let socket = std::io::stdin().as_fd().try_clone_to_owned();
    let socket = socket.map_err(|error| Failure::message(error.to_string()))?;
    let Ok(host) = Host::greet(UnixStream::from(socket)) else { return Ok(Outcome::Finding) };
    let mut sources = Sources::default();
    let loaded = Flags::read().map_err(|why| format!("WAVELOG_FLAGS: {why}")).and_then(|flags| {
        let search = flags.search.load(&mut sources).map_err(|Failure(report)| report)?;
        Ok((flags, search))
    });
    let (flags, search) = match loaded {
        Ok(loaded) => loaded,
        Err(why) => {
            host.give_up(why.trim_start_matches("error: ").trim_end());
            return Ok(Outcome::Finding);
        }
    };
    super::use_threads(flags.jobs, true);
    let notices = host.serve(&Service {
        settings: &search.settings(),
        dynamic_lds: flags.dynamic_lds,
        time_limit: std::time::Duration::from_secs(flags.timeout.into()),
        remark: report::verdict,
    });
    llvm::report(&sources, &notices);
    Ok(Outcome::Fine)
}
