-- document-scan (tuned): Documents, read whole and filtered in the client unless they are asked for by id or joined.

CREATE TABLE document_scan__offer (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_scan__reservation (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_scan__offer ADD CONSTRAINT document_scan__offer_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__reservation ADD CONSTRAINT document_scan__reservation_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__reservation ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_scan__reservation ALTER COLUMN data SET COMPRESSION lz4;
