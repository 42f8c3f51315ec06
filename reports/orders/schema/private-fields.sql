-- private-fields (tuned): Shaped like the owner: single objects are flattened into its row, in columns named for private fields, and every list has a table per place, keyed by owner and position.

CREATE TABLE private_fields_tuned__order (
  id uuid NOT NULL,
  "_customerId" uuid NOT NULL,
  "_placedAt" timestamptz NOT NULL,
  _status text COLLATE "C" NOT NULL,
  "_vehicleId" uuid,
  "_deliveryDate" date,
  _total_amount numeric NOT NULL,
  _total_currency text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE private_fields_tuned__order_parcels (
  order_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _barcode text COLLATE "C" NOT NULL,
  "_weightGrams" bigint NOT NULL,
  _fragile boolean NOT NULL
);

CREATE TABLE private_fields_tuned__delivery (
  id uuid NOT NULL,
  "_orderId" uuid NOT NULL,
  _status text COLLATE "C" NOT NULL,
  "_startedAt" timestamptz NOT NULL,
  version integer NOT NULL
);

CREATE TABLE private_fields_tuned__delivery_registrations (
  delivery_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _kind text COLLATE "C" NOT NULL,
  _at timestamptz NOT NULL,
  _note text COLLATE "C"
);

CREATE TABLE private_fields_tuned__user (
  id uuid NOT NULL,
  _email text COLLATE "C" NOT NULL,
  _name text COLLATE "C" NOT NULL,
  _role text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE private_fields_tuned__resource (
  id uuid NOT NULL,
  _name text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE private_fields_tuned__resource_tags (
  resource_id uuid NOT NULL,
  "position" integer NOT NULL,
  value text COLLATE "C" NOT NULL
);

CREATE TABLE private_fields_tuned__resource_reservations (
  resource_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  "_userId" uuid NOT NULL,
  "_startsAt" timestamptz NOT NULL,
  "_endsAt" timestamptz NOT NULL
);

ALTER TABLE private_fields_tuned__order ADD CONSTRAINT private_fields_tuned__order_pkey PRIMARY KEY (id);

ALTER TABLE private_fields_tuned__order_parcels ADD CONSTRAINT private_fields_tuned__order_parcels_pkey PRIMARY KEY (order_id,
  "position");

ALTER TABLE private_fields_tuned__delivery ADD CONSTRAINT private_fields_tuned__delivery_pkey PRIMARY KEY (id);

ALTER TABLE private_fields_tuned__delivery_registrations ADD CONSTRAINT private_fields_tuned__delivery_registrations_pkey PRIMARY KEY (delivery_id,
  "position");

ALTER TABLE private_fields_tuned__user ADD CONSTRAINT private_fields_tuned__user_pkey PRIMARY KEY (id);

ALTER TABLE private_fields_tuned__resource ADD CONSTRAINT private_fields_tuned__resource_pkey PRIMARY KEY (id);

ALTER TABLE private_fields_tuned__resource_tags ADD CONSTRAINT private_fields_tuned__resource_tags_pkey PRIMARY KEY (resource_id,
  "position");

ALTER TABLE private_fields_tuned__resource_reservations ADD CONSTRAINT private_fields_tuned__resource_reservations_pkey PRIMARY KEY (resource_id,
  "position");

ALTER TABLE private_fields_tuned__order_parcels ADD FOREIGN KEY (order_id) REFERENCES private_fields_tuned__order (id)
  ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__delivery_registrations ADD FOREIGN KEY (delivery_id) REFERENCES private_fields_tuned__delivery (id)
  ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__resource_tags ADD FOREIGN KEY (resource_id) REFERENCES private_fields_tuned__resource (id)
  ON DELETE CASCADE;

ALTER TABLE private_fields_tuned__resource_reservations ADD FOREIGN KEY (resource_id) REFERENCES private_fields_tuned__resource (id)
  ON DELETE CASCADE;

CREATE INDEX private_fields_tuned__order_parcels_barcode_73591f
  ON private_fields_tuned__order_parcels (_barcode, order_id);

CREATE INDEX private_fields_tuned__order_vehicle_id_delivery_date_a787de
  ON private_fields_tuned__order ("_vehicleId", "_deliveryDate");

CREATE INDEX private_fields_tuned__order_customer_id_placed_at_id_597bec
  ON private_fields_tuned__order ("_customerId", "_placedAt" DESC, id);

CREATE INDEX private_fields_tuned__delivery_order_id_b564f1
  ON private_fields_tuned__delivery ("_orderId");

CREATE INDEX private_fields_tuned__user_email_04d315
  ON private_fields_tuned__user ((lower(_email COLLATE "und-x-icu") COLLATE "C"));

CREATE INDEX private_fields_tuned__resource_tags_value_6c6670
  ON private_fields_tuned__resource_tags (value, resource_id);
