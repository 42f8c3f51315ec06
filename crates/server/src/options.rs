//! What the caller wants of a throwaway server.

use std::fmt;
use std::sync::Arc;

/// Told of each slow step as it begins, such as "downloading PostgreSQL 18".
pub type OnProgress = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    /// The expected size of all the data, to size the cache.
    pub data_bytes: u64,
    /// Starts even if the data is not expected to fit on the disk.
    pub skip_disk_check: bool,
    /// Server settings as name and value. They are applied last, in order.
    pub settings: Vec<(String, String)>,
    pub on_progress: Option<OnProgress>,
}

impl Options {
    #[cfg(any(feature = "docker", feature = "download"))]
    pub(crate) fn announce(&self, step: &str) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(step);
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("data_bytes", &self.data_bytes)
            .field("skip_disk_check", &self.skip_disk_check)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
