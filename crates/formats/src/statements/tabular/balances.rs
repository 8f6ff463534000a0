//! A table's own controls: its running balance, its rows of balances, its totals row and its fees.

use oncebook_core::decimal::Decimal;
use oncebook_core::statement::{Details, Line, StatedBalance, Statement, Status};

use super::columns::{AMOUNT, CURRENCY, MONEY_IN, MONEY_OUT};
use super::{Group, has_two_columns, sort_key};
use crate::statements::BankFile;
use crate::table::{Row, Table};

/// A line, and the balance that its row gives.
type Step<'a> = (&'a Line, Option<i64>);

/// The sums of the cells as they are written: the booked rows' and all rows', of debits and others.
pub(super) struct ColumnSums([[Decimal; 2]; 2]);

fn sum(groups: &[Group], counts: impl Fn(&Group, usize) -> bool) -> Decimal {
    groups.iter().fold(Decimal::ZERO, |sum, group| {
        let lines = group.statement.lines.iter().enumerate().filter(|(at, _)| counts(group, *at));
        let minor: i128 = lines.map(|(_, line)| i128::from(line.amount_minor)).sum();
        sum.plus(group.statement.currency.amount(minor)).unwrap_or(sum)
    })
}

fn is_booked(group: &Group) -> bool {
    group.statement.status == Status::Booked
}

impl ColumnSums {
    pub fn of(groups: &[Group]) -> Self {
        Self([true, false].map(|is_debit| {
            [false, true].map(|all| {
                sum(groups, |group, at| {
                    (all || is_booked(group)) && group.notes[at].is_debit == is_debit
                })
            })
        }))
    }

    /// `groups` have their signs by now.
    pub fn check(&self, table: &Table<'_>, totals: Row<'_>, groups: &[Group], file: &mut BankFile) {
        let Self([debits, others]) = *self;
        let net = sum(groups, |group, _| is_booked(group));
        let rows = groups.iter().map(|group| group.notes.len() as u64).sum();
        let columns = match has_two_columns(table) {
            true => &[(MONEY_OUT, debits), (MONEY_IN, others)][..],
            false => &[(AMOUNT, others)],
        };
        for (column, [booked, all]) in columns {
            match totals.check_total((*column, CURRENCY), &[*booked, *all, net], rows) {
                Some(Err(mismatch)) => file.fail_control(totals.line, mismatch),
                checked => file.has_controls |= checked.is_some(),
            }
        }
    }
}

/// Checks each gross amount against its fee and its net, and works out those that are not given.
pub(super) fn check_fees(groups: &mut [Group], file: &mut BankFile) {
    for Group { statement, .. } in groups.iter_mut().filter(|group| is_booked(group)) {
        for Line { file_line, amount_minor, details, .. } in &mut statement.lines {
            let Some(Details { charges: Some(fee), gross, .. }) = details.as_deref_mut() else {
                continue;
            };
            let net = statement.currency.amount(*amount_minor);
            match *gross {
                Some(gross) if Some(gross) != net.plus(*fee) => {
                    file.fail_control(
                        *file_line,
                        format!(
                            "the gross of {gross} less the fee of {fee} is not the net of {net}"
                        ),
                    );
                }
                _ => *gross = gross.or(net.plus(*fee)),
            }
        }
    }
}

/// With one row for each, the lines must lead from the opening balance to the closing one.
pub(super) fn check_stated(
    balances: &[Vec<(u64, Decimal)>; 2],
    groups: &[Group],
    file: &mut BankFile,
) {
    let ([(_, opening)], [(line, closing)]) = (&balances[0][..], &balances[1][..]) else { return };
    let moved = sum(groups, |group, _| is_booked(group));
    let (Some(computed), Some(owed)) = (opening.plus(moved), opening.plus(-moved)) else { return };
    file.control(
        *line,
        "closing balance",
        *closing,
        if owed == *closing { owed } else { computed },
    );
}

/// `groups` are sorted by status, account and currency.
pub(super) fn check_running(groups: &mut [Group], file: &mut BankFile) {
    let (booked, unbooked) = groups.split_at_mut(groups.partition_point(is_booked));
    for group in booked {
        let Statement { bank_account, currency, .. } = &group.statement;
        let pending = unbooked
            .binary_search_by_key(&(Status::Pending, bank_account, *currency), |other| {
                sort_key(&other.statement)
            });
        check_account(group, pending.ok().map(|at| &unbooked[at]), file);
    }
}

fn steps(group: &Group) -> impl Iterator<Item = Step<'_>> {
    group.statement.lines.iter().zip(group.notes.iter().map(|note| note.balance_minor))
}

/// Gives the statement its balances if the rows show beyond doubt what they are.
fn check_account(group: &mut Group, pending: Option<&Group>, file: &mut BankFile) {
    let mut stated = group.notes.iter().filter_map(|note| note.balance_minor);
    // Some exports repeat today's balance on every row.
    if stated.next().is_none_or(|first| stated.all(|other| other == first)) {
        return;
    }
    let forward: Vec<Step<'_>> = steps(group).collect();
    let orders = [forward.iter().rev().copied().collect(), forward];
    let by_date = orders.clone().map(|mut steps| {
        steps.sort_by_key(|(line, _)| line.booked_on);
        steps
    });
    file.has_controls = true;
    let [one, other] = by_date.each_ref().map(|steps| follow(steps, 1).ok());
    if let Some(ends) = one.xor(other).or(one.filter(|_| one == other)) {
        let ((first, _), (last, _)) = (by_date[0][0], by_date[0][by_date[0].len() - 1]);
        let [opening, closing] = [(first, ends[0]), (last, ends[1])]
            .map(|(line, amount_minor)| Some(StatedBalance { on: line.booked_on, amount_minor }));
        (group.statement.opening, group.statement.closing) = (opening, closing);
        return;
    }
    // A card's balance is what is owed.
    let holds = |sign| {
        orders.iter().any(|steps| follow(steps, sign).is_ok()) || holds_by_day(&by_date[0], sign)
    };
    let holds_with_pending = |pending| {
        let mut all: Vec<Step<'_>> = steps(group).chain(steps(pending)).collect();
        all.sort_by_key(|(line, _)| line.file_line);
        follow(&all, 1).is_ok() || follow(&all.into_iter().rev().collect::<Vec<_>>(), 1).is_ok()
    };
    if !holds(1) && !holds(-1) && !pending.is_some_and(holds_with_pending) {
        let misses = orders.iter().filter_map(|steps| follow(steps, 1).err());
        let Some(Miss { line, stated, computed, .. }) = misses.max_by_key(|miss| miss.after) else {
            return;
        };
        let currency = group.statement.currency;
        let (stated, computed) = (currency.amount(stated), currency.amount(computed));
        file.fail_control(
            line,
            format!("the running balance is {stated}, but the lines lead to {computed}"),
        );
    }
}

struct Miss {
    /// How many steps held before it.
    after: usize,
    line: u64,
    stated: i64,
    computed: i128,
}

/// The balances before the first step and after the last.
fn follow(steps: &[Step<'_>], sign: i128) -> Result<[i64; 2], Miss> {
    let (mut moved, mut opening) = (0, None);
    for (after, (line, balance)) in steps.iter().enumerate() {
        moved += sign * i128::from(line.amount_minor);
        let Some(stated) = *balance else { continue };
        let computed = *opening.get_or_insert(i128::from(stated) - moved) + moved;
        if computed != stated.into() {
            return Err(Miss { after, line: line.file_line, stated, computed });
        }
    }
    let opening = opening.unwrap_or_default();
    Ok([opening, opening + moved]
        .map(|balance| balance.clamp((i64::MIN + 1).into(), i64::MAX.into()) as i64))
}

/// For banks that list a day's rows in another order than they booked them in: some balance of each
/// day must be that of its end.
fn holds_by_day(steps: &[Step<'_>], sign: i128) -> bool {
    let (mut moved, mut openings) = (0, None::<Vec<i128>>);
    for day in steps.chunk_by(|a, b| a.0.booked_on == b.0.booked_on) {
        let before = moved;
        moved += day.iter().map(|(line, _)| sign * i128::from(line.amount_minor)).sum::<i128>();
        let mut fitting: Vec<i128> =
            day.iter().filter_map(|(_, balance)| Some(i128::from((*balance)?) - moved)).collect();
        if fitting.is_empty() {
            continue;
        }
        fitting.sort_unstable();
        // Each balance but the last is also the one before another row, unless all give the last.
        if fitting.len() == day.len() && fitting.first() != fitting.last() {
            let starts = day.iter().map(|(line, balance)| {
                i128::from(balance.unwrap_or(0)) - sign * i128::from(line.amount_minor)
            });
            let unmet = starts.filter(|start| fitting.binary_search(&(start - moved)).is_err());
            let unmet: Vec<i128> = unmet.map(|start| start - before).collect();
            fitting.retain(|opening| {
                unmet.iter().take(2).all(|start| start == opening) && unmet.len() < 2
            });
        }
        match &mut openings {
            Some(openings) => openings.retain(|opening| fitting.binary_search(opening).is_ok()),
            None => openings = Some(fitting),
        }
    }
    openings.is_some_and(|openings| !openings.is_empty())
}
