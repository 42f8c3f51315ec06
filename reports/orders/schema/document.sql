-- document (tuned): A table per aggregate type, with its id, its version and one jsonb value.

CREATE TABLE document_tuned__order (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_tuned__delivery (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_tuned__user (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_tuned__resource (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_tuned__order ADD CONSTRAINT document_tuned__order_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__delivery ADD CONSTRAINT document_tuned__delivery_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__user ADD CONSTRAINT document_tuned__user_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__resource ADD CONSTRAINT document_tuned__resource_pkey PRIMARY KEY (id);

CREATE FUNCTION "document_tuned__order_all_parcels_barcode_c8ff40"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((parcels.item ->> 'barcode') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS "order"
JOIN LATERAL (SELECT jsonb_array_elements("order".data -> 'parcels') AS item) AS parcels ON TRUE);
END $$;

CREATE INDEX document_tuned__order_all_parcels_barcode_a54798 ON document_tuned__order USING gin ((document_tuned__order_all_parcels_barcode_c8ff40(data))) WITH (fastupdate = off);

CREATE INDEX document_tuned__order_customer_id_placed_at_id_29ef12
  ON document_tuned__order (((data ->> 'customer_id') COLLATE "C"),
    ((data ->> 'placed_at') COLLATE "C") DESC, id);

CREATE INDEX document_tuned__delivery_order_id_9f747a
  ON document_tuned__delivery (((data ->> 'order_id') COLLATE "C"));

CREATE INDEX document_tuned__order_vehicle_id_delivery_date_4980a7
  ON document_tuned__order (((data ->> 'vehicle_id') COLLATE "C"),
    ((data ->> 'delivery_date') COLLATE "C"));

CREATE INDEX document_tuned__user_email_7b1f4d
  ON document_tuned__user ((lower(((data ->> 'email') COLLATE "C") COLLATE "und-x-icu") COLLATE "C"));

CREATE FUNCTION "document_tuned__resource_all_tags_value_ed0b17"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((tags.item #>> '{}') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS resource
JOIN LATERAL (SELECT jsonb_array_elements(resource.data -> 'tags') AS item) AS tags ON TRUE);
END $$;

CREATE INDEX document_tuned__resource_all_tags_value_417daa ON document_tuned__resource USING gin ((document_tuned__resource_all_tags_value_ed0b17(data))) WITH (fastupdate = off);
