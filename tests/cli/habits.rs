//! What every command does alike.

use crate::{command, wavelog};

#[test]
fn every_command_has_an_example_in_its_help() {
    let help = wavelog(&["--help"]).exits(0);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"completions"));
    for name in names {
        let help = wavelog(&[name, "--help"]).exits(0);
        assert!(help.contains("Example"), "{name} has no example");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(".".as_ref(), &["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[test]
fn the_readmes_commands_on_bundled_examples_work() {
    let readme = std::fs::read_to_string(crate::repository("README.md")).unwrap();
    let commands =
        readme.lines().filter_map(|line| line.strip_prefix("wavelog ")?.split('#').next());
    let bundled: Vec<_> =
        commands.filter(|it| it.contains("examples/") && !it.contains("kernel.ll")).collect();
    assert!(bundled.len() >= 3);
    for line in bundled {
        let run = wavelog(&line.split_whitespace().collect::<Vec<_>>());
        assert_eq!(run.status, 0, "{line}: {}", run.stderr);
    }
}
