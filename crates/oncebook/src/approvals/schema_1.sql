-- What one person asks a second to approve. Request, effect and proposer are JSON.
CREATE TABLE proposal (
  position {key},
  operation {text} NOT NULL,
  request {text} NOT NULL,
  effect {text} NOT NULL,
  digest {text} NOT NULL,
  proposer {text} NOT NULL
) {strict};
CREATE INDEX proposal_by_digest ON proposal (digest);
