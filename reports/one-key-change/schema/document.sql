-- document: A table per aggregate type, with its id, its version and one jsonb value.

CREATE TABLE document__profile (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document__profile ADD CONSTRAINT document__profile_pkey PRIMARY KEY (id);
