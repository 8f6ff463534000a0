//! Repeats, corrections and snapshots, in any order.

use std::collections::BTreeMap;

use super::*;

on_both_stores!(
    fn repeats_add_nothing_equal_observations_stay_and_corrections_are_revisions(place: &Place) {
        let book = book(place);
        let first = edition(&["a 1 10", "a 2 10", "a 2 10.0"], 1);
        assert_eq!(load(&book, &first), [2, 1, 0, 0]);
        assert_eq!(load(&book, &edition(&["a 2 10.00", "a 1 11", "a 3 10"], 2)), [1, 1, 1, 0]);
        let before = head(&book);
        for known_at in [None, first.known_at] {
            assert!(book.run(&Load { known_at, ..first.clone() }).unwrap().skipped);
        }
        assert_eq!(
            (head(&book), latest(&book)),
            (before, vec!["a 1 11".into(), "a 2 10".into(), "a 3 10".into()])
        );

        assert_eq!(
            load(&book, &Load { known_at: Some(day(3)), ..first }),
            [0, 2, 1, 0],
            "the same bytes change it back"
        );
        let history = rows(&book, json!({"history": true, "where": ["shop=a", "day=2026-01-01"]}));
        let steps: Vec<_> = history
            .iter()
            .map(|row| row.split(' ').collect::<Vec<_>>())
            .map(|cells| [3, 4, 5, 6, 9].map(|at| cells[at]).join(" "))
            .collect();
        assert_eq!(steps, ["new 10 1  2", "corrected 11 2 1 3", "corrected 10 3 2 2"]);
        assert_eq!((place.count("observation"), place.count("file_part")), (5, 2));
        for table in ["first_revision", "later_revision"] {
            let twice = place.sql(&format!("INSERT INTO {table} SELECT * FROM {table} LIMIT 1"));
            assert!(twice.unwrap_err().to_lowercase().contains("unique"), "{table}");
        }
        assert_eq!(verified(&book), 0);
    }

    fn keys_are_typed_and_unambiguous(place: &Place) {
        let book = book(place);
        let keyed = |rows: &str| Load {
            key: "a,b,at".parse().ok(),
            ..file(&format!("a,b,at,v\n{rows}"), None)
        };
        let at = "2026-01-01T12:00:00+02:00";
        let first = format!(
            "ab,c,{at},1\na,bc,{at},2\n,abc,{at},3\nabc,,{at},4\n007,\"\"\",\",{at},5\n7,\"\"\",\",{at},6\n"
        );
        assert_eq!(load(&book, &keyed(&first)), [6, 0, 0, 0]);
        assert_eq!(
            load(&book, &keyed("ab,c,2026-01-01 10:00Z,1\na,bc,2026-01-01T05:00:00-0500,9\n")),
            [0, 1, 1, 0]
        );
        assert_eq!(
            rows(&book, json!({"where": ["a=ab", "at=2026-01-01T10:00:00Z"]})),
            ["ab c 1T12:00:00+02:00 1"]
        );
        assert_eq!(
            rows(&book, json!({"where": ["a=", "v>=3"], "normalized": true})),
            [" abc 1T10:00:00Z 3"]
        );

        let twice = keyed(
            "x,y,2026-01-01T10:00:00Z,1\nz,z,2026-01-01T10:00:00Z,1\nx,y,2026-01-01T11:00:00+01:00,2\n",
        );
        assert!(faults(book.run(&twice)).contains("lines 2 and 4 give two values for one key"));
        assert!(faults(book.run(&keyed("x,y,2026-01-01 10:00,1\n"))).contains("has no offset"));
        assert!(
            faults(book.run(&keyed("x,y,2026-01-01 10:00Z,much\n"))).contains("is not a number")
        );
        assert_eq!(
            code(book.run(&Load { key: "a,b".parse().ok(), ..keyed("") })),
            Code::RuleConflict
        );
        assert_eq!(place.count("observation"), 7);
    }

    fn editions_in_any_order_and_from_racing_loaders_give_every_date_its_answer(place: &Place) {
        let (mut dice, mut known, mut answers, mut loads) =
            (dice(), BTreeMap::new(), Vec::new(), Vec::new());
        for known_on in 1..=14 {
            let snapshot = dice.u8(..4) == 0;
            let keys = (0..24).map(|key| format!("s{} {}", key / 4, key % 4 + 1));
            let stated: BTreeMap<_, _> =
                keys.filter_map(|key| (dice.u8(..3) > 0).then(|| (key, dice.u8(1..4)))).collect();
            let written = |rows: &BTreeMap<String, u8>| {
                rows.iter().map(|(key, price)| format!("{key} {price}")).collect::<Vec<_>>()
            };
            loads.push(Load {
                snapshot,
                max_retracted: Some(100),
                ..edition(&written(&stated), known_on)
            });
            known.retain(|_, _| !snapshot);
            known.extend(stated);
            answers.push(written(&known));
        }
        for racers in [1, 1, 3] {
            let place = place.another();
            let book = book(&place);
            in_parallel(racers, |racer| {
                let own = crate::support::book(&place);
                loads
                    .iter()
                    .cycle()
                    .skip(racer * 5)
                    .take(2 * loads.len())
                    .for_each(|edition| _ = load(&own, edition));
            });
            for (known_on, answer) in (1..).zip(&answers) {
                assert_eq!(
                    rows(&book, json!({"as_of": day(known_on)})),
                    *answer,
                    "as of day {known_on}"
                );
            }
            assert_eq!([latest(&book), view(&place)], [answers[13].clone(), answers[13].clone()]);
            assert_eq!((place.count("edition"), verified(&book)), (14, 0));
            dice.shuffle(&mut loads);
        }
    }

    fn a_series_that_spans_batches_is_compared_whole(place: &Place) {
        let book = book(place);
        let text = |changed: usize| {
            (0..20_000).fold("id,v\n".to_owned(), |text, id| {
                text + &format!("k{id},{}\n", u8::from(id % changed == 1))
            })
        };
        let by_id = |changed| Load { key: "id".parse().ok(), ..file(&text(changed), None) };
        assert_eq!(
            [load(&book, &by_id(1)), load(&book, &by_id(100))],
            [[20_000, 0, 0, 0], [0, 19_800, 200, 0]]
        );
        assert_eq!((rows(&book, json!({"where": ["v=1"]})).len(), verified(&book)), (200, 0));
    }

    fn only_a_snapshot_retracts_and_never_in_mass(place: &Place) {
        let book = book(place);
        let snapshot = |rows: &[&str], known_on| Load { snapshot: true, ..edition(rows, known_on) };
        let first = book.run(&edition(&["a 1 1", "b 1 2", "c 1 3"], 1)).unwrap().id;
        assert_eq!(load(&book, &edition(&["a 1 1"], 2)), [0, 1, 0, 0]);
        for few in [&[][..], &["a 1 1"]] {
            assert_eq!(code(book.run(&snapshot(few, 3))), Code::MassDisappearance);
        }
        assert_eq!(load(&book, &snapshot(&["a 1 1", "b 1 5", "d 1 4"], 3)), [1, 1, 1, 1]);
        assert_eq!(
            rows(&book, json!({"since": day(2)})),
            ["b 1 corrected 2 5", "c 1 retracted 3 ", "d 1 new  4"]
        );
        assert_eq!(load(&book, &edition(&["c 1 3"], 4)), [1, 0, 0, 0]);
        let history = rows(&book, json!({"history": true, "where": ["shop=c"]}));
        assert_eq!(
            history.iter().map(|row| row.split(' ').nth(3).unwrap()).collect::<Vec<_>>(),
            ["new", "retracted", "new"]
        );
        assert_eq!(rows(&book, json!({"at_import": first})), ["a 1 1", "b 1 2", "c 1 3"]);
        assert_eq!(view(place), latest(&book));
    }
);
