//! Writes a scenario that describes real JSON documents, without their values.
//!
//! ```text
//! records -> profile (counts and sketches, by path) -> settle (what stays whole) -> draft -> TOML
//! ```
//!
//! The records are read once, in bounded memory. Whatever decides that a piece of the data may appear in
//! the scenario is in `privacy`.

mod cursor;
mod draft;
mod examples;
mod names;
mod privacy;
mod profile;
mod render;
mod settle;
mod wrapper;

use std::path::Path;
use std::sync::Arc;

use persistbench_model::{Dataset, InputError, Pointer, Records, Scenario, Sizing};

use crate::draft::Draft;
use crate::render::Supply;

/// Where the records are in a file.
#[derive(Debug, Clone, Default)]
pub enum Location {
    /// At the top, unless the file is one object that only wraps them.
    #[default]
    Detect,
    Top,
    At(Pointer),
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The aggregate's name. By default it comes from the wrapper's key or the file's name.
    pub name: Option<String>,
    pub location: Location,
    /// Makes the scenario read the file itself, by this path.
    pub keep_data: Option<String>,
}

pub struct Inferred {
    /// The text of a valid scenario file.
    pub scenario: String,
    pub records: u64,
    pub at: Option<Pointer>,
    /// The only values of the data that `scenario` holds: each enum, as `Type.field`, with its labels.
    pub labels: Vec<(String, Vec<String>)>,
}

/// With `keep_data`, `records` must come from [`Records::open`], as the file is read again to check it.
pub fn infer(mut records: Records, options: &Options) -> Result<Inferred, InputError> {
    let source = records.name().to_owned();
    let at = match &options.location {
        Location::Detect => wrapper::find(&mut records)?,
        Location::Top => None,
        Location::At(pointer) => Some(pointer.clone()),
    };
    let mut root = profile::read(records, at.as_ref())?;
    let count = root.count;
    if count == 0 {
        return Err(InputError::new(source, "there are no records in it"));
    }
    settle::settle(&mut root);
    let name = options.name.clone().unwrap_or_else(|| names::of_aggregate(&source, at.as_ref()));
    let mut draft = Draft::new(name, root, options.keep_data.is_some());
    let parse = |text: &str| Scenario::parse(Path::new("the new scenario"), text);
    let scenario = match &options.keep_data {
        Some(path) => {
            // A sketch can miss a rare repeat, which matters only when the real ids are stored.
            let first = parse(&render::scenario(&draft, Supply::File { path: &source, at: at.as_ref() }))?;
            for ty in first.types_with_repeated_ids()? {
                draft.remove_identity(&first.model[ty].name);
            }
            render::scenario(&draft, Supply::File { path, at: at.as_ref() })
        }
        None => {
            let text = render::scenario(&draft, Supply::Generated);
            Dataset::new(Arc::new(parse(&text)?), Sizing::AtMost(1))?;
            text
        }
    };
    Ok(Inferred { scenario, records: count, at, labels: draft.labels() })
}
