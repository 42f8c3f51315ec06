//! Getting a PostgreSQL server and getting rid of it.
