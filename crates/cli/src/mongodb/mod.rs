//! The `mongodb` layout's flags and server. Without the cargo feature, asking for it says how to get it.

#[cfg_attr(not(feature = "mongodb"), path = "absent.rs")]
mod server;

use std::path::PathBuf;

pub use self::server::{Connection, Server, print_commands};
use crate::failure::{Failure, Result};

pub const LAYOUT: &str = "mongodb";
const URL_VARIABLE: &str = "PERSISTBENCH_MONGODB_URL";

#[derive(clap::Args, Default, Clone)]
#[group(id = "mongodb-source", multiple = false)]
#[command(next_help_heading = "MongoDB (in a build with `--features mongodb`)")]
pub struct Args {
    /// Add the mongodb layout, on a throwaway server [default: the mongod on PATH, else a download]
    #[arg(long, value_name = "BIN_DIR", require_equals = true)]
    mongodb: Option<Option<PathBuf>>,
    /// Add it in a new database on this server, which is removed afterwards [env: PERSISTBENCH_MONGODB_URL]
    #[arg(long, value_name = "URL")]
    mongodb_url: Option<String>,
}

/// Where its server comes from.
pub enum Source {
    Throwaway { bin_dir: Option<PathBuf> },
    Url(String),
}

pub fn is_layout(name: &str) -> bool {
    name.trim() == LAYOUT
}

impl Args {
    /// `None` unless a flag or one of the `layouts` asks for it. The variable alone does not.
    pub fn source(&self, layouts: &[String]) -> Result<Option<Source>> {
        let source = match (&self.mongodb, &self.mongodb_url) {
            (Some(bin_dir), _) => Source::Throwaway { bin_dir: bin_dir.clone() },
            (_, Some(url)) => Source::Url(url.clone()),
            _ if layouts.iter().any(|name| is_layout(name)) => {
                url_in_environment().unwrap_or(Source::Throwaway { bin_dir: None })
            }
            _ => return Ok(None),
        };
        if cfg!(feature = "mongodb") { Ok(Some(source)) } else { Err(not_built()) }
    }
}

/// A build without the driver has no use for it.
pub fn url_in_environment() -> Option<Source> {
    std::env::var(URL_VARIABLE)
        .ok()
        .filter(|url| cfg!(feature = "mongodb") && !url.is_empty())
        .map(Source::Url)
}

fn not_built() -> Failure {
    Failure::BadInput(
        "this build has no MongoDB driver; get one that has with `cargo install --path crates/cli --features mongodb`"
            .into(),
    )
}

impl Source {
    /// For the command that repeats a run: it names no path and no server.
    pub fn flag(&self) -> &'static str {
        match self {
            Source::Throwaway { bin_dir: None } => "mongodb",
            Source::Throwaway { bin_dir: Some(_) } => "mongodb=BIN_DIR",
            Source::Url(_) => "mongodb-url=URL",
        }
    }

    pub fn not_tested(&self) -> String {
        let caveat = match self {
            Source::Throwaway { .. } => {
                "It ran standalone, so it wrote no oplog, which a replica set adds to each write."
            }
            Source::Url(_) => {
                "Its journal's bytes include other sessions' writes, and its sizes on disk were not measured, \
                 since forcing a checkpoint is not ours to do on this server: a collection's size is that of its \
                 documents before compression, and an index's is as of the last checkpoint, which may be far too small."
            }
        };
        format!(
            "MongoDB's transactions: a write that changes several aggregates was atomic only for each one. {caveat}"
        )
    }
}
