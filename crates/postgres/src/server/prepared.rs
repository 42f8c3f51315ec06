//! Executes a compiled operation, with the wait for the server kept apart from the client's own work.

use std::time::Instant;

use async_trait::async_trait;
use persistbench_model::eval::Row;
use persistbench_model::{Operation, Value};
use persistbench_record::{Coupling, Statement};
use persistbench_store::{Counters, Execution, Prepared, Request, Result, StoreError, Stored};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, PgConnection, Postgres};

use super::counters::Counting;
use super::explain::Execute;
use super::{PgStore, failure, run};
use crate::compile::{Reading, Spelling};
use crate::operation::Compiled;
use crate::wire::Bound;
use crate::write::{Save, SaveForm, close_gaps};

pub(super) fn bound_query<'q>(sql: String, bounds: &'q [Bound]) -> Query<'q, Postgres, PgArguments> {
    bounds.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, bound| query.bind(bound))
}

/// The round trips of one execution.
pub(super) struct Exchange<'a> {
    store: &'a PgStore<'a>,
    connection: &'a mut PgConnection,
    started: Instant,
    execution: Execution,
    /// If set, every statement is noted here.
    sent: Option<&'a mut Vec<(String, Vec<Bound>)>>,
}

impl<'a> Exchange<'a> {
    pub fn new(store: &'a PgStore<'a>, connection: &'a mut PgConnection) -> Exchange<'a> {
        Exchange { store, connection, started: Instant::now(), execution: Execution::default(), sent: None }
    }

    async fn send(&mut self, sql: &str, bounds: &[Bound]) -> Result<Vec<PgRow>> {
        if let Some(sent) = &mut self.sent {
            sent.push((sql.into(), bounds.to_vec()));
        }
        let query = bound_query(sql.into(), bounds);
        let sent_at = Instant::now();
        let rows = query.fetch_all(&mut *self.connection).await.map_err(failure)?;
        self.execution.wait += sent_at.elapsed();
        self.execution.round_trips += 1;
        self.execution.rows_received += rows.len() as u64;
        Ok(rows)
    }

    async fn read(&mut self, reading: &Reading, bounds: &[Bound]) -> Result<Vec<Row>> {
        let rows = self.send(&reading.sql, bounds).await?;
        let unreadable = || {
            StoreError::Failed(format!(
                "{} sent a value that the model cannot hold",
                self.store.mapping.layout.name
            ))
        };
        let (answer, bytes) =
            reading.decoder.decode(&self.store.scenario.model, &rows).ok_or_else(unreadable)?;
        self.execution.bytes_received += bytes;
        Ok(answer)
    }

    pub async fn load(&mut self, reading: &Reading, bounds: &[Bound]) -> Result<Vec<Stored>> {
        let stored = |row: Row| match <[Value; 3]>::try_from(row) {
            Ok([Value::Int(aggregate), Value::Int(version), value]) => {
                Some(Stored { aggregate: aggregate as usize, value, version })
            }
            _ => None,
        };
        Ok(self.read(reading, bounds).await?.into_iter().filter_map(stored).collect())
    }

    pub async fn save(mut self, save: Save<'_>) -> Result<Execution> {
        let expected = save.aggregates;
        if expected > 0 {
            let (form, bounds) = save.finish();
            let statement = self.store.save_statement(form);
            if self.send(&statement, &bounds).await?.len() != expected {
                return Err(StoreError::Failed(
                    "something else changed an aggregate between its load and its save".into(),
                ));
            }
        }
        Ok(self.finish())
    }

    fn finish(mut self) -> Execution {
        self.execution.decode = self.started.elapsed().saturating_sub(self.execution.wait);
        self.execution
    }

    async fn perform(mut self, compiled: &Compiled, request: &Request<'_>) -> Result<Execution> {
        let (store, model) = (self.store, &self.store.scenario.model);
        match compiled {
            Compiled::Query(reading) => {
                self.execution.rows =
                    self.read(reading, &reading.inputs.bind(model, request.arguments, &[])).await?;
            }
            Compiled::InServer(updating) => {
                let bounds = updating.bind(store.shredder(), request.arguments, request.new_objects);
                self.execution.changed = self.send(&updating.sql, &bounds).await?.len() as u64;
            }
            Compiled::Insert(aggregate) => {
                let mut save = Save::new(store.shredder());
                request.new_objects.iter().for_each(|(_, value)| save.insert(*aggregate, value));
                self.execution.changed = save.aggregates as u64;
                return self.save(save).await;
            }
            Compiled::LoadAndSave(reading) => {
                let mut changes = Vec::new();
                for stored in self.load(reading, &reading.inputs.bind(model, request.arguments, &[])).await? {
                    let changed = (request.change)(&Stored { value: close_gaps(&stored.value), ..stored });
                    self.execution.changed += changed.matched;
                    let version = stored.version + 1;
                    changes.push((stored, changed.after, version));
                }
                return self.save(store.save_changes(&mut changes)).await;
            }
        }
        Ok(self.finish())
    }
}

pub(super) struct PgPrepared<'a> {
    store: &'a PgStore<'a>,
    compiled: Compiled,
}

impl<'a> PgPrepared<'a> {
    pub fn new(store: &'a PgStore<'a>, operation: &Operation, spelling: &Spelling) -> PgPrepared<'a> {
        PgPrepared {
            store,
            compiled: Compiled::new(&store.scenario.model, &store.mapping, spelling, operation),
        }
    }

    /// The statement that comes first, where that is known without running anything.
    fn opening(&self, request: &Request) -> Option<(&str, Vec<Bound>)> {
        match &self.compiled {
            Compiled::Query(reading) | Compiled::LoadAndSave(reading) => {
                Some((&reading.sql, reading.inputs.bind(&self.store.scenario.model, request.arguments, &[])))
            }
            Compiled::InServer(updating) => Some((
                &updating.sql,
                updating.bind(self.store.shredder(), request.arguments, request.new_objects),
            )),
            Compiled::Insert(_) => None,
        }
    }
}

#[async_trait(?Send)]
impl Prepared for PgPrepared<'_> {
    async fn execute(&self, request: &Request) -> Result<Execution> {
        let connection = &mut *self.store.database.connection.lock().await;
        Exchange::new(self.store, connection).perform(&self.compiled, request).await
    }

    async fn plan(&self, request: &Request) -> Result<()> {
        let Some((sql, bounds)) = self.opening(request).filter(|(_, bounds)| !bounds.is_empty()) else {
            return Ok(());
        };
        let connection = &mut *self.store.database.connection.lock().await;
        Execute::of(connection, sql, &bounds).await?.plan_only(connection).await
    }

    async fn count(&self, request: &Request) -> Result<(Execution, Counters)> {
        let connection = &mut *self.store.database.connection.lock().await;
        let counting = Counting::begin(connection, &self.store.mapping).await?;
        let execution = Exchange::new(self.store, connection).perform(&self.compiled, request).await;
        let counters = counting.commit(connection).await;
        Ok((execution?, counters?))
    }

    async fn explain(&self, request: &Request) -> Result<Vec<Statement>> {
        let connection = &mut *self.store.database.connection.lock().await;
        let mut sent = Vec::new();
        if let Compiled::Query(_) | Compiled::InServer(_) = self.compiled {
            sent.extend(self.opening(request).map(|(sql, bounds)| (sql.to_string(), bounds)));
        } else {
            run(connection, "BEGIN").await?;
            Exchange { sent: Some(&mut sent), ..Exchange::new(self.store, connection) }
                .perform(&self.compiled, request)
                .await?;
            run(connection, "ROLLBACK").await?;
        }
        let mut statements = Vec::new();
        for (sql, bounds) in sent {
            let execute = Execute::of(connection, &sql, &bounds).await?;
            statements.push(execute.statement(connection, &sql, self.store.scenario.reads_files()).await?);
        }
        Ok(statements)
    }

    fn joins_lists(&self) -> bool {
        matches!(&self.compiled, Compiled::Query(reading) if reading.decoder.parts_by_tag.iter().any(|parts| parts.len() > 1))
    }

    fn coupling(&self) -> Coupling {
        match &self.compiled {
            Compiled::Query(reading) | Compiled::LoadAndSave(reading) => reading.coupling,
            Compiled::InServer(updating) => updating.coupling,
            Compiled::Insert(aggregate) => {
                SaveForm::insert(self.store.shredder(), *aggregate).sql(self.store.shredder()).1
            }
        }
    }
}
