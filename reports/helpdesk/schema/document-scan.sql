-- document-scan (tuned): Documents, read whole and filtered in the client unless they are asked for by id or joined.

CREATE TABLE document_scan__tenant (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_scan__contact (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_scan__ticket (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_scan__tenant ADD CONSTRAINT document_scan__tenant_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__contact ADD CONSTRAINT document_scan__contact_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__ticket ADD CONSTRAINT document_scan__ticket_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__ticket ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_scan__ticket ALTER COLUMN data SET COMPRESSION lz4;
