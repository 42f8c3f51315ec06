//! A URL in the wrong place would come back in an error, or go into a report, with its password.

use std::ffi::OsString;

use itertools::Itertools;

use crate::failure::{Failure, Result};

const SCHEMES: [&str; 4] = ["postgres://", "postgresql://", "mongodb://", "mongodb+srv://"];
const URL_FLAGS: [&str; 2] = ["--database-url", "--mongodb-url"];

/// `words` are the whole command line.
pub fn refuse_stray_url(words: impl Iterator<Item = OsString>) -> Result {
    for (before, word) in words.map(|word| word.to_string_lossy().into_owned()).tuple_windows() {
        let (flag, value) =
            word.split_once('=').filter(|_| word.starts_with("--")).unwrap_or((&before, &word));
        // A query's parameter is data, and may well be a URL.
        let is_in_place = URL_FLAGS.contains(&flag) || flag == "--param";
        if !is_in_place && SCHEMES.iter().any(|scheme| value.contains(scheme)) {
            return Err(Failure::BadInput(
                "a server's URL goes after --database-url or --mongodb-url".into(),
            ));
        }
    }
    Ok(())
}
