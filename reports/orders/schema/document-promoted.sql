-- document-promoted (tuned): Documents, with generated columns for what queries filter and sort on, and for summaries of nested data.

CREATE TABLE document_promoted__order (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_promoted__delivery (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_promoted__user (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_promoted__resource (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_promoted__order ADD CONSTRAINT document_promoted__order_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__delivery ADD CONSTRAINT document_promoted__delivery_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__user ADD CONSTRAINT document_promoted__user_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__resource ADD CONSTRAINT document_promoted__resource_pkey PRIMARY KEY (id);

CREATE FUNCTION "document_promoted__order_all_parcels_barcode_3bf85a"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((parcels.item ->> 'barcode') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS "order"
JOIN LATERAL (SELECT jsonb_array_elements("order".data -> 'parcels') AS item) AS parcels ON TRUE);
END $$;

ALTER TABLE document_promoted__order ADD COLUMN all_parcels_barcode_bf4ba6 text[] GENERATED ALWAYS AS (document_promoted__order_all_parcels_barcode_3bf85a(data)) STORED;

CREATE INDEX document_promoted__order_all_parcels_barcode_d7899b ON document_promoted__order USING gin (all_parcels_barcode_bf4ba6) WITH (fastupdate = off);

ALTER TABLE document_promoted__order ADD COLUMN customer_id_a1d746 uuid GENERATED ALWAYS AS (((data ->> 'customer_id') COLLATE "C")::uuid) STORED;

CREATE FUNCTION "document_promoted__order_timestamptz_028b17"(text) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 AS $$
BEGIN
RETURN ($1::timestamptz);
END $$;

ALTER TABLE document_promoted__order ADD COLUMN placed_at_879244 timestamptz GENERATED ALWAYS AS (document_promoted__order_timestamptz_028b17((data ->> 'placed_at') COLLATE "C")) STORED;

CREATE INDEX document_promoted__order_customer_id_placed_at_id_fb312e
  ON document_promoted__order (customer_id_a1d746, placed_at_879244 DESC, id);

ALTER TABLE document_promoted__delivery ADD COLUMN order_id_0c3d79 uuid GENERATED ALWAYS AS (((data ->> 'order_id') COLLATE "C")::uuid) STORED;

CREATE INDEX document_promoted__delivery_order_id_353f3b
  ON document_promoted__delivery (order_id_0c3d79);

ALTER TABLE document_promoted__order ADD COLUMN vehicle_id_2f62ac uuid GENERATED ALWAYS AS (((data ->> 'vehicle_id') COLLATE "C")::uuid) STORED;

CREATE FUNCTION "document_promoted__order_date_1d51ea"(text) RETURNS date
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 AS $$
BEGIN
RETURN ($1::date);
END $$;

ALTER TABLE document_promoted__order ADD COLUMN delivery_date_efdfb8 date GENERATED ALWAYS AS (document_promoted__order_date_1d51ea((data ->> 'delivery_date') COLLATE "C")) STORED;

CREATE INDEX document_promoted__order_vehicle_id_delivery_date_dba685
  ON document_promoted__order (vehicle_id_2f62ac, delivery_date_efdfb8);

ALTER TABLE document_promoted__user ADD COLUMN email_438ac4 text COLLATE "C" GENERATED ALWAYS AS ((data ->> 'email') COLLATE "C") STORED;

CREATE INDEX document_promoted__user_email_a69693
  ON document_promoted__user ((lower(email_438ac4 COLLATE "und-x-icu") COLLATE "C"));

CREATE FUNCTION "document_promoted__resource_all_tags_value_4e53a8"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((tags.item #>> '{}') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS resource
JOIN LATERAL (SELECT jsonb_array_elements(resource.data -> 'tags') AS item) AS tags ON TRUE);
END $$;

ALTER TABLE document_promoted__resource ADD COLUMN all_tags_value_2ab05b text[] GENERATED ALWAYS AS (document_promoted__resource_all_tags_value_4e53a8(data)) STORED;

CREATE INDEX document_promoted__resource_all_tags_value_54ef3d ON document_promoted__resource USING gin (all_tags_value_2ab05b) WITH (fastupdate = off);
