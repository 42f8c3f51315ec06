//! What of the data reaches a scenario.

use serde_json::json;

use crate::support::{field, lines, scenario_of, try_infer, try_keep};

#[test]
fn personal_values_and_keys_stay_out_however_often_they_repeat() {
    const PEOPLE: [&str; 4] = ["Qzada", "Qzgrace", "Qzalan", "Qzedsger"];
    for records in [1, 3, 400] {
        let data = lines(records, |n| {
            let (person, lower) = (PEOPLE[n % 4], PEOPLE[n % 4].to_lowercase());
            json!({
                "id": 7_654_321 + n, "winner": person, "x": format!("{person} Qzlast"), "assignedTo": lower,
                "y": format!("{lower}@qz.example"), "z": format!("{lower}.qzlast"), "workspace": "qzcorp",
                "phone": format!("+48 7654 32{}", n % 2), "code": format!("qz7654{}", n % 2), "status": format!("qz {n} says"),
                "salary": 76_543 + n, "balance": -7654.32, "born": "1976-05-04", "lat": 51.765_432_101, "tags": [person],
                "by_email": {format!("{lower}@qz.example"): 1}, "by_number": {"7654321": {"seen": true}},
                "by_uuid": {"76543210-e89b-12d3-a456-426614174000": "qz"}, "by_token": {"cus_qz9s6X4k2N": true},
                "by_name": {format!("{person} Qzlast"): [1]}, "by_host": {format!("{lower}.example"): {"up": true}},
                "by_day": {"1976-05-04": 2}, "by_url": {"https://qz.example": 1},
                format!("{lower}@qz.example"): true,
            })
        });
        for scenario in [scenario_of(&data), try_keep(&data).unwrap().0] {
            for secret in ["qz", "7654", "7_654", "76_543", "05-04"] {
                assert!(!scenario.to_lowercase().contains(secret), "{secret} in\n{scenario}");
            }
        }
    }
}

#[test]
fn keys_that_few_records_have_stay_out() {
    let word =
        |n: usize| format!("qz{}{}", char::from(b'a' + (n % 26) as u8), char::from(b'a' + (n / 26) as u8));
    let data = lines(100, |n| {
        json!({"id": n, word(n): 1, "scores": {word(n): n}, "mixed": {"kind": "a", word(n): [n]},
            "few": {word(n % 4): 1}, "once": (n == 0).then(|| json!({"qzada": 1}))})
    });
    assert!(!scenario_of(&data).contains("qz"), "{}", scenario_of(&data));
}

#[test]
fn an_enum_keeps_and_lists_the_labels_that_many_records_share() {
    let data = lines(100, |n| {
        json!({"status": if n == 0 { "secret" } else { ["In Progress", "Done", "Done"][n % 3] }, "size": (["s", "xl"][n % 2]),
            "often_in_one": if n < 2 { vec![["aa", "bb"][n]; 50] } else { vec![] }})
    });
    let inferred = try_infer(&data).unwrap();
    let listed = [("Data.status", ["Done", "In Progress"]), ("Data.size", ["s", "xl"])];
    assert_eq!(
        inferred.labels,
        listed.map(|(field, labels)| (field.into(), labels.map(String::from).into()))
    );
    let weights = field(&inferred.scenario, "status")["values"].to_string();
    assert_eq!(weights, r#"{ Done = 66, "In Progress" = 33, rare = 1 }"#);
    assert!(!try_keep(&data).unwrap().0.contains("secret"));
}

#[test]
fn ranges_are_rounded_outwards() {
    let data = lines(200, |n| {
        json!({"few": 1234 + n % 2, "many": 12_345 + n * 100, "below": -0.037, "born": "1976-05-04",
            "at": format!("2024-03-09T10:{:02}:{:02}Z", n / 60, n % 60)})
    });
    let scenario = scenario_of(data);
    assert_eq!(
        ["few", "many", "below", "born", "at"].map(|name| field(&scenario, name)["range"].to_string()),
        [
            "[1000, 2000]",
            "[12000, 33000]",
            "[-0.04, -0.03]",
            r#"["1976-01-01", "1977-01-01"]"#,
            r#"["2024-03-01", "2024-04-01"]"#
        ]
    );
}
