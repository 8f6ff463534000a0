//! The headers under which banks and payment processors give a statement's columns.

use crate::table::{Preset, Shape, names};

pub const DATE: usize = 0;
pub const VALUE_DATE: usize = 1;
pub const AMOUNT: usize = 2;
pub const MONEY_OUT: usize = 3;
pub const MONEY_IN: usize = 4;
pub const DIRECTION: usize = 5;
pub const CURRENCY: usize = 6;
pub const STATUS: usize = 7;
pub const REFERENCE: usize = 8;
pub const END_TO_END_ID: usize = 9;
pub const BANK_REFERENCE: usize = 10;
pub const ORIGINAL_REFERENCE: usize = 11;
pub const COUNTERPARTY: usize = 12;
pub const COUNTERPARTY_ACCOUNT: usize = 13;
pub const DESCRIPTION: usize = 14;
pub const BANK_ACCOUNT: usize = 15;
pub const BALANCE: usize = 16;
pub const GROSS: usize = 17;
pub const FEE: usize = 18;
pub const EXTRA_FEE: usize = 19;
pub const BATCH_ID: usize = 20;
pub const BATCH_AMOUNT: usize = 21;

pub static LINES: Shape = Shape {
    columns: &[
        (
            "date",
            "* bookingdate bookeddate bookedon bookedat posteddate postingdate postdate completeddate processeddate \
             buchungstag buchungsdatum buchung verbuchtam boekdatum boekingsdatum datecomptable datecomptabilisation \
             dateecriture datacontabile datacontabilizzazione dataregistrazione fechacontable datalancamento \
             transactiondate transaktionsdatum transactiedatum datetransaction dateoperation fechaoperacion \
             dataoperazione datatransazione datamovimento datum fecha data auftragsdatum erfassungsdatum \
             effectiveon effectivedate datetime created timestamp rundate valuedate valutadatum datevaleur datavaluta fechavalor",
        ),
        (
            "value_date",
            "* valueon wertstellung wertstellungsdatum valutadatum valutadate datevaleur datavaluta fechavalor \
             datavalor rentedatum valuta valeur",
        ),
        (
            "amount",
            concat!(
                "net netamount nettobetrag billingamount buchungsbetrag ",
                names!(amount),
                " transactionamount creditdebitamount transaktionsbetrag umsatz montantoperation montanttransaction \
                 importotransazione transactiebedrag"
            ),
        ),
        (
            "debit",
            concat!(
                names!(debit),
                " debitamount withdrawal withdrawals moneyout paidout outflow lastschrift belastung belastungsbetrag \
                 ausgang montantdebite cargo cargos addebito addebiti importoaddebito uscite"
            ),
        ),
        (
            "credit",
            concat!(
                names!(credit),
                " creditamount deposit deposits moneyin paidin inflow gutschrift gutschriftsbetrag eingang \
                 montantcredite abono abonos accredito accrediti accreditamento importoaccredito entrate"
            ),
        ),
        (
            "direction",
            "* debitcredit debitkredit debitcreditflag debitcreditindicator creditdebitindicator cdtdbtind dc drcr \
             debitorcredit sollhaben sollhabenkennzeichen sh belastunggutschrift afbij sens debitocredito \
             addebitoaccredito",
        ),
        ("currency", concat!("billingcurrency buchungswahrung ", names!(currency))),
        ("status", "* state statut estado stato"),
        (
            "reference",
            concat!(
                names!(reference),
                " paymentreference betalingskenmerk checknumber chequenumber"
            ),
        ),
        ("end_to_end_id", "* endtoendreference kundenreferenzendtoend"),
        (
            "bank_reference",
            "* transactionid transactionno transaktionsnr ntransaction ntransazione fitid",
        ),
        ("original_reference", "*"),
        (
            "counterparty",
            "counterpartyname partnername payee name * merchant merchantname auftraggeberempfanger \
             beguenstigterzahlungspflichtiger namezahlungsbeteiligter handler naam naamtegenpartij contrepartie \
             beneficiaire beneficiario controparte",
        ),
        (
            "counterparty_account",
            "* counterpartyiban partneriban kontonummeriban ibanzahlungsbeteiligter tegenrekening tegenrekeningibanbban",
        ),
        (
            "description",
            concat!(
                names!(description),
                " details detail narrative desc transactiondescription transactiondetails verwendungszweck vwz \
                 avisierungstext bezeichnung zahlungszweck texte textenotification textecomptable historico causale \
                 descrizionemovimento descrizionetransazione testo testoavviso testocontabilizzazione \
                 naamomschrijving mededelingen"
            ),
        ),
        ("account", "* bankaccount accountnumber auftragskonto ibanauftragskonto rekening"),
        (
            "balance",
            "* runningbalance runningbal saldo saldonachbuchung saldonamutatie kontostand solde",
        ),
        ("gross", "* grossamount"),
        ("fee", "* fees"),
        ("extra_fee", ""),
        ("batch_id", "*"),
        (
            "batch_amount",
            "* individualamount einzelbetrag betragdetail betrageinzelzahlung importosingolo sousmontant",
        ),
    ],
    joined_column: Some(DESCRIPTION),
    telling_column: DATE,
    required: &[&[DATE, AMOUNT], &[DATE, MONEY_OUT, MONEY_IN]],
    presets: PRESETS,
    example_header: "date,amount,currency,reference,counterparty,description",
};

// Each takes a unique id for the reference where there is no better one, so that two payments of
// one day and amount are never taken for one.
const PRESETS: &[Preset] = &[
    // The itemized balance and payout reports.
    Preset {
        name: "stripe",
        marks: "balancetransactionid gross fee net",
        columns: "date=created+created_utc,value_date=available_on+available_on_utc,amount=net,gross=gross,fee=fee,\
            currency=currency,reference=source_id+balance_transaction_id,bank_reference=balance_transaction_id,\
            counterparty=customer_name,description=reporting_category+description,batch_id=automatic_payout_id",
    },
    // The dashboard's balance history.
    Preset {
        name: "stripe",
        marks: "id type source amount fee net availableon",
        columns: "date=Created,value_date=Available On,amount=Net,gross=Amount,fee=Fee,currency=Currency,\
            reference=Source+id,bank_reference=id,description=Type+Description,batch_id=Transfer",
    },
    // The activity download and the monthly statement. A pending row can move the balance, so its
    // impact is the better status.
    Preset {
        name: "paypal",
        marks: "timezone gross fee net transactionid",
        columns: "date=Date,amount=Net,gross=Gross,fee=Fee,currency=Currency,status=Balance Impact+Status,\
            reference=Invoice Number+Invoice ID+Transaction ID,bank_reference=Transaction ID,\
            original_reference=Reference Txn ID,counterparty=Name,description=Type+Description+Item Title+Subject,\
            balance=Balance",
    },
    Preset {
        name: "paypal",
        marks: "zeitzone brutto netto transaktionscode",
        columns: "date=Datum,amount=Netto,gross=Brutto,fee=Gebühr+Entgelt,currency=Währung,\
            status=Auswirkung auf Guthaben+Status,reference=Rechnungsnummer+Transaktionscode,\
            bank_reference=Transaktionscode,original_reference=Zugehöriger Transaktionscode,counterparty=Name,\
            description=Typ+Beschreibung+Artikelbezeichnung+Betreff,balance=Guthaben",
    },
    // The settlement details report. Its gross columns can be in another currency than the net.
    Preset {
        name: "adyen",
        marks: "pspreference netdebitnc netcreditnc",
        columns: "date=Creation Date,debit=Net Debit (NC),credit=Net Credit (NC),currency=Net Currency,\
            fee=Commission (NC)+Markup (NC)+Scheme Fees (NC)+Interchange (NC),account=Merchant Account,\
            reference=Merchant Reference+Psp Reference+Modification Reference,\
            bank_reference=Modification Reference+Psp Reference,original_reference=Psp Reference,\
            description=Type+Payment Method,batch_id=Batch Number",
    },
    Preset {
        name: "revolut",
        marks: "product starteddate completeddate amount fee state",
        columns: "date=Completed Date,amount=Amount,extra_fee=Fee,currency=Currency,status=State,account=Product,\
            description=Type+Description,balance=Balance",
    },
];
