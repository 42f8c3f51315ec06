-- private-fields: Shaped like the owner: single objects are flattened into its row, in columns named for private fields, and every list has a table per place, keyed by owner and position.

CREATE TABLE private_fields__event (
  id uuid NOT NULL,
  _kind text COLLATE "C" NOT NULL,
  _amount numeric NOT NULL,
  _at timestamptz NOT NULL,
  version integer NOT NULL
);

ALTER TABLE private_fields__event ADD CONSTRAINT private_fields__event_pkey PRIMARY KEY (id);
