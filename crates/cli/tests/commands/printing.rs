//! The commands whose result is their standard output.

use itertools::Itertools;

use crate::project::{Database, LAYOUTS, Outcome, Project, SHOP};

#[test]
fn check_says_what_it_found() {
    let project = Project::new(SHOP);
    assert_eq!(
        project.command("check shop.toml").succeeds(),
        "shop.toml is valid. Aggregates: 60 Order, 20 Note. Queries: 2. Writes: 1.\n"
    );
    assert!(project.command("check deadlines").succeeds().starts_with("deadlines is valid."));
}

#[test]
fn generated_data_reads_back_as_a_data_file() {
    let project = Project::new(SHOP);
    let all = project.command("generate shop.toml Order").succeeds();
    let [fewer, more] =
        [3, 70].map(|rows| project.command(&format!("generate shop.toml Order --rows {rows}")).succeeds());
    assert_eq!([&fewer, &all, &more].map(|lines| lines.lines().count()), [3, 60, 70]);
    assert!(all.starts_with(&fewer));

    project.write("orders.jsonl", &all);
    project.write("real.toml", &SHOP.replace("Order = 60", "Order = { file = 'orders.jsonl' }"));
    assert_eq!(project.command("generate real.toml Order").succeeds(), all);
}

#[test]
fn sql_prints_the_chosen_layouts() {
    let printed = Project::new(SHOP).command("sql shop.toml --layout plain").succeeds();
    for expected in ["CREATE TABLE plain__order", "-- load: from Order where id = :id\n", "INSERT INTO"] {
        assert!(printed.contains(expected), "{printed}");
    }
    assert!(!printed.contains("document"));
}

#[test]
fn query_prints_the_same_answer_from_every_layout() {
    let (project, database) = (Project::new(SHOP), Database::new());
    let orders = project.command("generate shop.toml Order").succeeds();
    for layout in LAYOUTS {
        let query = |words: &str| {
            project.command_on(&database, &format!("query shop.toml {words} --layout {layout}")).succeeds()
        };
        assert_eq!(query("load --param id=7").lines().collect_vec(), [orders.lines().nth(6).unwrap()]);
        assert_eq!(query("first"), "{\"id\":60,\"id * 2\":120}\n{\"id\":59,\"id * 2\":118}\n");
    }
    assert_eq!(database.contents(), [""; 0]);
}

#[test]
fn tuned_layouts_and_remedies_answer_too() {
    let (project, database) = (Project::new(SHOP), Database::new());
    for layout in ["document --tuned", "document-scan"] {
        let words = format!("query shop.toml first --layout {layout}");
        assert!(project.command_on(&database, &words).succeeds().starts_with("{\"id\":60,"), "{layout}");
    }
}

#[test]
fn the_example_in_the_reference_is_valid() {
    let reference = include_str!("../../../../docs/scenario.md");
    let example = reference.split("```").nth(1).and_then(|block| block.strip_prefix("toml")).unwrap();
    assert!(Project::new(example).command("check shop.toml").succeeds().contains("is valid"));
}

#[test]
fn query_says_which_parameters_it_drew() {
    let (project, database) = (Project::new(SHOP), Database::new());
    let output = project.command_on(&database, "query shop.toml load --layout plain").output().unwrap();
    let order: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), format!("drew --param id={}\n", order["id"]));
}

#[test]
fn closed_pipes_end_a_command_quietly() {
    let (project, database) = (Project::new(SHOP), Database::new());
    for words in [
        "check shop.toml",
        "sql shop.toml",
        "generate shop.toml Order --rows 1m",
        "query shop.toml load --layout plain",
    ] {
        let closed = || std::io::pipe().unwrap().1;
        let status = project.command_on(&database, words).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(status.code(), Some(0), "{words}");
    }
}
