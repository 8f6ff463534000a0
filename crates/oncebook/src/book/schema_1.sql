-- One row. Writers lock it, and every commit that adds history moves it.
CREATE TABLE head (
  id {key},
  position {int} NOT NULL,
  hash {bytes} NOT NULL,
  recorded_at {instant} NOT NULL,
  format {int} NOT NULL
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

-- Not history: a refusal has no effect, and expires.
CREATE TABLE refusal (
  caller {text} NOT NULL,
  operation {text} NOT NULL,
  key {text} NOT NULL,
  fingerprint {bytes} NOT NULL,
  request {text} NOT NULL,
  refusal {text} NOT NULL,
  recorded_at {instant} NOT NULL,
  PRIMARY KEY (caller, operation, key)
) {strict};
CREATE INDEX refusal_by_time ON refusal (recorded_at);
