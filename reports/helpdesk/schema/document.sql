-- document (tuned): A table per aggregate type, with its id, its version and one jsonb value.

CREATE TABLE document_tuned__tenant (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_tuned__contact (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_tuned__ticket (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_tuned__tenant ADD CONSTRAINT document_tuned__tenant_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__contact ADD CONSTRAINT document_tuned__contact_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__ticket ADD CONSTRAINT document_tuned__ticket_pkey PRIMARY KEY (id);

CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA public;

ALTER TABLE document_tuned__ticket ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_tuned__ticket ALTER COLUMN data SET COMPRESSION lz4;

CREATE INDEX document_tuned__ticket_subject_271081 ON document_tuned__ticket USING gin ((lower(((data ->> 'subject') COLLATE "C") COLLATE "und-x-icu") COLLATE "C") public.gin_trgm_ops) WITH (fastupdate = off);

CREATE INDEX document_tuned__ticket_tags_037d4e ON document_tuned__ticket USING gin ((data -> 'tags') jsonb_path_ops) WITH (fastupdate = off);

CREATE INDEX document_tuned__ticket_tenant_created_at_id_status_acd245
  ON document_tuned__ticket (((data ->> 'tenant') COLLATE "C"),
    ((data ->> 'created_at') COLLATE "C") DESC, id) WHERE ((data ->> 'status') COLLATE "C") = 'open';

CREATE INDEX document_tuned__ticket_tenant_plan_dfdec8
  ON document_tuned__ticket (((data ->> 'tenant') COLLATE "C"),
    ((data -> 'custom' ->> 'plan') COLLATE "C"));
