//! A URL or a connection string in the wrong place would come back in an error, or go into a report, with
//! its password.

use std::ffi::OsString;

use itertools::Itertools;

use crate::failure::{Failure, Result};

/// Each is found anywhere in a word, whatever its case and spaces. The last two are libpq's and ODBC's.
const TELLTALES: [&str; 6] =
    ["postgres://", "postgresql://", "mongodb://", "mongodb+srv://", "password=", "pwd="];
const URL_FLAGS: [&str; 2] = ["--database-url", "--mongodb-url"];

fn may_hold_a_password(word: &str) -> bool {
    let word = word.to_lowercase().replace(char::is_whitespace, "");
    let login = word.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    TELLTALES.iter().any(|telltale| word.contains(telltale))
        || login.is_some_and(|(login, _)| login.contains(':'))
}

/// `words` are the whole command line.
pub fn refuse_stray_url(words: impl Iterator<Item = OsString>) -> Result {
    for (before, word) in words.map(|word| word.to_string_lossy().into_owned()).tuple_windows() {
        let (flag, value) =
            word.split_once('=').filter(|_| word.starts_with("--")).unwrap_or((&before, &word));
        // A query's parameter is data, and may well be a URL.
        let is_in_place = URL_FLAGS.contains(&flag) || flag == "--param";
        if !is_in_place && may_hold_a_password(value) {
            return Err(Failure::BadInput(
                "a server's address and password go after --database-url or --mongodb-url, as a URL".into(),
            ));
        }
    }
    Ok(())
}
