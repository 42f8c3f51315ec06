//! An operation compiled for one mapping.

use persistbench_model::{Action, Change, Model, Operation, Via};

use crate::compile::{Compiler, Holding, Inputs, Reading, Spelling};
use crate::mapping::Mapping;
use crate::wire::Shredder;
use crate::write::{SaveForm, Updating};

pub(crate) enum Compiled {
    Query(Reading),
    /// Its statement is that of saving a new aggregate of this type.
    Insert(usize),
    InServer(Updating),
    /// Loads the aggregates. The statement that saves them depends on which rows change.
    LoadAndSave(Reading),
}

impl Compiled {
    pub fn new(model: &Model, mapping: &Mapping, spelling: &Spelling, operation: &Operation) -> Compiled {
        let compiler = Compiler::new(model, mapping, spelling);
        match &operation.action {
            Action::Query(query) => Compiled::Query(compiler.query(query)),
            Action::Write(write) => match (&write.change, write.via) {
                (Change::Insert { .. }, _) => {
                    Compiled::Insert(model.aggregate_index(write.entity).unwrap_or(0))
                }
                (_, Via::Server) => Compiled::InServer(Updating::new(&compiler, write)),
                (_, Via::Aggregate) => Compiled::LoadAndSave(
                    compiler.aggregates(&Holding::Instances(write.entity, write.filter.as_ref())),
                ),
            },
        }
    }
}

/// An operation's SQL for people to read, with comments that say what its parameters are.
pub fn statements(model: &Model, mapping: &Mapping, operation: &Operation) -> String {
    let shown = |sql: &str, inputs: &Inputs| {
        let legend = inputs.legend(|index| operation.parameters[index].name.escape_debug().to_string());
        format!(
            "{}{sql};\n",
            if legend.is_empty() { String::new() } else { format!("-- {}\n", legend.join(", ")) }
        )
    };
    match Compiled::new(model, mapping, &Spelling::default(), operation) {
        Compiled::Query(reading) => shown(&reading.sql, &reading.inputs),
        Compiled::InServer(updating) => shown(&updating.sql, updating.inputs()),
        Compiled::LoadAndSave(reading) => {
            shown(&reading.sql, &reading.inputs)
                + "-- Then one statement saves the rows that changed, if the version is still the same.\n"
        }
        Compiled::Insert(aggregate) => {
            let shredder = Shredder { model, mapping };
            shown(&SaveForm::insert(shredder, aggregate).sql(shredder).0, &Inputs::default())
        }
    }
}
