//! A hosted server: TLS, and the ways in which it goes away.

use sqlx::postgres::PgSslMode;
use sysinfo::Signal;

use crate::managed::Managed;
use crate::project::{Database, Outcome, Project, SHOP};
use crate::running::{Running, eventually, signal, stalling};

const BENCH: &str = "bench shop.toml --quick --untuned --layout plain";

#[test]
fn a_run_works_over_tls_and_checks_the_certificate_when_asked() {
    let (project, server) = (Project::new(SHOP), Managed::start());
    let with = |mode| server.guest.0.clone().ssl_mode(mode);
    let verified = with(PgSslMode::VerifyFull).ssl_root_cert(server.file("ca.crt"));
    let url = |query: &str| format!("postgres://me:hunter2@localhost:{}/postgres?{query}", server.port);
    let bench = |url: &str| {
        let mut command = project.command(BENCH);
        command.args(["--database-url", url]);
        command
    };
    let trusting = |file| url(&format!("sslmode=verify-full&sslrootcert={}", server.file(file).display()));
    for url in [url(""), url("sslmode=require"), trusting("ca.crt")] {
        bench(&url).succeeds();
    }
    for (url, cause) in [
        (trusting("other.crt"), "UnknownIssuer"),
        (trusting("ca.crt").replace("localhost", "127.0.0.1"), "not valid for name"),
        (trusting("other.crt").replace("verify-full", "require"), "UnknownIssuer"),
        (url("sslrootcert=system"), "UnknownIssuer"),
        (url("sslmode=disable"), "pg_hba.conf"),
    ] {
        let message = bench(&url).fails_with(3);
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
    assert!(bench(&trusting("missing.crt")).fails_with(2).contains("cannot read the sslrootcert"));
    assert!(Database(verified).contents().is_empty());

    // Its workers are other processes, which must get the same certificate.
    let scheduler = "scheduler jobs --quick --rows 60 --style notify --layout plain --workers 1 --crashes 2";
    project.command(scheduler).args(["--database-url", &trusting("ca.crt")]).succeeds();
    let log = std::fs::read_to_string(server.file("log")).unwrap();
    assert_eq!(log.matches("hunter2").count(), 1, "only the test's own CREATE ROLE has it");
}

#[test]
fn a_server_that_freezes_is_given_up_on_and_cleaned_later() {
    let (project, server) = (stalling(), Managed::start());
    let running = Running::stalled(&project, &server.guest);
    let backends =
        server.admin.sql("SELECT pid FROM pg_stat_activity WHERE application_name ^@ 'persistbench_'");
    let tell = |kind| backends.iter().for_each(|pid| signal(pid.parse().unwrap(), kind));
    tell(Signal::Stop);
    let message = running.ends_with(3);
    tell(Signal::Continue);
    assert!(message.ends_with("error: PostgreSQL gave no answer for 30 s\n"), "{message}");
    assert!(message.contains("`persistbench clean` removes it"), "{message}");
    assert_eq!(project.json("out/run.json")["partial"], "environment_failed");

    eventually(|| project.command_on(&server.guest, "clean").succeeds().contains("Removed").then_some(()));
    assert!(server.admin.contents().is_empty());
}
