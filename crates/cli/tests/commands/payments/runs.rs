//! A run up to the moment that it is sent.

use super::*;

on_both_stores!(
    fn approval_needs_another_person_the_same_content_and_funds(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        let big = |reference| {
            place.write(
                "payees.csv",
                format!("reference,name,iban,amount\n{reference},N,{},5000000\n", iban(1)),
            )
        };
        big("A");
        let digest = json(place, &creation("first"))["digest"].take();
        big("B");
        refusal(place, &creation("first"));
        assert_eq!(json(place, &creation("second"))["looks"][0]["kind"], "possible_duplicate");
        refusal(place, "--as Clerk run approve first");
        refusal(place, &format!("--as controller run approve second --digest {digest}"));
        json(place, &format!("--as controller run approve first --digest {digest}"));
        assert!(
            refusal(place, "--as controller run approve second")
                .contains("4000000.00 EUR beyond what is in clearing")
        );
        json(place, "run cancel first --reason r");
        assert_eq!(balance(place, "liabilities:wages"), "9000000.00");
        work(place, &[]);
        assert_eq!(bank_works(place, ""), 0);

        json(place, "--as controller run approve second");
        place.write("payees.csv", format!("reference,name,iban,amount\nA,N,{},1\n", iban(2)));
        assert_eq!(json(place, &creation("third"))["looks"][0]["kind"], "changed_details");
        let events = json(place, "events").to_string();
        assert!(events.contains("run.approved") && !events.contains("37040044"), "{events}");
        assert_sound(place);
    }

    fn what_an_old_system_paid_is_not_paid_again(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        write_payees(place, 1..3);
        json(place, "run create old payees.csv --bank main --already-paid");
        write_payees(place, 2..4);
        assert!(refusal(place, &creation("pay")).contains("E2"));
        assert_eq!((place.count("entry"), place.count("payment")), (2, 2));
        with_a_second_person(place, "run cancel old --reason r");
        json(place, &creation("pay"));
    }

    fn drafts_do_not_hide_changed_details(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        let create = |number: u64, iban: &str| {
            place.write(
                "payees.csv",
                format!("reference,name,iban,amount\nE{number},N,{iban},{number}\n"),
            );
            creation(&format!("pay{number}"))
        };
        json(place, &create(1, &iban(1)));
        json(place, "--as controller run approve pay1");
        work(place, &[]);
        for number in 2..8 {
            assert_eq!(
                json(place, &create(number, &iban(2)))["looks"][0]["kind"],
                "changed_details"
            );
        }
        assert!(refusal(place, &create(8, "TR330006100519786457841326")).contains("only SEPA"));
    }

    fn a_file_whose_date_is_long_past_is_not_sent(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        approved(place, "pay", 1..2);
        let_pass(place, 20 * 86_400);
        work(place, &[]);
        assert_eq!(json!([bank_works(place, ""), open_breaks(place)]), json!([0, ["not_sent"]]));
        json(place, "run cancel pay --reason r");
        assert_all_done(place, 0);
    }

    fn a_shadow_run_is_built_and_never_sent(place: &Place) {
        employer(place, &[SEPA, FOLDER, "shadow = true"]);
        assert_eq!(approved(place, "pay", 1..3)["state"], "shadow");
        work(place, &[]);
        assert!(String::from_utf8(run(place, "run file pay").stdout).unwrap().contains(&iban(2)));
        assert_eq!((bank_works(place, ""), place.count("entry")), (json!(0), 2));
    }

    fn retroactive_pay_leaves_a_closed_period_as_it_was(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        json(place, "period close 2020-01-31");
        let closed = || json(place, "report trial-balance --to 2020-01-31")["items"].take();
        let before = closed();
        write_payees(place, 1..2);
        json(place, &format!("{} --effective-on 2020-01-31", creation("pay")));
        json(place, "--as controller run approve pay");
        assert_eq!((closed(), balance(place, "liabilities:wages")), (before, json!("8999899.99")));
        assert_sound(place);
    }

    fn a_big_run_resumes_and_its_file_is_built_once(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        write_payees(place, 0..10_001);
        for (step, point, state) in [
            (creation("pay"), "partition", "loading"),
            ("--as controller run approve pay".into(), "built", "draft"),
        ] {
            let output = command(place, &step)
                .env("ONCEBOOK_CRASH_AT", format!("payment.{point}"))
                .output()
                .unwrap();
            assert_eq!(
                (output.status.code(), json(place, "run list")["items"][0]["state"].take()),
                (None, json!(state))
            );
            json(place, &step);
        }
        assert_eq!((place.count("payment"), place.count("payment_file")), (10_001, 1));
        assert_eq!(balance(place, "liabilities:clearing:main"), "1500150.00");
    }
);
