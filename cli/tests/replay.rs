//! Every `NAME.json` in `dumps` is replayed, and must print `NAME.txt`. `UPDATE_EXPECT=1` writes that file.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

fn dumps() -> Vec<PathBuf> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dumps")).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    let dumps: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
    assert!(!dumps.is_empty());
    dumps
}

fn replay(dump: &[u8]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    command.args(["replay", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(dump).unwrap();
    child.wait_with_output().unwrap()
}

fn printed(dump: &[u8]) -> String {
    let output = replay(dump);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_dump_gives_the_effects_that_are_stored_beside_it() {
    for dump in dumps() {
        expect_test::expect_file![dump.with_extension("txt")].assert_eq(&printed(&fs::read(&dump).unwrap()));
    }
}

#[test]
fn a_dump_that_an_editor_has_saved_gives_the_same_effects() {
    let clean = fs::read(&dumps()[0]).unwrap();
    let indented = serde_json::to_string_pretty(&serde_json::from_slice::<Value>(&clean).unwrap()).unwrap();
    assert_eq!(printed(format!("\u{feff}{}", indented.replace('\n', "\r\n")).as_bytes()), printed(&clean));
}

#[test]
fn a_file_that_is_no_dump_is_refused_with_the_cause() {
    let with = |items| json!({"version": 1, "time": "2027-01-01T00:00:00Z", "namespace": "joiner", "items": items});
    for (file, cause) in [
        (json!({"kind": "List", "items": []}), "missing field `version`"),
        (json!({"version": 2}), "needs a later release"),
        (with(json!([{"metadata": {"name": "web"}}])), "item 1 is no Kubernetes object: it lacks apiVersion or kind"),
    ] {
        let output = replay(file.to_string().as_bytes());
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
    }
}
