-- document-promoted (tuned): Documents, with generated columns for what queries filter and sort on, and for summaries of nested data.

CREATE TABLE document_promoted__tenant (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_promoted__contact (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_promoted__ticket (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_promoted__tenant ADD CONSTRAINT document_promoted__tenant_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__contact ADD CONSTRAINT document_promoted__contact_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__ticket ADD CONSTRAINT document_promoted__ticket_pkey PRIMARY KEY (id);

CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA public;

ALTER TABLE document_promoted__ticket ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_promoted__ticket ALTER COLUMN data SET COMPRESSION lz4;

ALTER TABLE document_promoted__ticket ADD COLUMN tenant_ead2e8 uuid GENERATED ALWAYS AS (((data ->> 'tenant') COLLATE "C")::uuid) STORED;

ALTER TABLE document_promoted__ticket ADD COLUMN status_15e745 text COLLATE "C" GENERATED ALWAYS AS ((data ->> 'status') COLLATE "C") STORED;

CREATE FUNCTION "document_promoted__ticket_timestamptz_35f838"(text) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 AS $$
BEGIN
RETURN ($1::timestamptz);
END $$;

ALTER TABLE document_promoted__ticket ADD COLUMN created_at_764f66 timestamptz GENERATED ALWAYS AS (document_promoted__ticket_timestamptz_35f838((data ->> 'created_at') COLLATE "C")) STORED;

ALTER TABLE document_promoted__ticket ADD COLUMN subject_153af8 text COLLATE "C" GENERATED ALWAYS AS ((data ->> 'subject') COLLATE "C") STORED;

CREATE INDEX document_promoted__ticket_subject_b956af ON document_promoted__ticket USING gin ((lower(subject_153af8 COLLATE "und-x-icu") COLLATE "C") public.gin_trgm_ops) WITH (fastupdate = off);

ALTER TABLE document_promoted__ticket ADD COLUMN custom_plan_409b35 text COLLATE "C" GENERATED ALWAYS AS ((data -> 'custom' ->> 'plan') COLLATE "C") STORED;

CREATE FUNCTION "document_promoted__ticket_all_tags_value_0dc226"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((tags.item #>> '{}') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS ticket
JOIN LATERAL (SELECT jsonb_array_elements(ticket.data -> 'tags') AS item) AS tags ON TRUE);
END $$;

ALTER TABLE document_promoted__ticket ADD COLUMN all_tags_value_20edd9 text[] GENERATED ALWAYS AS (document_promoted__ticket_all_tags_value_0dc226(data)) STORED;

CREATE INDEX document_promoted__ticket_all_tags_value_005bf5 ON document_promoted__ticket USING gin (all_tags_value_20edd9) WITH (fastupdate = off);

CREATE INDEX document_promoted__ticket_tenant_created_at_id_status_1e021e
  ON document_promoted__ticket (tenant_ead2e8, created_at_764f66 DESC, id) WHERE status_15e745 = 'open';

CREATE INDEX document_promoted__ticket_tenant_plan_0146a1
  ON document_promoted__ticket (tenant_ead2e8, custom_plan_409b35);
