//! The files of a report, and their names.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutputFile {
    /// Relative to the report's folder, with `/` between its parts.
    pub path: String,
    pub contents: String,
}

/// A name as a file's name has it.
pub fn stem(name: &str) -> String {
    const LONGEST_STEM: usize = 80;
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().map(safe).take(LONGEST_STEM).collect() }
}

/// A path in `folder` that none of `taken` has, even on a file system that ignores case.
pub fn free_path(taken: &[OutputFile], folder: &str, name: &str, extension: &str) -> String {
    let stem = stem(name);
    let mut path = format!("{folder}/{stem}.{extension}");
    for number in 2.. {
        if taken.iter().all(|file| file.path != path) {
            break;
        }
        path = format!("{folder}/{stem}.{number}.{extension}");
    }
    path
}
