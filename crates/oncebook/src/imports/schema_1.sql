-- Every file that was imported or quarantined, with its bytes in Zstandard.
-- reading is a hash of the dates and amounts that were read from them.
CREATE TABLE import_file (
  id {key},
  position {int} NOT NULL,
  source {text} NOT NULL,
  name {text} NOT NULL,
  sha256 {bytes} NOT NULL,
  format {text} NOT NULL,
  parser_version {int} NOT NULL,
  reading {bytes} NOT NULL,
  lines {int} NOT NULL,
  quarantined_because {text},
  content {bytes} NOT NULL
) {strict};
CREATE INDEX import_file_by_hash ON import_file (source, sha256);

-- The lines that a statement added have the ids first_line_id and on.
-- bank_account is the name under which the source first knew the account.
CREATE TABLE statement (
  id {key},
  position {int} NOT NULL,
  import_id {int} NOT NULL,
  source {text} NOT NULL,
  bank_account {text} NOT NULL,
  stated_account {text} NOT NULL,
  currency {text} NOT NULL,
  decimals {int} NOT NULL,
  format {text} NOT NULL,
  number {text},
  opening_on {date},
  opening_amount {int},
  closing_on {date},
  closing_amount {int},
  first_on {date} NOT NULL,
  last_on {date} NOT NULL,
  first_line_id {int} NOT NULL,
  new_lines {int} NOT NULL
) {strict};
CREATE INDEX statement_by_source ON statement (source, id);
CREATE INDEX statement_by_account ON statement (source, stated_account, currency);

-- The amount is in minor units, positive for money in.
CREATE TABLE statement_line (
  id {key},
  position {int} NOT NULL,
  statement_id {int} NOT NULL,
  file_line {int} NOT NULL,
  booked_on {date} NOT NULL,
  value_on {date},
  amount {int} NOT NULL,
  reference {text},
  bank_reference {text},
  counterparty {text},
  counterparty_account {text},
  description {text}
) {strict};
