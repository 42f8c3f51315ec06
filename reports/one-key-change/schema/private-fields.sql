-- private-fields: Shaped like the owner: single objects are flattened into its row, in columns named for private fields, and every list has a table per place, keyed by owner and position.

CREATE TABLE private_fields__profile (
  id uuid NOT NULL,
  _visits bigint NOT NULL,
  version integer NOT NULL
);

CREATE TABLE private_fields__profile_sections (
  profile_id uuid NOT NULL,
  "position" integer NOT NULL,
  _heading text COLLATE "C" NOT NULL,
  _body text COLLATE "C" NOT NULL
);

ALTER TABLE private_fields__profile ADD CONSTRAINT private_fields__profile_pkey PRIMARY KEY (id);

ALTER TABLE private_fields__profile_sections ADD CONSTRAINT private_fields__profile_sections_pkey PRIMARY KEY (profile_id,
  "position");

ALTER TABLE private_fields__profile_sections ADD FOREIGN KEY (profile_id) REFERENCES private_fields__profile (id)
  ON DELETE CASCADE;
