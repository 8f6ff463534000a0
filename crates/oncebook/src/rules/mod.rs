//! The rules that a book works by. They live in the book, so every server has the same ones, and no
//! other config can remove a control.

mod business_date;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use oncebook_core::matching::Matching;
use oncebook_core::money::Currency;
use oncebook_core::payment::masked;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::{Config, Control, Profile};
use oncebook_core::text::quoted;
use oncebook_formats::{Fault, Malformed, ReadOptions};
use oncebook_store::Type::{Int, Text};
use oncebook_store::{Rows, Table, Transaction, values};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub use self::business_date::{BusinessDate, GetBusinessDate};
use crate::book::{
    Actor, Authority, Command, Commit, Engine, Permission, Query, Role, Settings, from_json,
    to_json,
};
use crate::{Error, Result};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static RULE_CHANGE: Table =
    Table { name: "rule_change", columns: &[("id", Int), ("position", Int), ("config", Text)] };

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Rules {
    /// How many changes have led here.
    pub version: i64,
    pub config: Config,
    #[serde(skip)]
    pub(crate) units: Vec<Currency>,
}

/// Read the rules that the book works by.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetRules {}

/// Set the rules that are named, and leave the others. Turning a control off needs approval, and so
/// does changing a bank, a monitor, or what a reconciliation covers or posts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ChangeRules(pub Config);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RulesChange {
    pub version: i64,
    /// The parts that were not so already.
    pub changed: Config,
}

/// Reads a config in TOML.
pub fn read_config(path: &Path) -> Result<Config> {
    read_toml(path, Config::check_form)
}

/// Reads matching rules in TOML.
pub fn read_matching(path: &Path) -> Result<Matching> {
    read_toml(path, Matching::check_form)
}

/// Like [`read_matching`], for a file that was sent.
pub fn parse_matching(bytes: &[u8]) -> Result<Matching> {
    parse_toml(Path::new("rules"), bytes, Matching::check_form)
}

type CheckForm<T> = fn(&T) -> Result<(), Refusal>;

fn read_toml<T: DeserializeOwned>(path: &Path, check_form: CheckForm<T>) -> Result<T> {
    parse_toml(path, &std::fs::read(path).map_err(|error| Error::in_file(path, error))?, check_form)
}

fn parse_toml<T: DeserializeOwned>(
    path: &Path,
    bytes: &[u8],
    check_form: CheckForm<T>,
) -> Result<T> {
    let text =
        oncebook_formats::read_text(bytes).map_err(|malformed| Error::in_file(path, malformed))?;
    let fault =
        |line, detail: &str| Error::in_file(path, Malformed::from(vec![Fault::new(line, detail)]));
    let read: T = toml::from_str(&text).map_err(|error| {
        fault(
            error.span().map(|span| text[..span.start].matches('\n').count() as u64 + 1),
            error.message(),
        )
    })?;
    check_form(&read).map_err(|refusal| fault(None, &refusal.detail))?;
    Ok(read)
}

/// Adds a profile to the end of a config, which is created if need be. The rest stays as it is.
pub fn save_profile(path: &Path, name: &str, options: &ReadOptions) -> Result<()> {
    let in_file = |error: std::io::Error| Error::unwritable(path, error);
    let addition =
        Config { profiles: [(name.into(), Profile(options.clone()))].into(), ..Config::default() };
    addition.check_form()?;
    let mut text = String::new();
    if path.exists() {
        if read_config(path)?.profiles.contains_key(name) {
            let detail = format!(
                "{} has a profile {} already; remove it, or choose another name",
                path.display(),
                quoted(name)
            );
            return Err(Code::RuleConflict.because(detail).into());
        }
        text = oncebook_formats::read_text(&std::fs::read(path).map_err(in_file)?)
            .map_err(|malformed| Error::in_file(path, malformed))?
            + "\n";
    }
    let profiles = BTreeMap::from([("profiles", addition.profiles)]);
    text += &toml::to_string(&profiles).expect("a profile has a TOML form");
    if let Err(error) = toml::from_str::<Config>(&text) {
        let detail = format!(
            "a profile cannot be added at the end of {}: {}",
            path.display(),
            error.message()
        );
        return Err(Code::RuleConflict.because(detail).into());
    }
    std::fs::write(path, text).map_err(in_file)
}

impl Rules {
    /// As a config that says the same, with every control spelled out.
    pub fn to_toml(&self) -> String {
        let controls = [
            Control::Reversals,
            Control::ManualEntries,
            Control::PeriodClose,
            Control::PersonalTokens,
        ];
        let approvals = controls.map(|control| (control, self.config.demands(control))).into();
        toml::to_string(&Config { approvals, ..self.config.clone() })
            .expect("a config has a TOML form")
    }

    pub(crate) fn in_force(engine: &Engine) -> Result<Self> {
        engine.read(|sql| Self::read(sql, &engine.settings))
    }

    /// Like [`Rules::in_force`], for one who asks often.
    pub(crate) fn refresh(&mut self, engine: &Engine) -> Result<()> {
        let version = engine.read(|sql| Ok(sql.number("SELECT max(id) FROM rule_change", &[])?))?;
        if version.unwrap_or(0) != self.version {
            *self = Self::in_force(engine)?;
        }
        Ok(())
    }

    pub(crate) fn read(sql: &mut Transaction<'_>, settings: &Settings) -> Result<Self> {
        let mut rules = Self::default();
        for change in changes(sql)?.into_iter().chain(settings.draft_rules.get().cloned()) {
            rules.config.apply(change);
            rules.version += 1;
        }
        Ok(Self { units: rules.config.currencies(), ..rules })
    }

    pub(crate) fn of(commit: &mut Commit<'_>) -> Result<Arc<Self>> {
        commit.remembered(|commit| Self::read(&mut commit.sql, commit.settings).map(Arc::new))
    }

    /// Refuses what a person does alone where `control` asks for two.
    pub(crate) fn check_person(
        &self,
        by: Authority<'_>,
        control: Control,
        what: &str,
    ) -> Result<(), Refusal> {
        by.check_approved(by.actor.identity().is_person && self.config.demands(control), what)
    }
}

/// What of `config` the book would take by merely being shown it: the parts that it has never had,
/// except what needs approval. So an old config, still in use somewhere, undoes nothing.
pub(crate) fn first_uses(sql: &mut Transaction<'_>, config: &Config) -> Result<Config> {
    let changes = changes(sql)?;
    let mut unseen = changes.iter().fold(config.clone(), |unseen, change| unseen.beyond(change));
    let current =
        |name: &str| changes.iter().rev().find_map(|change| change.reconciliations.get(name));
    unseen.reconciliations.retain(|name, definition| !definition.needs_approval(current(name)));
    unseen.banks.retain(|name, _| changes.iter().all(|change| !change.banks.contains_key(name)));
    unseen
        .invariants
        .retain(|name, _| changes.iter().all(|change| !change.invariants.contains_key(name)));
    unseen.monitors.take_if(|_| changes.iter().any(|change| change.monitors.is_some()));
    unseen.approvals.retain(|_, is_on| *is_on);
    Ok(unseen)
}

fn changes(sql: &mut Transaction<'_>) -> Result<Vec<Config>> {
    Ok(sql.all("SELECT config FROM rule_change ORDER BY id", &[], |row| from_json(row.text(0)?))?)
}

/// Asks for no approval.
pub(crate) fn set(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    config: &Config,
) -> Result<RulesChange> {
    let current = Rules::of(commit)?;
    let changed = config.beyond(&current.config);
    if let Some(code) = changed.units.keys().find(|code| current.config.units.contains_key(code)) {
        return Err(Code::RuleConflict
            .because(format!("the unit {code} keeps its decimals for good; define another unit"))
            .into());
    }
    if changed.is_empty() {
        return Ok(RulesChange { version: current.version, changed });
    }
    let change = RulesChange { version: current.version + 1, changed };
    let mut told = change.clone();
    for bank in told.changed.banks.values_mut() {
        let numbers = [&mut bank.iban, &mut bank.account_number].into_iter();
        numbers.filter(|number| !number.is_empty()).for_each(|number| *number = masked(number));
    }
    let (position, config) = (commit.audit(by, "rules.changed", &told)?, to_json(&change.changed));
    commit.append(&Rows::one(&RULE_CHANGE, values![change.version, position, config.as_str()]))?;
    commit.forget::<Arc<Rules>>();
    Ok(change)
}

impl Command for ChangeRules {
    const OPERATION: &'static str = "rules.change";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = RulesChange;

    fn check_form(&self) -> Result<(), Refusal> {
        self.0.check_form()
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<RulesChange> {
        let current = &Rules::of(commit)?.config;
        for (name, definition) in &self.0.reconciliations {
            let what = format!("changing what the reconciliation {} covers or posts", quoted(name));
            by.check_approved(definition.needs_approval(current.reconciliations.get(name)), &what)?;
        }
        for (name, bank) in &self.0.banks {
            let is_changed = current.banks.get(name).is_some_and(|before| before != bank);
            by.check_approved(is_changed, &format!("changing the bank {}", quoted(name)))?;
        }
        let changed = self.0.beyond(current);
        let alters_a_monitor =
            changed.invariants.keys().any(|name| current.invariants.contains_key(name))
                || changed.monitors.and(current.monitors.as_ref()).is_some();
        by.check_approved(alters_a_monitor, "changing the monitors or an invariant")?;
        if let Some(control) = current.loosened_by(&self.0) {
            by.check_approved(true, &format!("turning off approvals.{control}"))?;
        }
        set(commit, by, &self.0)
    }

    fn effect(reply: &RulesChange) -> Json {
        json!(reply)
    }
}

impl Query for GetRules {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Rules;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Rules> {
        Rules::in_force(engine)
    }
}
