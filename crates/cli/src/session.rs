//! Gets a server and a schema, runs a command's work on them, and cleans up however that ends.
//!
//! The work has a thread of its own, so that a signal is heard even while it computes.

use std::sync::Arc;

use persistbench_postgres::{Database, Fate, Keeper, Workspace};
use persistbench_server::{Options, Server, Source};
use persistbench_store::{DEFAULT_TIME_LIMIT, Progress};

use crate::failure::{Failure, Result};
use crate::output::note;
use crate::progress::Bar;
use crate::signals::Signals;
use crate::{args, mongodb};

/// Never plain `DATABASE_URL`, which often points at production.
pub const URL_VARIABLE: &str = "PERSISTBENCH_DATABASE_URL";

const WORTH_A_WARNING_BYTES: u64 = 10_000_000_000;

pub struct Session {
    pub database: Database,
    /// Where the server came from, for the report.
    pub origin: String,
    pub progress: Arc<dyn Progress>,
    pub mongodb: Option<mongodb::Connection>,
}

pub struct Request<'a> {
    pub server: &'a args::Server,
    /// About how much will be stored.
    pub data_bytes: u64,
    /// A schema to leave behind if the work succeeds.
    pub keep_schema: Option<&'a str>,
}

pub fn source(args: &args::Server) -> Source {
    match (&args.docker, &args.postgres, &args.database_url) {
        (Some(image), ..) => Source::Docker { image: image.clone() },
        (_, Some(choice), _) => Source::Postgres(choice.clone()),
        (.., Some(url)) => Source::Url(url.clone()),
        _ => std::env::var(URL_VARIABLE)
            .ok()
            .filter(|url| !url.is_empty())
            .map_or(Source::Automatic, Source::Url),
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    // One thread: handing a reply from one to another would be timed as the server's latency.
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

pub fn run<T: Send + 'static>(
    request: &Request,
    work: impl AsyncFnOnce(&Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    run_with(request, None, work)
}

/// With a MongoDB server as well, if it has a source.
pub fn run_with<T: Send + 'static>(
    request: &Request,
    mongodb: Option<&mongodb::Source>,
    work: impl AsyncFnOnce(&Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let bar = Arc::new(Bar::new());
    let outcome = runtime()?.block_on(supervise(request, mongodb, bar.clone(), work));
    bar.clear();
    outcome
}

async fn supervise<T: Send + 'static>(
    request: &Request<'_>,
    mongodb: Option<&mongodb::Source>,
    progress: Arc<Bar>,
    work: impl AsyncFnOnce(&Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut signals = Signals::listen()?;
    let shown = progress.clone();
    let options = Options {
        data_bytes: request.data_bytes,
        settings: request.server.settings.clone(),
        on_progress: Some(Arc::new(move |stage: &str| shown.stage(stage, None))),
    };
    let time_limit = request.server.time_limit.unwrap_or(DEFAULT_TIME_LIMIT);
    let mongodb = match mongodb {
        Some(source) => {
            progress.stage("starting MongoDB", None);
            Some(signals.or(mongodb::Server::start(source, &options, time_limit)).await?)
        }
        None => None,
    };
    progress.stage("starting PostgreSQL", None);
    let server = signals.or(async { Ok(Server::start(&source(request.server), &options).await?) }).await?;
    let workspace = Arc::new(
        Workspace::new(
            server.connect_options(),
            server.is_throwaway(),
            request.keep_schema,
            &options.settings,
        )?
        .with_time_limit(time_limit),
    );

    let mut keeper = signals.or(async { Ok(Keeper::open(workspace.clone()).await?) }).await?;
    for leftover in signals.or(async { Ok(keeper.sweep().await?) }).await? {
        if !matches!(leftover.fate, Fate::InUse) {
            progress.above(|| note(&crate::commands::clean::describe(&leftover)));
        }
    }

    if !server.is_throwaway() && request.data_bytes > WORTH_A_WARNING_BYTES {
        let gb = request.data_bytes / 1_000_000_000;
        progress.above(|| {
            note(&format!(
                "warning: this stores about {gb} GB on the server, whose free room cannot be seen from here"
            ));
        });
    }

    let (sender, finished) = tokio::sync::oneshot::channel();
    let (origin, opened, bar) = (server.origin(), workspace.clone(), progress.clone());
    let connector = mongodb.as_ref().map(mongodb::Server::connector);
    std::thread::Builder::new().stack_size(16 << 20).spawn(move || {
        let session = async {
            let mongodb = connector.map(|connect| connect()).transpose()?;
            work(&Session { database: Database::open(opened).await?, origin, progress, mongodb }).await
        };
        let _ = sender.send(runtime().and_then(|runtime| runtime.block_on(session)));
    })?;
    let outcome = signals
        .or(async {
            tokio::select! {
                outcome = finished => {
                    outcome.unwrap_or_else(|_| Err(Failure::Environment("the work stopped unexpectedly".into())))
                }
                silence = keeper.watch() => Err(silence.into()),
            }
        })
        .await;

    bar.clear();
    let outcome = outcome.map_err(|failure| match failure {
        Failure::Environment(_) if server.ran_out_of_room() => Failure::Environment(
            "the throwaway server's disk is full; free some room, use fewer --rows or layouts, or set TMPDIR"
                .into(),
        ),
        other => other,
    });

    if !server.is_throwaway()
        && (outcome.is_err() || request.keep_schema.is_none())
        && let Err(error) = signals.or(async { Ok(keeper.remove().await?) }).await
    {
        let advice =
            if request.keep_schema.is_some() { "drop it by hand" } else { "`persistbench clean` removes it" };
        note(&format!(
            "warning: the schema {} may still be on the server ({}); {advice}",
            workspace.schema(),
            error.message()
        ));
    }
    if let Some((leftover, mongodb)) = mongodb.map(|mongodb| (mongodb.leftover(), mongodb))
        && let Err(error) = signals.or(mongodb.stop()).await
    {
        note(&format!("warning: could not remove {leftover} ({})", error.message()));
    }
    let stopped = server.stop().await;
    let finished = outcome?;
    stopped.inspect_err(|error| note(&format!("warning: {error}"))).ok();
    Ok(finished)
}
