-- document-promoted (tuned): Documents, with generated columns for what queries filter and sort on, and for summaries of nested data.

CREATE TABLE document_promoted__offer (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_promoted__reservation (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_promoted__offer ADD CONSTRAINT document_promoted__offer_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__reservation ADD CONSTRAINT document_promoted__reservation_pkey PRIMARY KEY (id);

ALTER TABLE document_promoted__reservation ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_promoted__reservation ALTER COLUMN data SET COMPRESSION lz4;

ALTER TABLE document_promoted__offer ADD COLUMN accept_deadline_id_7a0c12 uuid GENERATED ALWAYS AS (((data -> 'accept_deadline' ->> 'id') COLLATE "C")::uuid) STORED;

ALTER TABLE document_promoted__offer ADD COLUMN accept_deadline_fulfilled_82bd43 boolean GENERATED ALWAYS AS ((data -> 'accept_deadline' ->> 'fulfilled')::boolean) STORED;

CREATE FUNCTION "document_promoted__reservation_all_deadline_id_eb7e99"(jsonb) RETURNS uuid[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg(((found.item ->> 'id') COLLATE "C")::uuid)
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS reservation
JOIN LATERAL (
  SELECT reservation.data -> 'passenger_names_deadline' AS item
  UNION ALL (SELECT reservation.data -> 'airline_deadline' AS item)
  UNION ALL (
    SELECT payments.item -> 'deadline' AS item
    FROM (SELECT jsonb_array_elements(reservation.data -> 'payments') AS item) AS payments
  )
) AS found ON TRUE
WHERE jsonb_typeof(found.item) = 'object');
END $$;

ALTER TABLE document_promoted__reservation ADD COLUMN all_deadline_id_4df813 uuid[] GENERATED ALWAYS AS (document_promoted__reservation_all_deadline_id_eb7e99(data)) STORED;

CREATE INDEX document_promoted__reservation_all_deadline_id_4789b4 ON document_promoted__reservation USING gin (all_deadline_id_4df813) WITH (fastupdate = off);

ALTER TABLE document_promoted__reservation ADD COLUMN customer_id_0325d7 uuid GENERATED ALWAYS AS (((data ->> 'customer_id') COLLATE "C")::uuid) STORED;

CREATE INDEX document_promoted__reservation_customer_id_dcf0be
  ON document_promoted__reservation (customer_id_0325d7);

CREATE INDEX document_promoted__offer_id_eb111d
  ON document_promoted__offer (accept_deadline_id_7a0c12);

CREATE INDEX document_promoted__offer_fulfilled_3c4023 ON document_promoted__offer (id) WHERE accept_deadline_fulfilled_82bd43 IS NULL;

CREATE FUNCTION "document_promoted__reservation_any_deadline_fulfilled_a96d1c"(jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT count(*) > 0
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS reservation
JOIN LATERAL (
  SELECT reservation.data -> 'passenger_names_deadline' AS item
  UNION ALL (SELECT reservation.data -> 'airline_deadline' AS item)
  UNION ALL (
    SELECT payments.item -> 'deadline' AS item
    FROM (SELECT jsonb_array_elements(reservation.data -> 'payments') AS item) AS payments
  )
) AS found ON TRUE
WHERE (found.item ->> 'fulfilled') IS NULL AND jsonb_typeof(found.item) = 'object');
END $$;

ALTER TABLE document_promoted__reservation ADD COLUMN any_deadline_fulfilled_55a0a1 boolean GENERATED ALWAYS AS (document_promoted__reservation_any_deadline_fulfilled_a96d1c(data)) STORED;

CREATE INDEX document_promoted__reservation_any_deadline_fulfilled_f00262
  ON document_promoted__reservation (id) WHERE any_deadline_fulfilled_55a0a1;

CREATE FUNCTION "document_promoted__offer_timestamptz_eea2a2"(text) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 AS $$
BEGIN
RETURN ($1::timestamptz);
END $$;

ALTER TABLE document_promoted__offer ADD COLUMN accept_deadline_due_at_0c0771 timestamptz GENERATED ALWAYS AS (document_promoted__offer_timestamptz_eea2a2((data -> 'accept_deadline' ->> 'due_at') COLLATE "C")) STORED;

CREATE INDEX document_promoted__offer_due_at_id_fulfilled_c59b7f
  ON document_promoted__offer (accept_deadline_due_at_0c0771, accept_deadline_id_7a0c12) WHERE accept_deadline_fulfilled_82bd43 IS NULL;

CREATE FUNCTION "document_promoted__offer_min_notifications_due_at_76b4e0"(jsonb) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT min(((notifications.item ->> 'due_at') COLLATE "C")::timestamptz)
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS offer
JOIN LATERAL (
  SELECT jsonb_array_elements(offer.data -> 'accept_deadline' -> 'notifications') AS item
) AS notifications ON TRUE
WHERE (offer.data -> 'accept_deadline' ->> 'fulfilled') IS NULL
  AND NOT (notifications.item ->> 'sent')::boolean);
END $$;

ALTER TABLE document_promoted__offer ADD COLUMN min_notifications_due_at_39f32c timestamptz GENERATED ALWAYS AS (document_promoted__offer_min_notifications_due_at_76b4e0(data)) STORED;

CREATE FUNCTION "document_promoted__reservation_min_deadline_due_at_eafbfd"(jsonb) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT min(((found.item ->> 'due_at') COLLATE "C")::timestamptz)
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS reservation
JOIN LATERAL (
  SELECT reservation.data -> 'passenger_names_deadline' AS item
  UNION ALL (SELECT reservation.data -> 'airline_deadline' AS item)
  UNION ALL (
    SELECT payments.item -> 'deadline' AS item
    FROM (SELECT jsonb_array_elements(reservation.data -> 'payments') AS item) AS payments
  )
) AS found ON TRUE
WHERE (found.item ->> 'fulfilled') IS NULL AND jsonb_typeof(found.item) = 'object');
END $$;

ALTER TABLE document_promoted__reservation ADD COLUMN min_deadline_due_at_03aa8d timestamptz GENERATED ALWAYS AS (document_promoted__reservation_min_deadline_due_at_eafbfd(data)) STORED;

CREATE INDEX document_promoted__reservation_min_deadline_due_at_71dd02
  ON document_promoted__reservation (min_deadline_due_at_03aa8d) WHERE min_deadline_due_at_03aa8d IS NOT NULL;

CREATE FUNCTION "document_promoted__reservation_min_notifications_due_at_30178d"(jsonb) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT min(((notifications_2.item ->> 'due_at') COLLATE "C")::timestamptz)
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS reservation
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
WHERE NOT (notifications_2.item ->> 'sent')::boolean AND (found.item ->> 'fulfilled') IS NULL
  AND jsonb_typeof(found.item) = 'object');
END $$;

ALTER TABLE document_promoted__reservation ADD COLUMN min_notifications_due_at_230694 timestamptz GENERATED ALWAYS AS (document_promoted__reservation_min_notifications_due_at_30178d(data)) STORED;

CREATE INDEX document_promoted__reservation_min_notifications_due_at_6b7069
  ON document_promoted__reservation (min_notifications_due_at_230694) WHERE min_notifications_due_at_230694 IS NOT NULL;
