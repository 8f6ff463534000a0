-- The table through which an application asks Oncebook for something, in its own transaction.
CREATE TABLE oncebook_outbox (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  message_id text NOT NULL UNIQUE,
  type text NOT NULL DEFAULT 'entry.requested',
  subject text,
  version bigint,
  data json NOT NULL,
  -- Oncebook fills these.
  state text NOT NULL DEFAULT 'new',
  receipt text,
  result text,
  problem text
);
CREATE INDEX oncebook_outbox_by_state ON oncebook_outbox (state, id);
