-- suggested (tuned): The document layout, with Ticket.comments as jsonb.

CREATE TABLE suggested_tuned__tenant (
  id uuid NOT NULL,
  data jsonb NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__contact (
  id uuid NOT NULL,
  data jsonb NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__ticket (
  id uuid NOT NULL,
  data jsonb NOT NULL,
  comments jsonb NOT NULL,
  version integer NOT NULL
);

ALTER TABLE suggested_tuned__tenant ADD CONSTRAINT suggested_tuned__tenant_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__contact ADD CONSTRAINT suggested_tuned__contact_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__ticket ADD CONSTRAINT suggested_tuned__ticket_pkey PRIMARY KEY (id);

CREATE INDEX suggested_tuned__ticket_tenant_created_at_id_status_16bed5
  ON suggested_tuned__ticket (((data ->> 'tenant') COLLATE "C"),
    ((data ->> 'created_at') COLLATE "C") DESC, id) WHERE ((data ->> 'status') COLLATE "C") = 'open';

CREATE INDEX suggested_tuned__ticket_tenant_plan_04aafd
  ON suggested_tuned__ticket (((data ->> 'tenant') COLLATE "C"),
    ((data -> 'custom' ->> 'plan') COLLATE "C"));

CREATE INDEX suggested_tuned__ticket_tenant_created_at_id_c7e584
  ON suggested_tuned__ticket (((data ->> 'tenant') COLLATE "C"),
    ((data ->> 'created_at') COLLATE "C") DESC, id);
