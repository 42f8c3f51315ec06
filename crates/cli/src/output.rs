//! Writing a report's folder, and notes beside it. A report replaces the last one whole or not at all,
//! and never a file that somebody else wrote.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use persistbench_record::{Run, is_partial};
use persistbench_report::OutputFile;
use tempfile::TempPath;

use crate::failure::{Failure, Result};

pub const RUN_FILE: &str = "run.json";
/// Where a partial run goes when the folder has a whole one.
const PARTIAL_FOLDER: &str = "partial";

pub struct Folder(PathBuf);

impl Folder {
    /// Fails now, not after the measuring, if nothing can be written there, or a user's file has one of the
    /// paths in `expected`.
    pub fn new(path: PathBuf, expected: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Folder> {
        // An empty path means the current folder, but cannot be opened.
        let path = if path.as_os_str().is_empty() { ".".into() } else { path };
        let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing).map_err(|error| {
            Failure::BadInput(format!("cannot write to {}: {error}; choose another --out", path.display()))
        })?;
        let folder = Folder(path);
        match folder.obstacles(expected) {
            Some(obstacles) => {
                Err(Failure::BadInput(format!("{obstacles}; move yours away, or choose another --out")))
            }
            None => Ok(folder),
        }
    }

    /// Says what has one of these paths and is not ours, if anything does.
    fn obstacles(&self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
        let obstacle = |name: &str| {
            let path = self.0.join(name);
            match path.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                    path.ancestors().find(|ancestor| ancestor.exists()).map(PathBuf::from)
                }
                Err(_) => None,
                Ok(_) => {
                    let is_ours = path.is_file()
                        && fs::read_to_string(&path)
                            .is_ok_and(|text| persistbench_report::is_ours(name, &text));
                    (!is_ours).then_some(path)
                }
            }
        };
        let found = paths.into_iter().filter_map(|name| obstacle(name.as_ref())).unique().collect_vec();
        let names = found.iter().map(|path| path.display()).join(", ");
        (!found.is_empty())
            .then(|| format!("the report would replace {names}, which persistbench did not write"))
    }

    /// Replaces the run that was saved here, unless that one is whole and this one is not.
    pub fn save(&self, run: &Run) -> Result {
        let mut files = persistbench_report::render(run);
        if run.partial.is_some() && self.has_whole_report(&files, RUN_FILE) {
            return self.aside().save(run);
        }
        let old = self.saved_run();
        files.push(OutputFile { path: RUN_FILE.into(), contents: run.to_json() });
        self.publish(&files, &persistbench_report::terminal_summary(run))?;
        old.iter().for_each(|old| self.remove(&persistbench_report::render(old), &files));
        if let Some(superseded) = self.aside().saved_run().filter(|aside| aside.partial.is_some()) {
            let mut stale = persistbench_report::render(&superseded);
            stale.push(OutputFile { path: RUN_FILE.into(), contents: superseded.to_json() });
            self.aside().remove(&stale, &[]);
        }
        Ok(())
    }

    fn aside(&self) -> Folder {
        Folder(self.0.join(PARTIAL_FOLDER))
    }

    /// `files` starts with the page, and `record` names the file that such a page is made from.
    fn has_whole_report(&self, files: &[OutputFile], record: &str) -> bool {
        files.first().is_some_and(|page| self.0.join(&page.path).exists())
            && !fs::read_to_string(self.0.join(record)).is_ok_and(|json| is_partial(&json))
    }

    fn saved_run(&self) -> Option<Run> {
        Run::from_json(&fs::read_to_string(self.0.join(RUN_FILE)).ok()?).ok()
    }

    fn remove(&self, files: &[OutputFile], except: &[OutputFile]) {
        for file in files {
            let path = self.0.join(&file.path);
            // One that was edited since is somebody's work.
            let is_stale = except.iter().all(|kept| kept.path != file.path)
                && fs::read_to_string(&path).is_ok_and(|contents| contents == file.contents);
            if is_stale && fs::remove_file(&path).is_ok() {
                // It goes only if that left it empty.
                let _ = path.parent().map(fs::remove_dir);
            }
        }
    }

    /// Writes the report and prints its summary.
    pub fn render(path: PathBuf, run: &Run) -> Result {
        let files = persistbench_report::render(run);
        Folder::new(path, files.iter().map(|file| &file.path))?
            .publish(&files, &persistbench_report::terminal_summary(run))
    }

    /// `files` starts with the page, which was made from this JSON record.
    pub fn publish_with(
        &self,
        mut files: Vec<OutputFile>,
        (name, json): (&str, String),
        summary: &str,
    ) -> Result {
        let goes_aside = is_partial(&json) && self.has_whole_report(&files, name);
        files.push(OutputFile { path: name.into(), contents: json });
        if goes_aside { self.aside().publish(&files, summary) } else { self.publish(&files, summary) }
    }

    /// `files` starts with the page.
    fn publish(&self, files: &[OutputFile], summary: &str) -> Result {
        // A file may have come during the run, or have a name that only the results gave. Both are kept.
        if let Some(obstacles) = self.obstacles(files.iter().map(|file| &file.path)) {
            let mut spares = (1u64..).map(|number| self.0.join(format!("report-{number}")));
            let spare = spares.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
            Folder(spare.clone()).write(files, summary)?;
            return Err(Failure::BadInput(format!("{obstacles}, so it is in {} instead", spare.display())));
        }
        self.write(files, summary)
    }

    fn write(&self, files: &[OutputFile], summary: &str) -> Result {
        let unwritable = |file: &OutputFile, error: io::Error| {
            Failure::Environment(format!("cannot write {}: {error}", self.0.join(&file.path).display()))
        };
        // All are on the disk before any takes an old one's place, which needs no more room.
        let stage = |file| self.stage(file).map_err(|error| unwritable(file, error));
        let staged: Vec<_> = files.iter().map(stage).collect::<Result<_>>()?;
        // Two runs that end together take turns, where the file system has locks.
        let _turn = File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        // The page comes last, so that it never links to a chart that is not there.
        for (file, staged) in files.iter().zip(staged).rev() {
            staged.persist(self.0.join(&file.path)).map_err(|failed| unwritable(file, failed.error))?;
        }
        let page = self.0.join(files.first().map_or("", |page| &page.path));
        // The files are the result, so nobody having read the summary is no failure.
        let _ = writeln!(io::stdout(), "{}\n\nReport: {}", summary.trim_end(), page.display());
        Ok(())
    }

    fn stage(&self, file: &OutputFile) -> io::Result<TempPath> {
        let path = self.0.join(&file.path);
        let folder = path.parent().unwrap_or(&self.0);
        fs::create_dir_all(folder)?;
        let mut staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        staged.as_file_mut().write_all(file.contents.as_bytes())?;
        staged.as_file().sync_all()?;
        Ok(staged.into_temp_path())
    }
}

/// `--out`, or else the scenario's own folder.
pub fn chosen_path(out: Option<&Path>, scenario: &str) -> PathBuf {
    out.map_or_else(|| Path::new("reports").join(scenario), PathBuf::from)
}
