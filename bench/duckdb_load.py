"""Adds a file's new and changed rows to a DuckDB table, with or without a primary key, and prints how many."""

import sys
from importlib import import_module


def main(database: str, path: str, key: str) -> None:
    constraint = (
        ", PRIMARY KEY (site, sensor, day, revision)" if key == "primary" else ""
    )
    with import_module("duckdb").connect(database) as link:
        link.execute(
            "CREATE TABLE IF NOT EXISTS reading (site VARCHAR, sensor VARCHAR, day DATE,"
            f" revision INTEGER, level DECIMAL(18, 2){constraint})"
        )
        changes = """
            INSERT INTO reading
            WITH latest AS (
                SELECT site, sensor, day, max(revision) AS revision, max_by(level, revision) AS level
                FROM reading GROUP BY site, sensor, day
            )
            SELECT site, sensor, day, 1 + ifnull(latest.revision, 0), file.level
            FROM read_csv($1, types = {level: 'DECIMAL(18, 2)'}) AS file
            LEFT JOIN latest USING (site, sensor, day)
            WHERE file.level IS DISTINCT FROM latest.level
            ORDER BY site, sensor, day"""
        print(link.execute(changes, [path]).fetchone()[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
