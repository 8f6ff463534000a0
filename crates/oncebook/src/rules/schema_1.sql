-- Each change to the book's rules, as the part of a config that it sets. Its id is the version.
CREATE TABLE rule_change (
  id {key},
  position {int} NOT NULL,
  config {text} NOT NULL
) {strict};
