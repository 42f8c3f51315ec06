//! After `kill -9`: what is cleared away, and what must never be.

use sysinfo::Signal;

use crate::project::{Database, Outcome, Project, SHOP};
use crate::running::{ClusterHome, Running, STALLS, eventually, stalling, with_process};

/// Gives the schema that it leaves.
fn kill_a_run(project: &Project, database: &Database) -> String {
    let before = database.contents();
    let mut running =
        Running::start(&mut project.command_on(database, "bench shop.toml --rows 200k --untuned"));
    let schema = running.until(|| database.contents().into_iter().find(|schema| !before.contains(schema)));
    running.signal(Signal::Kill);
    let connected = format!("SELECT pid FROM pg_stat_activity WHERE application_name = '{schema}'");
    eventually(|| database.sql(&connected).is_empty().then_some(()));
    schema
}

#[test]
fn clean_removes_a_killed_runs_schema_and_nothing_else() {
    let (project, database) = (stalling(), Database::new());
    let live = Running::stalled(&project, &database);
    for name in ["kept", "persistbench_00000000000000aa"] {
        project.command_on(&database, "load shop.toml --layout plain --schema").arg(name).succeeds();
    }
    // Somebody kept one by renaming it, comment and all.
    let renamed = kill_a_run(&project, &database);
    database.sql(&format!(
        "ALTER SCHEMA {renamed} RENAME TO persistbench_00000000000000bb;
         CREATE SCHEMA persistbench_00000000000000cc; CREATE SCHEMA persistbench_results"
    ));
    let others = database.contents();
    let killed = kill_a_run(&project, &database);

    let stranger = project.command_on(&database.guest(), "clean").succeeds();
    assert!(stranger.contains("Nothing to remove") && database.contents().contains(&killed), "{stranger}");
    let said = project.command_on(&database, "clean").succeeds();
    assert!(
        said.contains(&format!("Removed the schema {killed}")) && said.contains("still connected"),
        "{said}"
    );
    assert_eq!((database.contents(), others.len()), (others, 6));
    live.signal(Signal::Interrupt);
    live.ends_with(130);
}

#[test]
fn a_killed_runs_statement_ends_by_itself() {
    let (project, database) = (stalling(), Database::new());
    // PostgreSQL 13 cannot look for its client in the middle of a statement.
    if database.sql("SHOW server_version_num")[0].starts_with("13") {
        return;
    }
    Running::stalled(&project, &database).signal(Signal::Kill);
    eventually(|| database.sleeper().is_none().then_some(()));
}

#[test]
fn the_next_run_clears_a_killed_one_away_and_works_beside_a_live_one() {
    let (project, database) = (stalling(), Database::new());
    let live = Running::stalled(&project, &database);
    let (own, killed) = (database.contents(), kill_a_run(&project, &database));
    let next = project.command_on(&database, &format!("{STALLS} --only load")).output().unwrap();
    assert_eq!(
        (next.status.code(), String::from_utf8_lossy(&next.stderr).into()),
        (Some(0), format!("Removed the schema {killed}, which a killed run left.\n"))
    );
    assert!(database.contents() == own && database.sleeper().is_some());
    live.signal(Signal::Term);
    live.ends_with(143);
    assert!(database.contents().is_empty());
}

#[test]
fn a_schema_stays_while_somebody_builds_on_it() {
    let (project, database) = (Project::new(SHOP), Database::new());
    let killed = kill_a_run(&project, &database);
    database.sql(&format!(
        "CREATE TABLE {killed}.t (id int PRIMARY KEY); CREATE VIEW {killed}.own AS TABLE {killed}.t;
         CREATE TABLE {killed}.parts (id serial) PARTITION BY LIST (id);
         CREATE FUNCTION {killed}.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         CREATE TRIGGER own BEFORE INSERT ON {killed}.t EXECUTE FUNCTION {killed}.f()"
    ));
    for (create, drop) in [
        ("CREATE VIEW mine AS TABLE #.t", "DROP VIEW mine"),
        ("CREATE TABLE mine (id int REFERENCES #.t)", "DROP TABLE mine"),
        ("CREATE TABLE mine (copy #.t)", "DROP TABLE mine"),
        ("CREATE TABLE mine (); CREATE POLICY p ON mine USING (EXISTS (TABLE #.t))", "DROP TABLE mine"),
        (
            "CREATE TABLE mine (); CREATE TRIGGER g BEFORE INSERT ON mine EXECUTE FUNCTION #.f()",
            "DROP TABLE mine",
        ),
        ("CREATE TABLE mine (id int DEFAULT nextval('#.parts_id_seq'))", "DROP TABLE mine"),
        ("CREATE TABLE mine PARTITION OF #.parts DEFAULT", "DROP TABLE mine"),
    ] {
        database.sql(&create.replace('#', &killed));
        let output = project.command_on(&database, "clean").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.code() == Some(3) && said.contains("mine depends on it"), "{create}: {said}");
        database.sql(drop);
    }
    project.command_on(&database, "clean").succeeds();
    assert!(database.contents().is_empty());
}

#[test]
fn a_killed_runs_throwaway_cluster_does_not_live_on() {
    let (project, home) = (stalling(), ClusterHome::new());
    let mut running = Running::start(&mut home.command(&project, STALLS));
    let postmaster = running.until(|| home.postmaster());
    running.signal(Signal::Kill);
    eventually(|| home.is_empty().then_some(()));
    assert_eq!(with_process(postmaster, sysinfo::Process::status), None);
}

#[test]
fn two_runs_at_once_leave_one_whole_report() {
    let (project, database) = (Project::new(SHOP), Database::new());
    let start = |layout| {
        Running::start(
            project.command_on(&database, "bench shop.toml --quick --untuned --out out --layout").arg(layout),
        )
    };
    for running in [start("plain"), start("document")] {
        assert_eq!(running.ends_with(0), "");
    }
    project.command("report out --out again").succeeds();
    assert_eq!(project.read("again/report.md"), project.read("out/report.md"));
    assert!(database.contents().is_empty());
}
