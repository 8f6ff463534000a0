use std::io::{Cursor, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use oncebook_formats::entries::EntryFile;
use parquet::data_type::{
    ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int32Type, Int64Type,
};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use rust_xlsxwriter::{ExcelDateTime, Format as Style, Workbook};

use crate::support::*;

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(content.as_ref()).unwrap();
    packed.finish().unwrap()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The lines of [`CSV`] on each of `sheets`, after a cover sheet.
pub fn workbook(sheets: &[&str]) -> Vec<u8> {
    let mut book = Workbook::new();
    book.add_worksheet().write(0, 0, "Statement for January").unwrap();
    for name in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap();
        let day = ExcelDateTime::from_ymd(2027, 1, 4).unwrap();
        sheet.write(0, 1, "Example Bank").unwrap();
        sheet.write_row(2, 1, ["Date", "Amount (EUR)", "Reference", "Payee", "Memo"]).unwrap();
        sheet.write_with_format(3, 1, &day, &Style::new().set_num_format("dd/mm/yyyy")).unwrap();
        sheet.write(3, 2, 1234.5).unwrap();
        sheet.write_with_format(3, 3, 7, &Style::new().set_num_format("000")).unwrap();
        sheet.write_row(3, 4, ["Café Example", "Rent, January"]).unwrap();
        sheet
            .write(5, 1, "15.01.2027")
            .unwrap()
            .write(5, 2, -2.999_999_999_999_77)
            .unwrap()
            .write(5, 5, "Fee")
            .unwrap();
        sheet.write(6, 1, "Total").unwrap().write_formula(6, 2, "=SUM(C4:C6)").unwrap();
    }
    book.save_to_buffer().unwrap()
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, &mut Vec<u8>>,
    values: &[T::T],
    present: Option<&[i16]>,
) {
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, present, None).unwrap();
    column.close().unwrap();
}

/// The lines of [`CSV`], with the usual types of a database or else of a data frame.
pub fn parquet(is_exact: bool) -> Vec<u8> {
    let figures = match is_exact {
        true => {
            "required int32 date (DATE); required fixed_len_byte_array(3) amount (DECIMAL(6,2));"
        }
        false => "required int64 date (TIMESTAMP(NANOS,false)); required double amount;",
    };
    let texts = ["currency", "reference", "counterparty", "description"]
        .map(|name| format!("optional binary {name} (STRING);"));
    let schema = parquet::schema::parser::parse_message_type(&format!(
        "message lines {{ {figures} {} }}",
        texts.join(" ")
    ));
    let mut bytes = Vec::new();
    let mut file =
        SerializedFileWriter::new(&mut bytes, Arc::new(schema.unwrap()), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let days = [20_822, 20_833];
    if is_exact {
        column::<Int32Type>(&mut group, &days, None);
        column::<FixedLenByteArrayType>(
            &mut group,
            &[123_450_i32, -300].map(|cents| cents.to_be_bytes()[1..].to_vec().into()),
            None,
        );
    } else {
        column::<Int64Type>(&mut group, &days.map(|day| i64::from(day) * 86_400_000_000_000), None);
        column::<DoubleType>(&mut group, &[1234.5, -3.000_000_000_000_000_4], None);
    }
    for texts in [&["EUR", "EUR"][..], &["007"], &["Café Example"], &["Rent, January", "Fee"]] {
        let values: Vec<_> = texts.iter().map(|text| (*text).into()).collect();
        column::<ByteArrayType>(&mut group, &values, Some(&[1, texts.len() as i16 - 1]));
    }
    group.close().unwrap();
    file.close().unwrap();
    bytes
}

#[test]
fn a_table_reads_the_same_however_it_is_saved_or_packed() {
    let saved = [
        (Format::Xlsx, workbook(&["January"])),
        (Format::Parquet, parquet(true)),
        (Format::Parquet, parquet(false)),
        (Format::Jsonl, JSON_LINES.into()),
        (Format::Csv, CSV.into()),
    ];
    for (format, bytes) in saved {
        let beside = [
            ("a/b.dat", &gzip(&bytes)[..]),
            ("__MACOSX/a/._b.dat", b"\0\x05"),
            ("print.pdf", b"%PDF-1.7"),
        ];
        for file in [read(&bytes), read(gzip(&bytes)), read(zip(&beside))] {
            assert_eq!((file.format, lines(&file)), (format, lines(&read(CSV))));
            assert_eq!(file.failed_controls, []);
        }
    }
    assert_eq!(read(workbook(&["January"])).statements[0].lines[1].file_line, 6);
    assert_eq!(read(JSON_LINES).unused_columns, ["tags"]);
}

#[test]
fn a_workbook_with_two_tables_needs_its_sheet_named() {
    let book = workbook(&["January", "Copy"]);
    assert_eq!(
        read_with(&book, "{}").unwrap_err(),
        "f: has tables on the sheets \"January\", \"Copy\"; choose one with --sheet"
    );
    assert_eq!(lines(&read_with(&book, r#"{"sheet": "copy"}"#).unwrap()).len(), 2);
    assert!(read_with(&book, r#"{"sheet": "May"}"#).unwrap_err().contains("no sheet \"May\""));
}

#[test]
fn an_archive_gives_all_its_statements_and_names_the_one_at_fault() {
    let file = read(zip(&[("2.xml", CAMT.as_bytes()), ("1.sta", MT942.as_bytes())]));
    let members: Vec<_> =
        file.statements.iter().map(|statement| statement.member.as_str()).collect();
    assert_eq!((file.format, members), (Format::Camt053, vec!["1.sta", "1.sta", "2.xml", "2.xml"]));
    let with_a_note = zip(&[("2.xml", CAMT.as_bytes()), ("note.txt", b"Dear customer")]);
    assert!(read_with(with_a_note, "{}").unwrap_err().starts_with("f/note.txt: has no header"));
}

#[test]
fn what_passes_a_limit_or_is_cut_off_is_refused() {
    let refusal = |bytes: Vec<u8>| read_with(bytes, "{}").unwrap_err();
    // Gzip members can follow each other.
    assert!(
        refusal(gzip(vec![b' '; 1 << 20]).repeat(513)).contains("unpacks to more than 512 MiB")
    );
    assert!(refusal(gzip(gzip(gzip(CSV)))).contains("more than 2 deep"));
    assert!(refusal(gzip(CSV)[..60].to_vec()).contains("cannot be unpacked"));
    assert!(refusal(zip(&[])).contains("holds no data"));
    assert!(
        refusal(format!("<Document>{}", "<a>".repeat(100)).into()).contains("nest deeper than 64")
    );
    assert!(
        refusal(format!("date,amount\n{}", "9".repeat(2 << 20)).into())
            .contains("over 1048576 bytes")
    );
    assert!(
        refusal(MT940.replace("Card used", &"x".repeat(70_000)).into())
            .contains("over 65536 bytes")
    );
    assert!(refusal(b"\xd0\xcf\x11\xe0\xa1\xb1".into()).contains("save it as xlsx"));
}

#[test]
fn entries_come_through_the_same_reader() {
    let keys = |bytes: &[u8]| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let (mut file, mut entries) = (EntryFile::open(file, &ReadOptions::default())?, Vec::new());
        file.check(|(): &mut (), _, _| ())?;
        file.read(|_, entry| {
            entries.push(format!("{} {}", entry.key, entry.postings[0].amount));
            ControlFlow::Continue(())
        })?;
        Ok::<_, oncebook_formats::Malformed>(entries)
    };
    let table = "key,date,debit,credit,amount\n007,2027-01-04,assets:bank,income:sales,1.5\n";
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    (0..)
        .zip(table.lines())
        .for_each(|(row, line)| _ = sheet.write_row(row, 0, line.split(',')).unwrap());
    let flat = r#"{"key": "007", "date": "2027-01-04", "debit": "assets:bank", "credit": "income:sales", "amount": 1.5}"#;
    for bytes in [
        gzip(table),
        zip(&[("e.csv", table.as_bytes())]),
        book.save_to_buffer().unwrap(),
        flat.into(),
        format!("{table}Total,,,,1.50").into(),
    ] {
        assert_eq!(keys(&bytes).unwrap(), ["007 1.5"]);
    }
    assert!(
        keys(format!("{table}Total,,,,2.50").as_bytes())
            .unwrap_err()
            .to_string()
            .contains("the total is 2.50")
    );
    assert!(
        keys(&zip(&[("1.csv", table.as_bytes()), ("2.csv", table.as_bytes())]))
            .unwrap_err()
            .to_string()
            .contains("one at a time")
    );
}
