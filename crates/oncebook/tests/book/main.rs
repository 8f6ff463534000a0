//! One suite for both stores, through the library's public face.

mod files;
mod imports;
mod layers;
mod ledger;
mod model;
mod reconcile;
mod support;
mod verify;
