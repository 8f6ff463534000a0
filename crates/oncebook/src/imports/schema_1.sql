-- The bytes of the statement or the dataset's file that came at a position: its parts in the order
-- of their ids, each in Zstandard.
CREATE TABLE file_part (
  id {key},
  position {int} NOT NULL,
  content {bytes} NOT NULL
) {strict};
CREATE INDEX file_part_by_file ON file_part (position, id);

-- Every file that a source has received, once. Its position is its id.
-- unpacked_sha256 differs from sha256 only for an archive of one file.
CREATE TABLE import_file (
  position {key},
  source {text} NOT NULL,
  name {text} NOT NULL,
  sha256 {bytes} NOT NULL,
  unpacked_sha256 {bytes} NOT NULL,
  size {int} NOT NULL,
  UNIQUE (source, sha256)
) {strict};

CREATE INDEX import_file_by_content ON import_file (source, unpacked_sha256);

-- A file's latest reading holds. If that has a turn, its statements count, in the order of turns.
-- terms are the options and control totals in JSON, and digest is a hash of all that was read.
CREATE TABLE import_reading (
  id {key},
  position {int} NOT NULL,
  import_id {int} NOT NULL,
  source {text} NOT NULL,
  parser_version {int} NOT NULL,
  terms {text} NOT NULL,
  digest {bytes} NOT NULL,
  turn {int}
) {strict};
CREATE INDEX import_reading_by_import ON import_reading (import_id, id);
CREATE INDEX import_reading_by_source ON import_reading (source, id);

-- bank_account is the name under which the source first knew the account.
-- member is the file within an archive, and ordinal counts the statements of the whole import.
CREATE TABLE statement (
  id {key},
  position {int} NOT NULL,
  reading_id {int} NOT NULL,
  ordinal {int} NOT NULL,
  source {text} NOT NULL,
  member {text},
  bank_account {text} NOT NULL,
  stated_account {text} NOT NULL,
  currency {text} NOT NULL,
  decimals {int} NOT NULL,
  format {text} NOT NULL,
  status {text} NOT NULL,
  is_advice {int} NOT NULL,
  is_correction {int} NOT NULL,
  number {text},
  issued_at {instant},
  opening_on {date},
  opening_amount {int},
  closing_on {date},
  closing_amount {int},
  first_on {date} NOT NULL,
  last_on {date} NOT NULL,
  digest {bytes} NOT NULL
) {strict};
CREATE INDEX statement_by_source ON statement (source, id);

-- A line counts unless it has a row in line_end, or its statement is an advice.
-- The amount is in minor units, positive for money in. details is JSON.
-- A revision names the row that it revises and the first row of its line. If it only moved to
-- another file, same_as is the first row that said the same.
CREATE TABLE statement_line (
  id {key},
  position {int} NOT NULL,
  statement_id {int} NOT NULL,
  file_line {int} NOT NULL,
  booked_on {date} NOT NULL,
  value_on {date},
  amount {int} NOT NULL,
  is_reversal {int} NOT NULL,
  reference {text},
  end_to_end_id {text},
  bank_reference {text},
  counterparty {text},
  counterparty_account {text},
  description {text},
  details {text},
  revises {int},
  first_id {int},
  same_as {int}
) {strict};

-- A statement's lines have the ids of its runs, so they need no index.
CREATE TABLE line_run (
  id {key},
  position {int} NOT NULL,
  statement_id {int} NOT NULL,
  first_line_id {int} NOT NULL,
  lines {int} NOT NULL
) {strict};
CREATE INDEX line_run_by_statement ON line_run (statement_id);

-- Without a successor, the line was withdrawn.
CREATE TABLE line_end (
  id {key},
  position {int} NOT NULL,
  line_id {int} NOT NULL UNIQUE,
  successor_id {int}
) {strict};

-- The entry that a line funds. line_id is the line's first row, and attempt counts its earlier claims.
-- With may_end, the claim ends when that entry is reversed.
CREATE TABLE line_claim (
  id {key},
  position {int} NOT NULL,
  line_id {int} NOT NULL,
  attempt {int} NOT NULL,
  entry {int} NOT NULL,
  may_end {int} NOT NULL,
  UNIQUE (line_id, attempt)
) {strict};

-- Not history: the time and size that each file had when it was fetched.
CREATE TABLE fetched_file (
  source {text} NOT NULL,
  name {text} NOT NULL,
  state {text} NOT NULL,
  PRIMARY KEY (source, name)
) {strict};
