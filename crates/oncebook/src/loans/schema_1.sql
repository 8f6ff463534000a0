-- A borrower's loans in one currency share debtor_id, the id of the first. The keys are the names'
-- letters and digits. terms are JSON, with the waterfall as it was, and amounts in minor units.
CREATE TABLE loan (
  id {key},
  position {int} NOT NULL,
  name {text} NOT NULL UNIQUE,
  name_key {text} NOT NULL,
  borrower {text},
  borrower_key {text},
  debtor_id {int} NOT NULL,
  currency {text} NOT NULL,
  decimals {int} NOT NULL,
  takes_receipts_from {date} NOT NULL,
  account {text} NOT NULL,
  product {text},
  terms {text} NOT NULL
) {strict};
CREATE INDEX loan_by_debtor ON loan (debtor_id);
CREATE INDEX loan_by_name_key ON loan (name_key);
CREATE INDEX loan_by_borrower_key ON loan (borrower_key) WHERE borrower_key IS NOT NULL;

-- As it came, with the loan or the borrower that it named. The last three columns say where it
-- went, unless it has a step.
CREATE TABLE receipt (
  id {key},
  position {int} NOT NULL,
  key {text} NOT NULL UNIQUE,
  account_id {int} NOT NULL,
  received_on {date} NOT NULL,
  amount {int} NOT NULL,
  loan {text},
  borrower {text},
  reference {text},
  line_id {int},
  debtor_id {int},
  loan_id {int},
  entry {int}
) {strict};
CREATE INDEX receipt_by_debtor ON receipt (debtor_id);
CREATE INDEX recorded_receipt_by_day ON receipt (received_on) WHERE line_id IS NULL;
CREATE INDEX line_receipt_by_day ON receipt (received_on) WHERE line_id IS NOT NULL;
CREATE INDEX receipt_by_reference ON receipt (reference) WHERE reference IS NOT NULL;

-- A receipt's latest step holds. standing is counted, doubted, or twin: the same money as twin_id.
CREATE TABLE receipt_step (
  id {key},
  position {int} NOT NULL,
  receipt_id {int} NOT NULL,
  standing {text} NOT NULL,
  effective_on {date} NOT NULL,
  debtor_id {int},
  loan_id {int},
  booked_to {text},
  twin_id {int},
  returned_on {date},
  return_fee {int},
  return_line {int},
  entry {int}
) {strict};
CREATE INDEX receipt_step_by_receipt ON receipt_step (receipt_id, id);
CREATE INDEX receipt_step_by_debtor ON receipt_step (debtor_id);
CREATE INDEX receipt_step_by_twin ON receipt_step (twin_id) WHERE twin_id IS NOT NULL;
CREATE INDEX receipt_step_by_line ON receipt_step (return_line) WHERE return_line IS NOT NULL;

-- A return that came before its receipt. Its fee is a decimal, since no currency was known.
CREATE TABLE early_return (
  position {key},
  key {text} NOT NULL UNIQUE,
  returned_on {date} NOT NULL,
  fee {text}
) {strict};

-- What an entry has corrected in one loan. Amounts are positive for a debit.
CREATE TABLE loan_adjustment (
  id {key},
  position {int} NOT NULL,
  loan_id {int} NOT NULL,
  entry {int} NOT NULL,
  effective_on {date} NOT NULL,
  corrects {text} NOT NULL,
  receipt_id {int},
  because {text} NOT NULL,
  principal {int} NOT NULL,
  interest {int} NOT NULL,
  fees {int} NOT NULL,
  escrow {int} NOT NULL,
  held {int} NOT NULL,
  credit {int} NOT NULL
) {strict};
CREATE INDEX loan_adjustment_by_loan ON loan_adjustment (loan_id);

-- Not history: the day through which the ledger has a debtor's interest and fees.
CREATE TABLE debtor_mark (
  debtor_id {key},
  posted_through {date} NOT NULL,
  accrues {int} NOT NULL
) {strict};
CREATE INDEX debtor_mark_by_day ON debtor_mark (posted_through, debtor_id) WHERE accrues = 1;

-- Not history: the position up to which a source's lines have been collected, and by which rules.
CREATE TABLE collection_cursor (
  source {text} NOT NULL PRIMARY KEY,
  seen {int} NOT NULL,
  rules_version {int} NOT NULL,
  last_loan {int} NOT NULL
) {strict};
