//! Compares what each account has reserved with the holds that are open.

use foldhash::HashMap;
use oncebook_core::account::AccountName;
use oncebook_core::posting::Held;
use oncebook_store::{Transaction, values};

use super::{HOLD_LIFECYCLE, HoldState, load};
use crate::Result;
use crate::book::lifecycle::subjects;
use crate::book::{Settings, Violations};
use crate::error::damaged;
use crate::ledger::all_accounts;

pub(crate) fn check_holds(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    violations: &mut Violations,
) -> Result<()> {
    let accounts = all_accounts(sql)?;
    let mut of_holds: HashMap<&AccountName, _> = accounts
        .iter()
        .map(|account| (&account.name, (account.currency, Held::default())))
        .collect();
    for position in subjects(sql, &HOLD_LIFECYCLE, Some(HoldState::Held), 0, i64::MAX)? {
        let hold =
            load(sql, settings, position)?.ok_or_else(|| damaged("an open hold is missing"))?;
        for posting in &hold.remaining {
            let (currency, held) = of_holds
                .get_mut(&posting.account)
                .ok_or_else(|| damaged("a hold's account is missing"))?;
            held.change(currency.to_minor(posting.amount()).map_err(damaged)?, 1);
        }
        if sql.one(
            "SELECT expires_at FROM hold_expiry WHERE hold = ?1",
            &values![position],
            |row| row.get(0),
        )? != hold.terms.expires_at
        {
            violations.add(
                "holds",
                format_args!("the hold {} would not expire when its terms say", hold.id),
            );
        }
    }
    for account in &accounts {
        if account.held != of_holds[&account.name].1 {
            violations.add(
                "holds",
                format_args!("what {} has reserved is not the sum of its open holds", account.name),
            );
        }
    }
    Ok(())
}
