-- document-scan (tuned): Documents, read whole and filtered in the client unless they are asked for by id or joined.

CREATE TABLE document_scan__order (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_scan__delivery (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_scan__user (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_scan__resource (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_scan__order ADD CONSTRAINT document_scan__order_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__delivery ADD CONSTRAINT document_scan__delivery_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__user ADD CONSTRAINT document_scan__user_pkey PRIMARY KEY (id);

ALTER TABLE document_scan__resource ADD CONSTRAINT document_scan__resource_pkey PRIMARY KEY (id);
