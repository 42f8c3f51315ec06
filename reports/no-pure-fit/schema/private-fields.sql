-- private-fields (tuned): Shaped like the owner: single objects are flattened into its row, in columns named for private fields, and every list has a table per place, keyed by owner and position.

CREATE TABLE private_fields_tuned__page (
  id uuid NOT NULL,
  _title text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE private_fields_tuned__page_design_sections (
  page_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _width bigint NOT NULL
);

CREATE TABLE private_fields_tuned__page_design_sections_blocks (
  page_id uuid NOT NULL,
  sections_position integer NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _kind text COLLATE "C" NOT NULL
);

CREATE TABLE private_fields_tuned__page_design_sections_blocks_styles (
  page_id uuid NOT NULL,
  sections_position integer NOT NULL,
  blocks_position integer NOT NULL,
  "position" integer NOT NULL,
  _name text COLLATE "C" NOT NULL,
  _amount bigint NOT NULL
);

CREATE TABLE private_fields_tuned__page_design_sections_blocks_classes (
  page_id uuid NOT NULL,
  sections_position integer NOT NULL,
  blocks_position integer NOT NULL,
  "position" integer NOT NULL,
  value text COLLATE "C" NOT NULL
);

CREATE TABLE private_fields_tuned__page_design_sections_blocks_hidden_on (
  page_id uuid NOT NULL,
  sections_position integer NOT NULL,
  blocks_position integer NOT NULL,
  "position" integer NOT NULL,
  value text COLLATE "C" NOT NULL
);

CREATE TABLE private_fields_tuned__page_feedback (
  page_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _author uuid NOT NULL,
  "_writtenAt" timestamptz NOT NULL,
  _stars bigint NOT NULL
);

ALTER TABLE private_fields_tuned__page ADD CONSTRAINT private_fields_tuned__page_pkey PRIMARY KEY (id);

ALTER TABLE private_fields_tuned__page_design_sections ADD CONSTRAINT private_fields_tuned__page_design_sections_pkey PRIMARY KEY (page_id,
  "position");

ALTER TABLE private_fields_tuned__page_design_sections_blocks ADD CONSTRAINT private_fields_tuned__page_design_sections_blocks_pkey PRIMARY KEY (page_id,
  sections_position, "position");

ALTER TABLE private_fields_tuned__page_design_sections_blocks_styles ADD CONSTRAINT private_fields_tuned__page_design_sections_blocks_styles_pkey PRIMARY KEY (page_id,
  sections_position, blocks_position, "position");

ALTER TABLE private_fields_tuned__page_design_sections_blocks_classes ADD CONSTRAINT private_fields_tuned__page_design_sections_blocks_classes_pkey PRIMARY KEY (page_id,
  sections_position, blocks_position, "position");

ALTER TABLE private_fields_tuned__page_design_sections_blocks_hidden_on ADD CONSTRAINT private_fields_tuned__page_desi_sections_blocks_hidden_on_pkey PRIMARY KEY (page_id,
  sections_position, blocks_position, "position");

ALTER TABLE private_fields_tuned__page_feedback ADD CONSTRAINT private_fields_tuned__page_feedback_pkey PRIMARY KEY (page_id,
  "position");

ALTER TABLE private_fields_tuned__page_design_sections ADD FOREIGN KEY (page_id) REFERENCES private_fields_tuned__page (id)
  ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__page_design_sections_blocks ADD FOREIGN KEY (page_id,
  sections_position) REFERENCES private_fields_tuned__page_design_sections (page_id, "position")
  ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__page_design_sections_blocks_styles ADD FOREIGN KEY (page_id,
  sections_position, blocks_position) REFERENCES private_fields_tuned__page_design_sections_blocks (page_id,
  sections_position, "position") ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__page_design_sections_blocks_classes ADD FOREIGN KEY (page_id,
  sections_position, blocks_position) REFERENCES private_fields_tuned__page_design_sections_blocks (page_id,
  sections_position, "position") ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__page_design_sections_blocks_hidden_on ADD FOREIGN KEY (page_id,
  sections_position, blocks_position) REFERENCES private_fields_tuned__page_design_sections_blocks (page_id,
  sections_position, "position") ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__page_feedback ADD FOREIGN KEY (page_id) REFERENCES private_fields_tuned__page (id)
  ON DELETE CASCADE;

CREATE INDEX private_fields_tuned__page_feedback_author_7b53f7
  ON private_fields_tuned__page_feedback (_author);
