//! Data files as people save them, and the messages for those that cannot be used.

use itertools::Itertools;
use persistbench_model::Sizing;

use crate::support::World;

const MODEL: &str = "
aggregates.Order = { file = 'data.jsonl' }
entity.Line = { id = 'int', count = 'int' }
[entity.Order]
id = 'int'
total = { type = 'decimal', optional = true }
state = { type = 'enum', values = ['open', 'done'], optional = true }
at = { type = 'timestamp', optional = true }
note = { type = 'text', optional = true }
extra = { type = 'json', optional = true }
lines = 'Line[]'
";

fn read(data: impl AsRef<[u8]>) -> Result<String, String> {
    let world = World::open(MODEL, data, Sizing::AsWritten)?;
    Ok(world.values(0).iter().map(|value| world.text(0, value)).join("\n"))
}

#[test]
fn values_are_read_exactly() {
    let record = r#"{"at": "2027-01-01T05:30:00+05:30", "id": 9007199254740993, "lines": null,
        "total": "0.1000000000000000000001", "note": "\ud83d\ude00 \"", "extra": {"b": 1e2, "a": [null]}}"#;
    assert_eq!(
        read(record).unwrap(),
        r#"{"id":9007199254740993,"total":0.1000000000000000000001,"state":null,"at":"2027-01-01T00:00:00.000000Z","note":"😀 \"","extra":{"a":[null],"b":100},"lines":[]}"#
    );
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let lines = "{\"id\": 1, \"note\": \"é\"}\n{\"id\": 2}\n";
    let expected = read(lines).unwrap();
    let utf16 = format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for saved in [
        format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n")).into_bytes(),
        lines.trim_end().into(),
        "\n [\n  {\"id\": 1,\n \"note\": \"é\"},\n  {\"id\": 2}\n]\n".into(),
        utf16,
    ] {
        assert_eq!(read(saved).as_ref(), Ok(&expected));
    }
}

#[test]
fn mongoexport_forms_are_read_as_their_scalars() {
    let plain = r#"{"id": 7, "total": 1.50, "at": "1969-12-31T23:59:59Z", "note": "65a1", "lines": [{"id": 1, "count": 2}]}"#;
    for at in [r#""1969-12-31T23:59:59Z""#, r#"{"$numberLong": "-1000"}"#, "-1000"] {
        let exported = r#"{"_id": {"$numberLong": "7"}, "total": {"$numberDecimal": "1.50"}, "at": {"$date": AT},
            "note": {"$oid": "65a1"}, "lines": [{"_id": 1, "count": {"$numberInt": "2"}}]}"#;
        assert_eq!(read(exported.replace("AT", at)).unwrap(), read(plain).unwrap());
    }
    let uuid = read(r#"{"note": {"$binary": {"base64": "c//SZESzTGmQ6OfR38A11A==", "subType": "04"}}}"#);
    assert!(uuid.unwrap().contains("73ffd264-44b3-4c69-90e8-e7d1dfc035d4"));
    for other in [r#"{"note": {"$oid": "a", "b": 1}}"#, r#"{"note": {"oid": "a"}}"#, r#"{"total": {}}"#] {
        assert!(read(other).unwrap_err().contains("found an object"), "{other}");
    }
}

#[test]
fn records_can_be_found_in_a_wrapper_renamed_and_have_their_other_keys_kept() {
    let model =
        MODEL.replace("jsonl' }", "jsonl', at = '/a~1b/c', rename = { n = 'note' }, rest = 'extra' }");
    let record = r#"{"id": 1, "n": "x", "": 2, "extra": 3}"#;
    for records in [format!("[{record}]"), format!(r#"{{"key": {record}}}"#)] {
        let file = format!(r#"{{"c": [{{}}], "a/b": {{"n": 1.5, "c": {records}}}, "z": {{}}}}"#);
        let world = World::open(&model, file, Sizing::AsWritten).unwrap();
        assert_eq!(
            world.values(0).iter().map(|value| world.text(0, value)).join("\n"),
            r#"{"id":1,"total":null,"state":null,"at":null,"note":"x","extra":{"":2,"extra":3},"lines":[]}"#
        );
    }
    let missing = World::open(&model, "{}", Sizing::AsWritten).err().unwrap();
    assert_eq!(missing, "data.jsonl:1: there is no list or object of records at `/a~1b/c`");
}

#[test]
fn a_record_may_be_cut_anywhere_by_the_end_of_a_read() {
    let record = "{\"total\": -1.5e1,\n\"note\": \"é\\u00e9\", \"at\": null}";
    let expected = read(record).unwrap();
    for cut in 0..record.len() {
        assert_eq!(read(" ".repeat((1 << 20) - cut) + record).as_ref(), Ok(&expected), "{cut}");
    }
}

#[test]
fn mistakes_show_their_line_and_what_would_work() {
    let mistakes = [
        "id,total\n1,2.50",
        "{\"id\": 1}\n{\"id\": 2,}",
        "{\"id\": 1},\n{\"id\": 2}",
        "[{\"id\": 1},\n{\"id\": 2}",
        "{\"lines\": [{}, {\"count\": 1\n{\"id\": 2}",
        "{\"id\": 1}\n7",
        "null",
        "{\"orders\": [{\"id\": 1}]}",
        "{\"totl\": 1, \"tax\": 2, \"lines\": [{\"count\": 1, \"sku\": \"a\"}]}",
        "{\"id\": 1}\n\n{\"id\": 1}",
        "{\"lines\": [{\"id\": 1, \"count\": 1}, {\"id\": 1, \"count\": 2}]}",
        "{\"note\": \"a\", \"note\": \"b\"}",
        "[\n{\"lines\": [\n{\"count\": 1},\n{\"id\": 4}\n]}]",
        "{\"lines\": [{\"count\": 1.5}]}",
        "{\"lines\": [null]}",
        "{\"lines\": {\"count\": 1}}",
        "{\"id\": \"A-1\"}",
        "{\"total\": \"1,50\"}",
        "{\"total\": NaN}",
        "{\"total\": 1e999999999}",
        "{\"state\": \"Open\"}",
        "{\"at\": \"01/02/2027\"}",
        "{\"at\": 1798761600}",
        "{\"note\": 7}",
        "{\"note\": \"a\\u0000\"}",
    ];
    let mut messages =
        mistakes.iter().map(|data| format!("{data}\n=> {}", read(data).unwrap_err())).collect_vec();
    messages.push(read(b"{\"id\": 1}\n{\"note\": \"caf\xe9\"}").unwrap_err());
    messages.extend(World::open(MODEL, "{}", Sizing::Total(2)).err());
    messages.extend(World::open(&MODEL.replace("id = 'int'\n", ""), "{\"id\": 1}", Sizing::AsWritten).err());
    insta::assert_snapshot!(messages.join("\n\n"));
}

#[test]
fn another_size_takes_the_first_records_and_no_more_than_the_file_has() {
    let world = World::open(MODEL, "{\"id\": 7}\n{\"id\": 8}\n{\"id\": 9}\n", Sizing::Total(1)).unwrap();
    let mut ids = Vec::new();
    let resized = world.dataset.resized(Sizing::Total(2)).unwrap();
    let scanned = resized.scan_all(
        |batch| batch.values.iter().map(|value| value.id().to_string()).collect_vec(),
        |part| {
            ids.extend(part);
            Ok::<_, persistbench_model::InputError>(())
        },
    );
    scanned.unwrap();
    assert_eq!(ids, ["7", "8"]);
    let too_many = world.dataset.resized(Sizing::Total(4)).err().unwrap().to_string();
    assert!(too_many.contains("it has 3"), "{too_many}");
}
