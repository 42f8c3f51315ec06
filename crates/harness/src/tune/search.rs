//! The search on one layout: storage first, then each operation in turn, then what has become redundant.
//!
//! So that noise cannot flip a choice, a candidate must be clearly faster and also do less work by
//! counts, and the plainer of two near-equals stays.

use itertools::Itertools;
use persistbench_model::Operation;
use persistbench_record::{Attempt, Effect, Footing, PredicateAudit, Tuning};
use persistbench_store::{Candidate, Part, Result, SpellingId, StoreError, Tunable};

use super::probe::{Probe, Prober};
use crate::cases::Cases;

const CLEARLY_FASTER: f64 = 0.85;
const CLEARLY_CHEAPER: f64 = 0.93;
const FAR_LESS_WORK: f64 = 0.25;
/// Below this, a difference may be no more than where the server's process happened to run.
const JITTER_US: f64 = 60.0;
const LONG_US: f64 = 20_000.0;
const LOOKUP_US: f64 = 300.0;
const SLOWEST_BUFFER_US: f64 = 4.0;
const SLOWEST_FUNCTION_US: f64 = 100.0;

/// Where one operation stands.
struct Subject<'a> {
    operation: &'a Operation,
    cases: &'a Cases,
    spelling: SpellingId,
    /// `None` if it cannot run here.
    probe: Option<Probe>,
    /// What its spelling and its plan need.
    parts: Vec<Part>,
    /// Which attempt brought those.
    attempt: Option<usize>,
}

/// The best candidate so far for one operation.
struct Leader {
    attempt: usize,
    candidate: Candidate,
    probe: Probe,
    /// What it adds to the other operations, in microseconds a second.
    burden: f64,
    changes: Vec<(usize, Probe, Effect)>,
}

pub(super) struct Search<'a> {
    scratch: &'a dyn Tunable,
    prober: Prober<'a>,
    /// The full size over the sample's.
    scale: f64,
    subjects: Vec<Subject<'a>>,
    storage: Vec<Part>,
    attempts: Vec<Attempt>,
}

/// A long execution averages out more of its own noise.
fn clearly_faster_than(latency_us: f64) -> f64 {
    latency_us * if latency_us > LONG_US { CLEARLY_CHEAPER } else { CLEARLY_FASTER }
}

/// The counts must show less work, and either leave no doubt or be borne out by the clock.
fn improves(before: &Probe, after: &Probe) -> bool {
    let [was, is] = before.against(after).map(|footing| footing.latency_us);
    let shares = before.work_shares(after);
    let less_work = shares.iter().any(|share| *share < 0.9);
    let no_doubt = shares.iter().all(|share| *share < FAR_LESS_WORK)
        || (shares[0] < 0.5 && shares[1] <= 1.0 && is < 1.1 * was);
    no_doubt || (less_work && is < clearly_faster_than(was))
}

fn effect(operation: &Operation, before: &Probe, after: &Probe) -> Effect {
    let [before, after] = before.against(after);
    Effect { operation: operation.name.clone(), before, after }
}

fn index_names(parts: &[Part]) -> Vec<String> {
    parts.iter().filter(|part| part.leading_key.is_some()).map(|part| part.name.clone()).collect()
}

impl<'a> Search<'a> {
    pub fn new(
        scratch: &'a dyn Tunable,
        prober: Prober<'a>,
        operations: &[&'a Operation],
        cases: &'a [Cases],
        scale: f64,
    ) -> Search<'a> {
        let subject = |(operation, cases): (&&'a Operation, &'a Cases)| Subject {
            operation,
            cases,
            spelling: SpellingId::default(),
            probe: None,
            parts: vec![],
            attempt: None,
        };
        Search {
            scratch,
            prober,
            scale,
            subjects: operations.iter().zip(cases).map(subject).collect(),
            storage: vec![],
            attempts: vec![],
        }
    }

    pub async fn run(mut self) -> Result<Tuning> {
        for index in 0..self.subjects.len() {
            self.subjects[index].probe = self.probe(index, SpellingId::default(), false).await?.ok();
        }
        self.choose_storage().await?;
        // Writes first: until one stops scanning, what other indexes cost it cannot be seen.
        let weight = |subject: &Subject| {
            subject.operation.per_second * subject.probe.as_ref().map_or(0.0, Probe::latency_us)
        };
        let magnitude = |subject: &Subject| {
            (subject.operation.as_query().is_some(), weight(subject) == 0.0, -weight(subject).log10() as i64)
        };
        let order =
            (0..self.subjects.len()).sorted_by_key(|index| magnitude(&self.subjects[*index])).collect_vec();
        for &index in &order {
            self.tune(index).await?;
            self.respell(index).await?;
        }
        for &index in &order {
            self.drop_if_redundant(index).await?;
        }
        self.arrange(None, &[]).await?;
        let left_out = self
            .scratch
            .adopt(&self.subjects.iter().map(|subject| (subject.operation, subject.spelling)).collect_vec());
        let predicates = self.subjects.iter().flat_map(|subject| self.audit(subject)).collect();
        Ok(Tuning {
            layout: String::new(),
            sample_aggregates: 0,
            search_s: 0.0,
            left_out,
            predicates,
            attempts: self.attempts,
        })
    }

    async fn probe(
        &self,
        index: usize,
        spelling: SpellingId,
        with_plan: bool,
    ) -> Result<std::result::Result<Probe, String>> {
        let Subject { operation, cases, .. } = self.subjects[index];
        self.prober.probe(operation, cases, &*self.scratch.prepare_as(operation, spelling), with_plan).await
    }

    /// What is kept so far, apart from what only the subject `without` needs.
    fn standing(&self, without: Option<usize>) -> impl Iterator<Item = &Part> {
        let others = self.subjects.iter().enumerate().filter(move |(index, _)| Some(*index) != without);
        self.storage.iter().chain(others.flat_map(|(_, subject)| &subject.parts))
    }

    async fn arrange(&self, without: Option<usize>, with: &[Part]) -> Result<()> {
        self.scratch
            .arrange(&self.standing(without).chain(with).unique_by(|part| &part.name).collect_vec())
            .await
    }

    /// Builds a candidate and starts its record. False if the server would not.
    async fn build(&mut self, operation: Option<&Operation>, candidate: &Candidate) -> Result<bool> {
        let turned_down = match self.arrange(None, &candidate.parts).await {
            Err(StoreError::Refused(why)) => Some(format!("it could not be built: {why}")),
            built => built.map(|()| None)?,
        };
        let built = turned_down.is_none();
        self.attempts.push(Attempt {
            operation: operation.map(|operation| operation.name.clone()),
            idea: candidate.idea.clone(),
            ddl: candidate.parts.iter().flat_map(|part| part.ddl.clone()).collect(),
            indexes: index_names(&candidate.parts),
            turned_down,
            effects: vec![],
        });
        Ok(built)
    }

    /// Probes these subjects again, and gives each one's change.
    async fn reprobe(&self, chosen: impl Fn(usize, &Probe) -> bool) -> Result<Vec<(usize, Probe, Effect)>> {
        let mut changes = Vec::new();
        for (index, subject) in self.subjects.iter().enumerate() {
            if let Some(before) = subject.probe.as_ref().filter(|probe| chosen(index, probe))
                && let Ok(after) = self.probe(index, subject.spelling, false).await?
            {
                let effect = effect(subject.operation, before, &after);
                changes.push((index, after, effect));
            }
        }
        Ok(changes)
    }

    fn accept(&mut self, changes: Vec<(usize, Probe, Effect)>) {
        changes.into_iter().for_each(|(index, probe, _)| self.subjects[index].probe = Some(probe));
    }

    async fn choose_storage(&mut self) -> Result<()> {
        for candidate in self.scratch.storage_candidates().await? {
            if !self.build(None, &candidate).await? {
                continue;
            }
            let changes = self.reprobe(|index, _| self.subjects[index].operation.per_second > 0.0).await?;
            let total = |of: fn(&Effect) -> f64| {
                changes
                    .iter()
                    .map(|(index, _, effect)| self.subjects[*index].operation.per_second * of(effect))
                    .sum::<f64>()
            };
            let time = total(|effect| effect.after.latency_us) / total(|effect| effect.before.latency_us);
            let buffers = total(|effect| effect.after.buffers) / total(|effect| effect.before.buffers);
            let pays = time < CLEARLY_FASTER || (time < 1.1 && buffers < CLEARLY_FASTER);
            if let Some(attempt) = self.attempts.last_mut() {
                attempt.effects = changes.iter().map(|(.., effect)| effect.clone()).collect();
                attempt.turned_down = (!pays).then(|| "the workload got no clearly cheaper".into());
            }
            if pays {
                self.storage = candidate.parts;
                self.accept(changes);
                break;
            }
        }
        Ok(())
    }

    async fn tune(&mut self, index: usize) -> Result<()> {
        let operation = self.subjects[index].operation;
        let is_free = |candidate: &Candidate| {
            candidate.parts.iter().all(|part| part.leading_key.is_none() || self.stands(part))
                && candidate.parts.iter().any(|part| self.stands(part))
        };
        // What others have built comes first, and is all that an operation without weight gets.
        let (free, costly): (Vec<_>, Vec<_>) =
            self.scratch.candidates(operation).into_iter().partition(is_free);
        let costly = costly.into_iter().map(|mut candidate| {
            candidate
                .parts
                .retain(|part| operation.per_second > 0.0 || part.leading_key.is_none() || self.stands(part));
            candidate
        });
        let affordable = |candidate: &Candidate| {
            operation.per_second > 0.0
                || (!candidate.parts.is_empty() && candidate.parts.iter().all(|part| self.stands(part)))
        };
        let candidates = free.into_iter().chain(costly).filter(affordable).collect_vec();
        if candidates.is_empty() || self.subjects[index].probe.is_none() {
            return Ok(());
        }
        self.arrange(None, &[]).await?;
        let Ok(baseline) = self.probe(index, self.subjects[index].spelling, true).await? else {
            return Ok(());
        };
        let mut leader: Option<Leader> = None;
        for candidate in candidates {
            if !self.build(Some(operation), &candidate).await? {
                continue;
            }
            let (attempt, idea) = (self.attempts.len() - 1, candidate.idea.clone());
            match self.audition(index, attempt, candidate, &baseline, leader.as_ref()).await? {
                Err(why) => self.attempts[attempt].turned_down = Some(why),
                Ok(better) => {
                    let beaten = leader.replace(better).map(|beaten| &mut self.attempts[beaten.attempt]);
                    beaten.into_iter().for_each(|beaten| {
                        beaten.turned_down =
                            Some(format!("a later candidate made the workload cheaper still: {idea}"))
                    });
                }
            }
        }
        self.subjects[index].probe = Some(baseline);
        if let Some(Leader { attempt, candidate, probe, changes, .. }) = leader {
            self.accept(changes);
            let subject = &mut self.subjects[index];
            (subject.spelling, subject.probe, subject.parts, subject.attempt) =
                (candidate.spelling, Some(probe), candidate.parts, Some(attempt));
        }
        Ok(())
    }

    fn stands(&self, part: &Part) -> bool {
        self.standing(None).any(|kept| kept.name == part.name)
    }

    /// An operation's time for each second at full size. Past what a lookup takes, time is taken to grow
    /// with the data.
    fn at_full_size(&self, index: usize, footing: Footing) -> f64 {
        self.subjects[index].operation.per_second
            * (footing.latency_us + (footing.latency_us - LOOKUP_US).max(0.0) * (self.scale - 1.0))
    }

    /// Measures the candidate just built: on its own operation and, if that looks good, on the others.
    /// The inner error says why it does not take the lead.
    async fn audition(
        &mut self,
        index: usize,
        attempt: usize,
        mut candidate: Candidate,
        baseline: &Probe,
        leader: Option<&Leader>,
    ) -> Result<std::result::Result<Leader, String>> {
        let probe = match self.probe(index, candidate.spelling, true).await? {
            Ok(probe) => probe,
            Err(why) => return Ok(Err(why)),
        };
        let own = effect(self.subjects[index].operation, baseline, &probe);
        self.attempts[attempt].effects.push(own.clone());
        candidate.parts.retain(|part| part.leading_key.is_none() || probe.indexes.contains(&part.name));
        if index_names(&candidate.parts).is_empty() {
            return Ok(Err("the plan did not use it".into()));
        } else if !improves(baseline, &probe) {
            return Ok(Err("it was not clearly faster".into()));
        }
        let loses_to = |leader: &Leader| {
            Ok(Err(format!("it was not clearly better than an earlier candidate: {}", leader.candidate.idea)))
        };
        // By being clearly faster, or by being far lighter on the other operations.
        let beats = |leader: &Leader, burden: f64| {
            let [theirs, ours] =
                leader.probe.against(&probe).map(|footing| self.at_full_size(index, footing));
            let lighter = burden < 0.5 * leader.burden && leader.burden - burden > 0.5 * theirs;
            let ours = ours
                .min(
                    theirs
                        - self.subjects[index].operation.per_second
                            * leader.probe.surely_saved_us(&probe).max(0.0),
                )
                .max(0.5 * ours);
            (improves(&leader.probe, &probe) || lighter)
                && ours + burden < CLEARLY_CHEAPER * (theirs + leader.burden)
        };
        if let Some(leader) = leader.filter(|leader| !beats(leader, 0.0)) {
            return loses_to(leader);
        }

        let (burden, changes) = self.burden(index, &candidate).await?;
        let gain = self.at_full_size(index, own.before) - self.at_full_size(index, own.after);
        let gain = gain
            .max(self.subjects[index].operation.per_second * baseline.surely_saved_us(&probe) * self.scale);
        let unbeaten = leader.filter(|leader| !beats(leader, burden));
        let record = &mut self.attempts[attempt];
        record.effects.extend(changes.iter().map(|(.., effect)| effect.clone()));
        record.ddl = candidate.parts.iter().flat_map(|part| part.ddl.clone()).collect();
        record.indexes = index_names(&candidate.parts);
        match unbeaten {
            _ if burden > gain => Ok(Err(format!(
                "it would save {:.3} ms a second and cost the other operations {:.3}",
                gain / 1000.0,
                burden / 1000.0
            ))),
            Some(leader) => loses_to(leader),
            None => Ok(Ok(Leader { attempt, candidate, probe, burden, changes })),
        }
    }

    /// What a candidate adds to the other operations, in microseconds a second, and their changes.
    async fn burden(
        &self,
        index: usize,
        candidate: &Candidate,
    ) -> Result<(f64, Vec<(usize, Probe, Effect)>)> {
        let adds = candidate.parts.iter().any(|part| !self.stands(part));
        self.arrange(None, &candidate.parts).await?;
        // One that still scans would hide the change, and its own turn is yet to come.
        let is_quick =
            |probe: &Probe| probe.latency_us() < self.prober.effort.probe_pass.as_secs_f64() * 1e6 / 8.0;
        let visited =
            |index: usize| self.subjects[index].operation.reach(self.prober.dataset.model()).aggregates;
        let shares_tables = |other: usize| other != index && !visited(other).is_disjoint(&visited(index));
        let changes = self
            .reprobe(|other, probe| {
                adds && shares_tables(other)
                    && self.subjects[other].operation.per_second > 0.0
                    && is_quick(probe)
            })
            .await?;
        // The clock is believed only as far as the counts, and the functions to be run, can explain it.
        let computed =
            candidate.parts.iter().filter(|part| part.leading_key.is_none() && !self.stands(part)).count();
        let slower = changes.iter().map(|(other, _, Effect { before, after, .. })| {
            let operation = self.subjects[*other].operation;
            let upkeep =
                if operation.as_query().is_none() { computed as f64 * SLOWEST_FUNCTION_US } else { 0.0 };
            let explicable = (after.buffers - 1.1 * before.buffers).max(0.0) * SLOWEST_BUFFER_US + upkeep;
            operation.per_second * (after.latency_us - before.latency_us).clamp(0.0, explicable)
        });
        Ok((slower.sum(), changes))
    }

    /// Other statements over the same indexes.
    async fn respell(&mut self, index: usize) -> Result<()> {
        for spelling in
            self.scratch.respellings(self.subjects[index].operation, self.subjects[index].spelling)
        {
            self.arrange(None, &[]).await?;
            let (Ok(after), subject) = (self.probe(index, spelling, true).await?, &mut self.subjects[index])
            else {
                continue;
            };
            let Some(before) = &subject.probe else { continue };
            let effect = effect(subject.operation, before, &after);
            let faster = effect.after.latency_us < clearly_faster_than(effect.before.latency_us) - JITTER_US;
            self.attempts.push(Attempt {
                operation: Some(subject.operation.name.clone()),
                idea: "another way to fetch the children".into(),
                ddl: vec![],
                indexes: vec![],
                turned_down: (!faster).then(|| "it was not clearly faster".into()),
                effects: vec![effect],
            });
            if faster {
                (subject.spelling, subject.probe) = (spelling, Some(after));
            }
        }
        Ok(())
    }

    /// Tries an operation without those of its indexes that start like another operation's.
    async fn drop_if_redundant(&mut self, index: usize) -> Result<()> {
        let others = self.standing(Some(index)).cloned().collect_vec();
        let has_twin = |part: &Part| {
            let is_twin = |other: &Part| part.leading_key.is_some() && other.leading_key == part.leading_key;
            others.iter().any(is_twin) && others.iter().all(|other| other.name != part.name)
        };
        let (doubtful, mut rest): (Vec<_>, Vec<_>) =
            self.subjects[index].parts.iter().cloned().partition(has_twin);
        if doubtful.is_empty() {
            return Ok(());
        }
        self.arrange(Some(index), &rest).await?;
        let (Ok(without), subject) =
            (self.probe(index, self.subjects[index].spelling, true).await?, &mut self.subjects[index])
        else {
            return Ok(());
        };
        let (Some(with), Some(attempt)) = (&subject.probe, subject.attempt) else { return Ok(()) };
        if improves(&without, with) {
            return Ok(());
        }
        let stand_in = |part: &Part| {
            let twin = others.iter().find(|other| {
                other.leading_key == part.leading_key && without.indexes.contains(&other.name)
            })?;
            Some(Part { serves: part.serves.clone(), ..twin.clone() })
        };
        rest.extend(doubtful.iter().filter_map(stand_in));
        let kept = &mut self.attempts[attempt];
        (kept.ddl, kept.indexes) =
            (rest.iter().flat_map(|part| part.ddl.clone()).collect(), index_names(&rest));
        let dropped = Attempt {
            ddl: doubtful.iter().flat_map(|part| part.ddl.clone()).collect(),
            indexes: index_names(&doubtful),
            turned_down: Some("an index built for another operation serves as well".into()),
            effects: vec![],
            ..kept.clone()
        };
        self.attempts.push(dropped);
        (subject.parts, subject.probe) = (rest, Some(without));
        Ok(())
    }

    fn audit(&self, subject: &Subject) -> Vec<PredicateAudit> {
        let predicates = self.scratch.predicates(subject.operation).into_iter().enumerate();
        let serving = |number: usize| {
            subject.parts.iter().filter(|part| part.serves.contains(&number)).cloned().collect_vec()
        };
        predicates
            .map(|(number, predicate)| PredicateAudit {
                operation: subject.operation.name.clone(),
                text: predicate.text,
                served_by: index_names(&serving(number)),
                obstacle: predicate.obstacle,
            })
            .collect()
    }
}
