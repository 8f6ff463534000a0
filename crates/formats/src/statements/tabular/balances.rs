//! A table's own controls: its running balance, its rows of balances, and its totals.

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{StatedBalance, Status};

use super::columns::{AMOUNT, CURRENCY, MONEY_IN, MONEY_OUT};
use super::labels::Balance;
use super::rows::{BalanceRow, Figure, Rows};
use crate::Malformed;
use crate::statements::BankFile;
use crate::table::{Table, TotalsRow};

/// The sums of the cells as they are written: of debits and of others, the booked rows' and all.
pub(super) struct ColumnSums([[Decimal; 2]; 2]);

#[derive(Clone, Copy)]
struct Step {
    file_line: u64,
    on: Date,
    amount_minor: i64,
    balance_minor: Option<i64>,
}

/// What a running balance shows.
enum Verdict {
    /// The balances before the first row and after the last.
    Ends([i64; 2]),
    Holds,
    /// It falls by what comes in.
    Opposite,
    Fails(Miss),
}

struct Miss {
    /// How many steps held before it.
    after: usize,
    file_line: u64,
    stated: i64,
    computed: i128,
}

/// "Total" is also a company, so a row with a date is a total only if it is the sum of the others.
pub(super) fn drop_dated_total(rows: &mut Rows) -> bool {
    let Some((last, others @ [_, _, ..])) =
        rows.figures.split_last().filter(|_| rows.ends_like_a_total())
    else {
        return false;
    };
    let is_one = others.iter().map(|figure| i128::from(figure.amount_minor)).sum::<i128>()
        == last.amount_minor.into();
    if is_one {
        rows.figures.pop();
        rows.balances.pop();
        rows.flags.pop();
    }
    is_one
}

impl ColumnSums {
    pub fn of(rows: &Rows) -> Self {
        Self([true, false].map(|is_debit| {
            [false, true].map(|all| {
                rows.sum(|figure| (all || rows.is_booked(figure)) && figure.is_debit == is_debit)
            })
        }))
    }

    /// `rows` have their signs by now.
    pub fn check(&self, table: &Table<'_>, totals: &[TotalsRow], rows: &Rows, file: &mut BankFile) {
        let Self([debits, others]) = *self;
        let [money_out, money_in] = [-1, 1].map(|sign| {
            rows.sum(|figure| rows.is_booked(figure) && figure.amount_minor.signum() == sign)
        });
        let net = rows.sum(|figure| rows.is_booked(figure));
        for (column, [booked, all]) in [(MONEY_OUT, debits), (MONEY_IN, others), (AMOUNT, others)] {
            let sums = if column == AMOUNT {
                &[booked, all, net, money_out, money_in][..]
            } else {
                &[booked, all, net]
            };
            match table.check_totals(totals, (column, CURRENCY), sums, rows.figures.len() as u64) {
                Some(Err((line, mismatch))) => file.fail_control(line, mismatch),
                checked => file.has_controls |= checked.is_some(),
            }
        }
    }
}

/// Checks each account's balances, and gives its statement those that are beyond doubt.
pub(super) fn check(
    rows: &mut Rows,
    knows_signs: bool,
    file: &mut BankFile,
) -> Result<(), Malformed> {
    if rows.balances.is_empty() && rows.balance_rows.is_empty() {
        return Ok(());
    }
    let mut steps: Vec<Vec<Step>> = vec![Vec::new(); rows.statements.len()];
    for (at, &Figure { amount_minor, file_line, booked_on: on, statement, .. }) in
        rows.figures.iter().enumerate()
    {
        let balance_minor = rows.balances.get(at).copied().flatten();
        steps[statement as usize].push(Step {
            file_line: file_line.into(),
            on,
            amount_minor,
            balance_minor,
        });
    }
    let booked: Vec<usize> =
        (0..steps.len()).filter(|at| rows.statements[*at].status == Status::Booked).collect();
    // A row that only gives a balance does not say whose it is.
    let balance_rows = if booked.len() == 1 { &rows.balance_rows[..] } else { &[] };
    if let Some(row) = rows.balance_rows.iter().find(|row| row.kind.is_none() && booked.len() > 1) {
        return Err(Malformed::at(row.file_line, "the row has no amount; fill one in"));
    }
    let mut ends = Vec::new();
    for at in booked {
        let (statement, mut own) = (&rows.statements[at], std::mem::take(&mut steps[at]));
        let currency = statement.currency;
        let days = own.iter().map(|step| step.on).min().zip(own.iter().map(|step| step.on).max());
        own.extend(balance_rows.iter().filter(|row| row.kind.is_none()).filter_map(|row| {
            Some(Step {
                file_line: row.file_line,
                on: row.on?,
                amount_minor: 0,
                balance_minor: currency.to_minor(row.amount).ok(),
            })
        }));
        own.sort_by_key(|step| step.file_line);
        let pending = rows.pending_beside(statement).map_or(&[][..], |at| &steps[at as usize]);
        let (running, stated) =
            (follow_any_way(&own, pending), stated_ends(balance_rows, &own, currency));
        file.has_controls |= running.is_some() || stated.is_some();
        let mut known = Vec::new();
        for (verdict, what) in [(running, "running"), (stated, "closing")] {
            match verdict {
                Some(Verdict::Ends(ends)) => known.push(ends),
                Some(Verdict::Opposite) if !knows_signs => {
                    return Err(Malformed::whole_file(
                        "its balance falls by its positive amounts; pass --debit-sign positive if those are money out, or negative if the balance is what is owed",
                    ));
                }
                Some(Verdict::Fails(Miss { file_line, stated, computed, .. })) => {
                    let (stated, computed) = (currency.amount(stated), currency.amount(computed));
                    file.fail_control(
                        file_line,
                        format!("the {what} balance is {stated}, but the lines lead to {computed}"),
                    );
                }
                _ => {}
            }
        }
        for (side, kind) in [Balance::Opening, Balance::Closing].into_iter().enumerate() {
            if let (Some(row), Some(ends)) = (only(balance_rows, kind), known.first()) {
                file.control(row.file_line, "balance", row.amount, currency.amount(ends[side]));
            }
        }
        ends.extend(known.first().zip(days).map(|(ends, days)| (at, *ends, days)));
    }
    for (at, [opening, closing], (first_on, last_on)) in ends {
        rows.statements[at].opening = Some(StatedBalance { on: first_on, amount_minor: opening });
        rows.statements[at].closing = Some(StatedBalance { on: last_on, amount_minor: closing });
    }
    Ok(())
}

fn only(rows: &[BalanceRow], kind: Balance) -> Option<&BalanceRow> {
    let mut of_the_kind = rows.iter().filter(|row| row.kind == Some(kind));
    of_the_kind.next().filter(|_| of_the_kind.next().is_none())
}

/// With one row for each, the lines must lead from the opening balance to the closing one.
fn stated_ends(rows: &[BalanceRow], steps: &[Step], currency: Currency) -> Option<Verdict> {
    let (opening, closing) = (only(rows, Balance::Opening)?, only(rows, Balance::Closing)?);
    let ends = [currency.to_minor(opening.amount).ok()?, currency.to_minor(closing.amount).ok()?];
    let moved: i128 = steps.iter().map(|step| i128::from(step.amount_minor)).sum();
    Some(match i128::from(ends[1]) - i128::from(ends[0]) {
        change if change == moved => Verdict::Ends(ends),
        change if change == -moved => Verdict::Opposite,
        _ => Verdict::Fails(Miss {
            after: 0,
            file_line: closing.file_line,
            stated: ends[1],
            computed: i128::from(ends[0]) + moved,
        }),
    })
}

/// `steps` are in the order of the file. `None` if they have no running balance.
fn follow_any_way(steps: &[Step], pending: &[Step]) -> Option<Verdict> {
    let mut stated = steps.iter().filter_map(|step| step.balance_minor);
    // Some exports repeat today's balance on every row.
    stated.next().filter(|first| stated.any(|other| other != *first))?;
    let both_ways = |steps: Vec<Step>| [steps.iter().rev().copied().collect(), steps];
    let orders = both_ways(steps.into());
    let by_date = orders.clone().map(|mut steps: Vec<Step>| {
        steps.sort_by_key(|step| step.on);
        steps
    });
    let [one, other] = by_date.each_ref().map(|steps| follow(steps, 1).ok());
    if let Some(ends) = one.xor(other).or(one.filter(|_| one == other)) {
        return Some(Verdict::Ends(ends));
    }
    let mut with_pending = [steps, pending].concat();
    with_pending.sort_by_key(|step| step.file_line);
    let with_pending = both_ways(with_pending);
    let holds = |sign| {
        orders.iter().chain(&with_pending).any(|steps| follow(steps, sign).is_ok())
            || holds_by_day(&by_date[0], sign)
    };
    match (holds(1), holds(-1)) {
        (true, _) => Some(Verdict::Holds),
        (_, true) => Some(Verdict::Opposite),
        _ => orders
            .iter()
            .filter_map(|steps| follow(steps, 1).err())
            .max_by_key(|miss| miss.after)
            .map(Verdict::Fails),
    }
}

/// The balances before the first step and after the last.
fn follow(steps: &[Step], sign: i128) -> Result<[i64; 2], Miss> {
    let (mut moved, mut opening) = (0, None);
    for (after, &Step { file_line, amount_minor, balance_minor, .. }) in steps.iter().enumerate() {
        moved += sign * i128::from(amount_minor);
        let Some(stated) = balance_minor else { continue };
        let computed = *opening.get_or_insert(i128::from(stated) - moved) + moved;
        if computed != stated.into() {
            return Err(Miss { after, file_line, stated, computed });
        }
    }
    let opening = opening.unwrap_or_default();
    Ok([opening, opening + moved]
        .map(|balance| balance.clamp((i64::MIN + 1).into(), i64::MAX.into()) as i64))
}

/// For banks that list a day's rows in another order than they booked them in: some balance of each
/// day must be that of its end.
fn holds_by_day(steps: &[Step], sign: i128) -> bool {
    let (mut moved, mut openings) = (0, None::<Vec<i128>>);
    for day in steps.chunk_by(|a, b| a.on == b.on) {
        let before = moved;
        moved += day.iter().map(|step| sign * i128::from(step.amount_minor)).sum::<i128>();
        let mut fitting: Vec<i128> =
            day.iter().filter_map(|step| Some(i128::from(step.balance_minor?) - moved)).collect();
        if fitting.is_empty() {
            continue;
        }
        fitting.sort_unstable();
        // Each balance but the last is also the one before another row, unless all give the last.
        if fitting.len() == day.len() && fitting.first() != fitting.last() {
            let starts = day.iter().map(|step| {
                i128::from(step.balance_minor.unwrap_or(0)) - sign * i128::from(step.amount_minor)
            });
            let unmet: Vec<i128> =
                starts.filter(|start| fitting.binary_search(&(start - moved)).is_err()).collect();
            fitting.retain(|opening| {
                unmet.len() < 2 && unmet.iter().all(|start| start - before == *opening)
            });
        }
        match &mut openings {
            Some(openings) => openings.retain(|opening| fitting.binary_search(opening).is_ok()),
            None => openings = Some(fitting),
        }
    }
    openings.is_some_and(|openings| !openings.is_empty())
}
