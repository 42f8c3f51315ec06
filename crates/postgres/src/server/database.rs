//! A workspace with the one connection that every layout is measured on.
//!
//! Sharing it is deliberate. Two backends may sit on different cores, and that alone can make one key
//! lookup twice as slow as the same lookup on the other.

use std::sync::Arc;

use persistbench_model::Dataset;
use persistbench_record::{ServerInfo, Setting};
use persistbench_store::{Progress, Result};
use sqlx::PgConnection;
use tokio::sync::Mutex;

use super::workspace::SESSION_SETTINGS;
use super::{PgStore, Workspace, failure, load, run};
use crate::mapping::Mapping;
use crate::sql::quoted;

/// What a reviewer asks about, beside everything that we set.
const REPORTED: [&str; 15] = [
    "shared_buffers",
    "effective_cache_size",
    "work_mem",
    "random_page_cost",
    "plan_cache_mode",
    "fsync",
    "full_page_writes",
    "wal_level",
    "wal_compression",
    "max_wal_size",
    "checkpoint_timeout",
    "autovacuum",
    "data_checksums",
    "default_toast_compression",
    "default_statistics_target",
];

pub struct Database {
    pub(super) workspace: Arc<Workspace>,
    pub(super) connection: Mutex<PgConnection>,
}

impl Database {
    /// Creates the workspace's schema.
    pub async fn open(workspace: Arc<Workspace>) -> Result<Database> {
        let mut connection = workspace.connect().await?;
        workspace.create(&mut connection).await?;
        Ok(Database { workspace, connection: Mutex::new(connection) })
    }

    /// With `rewritten_share` above zero, that share of the aggregates is rewritten after loading.
    pub async fn load(
        &self,
        dataset: &Arc<Dataset>,
        mappings: &[Mapping],
        rewritten_share: f64,
        progress: Arc<dyn Progress>,
    ) -> Result<Vec<PgStore<'_>>> {
        load::load(&self.workspace, dataset, mappings, rewritten_share, progress).await?;
        Ok(mappings
            .iter()
            .map(|mapping| PgStore::new(self, dataset.scenario.clone(), mapping.clone()))
            .collect())
    }

    /// Drops the tables of these mappings, and forgets the statements that were prepared on them.
    pub async fn unload(&self, mappings: &[Mapping]) -> Result<()> {
        let connection = &mut *self.connection.lock().await;
        sqlx::Connection::clear_cached_statements(connection).await.map_err(failure)?;
        for mapping in mappings {
            let tables = itertools::join(mapping.tables.iter().map(|table| quoted(&table.name)), ", ");
            run(connection, format!("DROP TABLE IF EXISTS {tables} CASCADE")).await?;
        }
        Ok(())
    }

    pub async fn info(&self, origin: String) -> Result<ServerInfo> {
        let connection = &mut *self.connection.lock().await;
        let own = SESSION_SETTINGS
            .iter()
            .map(|(name, _)| *name)
            .chain(self.workspace.overrides.iter().map(|(name, _)| name.as_str()));
        let names: Vec<_> = REPORTED.into_iter().chain(own).map(str::to_lowercase).collect();
        let settings: Vec<(String, String)> =
            sqlx::query_as("SELECT name, current_setting(name) FROM pg_settings WHERE lower(name) = ANY($1) ORDER BY lower(name)")
                .bind(names)
                .fetch_all(&mut *connection)
                .await
                .map_err(failure)?;
        let (version, cache_bytes): (String, i64) =
            sqlx::query_as("SELECT split_part(current_setting('server_version'), ' ', 1), pg_size_bytes(current_setting('shared_buffers'))")
                .fetch_one(connection)
                .await
                .map_err(failure)?;
        Ok(ServerInfo {
            version: format!("PostgreSQL {version}"),
            origin,
            cache_bytes: cache_bytes as u64,
            settings: settings.into_iter().map(|(name, value)| Setting { name, value }).collect(),
        })
    }
}
