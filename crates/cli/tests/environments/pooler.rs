//! PgBouncer in front of a server.

use std::process::{Command, Stdio};

use sysinfo::Signal;

use crate::managed::{Managed, free_port};
use crate::project::{Database, Outcome, Project, SHOP};
use crate::running::{Running, stalling};

/// What operators add when drivers are turned away.
const LENIENT: &str = "ignore_startup_parameters = extra_float_digits,options";

/// Gives it with the database behind it.
fn pgbouncer(server: &Managed, settings: &str) -> (Running, Database) {
    let (port, users, file) = (free_port(), server.file("users.txt"), server.file("pgbouncer.ini"));
    std::fs::write(&users, r#""me" "hunter2""#).unwrap();
    let configuration = format!(
        "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_file = {}\nserver_tls_sslmode = require\nuser = postgres\n{settings}\n",
        server.port,
        users.display()
    );
    std::fs::write(&file, configuration).unwrap();
    let mut running =
        Running::start(Command::new("pgbouncer").arg("--quiet").arg(file).stderr(Stdio::piped()));
    running.until(|| std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    (running, Database(server.guest.0.clone().port(port).extra_float_digits(None)))
}

#[test]
fn a_transaction_pooler_is_named_before_anything_is_set_or_made() {
    let (project, server) = (Project::new(SHOP), Managed::start());
    for settings in [
        "pool_mode = transaction".into(),
        "pool_mode = statement".into(),
        format!("pool_mode = transaction\n{LENIENT}"),
        format!("pool_mode = transaction\n{LENIENT}\nserver_round_robin = 1\nmin_pool_size = 2"),
    ] {
        let (_pooler, pooled) = pgbouncer(&server, &settings);
        for words in
            ["bench shop.toml --quick", "load shop.toml --schema kept", "scheduler jobs --quick", "clean"]
        {
            let message = project.command_on(&pooled, words).fails_with(3);
            assert!(message.contains("a pooler in transaction mode"), "{settings}: {words}: {message}");
        }
        let inherited = "SELECT name FROM pg_prepared_statements; SHOW search_path";
        assert_eq!(pooled.sql(inherited), [r#""$user", public"#]);
        assert!(server.admin.contents().is_empty());
    }
}

#[test]
fn a_session_pooler_works() {
    let (project, server) = (stalling(), Managed::start());
    let (_pooler, pooled) = pgbouncer(&server, "pool_mode = session");
    project.command_on(&pooled, "bench shop.toml --quick --layout plain").succeeds();
    let running = Running::stalled(&project, &pooled);
    running.signal(Signal::Interrupt);
    assert_eq!(running.ends_with(130), "error: interrupted\n");
    assert_eq!((server.admin.sleeper(), server.admin.contents()), (None, vec![]));
}
