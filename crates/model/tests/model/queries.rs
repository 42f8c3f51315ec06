//! Order, pages and groups, against answers worked out by hand.

use persistbench_model::json::row_to_string;

use crate::support::{World, library};

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (query, expected) in cases {
        assert_eq!(library(&format!("[query]\nq = {{ {query} }}")).table("q").unwrap(), *expected, "{query}");
    }
}

#[test]
fn unknown_is_left_out_as_false_is() {
    check(&[
        ("from = 'Shelf', select = 'id', where = 'floor > 9'", "1"),
        ("from = 'Shelf', select = 'id', where = 'not floor > 9'", "2"),
    ]);
}

#[test]
fn nulls_sort_as_the_largest_and_ids_break_ties() {
    check(&[
        ("from = 'Book', select = 'id', order_by = 'price'", "11; 21; 12; 13"),
        ("from = 'Book', select = 'id', order_by = 'price desc'", "13; 12; 11; 21"),
        ("from = 'Book', select = 'id', order_by = 'price desc nulls last'", "12; 11; 21; 13"),
        ("from = 'Book', select = 'id', order_by = 'price asc nulls first, id desc'", "13; 21; 11; 12"),
        ("from = 'Book', select = 'id', order_by = ['parent.name desc', 'kg']", "21; 12; 13; 11"),
        ("from = 'Shelf', select = 'floor', order_by = 'floor'", "9; 10; null"),
        ("from = 'Shelf', select = 'name', order_by = 'name'", "Zoo; art; Éa"),
    ]);
}

#[test]
fn a_page_has_one_right_answer() {
    check(&[
        ("from = 'Book', select = 'id', limit = 1", "11"),
        ("from = 'Book', select = 'id', limit = 0", ""),
        ("from = 'Book', select = 'id', offset = 3", "21"),
        ("from = 'Book', select = 'id', order_by = 'price', limit = 2, offset = 1", "21; 12"),
        ("from = 'Book', select = 'id', limit = 5, offset = 4", ""),
    ]);
}

#[test]
fn a_page_of_many_rows_is_a_slice_of_the_whole_order() {
    let world = World::generated(
        "aggregates.A = 2000
        entity.A.n = { type = 'int', range = [0, 300], null = 0.005 }
        query.all = { from = 'A', order_by = 'n desc' }
        query.page = { from = 'A', order_by = 'n desc', limit = 20, offset = 7 }",
    );
    let [all, page] = ["all", "page"].map(|name| world.answers(name, &[world.without_parameters()]).unwrap());
    assert_eq!(page[0], all[0][7..27]);
}

#[test]
fn aggregates_skip_nulls() {
    check(&[
        ("from = 'Book', select = ['count(*)', 'count(price)', 'sum(price)', 'sum(kg)']", "4 3 0.40 2.75"),
        ("from = 'Shelf', select = ['min(floor)', 'max(floor)', 'min(name)', 'max(name)']", "9 10 Zoo Éa"),
        ("from = 'Shelf', select = 'sum(id + 9223372036854775800)'", "27670116110564327406"),
        ("from = 'Shelf', select = ['count(floor)', 'sum(floor)'], where = 'id = 3'", "0 null"),
    ]);
}

#[test]
fn aggregates_of_nothing_give_a_row_only_without_groups() {
    check(&[
        ("from = 'Book', select = ['count(*)', 'sum(price)', 'max(id)'], where = 'false'", "0 null null"),
        ("from = 'Book', select = 'count(*)', where = 'false', offset = 1", ""),
        ("from = 'Book', select = 'count(*)', group_by = 'price', where = 'false'", ""),
    ]);
}

#[test]
fn equal_values_and_nulls_each_form_one_group() {
    check(&[
        (
            "from = 'Book', select = ['min(id)', 'count(*)'], group_by = 'price', limit = 9",
            "11 2; 12 1; 13 1",
        ),
        ("from = 'Book', select = 'min(id)', group_by = 'price', order_by = 'count(*)', limit = 2", "12; 13"),
        (
            "from = 'Shelf', select = ['place.room', 'count(*)'], group_by = 'place.room', limit = 9",
            "A 1; null 2",
        ),
        ("from = 'Book', group_by = ['root.id', 'kg > 1'], limit = 9", "1 false; 1 true; 1 null; 2 false"),
    ]);
}

#[test]
fn a_query_ranges_over_every_place() {
    let world = World::generated(
        "aggregates = { A = 2, B = 3 }
        entity.A = { one = 'Part', none = { type = 'Part', null = 1 }, many = { type = 'Part[]', count = 4 } }
        entity.B = { box = 'Box' }
        value.Box = { part = 'Part' }
        entity.Part = {}
        query.q = { from = 'Part', select = 'count(*)' }",
    );
    assert_eq!(world.table("q").unwrap(), "13");
}

#[test]
fn rows_print_whole_or_keyed_as_written() {
    let world = library(
        "[query]
        whole = { from = 'Shelf', where = 'id = 3' }
        keyed = { from = 'Shelf', where = 'id = 2', select = ['floor + 1', 'place'] }",
    );
    let printed = ["whole", "keyed"].map(|name| {
        let rows = world.answers(name, &[world.without_parameters()]).unwrap();
        row_to_string(world.dataset.model(), world.operation(name).as_query().unwrap(), &rows[0][0])
    });
    assert_eq!(
        printed,
        [
            r#"{"id":3,"name":"Éa","floor":null,"open":null,"place":null,"tags":["y"],"books":[]}"#,
            r#"{"floor + 1":10,"place":{"room":null,"keys":[]}}"#,
        ]
    );
}
