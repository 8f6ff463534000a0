//! What the bank's answers do, in whatever order they come.

use super::*;

fn statement(day: &str, lines: &[(&str, &str)]) -> String {
    let row = |(amount, reference): &(&str, &str)| format!("{day},{amount},EUR,{reference}\n");
    format!("date,amount,currency,reference\n{}", lines.iter().map(row).collect::<String>())
}

fn today(place: &Place) -> String {
    json(place, "clock show")["date"].as_str().unwrap().into()
}

on_both_stores!(
    fn answers_in_every_order_and_twice_give_the_same_books(place: &Place) {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let place = &place.another();
            employer(place, &[SEPA, FOLDER]);
            let (run, first_day) = (approved(place, "pay", 1..5), today(place));
            work(place, &[]);
            json(place, "account freeze liabilities:wages");
            let_pass(place, 60 * 86_400);
            let ids = of_each_payment(place, "pay", "end_to_end_id");
            let answers = [
                status_report(
                    &run,
                    "PART",
                    &[(&ids[0], "RJCT AC01"), (&ids[2], "ZZZZ"), (&ids[3], "RJCT AM04")],
                ),
                statement(
                    &first_day,
                    &[("-100.02", &ids[1]), ("-100.03", &ids[2]), ("-100.04", &ids[3])],
                ),
                statement(&today(place), &[("100.02", &ids[1])]),
            ];
            for at in order {
                answer(place, &answers[at]);
            }
            // With other bytes, so that none is known as the same file.
            answers.iter().for_each(|again| answer(place, &format!("{again}\n")));
            assert_eq!(
                of_each_payment(place, "pay", "state"),
                ["rejected", "returned", "settled", "settled"]
            );
            assert_eq!(
                ["assets:bank", "liabilities:wages", "liabilities:clearing:main"]
                    .map(|account| balance(place, account)),
                ["8999799.93", "8999799.93", "0.00"],
                "{order:?}"
            );
            assert_eq!(open_breaks(place), ["contradiction"], "{order:?}");
            assert_sound(place);
        }
    }

    fn only_rejected_payments_are_released(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        let [first, second] = [("first", 1..4), ("second", 4..6)]
            .map(|(name, numbers)| approved(place, name, numbers));
        work(place, &[]);
        let ids = of_each_payment(place, "first", "end_to_end_id");
        for (report, states) in [
            (status_report(&first, "XXXX", &[]), ["submitted"; 3]),
            (
                status_report(&first, "PART", &[(&ids[1], "RJCT AC01")]),
                ["accepted", "rejected", "accepted"],
            ),
            (status_report(&first, "ACCP", &[]), ["accepted", "rejected", "accepted"]),
        ] {
            answer(place, &report);
            assert_eq!(of_each_payment(place, "first", "state"), states);
        }
        answer(place, &status_report(&second, "RJCT FF01", &[]));
        assert_eq!(of_each_payment(place, "second", "state"), ["rejected"; 2]);
        assert_eq!(balance(place, "liabilities:clearing:main"), "200.04");

        let reissue = format!("{} --reissue", creation("anew"));
        write_payees(place, 2..4);
        assert!(refusal(place, &reissue).contains("E3"));
        write_payees(place, 2..3);
        refusal(place, &creation("anew"));
        json(place, &reissue);
        json(place, "--as controller run approve anew");
        refusal(place, &format!("{} --reissue", creation("once-more")));
        let history = json(place, "payment show e2");
        assert!(
            history["run"] == "anew" && history["history"].to_string().contains("AC01"),
            "{history}"
        );
        assert_sound(place);
    }

    fn a_bank_that_pays_twice_and_a_line_with_another_amount_are_breaks(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        approved(place, "pay", 1..3);
        work(place, &[]);
        let (ids, day) = (of_each_payment(place, "pay", "end_to_end_id"), today(place));
        answer(
            place,
            &statement(&day, &[("-100.01", &ids[0]), ("-100.01", &ids[0]), ("-99.00", &ids[1])]),
        );
        assert_eq!(open_breaks(place), ["unmatched_answer", "paid_twice"]);
        assert_eq!(of_each_payment(place, "pay", "state"), ["settled", "submitted"]);
        assert_eq!(
            ["assets:overpaid:main", "liabilities:clearing:main"]
                .map(|account| balance(place, account)),
            ["100.01", "100.02"]
        );
        json(place, "payment recall E2 --reason r");
        assert!(open_breaks(place).contains(&"recall".into()));
        assert_sound(place);
    }

    fn a_payment_that_the_bank_may_have_paid_is_not_reissued(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        let (first, reissue) =
            (approved(place, "first", 1..2), |name| format!("{} --reissue", creation(name)));
        work(place, &[]);
        let release =
            || with_a_second_person(place, "run resolve first --finding unpaid --reason r");
        release();
        answer(place, &status_report(&first, "ACCP", &[]));
        assert_eq!(
            json!([open_breaks(place), balance(place, "liabilities:clearing:main")]),
            json!([["contradiction"], "100.01"])
        );
        refusal(place, &reissue("second"));
        release();
        json(place, &reissue("second"));
        let second = json(place, "--as controller run approve second");
        work(place, &[]);
        answer(place, &status_report(&second, "RJCT AC01", &[]));
        json(place, &reissue("third"));
        answer(
            place,
            &statement(
                &today(place),
                &[("-100.01", &of_each_payment(place, "first", "end_to_end_id")[0])],
            ),
        );
        assert!(refusal(place, "--as controller run approve third").contains("after all"));
        assert_sound(place);
    }

    fn a_line_that_only_looks_like_a_payments_is_not_posted(place: &Place) {
        employer(place, &[SEPA, FOLDER, "statement_text = 'payroll'"]);
        approved(place, "pay", 1..2);
        write_payees(place, 2..3);
        json(place, &format!("{} --execute-on 2099-01-05", creation("far")));
        json(place, "--as controller run approve far");
        work(place, &[]);
        let (id, day) = (&of_each_payment(place, "pay", "end_to_end_id")[0], today(place));
        answer(
            place,
            &format!("date,amount,currency,reference,account\n{day},100.01,EUR,{id},{}\n", iban(7)),
        );
        assert_eq!(of_each_payment(place, "pay", "state"), ["submitted"]);
        let own = |(amount, text)| format!("{day},{amount},EUR,{text},DE89370400440532013000\n");
        let lines = [
            ("-100.01", &**id),
            ("-100.02", "Payroll"),
            ("100.01", "Partner"),
            ("100.01", "Tax return"),
        ];
        answer(
            place,
            &format!("date,amount,currency,description,account\n{}", lines.map(own).concat()),
        );
        json(place, "payment recall E1 --reason r");
        work(place, &[]);
        assert_eq!(
            ["pay", "far"].map(|name| of_each_payment(place, name, "state")),
            [["settled"], ["submitted"]]
        );
        assert_eq!(open_breaks(place), ["recall", "unmatched_answer"]);
    }

    fn a_batchs_status_goes_before_its_groups(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        let run = approved(place, "pay", 1..3);
        work(place, &[]);
        let first = &of_each_payment(place, "pay", "end_to_end_id")[0];
        let report = status_report(&run, "ACTC", &[(first, "ACCP")]);
        answer(
            place,
            &report.replace("</OrgnlPmtInfId>", "</OrgnlPmtInfId><PmtInfSts>RJCT</PmtInfSts>"),
        );
        assert_eq!(of_each_payment(place, "pay", "state"), ["accepted", "rejected"]);
    }

    fn the_bank_account_reconciles_with_what_payments_have_posted(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        approved(place, "pay", 1..5);
        work(place, &[]);
        bank_works(place, &format!("--lump --reject {} --return {}", iban(1), iban(2)));
        work(place, &[]);
        assert_eq!(
            of_each_payment(place, "pay", "state"),
            ["rejected", "returned", "settled", "settled"]
        );
        assert_all_done(place, 3);
        // The capital is on no statement.
        let result = json(place, "reconcile --account assets:bank --source main");
        assert_eq!(
            json!([result["matched"], result["breaks"]]),
            json!([{"left": 2, "right": 2}, 1])
        );
    }
);
