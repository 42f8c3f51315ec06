//! Running and timing persistbench, psql and pgbench.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use persistbench_benches::{Result, Stage};
use sqlx::{AssertSqlSafe, ConnectOptions};

use crate::Setup;

pub const URL_VARIABLE: &str = "PERSISTBENCH_DATABASE_URL";
/// As our own connections are set.
pub const SESSION: [(&str, &str); 3] =
    [("jit", "off"), ("max_parallel_workers_per_gather", "0"), ("TimeZone", "UTC")];

pub struct Usage {
    pub seconds: f64,
    pub peak_mib: f64,
}

/// `words` are split at spaces.
pub fn persistbench(setup: &Setup, words: &str) -> Command {
    let mut command = Command::new(setup.build.join("persistbench"));
    command.args(words.split_whitespace()).env_remove(URL_VARIABLE).stdout(Stdio::null());
    command
}

/// Runs it to its end, which must be a good one.
pub fn timed(command: &mut Command) -> Result<Usage> {
    let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    let started = Instant::now();
    let child = command.stderr(Stdio::piped()).spawn().map_err(|error| format!("{name}: {error}"))?;
    let status = format!("/proc/{}/status", child.id());
    let watcher = std::thread::spawn(move || {
        let readings = std::iter::from_fn(|| {
            std::thread::sleep(Duration::from_millis(50));
            peak_kib(&std::fs::read_to_string(&status).ok()?)
        });
        readings.last().unwrap_or(f64::NAN)
    });
    let output = child.wait_with_output()?;
    let seconds = started.elapsed().as_secs_f64();
    if !output.status.success() {
        return Err(format!("{name}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(Usage { seconds, peak_mib: watcher.join().map_err(|_| "cannot watch its memory")? / 1024.0 })
}

fn peak_kib(status: &str) -> Option<f64> {
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

/// One of the server's own programs, logged in as its superuser.
pub fn client(stage: &Stage, program: &str) -> Result<Command> {
    let login = stage.server.connect_options();
    let mut command = Command::new(stage.server.bin_dir().ok_or("the server has no binaries")?.join(program));
    command
        .env("PGHOST", login.get_socket().map_or(Path::new(login.get_host()), |socket| socket))
        .env("PGPORT", login.get_port().to_string())
        .env("PGUSER", login.get_username())
        .env("PGPASSWORD", login.to_url_lossy().password().unwrap_or_default())
        .envs(login.get_database().map(|database| ("PGDATABASE", database)))
        .stdout(Stdio::null());
    Ok(command)
}

/// The first column of a query's rows, as the superuser.
pub fn admin(stage: &Stage, sql: &str) -> Result<Vec<String>> {
    stage.runtime.block_on(async {
        let mut connection = stage.server.connect_options().connect().await?;
        Ok(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut connection).await?)
    })
}

/// A script for pgbench, to run in the stage's schema with prepared statements.
#[derive(Default)]
pub struct Script {
    pub text: String,
    pub variables: Vec<(&'static str, String)>,
    /// More of the form `-c name=value`.
    pub settings: &'static str,
}

impl Script {
    /// The milliseconds that each of that many runs took.
    pub fn run(&self, stage: &Stage, times: usize) -> Result<Vec<f64>> {
        let (logs, script) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
        std::fs::write(&script, &self.text)?;
        let schema = stage.database.workspace().schema();
        let session = SESSION.map(|(name, value)| format!("-c {name}={value}")).join(" ");
        timed(
            client(stage, "pgbench")?
                .env("PGOPTIONS", format!("{session} -c search_path={schema} {}", self.settings))
                .args(["--no-vacuum", "--protocol=prepared", "--log", &format!("--transactions={times}")])
                .args(self.variables.iter().map(|(name, value)| format!("--define={name}={value}")))
                .arg("--file")
                .arg(script.path())
                .current_dir(&logs),
        )?;
        let log =
            std::fs::read_to_string(logs.path().read_dir()?.next().ok_or("pgbench left no log")??.path())?;
        let micros = |line: &str| line.split(' ').nth(2)?.parse::<f64>().ok();
        log.lines().map(|line| Ok(micros(line).ok_or("cannot read pgbench's log")? / 1000.0)).collect()
    }
}

/// With pgbench's variables for `$1`, `$2` and so on.
pub fn with_variables(sql: &str, names: &[&str]) -> String {
    let numbered = names.iter().enumerate().rev();
    numbered
        .fold(sql.into(), |sql, (index, name)| sql.replace(&format!("${}", index + 1), &format!(":{name}")))
}
