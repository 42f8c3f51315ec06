//! `sql`.

use std::io::{BufWriter, Write};

use persistbench_model::Operation;
use persistbench_postgres::statements;

use crate::failure::Result;
use crate::layouts::Forms;
use crate::{args, builtin, mongodb};

pub fn run(args: &args::Sql) -> Result {
    let scenario = builtin::open(&args.scenario)?;
    let mongodb = mongodb::Args::default().source(&args.layouts.names)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    for mapping in crate::layouts::mappings(&scenario, &args.layouts.names, Forms::Untuned)? {
        writeln!(out, "-- Layout {}\n", mapping.layout().name)?;
        mapping.ddl().iter().try_for_each(|statement| writeln!(out, "{statement};"))?;
        for operation in &scenario.operations {
            write!(out, "\n-- {}\n{}", heading(operation), statements(&scenario.model, &mapping, operation))?;
        }
        writeln!(out)?;
    }
    if mongodb.is_some() {
        mongodb::print_commands(&mut out, &scenario)?;
    }
    Ok(out.flush()?)
}

/// For a comment, which a line break would end.
pub fn heading(operation: &Operation) -> String {
    format!("{}: {}", operation.name, operation.definition).replace(char::is_control, " ")
}
