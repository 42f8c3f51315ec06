//! The application: it creates, moves and settles watched entities while a worker runs.

use itertools::Itertools;
use persistbench_model::mix;
use persistbench_postgres::scheduler::Micros;
use persistbench_record::scheduler::Writes;
use persistbench_store::Result;

use crate::stock::Piece;
use crate::{Crew, Stage};

/// From one write to the next. A producer that falls behind makes all its writes, and takes longer.
const PAUSE: Micros = 10_000;
/// What is written comes due between one and two of these later.
const LEAD: Micros = 150_000;

#[derive(Clone, Copy)]
enum Act {
    Create,
    /// Brings an aggregate forward from far in the future, which no timer has been set for.
    Advance,
    /// These two change the previous act's aggregate before it is due.
    Postpone,
    Close,
}

const SCRIPT: [Act; 8] = [
    Act::Create,
    Act::Advance,
    Act::Create,
    Act::Close,
    Act::Advance,
    Act::Create,
    Act::Advance,
    Act::Postpone,
];

pub(crate) struct Produced {
    pub writes: Writes,
    pub last_due: Micros,
}

impl Stage<'_> {
    pub(crate) async fn produce(&mut self, crew: &mut Crew, duration: Micros) -> Result<Produced> {
        let (stock, started) = (self.stock, crew.now());
        let seed = stock.dataset.scenario.seed;
        let mut unused = (0..stock.pieces.len()).sorted_by_key(|index| mix(seed, *index as u64));
        let mut produced = Produced { writes: Writes::default(), last_due: started };
        let mut previous: Option<Piece> = None;
        for (turn, act) in (0..duration / PAUSE).zip(SCRIPT.into_iter().cycle()) {
            crew.brief.clock.sleep_until(started + turn * PAUSE).await;
            let random = mix(seed, turn as u64);
            let writes = &mut produced.writes;
            let replaced = previous.take().filter(|_| matches!(act, Act::Postpone | Act::Close));
            let (piece, counter) = match (act, &replaced) {
                (Act::Close, Some(piece)) => (stock.closed(piece)?, &mut writes.closed),
                (_, Some(piece)) => (piece.clone(), &mut writes.moved),
                (Act::Advance, None) if let Some(index) = unused.next() => {
                    (stock.pieces[index].clone(), &mut writes.moved)
                }
                _ if let Some(fresh) = stock.fresh()? => (fresh, &mut writes.created),
                _ => continue,
            };
            *counter += 1;
            // Reminders come first, so half go without them for their events to come due.
            let piece = if random.is_multiple_of(2) { stock.reminded(&piece)? } else { piece };
            let lead = if let Act::Postpone = act { 2 * LEAD } else { LEAD };
            let due = crew.now() + lead + ((random >> 1) % LEAD as u64) as Micros;
            let piece = stock.first_due_at(&piece, due)?;
            let committed = self.write(crew, std::slice::from_ref(&piece), due).await?;
            replaced
                .iter()
                .flat_map(|old| &old.agendas)
                .for_each(|agenda| crew.ledger.withdraw(agenda, committed));
            produced.last_due = produced.last_due.max(due);
            previous = Some(piece);
        }
        Ok(produced)
    }
}
