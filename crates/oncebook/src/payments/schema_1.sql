-- terms are JSON, with the bank's rules as they were. A reversal has no payments, and names the one that it takes back.
CREATE TABLE payment_run (
  id {key},
  position {int} NOT NULL,
  name {text} NOT NULL UNIQUE,
  bank {text} NOT NULL,
  currency {text} NOT NULL,
  decimals {int} NOT NULL,
  payments {int} NOT NULL,
  total {int} NOT NULL,
  digest {text} NOT NULL,
  terms {text} NOT NULL,
  reverses {int}
) {strict};
CREATE INDEX payment_run_by_reversed ON payment_run (reverses) WHERE reverses IS NOT NULL;

-- reference_key is the reference in small letters, and attempt counts its earlier payments. payee is JSON.
CREATE TABLE payment (
  id {key},
  position {int} NOT NULL,
  run_id {int} NOT NULL,
  reference_key {text} NOT NULL,
  attempt {int} NOT NULL,
  reference {text} NOT NULL,
  amount {int} NOT NULL,
  identity {text} NOT NULL,
  payee {text} NOT NULL,
  reissues {int},
  UNIQUE (reference_key, attempt)
) {strict};
CREATE INDEX payment_by_run ON payment (run_id, id);
CREATE INDEX payment_by_payee ON payment (identity, id);

-- The one file of a run, whose bytes are in file_part at this position. Traces are NACHA's.
CREATE TABLE payment_file (
  position {key},
  run_id {int} NOT NULL UNIQUE,
  bank {text} NOT NULL,
  created_on {date} NOT NULL,
  execute_on {date} NOT NULL,
  first_trace {int} NOT NULL,
  last_trace {int} NOT NULL,
  sha256 {text} NOT NULL
) {strict};
CREATE INDEX payment_file_by_bank ON payment_file (bank, execute_on);

-- Something that has become known of a payment. standing packs all that is known after it, and the
-- event at its position has the evidence.
CREATE TABLE payment_step (
  position {key},
  payment_id {int} NOT NULL,
  fact {text} NOT NULL,
  standing {int} NOT NULL
) {strict};
CREATE INDEX payment_step_by_payment ON payment_step (payment_id, position);

-- Not history: the sending of each approved run, and when it is next looked at.
CREATE TABLE dispatch (
  run_id {key},
  in_flight {int} NOT NULL,
  sends {int} NOT NULL,
  must_send {int} NOT NULL,
  failures {int} NOT NULL,
  problem {text},
  due_at {instant}
) {strict};
CREATE INDEX dispatch_by_time ON dispatch (due_at) WHERE due_at IS NOT NULL;

-- Not history: the payments whose money a statement has yet to show coming back.
CREATE TABLE awaited_credit (
  payment_id {key},
  bank {text} NOT NULL
) {strict};

-- Not history: statement lines that a later answer may explain.
CREATE TABLE open_line (
  line_id {key},
  bank {text} NOT NULL
) {strict};

-- Not history: the position up to which each bank's answers have been applied.
CREATE TABLE bank_cursor (
  bank {text} NOT NULL PRIMARY KEY,
  seen {int} NOT NULL,
  last_step {int} NOT NULL
) {strict};
