//! A message as it comes in, and the request that it makes.

use oncebook_core::entry::{Fingerprint, NewEntry};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::{Spelling, hex};
use oncebook_core::text::{Text, check_line, quoted};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value as Json, json};

use crate::ledger::{CaptureHold, OpenAccount, PlaceHold, ReverseEntry, VoidHold};
use crate::loans::{RecordReceipts, ReturnReceipt};
use crate::sagas::StartSaga;

const MAX_DATA_BYTES: usize = 1 << 20;
/// The type under which something that was no message is parked.
const UNREADABLE: &str = "unreadable";

/// Take a CloudEvent, once for its source and id. Attributes that are not named here are ignored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    #[schemars(extend("const" = "1.0"))]
    pub specversion: Text,
    pub id: Text,
    pub source: Text,
    /// What it asks for, such as `entry.requested`.
    #[serde(rename = "type")]
    pub kind: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Text>,
    /// Its place among the messages of its source and subject, from 1. They are applied in that order.
    #[serde(
        rename = "subjectversion",
        default,
        deserialize_with = "number_or_digits",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "version_schema")]
    pub version: Option<i64>,
    /// The request.
    #[schemars(with = "Json")]
    pub data: Box<RawValue>,
}

#[derive(Debug, Serialize)]
pub(super) enum Request {
    Post(NewEntry),
    Hold(PlaceHold),
    Open(OpenAccount),
    Start(StartSaga),
    Record(RecordReceipts),
    Return(ReturnReceipt),
    /// With the id of the message that made the entry or the hold, if it names that instead.
    FollowUp(FollowUp, Option<Text>),
}

#[derive(Clone, Debug, Serialize)]
pub(super) enum FollowUp {
    Reverse(ReverseEntry),
    Capture(CaptureHold),
    Void(VoidHold),
}

impl Message {
    pub fn new(source: &str, id: &str, kind: &str, data: &impl Serialize) -> Result<Self, Refusal> {
        let data = to_raw_value(data).map_err(invalid)?;
        Ok(Self {
            specversion: "1.0".into(),
            id: id.into(),
            source: source.into(),
            kind: kind.into(),
            subject: None,
            version: None,
            data,
        })
    }

    /// Reads either form of a CloudEvent: whole in the body, or with its attributes in `ce-` headers.
    pub fn read<'a>(
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
        body: &[u8],
    ) -> Result<Self, Refusal> {
        let attribute = |(name, value): (&str, &str)| {
            let name = name.to_ascii_lowercase().strip_prefix("ce-")?.to_owned();
            Some((name, percent_decode_str(value).decode_utf8_lossy().into()))
        };
        let mut attributes: Map<String, Json> = headers.into_iter().filter_map(attribute).collect();
        if !attributes.contains_key("specversion") {
            return object(body);
        }
        attributes.insert("data".into(), Json::Null);
        Ok(Self {
            data: serde_json::from_slice(body).map_err(invalid)?,
            ..object(Json::from(attributes).to_string().as_bytes())?
        })
    }

    /// A stand-in for what cannot be taken under its own id, so that it can be parked all the same.
    pub(super) fn unreadable(source: &str, content: &[u8], refusal: &Refusal) -> Self {
        let id = hex(&Spelling::new("unreadable 1").bytes(content).finish_short());
        let shown = String::from_utf8_lossy(&content[..content.len().min(MAX_DATA_BYTES / 8)]);
        Self::new(source, &id, UNREADABLE, &json!({"refusal": refusal, "content": shown}))
            .expect("it has a JSON form")
    }

    pub(super) fn check_envelope(&self) -> Result<(), Refusal> {
        for (what, text) in
            [("the id", &self.id), ("the source", &self.source), ("the type", &self.kind)]
        {
            check_line(what, text)?;
        }
        self.subject.iter().try_for_each(|subject| check_line("the subject", subject))?;
        if self.data.get().len() > MAX_DATA_BYTES {
            return Err(
                Code::TooLarge.because(format!("the data may have {MAX_DATA_BYTES} bytes at most"))
            );
        }
        match self.version {
            _ if self.specversion != "1.0" => Err(invalid("specversion must be 1.0")),
            Some(version) if !(1..i64::MAX).contains(&version) || self.subject.is_none() => {
                Err(invalid("subjectversion counts from 1, and needs a subject"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn place(&self) -> Option<(&str, i64)> {
        self.subject.as_deref().zip(self.version)
    }

    pub(super) fn request(&self) -> Result<Request, Refusal> {
        let data = self.data.get().as_bytes();
        Ok(match self.kind.as_str() {
            "entry.requested" => Request::Post(object(data)?),
            "hold.requested" => Request::Hold(object(data)?),
            "account.requested" => Request::Open(object(data)?),
            "saga.requested" => Request::Start(object(data)?),
            "receipts.requested" => Request::Record(object(data)?),
            "return.requested" => Request::Return(object(data)?),
            "reversal.requested" => follow_up(data, FollowUp::Reverse)?,
            "capture.requested" => follow_up(data, FollowUp::Capture)?,
            "void.requested" => follow_up(data, FollowUp::Void)?,
            UNREADABLE => {
                let Refusal { code, detail } =
                    object(object::<Json>(data)?["refusal"].to_string().as_bytes())?;
                return Err(Refusal { code, ..invalid(detail) });
            }
            other => {
                return Err(invalid(format!(
                    "the inbox takes no message of the type {}",
                    quoted(other)
                )));
            }
        })
    }

    /// Equal for two that ask for the same, whatever their ids, times and spellings.
    pub(super) fn fingerprint(&self, request: &Result<Request, Refusal>) -> Fingerprint {
        let mut spelling = Spelling::new("message 1");
        spelling
            .text(&self.kind)
            .text(self.subject.as_deref().unwrap_or_default())
            .number(self.version.unwrap_or(0));
        match request {
            Ok(request) => spelling.json(&json!(request)),
            Err(_) if self.kind == UNREADABLE => &mut spelling,
            Err(_) => spelling
                .json(&serde_json::from_str(self.data.get()).unwrap_or(json!(self.data.get()))),
        }
        .finish_short()
    }
}

impl FollowUp {
    pub fn id(&mut self) -> &mut String {
        let (Self::Reverse(ReverseEntry { id, .. })
        | Self::Capture(CaptureHold { id, .. })
        | Self::Void(VoidHold { id })) = self;
        id
    }
}

fn follow_up<C: DeserializeOwned>(
    data: &[u8],
    wrap: fn(C) -> FollowUp,
) -> Result<Request, Refusal> {
    let mut fields: Map<String, Json> = object(data)?;
    let original = match (fields.remove("message"), fields.contains_key("id")) {
        (None, true) => return Ok(Request::FollowUp(wrap(object(data)?), None)),
        (Some(Json::String(original)), false) => original,
        _ => {
            return Err(invalid(
                "give either the id of the entry or hold, or the id of its message as message",
            ));
        }
    };
    check_line("the message's id", &original)?;
    fields.insert("id".into(), "".into());
    Ok(Request::FollowUp(
        wrap(serde_json::from_value(fields.into()).map_err(invalid)?),
        Some(original.into()),
    ))
}

fn object<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(invalid("it must be a JSON object"));
    }
    serde_json::from_slice(json).map_err(invalid)
}

pub(super) fn invalid(cause: impl ToString) -> Refusal {
    const MAX_CHARS: usize = 500;
    Code::Invalid
        .because(cause.to_string().replace('\0', " ").chars().take(MAX_CHARS).collect::<String>())
}

/// CloudEvents has no integer beyond 32 bits, and a header has none at all.
fn number_or_digits<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<i64>, D::Error> {
    let version = Option::<Json>::deserialize(input)?
        .map(|given| given.as_i64().or_else(|| given.as_str()?.parse().ok()));
    version
        .map(|version| version.ok_or(serde::de::Error::custom("subjectversion is a whole number")))
        .transpose()
}

fn version_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": ["integer", "string", "null"], "minimum": 1})
}
