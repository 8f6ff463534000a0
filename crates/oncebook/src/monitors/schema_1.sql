-- Not history: when each monitor last ran, up to which position, and how much it found.
CREATE TABLE monitor_run (
  name {text} NOT NULL PRIMARY KEY,
  ran_at {instant} NOT NULL,
  position {int} NOT NULL,
  findings {int} NOT NULL
) {strict};

-- Not history: one row, from which the next pass goes on. data is compressed JSON.
CREATE TABLE checkpoint (
  id {key},
  data {bytes} NOT NULL
) {strict};

-- Not history: the figures as they last stood on each day, in JSON.
CREATE TABLE daily_figures (
  day {date} NOT NULL PRIMARY KEY,
  taken_at {instant} NOT NULL,
  figures {text} NOT NULL
) {strict};
