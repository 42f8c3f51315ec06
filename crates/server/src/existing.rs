//! A server of the user's own. No message repeats the URL, since it may hold a password.

use std::fs::File;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, PgConnection};
use url::Url;

use crate::third_party::choose_tls_provider;
use crate::{ServerError, connect};

/// Long enough for a serverless database to wake.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);

const TLS_FILES: [&str; 3] = ["sslrootcert", "sslcert", "sslkey"];
const SYSTEM_ROOTS: &str = "system";

pub(crate) async fn reach(url: &str) -> Result<PgConnectOptions, ServerError> {
    let login = parse(url).map_err(|reason| ServerError::BadUrl { reason })?;
    choose_tls_provider();
    // The driver would report a missing one without saying what is missing.
    let parsed = read_url(url).into_iter();
    for (name, path) in parsed.flat_map(|url| url.query_pairs().into_owned().collect::<Vec<_>>()) {
        if TLS_FILES.contains(&name.as_str()) && path != SYSTEM_ROOTS {
            File::open(&path).map_err(|cause| ServerError::BadTlsFile { name, path, cause })?;
        }
    }
    let connection = tokio::time::timeout(CONNECT_LIMIT, PgConnection::connect_with(&login))
        .await
        .map_err(|_| format!("no answer within {} seconds", CONNECT_LIMIT.as_secs()))
        .and_then(|attempt| attempt.map_err(describe))
        .map_err(|reason| ServerError::Unreachable { reason })?;
    connect::check_version(connection).await?;
    Ok(login)
}

/// libpq also takes `USER@/DATABASE?host=SOCKET_DIR`. Its `host` overrides the one that is put in here.
fn read_url(text: &str) -> Result<Url, url::ParseError> {
    Url::parse(text).or_else(|error| {
        let filled = Url::parse(&text.replacen("@/", "@localhost/", 1)).ok();
        filled.filter(|url| url.query_pairs().any(|(name, _)| name == "host")).ok_or(error)
    })
}

fn parse(text: &str) -> Result<PgConnectOptions, String> {
    // sqlx takes any scheme.
    if !["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
        return Err("it does not start with postgres:// or postgresql://".into());
    }
    let url = read_url(text).map_err(|error| error.to_string())?;
    // A bare `/`, `?` or `#` in a password ends the host part early. The user name would be taken
    // for the host, and the rest of the password could come back in the server's error.
    let has_stray_at = url.path().contains('@') || url.query_pairs().any(|(name, _)| name.contains('@'));
    if has_stray_at || url.fragment().is_some() {
        return Err("it has a stray `@` or `#`".into());
    }
    // PgBouncer turns away a client that sends this at start-up.
    let login = PgConnectOptions::from_url(&url).map_err(describe)?.extra_float_digits(None);
    // As libpq reads a root certificate. The driver would take the connection without checking it.
    let root = url.query_pairs().find(|(name, _)| name == "sslrootcert").map(|(_, root)| root);
    let login = match (root.as_deref(), login.get_ssl_mode()) {
        // It always trusts the system's, and this adds none to them.
        (Some(SYSTEM_ROOTS), _) => login.ssl_root_cert("/dev/null").ssl_mode(PgSslMode::VerifyFull),
        (Some(_), PgSslMode::Require) => login.ssl_mode(PgSslMode::VerifyCa),
        _ => login,
    };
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
    fn a_user_may_come_before_a_host_that_is_given_as_a_parameter() {
        let login = parse("postgresql://me:secret@/app?host=/run/db").unwrap();
        assert_eq!((login.get_username(), login.get_database()), ("me", Some("app")));
        assert_eq!(login.get_socket().unwrap().to_str(), Some("/run/db"));
        assert_eq!(parse("postgres://me@/app?host=db").unwrap().get_host(), "db");
    }

    #[test]
    fn malformed_urls_are_refused_without_being_repeated() {
        for url in [
            "",
            "host=db password=secret",
            "mysql://me:secret@db/app",
            "postgres://me:secret@db:port/app",
            "postgres://me:12/secret@db/app",
            "postgres://me:secret@/app",
            "postgres://me:12@/secret@db/app?host=db",
            "postgres://me:12?secret@db/app",
            "postgres://me:12#secret@db/app",
            "postgres://me:secret@db/app?sslmode=sometimes",
        ] {
            assert!(!parse(url).unwrap_err().contains("secret"), "{url}");
        }
    }
}
