-- suggested (tuned): The private-fields layout, with Page.design as jsonb.

CREATE TABLE suggested_tuned__page (
  id uuid NOT NULL,
  _title text COLLATE "C" NOT NULL,
  _design jsonb NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__page_feedback (
  page_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _author uuid NOT NULL,
  "_writtenAt" timestamptz NOT NULL,
  _stars bigint NOT NULL
);

ALTER TABLE suggested_tuned__page ADD CONSTRAINT suggested_tuned__page_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__page_feedback ADD CONSTRAINT suggested_tuned__page_feedback_pkey PRIMARY KEY (page_id,
  "position");

ALTER TABLE suggested_tuned__page_feedback ADD FOREIGN KEY (page_id) REFERENCES suggested_tuned__page (id)
  ON DELETE CASCADE;

CREATE INDEX suggested_tuned__page_feedback_author_6f044c
  ON suggested_tuned__page_feedback (_author);
