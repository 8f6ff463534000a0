-- Its position is its id. It keeps the definition that it was started with. All but two are JSON.
CREATE TABLE saga (
  position {key},
  name {text} NOT NULL,
  reference {text} NOT NULL,
  definition {text} NOT NULL,
  input {text} NOT NULL,
  starter {text} NOT NULL,
  UNIQUE (name, reference)
) {strict};

-- Not history: where each saga stands, in JSON, and when it is next worked on and with which service.
CREATE TABLE saga_progress (
  saga {key},
  progress {text} NOT NULL,
  due_at {instant},
  service {text} NOT NULL
) {strict};
CREATE INDEX saga_progress_by_time ON saga_progress (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX saga_progress_by_service ON saga_progress (service, due_at) WHERE due_at IS NOT NULL;
