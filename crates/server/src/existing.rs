//! A server of the user's own. No message repeats the URL, since it may hold a password.

use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection};
use url::Url;

use crate::{ServerError, connect};

/// Long enough for a serverless database to wake.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);

pub(crate) async fn reach(url: &str) -> Result<PgConnectOptions, ServerError> {
    let login = parse(url).map_err(|reason| ServerError::BadUrl { reason })?;
    let connection = tokio::time::timeout(CONNECT_LIMIT, PgConnection::connect_with(&login))
        .await
        .map_err(|_| format!("no answer within {} seconds", CONNECT_LIMIT.as_secs()))
        .and_then(|attempt| attempt.map_err(describe))
        .map_err(|reason| ServerError::Unreachable { reason })?;
    connect::check_version(connection).await?;
    Ok(login)
}

fn parse(text: &str) -> Result<PgConnectOptions, String> {
    // sqlx takes any scheme.
    if !["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
        return Err("it does not start with postgres:// or postgresql://".into());
    }
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    // A bare `/`, `?` or `#` in a password ends the host part early. The user name would be taken
    // for the host, and the rest of the password could come back in the server's error.
    let has_stray_at = url.path().contains('@') || url.query_pairs().any(|(name, _)| name.contains('@'));
    if has_stray_at || url.fragment().is_some() {
        return Err("it has a stray `@` or `#`".into());
    }
    let login = PgConnectOptions::from_url(&url).map_err(describe)?;
    Ok(match login.get_application_name() {
        Some(_) => login,
        None => login.application_name("persistbench"),
    })
}

fn describe(error: sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::Configuration(error) => error.to_string(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_urls_are_refused_without_being_repeated() {
        for url in [
            "",
            "host=db password=secret",
            "mysql://me:secret@db/app",
            "postgres://me:secret@db:port/app",
            "postgres://me:12/secret@db/app",
            "postgres://me:12?secret@db/app",
            "postgres://me:12#secret@db/app",
            "postgres://me:secret@db/app?sslmode=sometimes",
        ] {
            assert!(!parse(url).unwrap_err().contains("secret"), "{url}");
        }
    }
}
