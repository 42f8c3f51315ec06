-- document (tuned): A table per aggregate type, with its id, its version and one jsonb value.

CREATE TABLE document_tuned__page (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_tuned__page ADD CONSTRAINT document_tuned__page_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__page ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_tuned__page ALTER COLUMN data SET COMPRESSION lz4;

CREATE FUNCTION "document_tuned__page_all_feedback_author_015006"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((feedback.item ->> 'author') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS page
JOIN LATERAL (SELECT jsonb_array_elements(page.data -> 'feedback') AS item) AS feedback ON TRUE);
END $$;

CREATE INDEX document_tuned__page_all_feedback_author_2e00bb ON document_tuned__page USING gin ((document_tuned__page_all_feedback_author_015006(data))) WITH (fastupdate = off);
