-- One row. Writers lock it, and every commit that adds history moves it.
-- clock_offset is how many microseconds a sandbox runs ahead. repeats counts the duplicates caught.
CREATE TABLE head (
  id {key},
  position {int} NOT NULL,
  hash {bytes} NOT NULL,
  recorded_at {instant} NOT NULL,
  format {int} NOT NULL,
  clock_offset {int} NOT NULL,
  repeats {int} NOT NULL
) {strict};

-- A row per commit, at the last position that the commit took.
CREATE TABLE chain (
  position {key},
  recorded_at {instant} NOT NULL,
  hash {bytes} NOT NULL
) {strict};
CREATE UNIQUE INDEX chain_by_time ON chain (recorded_at);

-- The feed, apart from entries.
CREATE TABLE event (
  position {key},
  kind {text} NOT NULL,
  actor_id {int} NOT NULL,
  recorded_at {instant} NOT NULL,
  data {text} NOT NULL
) {strict};

CREATE TABLE actor (
  id {key},
  position {int} NOT NULL,
  name {text} NOT NULL,
  login {text} NOT NULL,
  authenticated {int} NOT NULL,
  UNIQUE (name, login, authenticated)
) {strict};

-- Keys are unique within a scope.
CREATE TABLE scope (
  id {key},
  position {int} NOT NULL,
  caller {text} NOT NULL,
  operation {text} NOT NULL,
  UNIQUE (caller, operation)
) {strict};

-- The latest row of a name holds.
CREATE TABLE setting (
  id {key},
  position {int} NOT NULL,
  name {text} NOT NULL,
  value {text} NOT NULL
) {strict};

-- The key of each command that had an effect. An entry's row is its own such record.
CREATE TABLE command (
  id {key},
  position {int} NOT NULL,
  scope_id {int} NOT NULL,
  key {text} NOT NULL,
  fingerprint {bytes} NOT NULL,
  request {text} NOT NULL,
  reply {text} NOT NULL,
  reach {text} NOT NULL,
  UNIQUE (scope_id, key)
) {strict};

-- The events that make up the audit log.
CREATE TABLE audit (
  position {key},
  approved_by {text}
) {strict};

-- A step in a lifecycle. The event at its position says who, when and why.
CREATE TABLE transition (
  id {key},
  position {int} NOT NULL,
  kind {text} NOT NULL,
  subject {int} NOT NULL,
  name {text} NOT NULL,
  state {text} NOT NULL
) {strict};
CREATE INDEX transition_by_subject ON transition (kind, subject, id);

-- The token at the position `token` is void from the earliest ends_at that is given for it.
CREATE TABLE token_end (
  position {key},
  token {int} NOT NULL,
  ends_at {instant} NOT NULL
) {strict};
CREATE INDEX token_end_by_token ON token_end (token);

-- Not history: the state in which each subject's transitions end.
CREATE TABLE lifecycle_state (
  kind {text} NOT NULL,
  subject {int} NOT NULL,
  state {text} NOT NULL,
  PRIMARY KEY (kind, subject)
) {strict};
CREATE INDEX lifecycle_state_by_state ON lifecycle_state (kind, state, subject);

-- Not history: the answer to a keyed request that had no effect. A refusal expires.
CREATE TABLE answer (
  caller {text} NOT NULL,
  operation {text} NOT NULL,
  key {text} NOT NULL,
  fingerprint {bytes} NOT NULL,
  request {text} NOT NULL,
  outcome {text} NOT NULL,
  reach {text} NOT NULL,
  expires_at {instant},
  PRIMARY KEY (caller, operation, key)
) {strict};
CREATE INDEX answer_by_time ON answer (expires_at);

-- Not history: which process is doing a background job.
CREATE TABLE lease (
  job {text} NOT NULL PRIMARY KEY,
  holder {text} NOT NULL,
  expires_at {instant} NOT NULL
) {strict};
