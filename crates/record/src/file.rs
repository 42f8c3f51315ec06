//! `run.json`.

use serde::Deserialize;

use crate::{EarlyEnd, Run};

/// The version of `run.json` that this build writes.
pub const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not a run.json written by `persistbench bench`: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has format {0}, and this version of persistbench reads format {FORMAT}; upgrade to open it")]
    UnknownFormat(u32),
}

/// Whether a saved run of any command stopped early.
pub fn is_partial(json: &str) -> bool {
    #[derive(Deserialize)]
    struct Header {
        partial: Option<EarlyEnd>,
    }
    serde_json::from_str::<Header>(json).is_ok_and(|header| header.partial.is_some())
}

/// Whether this is a saved run, of any command and any format.
pub fn is_record(json: &str) -> bool {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
        command: String,
    }
    serde_json::from_str::<Header>(json.trim_start_matches('\u{feff}'))
        .is_ok_and(|header| header.format > 0 && header.command.starts_with("persistbench "))
}

impl Run {
    pub fn from_json(text: &str) -> Result<Run, ReadError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        match serde_json::from_str::<Header>(text)?.format {
            FORMAT => Ok(serde_json::from_str(text)?),
            other => Err(ReadError::UnknownFormat(other)),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("records have only string keys") + "\n"
    }
}
