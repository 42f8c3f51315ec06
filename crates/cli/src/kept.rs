//! What a command has finished so far, where the thread that hears a signal can get at it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use persistbench_record::EarlyEnd;

use crate::failure::{Failure, Result};
use crate::progress::note;

pub struct Kept<T>(Arc<Mutex<Option<T>>>);

/// The failure that cut the work short, if one did. It waits until what was finished has been saved.
pub struct Ending(Option<Failure>);

impl<T> Kept<T> {
    /// One for the work, and one for whoever waits for it.
    pub fn pair() -> (Kept<T>, Kept<T>) {
        let shared = Arc::new(Mutex::new(None));
        (Kept(shared.clone()), Kept(shared))
    }

    fn slot(&self) -> MutexGuard<'_, Option<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn keep(&self, finished: T) {
        *self.slot() = Some(finished);
    }

    /// The work's result, or else what it kept last. It fails only if there is neither.
    pub fn salvage(self, outcome: Result<T>) -> Result<(T, Ending)> {
        match (outcome, self.slot().take()) {
            (Ok(whole), _) => Ok((whole, Ending(None))),
            (Err(failure), Some(part)) => Ok((part, Ending(Some(failure)))),
            (Err(failure), None) => Err(failure),
        }
    }
}

impl Ending {
    pub fn early(&self) -> Option<EarlyEnd> {
        self.0.as_ref().map(|failure| match failure {
            Failure::Interrupted { .. } | Failure::OutputClosed => EarlyEnd::Interrupted,
            Failure::Environment(_) => EarlyEnd::EnvironmentFailed,
            Failure::Finding(_) | Failure::BadInput(_) => EarlyEnd::InputRefused,
        })
    }

    /// What stopped the work comes before a failure to save it.
    pub fn after(self, saved: Result) -> Result {
        let Some(failure) = self.0 else { return saved };
        saved.unwrap_or_else(|unsaved| note(&format!("warning: {}", unsaved.message())));
        Err(failure)
    }
}
