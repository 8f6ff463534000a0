//! What a status from a bank proves. Only a rejection that cannot be of a second copy releases funds.

use crate::text::Text;

const ACCEPTED: [&str; 6] = ["ACTC", "ACCP", "ACFC", "ACSP", "ACPD", "ACWC"];
const DUPLICATE: [&str; 7] = ["DU01", "DU02", "DU03", "DU04", "DU05", "AM05", "DUPL"];
/// Any copy would be rejected for these.
const OF_THE_ACCOUNT: [&str; 4] = ["AC01", "AC03", "AC04", "AC06"];

/// One pain.002.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StatusReport {
    pub message_id: Text,
    pub group: Verdict,
    /// By the batch's id.
    pub batches: Vec<(Text, Verdict)>,
    /// By the end-to-end id.
    pub transactions: Vec<(Text, Verdict)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub code: Text,
    pub reasons: Vec<Text>,
    /// The bank's own words.
    pub remark: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The bank has the file, and says no more.
    Received,
    Accepted,
    Paid,
    Rejected,
    /// A first copy has probably arrived.
    Duplicate,
    Doubtful,
}

impl Verdict {
    /// What it leaves out is that of the level above it.
    pub fn within(&self, outer: &Self) -> Self {
        let is_bare = self.reasons.is_empty() && (self.code.is_empty() || self.code == outer.code);
        let mut verdict = Self {
            code: if self.code.is_empty() { &outer.code } else { &self.code }.clone(),
            ..self.clone()
        };
        if is_bare || outer.is_of_a_duplicate() {
            verdict.reasons.extend_from_slice(&outer.reasons);
            verdict.remark += &outer.remark;
        }
        verdict
    }

    pub fn is_of_a_duplicate(&self) -> bool {
        let says_so = |text: &Text| {
            ["dupli", "doppel", "doubl"].iter().any(|word| text.to_ascii_lowercase().contains(word))
        };
        self.reasons.iter().any(|reason| DUPLICATE.contains(&reason.as_str()) || says_so(reason))
            || says_so(&self.remark)
    }

    pub fn meaning(&self, was_resent: bool) -> Meaning {
        let is_of_the_account =
            self.reasons.iter().any(|reason| OF_THE_ACCOUNT.contains(&reason.as_str()));
        match self.code.as_str() {
            "RJCT" | "CANC" if self.is_of_a_duplicate() => Meaning::Duplicate,
            "RJCT" | "CANC" if was_resent && !is_of_the_account => Meaning::Doubtful,
            "RJCT" | "CANC" => Meaning::Rejected,
            "ACSC" | "ACCC" => Meaning::Paid,
            "ACWP" | "BLCK" => Meaning::Doubtful,
            code if ACCEPTED.contains(&code) => Meaning::Accepted,
            _ => Meaning::Received,
        }
    }

    /// Its codes, without the bank's own words, which may hold an account number.
    pub fn codes(&self) -> Text {
        let is_a_code = |text: &&Text| text.len() <= 8;
        [&self.code]
            .into_iter()
            .chain(&self.reasons)
            .filter(is_a_code)
            .map(Text::as_str)
            .collect::<Vec<_>>()
            .join(" ")
            .into()
    }
}
