//! A connection that is held to a time limit while it plays an operation.
//!
//! The server does the cancelling. A client that only stopped waiting would leave the statement running.

use std::time::{Duration, Instant};

use persistbench_store::{Result, StoreError};
use sqlx::PgConnection;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::run;

/// What the session's statements are held to. It is sent only when it changes, and never while a clock runs.
#[derive(Clone, Copy, Default, PartialEq)]
struct Terms {
    /// Zero for none.
    time_limit: Duration,
    read_only: bool,
}

struct State {
    connection: PgConnection,
    terms: Terms,
    time_limit: Duration,
}

pub(crate) struct Line(Mutex<State>);

impl State {
    async fn hold_to(&mut self, terms: Terms) -> Result<()> {
        if self.terms != terms {
            let (ms, read_only) = (terms.time_limit.as_millis(), terms.read_only);
            let set =
                format!("SET statement_timeout = {ms}; SET default_transaction_read_only = {read_only}");
            run(&mut self.connection, set).await?;
            self.terms = terms;
        }
        Ok(())
    }
}

impl Line {
    pub fn new(connection: PgConnection, time_limit: Duration) -> Line {
        Line(Mutex::new(State { connection, terms: Terms::default(), time_limit }))
    }

    /// For upkeep, such as building an index, which takes as long as the data makes it take.
    pub async fn lock(&self) -> MappedMutexGuard<'_, PgConnection> {
        let mut state = self.0.lock().await;
        // Whatever keeps this from working stops the caller's statement too, which reports it.
        let _ = state.hold_to(Terms::default()).await;
        MutexGuard::map(state, |state| &mut state.connection)
    }

    /// Gives the old connection.
    pub async fn replace(&self, fresh: PgConnection) -> PgConnection {
        let mut state = self.0.lock().await;
        state.terms = Terms::default();
        std::mem::replace(&mut state.connection, fresh)
    }

    pub async fn set_time_limit(&self, time_limit: Duration) {
        self.0.lock().await.time_limit = time_limit;
    }

    /// Runs an operation's statements. A query's are `read_only`, since they may be the user's own SQL.
    pub async fn play<T>(
        &self,
        read_only: bool,
        statements: impl AsyncFnOnce(&mut PgConnection) -> Result<T>,
    ) -> Result<T> {
        let state = &mut *self.0.lock().await;
        let time_limit = state.time_limit;
        state.hold_to(Terms { time_limit, read_only }).await?;
        let started = Instant::now();
        match statements(&mut state.connection).await {
            // A cancellation by hand has the same code, and the message is in the server's language.
            Err(StoreError::Outage(why)) if started.elapsed() >= time_limit => {
                let is_alive = run(&mut state.connection, "ROLLBACK").await.is_ok();
                Err(if is_alive { StoreError::TimedOut(time_limit) } else { StoreError::Outage(why) })
            }
            outcome => outcome,
        }
    }
}
