//! Schedulers of several shapes.

/// The default scenario, small, and with most deadlines open so that many share an aggregate.
pub fn crowded_deadlines() -> String {
    let changes = [("15_000", "10"), ("35_000", "40"), ("null = 0.05", "null = 0.8")];
    changes.into_iter().fold(
        include_str!("../../fixtures/deadlines.toml").into(),
        |text: String, (old, new)| {
            assert!(text.contains(old));
            text.replacen(old, new, 1)
        },
    )
}

/// Ids of three types, names that need quoting, conditions and changes that reach above the entity, a
/// computed due time, and reminders that are values in a list inside a value.
pub const AWKWARD: &str = r#"
title = "<b>odd</b> | names"
[aggregates]
Order = 20
"O'Brien" = 20

[entity.Order]
id = "int"
live = { type = "bool", true = 0.9 }
touched = { type = "timestamp", null = 1.0 }
steps = { type = "Outbox[]", count = [1, 3] }

[entity."O'Brien"]
id = "text"
live = { type = "bool", true = 0.9 }
touched = { type = "timestamp", null = 1.0 }
step = { type = "Outbox", null = 0.2 }

[entity.Outbox]
id = "text"
"the state" = { type = "enum", values = { open = 3, "it's done" = 1 } }
"größe" = { type = "timestamp", range = ["-1d", "3d"] }
plan = "Plan"

[value.Plan]
nudges = { type = "Nudge[]", count = [0, 2] }

[value.Nudge]
at = { type = "timestamp", around = "parent.parent.\"größe\"", range = ["-1d", "-1h"] }
sent_at = { type = "timestamp", null = 1.0 }

[scheduler]
entity = "Outbox"
pending = "\"the state\" = 'open' and parent.live"
due = "\"größe\" + interval '1 hour'"
set = { "the state" = "'it''s done'", "root.touched" = "now()" }
reminders = { list = "plan.nudges", pending = "sent_at is null and root.live", due = "at", set = { sent_at = "now()" } }
"#;

/// A flat entity, with `set` as given.
pub fn timers(set: &str) -> String {
    format!(
        r#"
        aggregates = {{ Timer = 40 }}
        [entity.Timer]
        armed = {{ type = "bool", true = 0.8 }}
        rings = "int"
        at = {{ type = "timestamp", range = ["-1h", "1h"] }}
        [scheduler]
        entity = "Timer"
        pending = "armed"
        due = "at"
        set = {{ {set} }}
        "#
    )
}
