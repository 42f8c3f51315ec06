//! A report replaces an earlier report, and never a user's file.

use std::fs;

use crate::project::{Database, Outcome, Project, SHOP};

const BENCH: &str = "bench shop.toml --quick --untuned --layout plain --only load --out out";

fn with_folders() -> Project {
    let project = Project::new(SHOP);
    for name in ["out/charts", "out/schema", "out/plans"] {
        fs::create_dir_all(project.path().join(name)).unwrap();
    }
    project
}

#[test]
fn a_users_file_stops_the_command_before_it_looks_for_a_server() {
    let project = with_folders();
    let (drill, scheduler) = ("drill shop.toml --quick --out out", "scheduler jobs --quick --out out");
    for (words, name, contents) in [
        (BENCH, "report.md", "# Ours\n\n```sh\npersistbench bench shop.toml\n```\n"),
        (BENCH, "run.json", r#"{"format": 1, "command": "make"}"#),
        (BENCH, "schema/plain.sql", "-- plain: as in production\n\nCREATE TABLE orders (id int);\n"),
        (BENCH, "charts/workload.svg", r#"<svg xmlns="http://www.w3.org/2000/svg"/>"#),
        (BENCH, "plans/load.md", "# Plans"),
        (drill, "drills.md", "mine"),
        (drill, "drills.json", "[]"),
        (scheduler, "scheduler.md", "mine"),
        (scheduler, "scheduler.json", "{}"),
        (scheduler, "charts/scheduler-lag.svg", ""),
    ] {
        let path = format!("out/{name}");
        project.write(&path, contents);
        let message = project.command(&format!("{words} --postgres ./none")).fails_with(2);
        assert!(message.contains(&format!("replace {path}, which persistbench did not write")), "{message}");
        assert_eq!(project.read(&path), contents);
        fs::remove_file(project.path().join(path)).unwrap();
    }
}

#[test]
fn an_earlier_report_is_replaced_with_or_without_its_record_and_other_files_stay() {
    let (project, database) = (with_folders(), Database::new());
    let mine = ["out/notes.md", "out/drills.md", "out/charts/mine.svg", "out/schema/document.sql"];
    mine.iter().for_each(|name| project.write(name, "mine"));
    project.command_on(&database, BENCH).succeeds();
    fs::rename(project.path().join("out/run.json"), project.path().join("first.json")).unwrap();
    project.command_on(&database, &format!("{BENCH} --rows 30")).succeeds();
    assert!(project.read("out/report.md").contains("--rows 30"));
    project.command("report first.json --out out").succeeds();
    assert!(!project.read("out/report.md").contains("--rows 30"));
    assert_eq!(mine.map(|name| project.read(name)), ["mine"; 4]);

    // Our record beside it does not make it ours.
    project.write("out/report.md", "mine");
    assert!(project.command("report out").fails_with(2).contains("out/report.md"));
    assert_eq!(project.read("out/report.md"), "mine");
}

#[test]
fn every_committed_report_is_known_as_ours() {
    let list = |folder: std::path::PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut seen = 0;
    for report in
        list(concat!(env!("CARGO_MANIFEST_DIR"), "/../../reports").into()).filter(|path| path.is_dir())
    {
        for file in list(report.clone())
            .flat_map(|path| if path.is_dir() { list(path).collect() } else { vec![path] })
        {
            let name = file.strip_prefix(&report).unwrap().to_str().unwrap();
            assert!(persistbench_report::is_ours(name, &fs::read_to_string(&file).unwrap()), "{file:?}");
            seen += 1;
        }
    }
    assert!(seen > 10);
}
