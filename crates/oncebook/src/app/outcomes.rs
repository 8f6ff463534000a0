//! What became of a key, asked without executing anything.

use oncebook_core::refusal::Refusal;
use oncebook_core::text::{Text, check_line};
use oncebook_store::values;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::Result;
use crate::book::keys::Scope;
use crate::book::{Actor, Command, Engine, Permission, Query, Role, clock};
use crate::ledger::{PostEntry, entry_under_key};

/// Read what the caller's own key has led to. No outcome yet proves nothing: a request may still
/// be on its way, so retry it under the same key.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetOutcomes {
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Outcomes {
    /// One for each operation that the key was used with.
    pub outcomes: Vec<Outcome>,
}

/// It has either a reply or a refusal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Outcome {
    pub operation: Text,
    pub reply: Option<Json>,
    pub refusal: Option<Refusal>,
}

impl Query for GetOutcomes {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Outcomes;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Outcomes> {
        check_line("the key", &self.key)?;
        engine.read(|sql| {
            let entry = entry_under_key(sql, &engine.settings, actor, &self.key)?;
            let mut found: Vec<(Text, _)> = entry.map(|entry| (PostEntry::OPERATION.into(), Ok(json!(entry)))).into_iter().collect();
            // Each step finds the caller's next operation, so no other key is read.
            let next = "SELECT min(operation) FROM (SELECT min(operation) AS operation FROM scope WHERE caller = ?1 AND operation > ?2
                UNION ALL SELECT min(operation) FROM answer WHERE caller = ?1 AND operation > ?2) AS either";
            let (now, mut operation) = (clock::now(sql)?, Text::default());
            while let Some(Some(name)) = sql.one(next, &values![actor.name(), operation.as_str()], |row| Ok(row.get::<Option<&str>>(0)?.map(Text::from)))? {
                operation = name;
                let stored = Scope::of_caller(actor, &operation).answer_to(sql, &self.key, now)?;
                found.extend(stored.filter(|stored| actor.reaches_all_of(&stored.reach)).map(|stored| (operation.clone(), stored.outcome)));
            }
            let outcome = |(operation, result): (Text, Result<Json, Refusal>)| Outcome { operation, refusal: result.as_ref().err().cloned(), reply: result.ok() };
            Ok(Outcomes { outcomes: found.into_iter().map(outcome).collect() })
        })
    }
}
