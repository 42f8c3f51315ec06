-- document: A table per aggregate type, with its id, its version and one jsonb value.

CREATE TABLE document__event (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document__event ADD CONSTRAINT document__event_pkey PRIMARY KEY (id);
