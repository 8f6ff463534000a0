CREATE TABLE reconciliation (
  id {key},
  position {int} NOT NULL,
  account_id {int} NOT NULL,
  source {text} NOT NULL,
  bank_account {text} NOT NULL,
  UNIQUE (account_id, source, bank_account)
) {strict};

-- A run that changed something.
CREATE TABLE reconciliation_run (
  id {key},
  position {int} NOT NULL,
  reconciliation_id {int} NOT NULL,
  as_of {date} NOT NULL,
  window_days {int} NOT NULL
) {strict};
CREATE INDEX reconciliation_run_by_owner ON reconciliation_run (reconciliation_id, id);

-- The items with one match_id match. On the left item_id is a posting, on the right a statement line.
-- A match lasts until its line is revised or withdrawn. attempt counts the item's earlier matches.
CREATE TABLE match_item (
  id {key},
  position {int} NOT NULL,
  reconciliation_id {int} NOT NULL,
  match_id {int} NOT NULL,
  side {text} NOT NULL,
  item_id {int} NOT NULL,
  attempt {int} NOT NULL,
  rule {text} NOT NULL,
  UNIQUE (reconciliation_id, side, item_id, attempt)
) {strict};
