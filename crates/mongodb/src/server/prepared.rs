//! An operation on a store: executing it, counting what that costs, and explaining it.

use std::time::Instant;

use async_trait::async_trait;
use itertools::Itertools;
use mongodb::bson::{Document, RawBsonRef, RawDocument, RawDocumentBuf, doc};
use persistbench_model::eval::Row;
use persistbench_model::{Arguments, Operation, Type, Value};
use persistbench_record::{Coupling, Examined, Statement};
use persistbench_store::{Counters, Execution, Prepared, Request, Result, StoreError};

use super::MongoStore;
use super::database::{Verb, malformed, raw};
use super::explain::Explained;
use crate::compile::{Compiler, Reading, Spelling, Work, to_bson};
use crate::schema::VERSION;
use crate::shell;

pub(super) struct MongoPrepared<'a> {
    pub store: &'a MongoStore<'a>,
    pub operation: &'a Operation,
    pub spelling: Spelling,
}

/// What saves the changed aggregates of one type.
struct Saves {
    verb: Verb,
    statements: Vec<RawDocumentBuf>,
    /// The instances that they change.
    changed: u64,
}

impl MongoPrepared<'_> {
    fn compiler<'c>(&'c self, arguments: Option<&'c Arguments>) -> Compiler<'c> {
        Compiler::new(
            &self.store.schema,
            self.store.form,
            self.spelling,
            &self.operation.parameters,
            arguments,
        )
    }

    fn work(&self, request: &Request) -> Result<Work> {
        if self.store.too_large {
            return Err(StoreError::Unsupported(
                "an aggregate is larger than the 16 MiB that a document may be".into(),
            ));
        }
        self.compiler(Some(request.arguments)).operation(self.operation, request.new_objects)
    }

    /// The commands with names in place of their values, which may be somebody's real data.
    fn shown(&self, compiler: &Compiler) -> Result<Vec<Document>> {
        let work = compiler.operation(self.operation, &[])?;
        Ok(shell::commands(&self.store.schema, self.store.form, self.operation, work))
    }

    fn limited(&self, command: Document) -> Document {
        self.store.database.limited(command)
    }

    fn row(&self, columns: &[(Vec<String>, Type)], document: &RawDocument) -> Option<Row> {
        let column = |(path, ty): &(Vec<String>, Type)| {
            let found = path.iter().try_fold(RawBsonRef::Document(document), |holder, key| {
                holder.as_document()?.get(key).ok()?
            });
            found.map_or(Some(Value::Null), |encoded| self.store.schema.decode(ty.item(), encoded))
        };
        columns.iter().map(column).collect()
    }

    async fn read(&self, reading: Reading, execution: &mut Execution) -> Result<Vec<Row>> {
        let (Reading { command, columns, otherwise }, mut rows) = (reading, Vec::new());
        let take = |document: &_| self.row(&columns, document).map(|row| rows.push(row));
        self.store.database.read(&self.limited(command), execution, take).await?;
        Ok(if rows.is_empty() { otherwise } else { rows })
    }

    async fn load_and_change(
        &self,
        (aggregate, find): (usize, Document),
        request: &Request<'_>,
        execution: &mut Execution,
    ) -> Result<Saves> {
        let mut saves = Saves { verb: Verb::Update, statements: vec![], changed: 0 };
        for stored in self.store.load(aggregate, &self.limited(find), execution).await? {
            let changed = (request.change)(&stored);
            let as_loaded = doc! { "_id": to_bson(stored.value.id())?, VERSION: stored.version };
            let (verb, statement) = self.store.saving(
                aggregate,
                &as_loaded,
                changed.after.as_ref().zip(Some(stored.version + 1)),
            )?;
            saves.verb = verb;
            saves.statements.push(statement);
            saves.changed += changed.matched;
        }
        Ok(saves)
    }

    /// Also gives the number of documents written.
    async fn perform(&self, request: &Request<'_>) -> Result<(Execution, u64)> {
        let (store, database, mut work) = (self.store, self.store.database, self.work(request)?);
        // The server says how many documents it changed, and an application would not ask for more.
        let mut instances = None;
        if let Work::InServer { census, .. } = &mut work
            && let Some(census) = census.take()
            && let [Value::Int(count)] = self.read(census, &mut Execution::default()).await?.concat()[..]
        {
            instances = Some(count as u64);
        }
        let (mut execution, mut written, started) = (Execution::default(), 0, Instant::now());
        match work {
            Work::Read(reading) => execution.rows = self.read(reading, &mut execution).await?,
            Work::Insert(aggregate) => {
                let documents =
                    request.new_objects.iter().map(|(_, value)| store.schema.document(aggregate, value, 1));
                written = database
                    .write_all(
                        Verb::Insert,
                        &store.collection(aggregate),
                        documents.collect(),
                        Some(&mut execution),
                    )
                    .await?;
            }
            Work::InServer { commands, names_one, .. } => {
                for command in commands {
                    if written == 0 || !names_one {
                        written += database.write(raw(&self.limited(command))?, &mut execution).await?;
                    }
                }
            }
            Work::LoadAndSave(loads) => {
                for load in loads {
                    let collection = store.collection(load.0);
                    let Saves { verb, statements, changed } =
                        self.load_and_change(load, request, &mut execution).await?;
                    let expected = statements.len() as u64;
                    if database.write_all(verb, &collection, statements, Some(&mut execution)).await?
                        != expected
                    {
                        return Err(StoreError::Failed(
                            "something else changed an aggregate between its load and its save".into(),
                        ));
                    }
                    written += expected;
                    *instances.get_or_insert(0) += changed;
                }
            }
        }
        execution.changed = instances.unwrap_or(written);
        execution.decode = started.elapsed().saturating_sub(execution.wait);
        Ok((execution, written))
    }

    /// In the order of `shown`, with `None` for a command that this execution would not send.
    async fn plans(&self, request: &Request<'_>) -> Result<Vec<Option<Explained>>> {
        let (database, mut plans) = (self.store.database, Vec::new());
        match self.work(request)? {
            Work::Read(reading) => plans.push(Some(database.explain(reading.command).await?)),
            Work::Insert(aggregate) => plans.push(Some(Explained::insert(self.store.collection(aggregate)))),
            Work::InServer { commands, names_one, .. } => {
                for command in commands {
                    if !names_one || plans.iter().flatten().all(|plan: &Explained| plan.plan.root.rows == 0.0)
                    {
                        plans.push(Some(database.explain(command).await?));
                    }
                }
            }
            Work::LoadAndSave(loads) => {
                for load in loads {
                    let collection = self.store.collection(load.0);
                    plans.push(Some(database.explain(load.1.clone()).await?));
                    let saves = self.load_and_change(load, request, &mut Execution::default()).await?;
                    // Only one statement can be explained, and each finds one document by its id.
                    let times = saves.statements.len();
                    plans.push(match saves.statements.into_iter().next() {
                        Some(first) => {
                            let command = saves.verb.command(&collection, [first].into_iter().collect());
                            Some(
                                database
                                    .explain(command.try_into().map_err(malformed)?)
                                    .await?
                                    .repeated(times),
                            )
                        }
                        None => None,
                    });
                }
            }
        }
        Ok(plans)
    }
}

#[async_trait(?Send)]
impl Prepared for MongoPrepared<'_> {
    async fn execute(&self, request: &Request) -> Result<Execution> {
        Ok(self.perform(request).await?.0)
    }

    /// Nothing but an execution fills MongoDB's plan cache.
    async fn plan(&self, _: &Request) -> Result<()> {
        Ok(())
    }

    async fn count(&self, request: &Request) -> Result<(Execution, Counters)> {
        let plans = self.plans(request).await?.into_iter().flatten().collect_vec();
        let examined = Examined {
            keys: plans.iter().map(|plan| plan.examined.keys).sum(),
            documents: plans.iter().map(|plan| plan.examined.documents).sum(),
        };
        let journal = async || match self.operation.as_query() {
            Some(_) => Ok(0),
            None => self.store.database.journal_bytes().await,
        };
        let before = journal().await?;
        let (execution, rows_written) = self.perform(request).await?;
        let wal_bytes = journal().await?.saturating_sub(before);
        Ok((execution, Counters { examined: Some(examined), rows_written, wal_bytes, ..Counters::default() }))
    }

    async fn explain(&self, request: &Request) -> Result<Vec<Statement>> {
        let shown = self.shown(&self.compiler(None))?.into_iter().zip(self.plans(request).await?);
        Ok(shown
            .filter_map(|(command, plan)| Some(Statement { sql: shell::command(&command), plan: plan?.plan }))
            .collect())
    }

    fn coupling(&self) -> Coupling {
        let compiler = self.compiler(None);
        let collections = self.operation.selection().map_or(1, |(entity, _)| {
            let model = self.store.schema.model();
            model.places_of(entity).into_iter().map(|place| model.aggregate_of(place)).unique().count()
        });
        let paths = self.shown(&compiler).map_or(0, |_| compiler.paths_used());
        Coupling { tables: collections, private_names: 0, json_paths: paths }
    }

    fn joins_lists(&self) -> bool {
        false
    }
}
