//! Loans and their receipts. Each receipt counts once, as of its effective date.
//!
//! Nothing here keeps a balance. A change replays a borrower's loans without it and with it, and
//! posts the difference.

mod accounts;
mod accrual;
mod batch;
mod checks;
mod collection;
mod debtors;
mod decisions;
mod directory;
mod doubts;
mod drafts;
mod files;
mod lines;
mod listing;
mod opening;
mod receipts;
mod recording;
mod returns;
mod rows;
mod statement;
pub(crate) mod tables;
mod twins;

pub(crate) use self::accrual::{ACCRUE_LOANS, check_accrued};
pub use self::accrual::{Accrual, AccrueLoans};
pub(crate) use self::checks::check_loans;
pub use self::collection::CollectReceipts;
pub(crate) use self::collection::collect_configured;
pub use self::decisions::{AssignReceipt, ReturnReceipt};
pub use self::doubts::DecideReceipt;
pub use self::files::LoanFile;
pub(crate) use self::files::{open_file, record_file};
pub use self::listing::{
    Arrears, ArrearsBand, GetArrears, GetLoan, GetSchedule, ListLoans, Loan, OverdueInstalment,
    Schedule, ScheduledInstalment,
};
pub use self::opening::OpenLoans;
pub use self::receipts::{GetReceipt, LoanReceipt, ReceiptState};
pub use self::recording::RecordReceipts;
pub use self::rows::{LoanReport, RefusedItem};
pub use self::statement::{GetLoanStatement, LoanStatement, LoanStatementLine};

/// What its entries are bound to.
const OWNER: &str = "loan";
