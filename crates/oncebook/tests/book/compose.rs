use crate::support::*;

const TEMPLATE: &str = r#"
[templates.sale]
reference = "{order}"
description = "Order {order}"
postings = [
  { account = "assets:bank", debit = "{amount}" },
  { account = "income:sales", credit = "2.9% of {amount}" },
  { account = "liabilities:{payee}", credit = "rest" },
]"#;

fn post(book: &Book, mut fields: serde_json::Value) -> Result<Entry> {
    fields["key"] = fastrand::u64(..).to_string().into();
    book.post(&me(), request(fields))
}

on_both_stores!(
    fn a_split_adds_up_in_any_number_of_decimals(place: &Place) {
        let book = book(place);
        configure(&book, place, "units.PTS.decimals = 1");
        for (currency, total, parts) in [
            ("JPY", "100", ["34", "33", "33"]),
            ("KWD", "0.100", ["0.034", "0.033", "0.033"]),
            ("PTS", "1.1", ["0.4", "0.4", "0.3"]),
        ] {
            let names = ["assets:a", "income:a", "income:b", "income:c"]
                .map(|account| format!("{account}:{currency}"));
            names.iter().for_each(|account| open(&book, account, currency));
            let among: Vec<_> = names[1..]
                .iter()
                .map(|account| json!({"account": account, "share": "1"}))
                .collect();
            let entry = post(&book, json!({"postings": [{"account": names[0], "debit": total}], "splits": [{"credit": total, "among": among}]})).unwrap();
            assert_eq!(
                entry.postings[1..]
                    .iter()
                    .map(|posting| posting.credit.unwrap().to_string())
                    .collect::<Vec<_>>(),
                parts
            );
        }
        let by_percent = |first: &str| {
            let among = [("income:a:JPY", first), ("income:b:JPY", "0.5")]
                .map(|(account, percent)| json!({"account": account, "percent": percent}));
            post(
                &book,
                json!({"postings": [{"account": "assets:a:JPY", "debit": "7"}], "splits": [{"credit": "7", "among": among}]}),
            )
        };
        assert_eq!(
            lines(&by_percent("99.5").unwrap().postings),
            ["assets:a:JPY 7", "income:a:JPY -7"]
        );
        assert_eq!(code(by_percent("99")), Code::Invalid);
        assert_eq!(
            post_rows(&book, place, &["k,2027-01-04,assets:new,income:a:PTS,0.5,pts,,"]),
            Ok([1, 0, 0])
        );
        assert_eq!(
            (
                code(book.run(&OpenAccount::new(name("assets:x"), "PTZ".parse().unwrap()))),
                verified(&book)
            ),
            (Code::UnknownCurrency, 5)
        );
    }

    fn an_exchange_balances_in_each_currency_and_records_its_rate(place: &Place) {
        let book = shop(place);
        open(&book, "assets:yen", "JPY");
        let exchange = |terms: serde_json::Value| {
            let mut exchange = json!({"debit": "assets:yen", "credit": "assets:bank", "amount": "10.01", "currency": "EUR"});
            exchange.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
            post(&book, json!({"exchange": exchange}))
        };
        let entry = exchange(json!({"rate": "161.55"})).unwrap();
        assert_eq!(
            lines(&entry.postings),
            [
                "assets:yen 1617",
                "equity:exchange:JPY -1617",
                "assets:bank -10.01",
                "equity:exchange:EUR 10.01"
            ]
        );
        assert_eq!(
            json!(entry.details.exchange),
            json!({"base": "EUR", "quote": "JPY", "rate": "161.55"})
        );
        assert_eq!(book.ask(&GetEntry { id: entry.id.clone() }).unwrap().entry, entry);

        let rate = |terms| exchange(terms).unwrap().details.exchange.unwrap().rate.to_string();
        assert_eq!(rate(json!({"counter_amount": "1600"})), "159.8401598402");
        assert_eq!(
            rate(json!({"amount": "1000", "currency": "JPY", "counter_amount": "6.25"})),
            "0.00625"
        );
        assert_eq!(
            code(exchange(json!({"rate": "161.55", "counter_amount": "1600"}))),
            Code::Unbalanced
        );
        assert_eq!(
            (code(exchange(json!({"rate": "1", "currency": "USD"}))), verified(&book)),
            (Code::CurrencyMismatch, 3)
        );
    }

    fn a_template_is_filled_once_and_a_retry_survives_its_change(place: &Place) {
        let book = shop(place);
        configure(&book, place, TEMPLATE);
        let sale = json!({"key": "k", "template": "sale", "values": {"order": "7", "amount": "100.50", "payee": "wallet"}});
        let first = book.post(&me(), request(sale.clone())).unwrap();
        assert_eq!(
            lines(&first.postings),
            ["assets:bank 100.50", "income:sales -2.91", "liabilities:wallet -97.59"]
        );
        assert_eq!((first.reference.as_str(), first.description.as_str()), ("7", "Order 7"));

        for (name, value) in [
            ("amuont", "1"),
            ("payee", "wallet:other"),
            ("amount", "50% of 1"),
            ("amount", "rest"),
            ("amount", "-1"),
        ] {
            let mut faulty = sale.clone();
            faulty["values"][name] = value.into();
            assert_eq!(code(post(&book, faulty.clone())), Code::TemplateMismatch, "{value}");
            assert!(
                refusal(book.post(&me(), request(faulty)))
                    .detail
                    .contains(&format!("values.{name}"))
            );
        }
        configure(&book, place, "templates.sale.retired = true");
        assert_eq!(
            (book.post(&me(), request(sale.clone())), code(post(&book, sale))),
            (Ok(first), Code::TemplateMismatch)
        );
    }
);
