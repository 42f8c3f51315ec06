-- plain (tuned): Shaped like the classes: one table per entity type wherever it is used, with a foreign key for each type that can own it. Values are inline, and a list of values is a child table.

CREATE TABLE plain_tuned__page (
  id uuid NOT NULL,
  title text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE plain_tuned__section (
  id uuid NOT NULL,
  width bigint NOT NULL,
  page_id uuid NOT NULL,
  "position" integer NOT NULL
);

CREATE TABLE plain_tuned__block (
  id uuid NOT NULL,
  kind text COLLATE "C" NOT NULL,
  section_id uuid NOT NULL,
  "position" integer NOT NULL
);

CREATE TABLE plain_tuned__block_styles (
  block_id uuid NOT NULL,
  "position" integer NOT NULL,
  name text COLLATE "C" NOT NULL,
  amount bigint NOT NULL
);

CREATE TABLE plain_tuned__block_classes (
  block_id uuid NOT NULL,
  "position" integer NOT NULL,
  value text COLLATE "C" NOT NULL
);

CREATE TABLE plain_tuned__block_hidden_on (
  block_id uuid NOT NULL,
  "position" integer NOT NULL,
  value text COLLATE "C" NOT NULL
);

CREATE TABLE plain_tuned__feedback (
  id uuid NOT NULL,
  author uuid NOT NULL,
  written_at timestamptz NOT NULL,
  stars bigint NOT NULL,
  page_id uuid NOT NULL,
  "position" integer NOT NULL
);

ALTER TABLE plain_tuned__page ADD CONSTRAINT plain_tuned__page_pkey PRIMARY KEY (id);

ALTER TABLE plain_tuned__section ADD CONSTRAINT plain_tuned__section_pkey PRIMARY KEY (id);

CREATE INDEX plain_tuned__section_by_page ON plain_tuned__section (page_id);

ALTER TABLE plain_tuned__block ADD CONSTRAINT plain_tuned__block_pkey PRIMARY KEY (id);

CREATE INDEX plain_tuned__block_by_section ON plain_tuned__block (section_id);

ALTER TABLE plain_tuned__block_styles ADD CONSTRAINT plain_tuned__block_styles_pkey PRIMARY KEY (block_id,
  "position");

ALTER TABLE plain_tuned__block_classes ADD CONSTRAINT plain_tuned__block_classes_pkey PRIMARY KEY (block_id,
  "position");

ALTER TABLE plain_tuned__block_hidden_on ADD CONSTRAINT plain_tuned__block_hidden_on_pkey PRIMARY KEY (block_id,
  "position");

ALTER TABLE plain_tuned__feedback ADD CONSTRAINT plain_tuned__feedback_pkey PRIMARY KEY (id);

CREATE INDEX plain_tuned__feedback_by_page ON plain_tuned__feedback (page_id);

ALTER TABLE plain_tuned__section ADD FOREIGN KEY (page_id) REFERENCES plain_tuned__page (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__block ADD FOREIGN KEY (section_id) REFERENCES plain_tuned__section (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__block_styles ADD FOREIGN KEY (block_id) REFERENCES plain_tuned__block (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__block_classes ADD FOREIGN KEY (block_id) REFERENCES plain_tuned__block (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__block_hidden_on ADD FOREIGN KEY (block_id) REFERENCES plain_tuned__block (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__feedback ADD FOREIGN KEY (page_id) REFERENCES plain_tuned__page (id)
  ON DELETE CASCADE;

CREATE INDEX plain_tuned__feedback_author_c74c48
  ON plain_tuned__feedback (author) INCLUDE (written_at, stars);
