use crate::support::*;

fn config(place: &Place, toml: &str) -> Config {
    read_config(&place.write("config.toml", toml)).unwrap()
}

on_both_stores!(
    fn a_config_is_taken_when_first_used_and_an_old_one_undoes_nothing(place: &Place) {
        let book = book(place);
        let [old, new] = ["weekdays", "target"].map(|days| {
            config(place, &format!("calendar.days = '{days}'\nunits.PTS.decimals = 0"))
        });
        for config in [&old, &new, &new, &Config::default()] {
            assert!(book.adopt(&me(), config).unwrap().is_empty());
        }
        assert_eq!(book.adopt(&me(), &old).unwrap().calendar, old.calendar);
        let rules = crate::support::book(place).ask(&GetRules {}).unwrap();
        assert_eq!((rules.version, &rules.config), (2, &new));
        assert_eq!(config(place, &rules.to_toml()).calendar, new.calendar);
        assert_eq!(
            code(book.adopt(&me(), &config(place, "units.PTS.decimals = 2"))),
            Code::RuleConflict
        );
    }

    fn a_dry_run_works_by_a_new_config_and_keeps_none_of_it(place: &Place) {
        let (book, draft) = (shop(place), crate::support::book(place));
        let toml = "templates.t.postings = [{account = 'assets:bank', debit = '7'}, {account = 'income:sales', credit = 'rest'}]";
        let (before, entry) =
            (head(&book), request::<PostEntry>(json!({"key": "k", "template": "t"})));
        assert!(draft.adopt_as_draft(&me(), &config(place, toml)).unwrap().is_empty());
        let tried = draft.execute(Call::by(&me()).dry_run(), &entry).unwrap();
        assert_eq!(tried.postings[0].debit, "7.00".parse().ok());
        assert_eq!((code(draft.run(&entry)), head(&book)), (Code::WrongState, before));
    }

    fn the_business_date_follows_the_zone_the_cut_off_and_the_calendar(place: &Place) {
        // Each calendar, with instants and the business dates of entries that arrive then.
        let target = [
            ("2027-03-25T15:59:00Z", "2027-03-25"),
            ("2027-03-25T16:00:00Z", "2027-03-30"),
            // Daylight saving has begun, so the cut-off comes an hour earlier in UTC.
            ("2027-03-30T14:59:00Z", "2027-03-30"),
            ("2027-03-30T15:00:00Z", "2027-03-31"),
            ("2027-07-05T09:00:00Z", "2027-07-05"),
            ("2027-11-01T15:30:00Z", "2027-11-01"),
            ("2027-12-23T23:30:00Z", "2027-12-27"),
        ];
        let federal = [
            ("2027-03-26T15:00:00Z", "2027-03-26"),
            ("2027-07-02T21:00:00Z", "2027-07-06"),
            ("2027-07-05T15:00:00Z", "2027-07-06"),
            ("2027-12-24T21:59:00Z", "2027-12-24"),
            ("2027-12-25T03:00:00Z", "2027-12-27"),
        ];
        for (zone, calendar, days) in [
            ("Europe/Berlin", "days = 'target'\nholidays = ['2027-12-24']", &target[..]),
            ("America/New_York", "days = 'federal_reserve'", &federal),
        ] {
            let place = place.another();
            let rules = config(&place, &format!("[calendar]\ncut_off = '17:00'\n{calendar}"));
            let options = BookOptions {
                time_zone: Some(zone.into()),
                sandbox: true,
                clock: "2027-01-01T00:00:00Z".parse().ok(),
                rules,
            };
            let books = [Book::init(&location(&place), &options, &me()).unwrap(), shop(&place)];
            for (instant, day) in days {
                // One process sets the clock, and the other posts by it.
                set_clock(&books[0], instant);
                assert_eq!(
                    books[1].post(&me(), sale(instant, "1")).unwrap().effective_on.to_string(),
                    *day,
                    "{instant}"
                );
                assert_eq!(
                    books[1].ask(&GetBusinessDate::default()).unwrap().business_date.to_string(),
                    *day
                );
            }
            let counted_back = books[0]
                .ask(&GetBusinessDate { at: "2027-07-06T12:00:00Z".parse().ok(), add_days: -2 })
                .unwrap();
            assert_eq!(
                counted_back.business_date.to_string(),
                if zone == "Europe/Berlin" { "2027-07-02" } else { "2027-07-01" }
            );
            assert_eq!(
                code(books[0].run(&SetClock {
                    to: days[0].0.parse().ok(),
                    advance_seconds: None,
                    stop: false
                })),
                Code::WrongState
            );
        }
        assert_eq!(
            code(book(place).run(&SetClock { to: None, advance_seconds: Some(1), stop: false })),
            Code::NotASandbox
        );
    }
);

#[test]
fn a_mistake_in_a_config_is_named_with_its_line() {
    let place = Place::sqlite();
    let fault = |toml: &str| read_config(&place.write("c.toml", toml)).unwrap_err().to_string();
    assert!(
        fault("\u{feff}[approvals]\r\nmanual_entires = true")
            .contains("c.toml:2: unknown variant `manual_entires`")
    );
    assert!(fault("[aprovals]").contains("unknown field `aprovals`"));
    assert!(fault("units.EUR.decimals = 4").contains("no ISO 4217"));
    assert!(
        fault("templates.a.postings = [{account = 'assets:a', debit = '{x'}]")
            .contains("in the template \"a\"")
    );
}
