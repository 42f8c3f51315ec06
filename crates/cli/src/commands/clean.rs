//! `clean`.

use std::io::Write;

use persistbench_postgres::{Fate, Leftover};
use persistbench_server::{Options, Server, Source};

use crate::failure::{Failure, Result};
use crate::session;

#[derive(clap::Args)]
pub struct Args {
    /// Also clear this database of the schemas of killed runs [env: PERSISTBENCH_DATABASE_URL]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
}

pub fn run(args: Args) -> Result {
    let mut out = std::io::stdout().lock();
    let clusters = persistbench_server::remove_abandoned_clusters()?;
    for cluster in &clusters {
        writeln!(out, "Removed {}, a throwaway server's files.", cluster.display())?;
    }
    let source =
        session::source(&crate::args::Server { database_url: args.database_url, ..Default::default() });
    if !matches!(source, Source::Url(_)) {
        let none = if clusters.is_empty() { "Nothing to remove on this machine. " } else { "" };
        return Ok(writeln!(out, "{none}To look on a server as well, give --database-url.")?);
    }
    let leftovers = session::runtime()?.block_on(async {
        let server = Server::start(&source, &Options::default()).await?;
        Ok::<_, Failure>(persistbench_postgres::clean(&server.connect_options()).await?)
    })?;
    leftovers.iter().try_for_each(|leftover| writeln!(out, "{}", describe(leftover)))?;
    if leftovers.is_empty() {
        writeln!(out, "Nothing to remove in this database.")?;
    }
    if leftovers.iter().any(|leftover| matches!(leftover.fate, Fate::Stuck(_))) {
        return Err(Failure::Environment("not everything could be removed".into()));
    }
    Ok(())
}

pub fn describe(Leftover { schema, fate }: &Leftover) -> String {
    match fate {
        Fate::Removed => format!("Removed the schema {schema}, which a killed run left."),
        Fate::InUse => format!("Kept the schema {schema}: its run is still connected."),
        Fate::Stuck(why) => {
            format!(
                "Kept the schema {schema}, which a killed run left: {}.",
                why.to_string().replace(char::is_control, " ")
            )
        }
    }
}
