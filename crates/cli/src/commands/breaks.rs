use clap::{Args, Subcommand};
use jiff::civil::Date;
use oncebook::{
    AccountName, AssignBreaks, Break, CarryBreaks, CorrectBreaks, ExplainBreaks, GetBreak,
    ListBreaks, NoteBreaks, parse_date,
};

use crate::failure::{Outcome, Status};
use crate::options::{Global, Once};
use crate::output::{printable, record, table};

/// Differences that need a person
#[derive(Debug, Subcommand)]
pub enum Breaks {
    /// List the open breaks; the ledger is usually the left side and the bank the right
    #[command(after_help = "Example: oncebook breaks list --overdue")]
    List {
        /// Only this owner's
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        /// Only those past their deadline
        #[arg(long)]
        overdue: bool,
        /// Also those that are closed
        #[arg(long)]
        all: bool,
    },
    /// Show a break with its notes and its history
    #[command(after_help = "Example: oncebook breaks show 7")]
    Show {
        /// The break's id
        id: String,
    },
    /// Give breaks an owner
    #[command(after_help = "Example: oncebook breaks assign 7 8 --owner treasury")]
    Assign {
        #[command(flatten)]
        which: Which,
        /// A person or a team
        #[arg(long, value_name = "NAME")]
        owner: String,
    },
    /// Add a note to breaks
    #[command(after_help = "Example: oncebook breaks note 7 --note 'Asked the bank'")]
    Note {
        #[command(flatten)]
        which: Which,
        /// What to record
        #[arg(long, value_name = "TEXT")]
        note: String,
    },
    /// Let a period close with breaks as known exceptions; they stay open
    #[command(
        after_help = "Example: oncebook breaks carry 7 --through 2027-01-31 --reason 'Refund promised'"
    )]
    Carry {
        #[command(flatten)]
        which: Which,
        /// The period's last day
        #[arg(long, value_name = "DATE", value_parser = parse_date)]
        through: Date,
        /// Why it need not block the close
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Propose an entry that posts the difference of breaks, and closes them
    #[command(
        after_help = "Example: oncebook breaks correct 7 --account expenses:bank --reason 'Account fee'"
    )]
    Correct {
        #[command(flatten)]
        which: Which,
        /// The entry is between this and the reconciliation's ledger account
        #[arg(long, value_name = "NAME")]
        account: AccountName,
        /// The entry's description
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// The entry's effective date [default: that of the latest item]
        #[arg(long, value_name = "DATE", value_parser = parse_date)]
        on: Option<Date>,
    },
    /// Propose to close breaks in which, taken together, no money differs
    #[command(
        after_help = "Example: oncebook breaks explain 7 9 --reason 'Charged twice and refunded'"
    )]
    Explain {
        #[command(flatten)]
        which: Which,
        /// What happened
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

#[derive(Debug, Args)]
pub struct Which {
    /// The breaks' ids
    #[arg(required = true)]
    ids: Vec<i64>,
    #[command(flatten)]
    once: Once,
}

impl Breaks {
    pub fn run(self, global: &Global) -> Outcome {
        let session = global.session()?;
        let changed = match self {
            Self::List { owner, overdue, all } => {
                let breaks = session
                    .query(&ListBreaks { owner, overdue, all, ..ListBreaks::default() })?
                    .items;
                show(global, &breaks)?;
                return Ok(Status::clean_if(
                    breaks.iter().all(|found| found.state.closed_because.is_some()),
                ));
            }
            Self::Show { id } => {
                let found = session.query(&GetBreak { id })?;
                global.show(&found, |out| {
                    record(out, &found.summary).and_then(|()| {
                        table(out, &["at", "transition", "by", "note"], &found.history)
                    })
                })?;
                return Ok(Status::Clean);
            }
            Self::Correct { which: Which { ids, once }, account, reason, on } => {
                return session.run_or_propose(
                    &once,
                    CorrectBreaks { ids, account, reason, effective_on: on },
                );
            }
            Self::Explain { which: Which { ids, once }, reason } => {
                return session.run_or_propose(&once, ExplainBreaks { ids, reason });
            }
            Self::Assign { which: Which { ids, once }, owner } => {
                session.execute(&once, &AssignBreaks { ids, owner })?
            }
            Self::Note { which: Which { ids, once }, note } => {
                session.execute(&once, &NoteBreaks { ids, note })?
            }
            Self::Carry { which: Which { ids, once }, through, reason } => {
                session.execute(&once, &CarryBreaks { ids, through, reason })?
            }
        };
        show(global, &changed)?;
        Ok(Status::Clean)
    }
}

fn show(global: &Global, breaks: &[Break]) -> std::io::Result<()> {
    global.show(&breaks, |out| {
        let mut sorted: Vec<&Break> = breaks.iter().collect();
        sorted.sort_by_key(|open| (&open.origin, open.arose_on));
        let any = |has: fn(&Break) -> bool, field| breaks.iter().any(has).then_some(field);
        let mut fields = vec![">id", "arose_on", "class", "side", ">amount", "currency", "due_on"];
        fields.extend(any(|open| open.state.owner.is_some(), "owner"));
        fields.extend(any(|open| open.state.carried_through.is_some(), "carried_through"));
        fields.extend(any(|open| open.state.closed_because.is_some(), "closed_because"));
        fields.extend(["reference", "description"]);
        for of_origin in sorted.chunk_by(|a, b| a.origin == b.origin) {
            writeln!(out, "{}", printable(&of_origin[0].origin))?;
            table(out, &fields, of_origin)?;
        }
        if breaks.is_empty() { writeln!(out, "No open breaks.") } else { Ok(()) }
    })
}
