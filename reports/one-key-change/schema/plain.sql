-- plain: Shaped like the classes: one table per entity type wherever it is used, with a foreign key for each type that can own it. Values are inline, and a list of values is a child table.

CREATE TABLE plain__profile (
  id uuid NOT NULL,
  visits bigint NOT NULL,
  version integer NOT NULL
);

CREATE TABLE plain__profile_sections (
  profile_id uuid NOT NULL,
  "position" integer NOT NULL,
  heading text COLLATE "C" NOT NULL,
  body text COLLATE "C" NOT NULL
);

ALTER TABLE plain__profile ADD CONSTRAINT plain__profile_pkey PRIMARY KEY (id);

ALTER TABLE plain__profile_sections ADD CONSTRAINT plain__profile_sections_pkey PRIMARY KEY (profile_id,
  "position");

ALTER TABLE plain__profile_sections ADD FOREIGN KEY (profile_id) REFERENCES plain__profile (id)
  ON DELETE CASCADE;
