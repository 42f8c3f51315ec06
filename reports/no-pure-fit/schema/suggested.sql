-- suggested (tuned): The document layout, with Page.feedback as table.

CREATE TABLE suggested_tuned__page (
  id uuid NOT NULL,
  data jsonb NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__feedback (
  id uuid NOT NULL,
  author uuid NOT NULL,
  written_at timestamptz NOT NULL,
  stars bigint NOT NULL,
  page_id uuid NOT NULL,
  "position" integer NOT NULL
);

ALTER TABLE suggested_tuned__page ADD CONSTRAINT suggested_tuned__page_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__feedback ADD CONSTRAINT suggested_tuned__feedback_pkey PRIMARY KEY (id);

CREATE INDEX suggested_tuned__feedback_by_page ON suggested_tuned__feedback (page_id);

ALTER TABLE suggested_tuned__feedback ADD FOREIGN KEY (page_id) REFERENCES suggested_tuned__page (id)
  ON DELETE CASCADE;

CREATE INDEX suggested_tuned__feedback_author_107c53 ON suggested_tuned__feedback (author);
