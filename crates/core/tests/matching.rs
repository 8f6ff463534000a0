use jiff::civil::date;
use oncebook_core::matching::{Item, Items, Key, Matching, Outcome, Settled, Task, match_items};
use oncebook_core::money::Currency;
use proptest::prelude::*;

/// A side (0 for the left), a day of March 2027, cents, and `reference|counterparty|description`.
type Line<'a> = (usize, i8, i64, &'a str);

/// As of 31 March 2027, a Wednesday.
fn run(lines: &[Line<'_>], matching: &Matching, earlier: &[Settled]) -> Outcome {
    let items = [0, 1].map(|side| {
        let of_a_line = |&(_, day, amount_minor, texts): &Line<'_>| {
            let texts: Vec<String> = texts.split('|').chain(["", ""]).map(String::from).collect();
            (date(2027, 3, day), amount_minor, texts)
        };
        let owned: Vec<_> = lines.iter().filter(|line| line.0 == side).map(of_a_line).collect();
        owned
            .iter()
            .map(|(on, amount_minor, texts)| Item {
                on: *on,
                amount_minor: *amount_minor,
                reference: &texts[0],
                counterparty: &texts[1],
                description: &texts[2],
            })
            .collect::<Items>()
    });
    let rows = items.each_ref().map(|items| (0..items.len() as u32).collect::<Vec<_>>());
    let (currency, as_of) = (Currency::iso("EUR").unwrap(), date(2027, 3, 31));
    match_items(Task {
        items: items.each_ref(),
        rows: [&rows[0], &rows[1]],
        currency,
        matching,
        as_of,
        earlier,
        forbidden: &[],
    })
}

/// Each line's rule or class. An item with two fates has both.
fn fates(lines: &[Line<'_>], matching: &Matching, earlier: &[Settled]) -> Vec<String> {
    let outcome = run(lines, matching, earlier);
    let places =
        [0, 1].map(|side| (0..lines.len()).filter(|at| lines[*at].0 == side).collect::<Vec<_>>());
    let mut fates = vec![String::new(); lines.len()];
    outcome.for_each_match(|found| {
        found.each().for_each(|(side, at)| {
            fates[places[side][at as usize]] += &matching.rules[usize::from(found.rule)].name()
        })
    });
    outcome
        .open
        .iter()
        .for_each(|open| fates[places[open.side as usize][open.at as usize]] += open.class.name());
    fates
}

fn parse(line: &str) -> (Line<'_>, &str) {
    let (line, fate) = line.rsplit_once(' ').unwrap();
    let words: Vec<&str> = line.splitn(4, ' ').collect();
    (
        (
            usize::from(words[0] == "R"),
            words[1].parse().unwrap(),
            words[2].parse().unwrap(),
            words[3],
        ),
        fate,
    )
}

/// Each line is `L` or `R`, a day, cents, its texts or `-`, and the expected fate.
#[track_caller]
fn check_with(matching: &Matching, lines: &[&str]) {
    let (lines, expected): (Vec<Line<'_>>, Vec<&str>) =
        lines.iter().map(|line| parse(line)).unzip();
    assert_eq!(fates(&lines, matching, &[]), expected);
}

#[track_caller]
fn check(lines: &[&str]) {
    check_with(&Matching::default(), lines);
}

fn rules(json: serde_json::Value) -> Matching {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_reference_matches_in_any_case_and_at_any_distance() {
    check(&["L 1 500 INV-7 reference", "R 29 500 inv7 reference"]);
}

#[test]
fn a_line_paid_twice_leaves_a_duplicate() {
    check(&["L 2 500 A1 reference", "R 1 500 A1 duplicate", "R 2 500 A1 reference"]);
    check(&["L 1 500 A1 reference", "R 2 500 A1 reference", "R 16 500 A1 duplicate"]);
}

#[test]
fn a_duplicate_of_an_earlier_match_is_still_one() {
    let earlier = [Settled { key: Key::of("A1"), amount_minor: 500, on: date(2027, 3, 30) }];
    assert_eq!(fates(&[(1, 31, 500, "A1")], &Matching::default(), &earlier), ["duplicate"]);
}

#[test]
fn the_next_payment_of_a_series_is_timing() {
    check(&["L 1 900 RENT reference", "R 2 900 RENT reference", "L 31 900 RENT timing"]);
}

#[test]
fn a_reference_with_another_amount_is_not_given_to_a_stranger() {
    check(&["L 1 500 A1 amount", "R 1 490 A1 amount", "R 1 500 - missing"]);
}

#[test]
fn a_unique_amount_matches_only_within_the_window() {
    check(&["L 5 500 A1 amount_and_date", "R 10 500 NONREF amount_and_date"]);
    check(&["L 5 500 A1 missing", "R 11 500 - missing"]);
    check(&["L 5 500 - missing", "R 5 -500 - missing"]);
}

#[test]
fn references_that_disagree_keep_items_apart() {
    check(&["L 1 500 A1 missing", "R 1 500 B2 missing"]);
}

#[test]
fn placeholders_are_no_reference() {
    check(&["L 1 500 NOTPROVIDED missing", "R 22 500 NOTPROVIDED missing"]);
}

#[test]
fn a_tie_is_never_guessed() {
    check(&["L 1 500 A1 ambiguous", "L 1 500 B2 ambiguous", "R 2 500 - ambiguous"]);
    check(&["L 1 500 - ambiguous", "R 1 500 - ambiguous", "R 3 500 - ambiguous"]);
}

#[test]
fn twins_on_both_sides_match() {
    let (ours, theirs) = ("L 1 350 - amount_and_date", "R 2 350 - amount_and_date");
    check(&[ours, ours, theirs, theirs]);
}

#[test]
fn an_item_is_timing_until_the_window_has_passed() {
    check(&["L 26 100 - timing", "L 25 200 - missing"]);
}

#[test]
fn a_reference_is_found_in_text_however_it_is_spaced_but_not_inside_another() {
    check(&[
        "L 1 500 INV-20417 reference_in_text",
        "R 19 500 ||paid inv 20 417, thanks reference_in_text",
    ]);
    check(&["L 1 500 INV-2041 missing", "R 19 500 ||paid INV-20417 missing"]);
}

#[test]
fn one_payment_settles_the_invoices_that_it_names_or_a_batch() {
    check(&[
        "L 1 300 INV-1002 group",
        "L 2 450 INV-1003 group",
        "R 3 750 ||INV-1002 INV-1003 group",
    ]);
    check(&[
        "L 1 300 ||run PAY-77031 group",
        "L 1 450 ||run PAY-77031 group",
        "R 2 750 PAY-77031 group",
    ]);
}

#[test]
fn a_pattern_gives_the_identifier() {
    let matching = rules(
        serde_json::json!({"rules": [{"by": "pattern", "left": r"order (\d+)", "right": r"#(\d+)"}]}),
    );
    check_with(
        &matching,
        &["L 1 500 ||Order 17 pattern", "R 22 500 ||shop #17 pattern", "R 1 500 ||#18 missing"],
    );
    check_with(
        &matching,
        &["L 1 200 ||order 1 pattern", "L 1 300 ||order 2 pattern", "R 2 500 ||#1 #2 pattern"],
    );
}

#[test]
fn a_tolerance_holds_to_the_cent() {
    let absolute = rules(serde_json::json!({"tolerance": "0.05"}));
    check_with(
        &absolute,
        &["L 1 500 A1 tolerance", "R 1 495 A1 tolerance", "L 1 700 B2 amount", "R 1 706 B2 amount"],
    );
    let percent = rules(serde_json::json!({"tolerance_percent": "1"}));
    check_with(
        &percent,
        &["L 1 999 A1 tolerance", "R 1 990 A1 tolerance", "L 1 999 B2 amount", "R 1 989 B2 amount"],
    );
}

#[test]
fn an_equal_name_outranks_a_similar_one_and_another_keeps_items_apart() {
    check(&[
        "L 1 500 |Müller Holzbau GmbH counterparty",
        "R 2 500 |HOLZBAU MUELLER counterparty",
        "R 2 500 |MUELLER HOLZB missing",
    ]);
    check(&[
        "L 1 500 |Example Trading House Ltd similar_counterparty",
        "R 2 500 |EXAMPLE TRADING HO similar_counterparty",
    ]);
    check(&["L 1 500 |Northern Mills missing", "R 1 500 |Harbour Books missing"]);
}

#[test]
fn a_missed_payment_of_a_series_is_not_made_up_by_the_next() {
    check(&[
        "L 1 900 LEASE-77 reference",
        "R 1 900 LEASE-77 reference",
        "L 8 900 LEASE-77 duplicate",
        "R 31 900 LEASE-77 timing",
    ]);
    check(&[
        "L 1 900 LEASE-77 missing",
        "L 2 900 LEASE-77 missing",
        "R 30 900 LEASE-77 timing",
        "R 31 900 LEASE-77 timing",
    ]);
}

#[test]
fn a_batchs_token_does_not_clear_the_wrong_payee_or_amount() {
    let ours = ["L 1 40 PAY-77001|Harbour Books amount", "L 1 60 PAY-77001|Northern Mills amount"];
    check(&[
        ours[0],
        ours[1],
        "R 1 60 PAY-77001|Harbour Books amount",
        "R 1 40 PAY-77001|Northern Mills amount",
    ]);
    check(&[
        ours[0],
        ours[1],
        "R 1 45 PAY-77001|Harbour Books amount",
        "R 1 55 PAY-77001|Northern Mills amount",
    ]);
    check(&[ours[0], ours[1], "L 1 60 PAY-77001|Valley Foods amount", "R 1 100 PAY-77001 amount"]);
}

#[test]
fn what_may_be_chance_needs_the_window_or_the_name() {
    for (ours, theirs) in [
        ("RE-1001", "|Valley Foods|STORE 1001"),
        ("2027-06", "|Valley Foods|On 2027-06-19"),
        ("INV-12", "|Valley Foods|INV-12-3"),
        ("1", "1|Valley Foods"),
    ] {
        check(&[
            &format!("L 1 500 {ours}|Harbour Books missing"),
            &format!("R 22 500 {theirs} missing"),
        ]);
    }
    check(&[
        "L 1 500 INV-1001 reference_in_text",
        "R 2 500 ||PAYMENTINV1001/2027 reference_in_text",
    ]);
    check(&[
        "L 1 500 INV-12 missing",
        "L 1 500 INV-12-3 reference",
        "R 1 500 INV-12-3 reference",
        "R 2 500 ||INV-12-3 duplicate",
    ]);
}

#[test]
fn numbers_of_one_form_that_disagree_in_texts_keep_items_apart() {
    check(&["L 1 500 1001|Harbour Books missing", "R 1 500 |Harbour Books|Invoice 1002 missing"]);
    check(&[
        "L 1 500 1001|Harbour Books counterparty",
        "R 1 500 |Harbour Books|March 2027 counterparty",
    ]);
    check(&[
        "L 1 500 |Harbour Books|Invoice INV-1001 missing",
        "R 1 500 |Harbour Books|Invoice INV-1002 missing",
    ]);
    check(&[
        "L 1 500 INV-1001|Harbour Books|customer K55501 missing",
        "R 1 500 |Harbour Books|customer K55501 INV-1002 missing",
    ]);
}

#[test]
fn two_amounts_within_the_tolerance_are_a_tie() {
    let matching = rules(serde_json::json!({"tolerance": "2"}));
    check_with(
        &matching,
        &[
            "L 1 10000 INV-1001 ambiguous",
            "R 1 9999 INV-1001 ambiguous",
            "R 1 9800 INV-1001 ambiguous",
        ],
    );
}

#[test]
fn a_sum_that_merely_fits_is_only_suggested() {
    let lines = [
        "L 1 300 |Harbour Books missing",
        "L 1 450 |Harbour Books missing",
        "R 2 750 |Harbour Books missing",
    ];
    check(&lines);
    let outcome = run(&lines.map(|line| parse(line).0), &Matching::default(), &[]);
    assert_eq!(outcome.open[2].suggestion[..], [0, 1]);
}

#[test]
fn signs_that_look_reversed_are_noticed() {
    let sides = |sign: i64| {
        (1..9).flat_map(|n| [(0, 1, n * 100, ""), (1, 1, sign * n * 100, "")]).collect::<Vec<_>>()
    };
    assert_eq!(
        [1, -1].map(|sign| run(&sides(sign), &Matching::default(), &[]).signs_look_reversed),
        [false, true]
    );
}

fn by_content(lines: &[Line<'_>]) -> Vec<String> {
    let mut all: Vec<String> = lines
        .iter()
        .zip(fates(lines, &Matching::default(), &[]))
        .map(|pair| format!("{pair:?}"))
        .collect();
    all.sort();
    all
}

#[test]
fn a_group_recurs_whichever_of_its_amounts_comes_first() {
    let (text, both) = ("||INV-1001", "||inv 1001 inv 1002");
    let mut lines = [
        (0, 30, 1, "INV-1001"),
        (0, 27, 1, both),
        (0, 2, 2, text),
        (0, 18, 1, both),
        (0, 2, 1, "INV-1001"),
        (0, 25, 4, "INV-1001"),
        (1, 24, 1, text),
        (1, 26, 4, "INV-1001"),
        (1, 10, 4, text),
        (1, 8, 1, text),
    ];
    let first = by_content(&lines);
    lines.reverse();
    assert_eq!(by_content(&lines), first);
}

fn any_lines() -> impl Strategy<Value = Vec<Line<'static>>> {
    let texts = prop::sample::select(vec![
        "",
        "",
        "A1",
        "RENT",
        "INV-1001",
        "INV-1002",
        "||INV-1001",
        "||inv 1001 inv 1002",
        "|Harbour Books",
        "|HARBOUR BOO",
        "A1|Northern Mills",
        "||PAY-77031",
    ]);
    prop::collection::vec((0..2_usize, 1..=31_i8, 1..5_i64, texts), 0..30)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn each_item_has_one_fate_in_any_order_and_each_match_ties(
        (lines, shuffled) in any_lines().prop_flat_map(|lines| (Just(lines.clone()), Just(lines).prop_shuffle()))
    ) {
        let matching = Matching::default();
        let outcome = run(&lines, &matching, &[]);
        let amounts = [0, 1].map(|side| lines.iter().filter(|line| line.0 == side).map(|line| line.2).collect::<Vec<_>>());
        let mut placed: Vec<(usize, u32)> = outcome.open.iter().map(|open| (open.side as usize, open.at)).collect();
        outcome.for_each_match(|found| {
            assert_eq!(found.each().map(|(side, at)| amounts[side][at as usize] * [1, -1][side]).sum::<i64>(), 0);
            placed.extend(found.each());
        });
        placed.sort_unstable();
        prop_assert_eq!(placed, (0..2).flat_map(|side| (0..amounts[side].len() as u32).map(move |at| (side, at))).collect::<Vec<_>>());

        prop_assert_eq!(by_content(&lines), by_content(&shuffled));
    }
}
