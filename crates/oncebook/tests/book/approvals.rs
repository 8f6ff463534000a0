use crate::support::*;

fn propose(book: &Book, by: &Actor, command: impl Into<Propose>) -> Result<Proposal> {
    book.execute(Call::by(by), &command.into())
}

fn approve(book: &Book, by: &Actor, proposal: &Proposal) -> Result<Proposal> {
    book.execute(
        Call::by(by),
        &ApproveProposal { id: proposal.id.clone(), digest: Some(proposal.digest.clone()) },
    )
}

fn audit(book: &Book) -> Vec<String> {
    let line = |record: &AuditRecord| {
        format!("{} {} {}", record.kind, record.by, record.approved_by.clone().unwrap_or_default())
            .trim()
            .to_owned()
    };
    book.ask(&ListAudit::default()).unwrap().items.iter().map(line).collect()
}

on_both_stores!(
    fn a_persons_reversal_waits_for_a_second_person(place: &Place) {
        let (books, clerk) = ([shop(place), shop(place)], person("clerk"));
        let book = &books[0];
        let reversal = ReverseEntry {
            id: book.post(&clerk, sale("a", "10")).unwrap().id,
            reason: "Wrong".into(),
            effective_on: None,
        };
        assert_eq!(code(book.execute(Call::by(&clerk), &reversal)), Code::ApprovalRequired);
        let proposal = propose(book, &clerk, reversal.clone()).unwrap();
        assert_eq!(
            (propose(book, &clerk, reversal), balance(book, "assets:bank")),
            (Ok(proposal.clone()), "10.00".into())
        );

        assert_eq!(code(approve(book, &person("Clerk"), &proposal)), Code::OwnProposal);
        assert_eq!(
            code(approve(
                book,
                &person("controller"),
                &Proposal { digest: "other".into(), ..proposal.clone() }
            )),
            Code::ContentChanged
        );
        let approvals =
            in_parallel(8, |racer| approve(&books[racer % 2], &person("controller"), &proposal));
        let [approved] = &approvals.into_iter().flatten().collect::<Vec<_>>()[..] else {
            panic!("not approved exactly once")
        };
        let entry = approved.result.as_ref().unwrap();
        assert_eq!(
            (&entry["posted_by"], &entry["approved_by"]),
            (&json!("clerk"), &json!("controller"))
        );
        assert_eq!((balance(book, "assets:bank"), verified(book)), ("0.00".into(), 2));
    }

    fn a_proposal_whose_effect_has_changed_is_void(place: &Place) {
        let (book, clerk, controller) = (shop(place), person("clerk"), person("controller"));
        let template = |credit| {
            format!(
                "templates.fee.postings = [{{account = 'assets:bank', debit = '1'}}, {{account = '{credit}', credit = 'rest'}}]"
            )
        };
        configure(
            &book,
            place,
            &(template("income:sales")
                + "\napprovals = {manual_entries = true, period_close = true}"),
        );
        let (fee, close) = (
            PostEntry(request(json!({"key": "f", "template": "fee"}))),
            ClosePeriod { ends_on: "2026-06-30".parse().unwrap() },
        );
        assert_eq!(code(book.execute(Call::by(&clerk), &close)), Code::ApprovalRequired);
        let proposals =
            [propose(&book, &clerk, fee.clone()).unwrap(), propose(&book, &clerk, close).unwrap()];

        configure(&book, place, &template("liabilities:wallet"));
        book.post(&me(), on("2026-06-01", sale("late", "1"))).unwrap();
        for proposal in &proposals {
            assert_eq!(approve(&book, &controller, proposal).unwrap().state, ProposalState::Void);
            assert_eq!(code(approve(&book, &controller, proposal)), Code::WrongState);
        }
        assert_eq!((verified(&book), place.count("period_close")), (1, 0));

        approve(&book, &controller, &propose(&book, &clerk, fee.clone()).unwrap()).unwrap();
        assert!(
            book.submit(&clerk, fee.0).wait().unwrap().replayed,
            "the approved entry has the proposer's key"
        );
    }

    fn a_control_on_manual_entries_has_no_way_around_it(place: &Place) {
        let (book, clerk) = (shop(place), person("clerk"));
        let held = book
            .execute(Call::by(&me()).key("h"), &request::<PlaceHold>(json!(sale("", "1"))))
            .unwrap();
        configure(&book, place, "approvals.manual_entries = true");
        let (call, file) = (
            Call::by(&clerk).key("k"),
            place.write(
                "e.csv",
                format!("{ENTRY_HEADER}\nk,2027-01-04,assets:bank,income:sales,1,EUR,,"),
            ),
        );
        let batch = book
            .post_batch(&clerk, Batch { entries: vec![Ok(sale("k", "1"))], ..Batch::default() })
            .unwrap()
            .remove(0);
        for refused in [
            book.post(&clerk, sale("k", "1")).map(drop),
            batch.result.map(drop).map_err(Error::from),
            book.post_file(&clerk, &file, &PostOptions::default(), drop).map(drop),
            book.execute(call, &request::<PlaceHold>(json!(sale("", "1")))).map(drop),
            book.execute(call, &CaptureHold { id: held.id, ..CaptureHold::default() }).map(drop),
            book.execute(
                call,
                &request::<OpenBalances>(
                    json!({"effective_on": "2026-01-01", "balances": sale("", "1").postings}),
                ),
            )
            .map(drop),
        ] {
            assert_eq!(code(refused), Code::ApprovalRequired);
        }
        book.post(&me(), sale("k", "1")).unwrap();
        assert_eq!(verified(&book), 1);
    }

    fn what_is_refused_is_not_proposed_and_not_approved(place: &Place) {
        let (book, clerk, controller) = (shop(place), person("clerk"), person("controller"));
        assert_eq!(
            code(propose(&book, &clerk, PostEntry(withdrawal("w", "5")))),
            Code::InsufficientFunds
        );
        book.post(&me(), top_up("t", "5")).unwrap();
        let proposal = propose(&book, &clerk, PostEntry(withdrawal("w", "5"))).unwrap();
        book.post(&me(), withdrawal("other", "1")).unwrap();
        assert_eq!(code(approve(&book, &controller, &proposal)), Code::InsufficientFunds);
        let rejection = RejectProposal { id: proposal.id, reason: "No funds".into() };
        assert_eq!(
            book.execute(Call::by(&controller), &rejection).unwrap().state,
            ProposalState::Rejected
        );
    }

    fn turning_a_control_off_needs_approval_and_all_of_it_is_audited(place: &Place) {
        let book = shop(place);
        let loosen = request::<ChangeRules>(json!({"approvals": {"reversals": false}}));
        assert_eq!(book.adopt(&me(), &loosen.0), Ok(loosen.0.clone()));
        assert_eq!(code(book.run(&loosen)), Code::ApprovalRequired);
        approve(&book, &person("controller"), &propose(&book, &me(), loosen).unwrap()).unwrap();
        assert!(!book.ask(&GetRules {}).unwrap().config.demands(Control::Reversals));
        assert_eq!(
            audit(&book),
            [
                "book.created tester",
                "rules.changed tester controller",
                "proposal.approved controller"
            ]
        );
    }

    fn a_proposed_hold_uses_up_its_key_and_an_old_config_brings_no_control_back(place: &Place) {
        let (book, clerk, controller) = (shop(place), person("clerk"), person("controller"));
        let [strict, loose] = [true, false]
            .map(|is_on| request::<ChangeRules>(json!({"approvals": {"manual_entries": is_on}})));
        book.adopt(&me(), &strict.0).unwrap();
        let hold = request::<PlaceHold>(json!(sale("", "5")));
        let [first, second] = ["a", "b"].map(|key| {
            book.execute(Call::by(&clerk).key(key), &Propose::from(hold.clone())).unwrap()
        });
        let placed = approve(&book, &controller, &first).unwrap().result;
        approve(&book, &controller, &propose(&book, &clerk, loose).unwrap()).unwrap();
        assert_eq!(book.adopt(&me(), &strict.0), Ok(strict.0));

        let [again, direct] = ["a", "b"]
            .map(|key| Some(json!(book.execute(Call::by(&clerk).key(key), &hold).unwrap())));
        assert_eq!((again, direct), (placed, approve(&book, &controller, &second).unwrap().result));
        assert_eq!(place.count("hold"), 2);
    }

    fn a_book_can_demand_that_both_names_are_proved(place: &Place) {
        let book = shop(place);
        configure(&book, place, "approvals.personal_tokens = true");
        let token = |name: &str, personal| {
            request::<CreateToken>(json!({"name": name, "roles": ["admin"], "personal": personal}))
        };
        let holder = |name, personal| {
            book.authenticate(book.run(&token(name, personal)).unwrap().token.unwrap().expose())
                .unwrap()
                .unwrap()
        };
        let [robot, clerk, controller] =
            [holder("robot", false), holder("clerk", true), holder("controller", true)];

        assert_eq!(code(book.run(&token("made-up", true))), Code::ApprovalRequired);
        assert_eq!(
            code(book.run(&request::<RotateToken>(json!({"id": "controller"})))),
            Code::ApprovalRequired
        );
        assert_eq!(code(book.run(&RevokeToken { id: "controller".into() })), Code::RuleConflict);
        let secret = Secret::draw();
        let third = CreateToken { sha256: Some(secret.hash()), ..token("auditor", true) };
        assert_eq!(code(propose(&book, &person("clerk"), third.clone())), Code::Forbidden);
        let proposal = propose(&book, &clerk, third).unwrap();
        for impostor in [person("controller"), robot] {
            assert_eq!(code(approve(&book, &impostor, &proposal)), Code::Forbidden);
        }
        assert_eq!(book.authenticate(secret.expose()), Ok(None));
        approve(&book, &controller, &proposal).unwrap();
        assert_eq!(book.authenticate(secret.expose()).unwrap().unwrap().name(), "auditor");
    }
);

#[test]
fn the_manuals_diagrams_are_the_tables() {
    let manual = [
        "ledger.md",
        "holds.md",
        "approvals.md",
        "correcting.md",
        "datasets.md",
        "sagas.md",
        "payments.md",
    ]
    .map(|page| std::fs::read_to_string(format!("../../docs/{page}")).unwrap())
    .concat();
    for diagram in [
        ACCOUNT_LIFECYCLE.diagram(),
        HOLD_LIFECYCLE.diagram(),
        PROPOSAL_LIFECYCLE.diagram(),
        IMPORT_LIFECYCLE.diagram(),
        EDITION_LIFECYCLE.diagram(),
        SAGA_LIFECYCLE.diagram(),
        RUN_LIFECYCLE.diagram(),
    ] {
        assert!(
            manual.contains(&format!("```mermaid\n{diagram}\n```")),
            "put this in the manual:\n{diagram}"
        );
    }
}
