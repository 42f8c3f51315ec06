-- document-side-table (tuned): Documents, with narrow tables of the nested fields that queries test, which a trigger keeps right.

CREATE TABLE document_side_table__order (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_side_table__delivery (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_side_table__user (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_side_table__resource (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_side_table__order ADD CONSTRAINT document_side_table__order_pkey PRIMARY KEY (id);

ALTER TABLE document_side_table__delivery ADD CONSTRAINT document_side_table__delivery_pkey PRIMARY KEY (id);

ALTER TABLE document_side_table__user ADD CONSTRAINT document_side_table__user_pkey PRIMARY KEY (id);

ALTER TABLE document_side_table__resource ADD CONSTRAINT document_side_table__resource_pkey PRIMARY KEY (id);

CREATE TABLE document_side_table__order_parcels_bf107a (
  owner uuid NOT NULL,
  barcode text COLLATE "C"
);

CREATE FUNCTION document_side_table__order_parcels_rows_c9aedd(uuid, jsonb) RETURNS SETOF document_side_table__order_parcels_bf107a
LANGUAGE plpgsql IMMUTABLE ROWS 5 AS $$
BEGIN
RETURN QUERY SELECT $1, (parcels.item ->> 'barcode') COLLATE "C"
FROM (SELECT $2 || '{}' AS data OFFSET 0) AS "order"
JOIN LATERAL (SELECT jsonb_array_elements("order".data -> 'parcels') AS item) AS parcels ON TRUE;
END $$;

INSERT INTO document_side_table__order_parcels_bf107a SELECT side.* FROM document_side_table__order, document_side_table__order_parcels_rows_c9aedd(document_side_table__order.id, document_side_table__order.data) side;

CREATE INDEX document_side_table__order_parcels_by_owner_de1ba3 ON document_side_table__order_parcels_bf107a (owner);

ALTER TABLE document_side_table__order_parcels_bf107a ADD FOREIGN KEY (owner) REFERENCES document_side_table__order ON DELETE CASCADE;

CREATE FUNCTION document_side_table__order_parcels_keep_5629fd() RETURNS trigger
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
IF TG_OP = 'UPDATE' THEN
  IF ARRAY(SELECT document_side_table__order_parcels_rows_c9aedd(OLD.id, OLD.data)) = ARRAY(SELECT document_side_table__order_parcels_rows_c9aedd(NEW.id, NEW.data)) THEN RETURN NULL; END IF;
  DELETE FROM document_side_table__order_parcels_bf107a WHERE owner = NEW.id;
END IF;
INSERT INTO document_side_table__order_parcels_bf107a SELECT * FROM document_side_table__order_parcels_rows_c9aedd(NEW.id, NEW.data);
RETURN NULL;
END $$;

CREATE TRIGGER document_side_table__order_parcels_keep_5629fd AFTER INSERT OR UPDATE OF data ON document_side_table__order FOR EACH ROW EXECUTE FUNCTION document_side_table__order_parcels_keep_5629fd();

CREATE INDEX document_side_table__order_parcels_bf107a_barcode_aa87a3
  ON document_side_table__order_parcels_bf107a (barcode, owner);

CREATE INDEX document_side_table__order_customer_id_placed_at_id_7b2d2a
  ON document_side_table__order (((data ->> 'customer_id') COLLATE "C"),
    ((data ->> 'placed_at') COLLATE "C") DESC, id);

CREATE INDEX document_side_table__delivery_order_id_f0d44e
  ON document_side_table__delivery (((data ->> 'order_id') COLLATE "C"));

CREATE INDEX document_side_table__order_vehicle_id_delivery_date_ec8449
  ON document_side_table__order (((data ->> 'vehicle_id') COLLATE "C"),
    ((data ->> 'delivery_date') COLLATE "C"));

CREATE INDEX document_side_table__user_email_a019e5
  ON document_side_table__user ((lower(((data ->> 'email') COLLATE "C") COLLATE "und-x-icu") COLLATE "C"));

CREATE TABLE document_side_table__resource_tags_732132 (
  owner uuid NOT NULL,
  value text COLLATE "C"
);

CREATE FUNCTION document_side_table__resource_tags_rows_04db49(uuid, jsonb) RETURNS SETOF document_side_table__resource_tags_732132
LANGUAGE plpgsql IMMUTABLE ROWS 5 AS $$
BEGIN
RETURN QUERY SELECT $1, (tags.item #>> '{}') COLLATE "C"
FROM (SELECT $2 || '{}' AS data OFFSET 0) AS resource
JOIN LATERAL (SELECT jsonb_array_elements(resource.data -> 'tags') AS item) AS tags ON TRUE;
END $$;

INSERT INTO document_side_table__resource_tags_732132 SELECT side.* FROM document_side_table__resource, document_side_table__resource_tags_rows_04db49(document_side_table__resource.id, document_side_table__resource.data) side;

CREATE INDEX document_side_table__resource_tags_by_owner_4126bd ON document_side_table__resource_tags_732132 (owner);

ALTER TABLE document_side_table__resource_tags_732132 ADD FOREIGN KEY (owner) REFERENCES document_side_table__resource ON DELETE CASCADE;

CREATE FUNCTION document_side_table__resource_tags_keep_b2b1f6() RETURNS trigger
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
IF TG_OP = 'UPDATE' THEN
  IF ARRAY(SELECT document_side_table__resource_tags_rows_04db49(OLD.id, OLD.data)) = ARRAY(SELECT document_side_table__resource_tags_rows_04db49(NEW.id, NEW.data)) THEN RETURN NULL; END IF;
  DELETE FROM document_side_table__resource_tags_732132 WHERE owner = NEW.id;
END IF;
INSERT INTO document_side_table__resource_tags_732132 SELECT * FROM document_side_table__resource_tags_rows_04db49(NEW.id, NEW.data);
RETURN NULL;
END $$;

CREATE TRIGGER document_side_table__resource_tags_keep_b2b1f6 AFTER INSERT OR UPDATE OF data ON document_side_table__resource FOR EACH ROW EXECUTE FUNCTION document_side_table__resource_tags_keep_b2b1f6();

CREATE INDEX document_side_table__resource_tags_732132_value_b59d49
  ON document_side_table__resource_tags_732132 (value, owner);
