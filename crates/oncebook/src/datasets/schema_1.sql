-- Its position is its id.
CREATE TABLE dataset (
  position {key},
  name {text} NOT NULL UNIQUE
) {strict};

-- The versions of a dataset's parser, in JSON.
CREATE TABLE mapping (
  position {key},
  dataset_id {int} NOT NULL,
  version {int} NOT NULL,
  mapping {text} NOT NULL,
  UNIQUE (dataset_id, version)
) {strict};

-- A file as it was known at one time. Its position is its id, and its bytes came at file_id.
-- stated_at is the day or the instant that was given for known_at, if one was.
CREATE TABLE edition (
  position {key},
  dataset_id {int} NOT NULL,
  file_id {int} NOT NULL,
  name {text} NOT NULL,
  sha256 {bytes} NOT NULL,
  size {int} NOT NULL,
  known_at {instant} NOT NULL,
  stated_at {text}
) {strict};
CREATE INDEX edition_by_content ON edition (dataset_id, size, sha256);

-- An edition's latest reading holds. If that counts, stated is a Roaring bitmap of the observations
-- that its rows say. digest covers those that it added, and puts them under the hash chain.
-- observations is how many the dataset has had by now.
CREATE TABLE edition_reading (
  id {key},
  position {int} NOT NULL,
  edition_id {int} NOT NULL,
  dataset_id {int} NOT NULL,
  mapping_version {int} NOT NULL,
  parser_version {int} NOT NULL,
  terms {text} NOT NULL,
  row_count {int} NOT NULL,
  stated {bytes},
  digest {bytes},
  observations {int} NOT NULL
) {strict};
CREATE INDEX edition_reading_by_edition ON edition_reading (edition_id, id);
CREATE INDEX edition_reading_by_dataset ON edition_reading (dataset_id, id);

-- All parts of a record key but one, as a JSON array. spelled is how a file first wrote them, if otherwise.
CREATE TABLE series (
  id {key},
  position {int} NOT NULL,
  dataset_id {int} NOT NULL,
  key {text} NOT NULL,
  spelled {text},
  UNIQUE (dataset_id, key)
) {strict};

-- The record key is the series and the point. id counts a dataset's revisions, from 0.
-- cells are the values as a JSON array, in the order of the mapping's slots.
CREATE TABLE first_revision (
  series_id {int} NOT NULL,
  point {text} NOT NULL,
  id {int} NOT NULL,
  reading_id {int} NOT NULL,
  file_line {int} NOT NULL,
  cells {text} NOT NULL,
  spelled {text},
  PRIMARY KEY (series_id, point)
) {clustered};

-- They stand apart, or a few corrections would rewrite every page of the first.
CREATE TABLE later_revision (
  series_id {int} NOT NULL,
  point {text} NOT NULL,
  revision {int} NOT NULL CHECK (revision > 1),
  revises {int} NOT NULL,
  id {int} NOT NULL,
  reading_id {int} NOT NULL,
  file_line {int} NOT NULL,
  cells {text} NOT NULL,
  spelled {text},
  PRIMARY KEY (series_id, point, revision)
) {clustered};

CREATE VIEW observation AS
SELECT series_id, point, 1 AS revision, NULL AS revises, id, reading_id, file_line, cells, spelled FROM first_revision
UNION ALL
SELECT series_id, point, revision, revises, id, reading_id, file_line, cells, spelled FROM later_revision;

-- Not history: the observations that are not the latest of their keys. The views need it.
CREATE TABLE superseded (
  dataset_id {int} NOT NULL,
  observation_id {int} NOT NULL,
  PRIMARY KEY (dataset_id, observation_id)
) {clustered};

-- Each time that a derived table was built. recipe is its query, columns and inputs in JSON.
CREATE TABLE derivation (
  position {key},
  name {text} NOT NULL,
  recipe {text} NOT NULL,
  row_count {int} NOT NULL
) {strict};
CREATE INDEX derivation_by_name ON derivation (name, position);

-- Not history: the rows of each derived table, as it was last built.
CREATE TABLE derived_row (
  name {text} NOT NULL,
  ordinal {int} NOT NULL,
  cells {text} NOT NULL,
  PRIMARY KEY (name, ordinal)
) {clustered};

-- Not history: what the background work last tried to build a derived table from.
CREATE TABLE derivation_attempt (
  name {text} NOT NULL PRIMARY KEY,
  occasion {text} NOT NULL
) {strict};
