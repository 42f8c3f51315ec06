//! Exit code 2 comes with the place, and before any server is asked for.

use crate::project::{Outcome, Project, SHOP};

/// Reaching for this server is an error of its own, so another message proves that nothing did.
const NO_SERVER: &str = "--postgres /nonexistent";

fn commands_on(scenario: &str) -> [String; 5] {
    [
        format!("check {scenario}"),
        format!("generate {scenario} Order"),
        format!("bench {scenario} {NO_SERVER}"),
        format!("query {scenario} load --layout plain {NO_SERVER}"),
        format!("load {scenario} --schema s --database-url not-a-url"),
    ]
}

#[test]
fn a_wrong_scenario_shows_its_line() {
    let project = Project::new(&SHOP.replace("id desc", "idd desc"));
    for words in commands_on("shop.toml").into_iter().chain(["sql shop.toml".into()]) {
        let message = project.command(&words).fails_with(2);
        assert!(
            message.starts_with("error: shop.toml:18:13: Order has no field `idd`; did you mean `id`?"),
            "{message}"
        );
    }
    assert!(!project.has("reports"));
}

#[test]
fn a_wrong_data_file_shows_its_line() {
    let project = Project::new(&SHOP.replace("Order = 60", "Order = { file = 'orders.jsonl' }"));
    project.write("orders.jsonl", "{\"id\": 1}\n{\"id\": 2, \"paid\": \"perhaps\"}\n");
    for words in commands_on("shop.toml") {
        let message = project.command(&words).fails_with(2);
        assert!(message.starts_with("error: orders.jsonl:2: at `paid`"), "{message}");
    }
}

#[test]
fn wrong_arguments_say_what_would_work() {
    let project = Project::new(SHOP);
    project.write("future.json", "{\"format\": 99}");
    for (words, expected) in [
        ("check deadline", "did you mean `deadlines`"),
        ("check .", "cannot read the scenario"),
        ("generate shop.toml Line", "Order, Note"),
        ("sql shop.toml --layout plane", "did you mean `plain`"),
        ("bench shop.toml --only lod", "did you mean `load`"),
        ("bench shop.toml --rows 0", "such as 5000"),
        ("bench shop.toml --stretch 0", "from 0.01 to 100"),
        ("bench shop.toml --set jit", "NAME=VALUE"),
        ("bench shop.toml --out shop.toml/report", "choose another --out"),
        ("bench shop.toml", "/nonexistent"),
        ("query shop.toml add_line --layout plain", "load, first"),
        ("query shop.toml load --layout plain --param key=1", "from: id"),
        ("query shop.toml load --layout plain --param id=one", "a whole number"),
        ("report missing.json", "missing.json: cannot read it"),
        ("report shop.toml", "not a run.json"),
        ("report future.json", "format 99"),
    ] {
        let server = if words.starts_with("bench") || words.starts_with("query") { NO_SERVER } else { "" };
        let message = project.command(&format!("{words} {server}")).fails_with(2);
        assert!(message.contains(expected), "{words}: {message}");
    }
}

#[test]
fn a_server_that_refuses_is_the_environments_fault() {
    let (project, database) = (Project::new(SHOP), crate::project::Database::new());
    let url = database.url().replace("/user_", "/missing_");
    let message = project.command("bench shop.toml --database-url").arg(url).fails_with(3);
    assert!(message.contains("does not exist") && !message.contains("postgres://"), "{message}");
}
