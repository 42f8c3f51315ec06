//! A connection beside the work. It notices a server that stops answering, and removes the schema afterwards.
//!
//! It is opened first and kept, since the work may use up the connections that the role is allowed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use persistbench_store::{Leftover, Result, StoreError};
use sqlx::{ConnectOptions, Connection, PgConnection};

use super::leftovers;
use super::{PATIENCE, Workspace, failure, fitness, patiently, silence};

const PULSE: Duration = Duration::from_secs(5);
const END_OTHERS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND pid <> pg_backend_pid()";

pub struct Keeper {
    workspace: Arc<Workspace>,
    connection: PgConnection,
    is_silent: bool,
}

impl Keeper {
    /// Refuses a user's server on which the run would fail or do harm. Comes before [`super::Database::open`].
    pub async fn open(workspace: Arc<Workspace>) -> Result<Keeper> {
        let connection = match workspace.superuser() {
            Some(admin) => patiently(async { admin.connect().await.map_err(failure) }).await?,
            None => {
                fitness::refuse_transaction_pooler(&workspace.options).await?;
                let mut connection = workspace.connect().await?;
                fitness::refuse_unfit_database(&mut connection).await?;
                connection
            }
        };
        Ok(Keeper { workspace, connection, is_silent: false })
    }

    /// Removes what killed runs left. Also comes before [`super::Database::open`].
    pub async fn sweep(&mut self) -> Result<Vec<Leftover>> {
        leftovers::sweep(&mut self.connection, Duration::ZERO).await
    }

    /// Ends only if the server falls silent. An error is an answer, and the work will meet it too.
    pub async fn watch(&mut self) -> StoreError {
        while !self.is_silent {
            tokio::time::sleep(PULSE).await;
            self.is_silent = tokio::time::timeout(PATIENCE, self.revive()).await.is_err();
        }
        silence()
    }

    async fn revive(&mut self) -> Result<()> {
        if self.connection.ping().await.is_err() {
            self.connection = self.workspace.options.connect().await.map_err(failure)?;
        }
        Ok(())
    }

    /// Ends the run's other connections, whatever they are doing, and drops the schema if the run made it.
    pub async fn remove(mut self) -> Result<()> {
        if self.is_silent {
            return Err(silence());
        }
        self.workspace.removed.store(true, Ordering::SeqCst);
        let run = self.workspace.run;
        patiently(async {
            self.revive().await?;
            // Again and again, since a connection may be on its way.
            loop {
                let end = sqlx::query(END_OTHERS).bind(run.to_string());
                end.execute(&mut self.connection).await.map_err(failure)?;
                if run.has_ended(&mut self.connection).await? {
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await?;
        run.drop_schema(&mut self.connection, self.workspace.schema()).await
    }
}
