//! No password reaches a file, a message or another process's arguments.

use std::path::Path;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::project::{Database, Outcome, Project, SHOP};
use crate::running::Running;

const TELLTALE: &str = "hunter2";

fn contents(folder: &Path) -> String {
    let read =
        |path: &Path| if path.is_dir() { contents(path) } else { std::fs::read_to_string(path).unwrap() };
    std::fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn a_report_does_not_hold_it() {
    let (project, guest) = (Project::new(SHOP), Database::new().guest());
    assert!(guest.url().contains(TELLTALE));
    let summary =
        project.command("bench shop.toml --quick --untuned --database-url").arg(guest.url()).succeeds();
    let written = summary + &contents(project.path());
    assert!(written.contains("--database-url URL") && !written.contains(TELLTALE));
}

#[test]
fn an_error_does_not_repeat_it() {
    let (project, guest) = (Project::new(SHOP), Database::new().guest());
    let url = guest.url();
    let wrong = url.replace(TELLTALE, "hunter2-wrong");
    for (words, code) in [
        (format!("bench shop.toml --database-url '{wrong}'"), 3),
        (format!("clean --database-url='{wrong}'"), 3),
        (format!("bench shop.toml --database-url '{url}&sslmode=sometimes'"), 2),
        (format!("bench shop.toml --database-url '{url}' --docker"), 2),
        ("bench shop.toml --database-url 'user=me password=hunter2'".into(), 2),
        ("check 'host=db password=hunter2'".into(), 2),
        ("check host=db 'PASSWORD = hunter2'".into(), 2),
        ("check 'Server=db;Pwd=hunter2'".into(), 2),
        ("check postgresql+psycopg://me:hunter2@db/app".into(), 2),
        (format!("bench '{url}'"), 2),
        (format!("'{url}'"), 2),
        (format!("clean '{url}'"), 2),
        (format!("bench --database '{url}'"), 2),
        (format!("bench --rows='{url}'"), 2),
        (format!("bench shop.toml --quick --out '{url}'"), 2),
        (format!("bench shop.toml --postgres '{url}'"), 2),
    ] {
        let message = project.command(&words).fails_with(code);
        assert!(!message.contains(TELLTALE), "{words}: {message}");
    }
    for command in ["bench", "load", "clean"] {
        assert!(!project.command_on(&guest, command).arg("--help").succeeds().contains(TELLTALE));
    }
}

#[test]
fn a_workers_arguments_and_a_partial_report_do_not_hold_it() {
    let (project, guest) = (Project::new(SHOP), Database::new().guest());
    let scheduler =
        "scheduler jobs --quick --rows 60 --style poll-due --layout plain --workers 1 --crashes 9999";
    let mut running = Running::start(project.command(scheduler).arg("--database-url").arg(guest.url()));
    let parent = sysinfo::Pid::from_u32(running.id());
    let arguments = running.until(|| {
        let (mut system, wanted) =
            (System::new(), ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always));
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let children = system.processes().values().filter(|process| process.parent() == Some(parent));
        children.map(|child| format!("{:?}", child.cmd())).find(|words| words.contains("scheduler-worker"))
    });
    assert!(!arguments.contains(TELLTALE), "{arguments}");
    running.signal(sysinfo::Signal::Term);
    running.ends_with(143);
    assert!(guest.contents().is_empty());

    // It had measured the style, and was still killing workers.
    let run = project.json("reports/jobs/scheduler.json");
    assert!(run["partial"] == "interrupted" && run["results"][0]["drained_per_s"].as_f64() > Some(0.0));
    let report = project.read("reports/jobs/scheduler.md");
    assert!(report.contains("This report is partial") && !report.contains("0 kills"), "{report}");
    assert!(!contents(project.path()).contains(TELLTALE));
}
