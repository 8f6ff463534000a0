//! A real OpenSSH server in front of the sandbox bank's folder.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use oncebook_testkit::SshServer;

use super::*;

/// Enough that a file takes many pieces.
const PAYEES: Range<u64> = 0..1500;

fn pinned(key: &str) -> String {
    format!("sftp = {{ server = 'bank', host_key = '{key}' }}")
}

fn worker(place: &Place, server: &SshServer) -> Command {
    let mut worker = command(place, "work --once");
    worker.env(
        "ONCEBOOK_SFTP_BANK",
        format!("{}{}", server.url, place.folder().join("bank").display()),
    );
    worker.env("ONCEBOOK_CREDENTIALS_BANK", &server.private_key);
    worker
}

#[track_caller]
fn work_with(place: &Place, server: &SshServer) {
    let output = worker(place, server).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The size of the file in the folder that has this ending.
fn size_in(folder: &Path, ending: &str) -> Option<u64> {
    let mut files = fs::read_dir(folder).ok()?.map_while(Result::ok);
    Some(
        files
            .find(|file| file.file_name().to_string_lossy().ends_with(ending))?
            .metadata()
            .ok()?
            .len(),
    )
}

#[test]
#[ignore = "needs OpenSSH and PostgreSQL: run scripts/test"]
fn a_cut_link_leaves_no_part_for_the_bank_and_a_missing_file_is_unknown() {
    for first in [Place::sqlite(), Place::postgres()] {
        // Within the upload, at its end, and after the rename.
        for (ending, is_whole, picked_up) in
            [(".part", false, 0), (".part", true, 0), (".xml", true, 1)]
        {
            let place = &first.another();
            let (out, size) =
                (place.folder().join("bank/out"), Arc::new(std::sync::OnceLock::new()));
            let (is_cutting, whole) = (Arc::new(AtomicBool::new(true)), size.clone());
            let cuts = is_cutting.clone();
            let server = SshServer::start(move || {
                let least = if is_whole { *whole.wait() } else { 1 };
                !(cuts.load(SeqCst) && size_in(&out, ending).is_some_and(|size| size >= least))
            });
            employer(
                place,
                &[
                    SEPA,
                    "transport.timeout_seconds = 5",
                    &format!("transport.{}", pinned(&server.host_key)),
                ],
            );
            approved(place, "pay", PAYEES);
            size.set(run(place, "run file pay").stdout.len() as u64).unwrap();
            work_with(place, &server);
            assert_eq!(bank_works(place, "--acknowledge-late 3600"), picked_up);
            is_cutting.store(false, SeqCst);
            let_pass(place, 600);
            work_with(place, &server);
            assert_eq!(
                json!([shown(place, "pay")["state"], open_breaks(place), bank_works(place, "")]),
                json!(["unknown", ["unknown_outcome"], 0])
            );
            if picked_up == 0 {
                json(place, "--as controller run resend pay --reason r");
                work_with(place, &server);
                bank_works(place, "");
            } else {
                bank_works(place, "--catch-up");
            }
            work_with(place, &server);
            assert_all_done(place, PAYEES.count());
        }
    }
}

#[test]
#[ignore = "needs OpenSSH and PostgreSQL: run scripts/test"]
fn a_worker_that_was_paused_past_its_lease_sends_nothing_and_changes_nothing() {
    for place in &[Place::sqlite(), Place::postgres()] {
        let (out, is_holding) = (place.folder().join("bank/out"), Arc::new(AtomicBool::new(true)));
        let (watched, holds) = (out.clone(), is_holding.clone());
        let server = SshServer::start(move || {
            until("the link is let go", || {
                !holds.load(SeqCst) || size_in(&watched, ".part").is_none()
            });
            true
        });
        employer(place, &[SEPA, &format!("transport.{}", pinned(&server.host_key))]);
        approved(place, "pay", PAYEES);
        let mut stale = worker(place, &server).spawn().unwrap();
        until("it uploads", || size_in(&out, ".part").is_some());
        let frozen = place.freeze(&stale);
        is_holding.store(false, SeqCst);

        place.sql("DELETE FROM lease").unwrap();
        json(place, "--as controller run resend pay --reason r");
        work_with(place, &server);
        assert_eq!(bank_works(place, "--acknowledge-late 3600"), 1);
        let before = shown(place, "pay");
        drop(frozen);
        stale.wait().unwrap();
        assert_eq!((bank_works(place, ""), shown(place, "pay")), (json!(0), before));
        bank_works(place, "--catch-up");
        work_with(place, &server);
        assert_all_done(place, PAYEES.count());
    }
}

#[test]
#[ignore = "needs OpenSSH: run scripts/test"]
fn a_source_fetches_only_from_the_server_with_its_host_key() {
    let (place, [server, other]) = (&Place::sqlite(), [(); 2].map(|()| SshServer::start(|| true)));
    let sftp = pinned(&server.host_key);
    employer(
        place,
        &[
            SEPA,
            &format!("transport.{sftp}"),
            "[sources.card]\npattern = '*.csv'",
            &sftp,
            "[sources.main]\npattern = '*.xml'",
        ],
    );
    place.write("bank/in/card.csv", "date,amount,currency\n2026-01-05,7,EUR\n");
    approved(place, "pay", 1..2);
    let refused = worker(place, &other).output().unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("which is not the host_key"),
        "{refused:?}"
    );
    assert_eq!(
        json!([shown(place, "pay")["state"], open_breaks(place), place.count("statement_line")]),
        json!(["approved", ["not_sent"], 0])
    );
    let_pass(place, 600);
    work_with(place, &server);
    work_with(place, &server);
    assert_eq!(json!([bank_works(place, ""), place.count("statement_line")]), json!([1, 1]));
}
