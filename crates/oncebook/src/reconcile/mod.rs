//! Reconciles a ledger account with a source, and keeps the break queue in step.
//!
//! A match is recorded once, and stays unless its line is revised or withdrawn. A break stays open
//! until then or until its item is matched: no choice of date or window can close it.
//! A rerun that finds nothing new writes nothing.

mod sides;

use foldhash::HashSet;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::matching::{Class, Item, Pair, Side, match_items};
use oncebook_core::money::CurrencyCode;
use oncebook_core::refusal::Refusal;
use oncebook_core::text::{Text, check_name};
use oncebook_core::wire::Strict;
use oncebook_store::Type::{Date as DateType, Int, Text as TextType};
use oncebook_store::{Rows, Table, Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::sides::Sides;
use crate::book::{Actor, Answer, Authority, Command, Commit, Permission, Role, Turn, clock};
use crate::breaks::{self, NewBreak, Step};
use crate::{Result, imports};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static RECONCILIATION: Table = Table {
    name: "reconciliation",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("account_id", Int),
        ("source", TextType),
        ("bank_account", TextType),
    ],
};

pub(crate) static RECONCILIATION_RUN: Table = Table {
    name: "reconciliation_run",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("reconciliation_id", Int),
        ("as_of", DateType),
        ("window_days", Int),
    ],
};

pub(crate) static MATCH_ITEM: Table = Table {
    name: "match_item",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("reconciliation_id", Int),
        ("match_id", Int),
        ("side", TextType),
        ("item_id", Int),
        ("attempt", Int),
        ("rule", TextType),
    ],
};

const BREAK_KIND: &str = "reconciliation";

/// Match a ledger account with a source's statement lines, and open breaks for what is left.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reconcile {
    /// The left side. A debit to it is money in.
    pub account: AccountName,
    /// The right side.
    pub source: String,
    /// Needed the first time if the source has several in the account's currency.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bank_account: Option<String>,
    /// The day to which items are aged. By default, the book's date today.
    #[serde(default, with = "Strict::<Option<Date>>", skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Date>,
    /// How many business days the two sides may lie apart. By default, 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_days: Option<u16>,
}

/// Counts of items, over all that the two sides have so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReconcileReport {
    #[serde(with = "Strict::<Date>")]
    pub as_of: Date,
    pub matched: SideCounts,
    pub timing: u64,
    pub breaks: u64,
    pub currency: CurrencyCode,
    /// The left side's sum less the right's. It equals the next two together.
    pub difference: Decimal,
    /// The left side's timing items less the right's.
    pub difference_in_timing: Decimal,
    pub difference_in_breaks: Decimal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SideCounts {
    pub left: u64,
    pub right: u64,
}

struct Plan {
    sides: Sides,
    origin: String,
    pairs: Vec<Pair>,
    new_breaks: Vec<NewBreak>,
    steps: Vec<Step>,
    report: ReconcileReport,
}

impl Reconcile {
    pub fn new(account: AccountName, source: &str) -> Self {
        Self { account, source: source.into(), bank_account: None, as_of: None, window_days: None }
    }

    fn window(&self) -> u16 {
        self.window_days.unwrap_or(3)
    }
}

impl Command for Reconcile {
    const OPERATION: &'static str = "reconciliation.run";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = ReconcileReport;

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("the source", &self.source)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<ReconcileReport> {
        Plan::new(&mut commit.sql, by.actor, self, commit.today)?.publish(commit, by.actor, self)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<ReconcileReport>> {
        // New postings need no new plan: they are simply the next run's.
        let version = |sql: &mut Transaction<'_>| {
            let runs = "SELECT max(r.id) FROM reconciliation c JOIN reconciliation_run r ON r.reconciliation_id = c.id WHERE c.source = ?1";
            Ok((
                imports::version_of(sql, &self.source)?,
                sql.number(runs, &values![self.source.as_str()])?,
            ))
        };
        let plan = |sql: &mut Transaction<'_>| {
            let today = turn.engine().settings.date_at(clock::now(sql)?);
            Plan::new(sql, turn.call.actor, self, today)
        };
        turn.plan_and_publish::<Self, _, _>(version, plan, |commit, plan| {
            plan.publish(commit, turn.call.actor, self)
        })
    }
}

impl Plan {
    fn new(
        sql: &mut Transaction<'_>,
        actor: &Actor,
        request: &Reconcile,
        today: Date,
    ) -> Result<Self> {
        let (sides, as_of) = (Sides::read(sql, actor, request)?, request.as_of.unwrap_or(today));
        let Sides { account, items, records, bank_account, .. } = &sides;
        let mut matching = match_items(items, as_of, request.window());
        matching.open.sort_unstable_by_key(|(at, _)| (items[*at].on, *at));

        let origin_of = |ledger: &str| {
            format!("{ledger} against {:?} {bank_account}", request.source).trim_end().to_owned()
        };
        let origin = origin_of(account.name.as_str());
        let open_breaks = breaks::open_in(sql, BREAK_KIND, &origin)?;
        let subject = |at: usize| -> Text {
            let table = if items[at].side == Side::Left { "posting" } else { "statement_line" };
            format!("{table} {}", records[at].0).into()
        };
        let (mut new_breaks, mut steps) = (Vec::new(), Vec::new());
        if !open_breaks.is_empty() {
            for at in matching.pairs.iter().flat_map(|pair| [pair.left, pair.right]) {
                let closing = |(break_id, class): &(i64, Text)| Step {
                    break_id: *break_id,
                    class: class.clone(),
                    closed_because: Some("matched"),
                };
                steps.extend(open_breaks.get(&subject(at)).map(closing));
            }
            let lines = (0..items.len()).filter(|at| items[*at].side == Side::Right);
            let standing: HashSet<i64> = lines.map(|at| records[at].0).collect();
            let has_ended = |subject: &Text| {
                subject
                    .strip_prefix("statement_line ")
                    .and_then(|id| id.parse().ok())
                    .is_some_and(|id| !standing.contains(&id))
            };
            steps.extend(open_breaks.iter().filter(|(subject, _)| has_ended(subject)).map(
                |(_, (break_id, class))| Step {
                    break_id: *break_id,
                    class: class.clone(),
                    closed_because: Some("line_ended"),
                },
            ));
        }
        // Only a match shows which of two ledger accounts was the mistake.
        for mistaken in sides.mistaken.iter().filter(|_| !matching.pairs.is_empty()) {
            let open = breaks::open_in(sql, BREAK_KIND, &origin_of(mistaken))?.into_values();
            steps.extend(open.map(|(break_id, class)| Step {
                break_id,
                class,
                closed_because: Some("wrong_account"),
            }));
        }
        steps.sort_unstable_by_key(|step| step.break_id);
        let (mut timing, mut broken) = (Vec::new(), Vec::new());
        for (at, class) in matching.open {
            let (item, name) = (&items[at], Text::from(class.to_string()));
            match open_breaks.get(&subject(at)) {
                None if class == Class::Timing => {
                    timing.push(item);
                    continue;
                }
                None => new_breaks.push(NewBreak {
                    subject: subject(at),
                    class: name,
                    arose_on: item.on,
                    side: Some(item.side.to_string().into()),
                    money: Some((account.currency, item.amount_minor)),
                    reference: item.reference.clone(),
                    description: records[at].1.clone(),
                }),
                Some((break_id, was)) if *was != name && class != Class::Timing => {
                    steps.push(Step { break_id: *break_id, class: name, closed_because: None });
                }
                Some(_) => {}
            }
            broken.push(item);
        }

        let currency = account.currency;
        let matched = |side| {
            (items.iter().filter(|item| item.side == side && item.settled).count()
                + matching.pairs.len()) as u64
        };
        let report = ReconcileReport {
            as_of,
            matched: SideCounts { left: matched(Side::Left), right: matched(Side::Right) },
            timing: timing.len() as u64,
            breaks: broken.len() as u64,
            currency: currency.code,
            difference: currency.amount(left_less_right(items)),
            difference_in_timing: currency.amount(left_less_right(timing)),
            difference_in_breaks: currency.amount(left_less_right(broken)),
        };
        Ok(Self { sides, origin, pairs: matching.pairs, new_breaks, steps, report })
    }

    fn publish(
        &self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        request: &Reconcile,
    ) -> Result<ReconcileReport> {
        let Self { sides, origin, pairs, new_breaks, steps, report } = self;
        if pairs.is_empty() && new_breaks.is_empty() && steps.is_empty() {
            return Ok(report.clone());
        }
        let mut event = serde_json::json!(report);
        event["account"] = request.account.as_str().into();
        event["source"] = request.source.as_str().into();
        let position = commit.record(actor, "reconciliation.ran", &event)?;
        let owner = match sides.reconciliation_id {
            Some(id) => id,
            None => {
                let id = commit.next_id(&RECONCILIATION)?;
                let row = values![
                    id,
                    position,
                    sides.account.id,
                    request.source.as_str(),
                    sides.bank_account.as_str()
                ];
                commit.append(&Rows::one(&RECONCILIATION, row))?;
                id
            }
        };
        let run = values![
            commit.next_id(&RECONCILIATION_RUN)?,
            position,
            owner,
            report.as_of,
            i64::from(request.window())
        ];
        commit.append(&Rows::one(&RECONCILIATION_RUN, run))?;

        let mut rows = Rows::with_capacity(&MATCH_ITEM, pairs.len() * 2);
        for (pair, id) in pairs.iter().zip((commit.next_id(&MATCH_ITEM)?..).step_by(2)) {
            rows.push(values![
                id,
                position,
                owner,
                id,
                "left",
                sides.records[pair.left].0,
                sides.attempts.get(&sides.records[pair.left].0).copied().unwrap_or(0),
                pair.rule.name()
            ]);
            rows.push(values![
                id + 1,
                position,
                owner,
                id,
                "right",
                sides.records[pair.right].0,
                0_i64,
                pair.rule.name()
            ]);
        }
        commit.append(&rows)?;
        breaks::advance(commit, actor, steps)?;
        breaks::raise(commit, actor, BREAK_KIND, origin, new_breaks)?;
        Ok(report.clone())
    }
}

fn left_less_right<'a>(items: impl IntoIterator<Item = &'a Item>) -> i128 {
    items
        .into_iter()
        .map(|item| i128::from(item.amount_minor) * if item.side == Side::Left { 1 } else { -1 })
        .sum()
}
