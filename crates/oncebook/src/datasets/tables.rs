//! The tables of datasets, as bulk writes fill them.

use oncebook_store::Table;
use oncebook_store::Type::{Bytes, Instant, Int, Text};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static DATASET: Table =
    Table { name: "dataset", columns: &[("position", Int), ("name", Text)] };

pub(crate) static MAPPING: Table = Table {
    name: "mapping",
    columns: &[("position", Int), ("dataset_id", Int), ("version", Int), ("mapping", Text)],
};

pub(crate) static EDITION: Table = Table {
    name: "edition",
    columns: &[
        ("position", Int),
        ("dataset_id", Int),
        ("file_id", Int),
        ("name", Text),
        ("sha256", Bytes),
        ("size", Int),
        ("known_at", Instant),
        ("stated_at", Text),
    ],
};

pub(crate) static EDITION_READING: Table = Table {
    name: "edition_reading",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("edition_id", Int),
        ("dataset_id", Int),
        ("mapping_version", Int),
        ("parser_version", Int),
        ("terms", Text),
        ("row_count", Int),
        ("stated", Bytes),
        ("digest", Bytes),
        ("observations", Int),
    ],
};

pub(crate) static SERIES: Table = Table {
    name: "series",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("dataset_id", Int),
        ("key", Text),
        ("spelled", Text),
    ],
};

pub(crate) static FIRST_REVISION: Table = Table {
    name: "first_revision",
    columns: &[
        ("series_id", Int),
        ("point", Text),
        ("id", Int),
        ("reading_id", Int),
        ("file_line", Int),
        ("cells", Text),
        ("spelled", Text),
    ],
};

pub(crate) static LATER_REVISION: Table = Table {
    name: "later_revision",
    columns: &[
        ("series_id", Int),
        ("point", Text),
        ("revision", Int),
        ("revises", Int),
        ("id", Int),
        ("reading_id", Int),
        ("file_line", Int),
        ("cells", Text),
        ("spelled", Text),
    ],
};

pub(crate) static SUPERSEDED: Table =
    Table { name: "superseded", columns: &[("dataset_id", Int), ("observation_id", Int)] };

pub(crate) static DERIVATION: Table = Table {
    name: "derivation",
    columns: &[("position", Int), ("name", Text), ("recipe", Text), ("row_count", Int)],
};

pub(crate) static DERIVED_ROW: Table =
    Table { name: "derived_row", columns: &[("name", Text), ("ordinal", Int), ("cells", Text)] };
