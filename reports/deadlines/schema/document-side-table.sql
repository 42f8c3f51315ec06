-- document-side-table (tuned): Documents, with narrow tables of the nested fields that queries test, which a trigger keeps right.

CREATE TABLE document_side_table__offer (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_side_table__reservation (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_side_table__offer ADD CONSTRAINT document_side_table__offer_pkey PRIMARY KEY (id);

ALTER TABLE document_side_table__reservation ADD CONSTRAINT document_side_table__reservation_pkey PRIMARY KEY (id);

ALTER TABLE document_side_table__reservation ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_side_table__reservation ALTER COLUMN data SET COMPRESSION lz4;

CREATE TABLE document_side_table__reservation_deadline_459829 (
  owner uuid NOT NULL,
  fulfilled boolean,
  due_at timestamptz,
  id uuid
);

CREATE FUNCTION document_side_table__reservation_deadline_rows_e2eecd(uuid, jsonb) RETURNS SETOF document_side_table__reservation_deadline_459829
LANGUAGE plpgsql IMMUTABLE ROWS 5 AS $$
BEGIN
RETURN QUERY SELECT $1, (found.item ->> 'fulfilled')::boolean,
  ((found.item ->> 'due_at') COLLATE "C")::timestamptz, ((found.item ->> 'id') COLLATE "C")::uuid
FROM (SELECT $2 || '{}' AS data OFFSET 0) AS reservation
JOIN LATERAL (
  SELECT reservation.data -> 'passenger_names_deadline' AS item
  UNION ALL (SELECT reservation.data -> 'airline_deadline' AS item)
  UNION ALL (
    SELECT payments.item -> 'deadline' AS item
    FROM (SELECT jsonb_array_elements(reservation.data -> 'payments') AS item) AS payments
  )
) AS found ON TRUE
WHERE jsonb_typeof(found.item) = 'object';
END $$;

INSERT INTO document_side_table__reservation_deadline_459829 SELECT side.* FROM document_side_table__reservation, document_side_table__reservation_deadline_rows_e2eecd(document_side_table__reservation.id, document_side_table__reservation.data) side;

CREATE INDEX document_side_table__reservation_deadline_by_owner_2157fa ON document_side_table__reservation_deadline_459829 (owner);

ALTER TABLE document_side_table__reservation_deadline_459829 ADD FOREIGN KEY (owner) REFERENCES document_side_table__reservation ON DELETE CASCADE;

CREATE FUNCTION document_side_table__reservation_deadline_keep_a6959d() RETURNS trigger
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
IF TG_OP = 'UPDATE' THEN
  IF ARRAY(SELECT document_side_table__reservation_deadline_rows_e2eecd(OLD.id, OLD.data)) = ARRAY(SELECT document_side_table__reservation_deadline_rows_e2eecd(NEW.id, NEW.data)) THEN RETURN NULL; END IF;
  DELETE FROM document_side_table__reservation_deadline_459829 WHERE owner = NEW.id;
END IF;
INSERT INTO document_side_table__reservation_deadline_459829 SELECT * FROM document_side_table__reservation_deadline_rows_e2eecd(NEW.id, NEW.data);
RETURN NULL;
END $$;

CREATE TRIGGER document_side_table__reservation_deadline_keep_a6959d AFTER INSERT OR UPDATE OF data ON document_side_table__reservation FOR EACH ROW EXECUTE FUNCTION document_side_table__reservation_deadline_keep_a6959d();

CREATE INDEX document_side_table__reservation_customer_id_ac5619
  ON document_side_table__reservation (((data ->> 'customer_id') COLLATE "C"));

CREATE INDEX document_side_table__offer_id_e87fdd
  ON document_side_table__offer (((data -> 'accept_deadline' ->> 'id') COLLATE "C"));

CREATE INDEX document_side_table__reservation_deadline_459829_id_5d0f13
  ON document_side_table__reservation_deadline_459829 (id, owner);

CREATE INDEX document_side_table__reservation_deadline_459829_fulfil_1c8def
  ON document_side_table__reservation_deadline_459829 (owner) WHERE fulfilled IS NULL;

CREATE INDEX document_side_table__offer_due_at_id_fulfilled_b51a63
  ON document_side_table__offer (((data -> 'accept_deadline' ->> 'due_at') COLLATE "C"),
    ((data -> 'accept_deadline' ->> 'id') COLLATE "C")) WHERE (data -> 'accept_deadline' ->> 'fulfilled') IS NULL;

CREATE INDEX document_side_table__reservation_deadline_459829_fulfil_ad4026
  ON document_side_table__reservation_deadline_459829 (due_at, owner) WHERE fulfilled IS NULL;

CREATE TABLE document_side_table__reservation_notifications_de3d48 (
  owner uuid NOT NULL,
  fulfilled boolean,
  sent boolean,
  due_at timestamptz
);

CREATE FUNCTION document_side_table__reservation_notifications_rows_8b6221(uuid, jsonb) RETURNS SETOF document_side_table__reservation_notifications_de3d48
LANGUAGE plpgsql IMMUTABLE ROWS 5 AS $$
BEGIN
RETURN QUERY SELECT $1, (found.item ->> 'fulfilled')::boolean, (notifications_2.item ->> 'sent')::boolean,
  ((notifications_2.item ->> 'due_at') COLLATE "C")::timestamptz
FROM (SELECT $2 || '{}' AS data OFFSET 0) AS reservation
JOIN LATERAL (
  SELECT reservation.data -> 'passenger_names_deadline' AS item
  UNION ALL (SELECT reservation.data -> 'airline_deadline' AS item)
  UNION ALL (
    SELECT payments.item -> 'deadline' AS item
    FROM (SELECT jsonb_array_elements(reservation.data -> 'payments') AS item) AS payments
  )
) AS found ON TRUE
JOIN LATERAL (SELECT jsonb_array_elements(found.item -> 'notifications') AS item) AS notifications_2
  ON TRUE
WHERE jsonb_typeof(found.item) = 'object';
END $$;

INSERT INTO document_side_table__reservation_notifications_de3d48 SELECT side.* FROM document_side_table__reservation, document_side_table__reservation_notifications_rows_8b6221(document_side_table__reservation.id, document_side_table__reservation.data) side;

CREATE INDEX document_side_table__reservation_notifications_by_owner_495514 ON document_side_table__reservation_notifications_de3d48 (owner);

ALTER TABLE document_side_table__reservation_notifications_de3d48 ADD FOREIGN KEY (owner) REFERENCES document_side_table__reservation ON DELETE CASCADE;

CREATE FUNCTION document_side_table__reservation_notifications_keep_6173e5() RETURNS trigger
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
IF TG_OP = 'UPDATE' THEN
  IF ARRAY(SELECT document_side_table__reservation_notifications_rows_8b6221(OLD.id, OLD.data)) = ARRAY(SELECT document_side_table__reservation_notifications_rows_8b6221(NEW.id, NEW.data)) THEN RETURN NULL; END IF;
  DELETE FROM document_side_table__reservation_notifications_de3d48 WHERE owner = NEW.id;
END IF;
INSERT INTO document_side_table__reservation_notifications_de3d48 SELECT * FROM document_side_table__reservation_notifications_rows_8b6221(NEW.id, NEW.data);
RETURN NULL;
END $$;

CREATE TRIGGER document_side_table__reservation_notifications_keep_6173e5 AFTER INSERT OR UPDATE OF data ON document_side_table__reservation FOR EACH ROW EXECUTE FUNCTION document_side_table__reservation_notifications_keep_6173e5();

CREATE INDEX document_side_table__reservation_notifications_de3d48_f_cc577c
  ON document_side_table__reservation_notifications_de3d48 (due_at, owner) WHERE fulfilled IS NULL
  AND sent = FALSE;
