-- suggested (tuned): The private-fields layout, with Ticket.tags as array, Ticket.custom as jsonb.

CREATE TABLE suggested_tuned__tenant (
  id uuid NOT NULL,
  _name text COLLATE "C" NOT NULL,
  _plan text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__contact (
  id uuid NOT NULL,
  _name text COLLATE "C" NOT NULL,
  _email text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__ticket (
  id uuid NOT NULL,
  _tenant uuid NOT NULL,
  _requester uuid NOT NULL,
  "_createdAt" timestamptz NOT NULL,
  _status text COLLATE "C" NOT NULL,
  _subject text COLLATE "C" NOT NULL,
  _tags text[] COLLATE "C" NOT NULL,
  _custom jsonb NOT NULL,
  version integer NOT NULL
);

CREATE TABLE suggested_tuned__ticket_comments (
  ticket_id uuid NOT NULL,
  "position" integer NOT NULL,
  id uuid NOT NULL,
  _author uuid NOT NULL,
  "_writtenAt" timestamptz NOT NULL,
  _internal boolean NOT NULL,
  _body text COLLATE "C" NOT NULL
);

ALTER TABLE suggested_tuned__tenant ADD CONSTRAINT suggested_tuned__tenant_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__contact ADD CONSTRAINT suggested_tuned__contact_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__ticket ADD CONSTRAINT suggested_tuned__ticket_pkey PRIMARY KEY (id);

ALTER TABLE suggested_tuned__ticket_comments ADD CONSTRAINT suggested_tuned__ticket_comments_pkey PRIMARY KEY (ticket_id,
  "position");

ALTER TABLE suggested_tuned__ticket_comments ADD FOREIGN KEY (ticket_id) REFERENCES suggested_tuned__ticket (id)
  ON DELETE CASCADE;

CREATE INDEX suggested_tuned__ticket_tags_cf9026 ON suggested_tuned__ticket USING gin (_tags) WITH (fastupdate = off);

CREATE INDEX suggested_tuned__ticket_tenant_plan_f7bd42
  ON suggested_tuned__ticket (_tenant, ((_custom ->> 'plan') COLLATE "C"));

CREATE INDEX suggested_tuned__ticket_tenant_created_at_id_status_54afd1
  ON suggested_tuned__ticket (_tenant, "_createdAt" DESC, id) WHERE _status = 'open';

CREATE INDEX suggested_tuned__ticket_tenant_subject_c404c3
  ON suggested_tuned__ticket (_tenant, (lower(_subject COLLATE "und-x-icu") COLLATE "C")) INCLUDE (_subject,
    id, _status, "_createdAt");
