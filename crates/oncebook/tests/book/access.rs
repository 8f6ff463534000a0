use crate::support::*;

fn token(book: &Book, terms: serde_json::Value) -> (Actor, String) {
    let secret = book
        .execute(
            Call::by(&me()).key(&fastrand::u64(..).to_string()),
            &request::<CreateToken>(terms),
        )
        .unwrap()
        .token
        .unwrap();
    (book.authenticate(secret.expose()).unwrap().unwrap(), secret.expose().into())
}

on_both_stores!(
    fn a_role_can_do_its_own_work_and_no_other(place: &Place) {
        let book = shop(place);
        for (role, allowed) in [
            ("reader", "r----"),
            ("poster", "rp---"),
            ("operator", "rpo--"),
            ("approver", "r--a-"),
            ("admin", "rpoax"),
        ] {
            let (actor, _) = token(&book, json!({"name": role, "roles": [role]}));
            let call = Call::by(&actor).dry_run();
            let attempts = [
                book.query(&actor, &ListAccounts::default()).map(drop),
                book.post(&actor, sale("k", "1")).map(drop),
                book.execute(call, &ClosePeriod { ends_on: "2026-01-31".parse().unwrap() })
                    .map(drop),
                book.execute(call, &ApproveProposal { id: "none".into(), digest: None }).map(drop),
                book.query(&actor, &ListTokens::default()).map(drop),
            ];
            let mark = |(attempt, mark)| {
                if matches!(attempt, Err(Error::Refused(Refusal { code: Code::Forbidden, .. }))) {
                    '-'
                } else {
                    mark
                }
            };
            assert_eq!(
                attempts.into_iter().zip("rpoax".chars()).map(mark).collect::<String>(),
                allowed
            );
        }
    }

    fn salaries_stay_private_from_a_token_that_is_limited_to_other_accounts(place: &Place) {
        let book = shop(place);
        open(&book, "expenses:salaries", "EUR");
        open(&book, "assets:bank2", "EUR");
        configure(
            &book,
            place,
            "templates.pay.postings = [{account = 'expenses:salaries', debit = '1'}, {account = 'assets:bank', credit = '1'}]",
        );
        let wage = |key| NewEntry {
            reference: "SECRET".into(),
            description: "SECRET".into(),
            ..transfer(key, "expenses:salaries", "assets:bank", "3000")
        };
        let paid = book.post(&me(), wage("wage")).unwrap();
        let held =
            book.execute(Call::by(&me()).key("h"), &request::<PlaceHold>(json!(wage("")))).unwrap();
        book.run(&Propose::PostEntry(PostEntry(wage("proposed")))).unwrap();
        let (shop, _) = token(
            &book,
            json!({"name": "shop", "roles": ["admin"], "accounts": ["assets:bank", "income"]}),
        );
        book.post(&shop, sale("a", "1")).unwrap();

        let seen = [
            json!(book.query(&shop, &ListAccounts::default()).unwrap()),
            json!(book.query(&shop, &ListEntries::default()).unwrap()),
            json!(book.query(&shop, &ListHolds::default()).unwrap()),
            json!(book.query(&shop, &ListProposals::default()).unwrap()),
            json!(book.query(&shop, &GetReport::new(ReportKind::RollUp)).unwrap()),
            json!(book.query(&shop, &GetStatement::of(name("assets:bank"))).unwrap()),
        ];
        assert_eq!(
            seen.each_ref().map(|page| page["items"].as_array().unwrap().len()),
            [2, 1, 0, 0, 2, 2]
        );
        let exported = book
            .export(&shop, Export::default())
            .map(|piece| String::from_utf8(piece.unwrap()).unwrap())
            .collect::<String>();
        assert!(
            ![json!(seen).to_string(), exported]
                .iter()
                .any(|text| text.contains("SECRET") || text.contains("salaries"))
        );

        let call = Call::by(&shop).key("k");
        for hidden in [
            book.query(&shop, &GetEntry { id: paid.id.clone() }).map(drop),
            book.execute(
                call,
                &ReverseEntry { id: paid.id, reason: "r".into(), effective_on: None },
            )
            .map(drop),
            book.execute(call, &VoidHold { id: held.id }).map(drop),
        ] {
            assert_eq!(code(hidden), Code::NotFound);
        }
        for forbidden in [
            book.post(&shop, wage("b")).map(drop),
            book.post(&shop, request(json!({"key": "c", "template": "pay"}))).map(drop),
            book.query(&shop, &GetAccount::named(name("assets:bank2"))).map(drop),
            book.query(&shop, &GetAccount::named(name("expenses:unopened"))).map(drop),
            book.query(&shop, &ListAudit::default()).map(drop),
            book.execute(
                call,
                &request::<CreateToken>(json!({"name": "wider", "roles": ["reader"]})),
            )
            .map(drop),
        ] {
            assert_eq!(code(forbidden), Code::Forbidden);
        }
    }

    fn a_token_ends_at_once_for_every_process_and_its_keys_outlive_it(place: &Place) {
        let books = [sandbox(place, "2027-01-04T09:00:00Z"), book(place)];
        let (old, old_secret) = token(&books[0], json!({"name": "billing", "roles": ["poster"]}));
        let first = books[1].post(&old, sale("k", "1")).unwrap();
        let new_secret = books[0]
            .run(&RotateToken { id: "billing".into(), grace_seconds: 60, sha256: None })
            .unwrap()
            .token
            .unwrap();
        let new = books[1].authenticate(new_secret.expose()).unwrap().unwrap();
        assert_eq!(
            [books[1].post(&old, sale("k", "1")), books[1].post(&new, sale("k", "1"))],
            [Ok(first.clone()), Ok(first.clone())]
        );
        assert_eq!(
            books[1].query(&new, &GetOutcomes { key: "k".into() }).unwrap().outcomes[0].reply,
            Some(json!(first))
        );

        set_clock(&books[0], "2027-01-04T09:10:00Z");
        assert_eq!(
            (books[1].authenticate(&old_secret), code(books[1].post(&old, sale("k", "1")))),
            (Ok(None), Code::Unauthorized)
        );
        books[0].run(&RevokeToken { id: "billing".into() }).unwrap();
        assert_eq!(code(books[1].post(&new, sale("other", "1"))), Code::Unauthorized);

        let stored = place.sql("SELECT reply FROM command UNION ALL SELECT data FROM event UNION ALL SELECT terms FROM token").unwrap().concat();
        assert!(
            stored.contains("billing")
                && !stored.contains(&old_secret[3..])
                && !stored.contains(new_secret.expose())
        );
    }
);
