//! No value of a data file reaches a file that a command writes. Every value here is a canary.

use std::path::Path;

use itertools::Itertools;
use serde_json::json;

use crate::project::{Database, Outcome, Project};

/// What the values of each type have in common, however they are spelled.
const CANARIES: [&str; 9] =
    ["canary", "ca11ab1e", "7391846", "8264915", "5937261", "1873-0", "1874-0", "4628173", "c0ffee11"];

const SCENARIO: &str = r#"
aggregates = { Person = { file = "people.jsonl" } }
entity.Visit = { place = "text", at = "timestamp", seen = "bool" }

[entity.Person]
id = "text"
"it's" = "text"
key = "uuid"
number = "int"
debt = "int"
price = "decimal"
weight = "float"
born = "date"
kind = "enum"
extra = "json"
tags = "text[]"
visits = "Visit[]"
custom = "map"
friend = { ref = "Person" }

[query]
by_id = { from = "Person", where = "id = :id" }
by_text = { from = "Person", where = "\"it's\" = :text", select = "id" }
by_word = { from = "Person", where = "\"it's\" ilike :word and key <> :key", select = "count(*)" }
by_numbers = { from = "Person", where = "number = :a and debt = :b and price = :c and weight = :d", select = "id" }
by_range = { from = "Person", where = "born between :a and :b and kind in (:c, :d)", select = "id" }
by_tag = { from = "Person", where = "has(tags, it = :tag)", select = "extra" }
by_visit = { from = "Visit", where = "place = :place and at = :at", order_by = "at", limit = 5 }
by_entry = { from = "Person", where = "custom['plan'] = :plan", select = "custom", pick = { by = "born desc" } }
by_friend = { from = "Person", where = "friend.number = :number", select = "id" }
tag_counts = { from = "Person.tags", where = "it >= :tag", select = ["it", "count(*)"], group_by = "it" }

[layout.mixed]
base = "plain"
store = { "Person.tags" = "array", "Person.custom" = "jsonb" }

[write]
join = { insert = "Person" }
see = { update = "Visit", where = "id = :id", set = { seen = "true" } }
visit = { update = "Person", where = "key = :key", append = "visits", via = "aggregate" }
forget = { delete = "Person", where = "number = :number" }

[unique]
one_key = { entity = "Person", fields = ["key", "\"it's\""] }
one_place = { entity = "Visit", fields = ["place", "at"] }
# The data breaks this one.
one_of_a_kind = { entity = "Person", fields = "kind" }

[scheduler]
entity = "Visit"
pending = "not seen"
due = "at"
set = { seen = "true" }
"#;

fn project(more: &str) -> Project {
    let project = Project::new(&format!("{SCENARIO}{more}"));
    let person = |n: u64| {
        json!({
            "id": format!("canary-{n}"),
            "it's": format!("O'Canary \"canary{n}\n  Buffers: canary\ncanary (cost=canary\\"),
            "key": format!("ca11ab1e-0000-4000-8000-{n:012}"),
            "number": 739_184_600 + n,
            "debt": -462_817_300_000 - n as i64,
            "price": format!("8264915.{n:03}"),
            "weight": 5_937_261.5 + n as f64 / 1024.0,
            "born": format!("1873-0{}-{:02}", 1 + n % 9, 1 + n % 28),
            "kind": format!("canary_{}", n % 7),
            "extra": { "canary": ["canary"] },
            "custom": { "plan": format!("canary{n}"), format!("canary_key{}", n % 5): "canary" },
            "friend": format!("canary-{}", n / 2),
            "tags": [format!("canary{n}")],
            "visits": [{
                "id": format!("c0ffee11-0000-4000-8000-{n:012}"),
                "place": format!("canary {n}"),
                "at": format!("1874-01-01T{:02}:{:02}:00Z", n / 60, n % 60),
                "seen": n.is_multiple_of(2),
            }],
        })
    };
    project.write("people.jsonl", &(0..400).map(person).join("\n"));
    project
}

fn canaries_in(text: &str) -> Vec<String> {
    // The digits of a measured fraction may spell anything.
    let in_a_fraction = |before: &str| before.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with('.');
    let text = text.to_lowercase();
    let found = CANARIES.iter().flat_map(|canary| text.match_indices(canary));
    let found = found.filter(|(at, canary)| canary.starts_with('c') || !in_a_fraction(&text[..*at]));
    found
        .map(|(at, _)| text[text.floor_char_boundary(at.saturating_sub(80))..].chars().take(120).collect())
        .collect()
}

/// Gives the number of files.
#[track_caller]
fn assert_clean(path: &Path) -> usize {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| assert_clean(&entry.unwrap().path())).sum();
    }
    assert_eq!(canaries_in(&std::fs::read_to_string(path).unwrap()).first(), None, "in {}", path.display());
    1
}

fn out(project: &Project) -> std::path::PathBuf {
    project.command("").get_current_dir().unwrap().join("out")
}

#[test]
fn every_canary_shows_where_data_is_meant_to() {
    let printed = project("").command("generate shop.toml Person --rows 1").succeeds();
    assert!(CANARIES.iter().all(|canary| canaries_in(&printed).concat().contains(canary)), "{printed}");
}

#[test]
fn a_report_holds_no_value_although_its_plans_were_made_for_them() {
    let project = project("");
    let command = "bench shop.toml --quick --out out --set plan_cache_mode=force_custom_plan";
    let summary = project.command_on(&Database::new(), command).succeeds();
    assert_eq!(canaries_in(&summary), [""; 0]);
    assert!(assert_clean(&out(&project)) > 10);

    let run = project.json("out/run.json");
    for cell in run["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|cell| cell["layout"] == "plain" && cell["operation"] != "join")
    {
        let plan = cell["statements"][0]["plan"]["text"].as_str().unwrap();
        assert!(plan.contains('…') && plan.contains("Buffers: shared hit="), "{plan}");
    }
}

#[test]
fn the_rows_of_a_wrong_answer_reach_only_the_terminal() {
    let project = project("[sql.plain.queries]\nby_text = 'SELECT min(kind) FROM plain__person'");
    let mut bench = project
        .command_on(&Database::new(), "bench shop.toml --quick --out out --layout plain-own --only by_text");
    let output = bench.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(!canaries_in(&String::from_utf8_lossy(&output.stderr)).is_empty());
    assert!(assert_clean(&out(&project)) >= 2);
}

#[test]
fn the_scheduler_saves_no_value() {
    let project = project("");
    let command = "scheduler shop.toml --quick --out out --style notify --layout plain --workers 1 --crashes 1 --rows 40";
    project.command_on(&Database::new(), command).succeeds();
    assert!(assert_clean(&out(&project)) >= 2);
}

#[test]
fn the_drills_save_no_value_although_the_server_refuses_duplicates() {
    let project = project("");
    project
        .command_on(&Database::new(), "drill shop.toml --quick --out out --layout plain,document")
        .succeeds();
    assert!(assert_clean(&out(&project)) >= 2);
    assert!(project.read("out/drills.json").contains("duplicate key value"));
}

#[test]
#[cfg(feature = "mongodb")]
fn mongodbs_commands_and_plans_hold_no_value() {
    let project = project("");
    project.command("bench shop.toml --quick --out out --layout mongodb").succeeds();
    assert!(assert_clean(&out(&project)) >= 3);
    let run = project.read("out/run.json");
    assert!(run.contains("IXSCAN") && run.contains("$match"), "{run}");
}
