-- Only a token's SHA-256 is kept. Its terms are JSON: the name, roles and accounts.
CREATE TABLE token (
  position {key},
  sha256 {bytes} NOT NULL UNIQUE,
  terms {text} NOT NULL,
  created_at {instant} NOT NULL
) {strict};
