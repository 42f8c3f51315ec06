//! Layouts on PostgreSQL: mappings, SQL, loading and plans.
