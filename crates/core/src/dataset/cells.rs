//! Several cells as one text: a JSON array of strings. So `("ab", "c")` is not `("a", "bc")`, and
//! SQL can take it apart. Books store these, and equal cells must always give equal texts.

use std::borrow::Cow;

use smallvec::SmallVec;

pub type Cells<'a> = SmallVec<[Cow<'a, str>; 8]>;

/// ```
/// use oncebook_core::dataset::cells;
///
/// let mut text = String::new();
/// cells::join(&mut text, ["a\"\n", "", "é"]);
/// assert_eq!(text, r#"["a\"\u000a","","é"]"#);
/// assert_eq!(cells::split(&text)[..], ["a\"\n", "", "é"]);
/// ```
#[inline]
pub fn join<'a>(out: &mut String, cells: impl IntoIterator<Item = &'a str>) {
    out.push('[');
    for (at, cell) in cells.into_iter().enumerate() {
        out.push_str(if at == 0 { "\"" } else { ",\"" });
        if cell.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            escape(out, cell);
        } else {
            out.push_str(cell);
        }
        out.push('"');
    }
    out.push(']');
}

#[cold]
fn escape(out: &mut String, cell: &str) {
    for letter in cell.chars() {
        match letter {
            '"' | '\\' => out.extend(['\\', letter]),
            ..' ' => out.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => out.push(letter),
        }
    }
}

/// A text that [`join`] did not write has no cells.
#[inline]
pub fn split(text: &str) -> Cells<'_> {
    if text.as_bytes().contains(&b'\\') {
        return serde_json::from_str(text).unwrap_or_default();
    }
    text.split('"').skip(1).step_by(2).map(Cow::Borrowed).collect()
}
