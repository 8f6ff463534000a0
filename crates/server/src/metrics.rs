//! The status, as Prometheus reads it.

use std::fmt::{Display, Write};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header;
use axum::response::IntoResponse;
use oncebook::{Decimal, GetStatus, Query, Status};

use crate::api::Reply;
use crate::gate::{Caller, Gate, Lane};
use crate::incoming::Incoming;

#[derive(Default)]
struct Page(String);

pub async fn answer(State(gate): State<Arc<Gate>>, request: Request) -> Reply {
    let incoming = Incoming::new(request).await?;
    let Caller { book, actor } = gate.authenticate(incoming.bearer()?, GetStatus::NEEDS).await?;
    let ticket = gate.enter(&book, Lane::Read)?;
    let status = ticket.run(move || book.query(&actor, &GetStatus { days: Some(0) })).await??;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], Page::of(&status).0)
        .into_response())
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

fn seconds_in(number: Decimal, unit: i128) -> Option<i128> {
    number.times(Decimal::new(unit, 0), 0)
}

impl Page {
    fn of(
        Status {
            position, paused, monitors_stopped, monitors, projections, figures, commits, ..
        }: &Status,
    ) -> Self {
        let mut page = Self::default();
        page.one("position", "The last position of the feed.", Some(position));
        page.one("paused", "1 from a restore until it is resumed.", Some(u8::from(*paused)));
        page.one(
            "monitors_stopped",
            "1 if a monitor is overdue.",
            Some(u8::from(*monitors_stopped)),
        );
        let of_monitors =
            || monitors.iter().map(|monitor| (label("monitor", &monitor.name), monitor));
        page.family(
            "monitor_last_run_timestamp_seconds",
            "When it last ran.",
            of_monitors().map(|(labels, monitor)| (labels, monitor.ran_at.as_second())),
        );
        page.family(
            "monitor_findings",
            "Its open breaks.",
            of_monitors().map(|(labels, monitor)| (labels, monitor.findings)),
        );
        let behind = projections.iter().map(|one| {
            (format!("{},{}", label("kind", one.kind), label("name", &one.name)), one.behind)
        });
        page.family("projection_lag", "How far it is behind the feed.", behind);
        page.one(
            "automatic_match_ratio",
            "The share of reconciled items that a rule has matched.",
            figures.match_rate,
        );
        let bands = || {
            let currency = |band: &oncebook::AgeBand| {
                band.currency.map(|code| code.to_string()).unwrap_or_default()
            };
            figures.breaks_by_age.iter().map(move |band| {
                (
                    format!("{},{}", label("age", &band.days), label("currency", &currency(band))),
                    band,
                )
            })
        };
        page.family(
            "breaks",
            "Open breaks, by their age in days.",
            bands().map(|(labels, band)| (labels, band.breaks)),
        );
        page.family(
            "break_value",
            "Their amounts, without signs.",
            bands().map(|(labels, band)| (labels, band.value)),
        );
        page.one(
            "missed_service_levels",
            "Open breaks that are past their deadline.",
            Some(figures.missed_service_levels),
        );
        page.one(
            "break_resolution_seconds",
            "The mean time to close a break.",
            figures.hours_to_resolve.and_then(|hours| seconds_in(hours, 3600)),
        );
        page.one(
            "duplicates_caught_total",
            "Repeats that had no second effect.",
            Some(figures.duplicates_caught),
        );
        page.one(
            "unknown_outcomes",
            "Payments and sagas whose outcome is unknown.",
            Some(figures.unknown_outcomes),
        );
        page.one(
            "waiting_approvals",
            "Proposals and runs that wait for a second person.",
            Some(figures.waiting_approvals),
        );
        page.one(
            "outbox_lag",
            "The positions that the slowest subscriber is behind.",
            Some(figures.outbox_lag),
        );
        page.one(
            "suspense_age_seconds",
            "The age of the oldest break about suspense or clearing.",
            Some(figures.suspense_age_days * 86_400),
        );

        let (name, seconds) =
            ("commit_duration_seconds", |micros: u64| Decimal::new(micros.into(), 6));
        page.describe(
            name,
            "histogram",
            "This server's commits, with the wait for the book's lock.",
        );
        let bounds =
            commits.within.iter().map(|(bound, count)| (seconds(*bound).to_string(), *count));
        for (bound, count) in bounds.chain([("+Inf".into(), commits.count)]) {
            page.sample(&format!("{name}_bucket"), &label("le", &bound), count);
        }
        page.sample(&format!("{name}_sum"), "", seconds(commits.total_micros));
        page.sample(&format!("{name}_count"), "", commits.count);
        page
    }

    fn one(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        self.family(name, help, value.map(|value| (String::new(), value)));
    }

    fn family<V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        self.describe(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        samples.into_iter().for_each(|(labels, value)| self.sample(name, &labels, value));
    }

    fn describe(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP oncebook_{name} {help}\n# TYPE oncebook_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let _ = match labels {
            "" => writeln!(self.0, "oncebook_{name} {value}"),
            _ => writeln!(self.0, "oncebook_{name}{{{labels}}} {value}"),
        };
    }
}
