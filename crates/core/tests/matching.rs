use jiff::civil::date;
use oncebook_core::matching::{Item, Side, match_items};
use proptest::prelude::*;

fn item(side: Side, day: i8, amount_minor: i64, reference: &str) -> Item {
    Item { side, on: date(2027, 3, day), amount_minor, reference: reference.into(), settled: false }
}

/// What becomes of each item, as of 31 March 2027, a Wednesday.
fn fates(items: &[Item]) -> Vec<String> {
    let result = match_items(items, date(2027, 3, 31), 3);
    let mut fates = vec![String::new(); items.len()];
    for pair in result.pairs {
        fates[pair.left] += pair.rule.name();
        fates[pair.right] += pair.rule.name();
    }
    for (index, class) in result.open {
        fates[index] += &class.to_string();
    }
    fates
}

/// Each line is a side, a day, an amount, a reference or `-`, and the expected fate.
#[track_caller]
fn check(lines: &[&str]) {
    let (items, expected): (Vec<Item>, Vec<&str>) = lines
        .iter()
        .map(|line| {
            let words: Vec<&str> = line.split_whitespace().collect();
            let side = if words[0] == "L" { Side::Left } else { Side::Right };
            (item(side, words[1].parse().unwrap(), words[2].parse().unwrap(), words[3]), words[4])
        })
        .unzip();
    assert_eq!(fates(&items), expected);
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
    let settled = |side| Item { settled: true, ..item(side, 30, 500, "A1") };
    let items = [settled(Side::Left), settled(Side::Right), item(Side::Right, 31, 500, "A1")];
    assert_eq!(fates(&items), ["", "", "duplicate"]);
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

fn any_items() -> impl Strategy<Value = Vec<Item>> {
    let side = prop_oneof![Just(Side::Left), Just(Side::Right)];
    let reference = prop::sample::select(vec!["", "", "A1", "B2", "C3"]);
    let one = (side, 1..=31_i8, 1..5_i64, reference).prop_map(|(s, d, a, r)| item(s, d, a, r));
    prop::collection::vec(one, 0..30)
}

proptest! {
    #[test]
    fn each_item_has_one_fate_in_any_order(
        (items, shuffled) in any_items().prop_flat_map(|items| (Just(items.clone()), Just(items).prop_shuffle()))
    ) {
        let result = match_items(&items, date(2027, 3, 31), 3);
        let mut placed: Vec<usize> = result.open.iter().map(|(index, _)| *index).collect();
        for pair in &result.pairs {
            let (left, right) = (&items[pair.left], &items[pair.right]);
            prop_assert_eq!((left.side, right.side, left.amount_minor), (Side::Left, Side::Right, right.amount_minor));
            placed.extend([pair.left, pair.right]);
        }
        placed.sort_unstable();
        prop_assert_eq!(placed, (0..items.len()).collect::<Vec<_>>());

        let by_content = |items: &[Item]| {
            let mut all: Vec<String> = items.iter().zip(fates(items)).map(|pair| format!("{pair:?}")).collect();
            all.sort();
            all
        };
        prop_assert_eq!(by_content(&items), by_content(&shuffled));
    }
}
