-- document-scan (tuned): Documents, read whole and filtered in the client unless they are asked for by id or joined.

CREATE TABLE document_scan__page (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_scan__page ADD CONSTRAINT document_scan__page_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__page ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_scan__page ALTER COLUMN data SET COMPRESSION lz4;
