//! What stays on a server, and what never does.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use sysinfo::{Pid, ProcessesToUpdate, Signal, System};

use crate::project::{Database, Outcome, Project, SHOP};
use crate::support::SERVER;

/// `None` if there is no such process.
fn with_process<T>(id: u32, visit: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let (mut system, id) = (System::new(), Pid::from_u32(id));
    system.refresh_processes(ProcessesToUpdate::Some(&[id]), true);
    system.process(id).map(visit)
}

/// Sends SIGINT once `ready` gives something, and expects the exit code for it.
fn interrupt<T>(command: &mut Command, mut ready: impl FnMut() -> Option<T>) -> T {
    let mut child = command.spawn().unwrap();
    let seen = loop {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", child.wait_with_output());
        match ready() {
            Some(seen) => break seen,
            None => std::thread::sleep(Duration::from_millis(30)),
        }
    };
    assert_eq!(with_process(child.id(), |child| child.kill_with(Signal::Interrupt)).flatten(), Some(true));
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
        (Some(130), "error: interrupted\n")
    );
    seen
}

#[test]
fn an_interrupted_command_leaves_nothing_on_a_users_server() {
    let (project, database) = (Project::new(SHOP), Database::new());
    let copying =
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'COPY%'";
    for words in ["bench shop.toml --rows 5k", "load shop.toml --rows 200k --schema kept"] {
        interrupt(&mut project.command_on(&database, words), || database.sql(copying).pop());
        assert_eq!(database.contents(), [""; 0], "{words}");
    }
    assert!(!project.has("reports"));
}

#[test]
fn an_interrupted_run_removes_its_throwaway_cluster() {
    // On a disk, or the cluster would go elsewhere; open, since as root it belongs to another user.
    let temporary = tempfile::tempdir_in("/var/tmp").unwrap();
    std::fs::set_permissions(&temporary, Permissions::from_mode(0o755)).unwrap();
    let entries = || std::fs::read_dir(&temporary).unwrap().map(|entry| entry.unwrap().path());
    let project = Project::new(SHOP);
    let mut command = project.command("bench shop.toml --rows 200k --postgres");
    let postmaster =
        interrupt(command.arg(SERVER.bin_dir().unwrap()).env("TMPDIR", temporary.path()), || {
            let lock = std::fs::read_to_string(entries().next()?.join("data/postmaster.pid")).ok()?;
            lock.lines().next().filter(|_| lock.contains("ready"))?.parse().ok()
        });
    assert_eq!(entries().next(), None);
    assert_eq!(with_process(postmaster, sysinfo::Process::status), None);
}

#[test]
fn load_leaves_a_schema_of_any_name() {
    let (project, database) = (Project::new(SHOP), Database::new());
    let names = ["Big, \"odd\" \\ é", "a'; DROP SCHEMA public; --", "select"];
    for name in names {
        project.command_on(&database, "load shop.toml --rows 8 --layout plain --schema").arg(name).succeeds();
        let count = format!("SELECT count(*) FROM \"{}\".plain__order", name.replace('"', "\"\""));
        assert_eq!(database.sql(&count), ["6"]);
    }
    assert_eq!(database.contents(), names);
}

#[test]
fn load_never_touches_a_schema_that_exists() {
    let (project, database) = (Project::new(SHOP), Database::new());
    database.sql("CREATE SCHEMA mine; CREATE TABLE mine.plain__order AS SELECT 'kept'");
    for name in ["mine", "public", "pg_catalog", "", &"x".repeat(64)] {
        let message = project.command_on(&database, "load shop.toml --schema").arg(name).fails_with(2);
        assert!(message.contains("schema"), "{message}");
    }
    assert_eq!(database.contents(), ["mine"]);
    assert_eq!(
        database.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'mine'; TABLE mine.plain__order"),
        ["plain__order", "kept"]
    );
}
