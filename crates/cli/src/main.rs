//! The `persistbench` binary: flags, progress and exit codes.

mod args;
mod builtin;
mod commands;
mod environment;
mod failure;
mod kept;
mod layouts;
mod mongodb;
mod output;
mod progress;
mod secrets;
mod session;
mod signals;
mod values;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};

// Generating and decoding are mostly small allocations, on several threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Err(failure) = secrets::refuse_stray_url(std::env::args_os()) {
        return failure.exit();
    }
    let outcome = match Cli::parse().command {
        Command::Init(args) => commands::init::run(&args),
        Command::Bench(args) => commands::bench::run(*args),
        Command::Scheduler(args) => commands::scheduler::run(*args),
        Command::SchedulerWorker(args) => commands::scheduler::work(&args),
        Command::Drill(args) => commands::drill::run(*args),
        Command::Check(args) => commands::check::run(&args),
        Command::Sql(args) => commands::sql::run(&args),
        Command::Generate(args) => commands::generate::run(&args),
        Command::Query(args) => commands::query::run(args),
        Command::Load(args) => commands::load::run(args),
        Command::Report(args) => commands::report::run(&args),
        Command::Schema => commands::schema::run(),
        Command::Compare(args) => commands::compare::run(&args),
        Command::Clean(args) => commands::clean::run(args),
        Command::Completions(args) => commands::completions::run(&args),
    };
    outcome.map_or_else(failure::Failure::exit, |()| ExitCode::SUCCESS)
}
