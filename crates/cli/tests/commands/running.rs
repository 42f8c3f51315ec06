//! A command that is still running, to be watched and signalled.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessesToUpdate, Signal, System};
use tempfile::TempDir;

use crate::project::{Database, Project, SHOP};
use crate::support::SERVER;

/// On [`stalling`], this measures `load` and then stays in `first` until something stops it.
pub const STALLS: &str = "bench shop.toml --quick --untuned --layout plain,plain-own --out out";

pub fn stalling() -> Project {
    Project::new(&format!(
        "{SHOP}[sql.plain.queries]\nfirst = 'SELECT 1::bigint, 2::bigint FROM pg_sleep(600)'"
    ))
}

impl Database {
    /// The server process that is in the stalling query.
    pub fn sleeper(&self) -> Option<u32> {
        let sleeping =
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        self.sql(sleeping).pop().map(|pid| pid.parse().unwrap())
    }
}

/// `None` if there is no such process.
pub fn with_process<T>(id: u32, visit: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let (mut system, id) = (System::new(), Pid::from_u32(id));
    system.refresh_processes(ProcessesToUpdate::Some(&[id]), true);
    system.process(id).map(visit)
}

pub fn signal(process: u32, signal: Signal) {
    assert_eq!(with_process(process, |process| process.kill_with(signal)).flatten(), Some(true));
}

#[track_caller]
pub fn eventually<T>(mut seen: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(seen) = seen() {
            return seen;
        }
        assert!(started.elapsed() < Duration::from_secs(300), "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Killed if the test ends first.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        Running(command.spawn().unwrap())
    }

    /// Starts [`STALLS`], and waits until it does.
    pub fn stalled(project: &Project, database: &Database) -> Running {
        let mut running = Running::start(&mut project.command_on(database, STALLS));
        running.until(|| database.sleeper());
        running
    }

    #[track_caller]
    pub fn until<T>(&mut self, mut ready: impl FnMut() -> Option<T>) -> T {
        eventually(|| {
            assert!(self.0.try_wait().unwrap().is_none(), "it ended early: {}", self.errors());
            ready()
        })
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, kind: Signal) {
        signal(self.id(), kind);
    }

    /// Its standard error.
    #[track_caller]
    pub fn ends_with(mut self, code: i32) -> String {
        let status = eventually(|| self.0.try_wait().unwrap());
        let errors = self.errors();
        assert_eq!(status.code(), Some(code), "{errors}");
        errors
    }

    fn errors(&mut self) -> String {
        std::io::read_to_string(self.0.stderr.as_mut().unwrap()).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A `TMPDIR` for one command's throwaway cluster.
pub struct ClusterHome(TempDir);

impl ClusterHome {
    /// On a disk, or the cluster would go elsewhere; open, since as root it belongs to another user.
    pub fn new() -> ClusterHome {
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        std::fs::set_permissions(&home, Permissions::from_mode(0o755)).unwrap();
        ClusterHome(home)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, project: &Project, words: &str) -> Command {
        let mut command = project.command(words);
        command.arg("--postgres").arg(SERVER.bin_dir().unwrap()).env("TMPDIR", self.path());
        command
    }

    fn cluster(&self) -> Option<PathBuf> {
        let mut entries = std::fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path());
        entries.find(|path| !path.ends_with("lost+found"))
    }

    pub fn is_empty(&self) -> bool {
        self.cluster().is_none()
    }

    /// Whether loading has begun. What initdb makes is numbered below 16,384.
    pub fn has_tables(&self) -> bool {
        let list = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let databases = self.cluster().into_iter().flat_map(|cluster| list(cluster.join("data/base")));
        let mut files = databases.flat_map(|database| list(database.path()));
        files.any(|file| file.file_name().to_string_lossy().parse().is_ok_and(|number: u32| number >= 16_384))
    }

    /// Once it takes connections.
    pub fn postmaster(&self) -> Option<u32> {
        let lock = std::fs::read_to_string(self.cluster()?.join("data/postmaster.pid")).ok()?;
        lock.lines().next().filter(|_| lock.contains("ready"))?.parse().ok()
    }
}
