-- plain (tuned): Shaped like the classes: one table per entity type wherever it is used, with a foreign key for each type that can own it. Values are inline, and a list of values is a child table.

CREATE TABLE plain_tuned__order (
  id uuid NOT NULL,
  customer_id uuid NOT NULL,
  placed_at timestamptz NOT NULL,
  status text COLLATE "C" NOT NULL,
  vehicle_id uuid,
  delivery_date date,
  total_amount numeric NOT NULL,
  total_currency text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE plain_tuned__parcel (
  id uuid NOT NULL,
  barcode text COLLATE "C" NOT NULL,
  weight_grams bigint NOT NULL,
  fragile boolean NOT NULL,
  order_id uuid NOT NULL,
  "position" integer NOT NULL
);

CREATE TABLE plain_tuned__delivery (
  id uuid NOT NULL,
  order_id uuid NOT NULL,
  status text COLLATE "C" NOT NULL,
  started_at timestamptz NOT NULL,
  version integer NOT NULL
);

CREATE TABLE plain_tuned__registration (
  id uuid NOT NULL,
  kind text COLLATE "C" NOT NULL,
  at timestamptz NOT NULL,
  note text COLLATE "C",
  delivery_id uuid NOT NULL,
  "position" integer NOT NULL
);

CREATE TABLE plain_tuned__user (
  id uuid NOT NULL,
  email text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  role text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE plain_tuned__resource (
  id uuid NOT NULL,
  name text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE plain_tuned__resource_tags (
  resource_id uuid NOT NULL,
  "position" integer NOT NULL,
  value text COLLATE "C" NOT NULL
);

CREATE TABLE plain_tuned__reservation (
  id uuid NOT NULL,
  user_id uuid NOT NULL,
  starts_at timestamptz NOT NULL,
  ends_at timestamptz NOT NULL,
  resource_id uuid NOT NULL,
  "position" integer NOT NULL
);

ALTER TABLE plain_tuned__order ADD CONSTRAINT plain_tuned__order_pkey PRIMARY KEY (id);

ALTER TABLE plain_tuned__parcel ADD CONSTRAINT plain_tuned__parcel_pkey PRIMARY KEY (id);

CREATE INDEX plain_tuned__parcel_by_order ON plain_tuned__parcel (order_id);

ALTER TABLE plain_tuned__delivery ADD CONSTRAINT plain_tuned__delivery_pkey PRIMARY KEY (id);

ALTER TABLE plain_tuned__registration ADD CONSTRAINT plain_tuned__registration_pkey PRIMARY KEY (id);

CREATE INDEX plain_tuned__registration_by_delivery ON plain_tuned__registration (delivery_id);

ALTER TABLE plain_tuned__user ADD CONSTRAINT plain_tuned__user_pkey PRIMARY KEY (id);

ALTER TABLE plain_tuned__resource ADD CONSTRAINT plain_tuned__resource_pkey PRIMARY KEY (id);

ALTER TABLE plain_tuned__resource_tags ADD CONSTRAINT plain_tuned__resource_tags_pkey PRIMARY KEY (resource_id,
  "position");

ALTER TABLE plain_tuned__reservation ADD CONSTRAINT plain_tuned__reservation_pkey PRIMARY KEY (id);

CREATE INDEX plain_tuned__reservation_by_resource ON plain_tuned__reservation (resource_id);

ALTER TABLE plain_tuned__parcel ADD FOREIGN KEY (order_id) REFERENCES plain_tuned__order (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__registration ADD FOREIGN KEY (delivery_id) REFERENCES plain_tuned__delivery (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__resource_tags ADD FOREIGN KEY (resource_id) REFERENCES plain_tuned__resource (id)
  ON DELETE CASCADE;

ALTER TABLE plain_tuned__reservation ADD FOREIGN KEY (resource_id) REFERENCES plain_tuned__resource (id)
  ON DELETE CASCADE;

CREATE INDEX plain_tuned__parcel_barcode_8f2738 ON plain_tuned__parcel (barcode, order_id);

CREATE INDEX plain_tuned__order_vehicle_id_delivery_date_f5f8c6
  ON plain_tuned__order (vehicle_id, delivery_date);

CREATE INDEX plain_tuned__order_customer_id_placed_at_id_95d9c1
  ON plain_tuned__order (customer_id, placed_at DESC, id);

CREATE INDEX plain_tuned__delivery_order_id_5a5c9b ON plain_tuned__delivery (order_id);

CREATE INDEX plain_tuned__user_email_cae89d
  ON plain_tuned__user ((lower(email COLLATE "und-x-icu") COLLATE "C"));

CREATE INDEX plain_tuned__resource_tags_value_8dbb15
  ON plain_tuned__resource_tags (value, resource_id);
