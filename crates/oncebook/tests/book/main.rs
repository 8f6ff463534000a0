//! One suite for both stores, through the library's public face.

mod access;
mod amendments;
mod approvals;
mod batches;
mod compose;
mod datasets;
mod files;
mod gaps;
mod holds;
mod imports;
mod layers;
mod ledger;
mod loans;
mod model;
mod monitors;
mod periods;
mod reconcile;
mod reversals;
mod rules;
mod support;
mod verify;
