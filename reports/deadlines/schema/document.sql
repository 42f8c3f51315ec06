-- document (tuned): A table per aggregate type, with its id, its version and one jsonb value.

CREATE TABLE document_tuned__offer (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

CREATE TABLE document_tuned__reservation (
  id uuid NOT NULL,
  version integer NOT NULL,
  data jsonb NOT NULL
);

ALTER TABLE document_tuned__offer ADD CONSTRAINT document_tuned__offer_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__reservation ADD CONSTRAINT document_tuned__reservation_pkey PRIMARY KEY (id);

ALTER TABLE document_tuned__reservation ALTER COLUMN data SET STORAGE MAIN;

ALTER TABLE document_tuned__reservation ALTER COLUMN data SET COMPRESSION lz4;

CREATE FUNCTION "document_tuned__reservation_all_deadline_id_d5613c"(jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT array_agg((found.item ->> 'id') COLLATE "C")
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

CREATE INDEX document_tuned__reservation_all_deadline_id_4a03b6 ON document_tuned__reservation USING gin ((document_tuned__reservation_all_deadline_id_d5613c(data))) WITH (fastupdate = off);

CREATE INDEX document_tuned__reservation_customer_id_da8507
  ON document_tuned__reservation (((data ->> 'customer_id') COLLATE "C"));

CREATE INDEX document_tuned__offer_id_6c68c2
  ON document_tuned__offer (((data -> 'accept_deadline' ->> 'id') COLLATE "C"));

CREATE INDEX document_tuned__reservation_fulfilled_532a6d ON document_tuned__reservation (id) WHERE data @? '$ ? (exists(@."passenger_names_deadline" ? (@."fulfilled" == null)) || exists(@."airline_deadline" ? (@."fulfilled" == null)) || exists(@."payments"[*]."deadline" ? (@."fulfilled" == null)))';

CREATE INDEX document_tuned__offer_due_at_id_fulfilled_a6818b
  ON document_tuned__offer (((data -> 'accept_deadline' ->> 'due_at') COLLATE "C"),
    ((data -> 'accept_deadline' ->> 'id') COLLATE "C")) WHERE (data -> 'accept_deadline' ->> 'fulfilled') IS NULL;

CREATE FUNCTION "document_tuned__offer_min_notifications_due_at_46d873"(jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT min((notifications.item ->> 'due_at') COLLATE "C")
FROM (SELECT $1 || '{}' AS data OFFSET 0) AS offer
JOIN LATERAL (
  SELECT jsonb_array_elements(offer.data -> 'accept_deadline' -> 'notifications') AS item
) AS notifications ON TRUE
WHERE (offer.data -> 'accept_deadline' ->> 'fulfilled') IS NULL
  AND NOT (notifications.item ->> 'sent')::boolean);
END $$;

CREATE FUNCTION "document_tuned__reservation_min_deadline_due_at_df58a3"(jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT min((found.item ->> 'due_at') COLLATE "C")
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

CREATE INDEX document_tuned__reservation_min_deadline_due_at_1be499
  ON document_tuned__reservation ((document_tuned__reservation_min_deadline_due_at_df58a3(data) COLLATE "C")) WHERE (document_tuned__reservation_min_deadline_due_at_df58a3(data) COLLATE "C") IS NOT NULL;

CREATE FUNCTION "document_tuned__reservation_min_notifications_due_at_ff0e46"(jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
BEGIN
RETURN (SELECT min((notifications_2.item ->> 'due_at') COLLATE "C")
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

CREATE INDEX document_tuned__reservation_min_notifications_due_at_66404d
  ON document_tuned__reservation ((document_tuned__reservation_min_notifications_due_at_ff0e46(data) COLLATE "C")) WHERE (document_tuned__reservation_min_notifications_due_at_ff0e46(data) COLLATE "C") IS NOT NULL;
