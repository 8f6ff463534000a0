//! When two names are the same party: without case, accents, legal form or word order, and perhaps
//! cut short or mistyped.

use foldhash::HashMap;

use super::Engine;
use crate::reference::plain_words;
use crate::text::Text;

const LEGAL_FORMS: &str = "ab ag aps as bv bvba co company corp corporation cv eg ek ev gbr gmbh inc incorporated kg kgaa kk limited \
    llc llp lp ltd ltda mbh nv ohg oy plc pte pty sa sarl sas sasu se sl slu spa spzoo srl sro ug vof and und et the mr mrs ms dr herr frau";
/// A name that is cut shorter than this could be anyone's.
const MIN_CUT_BYTES: usize = 8;

/// Equal names have one id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NameId(u32);

#[derive(Debug, Default)]
pub(super) struct Names<'a> {
    by_spelling: HashMap<&'a str, NameId>,
    by_words: HashMap<Vec<Text>, NameId>,
    /// The words of each, sorted.
    names: Vec<Vec<Text>>,
}

impl NameId {
    pub const NONE: Self = Self(u32::MAX);
}

impl Engine<'_> {
    pub(super) fn name(&mut self, side: usize, at: u32) -> NameId {
        let spelling = self.item(side, at).counterparty;
        self.names.id(spelling)
    }
}

impl<'a> Names<'a> {
    pub fn id(&mut self, spelling: &'a str) -> NameId {
        if spelling.is_empty() {
            return NameId::NONE;
        }
        *self.by_spelling.entry(spelling).or_insert_with(|| match words(spelling) {
            none if none.is_empty() => NameId::NONE,
            words => *self.by_words.entry(words).or_insert_with_key(|words| {
                self.names.push(words.clone());
                NameId(self.names.len() as u32 - 1)
            }),
        })
    }

    pub fn words(&self, name: NameId) -> &[Text] {
        self.names.get(name.0 as usize).map_or(&[], Vec::as_slice)
    }

    pub fn are_alike(&self, a: NameId, b: NameId) -> bool {
        let (a, b) = (self.words(a), self.words(b));
        a == b
            || is_short_for(a, b)
            || is_short_for(b, a)
            || is_mistyped(a, b)
            || is_run_together(a, b)
            || is_run_together(b, a)
    }

    /// Whether all of a name stands among the words of a text.
    pub fn is_within(&self, name: NameId, text: NameId) -> bool {
        let (name, text) = (self.words(name), self.words(text));
        bytes(name) >= 5 && name.iter().all(|word| text.binary_search(word).is_ok())
    }
}

fn words(spelling: &str) -> Vec<Text> {
    let mut words: Vec<Text> = Vec::new();
    let mut follows_an_initial = false;
    for word in plain_words(spelling) {
        // B.V. is one word, as is J. R.
        let is_initial =
            word.len() == 1 && !word.starts_with(|letter: char| letter.is_ascii_digit());
        match words.last_mut().filter(|_| is_initial && follows_an_initial) {
            Some(last) => last.push_str(&word),
            None => words.push(word),
        }
        follows_an_initial = is_initial;
    }
    let is_a_form = |word: &Text| LEGAL_FORMS.split_ascii_whitespace().any(|form| form == word);
    if !words.iter().all(is_a_form) {
        // Two letters at the start are more often a firm's initials than its form.
        let initials = Some(words[0].clone()).filter(|first| {
            first.len() == 2 && is_a_form(first) && !["mr", "ms", "dr"].contains(&first.as_str())
        });
        words.retain(|word| word.len() > 12 || !is_a_form(word));
        words.extend(initials);
    }
    // Banks write ü as U or as UE.
    for word in words.iter_mut().filter(|word| !word.is_ascii() || word.contains('e')) {
        let spellings = [
            ("ß", "ss"),
            ("æ", "a"),
            ("ø", "o"),
            ("ł", "l"),
            ("ae", "a"),
            ("oe", "o"),
            ("ue", "u"),
        ];
        for (from, to) in spellings {
            if word.contains(from) {
                *word = word.replace(from, to).into();
            }
        }
    }
    words.sort_unstable();
    words
}

fn bytes(words: &[Text]) -> usize {
    words.iter().map(|word| word.len()).sum()
}

/// Each word of `short` is one of `long`'s, or starts one. What is left of a legal form may follow.
fn is_short_for(short: &[Text], long: &[Text]) -> bool {
    let mut unused: Vec<&Text> = long.iter().collect();
    let mut take = |fits: &dyn Fn(&Text) -> bool| {
        unused.iter().position(|word| fits(word)).map(|at| unused.swap_remove(at)).is_some()
    };
    let (whole, mut cut): (Vec<&Text>, Vec<&Text>) =
        short.iter().partition(|word| take(&|other| other == *word));
    let is_a_number = |word: &Text| {
        word.starts_with(|letter: char| letter.is_ascii_digit())
            || word.len() > 1 && word.bytes().all(|letter| b"ivx".contains(&letter))
    };
    let mut started = 0;
    cut.retain(|word| {
        let starts_one = !is_a_number(word) && take(&|other| other.starts_with(word.as_str()));
        started += if starts_one { word.len() } else { 0 };
        !starts_one
    });
    let is_of_a_form = |word: &&Text| {
        word.len() < 8
            && LEGAL_FORMS.split_ascii_whitespace().any(|form| form.starts_with(word.as_str()))
    };
    let whole_bytes: usize = whole.iter().map(|word| word.len()).sum();
    let is_enough = match whole.len() {
        0 => started >= MIN_CUT_BYTES + 2,
        1 if started == 0 => whole_bytes >= 5 && unused.len() <= 1,
        _ => whole_bytes >= 4,
    };
    is_enough
        && (cut.is_empty() || cut.len() == 1 && unused.is_empty())
        && cut.iter().all(is_of_a_form)
        && !unused.iter().any(|word| is_a_number(word) && whole.len() == 1 && started == 0)
}

/// One slip in one long word, with the others equal.
fn is_mistyped(a: &[Text], b: &[Text]) -> bool {
    let only_in = |ours: &[Text], theirs: &[Text]| {
        ours.iter().filter(|word| !theirs.contains(word)).cloned().collect::<Vec<_>>()
    };
    let ([ours], [theirs]) = (&only_in(a, b)[..], &only_in(b, a)[..]) else { return false };
    let is_long =
        |word: &Text| word.len() >= 5 && !word.contains(|letter: char| letter.is_ascii_digit());
    bytes(a) >= 10 && is_long(ours) && is_long(theirs) && strsim::osa_distance(ours, theirs) == 1
}

/// Such as MEDIAMARKT for Media Markt.
fn is_run_together(one: &[Text], several: &[Text]) -> bool {
    // An e where two words meet may have been taken for an umlaut's.
    let plain = |words: &[Text]| {
        words.iter().map(|word| word.replace('e', "").into()).collect::<Vec<Text>>()
    };
    several.len() > one.len() && bytes(one).abs_diff(bytes(several)) <= 1 && {
        let (one, several) = (plain(one), plain(several));
        bytes(&one) == bytes(&several)
            && several.iter().all(|word| one.iter().any(|long| long.contains(word.as_str())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compared(a: &str, b: &str) -> &'static str {
        let mut names = Names::default();
        match [a, b].map(|name| names.id(name)) {
            [a, b] if a == b => "equal",
            [a, b] if names.are_alike(a, b) => "similar",
            _ => "different",
        }
    }

    #[test]
    fn names_are_equal_similar_or_different() {
        for (a, b, expected) in [
            ("Müller & Söhne GmbH", "SOEHNE MUELLER", "equal"),
            ("Example Foods B.V.", "example foods", "equal"),
            ("Example Trading GmbH", "EXAMPLE TRAD", "similar"),
            ("Example Foods GmbH", "EXAMPLE FOODS GM", "similar"),
            ("Example, Sample", "S. Example", "similar"),
            ("Example Trading", "Exmaple Trading", "similar"),
            ("Media Example", "MEDIAEXAMPLE", "similar"),
            ("Example Trading", "Example Foods", "different"),
            ("Company 12 Ltd", "Company 123 Ltd", "different"),
            ("Exa", "Example Trading", "different"),
            ("AB Consulting", "SE Consulting", "different"),
            ("AB Example", "Example AB", "similar"),
            ("Example Fund II", "Example Fund III", "different"),
            ("Example Works A", "Example Works C", "different"),
            ("Example Bank AG", "Bank", "different"),
        ] {
            assert_eq!(compared(a, b), expected, "{a} and {b}");
        }
    }
}
