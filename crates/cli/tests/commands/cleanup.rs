//! What stays on a server, and what never does.

use std::process::Command;

use sysinfo::Signal;

use crate::project::{Database, Outcome, Project, SHOP};
use crate::running::{ClusterHome, Running, with_process};

/// Sends SIGINT once `ready` gives something, and expects the exit code for it.
fn interrupt<T>(command: &mut Command, ready: impl FnMut() -> Option<T>) -> T {
    let mut running = Running::start(command);
    let seen = running.until(ready);
    running.signal(Signal::Interrupt);
    assert_eq!(running.ends_with(130), "error: interrupted\n");
    seen
}

#[test]
fn an_interrupted_command_leaves_nothing_on_a_users_server() {
    let (project, database) = (Project::new(SHOP), Database::new());
    // A small COPY can come and go between two looks, but its tables stay.
    let copying = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'COPY%' \
                   UNION ALL SELECT 1 FROM pg_stat_user_tables";
    for words in ["bench shop.toml --rows 5k", "load shop.toml --rows 200k --schema kept"] {
        interrupt(&mut project.command_on(&database, words), || database.sql(copying).pop());
        assert_eq!(database.contents(), [""; 0], "{words}");
    }
    assert!(!project.has("reports"));
}

#[test]
fn an_interrupted_run_removes_its_throwaway_cluster() {
    let (project, home) = (Project::new(SHOP), ClusterHome::new());
    let postmaster =
        interrupt(&mut home.command(&project, "bench shop.toml --rows 200k"), || home.postmaster());
    assert!(home.is_empty());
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
