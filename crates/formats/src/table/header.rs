//! Finds a table's separator or sheet, and its header, by looking for the columns that are needed.

use std::ops::ControlFlow;

use oncebook_core::money::Currency;
use oncebook_core::reference::plain_words;
use oncebook_core::text::{Text, quoted};

use super::records::Record;
use super::source::{Layout, Source};
use crate::{Columns, Malformed, ReadOptions};

pub(super) const MAX_ROWS_ABOVE_HEADER: usize = 100;
const MAX_JOINED: usize = 32;
/// Words that a header means the same without.
const FILLERS: &str = "d da de del dell della des di do du en in l la le of the van utc";

/// The headers that several kinds of table share.
macro_rules! names {
    (debit) => { "* debits soll debe dare debet debito" };
    (credit) => { "* credits haben haber avere credito" };
    (currency) => { "* ccy wahrung waehrung whrg devise monnaie monn moneda moeda moneta divisa munt valuta" };
    (reference) => { "* ref referenz referenznummer referencia riferimento referentie" };
    (amount) => { "* betrag montant importe importo bedrag valor montante" };
    (description) => { "* memo narration text buchungstext beschreibung libelle concepto descripcion descricao descrizione omschrijving" };
}

pub(crate) use names;

/// A kind of table.
#[derive(Debug)]
pub(crate) struct Shape {
    /// Each column's name, and the other headers that it goes by, best first: in lower case, without
    /// accents, spaces or [`FILLERS`], and separated by spaces. `*` marks the place of the name.
    pub columns: &'static [(&'static str, &'static str)],
    /// The column that takes every header that fits, such as `Text 1` and `Text 2`.
    pub joined_column: Option<usize>,
    /// The column that every real row fills, with a date or an account.
    pub telling_column: usize,
    /// The table needs all the columns of one of these sets.
    pub required: &'static [&'static [usize]],
    pub presets: &'static [Preset],
    pub example_header: &'static str,
}

/// A well-known report. It is recognised by its header, unless a profile is named.
#[derive(Debug)]
pub(crate) struct Preset {
    pub name: &'static str,
    /// The headers that only this report has together, written as in [`Shape::columns`].
    pub marks: &'static str,
    /// As [`Columns`]. A header that the file lacks is passed over, and no other header is read.
    pub columns: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(super) layout: Layout,
    /// The first line that may hold data.
    pub(super) first_line: u64,
    /// Without a header in the file, the columns' numbers.
    pub cells: Vec<String>,
    pub(super) is_in_file: bool,
    /// Where each column of the shape stands.
    pub places: Vec<Vec<usize>>,
    /// Which of those the user chose.
    pub chosen: Vec<bool>,
    pub preset: Option<&'static str>,
}

/// The forms in which a header is compared: whole, without its currency, and in reverse.
struct Heading([Text; 3]);

/// What the user has said, by the shape's column.
type Given<'a> = Vec<Option<&'a [Text]>>;

impl Header {
    pub fn find(
        source: &Source<'_>,
        shape: &Shape,
        options: &ReadOptions,
    ) -> Result<Self, Malformed> {
        let given = given(shape, options.columns.as_ref())?;
        let profile = options.profile.as_deref();
        if let Some(name) =
            profile.filter(|name| shape.presets.iter().all(|preset| preset.name != *name))
        {
            let remedy = "save one with `oncebook inspect FILE --save-profile NAME`";
            return Err(Malformed::whole_file(format!(
                "there is no profile {} for it; {remedy}",
                quoted(name)
            )));
        }
        let (mut found, mut nearest, mut failure) = (Vec::new(), None::<Self>, None);
        for layout in source.layouts(options)? {
            let (mut rows, is_sheet) = (0, matches!(layout, Layout::Sheet(_)));
            let scanned = source.scan(&layout, &mut |line, record| {
                rows += 1;
                let header = record
                    .ok()
                    .map(|record| Self::read((&layout, line), record, shape, &given, profile));
                match header {
                    Some(header) if header.lacks(shape, &given, profile).is_none() => {
                        found.push(header);
                        return ControlFlow::Break(());
                    }
                    Some(header) if header.known() > nearest.as_ref().map_or(0, Self::known) => {
                        nearest = Some(header)
                    }
                    _ => {}
                }
                if rows > MAX_ROWS_ABOVE_HEADER || layout == Layout::Named {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
            failure = failure.or(scanned.err());
            if !is_sheet && !found.is_empty() {
                break;
            }
        }
        let remedy = format!(
            "name the columns as in {}, or say where they are with --columns",
            shape.example_header
        );
        match (found.len(), nearest, failure) {
            (1, _, failure) if failure.is_none() || matches!(source, Source::Delimited(_)) => {
                found.remove(0).refuse_twins(shape)
            }
            (2.., ..) => {
                let sheets: Vec<_> = found.iter().filter_map(Self::sheet).map(quoted).collect();
                Err(Malformed::whole_file(format!(
                    "has tables on the sheets {}; choose one with --sheet",
                    sheets.join(", ")
                )))
            }
            (0, Some(header), None)
            | (0, Some(header @ Self { layout: Layout::Separator(_), .. }), _) => {
                let lacking = header.lacks(shape, &given, profile).unwrap_or_default();
                Err(Malformed::at(header.line(), format!("the header lacks {lacking}; {remedy}")))
            }
            (.., Some(failure)) => Err(failure),
            _ => Err(Malformed::whole_file(format!("has no header that Oncebook knows; {remedy}"))),
        }
    }

    fn read(
        (layout, line): (&Layout, u64),
        record: &Record<'_>,
        shape: &Shape,
        given: &Given<'_>,
        profile: Option<&str>,
    ) -> Self {
        let mut cells: Vec<String> = record.cells().map(String::from).collect();
        let is_in_file = !needs_no_header(shape, given);
        if !is_in_file && !is_a_row(record, shape, given) {
            // It is a title or a header, or is split by the wrong separator.
            cells.clear();
        } else if is_in_file {
            cells.truncate(
                cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1),
            );
        } else {
            let width = given
                .iter()
                .flatten()
                .flat_map(|places| *places)
                .filter_map(|place| number(place))
                .max();
            let width = if matches!(layout, Layout::Sheet(_)) {
                cells.len().max(width.unwrap_or(0) + 1)
            } else {
                cells.len()
            };
            cells = (1..=width.min(super::records::MAX_CELLS))
                .map(|number| number.to_string())
                .collect();
        }
        let headings: Vec<Heading> = cells.iter().map(|cell| Heading::new(cell)).collect();
        let find = |name: &str| headings.iter().position(|heading| heading.is(name));
        let locate = |place: &Text| match number(place) {
            Some(at) => Some(at).filter(|at| *at < cells.len()),
            None => find(&Heading::new(place).0[0]),
        };
        let preset =
            (shape.presets.iter().filter(|preset| profile.is_none_or(|name| name == preset.name)))
                .find(|preset| preset.marks.split(' ').all(|mark| find(mark).is_some()));
        let of_preset: Option<Columns> =
            preset.map(|preset| preset.columns.parse().expect("a preset is well formed"));
        let taken: Vec<usize> =
            given.iter().flatten().flat_map(|places| *places).filter_map(locate).collect();

        let places =
            shape.columns.iter().zip(given).enumerate().map(|(column, ((name, others), given))| {
                if let Some(places) = given {
                    return places.iter().map(locate).collect::<Option<_>>().unwrap_or_default();
                }
                let mut places: Vec<usize> = match &of_preset {
                    Some(Columns(columns)) => {
                        let places = columns
                            .iter()
                            .filter(|(other, _)| other == name)
                            .flat_map(|(_, places)| places);
                        places.filter_map(locate).collect()
                    }
                    None if shape.joined_column == Some(column) => {
                        let fits = |at: &usize| {
                            aliases(name, others).any(|alias| headings[*at].is_numbered(&alias))
                        };
                        (0..cells.len()).filter(fits).take(MAX_JOINED).collect()
                    }
                    None => {
                        aliases(name, others).find_map(|alias| find(&alias)).into_iter().collect()
                    }
                };
                places.retain(|place| !taken.contains(place) || column == shape.telling_column);
                places.dedup();
                places
            });
        Self {
            layout: layout.clone(),
            first_line: line + u64::from(is_in_file),
            places: places.collect(),
            chosen: given.iter().map(Option::is_some).collect(),
            preset: preset.map(|preset| preset.name),
            is_in_file,
            cells,
        }
    }

    fn line(&self) -> u64 {
        (self.first_line - u64::from(self.is_in_file)).max(1)
    }

    fn known(&self) -> usize {
        self.places.iter().flatten().count()
    }

    /// The least that would make the table complete.
    fn lacks(&self, shape: &Shape, given: &Given<'_>, profile: Option<&str>) -> Option<String> {
        if let Some(name) = profile.filter(|_| self.preset.is_none()) {
            return Some(format!("the columns of the profile {name}"));
        }
        let mut wanted = given.iter().zip(&self.places);
        if let Some((places, _)) =
            wanted.find(|(given, found)| given.is_some_and(|given| given.len() > found.len()))
        {
            return Some(format!("the column {}", quoted(&places.unwrap_or_default().join("+"))));
        }
        let lacking = |set: &&[usize]| -> Vec<&str> {
            let absent = set.iter().filter(|column| self.places[**column].is_empty());
            absent.map(|column| shape.columns[*column].0).collect()
        };
        let fewest = shape.required.iter().map(lacking).min_by_key(Vec::len)?;
        (!fewest.is_empty()).then(|| fewest.join(", "))
    }

    fn refuse_twins(self, shape: &Shape) -> Result<Self, Malformed> {
        let names: Vec<Text> =
            self.cells.iter().map(|cell| Heading::new(cell).0[1].clone()).collect();
        let single = self
            .places
            .iter()
            .enumerate()
            .filter(|(column, _)| Some(*column) != shape.joined_column);
        for (column, &place) in
            single.flat_map(|(column, places)| places.iter().map(move |place| (column, place)))
        {
            let mut twins = (0..self.cells.len())
                .filter(|other| *other != place && names[*other] == names[place]);
            if !self.chosen[column] && twins.next().is_some() {
                let (twin, column) = (quoted(&self.cells[place]), shape.columns[column].0);
                let cause = format!(
                    "two columns are named like {twin}; choose one by its number, as in --columns {column}={}",
                    place + 1
                );
                return Err(Malformed::at(self.line(), cause));
            }
        }
        Ok(self)
    }

    /// Where the first of these headers stands.
    pub fn place_of(&self, names: &str) -> Option<usize> {
        let headings: Vec<Heading> = self.cells.iter().map(|cell| Heading::new(cell)).collect();
        names.split(' ').find_map(|name| headings.iter().position(|heading| heading.is(name)))
    }

    pub fn sheet(&self) -> Option<&str> {
        if let Layout::Sheet(name) = &self.layout { Some(name) } else { None }
    }

    /// The currency that the header at `place` names, as `Amount (EUR)` does.
    pub(super) fn currency_at(&self, place: usize) -> Option<Currency> {
        split_currency(&self.cells[place]).1
    }

    /// The headers of the columns that are not read.
    pub fn unused(&self) -> Vec<String> {
        let cells = self.cells.iter().enumerate();
        let unused = cells.filter(|(at, cell)| {
            !cell.is_empty() && self.places.iter().flatten().all(|place| place != at)
        });
        unused.map(|(_, cell)| cell.clone()).collect()
    }

    /// Where its columns are, in a form that finds them again.
    pub fn columns(&self, shape: &Shape) -> Columns {
        let headings: Vec<Heading> = self.cells.iter().map(|cell| Heading::new(cell)).collect();
        let name = |place: &usize| -> Text {
            let cell = self.cells[*place].replace([',', '+', '=', '\n', '\r'], " ");
            let key = &Heading::new(&cell).0[0];
            let is_unique = headings.iter().filter(|other| other.is(key)).count() == 1;
            if is_unique && number(&cell).is_none() {
                cell.into()
            } else {
                (place + 1).to_string().into()
            }
        };
        let columns = shape.columns.iter().zip(&self.places).zip(&self.chosen);
        let columns = columns.filter(|((_, places), chosen)| !places.is_empty() || **chosen);
        Columns(
            columns
                .map(|(((column, _), places), _)| {
                    ((*column).into(), places.iter().map(name).collect())
                })
                .collect(),
        )
    }
}

impl Heading {
    fn new(cell: &str) -> Self {
        const MAX_BYTES: usize = 200;
        let words = |text: &str| {
            let all = plain_words(if text.len() > MAX_BYTES { "" } else { text });
            let is_filler = |word: &&Text| FILLERS.split(' ').any(|filler| filler == *word);
            // In "D/C" and "Paid in", the short words are the meaning.
            let keeps = |(at, word): &(usize, &Text)| {
                all.len() < 3 && **word != "utc"
                    || !is_filler(word)
                    || *at + 1 == all.len() && **word == "in"
            };
            all.iter().enumerate().filter(keeps).map(|(_, word)| word.clone()).collect::<Vec<_>>()
        };
        let bare = words(split_currency(cell).0);
        Self([
            words(cell).concat().into(),
            bare.concat().into(),
            bare.iter().rev().map(Text::as_str).collect(),
        ])
    }

    fn is(&self, name: &str) -> bool {
        !name.is_empty() && self.0.iter().any(|form| form == name)
    }

    fn is_numbered(&self, name: &str) -> bool {
        self.is(name) || self.0[1].trim_end_matches(|letter: char| letter.is_ascii_digit()) == name
    }
}

/// Whether all that is needed is given, and only by number.
fn needs_no_header(shape: &Shape, given: &Given<'_>) -> bool {
    let is_given = |column: &usize| given[*column].is_some_and(|places| !places.is_empty());
    given.iter().flatten().flat_map(|places| *places).all(|place| number(place).is_some())
        && shape.required.iter().any(|set| set.iter().all(is_given))
}

/// Whether a table without a header starts here: with its date, or with a figure where one belongs.
fn is_a_row(record: &Record<'_>, shape: &Shape, given: &Given<'_>) -> bool {
    let cells = |column: &usize| {
        given[*column]
            .into_iter()
            .flatten()
            .filter_map(|place| number(place))
            .map(|at| record.cell(at))
    };
    let is_a_figure = |cell: &str| !cell.contains(char::is_alphabetic) && looks_like_data(cell);
    cells(&shape.telling_column).any(looks_like_data)
        || cells(&shape.telling_column).all(str::is_empty)
            && shape.required.iter().flat_map(|set| *set).flat_map(cells).any(is_a_figure)
}

/// A date or an account, however faulty, and no header.
fn looks_like_data(telling: &str) -> bool {
    let has_digit = telling.contains(|letter: char| letter.is_ascii_digit());
    (has_digit || telling.trim_end_matches(':').contains(':'))
        && !telling.contains([';', '\t', '|'])
        && telling.matches(',').count() < 2
}

fn aliases<'a>(name: &'a str, others: &'a str) -> impl Iterator<Item = Text> + 'a {
    others
        .split_whitespace()
        .map(move |alias| if alias == "*" { name.replace('_', "").into() } else { alias.into() })
}

/// The place that a column's number, counted from 1, stands for.
fn number(place: &str) -> Option<usize> {
    place.parse::<usize>().ok()?.checked_sub(1)
}

fn given<'a>(shape: &Shape, columns: Option<&'a Columns>) -> Result<Given<'a>, Malformed> {
    let mut given = vec![None; shape.columns.len()];
    for (name, places) in columns.iter().flat_map(|columns| &columns.0) {
        let column =
            shape.columns.iter().position(|(known, _)| known == name).ok_or_else(|| {
                let known: Vec<_> = shape.columns.iter().map(|(name, _)| *name).collect();
                Malformed::whole_file(format!(
                    "cannot have a column {}; choose among {}",
                    quoted(name),
                    known.join(", ")
                ))
            })?;
        given[column] = Some(&places[..]);
    }
    Ok(given)
}

fn split_currency(header: &str) -> (&str, Option<Currency>) {
    let bare = header.trim_end_matches([')', ']', '）', ' ']);
    let Some((name, last)) = bare.rsplit_once([' ', '(', '[', '（', '_']) else {
        return (header, None);
    };
    let name = name.trim_end();
    match super::amounts::currency_of_sign(last) {
        Some(currency) if name.ends_with("aid in") || name.ends_with("oney in") => {
            (name, Some(currency))
        }
        Some(currency) => {
            (name.strip_suffix(" in").or(name.strip_suffix(" en")).unwrap_or(name), Some(currency))
        }
        None => (header, None),
    }
}
