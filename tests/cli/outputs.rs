//! Output files: nothing that was there is lost by surprise.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::{Folder, command, repository};

fn folder() -> Folder {
    let loads = fs::read_to_string(repository("examples/loads.mir")).unwrap();
    Folder::with(&[
        ("k.mir", &loads),
        ("kept/merge.in.mir", &loads),
        ("a.rules", "import \"b.rules\";"),
        ("b.rules", "pass mine;"),
        ("old", "old\n"),
    ])
}

#[test]
fn an_input_is_not_overwritten_by_something_of_another_kind() {
    let folder = folder();
    symlink("k.mir", folder.path("link.s")).unwrap();
    for (arguments, input) in [
        ("pressure k.mir --html ./k.mir", "k.mir"),
        ("compile k.mir -o link.s", "k.mir"),
        ("compile kept/merge.in.mir --keep kept", "kept/merge.in.mir"),
        ("run k.mir --rules a.rules -o a.rules", "a.rules"),
        ("run k.mir --rules a.rules -o b.rules", "b.rules"),
    ] {
        let before = folder.read(input);
        let error = folder.wavelog(&arguments.split(' ').collect::<Vec<_>>()).error();
        assert!(error.contains(&format!("{input} is an input")), "{error}");
        assert_eq!(folder.read(input), before);
    }
    folder.wavelog(&["run", "k.mir", "-o", "k.mir"]).exits(0);
    assert!(folder.read("k.mir").contains("DWORDX4"));
}

#[test]
fn a_read_only_file_stays_and_a_link_stays_a_link() {
    let folder = folder();
    fs::set_permissions(folder.path("old"), fs::Permissions::from_mode(0o444)).unwrap();
    assert!(folder.wavelog(&["run", "k.mir", "-o", "old"]).error().contains("read-only"));
    assert_eq!(folder.read("old"), "old\n");

    symlink("../new.mir", folder.path("kept/link")).unwrap();
    folder.wavelog(&["run", "k.mir", "--passes=none", "-o", "kept/link"]).exits(0);
    assert!(folder.path("kept/link").is_symlink());
    assert_eq!(folder.read("new.mir"), folder.read("k.mir"));

    symlink("circle", folder.path("circle")).unwrap();
    assert!(folder.wavelog(&["run", "k.mir", "-o", "circle"]).error().contains("in a circle"));
}

#[test]
fn standard_output_by_its_name_is_appended_to() {
    let folder = folder();
    let old = fs::File::options().append(true).open(folder.path("old")).unwrap();
    let arguments = ["run", "k.mir", "--passes=none", "-o", "/dev/stdout"];
    assert!(command(&folder.path(""), &arguments).stdout(old).status().unwrap().success());
    assert_eq!(folder.read("old"), format!("old\n{}", folder.read("k.mir")));
}

#[test]
fn json_is_alone_on_standard_output_and_names_its_function() {
    let folder = folder();
    let error = folder.wavelog(&["pressure", "k.mir", "--json", "--html", "-"]).error();
    assert!(error.contains("--json uses standard output"), "{error}");

    fs::write(folder.path("c.rules"), "table t(function: Int) { 7; }").unwrap();
    let rows = folder.wavelog(&["query", "k.mir", "t", "--rules=c.rules", "--json"]).exits(0);
    assert_eq!(rows, "[{\"@function\":\"sum4\",\"function\":7}]\n");
}
