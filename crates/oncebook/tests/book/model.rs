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

fn cents(book: &Book, prefix: &str, as_of: AsOf) -> Vec<i128> {
    book.ledger()
        .balances(prefix, as_of)
        .unwrap()
        .iter()
        .map(|account| account.balance.at_scale(2).unwrap())
        .collect()
}

fn keys(book: &Book, query: EntryQuery) -> Vec<String> {
    book.ledger().entries(&query).unwrap().iter().map(|entry| entry.key.to_string()).collect()
}

on_both_stores!(
    fn the_ledger_agrees_with_the_model(place: &Place) {
        let (mut dice, mut model, books) = (dice(), Model::default(), [book(place), book(place)]);
        for number in 0..ACCOUNTS {
            let opening = NewAccount {
                no_overdraft: number < GUARDED,
                ..NewAccount::new(account(number), "EUR".parse().unwrap())
            };
            books[0].ledger().open_account(&me(), &opening).unwrap();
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
            let pending: Vec<_> = requests[start..]
                .iter()
                .map(|entry| book.ledger().submit(&me(), entry.clone()))
                .collect();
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
                cents(book, "", AsOf::default()),
                model.cents.values().copied().collect::<Vec<_>>()
            );
            let Some(&(instant, known)) = dice.choice(&moments) else { continue };
            let (day, number) = (any_day(&mut dice), dice.usize(..GUARDED + 3));
            let (as_of, expected) = (
                AsOf { effective_on: Some(day), known_at: Some(instant) },
                model.balances(known, day),
            );
            assert_eq!(cents(book, "", as_of), expected);
            assert_eq!(cents(book, account(number).as_str(), as_of), [expected[number]]);
        }

        let book = &books[0];
        assert!(place.count("index_segment") > 0);
        let by_account = EntryQuery { account: Some(account(0)), ..EntryQuery::default() };
        assert_eq!(
            keys(book, by_account),
            model.keys_where(|entry| cents_of(entry).any(|(name, _)| *name == account(0)))
        );
        let by_reference = EntryQuery { reference: Some("R7".into()), ..EntryQuery::default() };
        assert_eq!(keys(book, by_reference), model.keys_where(|entry| entry.reference == "R7"));
        // A trial balance cannot see an entry that was applied twice, so each key is counted.
        assert_eq!(keys(book, EntryQuery::default()), model.keys_where(|_| true));
        assert_eq!(verified(book), model.journal.len() as u64);
    }
);
