use std::io::{ErrorKind, Write};

use clap::Args;
use oncebook::{AccountName, ExportFormat, GetReport, ReportKind};

use crate::failure::{Outcome, Status, invalid};
use crate::options::{Global, Span, named, prefix};
use crate::output::table;

/// Show a trial balance, a balance sheet, an income statement or a roll-up
#[derive(Debug, Args)]
#[command(
    after_help = "Example: oncebook report income-statement --from 2026-12-01 --to 2026-12-31"
)]
pub struct Report {
    /// trial-balance, balance-sheet, income-statement or roll-up
    #[arg(value_parser = named::<ReportKind>)]
    kind: ReportKind,
    /// Only this account and those under it
    #[arg(value_parser = prefix)]
    prefix: Option<AccountName>,
    /// Add accounts up by their first so many segments
    #[arg(long, value_name = "N")]
    depth: Option<u8>,
    /// Count adjustments on their effective dates, instead of showing a closed period as it was closed
    #[arg(long)]
    corrected: bool,
    #[command(flatten)]
    span: Span,
}

/// Write the journal to standard output
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook export --format hledger > book.journal")]
pub struct Export {
    #[arg(long, value_name = "csv|jsonl|hledger", value_parser = named::<ExportFormat>, default_value = "csv")]
    format: ExportFormat,
    /// Only entries that post to this account
    #[arg(long, value_name = "NAME")]
    account: Option<AccountName>,
    /// Count adjustments on their effective dates, instead of in the period that was open
    #[arg(long)]
    corrected: bool,
    #[command(flatten)]
    span: Span,
}

impl Report {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { kind, prefix, depth, corrected, span: Span { from, to, known_at } } = self;
        let report = global.session()?.query(&GetReport {
            prefix,
            depth,
            corrected,
            from,
            to,
            known_at,
            ..GetReport::new(kind)
        })?;
        let fields: &[&str] = if kind == ReportKind::TrialBalance {
            &["account", ">debit", ">credit", "currency"]
        } else {
            &["account", ">amount", "currency"]
        };
        global.show(&report, |out| {
            if report.closed {
                writeln!(out, "As closed")?;
            }
            table(out, fields, &report.rows.items)?;
            report.totals.iter().try_for_each(|total| {
                writeln!(
                    out,
                    "Total {}: {} {}",
                    total.name.replace('_', " "),
                    total.amount,
                    total.currency
                )
            })
        })?;
        Ok(Status::Clean)
    }
}

impl Export {
    pub fn run(self, global: &Global) -> Outcome {
        if global.json {
            return Err(invalid(
                "an export is not one JSON value; pass --format jsonl instead of --json",
            ));
        }
        let Self { format, account, corrected, span: Span { from, to, known_at } } = self;
        let (session, mut out) = (global.session()?, std::io::stdout().lock());
        for piece in session.book.export(
            &session.actor,
            oncebook::Export { format, account, from, to, known_at, corrected },
        ) {
            match out.write_all(&piece?) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written?,
            }
        }
        Ok(Status::Clean)
    }
}
