-- Not history: who gets the feed, and how far each has got. Its id is the position of its first
-- event. terms are JSON, and hold secrets. batch_end is the last position of a batch that failed.
CREATE TABLE subscriber (
  id {key},
  name {text} NOT NULL UNIQUE,
  terms {text} NOT NULL,
  delivered {int} NOT NULL,
  replays {int} NOT NULL,
  failures {int} NOT NULL,
  problem {text},
  retry_at {instant},
  batch_end {int}
) {strict};

-- What the inbox has taken. Its position is that of its first step. sender and data are JSON.
CREATE TABLE message (
  position {key},
  source {text} NOT NULL,
  message_id {text} NOT NULL,
  fingerprint {bytes} NOT NULL,
  kind {text} NOT NULL,
  subject {text},
  version {int},
  sender {text} NOT NULL,
  data {text} NOT NULL,
  UNIQUE (source, message_id)
) {strict};
CREATE INDEX message_by_version ON message (source, subject, version) WHERE version IS NOT NULL;

-- The latest step of a message gives its state. result is the id of what it made, and problem is JSON.
CREATE TABLE message_step (
  position {key},
  message {int} NOT NULL,
  state {text} NOT NULL,
  result {text},
  problem {text}
) {strict};
CREATE INDEX message_step_by_message ON message_step (message, position);
CREATE INDEX message_step_after_first ON message_step (position) WHERE position > message;

-- Not history: the version that each subject has reached.
CREATE TABLE subject_version (
  source {text} NOT NULL,
  subject {text} NOT NULL,
  version {int} NOT NULL,
  PRIMARY KEY (source, subject)
) {strict};

-- Not history: the messages that wait for another, or for a person. awaits is the other's id.
CREATE TABLE open_message (
  message {key},
  state {text} NOT NULL,
  source {text} NOT NULL,
  subject {text},
  version {int},
  awaits {text},
  overdue_at {instant}
) {strict};
CREATE INDEX open_message_by_version ON open_message (source, subject, state, version);
CREATE INDEX open_message_by_awaited ON open_message (source, awaits);
CREATE INDEX open_message_by_time ON open_message (overdue_at);
