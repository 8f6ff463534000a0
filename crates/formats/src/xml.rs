//! Walks an XML document as a stream of elements, each with its path and its text.
//!
//! Nothing is validated against a schema, because many real bank files would fail. No document
//! type is accepted, so no entity is ever expanded.

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

use crate::Malformed;
use crate::text::LineCounter;

const MAX_DEPTH: usize = 64;

/// An element that has just ended.
pub(crate) struct Element<'a> {
    /// The local names from the root down, each after a slash.
    pub path: &'a str,
    /// Empty unless the element is a leaf.
    pub text: &'a str,
    /// A leaf's `Ccy` attribute.
    pub currency: &'a str,
    /// Where it started.
    pub line: u64,
}

pub(crate) fn walk(xml: &str, mut on_element: impl FnMut(Element<'_>)) -> Result<(), Malformed> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let (mut path, mut text, mut currency) = (String::new(), String::new(), String::new());
    let mut open: Vec<(usize, u64)> = Vec::new();
    let (mut lines, mut counted) = (LineCounter::default(), 0);
    let mut line_at = |position: u64| {
        let end = (position as usize).clamp(counted, xml.len());
        lines.pass(&xml.as_bytes()[std::mem::replace(&mut counted, end)..end]);
        lines.line()
    };
    let cause = loop {
        match reader.read_event() {
            Ok(Event::Start(_)) if open.len() == MAX_DEPTH => {
                break format!("elements nest deeper than {MAX_DEPTH}");
            }
            Ok(Event::Start(tag)) => {
                open.push((path.len(), line_at(reader.buffer_position())));
                path.push('/');
                path.push_str(tag.local_name().into_inner());
                text.clear();
                currency.clear();
                if let Ok(Some(attribute)) = tag.try_get_attribute("Ccy") {
                    currency.push_str(attribute.value.trim());
                }
            }
            Ok(Event::End(_)) => {
                let Some((parent, line)) = open.pop() else {
                    break "an element ends that never began".into();
                };
                on_element(Element { path: &path, text: text.trim(), currency: &currency, line });
                path.truncate(parent);
                text.clear();
            }
            Ok(Event::Text(piece)) => text.push_str(&piece.into_inner()),
            Ok(Event::CData(piece)) => text.push_str(&piece.into_inner()),
            Ok(Event::GeneralRef(name)) => {
                match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                    (Ok(Some(letter)), _) => text.push(letter),
                    (_, Some(known)) => text.push_str(known),
                    _ => break "an & starts no known character".into(),
                }
            }
            Ok(Event::DocType(_)) => break "it has a DOCTYPE, which no bank file needs".into(),
            Ok(Event::Eof) if open.is_empty() => return Ok(()),
            Ok(Event::Eof) => break "it is cut off".into(),
            Ok(_) => {}
            Err(error) => break error.to_string(),
        }
    };
    let line = line_at(reader.buffer_position());
    Err(Malformed::at(line, format!("the XML cannot be read: {cause}; export the file again")))
}
