//! What the words in a row's status or description say about the row.

use oncebook_core::reference::plain_words;
use oncebook_core::statement::Status;
use oncebook_core::text::Text;

/// How the words of each status begin. The first status that any word fits holds.
const STATUSES: [(Status, &str); 4] = [
    (
        Status::Failed,
        "not nicht non niet fail unsuccess error blocked removed declin denied cancel reject revert void expired \
         abgelehnt fehlgeschlagen storniert refus annul echou rechaz fallid rifiut mislukt geannuleerd",
    ),
    (
        Status::Pending,
        "pend pdng authori processing scheduled incomplete requires hold held uncleared vorgemerkt ausstehend attente \
         sospeso attesa behandeling",
    ),
    (Status::Info, "memo"),
    (
        Status::Booked,
        "book post complet settl clear reconcil paid succe sent done ok final processed execut available captured refund \
         partial revers credit debit soll haben gebucht verbucht abgeschlossen ausgefuhrt erfolgreich bezahlt \
         comptabilis effectu termin valid contabiliz eseguit registrat autorizzat realizad conclu geboekt voltooid verwerkt",
    ),
];

const OPENINGS: &str = "openingbalance beginningbalance startingbalance previousbalance balancebroughtforward \
    balanceatstartofperiod anfangssaldo saldovortrag altersaldo alterkontostand beginsaldo soldeinitial saldoinicial \
    saldoiniziale saldoanterior";
const CLOSINGS: &str = "closingbalance endingbalance newbalance balancecarriedforward balanceatendofperiod endsaldo \
    schlusssaldo neuersaldo neuerkontostand eindsaldo soldefinal saldofinal saldofinale";
const BALANCES: &str = "balance kontostand saldo solde";

/// What a row gives in place of a movement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Balance {
    Opening,
    Closing,
    Interim,
}

/// `None` for a word that is not known.
pub(super) fn status(cell: &str) -> Option<Status> {
    let words = plain_words(cell);
    let fits = |start: &str| {
        words.iter().any(|word| word.starts_with(start) && (start.len() > 3 || word == start))
    };
    let known = STATUSES.iter().find(|(_, starts)| starts.split_whitespace().any(fits));
    known.map(|(status, _)| *status).or(words.is_empty().then_some(Status::Booked))
}

#[inline]
pub(super) fn balance(label: &str) -> Option<Balance> {
    let start = label.as_bytes().first_chunk::<3>()?.map(|letter| letter | 0x20);
    let could_be = matches!(
        &start,
        b"ope"
            | b"beg"
            | b"sta"
            | b"pre"
            | b"bal"
            | b"anf"
            | b"sal"
            | b"alt"
            | b"sol"
            | b"clo"
            | b"end"
            | b"new"
            | b"sch"
            | b"neu"
            | b"ein"
            | b"kon"
    );
    if could_be && label.len() <= 48 { named_balance(label) } else { None }
}

fn named_balance(label: &str) -> Option<Balance> {
    // A date may follow, as in "Beginning balance as of 01/01/2027".
    let words = plain_words(label);
    let name =
        words.iter().take_while(|word| !word.starts_with(|letter: char| letter.is_ascii_digit()));
    let name: String = name
        .filter(|word| !["as", "on", "am", "vom", "per", "au", "al"].contains(&word.as_str()))
        .map(Text::as_str)
        .collect();
    let name = name.strip_suffix("of").unwrap_or(&name);
    let kinds =
        [(Balance::Opening, OPENINGS), (Balance::Closing, CLOSINGS), (Balance::Interim, BALANCES)];
    kinds
        .into_iter()
        .find(|(_, names)| names.split_whitespace().any(|known| known == name))
        .map(|(kind, _)| kind)
}
