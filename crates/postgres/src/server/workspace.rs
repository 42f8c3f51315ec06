//! A schema of our own on a server, and connections that see only it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use persistbench_store::{DEFAULT_TIME_LIMIT, Result, StoreError};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};

use super::{failure, run};
use crate::sql::quoted;

/// So that builds compare, time is work, and commits are durable.
pub(super) const SESSION_SETTINGS: [(&str, &str); 4] = [
    ("TimeZone", "UTC"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("synchronous_commit", "on"),
];

pub struct Workspace {
    pub(crate) options: PgConnectOptions,
    schema: String,
    /// Marks our connections among the server's.
    application: String,
    pub(super) overrides: Vec<(String, String)>,
    /// Whether the whole server is ours, and started with `overrides`.
    pub(crate) throwaway: bool,
    /// For each statement of an operation.
    pub(super) time_limit: Duration,
    /// On a server of our own: the superuser, and the password of the role that does the work.
    admin: Option<(PgConnectOptions, String)>,
    ours: AtomicBool,
    /// Keeps workers from reconnecting into a schema that is being dropped.
    removed: AtomicBool,
}

/// Lets another process work in a workspace. It holds the password, so it travels through a pipe.
#[derive(Serialize, Deserialize)]
pub struct Invitation {
    url: String,
    schema: String,
    application: String,
    overrides: Vec<(String, String)>,
    throwaway: bool,
}

impl Workspace {
    /// Without a `schema`, it takes a name that nothing else has.
    pub fn new(
        options: PgConnectOptions,
        throwaway: bool,
        schema: Option<&str>,
        overrides: &[(String, String)],
    ) -> Result<Workspace> {
        let application = format!("persistbench_{:016x}", rand::random::<u64>());
        let name = schema.unwrap_or(&application).to_string();
        if name.is_empty()
            || name.len() > 63
            || name.starts_with("pg_")
            || name == "$user"
            || name.contains(char::is_control)
        {
            return Err(StoreError::Refused(
                "a schema's name takes 1 to 63 bytes of visible text, and cannot start with pg_".into(),
            ));
        }
        if overrides.iter().any(|(name, _)| name.eq_ignore_ascii_case("statement_timeout")) {
            return Err(StoreError::Refused("use --time-limit instead of --set statement_timeout".into()));
        }
        // A scenario may hold SQL, so on our own server nothing runs as the superuser that need not.
        let admin = throwaway.then(|| {
            (options.clone().disable_statement_logging(), format!("{:032x}", rand::random::<u128>()))
        });
        let options = match &admin {
            Some((_, password)) => options.username(&application).password(password),
            None => options,
        };
        // At start-up rather than by SET: a pooler that could hand our statements to a session with
        // another search path refuses the connection instead.
        let options = options.application_name(&application).options([("search_path", quoted(&name))]);
        Ok(Workspace {
            options: options.statement_cache_capacity(4096).disable_statement_logging(),
            schema: name,
            application,
            overrides: overrides.to_vec(),
            throwaway,
            time_limit: DEFAULT_TIME_LIMIT,
            admin,
            ours: AtomicBool::new(schema.is_none()),
            removed: AtomicBool::new(false),
        })
    }

    pub fn with_time_limit(self, time_limit: Duration) -> Workspace {
        Workspace { time_limit, ..self }
    }

    pub fn invitation(&self) -> Invitation {
        let mut url = self.options.to_url_lossy();
        url.query_pairs_mut().extend_pairs(self.options.get_options().map(|options| ("options", options)));
        Invitation {
            url: url.into(),
            schema: self.schema.clone(),
            application: self.application.clone(),
            overrides: self.overrides.clone(),
            throwaway: self.throwaway,
        }
    }

    /// The same schema, which stays its owner's to remove.
    pub fn joined(invitation: Invitation) -> Result<Workspace> {
        let Invitation { url, schema, application, overrides, throwaway } = invitation;
        let options: PgConnectOptions = url
            .parse()
            .map_err(|_| StoreError::Failed("cannot pass this server's address to a worker".into()))?;
        Ok(Workspace {
            options: options.application_name(&application).disable_statement_logging(),
            schema,
            application,
            overrides,
            throwaway,
            time_limit: DEFAULT_TIME_LIMIT,
            admin: None,
            ours: AtomicBool::new(false),
            removed: AtomicBool::new(false),
        })
    }

    pub fn schema(&self) -> &str {
        &self.schema
    }

    pub async fn connect(&self) -> Result<PgConnection> {
        if self.removed.load(Ordering::SeqCst) {
            return Err(StoreError::Failed("the run has ended".into()));
        }
        let mut connection = self.options.connect().await.map_err(failure)?;
        let is_session_default =
            |name: &str| SESSION_SETTINGS.iter().any(|(known, _)| known.eq_ignore_ascii_case(name));
        let overrides = self.overrides.iter().filter(|(name, _)| !self.throwaway || is_session_default(name));
        let overrides = overrides.map(|(name, value)| (name.as_str(), value.as_str()));
        // Our statements depend on these, whatever was asked for.
        let schema = quoted(&self.schema);
        let fixed = [("standard_conforming_strings", "on"), ("search_path", &schema)];
        for (name, value) in SESSION_SETTINGS.into_iter().chain(overrides).chain(fixed) {
            let set = sqlx::query("SELECT set_config($1, $2, false)")
                .bind(name)
                .bind(value)
                .execute(&mut connection)
                .await;
            set.map_err(|error| match error {
                sqlx::Error::Database(error) => {
                    StoreError::Refused(format!("cannot --set {name} on this server: {}", error.message()))
                }
                other => failure(other),
            })?;
        }
        Ok(connection)
    }

    /// False, and nothing done, unless the server is ours.
    pub(crate) async fn as_superuser(&self, sql: &str) -> Result<bool> {
        let Some((admin, _)) = &self.admin else { return Ok(false) };
        let mut connection = admin.connect().await.map_err(failure)?;
        run(&mut connection, sql).await?;
        sqlx::Connection::close(connection).await.map_err(failure)?;
        Ok(true)
    }

    /// Gives a connection to the new schema. Never takes over one that exists.
    pub(super) async fn create(&self) -> Result<PgConnection> {
        if let Some((_, password)) = &self.admin {
            let (role, schema) = (quoted(&self.application), quoted(&self.schema));
            self.as_superuser(&format!("CREATE ROLE {role} LOGIN PASSWORD '{password}' IN ROLE pg_read_all_settings; CREATE SCHEMA {schema} AUTHORIZATION {role}")).await?;
            self.ours.store(true, Ordering::SeqCst);
            return self.connect().await;
        }
        let mut connection = self.connect().await?;
        let exists = sqlx::query_scalar("SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)")
            .bind(&self.schema);
        if exists.fetch_one(&mut connection).await.map_err(failure)? {
            return Err(StoreError::Refused(format!(
                "the schema {} exists already; name a new one",
                quoted(&self.schema)
            )));
        }
        run(&mut connection, format!("CREATE SCHEMA {}", quoted(&self.schema))).await?;
        self.ours.store(true, Ordering::SeqCst);
        Ok(connection)
    }

    /// Ends our other connections, whatever they are doing, and drops the schema if we made it.
    pub async fn remove(&self) -> Result<()> {
        if !self.ours.load(Ordering::SeqCst) {
            return Ok(());
        }
        self.removed.store(true, Ordering::SeqCst);
        let mut connection = self.options.connect().await.map_err(failure)?;
        let others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND pid <> pg_backend_pid()";
        sqlx::query(others).bind(&self.application).execute(&mut connection).await.map_err(failure)?;
        run(&mut connection, format!("DROP SCHEMA IF EXISTS {} CASCADE", quoted(&self.schema))).await
    }
}
