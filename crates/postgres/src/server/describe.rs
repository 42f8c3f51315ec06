//! A layout's tables as they stand, and the room that they take.

use persistbench_record::{ColumnRecord, DocumentSizes, IndexSize, OwnerRecord, TableRecord};
use persistbench_store::Result;
use sqlx::{AssertSqlSafe, PgConnection};

use super::failure;
use crate::mapping::{Mapping, Table};
use crate::sql::quoted;
use crate::tuning::Structure;

const SAMPLED_DOCUMENTS: f64 = 5000.0;

/// What the catalogue says. `links` are the columns of its foreign keys.
async fn catalogued(
    connection: &mut PgConnection,
    table: &str,
    key: &[&str],
    links: &[&str],
) -> Result<TableRecord> {
    let name = quoted(table);
    let sizes = format!(
        "SELECT (SELECT count(*) FROM {name}), pg_relation_size(oid), \
         coalesce((SELECT pg_total_relation_size(reltoastrelid) WHERE pg_relation_size(reltoastrelid) > 0), 0) \
         FROM pg_class WHERE oid = $1::regclass"
    );
    let (rows, heap, toast): (i64, i64, i64) = sqlx::query_as(AssertSqlSafe(sizes))
        .bind(&name)
        .persistent(false)
        .fetch_one(&mut *connection)
        .await
        .map_err(failure)?;
    let indexes: Vec<(String, i64)> = sqlx::query_as(
        "SELECT relname::text, pg_relation_size(oid) FROM pg_index JOIN pg_class ON oid = indexrelid \
         WHERE indrelid = $1::regclass ORDER BY oid",
    )
    .bind(&name)
    .fetch_all(&mut *connection)
    .await
    .map_err(failure)?;
    let columns: Vec<(String, String)> = sqlx::query_as(
        "SELECT attname::text, replace(format_type(atttypid, NULL), 'timestamp with time zone', 'timestamptz') FROM pg_attribute \
         WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
    )
    .bind(&name)
    .fetch_all(connection)
    .await
    .map_err(failure)?;
    let column = |(name, sql_type): (String, String)| ColumnRecord {
        primary_key: key.contains(&&*name),
        foreign_key: links.contains(&&*name),
        name,
        sql_type,
    };
    Ok(TableRecord {
        name: table.into(),
        columns: columns.into_iter().map(column).collect(),
        owners: vec![],
        rows: rows as u64,
        heap_bytes: heap as u64,
        uncompressed_bytes: None,
        toast_bytes: toast as u64,
        indexes: indexes.into_iter().map(|(name, bytes)| IndexSize { name, bytes: bytes as u64 }).collect(),
        documents: None,
    })
}

pub(super) async fn table(
    connection: &mut PgConnection,
    mapping: &Mapping,
    table: &Table,
) -> Result<TableRecord> {
    let name = |column: &usize| table.columns[*column].name.as_str();
    let links: Vec<_> = table.owners.iter().flat_map(|owner| &owner.columns).map(name).collect();
    let mut record =
        catalogued(connection, &table.name, &table.key.iter().map(name).collect::<Vec<_>>(), &links).await?;
    record.owners = table
        .owners
        .iter()
        .map(|owner| OwnerRecord { table: mapping[owner.table].name.clone(), many: owner.many })
        .collect();
    for column in table.content.documents().iter().filter(|_| record.rows > 0) {
        let sizes = documents(connection, table, name(column), record.rows as i64).await?;
        record.documents =
            record.documents.filter(|largest| largest.mean_bytes >= sizes.mean_bytes).or(Some(sizes));
    }
    Ok(record)
}

pub(super) async fn side_table(connection: &mut PgConnection, side: &Structure) -> Result<TableRecord> {
    let owners = vec![OwnerRecord { table: side.table.clone(), many: true }];
    Ok(TableRecord { owners, ..catalogued(connection, &side.name, &[], &["owner"]).await? })
}

/// Only a superuser may look into a TOAST table, so "out of line" follows PostgreSQL's own rule: the row
/// is still too long after compression, for a quarter of a page or, under STORAGE MAIN, for a whole one.
async fn documents(
    connection: &mut PgConnection,
    table: &Table,
    column: &str,
    rows: i64,
) -> Result<DocumentSizes> {
    let (name, data) = (quoted(&table.name), quoted(column));
    let key = quoted(&table.columns[table.key[0]].name);
    let percent = (100.0 * SAMPLED_DOCUMENTS / rows as f64).min(100.0);
    let sql = format!(
        "SELECT coalesce(avg(whole), 0)::float8, coalesce(avg((stored + 4 < whole)::int), 0)::float8, \
                coalesce(avg((row_bytes > room)::int), 0)::float8 \
         FROM (SELECT pg_column_size({data}) AS stored, pg_column_size({data} #> '{{}}') AS whole, \
                      24 + pg_column_size({key}) + 4 + pg_column_size({data}) AS row_bytes \
               FROM {name} TABLESAMPLE BERNOULLI ({percent}) REPEATABLE (1) OFFSET 0) sizes, \
              (SELECT CASE attstorage WHEN 'm' THEN 8160 ELSE 2032 END AS room \
               FROM pg_attribute WHERE attrelid = $1::regclass AND attname = $2) storage"
    );
    let (mean_bytes, compressed_share, out_of_line_share) = sqlx::query_as(AssertSqlSafe(sql))
        .bind(&name)
        .bind(column)
        .persistent(false)
        .fetch_one(connection)
        .await
        .map_err(failure)?;
    Ok(DocumentSizes { mean_bytes, compressed_share, out_of_line_share })
}
