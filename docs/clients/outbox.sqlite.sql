-- The table through which an application asks Oncebook for something, in its own transaction.
CREATE TABLE oncebook_outbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  message_id TEXT NOT NULL UNIQUE,
  type TEXT NOT NULL DEFAULT 'entry.requested',
  subject TEXT,
  version INTEGER,
  data TEXT NOT NULL,
  -- Oncebook fills these.
  state TEXT NOT NULL DEFAULT 'new',
  receipt TEXT,
  result TEXT,
  problem TEXT
);
CREATE INDEX oncebook_outbox_by_state ON oncebook_outbox (state, id);
