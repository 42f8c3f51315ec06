-- proposal (tuned): The plain layout, with Ticket.tags as array, Ticket.custom as jsonb.

CREATE TABLE proposal_tuned__tenant (
  id uuid NOT NULL,
  name text COLLATE "C" NOT NULL,
  plan text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE proposal_tuned__contact (
  id uuid NOT NULL,
  name text COLLATE "C" NOT NULL,
  email text COLLATE "C" NOT NULL,
  version integer NOT NULL
);

CREATE TABLE proposal_tuned__ticket (
  id uuid NOT NULL,
  tenant uuid NOT NULL,
  requester uuid NOT NULL,
  created_at timestamptz NOT NULL,
  status text COLLATE "C" NOT NULL,
  subject text COLLATE "C" NOT NULL,
  tags text[] COLLATE "C" NOT NULL,
  custom jsonb NOT NULL,
  version integer NOT NULL
);

CREATE TABLE proposal_tuned__comment (
  id uuid NOT NULL,
  author uuid NOT NULL,
  written_at timestamptz NOT NULL,
  internal boolean NOT NULL,
  body text COLLATE "C" NOT NULL,
  ticket_id uuid NOT NULL,
  "position" integer NOT NULL
);

ALTER TABLE proposal_tuned__tenant ADD CONSTRAINT proposal_tuned__tenant_pkey PRIMARY KEY (id);

ALTER TABLE proposal_tuned__contact ADD CONSTRAINT proposal_tuned__contact_pkey PRIMARY KEY (id);

ALTER TABLE proposal_tuned__ticket ADD CONSTRAINT proposal_tuned__ticket_pkey PRIMARY KEY (id);

ALTER TABLE proposal_tuned__comment ADD CONSTRAINT proposal_tuned__comment_pkey PRIMARY KEY (id);

CREATE INDEX proposal_tuned__comment_by_ticket ON proposal_tuned__comment (ticket_id);

ALTER TABLE proposal_tuned__comment ADD FOREIGN KEY (ticket_id) REFERENCES proposal_tuned__ticket (id)
  ON DELETE CASCADE;

CREATE INDEX proposal_tuned__ticket_tags_da81a3 ON proposal_tuned__ticket USING gin (tags) WITH (fastupdate = off);

CREATE INDEX proposal_tuned__ticket_tenant_plan_7a46fa
  ON proposal_tuned__ticket (tenant, ((custom ->> 'plan') COLLATE "C"));

CREATE INDEX proposal_tuned__ticket_tenant_created_at_id_status_7b4189
  ON proposal_tuned__ticket (tenant, created_at DESC, id) WHERE status = 'open';

CREATE INDEX proposal_tuned__ticket_tenant_subject_e6a1d1
  ON proposal_tuned__ticket (tenant, (lower(subject COLLATE "und-x-icu") COLLATE "C")) INCLUDE (subject,
    id, status, created_at);
