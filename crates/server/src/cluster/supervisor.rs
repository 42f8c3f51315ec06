//! The shell process that runs a cluster and removes it.
//!
//! It waits for a pipe from us to close, which the kernel sees to however we end, even on `kill -9`.
//! A parent-death signal would not do: it is Linux only, and fires when the spawning *thread* ends.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::directory::Directory;
use crate::account::Account;
use crate::connect::{PORT, SUPERUSER};

/// After this we stop waiting, and the supervisor finishes on its own.
const STOP_LIMIT: Duration = Duration::from_secs(60);
const POLL_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Supervisor {
    shell: Child,
    /// When we closed the pipe.
    released_at: Option<Instant>,
}

impl Supervisor {
    pub fn spawn(
        account: &Account,
        bin_dir: &Path,
        directory: &Directory,
        server_arguments: &[String],
    ) -> io::Result<Self> {
        let shell = account
            .command("/bin/sh")
            // Passed in the environment to keep `ps` readable.
            .env("SUPERVISOR", include_str!("supervisor.sh"))
            .args(["-c", r#"eval "$SUPERVISOR""#, "persistbench-supervisor"])
            .args([bin_dir, directory.path(), directory.socket_dir()])
            .args([SUPERUSER, "-p", &PORT.to_string()])
            .args(server_arguments)
            .stdin(Stdio::piped())
            .stdout(directory.log()?)
            .stderr(directory.log()?)
            // Ctrl-C then reaches only us, so the server is still there while we wind down.
            .process_group(0)
            .spawn()?;
        Ok(Self { shell, released_at: None })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.shell.try_wait(), Ok(None))
    }

    pub async fn stop(&mut self) {
        while self.release_and_keep_waiting() {
            tokio::time::sleep(POLL_PAUSE).await;
        }
    }

    fn release_and_keep_waiting(&mut self) -> bool {
        self.shell.stdin = None;
        let released_at = *self.released_at.get_or_insert_with(Instant::now);
        !self.has_ended() && released_at.elapsed() < STOP_LIMIT
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        while self.release_and_keep_waiting() {
            std::thread::sleep(POLL_PAUSE);
        }
    }
}
