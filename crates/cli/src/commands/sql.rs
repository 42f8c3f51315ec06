//! `sql`.

use std::io::{BufWriter, Write};

use persistbench_postgres::statements;

use crate::failure::Result;
use crate::{args, builtin};

pub fn run(args: &args::Sql) -> Result {
    let scenario = builtin::open(&args.scenario)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    for mapping in super::mappings(&scenario, &args.layouts.names, super::Forms::Untuned)? {
        writeln!(out, "-- Layout {}\n", mapping.layout().name)?;
        mapping.ddl().iter().try_for_each(|statement| writeln!(out, "{statement};"))?;
        for operation in &scenario.operations {
            // A line break would end the comment.
            let heading =
                format!("{}: {}", operation.name, operation.definition).replace(char::is_control, " ");
            write!(out, "\n-- {heading}\n{}", statements(&scenario.model, &mapping, operation))?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}
