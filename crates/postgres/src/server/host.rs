//! A database and the layouts to measure on it, as the harness sees them.

use std::sync::Arc;

use async_trait::async_trait;
use persistbench_model::Dataset;
use persistbench_store::{Host, Progress, Result, Store};

use super::Database;
use crate::mapping::Mapping;

pub struct PgHost<'a> {
    pub database: &'a Database,
    pub mappings: Vec<Mapping>,
    pub progress: Arc<dyn Progress>,
}

#[async_trait(?Send)]
impl Host for PgHost<'_> {
    async fn load<'a>(
        &'a self,
        dataset: &Arc<Dataset>,
        rewritten_share: f64,
    ) -> Result<Vec<Box<dyn Store + 'a>>> {
        let stores =
            self.database.load(dataset, &self.mappings, rewritten_share, self.progress.clone()).await?;
        Ok(stores.into_iter().map(|store| Box::new(store) as Box<dyn Store>).collect())
    }

    async fn unload(&self) -> Result<()> {
        self.database.unload(&self.mappings).await
    }
}
