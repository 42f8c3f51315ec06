//! Several databases as one host, so that their layouts meet in the same rounds.

use std::sync::Arc;

use async_trait::async_trait;
use persistbench_model::Dataset;

use crate::{Host, Result, Store, TrialCost, Tunable};

pub struct Hosts<'h>(pub Vec<Box<dyn Host + 'h>>);

#[async_trait(?Send)]
impl Host for Hosts<'_> {
    async fn load<'a>(
        &'a self,
        dataset: &Arc<Dataset>,
        rewritten_share: f64,
    ) -> Result<Vec<Box<dyn Store + 'a>>> {
        let mut stores = Vec::new();
        for host in &self.0 {
            stores.extend(host.load(dataset, rewritten_share).await?);
        }
        Ok(stores)
    }

    fn has_layouts_to_tune(&self, trials: TrialCost) -> bool {
        self.0.iter().any(|host| host.has_layouts_to_tune(trials))
    }

    async fn rehearse<'a>(
        &'a self,
        trials: TrialCost,
        sample: &Arc<Dataset>,
        rewritten_share: f64,
    ) -> Result<Vec<Box<dyn Tunable + 'a>>> {
        let mut scratches = Vec::new();
        for host in self.0.iter().filter(|host| host.has_layouts_to_tune(trials)) {
            scratches.extend(host.rehearse(trials, sample, rewritten_share).await?);
        }
        Ok(scratches)
    }

    async fn unload(&self) -> Result<()> {
        for host in &self.0 {
            host.unload().await?;
        }
        Ok(())
    }
}
