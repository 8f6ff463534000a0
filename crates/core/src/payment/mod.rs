//! Payments: what a bank is, who can be paid, and what each of the bank's answers means.

mod bank;
mod ids;
mod payee;
mod standing;
mod status;

pub use self::bank::{Bank, EntryClass, FileFormat, SftpPlace, Transport};
pub use self::ids::{Id, IdKind};
pub use self::payee::{AccountKind, Payee, bank_text, masked, reference_key};
pub use self::standing::{Fact, Footprint, PaymentState, Standing};
pub use self::status::{Meaning, StatusReport, Verdict};
