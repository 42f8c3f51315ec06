//! `lost-update`: every client loads one aggregate, all wait at a barrier, and then each saves its change.

use std::time::Instant;

use futures_util::future::try_join_all;
use itertools::Itertools;
use persistbench_model::Value;
use persistbench_record::drills::{Observation, Outcome, Race, Settings, Throughput, Variant};
use persistbench_store::{Arena, Client, Guard, Result, Saved, StoreError};
use tokio::sync::Barrier;

use super::counters::{Counters, next, steps_from};
use super::save_until_current;

/// Of all the clients together.
struct Tally {
    accepted: u64,
    lost: u64,
    retries: u64,
    elapsed_s: f64,
}

pub(super) async fn drill(
    arena: &dyn Arena,
    clients: &mut [Box<dyn Client + '_>],
    counters: &Counters,
    settings: Settings,
) -> Result<Vec<Observation>> {
    let variants = match counters.apart {
        false => [Variant::Unchecked, Variant::Versioned],
        true => [Variant::UncheckedChildren, Variant::VersionedChildren],
    };
    let team = counters.locations.len();
    let mut observations = Vec::new();
    for (variant, guard) in variants.into_iter().zip([Guard::Unchecked, Guard::Versioned]) {
        let forced = play(arena, clients, counters, guard, settings.races, Some(&Barrier::new(team))).await?;
        let mut throughput = None;
        if counters.apart {
            let Tally { accepted, lost, retries, elapsed_s } =
                play(arena, clients, counters, guard, settings.timed_changes, None).await?;
            let kept_per_s = (accepted - lost) as f64 / elapsed_s;
            throughput = Some(Throughput { accepted, lost, retries, elapsed_s, kept_per_s });
        }
        let violations = forced.lost + throughput.map_or(0, |timed| timed.lost);
        let outcome = if violations == 0 { Outcome::Holds } else { Outcome::SilentlyWrong };
        let race = Race {
            races: settings.races as u64,
            clients: team as u64,
            accepted: forced.accepted,
            refused: 0,
            retries: forced.retries,
        };
        observations.push(Observation {
            violations,
            race: Some(race),
            throughput,
            ..Observation::new(&arena.key().layout, variant, &counters.subject, outcome)
        });
    }
    Ok(observations)
}

/// Each client makes `changes` changes. With a barrier, all load before any saves, and all have saved before
/// any loads again. What was lost is read from the server, and then the aggregate is restored.
async fn play(
    arena: &dyn Arena,
    clients: &mut [Box<dyn Client + '_>],
    counters: &Counters,
    guard: Guard,
    changes: usize,
    barrier: Option<&Barrier>,
) -> Result<Tally> {
    let key = &counters.home.key();
    let meet = async || {
        if let Some(barrier) = barrier {
            barrier.wait().await;
        }
    };
    let players = clients.iter_mut().zip(&counters.locations).map(|(client, location)| async move {
        let step = |aggregate: &mut Value| {
            *aggregate.at_mut(location) =
                next(aggregate.at(location)).expect("a counter was chosen with room to count");
        };
        let mut retries = 0;
        for _ in 0..changes {
            let loaded = client.load(key).await?;
            meet().await;
            match save_until_current(&mut **client, (key, loaded), guard, step).await? {
                (Saved::Duplicate(said), _) => {
                    return Err(StoreError::Failed(format!("a save failed: {said}")));
                }
                (_, again) => retries += again,
            }
            meet().await;
        }
        Ok(retries)
    });
    let started = Instant::now();
    let retries = try_join_all(players).await?.into_iter().sum();
    let elapsed_s = started.elapsed().as_secs_f64();

    let stored =
        arena.fetch(std::slice::from_ref(key)).await?.pop().map(|stored| stored.value).unwrap_or_default();
    let mut lost = 0;
    for (location, writers) in counters.locations.iter().counts() {
        let made = writers * changes;
        let mut reachable = steps_from(counters.home.value.at(location)).take(made + 1);
        let kept = reachable.position(|value| value == *stored.at(location)).ok_or_else(|| {
            StoreError::Failed(format!("{} holds a value that no client stored", counters.subject))
        })?;
        lost += (made - kept) as u64;
    }
    arena.put(&[(key, Some(&counters.home.value))]).await?;
    Ok(Tally { accepted: (counters.locations.len() * changes) as u64, lost, retries, elapsed_s })
}
