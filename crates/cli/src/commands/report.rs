//! `report`.

use std::path::Path;

use persistbench_record::Run;

use crate::args;
use crate::failure::{Failure, Result};
use crate::output::{Folder, RUN_FILE};

pub fn run(args: &args::Report) -> Result {
    let path = if args.run.is_dir() { args.run.join(RUN_FILE) } else { args.run.clone() };
    let unusable = |why: String| Failure::BadInput(format!("{}: {why}", path.display()));
    let text = persistbench_model::read_text(&path, u64::MAX)
        .map_err(|error| unusable(format!("cannot read it: {error}")))?;
    let run = Run::from_json(&text).map_err(|error| unusable(error.to_string()))?;
    let out = args.out.as_deref().or(path.parent()).unwrap_or(Path::new(""));
    Folder::new(out.into())?.render(&run).map(drop)
}
