//! What a token reaches over HTTP, and what becomes of its secret.

use crate::server::*;
use crate::support::*;

const ENTRIES: &str = "/v1/entries";

on_both_stores!(
    fn a_token_reaches_only_its_own_book_and_ends_at_once(place: &Place) {
        let other = place.another();
        let tokens = [shop(place), shop(&other)];
        let server = Server::start_beside(place, &other);
        let [first, second] = tokens.map(|token| server.client(&token));
        let id = first.post(ENTRIES, "k", &sale("1")).body["id"].take();
        assert_eq!(second.post(ENTRIES, "k", &sale("2")).status, 201);
        assert_eq!([first.balance("assets:bank"), second.balance("assets:bank")], ["1.00", "2.00"]);
        assert_eq!(
            second.get(&format!("{ENTRIES}/{}", id.as_str().unwrap())).problem(),
            (404, "not_found")
        );

        let twin = json!({"name": "twin", "roles": ["reader"], "sha256": oncebook::SecretHash::of("same")});
        let made = [&first, &second].map(|admin| {
            admin.make("/v1/tokens", &twin);
            server.client("same").get(ENTRIES).status
        });
        assert_eq!(made, [200, 401]);

        json(place, "token revoke shop");
        assert_eq!(
            [
                first.post(ENTRIES, "k", &sale("1")).status,
                first.get(ENTRIES).status,
                second.get(ENTRIES).status
            ],
            [401, 401, 200]
        );
    }

    fn a_stored_outcome_holds_no_secret_and_goes_to_no_narrower_token(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let [wide, narrow] = ["", "--account assets:petty"]
            .map(|limit| token(place, &format!("app --role poster {limit}")));
        let (admin, secret, narrow) = (server.client(&admin), wide, server.client(&narrow));
        let wide = server.client(&secret);
        assert_eq!(wide.post("/v1/holds", "h", &sale("5")).status, 201);
        assert_eq!(narrow.post("/v1/holds", "h", &sale("5")).problem(), (403, "forbidden"));
        assert_eq!(narrow.get("/v1/outcomes?key=h").body["outcomes"], json!([]));

        let mistake = admin.post(&format!("/v1/tokens/{secret}/revoke"), "r", &json!({}));
        assert_eq!((mistake.problem(), place.count("answer")), ((400, "invalid"), 0));
        let mut terms = json!({"name": "x", "roles": ["reader"]});
        assert_eq!(admin.post("/v1/tokens?dry_run=true", "t", &terms).body["token"], Value::Null);
        terms["accounts"] = json!([]);
        assert_eq!(admin.post("/v1/tokens", "t", &terms).problem(), (400, "invalid"));

        let proposal =
            wide.make("/v1/proposals", &json!({"operation": "hold.place", "request": sale("1")}));
        let id = mistake.body["detail"].as_str().unwrap().rsplit(' ').next().unwrap();
        admin.make(&format!("/v1/tokens/{id}/revoke"), &json!({}));
        let approval = admin.post(&format!("/v1/proposals/{proposal}/approve"), "a", &json!({}));
        assert_eq!(approval.problem(), (422, "wrong_state"));
    }
);
