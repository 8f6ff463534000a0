//! Lists of entries, and an account's statement, in order of effective date and then of posting.
//!
//! A cursor holds what was known when the first page was read. So the pages are one snapshot: a
//! backdated entry that arrives meanwhile can neither be skipped over nor shift a running balance.

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::CurrencyCode;
use oncebook_core::refusal::Code;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::Transaction;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::index::{Key, Reader, Record, Term};
use super::states::find_account;
use super::{Entry, entries};
use crate::Result;
use crate::book::{
    Actor, Engine, Page, Permission, Query, Role, Settings, foreign_cursor, known_position,
    page_size,
};

const MAX_PER_READ: usize = 1000;
/// A page ends after looking at this many entries, however few of them were wanted.
const MAX_LOOKED_AT: usize = 20_000;

/// List entries. All that is given must hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListEntries {
    pub account: Option<AccountName>,
    pub reference: Option<String>,
    /// A name and its value, as `order=7`.
    #[schemars(pattern("="))]
    pub metadata: Option<String>,
    /// The first effective date.
    #[serde(with = "Strict::<Option<Date>>")]
    pub from: Option<Date>,
    /// The last effective date.
    #[serde(with = "Strict::<Option<Date>>")]
    pub to: Option<Date>,
    #[serde(with = "Strict::<Option<Timestamp>>")]
    pub known_at: Option<Timestamp>,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

/// Read an account's statement: a line per entry, with the running balance.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStatement {
    pub name: AccountName,
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub from: Option<Date>,
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub to: Option<Date>,
    #[serde(default, with = "Strict::<Option<Timestamp>>")]
    pub known_at: Option<Timestamp>,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Statement {
    pub account: AccountName,
    pub currency: CurrencyCode,
    /// The balance before this page's first line.
    pub opening_balance: Decimal,
    #[serde(flatten)]
    pub lines: Page<StatementLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct StatementLine {
    pub entry: String,
    #[serde(with = "Strict::<Date>")]
    pub effective_on: Date,
    pub adjustment: bool,
    /// Empty, like the description, if the entry has an account that the caller does not reach.
    pub reference: Text,
    pub description: Text,
    /// What the entry adds to the balance, on the account's normal side.
    pub amount: Decimal,
    pub balance: Decimal,
}

impl GetStatement {
    pub fn of(name: AccountName) -> Self {
        Self { name, from: None, to: None, known_at: None, after: None, limit: None }
    }
}

/// A walk through the entries of one term.
struct Walk {
    index: Reader,
    known_to: i64,
    next: Key,
    last: Key,
    /// What an earlier page left for this one.
    carried: Option<i128>,
    /// Ties a cursor to its list, since what it carries is true of no other.
    mark: i128,
    is_done: bool,
}

impl Walk {
    fn new(
        sql: &mut Transaction<'_>,
        settings: &Settings,
        (term, has_balance): (Term, bool),
        [from, to]: [Option<Date>; 2],
        known_at: Option<Timestamp>,
        after: Option<&str>,
    ) -> Result<Self> {
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(Code::Invalid.because("the first day is after the last; swap them").into());
        }
        let mark = term.number() << 1 | i128::from(has_balance);
        let (known_to, next, carried) = match settings.read_cursor(after)? {
            Some([_, _, _, of]) if of != mark => return Err(foreign_cursor().into()),
            Some([known_to, place, carried, _]) => {
                (known_to as i64, Key::at_place(term, place), Some(carried))
            }
            None => (
                known_position(sql, known_at)?,
                from.map_or(Key::first_of(term), |day| Key::start_of_day(term, day)),
                None,
            ),
        };
        Ok(Self {
            index: Reader::new(sql, known_to)?,
            known_to,
            next,
            last: Key::end_of_day(term, to.unwrap_or(Date::MAX)),
            carried,
            mark,
            is_done: false,
        })
    }

    fn take(
        &mut self,
        sql: &mut Transaction<'_>,
        settings: &Settings,
        count: usize,
    ) -> Result<Vec<(Record, Entry)>> {
        let count = count.min(MAX_PER_READ);
        let mut records = self.index.scan(sql, self.next..=self.last, count + 1)?;
        match records.get(count) {
            Some(beyond) => self.next = beyond.key,
            None => self.is_done = true,
        }
        records.truncate(count);
        let mut entries =
            entries::load(sql, settings, records.iter().map(|record| record.key.position()))?;
        Ok(records
            .into_iter()
            .filter_map(|record| Some((record, entries.remove(&record.key.position())?)))
            .collect())
    }

    fn cursor(&self, settings: &Settings, carried: i128) -> Option<String> {
        (!self.is_done).then(|| {
            settings.cursor(&[self.known_to.into(), self.next.place(), carried, self.mark])
        })
    }
}

impl Query for ListEntries {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Page<Entry>;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Page<Entry>> {
        let pair = self
            .metadata
            .as_deref()
            .map(|pair| {
                pair.split_once('=')
                    .ok_or_else(|| Code::Invalid.because("write the metadata as name=value"))
            })
            .transpose()?;
        let is_wanted = |entry: &Entry| {
            entry.is_visible_to(actor)
                && self.reference.as_ref().is_none_or(|reference| entry.reference == reference)
                && pair.is_none_or(|(name, value)| {
                    entry.metadata.get(name).is_some_and(|own| own == value)
                })
                && self.account.as_ref().is_none_or(|name| entry.posts_to(name))
        };
        let (settings, size) = (&engine.settings, page_size(self.limit));
        engine.read(|sql| {
            let account =
                self.account.as_ref().map(|name| find_account(sql, actor, name)).transpose()?;
            let reference = self.reference.as_deref().filter(|reference| !reference.is_empty());
            let narrowest = reference
                .map(Term::reference)
                .or(pair.map(|(name, value)| Term::metadata(name, value)));
            let term = narrowest
                .or(account.map(|account| Term::account(account.id)))
                .unwrap_or(Term::EVERY_ENTRY);
            let mut walk = Walk::new(
                sql,
                settings,
                (term, false),
                [self.from, self.to],
                self.known_at,
                self.after.as_deref(),
            )?;
            let (mut items, mut looked_at) = (Vec::new(), 0);
            while !walk.is_done
                && items.len() < size
                && (looked_at < MAX_LOOKED_AT || self.limit.is_none())
            {
                let taken = walk.take(sql, settings, size - items.len())?;
                // A read of few entries costs as much as one of many.
                looked_at += taken.len().max(100);
                items.extend(taken.into_iter().map(|(_, entry)| entry).filter(is_wanted));
            }
            Ok(Page { items, next: walk.cursor(settings, 0) })
        })
    }
}

impl Query for GetStatement {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Statement;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Statement> {
        let (settings, size) = (&engine.settings, page_size(self.limit));
        engine.read(|sql| {
            let account = find_account(sql, actor, &self.name)?;
            let mut walk = Walk::new(
                sql,
                settings,
                (Term::account(account.id), true),
                [self.from, self.to],
                self.known_at,
                self.after.as_deref(),
            )?;
            let mut sum = match (walk.carried, self.from) {
                // No true sum comes near this bound, and a forged one must not overflow.
                (Some(carried), _) => carried.clamp(-(1 << 120), 1 << 120),
                (None, Some(_)) => walk.index.sum_through(sql, walk.next)?,
                (None, None) => 0,
            };
            let shown = |debits_less_credits: i128| {
                account
                    .currency
                    .amount(self.name.account_type().on_normal_side(debits_less_credits))
            };
            let (opening_balance, mut items) = (shown(sum), Vec::new());
            while !walk.is_done && items.len() < size {
                for (record, entry) in walk.take(sql, settings, size - items.len())? {
                    sum += i128::from(record.amount_minor);
                    let is_visible = entry.is_visible_to(actor);
                    let Entry { id, effective_on, adjustment, reference, description, .. } = entry;
                    let (reference, description) =
                        if is_visible { (reference, description) } else { Default::default() };
                    let (amount, balance) = (shown(record.amount_minor.into()), shown(sum));
                    items.push(StatementLine {
                        entry: id,
                        effective_on,
                        adjustment,
                        reference,
                        description,
                        amount,
                        balance,
                    });
                }
            }
            let lines = Page { items, next: walk.cursor(settings, sum) };
            Ok(Statement {
                account: self.name.clone(),
                currency: account.currency.code,
                opening_balance,
                lines,
            })
        })
    }
}
