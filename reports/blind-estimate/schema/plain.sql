-- plain: Shaped like the classes: one table per entity type wherever it is used, with a foreign key for each type that can own it. Values are inline, and a list of values is a child table.

CREATE TABLE plain__event (
  id uuid NOT NULL,
  kind text COLLATE "C" NOT NULL,
  amount numeric NOT NULL,
  at timestamptz NOT NULL,
  version integer NOT NULL
);

ALTER TABLE plain__event ADD CONSTRAINT plain__event_pkey PRIMARY KEY (id);
