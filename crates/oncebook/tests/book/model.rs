//! Random work, compared with a model that is too plain to be wrong.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, date};

use crate::support::*;

/// Enough for balances to be read both by seeking and by scanning.
const ACCOUNTS: usize = 120;
/// The first few may not be overdrawn.
const GUARDED: usize = 3;

#[derive(Default)]
struct Model {
    outcomes: HashMap<String, (NewEntry, Result<(), Code>)>,
    journal: Vec<NewEntry>,
    cents: BTreeMap<AccountName, i128>,
}

fn account(number: usize) -> AccountName {
    name(&format!("assets:a{number:03}"))
}

fn any_day(dice: &mut Rng) -> Date {
    date(2026, 12, 1) + dice.i32(0..60).days()
}

fn any_entry(dice: &mut Rng, key: usize) -> NewEntry {
    let mut cents: Vec<i128> = (0..dice.usize(1..4))
        .map(|_| dice.i128(1..500) * if dice.bool() { 1 } else { -1 })
        .collect();
    cents.push(-cents.iter().sum::<i128>() + i128::from(dice.u8(..20) == 0));
    let posting = |cents| {
        let among = if dice.bool() { GUARDED + 1 } else { ACCOUNTS };
        NewPosting::new(account(dice.usize(..among)), Decimal::new(cents, 2))
    };
    NewEntry {
        postings: cents.into_iter().map(posting).collect(),
        key: key.to_string().into(),
        effective_on: Some(any_day(dice)),
        reference: format!("R{}", dice.u8(..)).into(),
        metadata: [("till".into(), dice.u8(..9).to_string())].into(),
        ..NewEntry::default()
    }
}

fn cents_of(entry: &NewEntry) -> impl Iterator<Item = (&AccountName, i128)> {
    entry.postings.iter().map(|posting| (&posting.account, posting.amount.at_scale(2).unwrap()))
}

impl Model {
    fn post(&mut self, entry: &NewEntry) -> Result<(), Code> {
        if cents_of(entry).any(|(_, cents)| cents == 0) {
            return Err(Code::Invalid);
        }
        if let Some((first, outcome)) = self.outcomes.get(entry.key.as_str()) {
            return if first == entry { *outcome } else { Err(Code::KeyReused) };
        }
        let mut after = self.cents.clone();
        cents_of(entry).for_each(|(account, cents)| *after.get_mut(account).unwrap() += cents);
        let outcome = if after.values().sum::<i128>() != 0 {
            Err(Code::Unbalanced)
        } else if after.values().take(GUARDED).any(|cents| *cents < 0) {
            Err(Code::InsufficientFunds)
        } else {
            self.cents = after;
            self.journal.push(entry.clone());
            Ok(())
        };
        self.outcomes.insert(entry.key.to_string(), (entry.clone(), outcome));
        outcome
    }

    fn balances(&self, known: usize, day: Date) -> Vec<i128> {
        let mut sums: BTreeMap<&AccountName, i128> =
            self.cents.keys().map(|account| (account, 0)).collect();
        for entry in self.journal[..known].iter().filter(|entry| entry.effective_on <= Some(day)) {
            cents_of(entry).for_each(|(account, cents)| *sums.get_mut(account).unwrap() += cents);
        }
        sums.into_values().collect()
    }

    fn keys_where(&self, wanted: impl Fn(&NewEntry) -> bool) -> Vec<String> {
        let mut entries: Vec<&NewEntry> =
            self.journal.iter().filter(|entry| wanted(entry)).collect();
        entries.sort_by_key(|entry| entry.effective_on);
        entries.iter().map(|entry| entry.key.to_string()).collect()
    }
}

fn cents(accounts: Vec<Account>) -> Vec<i128> {
    accounts.iter().map(|account| account.balance.at_scale(2).unwrap()).collect()
}

/// Reads page by page.
fn keys(book: &Book, mut query: ListEntries, dice: &mut Rng) -> Vec<String> {
    let mut keys = Vec::new();
    loop {
        let page =
            book.ask(&ListEntries { limit: Some(dice.u32(1..700)), ..query.clone() }).unwrap();
        keys.extend(page.items.iter().map(|entry| entry.key.to_string()));
        query.after = page.next;
        if query.after.is_none() {
            return keys;
        }
    }
}

on_both_stores!(
    fn the_ledger_agrees_with_the_model(place: &Place) {
        let (mut dice, mut model, books) = (dice(), Model::default(), [book(place), book(place)]);
        for number in 0..ACCOUNTS {
            let opening = OpenAccount {
                no_overdraft: number < GUARDED,
                ..OpenAccount::new(account(number), "EUR".parse().unwrap())
            };
            books[0].run(&opening).unwrap();
            model.cents.insert(account(number), 0);
        }

        let (mut requests, mut moments) = (Vec::<NewEntry>::new(), Vec::new());
        for _ in 0..40 {
            let book = &books[dice.usize(..2)];
            let start = requests.len();
            for number in start..start + dice.usize(1..600) {
                let earlier = dice.usize(number.saturating_sub(300)..=number);
                requests.push(match dice.u8(..10) {
                    0 if earlier < number => requests[earlier].clone(),
                    1 => any_entry(&mut dice, earlier),
                    _ => any_entry(&mut dice, number),
                });
            }
            let pending: Vec<_> =
                requests[start..].iter().map(|entry| book.submit(&me(), entry.clone())).collect();
            let mut latest = None;
            for (entry, pending) in requests[start..].iter().zip(pending) {
                let Answer { result, replayed } = pending.wait().unwrap();
                assert_eq!(
                    result.as_ref().map(drop).map_err(|refusal| refusal.code),
                    model.post(entry),
                    "{entry:?}"
                );
                latest =
                    result.ok().filter(|_| !replayed).map(|posted| posted.recorded_at).or(latest);
            }
            moments.extend(latest.map(|instant| (instant, model.journal.len())));

            assert_eq!(
                cents(accounts(book, "", None, None)),
                model.cents.values().copied().collect::<Vec<_>>()
            );
            let Some(&(instant, known)) = dice.choice(&moments) else { continue };
            let (day, number) = (any_day(&mut dice), dice.usize(..GUARDED + 3));
            let expected = model.balances(known, day);
            assert_eq!(cents(accounts(book, "", Some(day), Some(instant))), expected);
            assert_eq!(
                cents(accounts(book, account(number).as_str(), Some(day), Some(instant))),
                [expected[number]]
            );
            let span = GetStatement {
                from: Some(any_day(&mut dice).min(day)),
                to: Some(day),
                known_at: Some(instant),
                ..GetStatement::of(account(number))
            };
            let statement = book.ask(&span).unwrap();
            let closing =
                statement.lines.items.last().map_or(statement.opening_balance, |line| line.balance);
            assert_eq!(closing.at_scale(2), Some(expected[number]));
        }

        let book = &books[0];
        assert!(place.count("index_segment") > 0);
        let by_account = ListEntries { account: Some(account(0)), ..ListEntries::default() };
        assert_eq!(
            keys(book, by_account, &mut dice),
            model.keys_where(|entry| cents_of(entry).any(|(name, _)| *name == account(0)))
        );
        let by_reference = ListEntries { reference: Some("R7".into()), ..ListEntries::default() };
        assert_eq!(
            keys(book, by_reference, &mut dice),
            model.keys_where(|entry| entry.reference == "R7")
        );
        let (from, to) = (Some(date(2026, 12, 20)), Some(date(2027, 1, 10)));
        let by_metadata =
            ListEntries { metadata: Some("till=3".into()), from, to, ..ListEntries::default() };
        assert_eq!(
            keys(book, by_metadata, &mut dice),
            model
                .keys_where(|entry| entry.metadata["till"] == "3"
                    && (from..=to).contains(&entry.effective_on))
        );
        // A trial balance cannot see an entry that was applied twice, so each key is counted.
        assert_eq!(keys(book, ListEntries::default(), &mut dice), model.keys_where(|_| true));
        assert_eq!(verified(book), model.journal.len() as u64);
    }
);
