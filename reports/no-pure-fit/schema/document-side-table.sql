-- document-side-table (tuned): Documents, with narrow tables of the nested fields that queries test, which a trigger keeps right.

CREATE TABLE document_side_table__page (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_side_table__page ADD CONSTRAINT document_side_table__page_pkey PRIMARY KEY (id);

ALTER TABLE document_side_table__page ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_side_table__page ALTER COLUMN data SET COMPRESSION lz4;

CREATE TABLE document_side_table__page_feedback_9fbe80 (
  owner uuid NOT NULL,
  author uuid
);

CREATE FUNCTION document_side_table__page_feedback_rows_5d9ba2(uuid, jsonb) RETURNS SETOF document_side_table__page_feedback_9fbe80
LANGUAGE plpgsql IMMUTABLE ROWS 5 AS $$
BEGIN
RETURN QUERY SELECT $1, ((feedback.item ->> 'author') COLLATE "C")::uuid
FROM (SELECT $2 || '{}' AS data OFFSET 0) AS page
JOIN LATERAL (SELECT jsonb_array_elements(page.data -> 'feedback') AS item) AS feedback ON TRUE;
END $$;

INSERT INTO document_side_table__page_feedback_9fbe80 SELECT side.* FROM document_side_table__page, document_side_table__page_feedback_rows_5d9ba2(document_side_table__page.id, document_side_table__page.data) side;

CREATE INDEX document_side_table__page_feedback_by_owner_a757d7 ON document_side_table__page_feedback_9fbe80 (owner);

ALTER TABLE document_side_table__page_feedback_9fbe80 ADD FOREIGN KEY (owner) REFERENCES document_side_table__page ON DELETE CASCADE;

CREATE FUNCTION document_side_table__page_feedback_keep_184119() RETURNS trigger
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
IF TG_OP = 'UPDATE' THEN
  IF ARRAY(SELECT document_side_table__page_feedback_rows_5d9ba2(OLD.id, OLD.data)) = ARRAY(SELECT document_side_table__page_feedback_rows_5d9ba2(NEW.id, NEW.data)) THEN RETURN NULL; END IF;
  DELETE FROM document_side_table__page_feedback_9fbe80 WHERE owner = NEW.id;
END IF;
INSERT INTO document_side_table__page_feedback_9fbe80 SELECT * FROM document_side_table__page_feedback_rows_5d9ba2(NEW.id, NEW.data);
RETURN NULL;
END $$;

CREATE TRIGGER document_side_table__page_feedback_keep_184119 AFTER INSERT OR UPDATE OF data ON document_side_table__page FOR EACH ROW EXECUTE FUNCTION document_side_table__page_feedback_keep_184119();

CREATE INDEX document_side_table__page_feedback_9fbe80_author_cab7d5
  ON document_side_table__page_feedback_9fbe80 (author, owner);
