//! The workers of one experiment, and the ledger that they report to.

use std::sync::Arc;
use std::time::Duration;

use persistbench_postgres::Workspace;
use persistbench_postgres::scheduler::{Meter, Micros, Statements};
use persistbench_record::scheduler::Style;
use persistbench_store::{Progress, Result, StoreError};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, timeout_at};

use crate::Ledger;
use crate::process::{Process, WorkerCommand};
use crate::worker::{Brief, Note, Order, work};

/// On top of the intervals, for a step that must come. Only a broken run waits this long.
const STEP_LIMIT: Duration = Duration::from_secs(300);
/// On top of the intervals: after this long with nothing delivered, the rest counts as lost.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

enum Member {
    /// It stops when this is dropped.
    Thread(UnboundedSender<Order>),
    Process(Process),
}

/// A note, with the time at which it left its worker.
type Stamped = (Micros, Note);

pub struct Crew {
    /// For the workers that are started from now on.
    pub brief: Brief,
    pub ledger: Ledger,
    /// Each claim's search and whole transaction, in order.
    pub(crate) claims: Vec<(Micros, Micros)>,
    pub(crate) meter: Option<(Micros, Meter)>,
    /// What became of the listener.
    pub(crate) listener: Vec<Stamped>,
    workspace: Arc<Workspace>,
    statements: Arc<Statements>,
    progress: Arc<dyn Progress>,
    members: Vec<Member>,
    working: usize,
    post: UnboundedSender<Stamped>,
    notes: UnboundedReceiver<Stamped>,
}

impl Crew {
    pub fn new(
        workspace: Arc<Workspace>,
        statements: Arc<Statements>,
        brief: Brief,
        ledger: Ledger,
        progress: Arc<dyn Progress>,
    ) -> Crew {
        let (post, notes) = unbounded_channel();
        Crew {
            brief,
            ledger,
            claims: Vec::new(),
            meter: None,
            listener: Vec::new(),
            workspace,
            statements,
            progress,
            members: Vec::new(),
            working: 0,
            post,
            notes,
        }
    }

    pub fn now(&self) -> Micros {
        self.brief.clock.now()
    }

    fn reporter(&self) -> impl Fn(Note) + Send + 'static {
        let (post, clock) = (self.post.clone(), self.brief.clock);
        move |note| drop(post.send((clock.now(), note)))
    }

    pub fn start_thread(&mut self) -> Result<()> {
        let (workspace, statements, brief) = (self.workspace.clone(), self.statements.clone(), self.brief);
        let ((orders, heard), report) = (unbounded_channel(), self.reporter());
        std::thread::Builder::new()
            .stack_size(16 << 20)
            .spawn(move || work(&workspace, &statements, brief, heard, &report))
            .map_err(|error| StoreError::Failed(format!("cannot start a worker: {error}")))?;
        self.members.push(Member::Thread(orders));
        self.working += 1;
        Ok(())
    }

    pub(crate) fn start_process(&mut self, command: &WorkerCommand) -> Result<()> {
        let process =
            Process::spawn(command, (&self.workspace, &self.statements), self.brief, self.reporter())?;
        self.members.push(Member::Process(process));
        self.working += 1;
        Ok(())
    }

    pub fn order(&mut self, order: &Order) {
        for member in &mut self.members {
            match member {
                Member::Thread(orders) => drop(orders.send(order.clone())),
                Member::Process(process) => process.tell(order),
            }
        }
    }

    /// For a crew of processes. What they delivered before they died still counts.
    pub(crate) fn kill(&mut self) {
        self.members.clear();
        while let Ok((at, note)) = self.notes.try_recv() {
            self.file(at, &note);
        }
    }

    /// Lets every worker finish the batch in hand.
    pub async fn stop(&mut self) -> Result<()> {
        self.order(&Order::Stop);
        while self.working > 0 {
            self.until("stop", |note| matches!(note, Note::Ended { .. })).await?;
        }
        self.members.clear();
        Ok(())
    }

    fn file(&mut self, at: Micros, note: &Note) {
        match note {
            Note::Delivered { firing, claim } => self.ledger.record(firing, *claim, at),
            Note::Claimed { search, whole } => self.claims.push((*search, *whole)),
            Note::Metered(meter) => self.meter = Some((at, *meter)),
            Note::Listening { .. } | Note::ListenerBroken => self.listener.push((at, note.clone())),
            Note::WaitingForDatabase { limit, why } => {
                self.progress.stage(&format!("a worker waits up to {limit:?} for the database: {why}"), None)
            }
            Note::Ended { .. } => self.working -= 1,
            Note::Connected | Note::Resting { .. } | Note::Held => {}
        }
    }

    /// `None` once `deadline` has passed.
    async fn next(&mut self, deadline: Instant) -> Result<Option<Stamped>> {
        let Ok(Some((at, note))) = timeout_at(deadline, self.notes.recv()).await else { return Ok(None) };
        self.file(at, &note);
        match note {
            Note::Ended { failure: Some(why) } => {
                Err(StoreError::Failed(format!("a {} worker failed: {why}", self.brief.style)))
            }
            note => Ok(Some((at, note))),
        }
    }

    fn deadline(&self, limit: Duration) -> Instant {
        Instant::now() + limit + 3 * Duration::from_millis(self.brief.intervals.slow_ms)
    }

    /// Waits for a note, and gives its time. `what` is the verb for the error, should it never come.
    pub async fn until(&mut self, what: &str, wanted: impl Fn(&Note) -> bool) -> Result<Micros> {
        let deadline = self.deadline(STEP_LIMIT);
        while Instant::now() < deadline
            && let Some((at, note)) = self.next(deadline).await?
        {
            if wanted(&note) {
                return Ok(at);
            }
        }
        Err(StoreError::Failed(format!("a {} worker did not {what} in time", self.brief.style)))
    }

    pub async fn until_caught_up(&mut self) -> Result<Micros> {
        self.until("catch up", |note| matches!(note, Note::Resting { caught_up: true, .. })).await
    }

    /// Waits until everything owed has arrived, or the rest never will. It is all due by `due_by`.
    pub async fn settle(&mut self, due_by: Micros) -> Result<()> {
        let (mut deadline, mut has_rested) = (self.deadline(SILENCE_LIMIT), false);
        while !self.ledger.is_complete() && Instant::now() < deadline {
            let before = self.ledger.last_delivery;
            let Some((at, note)) = self.next(deadline).await? else { break };
            if self.ledger.last_delivery != before || matches!(note, Note::Claimed { .. }) {
                deadline = self.deadline(SILENCE_LIMIT);
            }
            // This style skips nothing, so a whole pass that finds nothing due is final. One pass may be long.
            if self.brief.style == Style::PollAll {
                deadline = self.deadline(STEP_LIMIT);
                match note {
                    Note::Resting { caught_up: true, .. } if has_rested => break,
                    Note::Resting { .. } => has_rested = at >= due_by,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
