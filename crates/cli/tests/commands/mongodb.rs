//! The `mongodb` layout from the command line.

use crate::project::{Outcome, Project, SHOP};

#[cfg(not(feature = "mongodb"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    let project = Project::new(SHOP);
    for words in [
        "bench shop.toml --layout plain,mongodb",
        "bench shop.toml --mongodb",
        "query shop.toml first --layout mongodb",
        "sql shop.toml --layout plain,mongodb",
    ] {
        let message = project.command(words).fails_with(2);
        assert!(message.contains("--features mongodb"), "{words}: {message}");
    }
}

#[test]
fn load_has_no_such_layout() {
    let words = "load shop.toml --layout mongodb --schema s --database-url unused";
    assert!(Project::new(SHOP).command(words).fails_with(2).contains("no mongodb layout"));
}

#[cfg(feature = "mongodb")]
mod with_the_feature;
