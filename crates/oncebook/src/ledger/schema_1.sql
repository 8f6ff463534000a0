CREATE TABLE account (
  id {key},
  position {int} NOT NULL,
  name {text} NOT NULL UNIQUE,
  currency {text} NOT NULL,
  decimals {int} NOT NULL,
  no_overdraft {int} NOT NULL
) {strict};

-- The row is also the record of its key, and its own event in the feed.
CREATE TABLE entry (
  position {key},
  scope_id {int} NOT NULL,
  key {text} NOT NULL,
  fingerprint {bytes} NOT NULL,
  actor_id {int} NOT NULL,
  effective_on {date} NOT NULL,
  posted_on {date} NOT NULL,
  recorded_at {instant} NOT NULL,
  reference {text},
  description {text},
  metadata {text},
  UNIQUE (scope_id, key)
) {strict};

-- The id is position * 100000 plus the place in the entry, so no second index is needed.
-- The amount is in minor units, positive for a debit.
CREATE TABLE posting (
  id {key},
  position {int} NOT NULL,
  account_id {int} NOT NULL,
  amount {int} NOT NULL,
  version {int} NOT NULL
) {strict};

-- Which positions a file with keyless rows took, so that a rerun can tell its own rows from
-- another file's that look alike.
CREATE TABLE posted_file (
  id {key},
  position {int} NOT NULL,
  first_position {int} NOT NULL,
  source {text} NOT NULL,
  digest {bytes} NOT NULL,
  allows_overlap {int} NOT NULL
) {strict};
CREATE INDEX posted_file_by_digest ON posted_file (source, digest);

-- Not history: the sum and the count of each account's postings.
CREATE TABLE balance (
  account_id {key},
  amount {int} NOT NULL,
  version {int} NOT NULL
) {strict};

-- Not history: the read index, which can be rebuilt from the journal.
CREATE TABLE index_segment (
  last_position {key},
  first_position {int} NOT NULL,
  records {int} NOT NULL
) {strict};

CREATE TABLE index_block (
  segment {int} NOT NULL,
  last_key {bytes} NOT NULL,
  data {bytes} NOT NULL,
  PRIMARY KEY (segment, last_key)
) {strict};
