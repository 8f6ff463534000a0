//! A token's secret and its hash.

use std::fmt;
use std::str::FromStr;

use oncebook_core::spelling::{from_hex, hex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::book::random;

/// A bearer token, or the key that signs a webhook. Debug output hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(String);

/// A secret of 192 random bits needs no slow hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SecretHash(pub(super) [u8; 32]);

impl Secret {
    pub fn draw() -> Self {
        Self(format!("ob_{}", hex(&random::<24>())))
    }

    pub(crate) fn of(secret: String) -> Self {
        Self(secret)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> SecretHash {
        SecretHash::of(&self.0)
    }
}

impl SecretHash {
    pub fn of(secret: &str) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

impl fmt::Display for SecretHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex(&self.0))
    }
}

impl FromStr for SecretHash {
    type Err = &'static str;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        from_hex(digits).map(Self).ok_or("a SHA-256 is 64 hex digits")
    }
}

oncebook_core::serde_as_text!(SecretHash, "a SHA-256 in hex", "^[0-9a-fA-F]{64}$");
