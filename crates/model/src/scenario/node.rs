//! TOML values that remember where they stand, so that every fault can point at its line.

use std::ops::Range;
use std::time::Duration;

use toml::de::{DeTable, DeValue};

use super::keys::{Keys, names};
use crate::expr::ExprError;
use crate::model::ScalarType;
use crate::problem::{Problem, clip, suggest};
use crate::value::Value;

pub(super) type Parsed<T> = Result<T, Problem>;

/// A value with the key that it stands under. The items of a list carry the list's key.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub key: &'a str,
    pub key_span: Range<usize>,
    pub span: Range<usize>,
    pub value: &'a DeValue<'a>,
}

#[derive(Clone, Default)]
pub(super) struct Table<'a> {
    pub entries: Vec<Node<'a>>,
    pub span: Range<usize>,
}

impl<'a> Table<'a> {
    pub fn new(table: &'a DeTable<'a>, span: Range<usize>) -> Table<'a> {
        let entries = table.iter().map(|(key, value)| Node {
            key: key.get_ref(),
            key_span: key.span(),
            span: value.span(),
            value: value.get_ref(),
        });
        Table { entries: entries.collect(), span }
    }

    pub fn only(self, keys: Keys) -> Parsed<Table<'a>> {
        let known = keys.iter().flat_map(|group| names(group));
        match self.entries.iter().find(|entry| known.clone().all(|name| name != entry.key)) {
            Some(entry) => {
                let known = suggest(entry.key, known);
                Err(entry.key_problem(format!("unknown key `{}`; {known}", clip(entry.key))))
            }
            None => Ok(self),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Node<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn require(&self, key: &str, example: &str) -> Parsed<&Node<'a>> {
        self.get(key).ok_or_else(|| {
            Problem::new(self.span.clone(), format!("`{key}` is missing; add {key} = {example}"))
        })
    }

    /// The entries of the table under `key`; none if it is absent.
    pub fn section(&self, key: &str) -> Parsed<Vec<Node<'a>>> {
        Ok(self.read(key, Node::table)?.unwrap_or_default().entries)
    }
}

impl<'a> Node<'a> {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.span.clone(), message)
    }

    pub fn key_problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.key_span.clone(), message)
    }

    pub fn expected(&self, wanted: &str) -> Problem {
        self.problem(format!("`{}` takes {wanted}", clip(self.key)))
    }

    pub fn inside(&self, error: ExprError) -> Problem {
        Problem { culprit: error.culprit, ..self.problem(error.message) }
    }

    /// The key, where the user chooses it.
    pub fn name(&self) -> Parsed<&'a str> {
        if self.key.is_empty() || self.key.len() > crate::limits::MAX_NAME_BYTES || self.key.contains('\0') {
            return Err(self.key_problem("a name takes 1 to 1,000 bytes, none of them NUL"));
        }
        Ok(self.key)
    }

    pub fn table(&self) -> Parsed<Table<'a>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table, as in { key = value }"))?;
        Ok(Table::new(table, self.span.clone()))
    }

    pub fn list(&self) -> Parsed<Vec<Node<'a>>> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list, as in [a, b]"))?;
        Ok(items
            .iter()
            .map(|item| Node { span: item.span(), value: item.get_ref(), ..self.clone() })
            .collect())
    }

    pub fn one_or_many(&self) -> Vec<Node<'a>> {
        self.list().unwrap_or_else(|_| vec![self.clone()])
    }

    pub fn string(&self) -> Parsed<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn flag(&self) -> Parsed<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// Any scalar as text. Numbers keep their digits, so that none passes through a float.
    pub fn spelling(&self) -> Parsed<String> {
        Ok(match self.value {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => (i128::from_str_radix(number.as_str(), number.radix()))
                .map_err(|_| self.problem("this number is too large; put it in quotes"))?
                .to_string(),
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Datetime(time) => time.to_string(),
            DeValue::Array(_) | DeValue::Table(_) => return Err(self.expected("a single value here")),
        })
    }

    pub fn scalar(&self, ty: ScalarType) -> Parsed<Value> {
        Value::parse(&self.spelling()?, ty).map_err(|wanted| self.expected(wanted))
    }

    pub fn whole(&self, least: u64, most: u64) -> Parsed<u64> {
        match self.scalar(ScalarType::Int) {
            Ok(Value::Int(number)) if number >= 0 && (least..=most).contains(&(number as u64)) => {
                Ok(number as u64)
            }
            _ => Err(self.expected(&format!("a whole number from {least} to {most}"))),
        }
    }

    pub fn number(&self, most: f64) -> Parsed<f64> {
        match self.scalar(ScalarType::Float) {
            Ok(Value::Float(number)) if (0.0..=most).contains(&number) => Ok(number),
            _ => Err(self.expected(&format!("a number from 0 to {most}"))),
        }
    }

    pub fn share(&self) -> Parsed<f64> {
        self.number(1.0).map_err(|_| self.expected("a share from 0 to 1, such as 0.2"))
    }

    pub fn duration(&self) -> Parsed<Duration> {
        (self.value.as_str().and_then(|text| humantime::parse_duration(text).ok()))
            .filter(|duration| !duration.is_zero())
            .ok_or_else(|| self.expected("a length of time above zero, such as \"50ms\", \"5s\" or \"6h\""))
    }
}
