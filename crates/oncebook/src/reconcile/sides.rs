//! Reads a side's items and its balance from the ledger or from a source.

use jiff::civil::Date;
use oncebook_core::matching::{Item, Side, pattern};
use oncebook_core::posting::AccountState;
use oncebook_core::reconciliation::{Feed, Outstanding};
use oncebook_core::refusal::Code;
use oncebook_core::spelling::Spelling;
use oncebook_store::{Transaction, Value};
use regex::Regex;

use super::items::{Facts, ItemId, Kind, OpenItems, Pool, Record};
use super::query;
use super::terms::Reconciliation;
use crate::Result;
use crate::book::{Actor, Settings, to_json};
use crate::imports::{BankFeed, StoredLine, StoredStatement, lines_by_id, statements_of};
use crate::ledger::{
    Movement, accounts_within, find_account, movements_after, movements_by_id, sums,
};

#[derive(Debug)]
pub(super) struct Reader<'a> {
    pub side: Side,
    pub of: &'a Reconciliation,
    pub feed: &'a Feed,
    pub settings: &'a Settings,
    filters: [Option<Regex>; 2],
    accounts: Vec<AccountState>,
    statements: Vec<StoredStatement>,
}

/// What a side has that the last run did not see.
#[derive(Debug, Default)]
pub(super) struct News {
    pub pool: Pool,
    /// Whether the pool has every item, so that all others have ended.
    pub is_complete: bool,
    /// Those that have ended, unless the pool has them.
    pub ended: Vec<ItemId>,
}

impl<'a> Reader<'a> {
    pub fn both(
        sql: &mut Transaction<'_>,
        settings: &'a Settings,
        of: &'a Reconciliation,
    ) -> Result<[Self; 2]> {
        Ok([Self::new(sql, settings, of, Side::Left)?, Self::new(sql, settings, of, Side::Right)?])
    }

    pub fn new(
        sql: &mut Transaction<'_>,
        settings: &'a Settings,
        of: &'a Reconciliation,
        side: Side,
    ) -> Result<Self> {
        let feed = of.definition().feeds()[side as usize];
        let accounts = match (&feed.account, &feed.accounts) {
            (Some(name), _) => vec![find_account(sql, &Actor::oncebook(), name)?],
            (_, Some(parent)) => Some(accounts_within(sql, parent.as_str(), of.currency)?)
                .filter(|accounts| !accounts.is_empty())
                .ok_or_else(|| {
                    Code::AccountNotFound
                        .because(format!("there is no account in {} within {parent}", of.currency))
                })?,
            _ => Vec::new(),
        };
        let statements = feed
            .source
            .as_deref()
            .map(|source| statements_of(sql, source))
            .transpose()?
            .unwrap_or_default();
        let filters = [
            feed.only.as_deref().map(pattern).transpose()?,
            feed.except.as_deref().map(pattern).transpose()?,
        ];
        Ok(Self { side, of, feed, settings, filters, accounts, statements })
    }

    pub fn bank(&self) -> Option<BankFeed<'_>> {
        let (source, bank_account) =
            self.feed.source.as_deref().zip(self.feed.bank_account.as_deref())?;
        Some(BankFeed {
            source,
            statements: &self.statements,
            bank_account,
            currency: self.of.currency,
        })
    }

    pub fn fits_filters(&self, item: Item<'_>) -> bool {
        let [only, except] = &self.filters;
        only.as_ref().is_none_or(|only| fits(only, item))
            && !except.as_ref().is_some_and(|except| fits(except, item))
    }

    /// Adds an item that is within the reconciliation. Some banks send lines of no amount, which nothing could match.
    pub fn admit(&self, pool: &mut Pool, facts: Facts, item: Item<'_>) {
        if facts.amount_minor != 0
            && self.of.definition().start.as_ref().is_none_or(|start| item.on > start.on)
            && self.fits_filters(item)
        {
            pool.push(facts, item);
        }
    }

    pub fn oriented(&self, amount_minor: i64) -> i64 {
        if self.feed.reversed { -amount_minor } else { amount_minor }
    }

    fn of_movement(&self, movement: Movement<'_>, take: impl FnOnce(Facts, Item<'_>)) {
        let Movement {
            posting_id,
            effective_on: on,
            reference,
            counterparty,
            description,
            reverses,
            ..
        } = movement;
        let (amount_minor, posting) =
            (self.oriented(movement.amount_minor), |id| ItemId::new(Kind::Posting, id));
        take(
            Facts { id: posting(posting_id), amount_minor, reverses: reverses.map(posting) },
            Item { on, amount_minor, reference, counterparty, description },
        );
    }

    fn of_line(
        &self,
        StoredLine { content_id, line, .. }: &StoredLine,
        take: impl FnOnce(Facts, Item<'_>),
    ) {
        let gross =
            line.details.as_ref().and_then(|details| details.gross).filter(|_| self.feed.gross);
        let matching_minor = self.oriented(
            gross
                .and_then(|gross| self.of.currency.to_minor(gross).ok())
                .unwrap_or(line.amount_minor),
        );
        let amount_minor = if self.of.definition().fees_to.is_some() {
            self.oriented(line.amount_minor)
        } else {
            matching_minor
        };
        let facts =
            Facts { id: ItemId::new(Kind::Line, *content_id), amount_minor, reverses: None };
        line.as_item(|item| take(facts, Item { amount_minor: matching_minor, ..item }));
    }

    fn outstanding(&self, mut take: impl FnMut(Facts, Item<'_>)) -> Result<()> {
        let all = self.of.definition().start.iter().flat_map(|start| &start.outstanding);
        let mut copies = foldhash::HashMap::<String, i64>::default();
        for item @ Outstanding { date, amount, reference, counterparty, description, .. } in
            all.filter(|item| item.side == self.side)
        {
            // Its id comes from its content, so that editing the list gives no item another's.
            let amount_minor = self.of.currency.to_minor(*amount)?;
            let content =
                to_json(&(item.side, date, amount_minor, reference, counterparty, description));
            let copy = *copies.entry(content.clone()).and_modify(|copy| *copy += 1).or_default();
            let id = ItemId::of_content(
                Kind::Outstanding,
                Spelling::new("outstanding 1").text(&content).number(copy),
            );
            take(
                Facts { id, amount_minor, reverses: None },
                Item { on: *date, amount_minor, reference, counterparty, description },
            );
        }
        Ok(())
    }

    /// What has changed after a position. Open lines come again if their days were touched.
    /// A query's side gives only its outstanding items.
    pub fn news(&self, sql: &mut Transaction<'_>, after: i64, open: &OpenItems) -> Result<News> {
        let mut news =
            News { is_complete: after == 0 && !self.feed.is_selected(), ..News::default() };
        let pool = &mut news.pool;
        if after == 0 || self.feed.is_selected() {
            self.outstanding(|facts, item| pool.push(facts, item))?;
        }
        if !self.accounts.is_empty() {
            movements_after(sql, self.settings, &self.accounts, after, |movement| {
                self.of_movement(movement, |facts, item| self.admit(pool, facts, item))
            })?;
        }
        if let Some(bank) = self.bank() {
            let (lines, first_new) = bank.lines_touched(sql, after)?;
            for line in lines.iter().filter(|line| {
                line.id >= first_new || open.contains_key(&ItemId::new(Kind::Line, line.content_id))
            }) {
                self.of_line(line, |facts, item| self.admit(pool, facts, item));
            }
            news.ended =
                bank.ended(sql, after)?.into_iter().map(|id| ItemId::new(Kind::Line, id)).collect();
        }
        Ok(news)
    }

    /// Items that it has had, whether or not they still count.
    pub fn fetch(&self, sql: &mut Transaction<'_>, ids: &[ItemId]) -> Result<Vec<Record>> {
        let numbers = |kind| {
            ids.iter()
                .filter(|id| id.kind() == kind)
                .map(|id| id.number().into())
                .collect::<Vec<Value<'_>>>()
        };
        let mut records = Vec::new();
        self.outstanding(|facts, item| {
            records.extend(ids.contains(&facts.id).then(|| Record::new(self.side, facts, item)))
        })?;
        let mut take = |facts, item: Item<'_>| records.push(Record::new(self.side, facts, item));
        movements_by_id(sql, self.settings, &numbers(Kind::Posting), |movement| {
            self.of_movement(movement, &mut take)
        })?;
        lines_by_id(sql, &numbers(Kind::Line), |line| self.of_line(&line, &mut take))?;
        query::rows_by_id(sql, &numbers(Kind::Row), take)?;
        Ok(records)
    }

    /// The balance at the end of a day that the ledger or the bank itself gives, if it is that of the side's items.
    pub fn stated_balance(&self, sql: &mut Transaction<'_>, day: Date) -> Result<Option<i128>> {
        let is_partial = self.feed.is_filtered()
            || self.feed.is_selected()
            || self.feed.gross && self.of.definition().fees_to.is_none();
        let balance = match self.bank() {
            _ if is_partial => None,
            Some(bank) => bank.stated_balance(sql, day)?,
            None => Some(sums(sql, &self.accounts, day, i64::MAX)?.into_iter().sum()),
        };
        Ok(balance.map(|balance| balance * i128::from(self.oriented(1))))
    }

    /// The balance that the side starts with, and what `items` add to it by a day.
    pub fn balance_of(
        &self,
        items: impl Iterator<Item = (ItemId, Date, i64)>,
        day: Date,
    ) -> Result<i128> {
        let start = self
            .of
            .definition()
            .start
            .as_ref()
            .map(|start| [start.left_balance, start.right_balance][self.side as usize]);
        let start =
            start.map(|balance| self.of.currency.to_minor(balance)).transpose()?.unwrap_or(0);
        let added = items.filter(|(id, on, _)| id.kind() != Kind::Outstanding && *on <= day);
        Ok(i128::from(start)
            + added.map(|(.., amount_minor)| i128::from(amount_minor)).sum::<i128>())
    }

    /// For a side that is no query.
    pub fn summed_balance(&self, sql: &mut Transaction<'_>, day: Date) -> Result<i128> {
        let Pool { items, facts } = self.news(sql, 0, &OpenItems::new())?.pool;
        self.balance_of(
            (0..).zip(facts).map(|(at, facts)| (facts.id, items.on(at), facts.amount_minor)),
            day,
        )
    }

    pub fn alert_if_empty(&self, items: usize) -> Option<String> {
        (items == 0).then(|| format!("the {} side has no items", self.side))
    }

    /// How people call it.
    pub fn title(&self) -> String {
        let Feed { account, accounts, source, bank_account, database, dataset, .. } = self.feed;
        let names = account.iter().chain(accounts).map(|name| name.as_str()).chain(
            source.iter().chain(bank_account).chain(database).chain(dataset).map(String::as_str),
        );
        if let Some((bank, stage)) = self.feed.payments.as_ref().zip(self.feed.stage) {
            return format!("{stage} payments of {bank}");
        }
        names.collect::<Vec<_>>().join(" ").trim_end().into()
    }
}

pub(super) fn fits(pattern: &Regex, item: Item<'_>) -> bool {
    [item.reference, item.counterparty, item.description].iter().any(|text| pattern.is_match(text))
}
