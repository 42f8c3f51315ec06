-- document-promoted (tuned): Documents, with generated columns for what queries filter and sort on, and for summaries of nested data.

CREATE TABLE document_promoted__page (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_promoted__page ADD CONSTRAINT document_promoted__page_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__page ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_promoted__page ALTER COLUMN data SET COMPRESSION lz4;

CREATE FUNCTION "document_promoted__page_all_feedback_author_d18915"(jsonb) RETURNS uuid[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg(((feedback.item ->> 'author') COLLATE "C")::uuid)
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS page
JOIN LATERAL (SELECT jsonb_array_elements(page.data -> 'feedback') AS item) AS feedback ON TRUE);
END $$;

ALTER TABLE document_promoted__page ADD COLUMN all_feedback_author_bf3f6c uuid[] GENERATED ALWAYS AS (document_promoted__page_all_feedback_author_d18915(data)) STORED;

CREATE INDEX document_promoted__page_all_feedback_author_441f1d ON document_promoted__page USING gin (all_feedback_author_bf3f6c) WITH (fastupdate = off);
