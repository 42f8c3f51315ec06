//! Writing a report's folder, and notes beside it. Each file appears whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};

use persistbench_record::Run;
use persistbench_report::OutputFile;

use crate::failure::{Failure, Result};

pub const RUN_FILE: &str = "run.json";

pub struct Folder(PathBuf);

impl Folder {
    /// Fails now, not after the measuring, if nothing can be written there.
    pub fn new(path: PathBuf) -> Result<Folder> {
        let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing).map_err(|error| {
            Failure::BadInput(format!("cannot write to {}: {error}; choose another --out", path.display()))
        })?;
        Ok(Folder(path))
    }

    pub fn write(&self, name: &str, contents: &str) -> Result {
        let path = self.0.join(name);
        let folder = path.parent().unwrap_or(&self.0);
        let written = std::fs::create_dir_all(folder).and_then(|()| {
            let mut file =
                tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
            file.write_all(contents.as_bytes())?;
            Ok(file.persist(&path)?)
        });
        written
            .map(drop)
            .map_err(|error| Failure::Environment(format!("cannot write {}: {error}", path.display())))
    }

    /// Replaces the run that was saved here, and removes the files that only its report had.
    pub fn save(&self, run: &Run) -> Result {
        let old =
            std::fs::read_to_string(self.0.join(RUN_FILE)).ok().and_then(|text| Run::from_json(&text).ok());
        self.write(RUN_FILE, &run.to_json())?;
        let written = self.render(run)?;
        for file in
            old.iter().flat_map(persistbench_report::render).filter(|file| !written.contains(&file.path))
        {
            // One that was edited since is somebody's work.
            let path = self.0.join(&file.path);
            if std::fs::read_to_string(&path).is_ok_and(|contents| contents == file.contents) {
                std::fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Writes the report, prints its summary, and gives the names of the files.
    pub fn render(&self, run: &Run) -> Result<Vec<String>> {
        let files = persistbench_report::render(run);
        self.publish(&files, &persistbench_report::terminal_summary(run))?;
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    /// `files` starts with the page.
    pub fn publish(&self, files: &[OutputFile], summary: &str) -> Result {
        // The page comes last, so that it never links to a chart that is not there.
        files.iter().rev().try_for_each(|file| self.write(&file.path, &file.contents))?;
        let page = self.0.join(files.first().map_or("", |page| &page.path));
        // The files are the result, so nobody having read the summary is no failure.
        let _ = writeln!(std::io::stdout(), "{}\n\nReport: {}", summary.trim_end(), page.display());
        Ok(())
    }
}

/// A line on standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
