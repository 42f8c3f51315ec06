//! `notify`: claims when a timer set to the next due time ends. Time passing sends no notification, so
//! NOTIFY's job is to pull that timer forward when a writer stores something sooner.

use std::time::Duration;

use persistbench_postgres::scheduler::{Desk, Heard, Listener, Micros};
use persistbench_store::Result;

use super::claim::Retry;
use super::{Note, Worker};

/// In fast intervals: how long a test may go unheard, and the pause before listening again.
const PATIENCE: Micros = 4;

enum Ear {
    Open {
        listener: Box<Listener>,
        /// When the test that is under way must have been heard.
        answer_by: Option<Micros>,
    },
    Broken {
        retry_at: Micros,
    },
}

impl Ear {
    async fn hear(&mut self) -> Heard {
        match self {
            Ear::Open { listener, .. } => listener.hear().await,
            Ear::Broken { .. } => std::future::pending().await,
        }
    }
}

impl Worker<'_> {
    pub(super) async fn notify(&mut self, desk: &mut Desk<'_>) -> Result<()> {
        let (mut ear, mut retry) = (Ear::Broken { retry_at: self.now() }, Retry::default());
        let mut safety_net = self.now();
        while !self.is_stopping() {
            // Listening comes before the pass, which then catches up with whatever went unheard.
            if matches!(ear, Ear::Broken { retry_at } if retry_at <= self.now()) {
                ear = self.listen().await;
                safety_net = self.now();
            }
            if safety_net <= self.now() {
                safety_net = self.now() + self.slow();
                if let Ear::Open { answer_by, .. } = &mut ear {
                    desk.probe().await?;
                    answer_by.get_or_insert(self.now() + PATIENCE * self.fast());
                }
            }
            let pass = self.pass(desk).await?;
            let poll_at = if let Ear::Open { .. } = ear { safety_net } else { self.now() + self.fast() };
            let due = retry.wake_for(desk.next_due(poll_at).await?, &pass, self.fast());
            self.rest(desk, true, poll_at == safety_net).await?;
            self.wait(&mut ear, due.map_or(poll_at, |due| due.min(poll_at))).await?;
        }
        Ok(())
    }

    async fn listen(&mut self) -> Ear {
        let patience = Duration::from_micros(self.slow() as u64).max(Duration::from_secs(1));
        match Listener::open(self.workspace, patience).await {
            Ok(listener) => {
                (self.report)(Note::Listening { backend: listener.backend });
                Ear::Open { listener: Box::new(listener), answer_by: None }
            }
            Err(_) => self.broken(),
        }
    }

    fn broken(&self) -> Ear {
        (self.report)(Note::ListenerBroken);
        Ear::Broken { retry_at: self.now() + PATIENCE * self.fast() }
    }

    /// Until `wake`, an earlier time that a writer announces, or the listener's failure.
    async fn wait(&mut self, ear: &mut Ear, mut wake: Micros) -> Result<()> {
        while !self.is_stopping() {
            let mut verdict_at = Micros::MAX;
            if let Ear::Open { listener, answer_by } = ear {
                verdict_at = answer_by.unwrap_or(verdict_at);
                if std::mem::take(&mut self.to_be_deafened) {
                    listener.deafen().await?;
                }
            }
            // What arrived during a long pass is read first, so that it is not taken for silence.
            let heard = tokio::select! {
                biased;
                heard = ear.hear() => Some(heard),
                () = self.doze_until(wake.min(verdict_at)) => None,
            };
            match (heard, &mut *ear) {
                (Some(Heard::Due(due)), _) => wake = wake.min(due),
                (Some(Heard::Probe), Ear::Open { answer_by, .. }) => *answer_by = None,
                (None, _) if self.now() < verdict_at => {}
                _ => {
                    *ear = self.broken();
                    break;
                }
            }
            if wake <= self.now() {
                break;
            }
        }
        Ok(())
    }
}
