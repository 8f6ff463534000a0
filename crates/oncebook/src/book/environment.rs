//! The addresses and secrets of other systems.
//!
//! A book's rules only name a system, so nobody who can change them can aim a server elsewhere.

use std::collections::BTreeMap;

use parking_lot::RwLock;

/// What a program has given in place of the process's own variables.
#[derive(Default)]
pub(crate) struct Environment(RwLock<BTreeMap<String, String>>);

impl Environment {
    pub fn set(&self, variable: &str, value: &str) {
        self.0.write().insert(variable.into(), value.into());
    }

    /// The value of `ONCEBOOK_{kind}_{name}`.
    pub fn get(&self, kind: &str, name: &str) -> Result<String, String> {
        let variable = format!("ONCEBOOK_{kind}_{}", name.to_uppercase());
        let given = self.0.read().get(&variable).cloned();
        given
            .or_else(|| std::env::var(&variable).ok())
            .ok_or_else(|| format!("{variable} is not set"))
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.read().keys()).finish()
    }
}
