//! Who is acting.

use std::sync::OnceLock;

use oncebook_core::refusal::Refusal;
use oncebook_core::text::{Text, check_name};

/// The person or service on whose behalf a call is made. Its name is the scope of its keys.
///
/// Whoever can open the store can claim any name, so the record also keeps the operating system's
/// user, and whether the name was proved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Actor {
    name: Text,
    pub(crate) authenticated: bool,
}

impl Actor {
    pub fn named(name: &str) -> Result<Self, Refusal> {
        check_name("the name of who is acting", name)?;
        Ok(Self { name: name.into(), authenticated: false })
    }

    /// The user that this process runs as.
    pub fn system_user() -> Self {
        Self { name: login().into(), authenticated: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

pub(super) fn login() -> &'static str {
    static LOGIN: OnceLock<String> = OnceLock::new();
    // A container often runs under a user id that has no name.
    LOGIN.get_or_init(|| whoami::username().unwrap_or_else(|_| "unnamed".into()))
}
