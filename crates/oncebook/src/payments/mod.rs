//! Payments to banks: each reference is paid once, whatever the bank or the network does.
//!
//! A run's file is built once, and committed before it is sent. It is recorded as unknown before it
//! leaves, and only the bank's word or two people end that. Only a booked line moves cash.

mod answers;
mod approval;
mod checks;
mod creation;
mod lines;
mod listing;
mod looks;
mod oversight;
mod recorder;
mod recovery;
mod sending;
mod statuses;
mod stored;
pub(crate) mod tables;

use oncebook_core::lifecycle::Lifecycle;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::RunState::{
    Accepted, Approved, Canceled, Completed, Draft, Loading, PaidElsewhere, Shadow, Submitted,
    Unknown,
};
pub(crate) use self::answers::{apply_answers, lines_of_bank};
pub use self::approval::{ApproveRun, CancelRun, ResendRun};
pub(crate) use self::checks::{check_payments, items_at};
pub use self::creation::CreateRun;
pub use self::listing::{
    Funding, GetPayment, GetRun, GetRunFile, ListPayments, ListRuns, Payment, PaymentDetail,
    PaymentRun, Share,
};
pub use self::looks::Look;
pub(crate) use self::oversight::{
    doubt_unfinished, standing_payment, twin_payments, unknown_payments,
};
pub use self::recovery::{Finding, RecallPayment, ResolvePayments, ReversePayment};
pub(crate) use self::sending::dispatch_runs;
pub(crate) use self::stored::accounts_of;

pub static RUN_LIFECYCLE: Lifecycle<RunState> = Lifecycle {
    name: "run",
    initial: Loading,
    moves: &[
        (Loading, "extended", Loading),
        (Loading, "created", Draft),
        (Loading, "noted", PaidElsewhere),
        (Draft, "approved", Approved),
        (Draft, "shadowed", Shadow),
        // Committed before the file leaves, so a crash can never make us send it again.
        (Approved, "sending", Unknown),
        // `Unknown` has no way back to `Approved`: paying twice is worse than paying late.
        (Unknown, "delivered", Submitted),
        (Unknown, "resend_ordered", Unknown),
        (Unknown, "sending", Unknown),
        (Submitted, "resend_ordered", Submitted),
        (Submitted, "sending", Unknown),
        (Approved, "restored", Unknown),
        (Unknown, "restored", Unknown),
        (Submitted, "restored", Unknown),
        // Somebody may have carried the file to the bank by hand.
        (Approved, "answered", Accepted),
        (Unknown, "answered", Accepted),
        (Submitted, "answered", Accepted),
        (Accepted, "completed", Completed),
        (Loading, "canceled", Canceled),
        (Draft, "canceled", Canceled),
        (Approved, "canceled", Canceled),
        (Shadow, "canceled", Canceled),
        (PaidElsewhere, "canceled", Canceled),
    ],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Its creation was cut off. Create it again, or cancel it.
    Loading,
    Draft,
    Approved,
    Unknown,
    Submitted,
    /// The bank has acted on it, and some payments are in flight.
    Accepted,
    /// None is in flight.
    Completed,
    Canceled,
    Shadow,
    PaidElsewhere,
}

oncebook_core::display_as_serialized!(RunState);
