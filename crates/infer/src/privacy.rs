//! What of the data may appear in a scenario: keys that are field names, the labels of true enums, and
//! rounded ranges. In doubt it says no, since made-up values measure nearly as well.

use std::cmp::Reverse;

use chrono::{DateTime, Datelike};
use itertools::Itertools;

use crate::names::words;
use crate::profile::{Label, Node, Object, Scalars};

/// What is in this many records is not one person's.
const MANY_RECORDS: u64 = 10;
/// With fewer distinct values than this, the ends of a range say much about each.
const MANY_VALUES: f64 = 100.0;

/// A field whose name ends so holds a choice, whatever else the name says.
const CHOICES: &str = "status state type kind category class role level priority severity tier plan stage phase \
    mode method channel currency unit format direction visibility result outcome action event \
    color colour size grade segment scope condition platform protocol country language locale";
/// A field with one of these in its name is about somebody, somewhere or something secret.
const PERSONAL: &str = "name firstname lastname fullname surname nickname username first last given family nick \
    user login handle account author owner assignee assigned reporter agent manager customer client contact person \
    people member employee patient doctor driver seller buyer sender recipient creator maintainer contributor \
    reviewer approver operator requester rep by to from who tenant company employer org organization organisation \
    email mail phone mobile address street city town zip postcode host hostname domain ip id uid guid ref \
    token secret password passphrase pass pwd key hash note comment message text body description title subject";

/// Tells which keys of an object are data, such as ids and addresses, and not the names of fields.
pub struct DataKeys {
    objects: u64,
    mostly_coded: bool,
    /// As the keys of a map by people, hosts or paths are. Those of a record are more likely column titles.
    mostly_phrases: bool,
}

impl DataKeys {
    pub fn of_nested(object: &Object) -> DataKeys {
        let mostly = |test| {
            2 * object.fields.keys().map(Box::as_ref).map(test).filter(|is| *is).count() > object.fields.len()
        };
        let [mostly_coded, mostly_phrases] = [is_coded, is_phrase].map(mostly);
        DataKeys { objects: object.count, mostly_coded, mostly_phrases }
    }

    pub fn of_records(root: &Object) -> DataKeys {
        DataKeys { mostly_phrases: false, ..DataKeys::of_nested(root) }
    }

    pub fn include(&self, key: &str, node: &Node) -> bool {
        let usual = 2 * (node.present() + node.nulls) > self.objects;
        let widespread = node.records.count >= MANY_RECORDS;
        is_address_or_id(key)
            // One `customfield_10010` among ordinary keys is a field, if the records share it.
            || is_coded(key) && (self.mostly_coded || !usual || !widespread && digits(key) > 3)
            || is_phrase(key) && if self.mostly_phrases { !usual || !widespread } else { !usual && !widespread }
    }
}

/// Whether so few of the records have this object that its keys may be theirs alone.
pub fn is_exceptional(object: &Object, records: u64) -> bool {
    let seen_in = object.fields.values().map(|node| node.records.count).max().unwrap_or(0);
    seen_in < MANY_RECORDS && 20 * seen_in < records
}

pub fn is_plain_word(text: &str) -> bool {
    !is_address_or_id(text) && !is_coded(text)
}

fn is_phrase(text: &str) -> bool {
    text.contains([' ', '.', '/', ':'])
}

fn digits(text: &str) -> usize {
    text.chars().filter(|c| c.is_numeric()).count()
}

fn is_address_or_id(text: &str) -> bool {
    // JSON-LD's `@type` and OData's `items@odata.count` are not addresses, but only the first can be told.
    let is_email = text.trim_start_matches('@').contains('@');
    let is_hex = text.len() >= 16 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_email || is_hex || text.contains("://") || digits(text) > 3 && !text.contains(char::is_alphabetic)
}

/// Has more digits than `line2`, `sha256` and `iso8601`, or mixes them with letters as a token does.
fn is_coded(text: &str) -> bool {
    let changes = text.chars().map(char::is_numeric).dedup().count();
    digits(text) > 4 || changes > 4 || digits(text) > 0 && !text.contains(char::is_alphabetic)
}

pub struct Enum<'a> {
    /// The commonest first.
    pub kept: Vec<&'a Label>,
    /// How often each label came that is too rare to show.
    pub rare: Vec<u64>,
}

/// A true enum has a few values that many records share, and neither they nor its name look personal.
pub fn as_enum<'a>(field: &str, scalars: &'a Scalars, records: u64) -> Option<Enum<'a>> {
    let labels = scalars.labels()?.iter().sorted_by_key(|label| (Reverse(label.times), &label.text));
    let (kept, rare): (Vec<_>, Vec<_>) = labels.partition(|label| label.records.count >= MANY_RECORDS);
    let rare = rare.iter().map(|label| label.times).collect_vec();
    let name = words(field);
    let among = |list: &str, word: &String| list.split_whitespace().contains(word.as_str());
    let is_choice = name.last().is_some_and(|word| among(CHOICES, word));
    let is_label = |label: &&Label| {
        let text = &*label.text;
        // `Ada` and `ada.lovelace` are written as people's names are, and `Ada Lovelace` as prose is too.
        let capitalised = text.starts_with(char::is_uppercase) && text.contains(char::is_lowercase);
        let cased = text.chars().all(|c| !c.is_alphabetic() || c.is_lowercase() || c.is_uppercase());
        text.contains(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || "_-./: ".contains(c))
            && is_plain_word(text)
            && digits(text) <= 3
            && text.split(' ').count() <= 3
            && (is_choice || cased && !capitalised && !is_phrase(text))
    };
    let is_enum = records >= MANY_RECORDS
        // A constant is as likely to be a tenant or a key.
        && kept.len() >= if is_choice { 1 } else { 2 }
        && 20 * rare.iter().sum::<u64>() <= scalars.count
        && (is_choice || !name.iter().any(|word| among(PERSONAL, word)))
        && kept.iter().all(is_label);
    is_enum.then_some(Enum { kept, rare })
}

/// The ends of the numbers, rounded outwards, to no finer than `scale` digits after the point.
pub fn number_range(scalars: &Scalars, scale: i32) -> Option<[f64; 2]> {
    let (extent, many) = (scalars.extent?, scalars.values.estimate() >= MANY_VALUES);
    let round = |end: f64, outwards: fn(f64) -> f64| {
        let magnitude = end.abs().max(1e-300).log10().floor() as i32;
        let power = (magnitude - i32::from(many && magnitude >= 3)).max(-scale);
        // Through text, since 3 * 0.1 is not 0.3. Adding zero turns -0 into 0.
        let rounded = format!("{}e{power}", outwards(end / 10_f64.powi(power))).parse().unwrap_or(0.0) + 0.0;
        f64::clamp(rounded, -1e308, 1e308)
    };
    Some([round(extent.low, f64::floor), round(extent.high, f64::ceil)])
}

/// The ends of the times, rounded outwards to months, or to years where there are few.
pub fn time_range(scalars: &Scalars) -> Option<[String; 2]> {
    let extent = scalars.extent?;
    let step = if scalars.values.estimate() >= MANY_VALUES { 1 } else { 12 };
    let day = |seconds: f64, later: i32| {
        let time = DateTime::from_timestamp(seconds as i64, 0)?;
        let months = (((time.year() * 12 + time.month0() as i32) / step + later) * step).min(9999 * 12 + 11);
        Some(format!("{:04}-{:02}-01", months / 12, months % 12 + 1))
    };
    Some([day(extent.low, 0)?, day(extent.high, 1)?])
}
